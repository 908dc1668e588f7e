/* Copying and averaging the weights of one network into another. */
#include <stdlib.h>
#include <string.h>

#include "core/graph/history.h"
#include "core/ops/leaf.h"
#include "core/runtime/plan.h"
#include "husk/weights.h"

/* --- Pairing ------------------------------------------------------------------------------------------- */

/* It has a hold on the variables. */
typedef struct pairs {
    hk_variable **to, **from;
    int count;
} pairs;

static void free_pairs(pairs *list) {
    for (int i = 0; i < list->count; i++) {
        hk_variable_release(list->to[i]);
        hk_variable_release(list->from[i]);
    }
    free(list->to);
}

/* Without its last dot. */
static size_t prefix_length(const char *prefix) {
    size_t length = prefix ? strlen(prefix) : 0;
    return length - (length > 0 && prefix[length - 1] == '.');
}

/* What follows the prefix and its dot, or NULL. */
static const char *after_prefix(const char *name, const char *prefix) {
    size_t length = prefix_length(prefix);
    if (length == 0) return name;
    return strncmp(name, prefix, length) == 0 && name[length] == '.' ? name + length + 1 : NULL;
}

static husk_status add_pair(pairs *list, hk_named weight, const husk_graph *from,
                            const hk_text *partner_name) {
    if (partner_name->failed) return HUSK_ERR_MEMORY;
    const husk_tensor *own = weight.tensor, *partner = hk_lookup(from, partner_name->chars);
    if (!partner || (partner->op != &hk_op_parameter && partner->op != &hk_op_variable))
        return hk_fail(HUSK_ERR_ARGUMENT, "'%s' has no partner: there is no weight '%s' to take it from",
                       weight.name, partner_name->chars);
    if (partner->dtype != own->dtype || !hk_shape_equal(partner->shape, own->shape))
        return hk_fail(HUSK_ERR_SHAPE, "'%s' is %s %s, but its partner '%s' is %s %s", weight.name,
                       husk_dtype_name(own->dtype), hk_shape_text(own->shape).chars, partner_name->chars,
                       husk_dtype_name(partner->dtype), hk_shape_text(partner->shape).chars);
    /* Two networks may share a layer, and one network may have a weight under two names. */
    bool is_new = partner->variable != own->variable;
    for (int i = 0; i < list->count && is_new; i++) is_new = list->to[i] != own->variable;
    if (!is_new) return HUSK_OK;
    list->to[list->count] = hk_variable_retain(own->variable);
    list->from[list->count++] = hk_variable_retain(partner->variable);
    return HUSK_OK;
}

static husk_status pair_role(pairs *list, const hk_named_list *weights, const husk_graph *from,
                             husk_pairing pairing) {
    husk_status status = HUSK_OK;
    size_t from_length = prefix_length(pairing.from_prefix);
    hk_text partner = {0};
    for (int i = 0; i < weights->count && status == HUSK_OK; i++) {
        hk_named weight = weights->items[i];
        const char *rest = after_prefix(weight.name, pairing.to_prefix);
        bool is_source = weight.tensor->graph == from && from_length > prefix_length(pairing.to_prefix) &&
                         after_prefix(weight.name, pairing.from_prefix);
        if (!rest || is_source) continue;
        partner.length = 0;
        hk_text_printf(&partner, "%.*s%s%s", (int)from_length, from_length ? pairing.from_prefix : "",
                       from_length ? "." : "", rest);
        status = add_pair(list, weight, from, &partner);
    }
    hk_text_free(&partner);
    return status;
}

/* The caller frees the list, whatever the status. */
static husk_status find_pairs(pairs *list, husk_graph *to, husk_graph *from, const husk_pairing *given,
                              size_t size) {
    husk_pairing pairing;
    HK_TRY(husk_graph_status(to));
    HK_TRY(husk_graph_status(from));
    HK_TRY(hk_read_opts(&pairing, sizeof pairing, given, size));
    size_t room = (size_t)to->roles[HUSK_PARAMETERS].count + (size_t)to->roles[HUSK_VARIABLES].count;
    list->to = hk_alloc(2 * room, sizeof *list->to);
    if (!list->to) return HUSK_ERR_MEMORY;
    list->from = list->to + room;
    HK_TRY(pair_role(list, &to->roles[HUSK_PARAMETERS], from, pairing));
    HK_TRY(pair_role(list, &to->roles[HUSK_VARIABLES], from, pairing));
    if (list->count > 0) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_ARGUMENT,
        "the network has no weights%s%s%s that it does not share with the other: see `own_variables`",
        pairing.to_prefix ? " under '" : "", pairing.to_prefix ? pairing.to_prefix : "",
        pairing.to_prefix ? "'" : "");
}

/* --- Copying ------------------------------------------------------------------------------------------- */

static husk_status copy_value(hk_variable *to, hk_variable *from) {
    if (to->device != from->device || to->channels_last != from->channels_last)
        return hk_variable_copy_value(to, from);
    size_t bytes = hk_variable_bytes(to);
    hk_variable_changed(to);
    return bytes > 0 ? to->device->backend->copy(to->buffer, to->offset, from->buffer, from->offset, bytes)
                     : HUSK_OK;
}

static husk_status copy_pairs(const pairs *list, bool with_f32) {
    HK_TRY(hk_variables_place(list->to, list->count));
    HK_TRY(hk_variables_place(list->from, list->count));
    for (int i = 0; i < list->count; i++)
        if (with_f32 || list->to[i]->dtype != HUSK_F32) HK_TRY(copy_value(list->to[i], list->from[i]));
    return HUSK_OK;
}

husk_status husk_copy_weights_sized(husk_graph *to, husk_graph *from, const husk_pairing *pairing,
                                    size_t size) {
    pairs list = {0};
    husk_status status = find_pairs(&list, to, from, pairing, size);
    if (status == HUSK_OK) status = copy_pairs(&list, true);
    free_pairs(&list);
    return status;
}

/* --- Averaging ----------------------------------------------------------------------------------------- */

struct husk_average {
    husk_graph *graph;
    pairs weights;
    hk_own_nodes nodes;
    hk_request request;
    hk_variable *minus_one;
};

/* A step of gradient descent with a weight decay of 1 is to -= rate * (gradient + to). With -from for the
 * gradient, that is the average, and the optimizers' launch makes it for all weights at once. */
static husk_status record_update(husk_average *average) {
    husk_graph *graph = average->graph;
    hk_update *updates = hk_pool_alloc(&graph->pool, (size_t)average->weights.count, sizeof *updates);
    if (!updates) return hk_failure();
    hk_request *request = &average->request;
    *request = (hk_request){.updates = updates,
                            .gradient_scale = hk_leaf(graph, &hk_op_variable, NULL, average->minus_one)};
    for (int i = 0; i < average->weights.count; i++) {
        if (average->weights.to[i]->dtype != HUSK_F32) continue;
        updates[request->update_count++] =
            (hk_update){.rule = HK_UPDATE_OPTIMIZE,
                        .target = average->weights.to[i],
                        .value = hk_leaf(graph, &hk_op_variable, NULL, average->weights.from[i]),
                        .rate_scale = 1,
                        .weight_decay = 1};
    }
    return husk_graph_status(graph);
}

static husk_status set_up(husk_average *average, husk_graph *to, husk_graph *from,
                          const husk_pairing *pairing, size_t size) {
    HK_TRY(find_pairs(&average->weights, to, from, pairing, size));
    if (to->device != from->device)
        return hk_fail(HUSK_ERR_ARGUMENT, "an average needs both networks on one device");
    average->graph = hk_graph_retain(to);
    average->minus_one = hk_variable_new(to->device, HUSK_F32, HUSK_SCALAR);
    if (!average->minus_one) return hk_failure();
    HK_TRY(hk_variable_write(average->minus_one, &(float){-1}));
    hk_own_nodes_begin(&average->nodes, to);
    husk_status status = record_update(average);
    hk_own_nodes_end(&average->nodes, to);
    return status;
}

husk_average *husk_average_new_sized(husk_graph *to, husk_graph *from, const husk_pairing *pairing,
                                     size_t size) {
    husk_average *average = hk_alloc(1, sizeof *average);
    if (average && set_up(average, to, from, pairing, size) == HUSK_OK) return average;
    husk_average_free(average);
    return NULL;
}

husk_status husk_average_update(husk_average *average, double share) {
    if (!average) return hk_null_handle("average");
    if (!(share >= 0 && share <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "the share of an average must be from 0 to 1");
    if (share == 0) return HUSK_OK;
    HK_TRY(copy_pairs(&average->weights, share == 1));
    if (share == 1 || average->request.update_count == 0) return HUSK_OK;
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(average->graph, &average->request, &plan));
    return hk_plan_run(
        plan, &(hk_run_args){.optimizers = &(hk_optimizer_step){.kind = HK_SGD, .rate = share, .t = 1}});
}

void husk_average_free(husk_average *average) {
    if (!average) return;
    if (average->nodes.first)
        hk_plans_forget_nodes(average->graph, average->nodes.first->id, average->nodes.count);
    hk_own_nodes_free(&average->nodes);
    hk_variable_release(average->minus_one);
    free_pairs(&average->weights);
    husk_graph_free(average->graph);
    free(average);
}
