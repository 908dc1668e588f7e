#include "train/selection.h"

#include <stdlib.h>

#include "core/ops/autodiff.h"
#include "core/ops/leaf.h"
#include "train/gradient_risk.h"
#include "train/pattern.h"

typedef struct node_marks {
    bool used;           /* the loss is computed from it */
    bool differentiable; /* and a gradient flows back to it */
    bool frozen;         /* a parameter that `freeze` names */
    bool trained;        /* a parameter that the trainer updates, or another view of one */
    bool after_trained;  /* it is computed from such a parameter */
    bool before_trained; /* it flows into a layer with such a parameter */
} node_marks;

static void mark_from_loss(hk_selection *selection, node_marks *marks, const husk_tensor *loss) {
    marks[loss->id].used = marks[loss->id].differentiable = true;
    for (int id = loss->id; id >= 0; id--) {
        const husk_tensor *node = loss->graph->nodes[id];
        if (!marks[id].used) continue;
        selection->has_risky_gradients |= hk_is_risky(node);
        if (node->shape.rank > 0 && node->shape.dims[0] == HUSK_ANY) selection->has_batch_symbol = true;
        if (node->shape.rank > 0 && node->op == &hk_op_input) selection->first_input = node;

        bool passes =
            marks[id].differentiable && hk_is_float(node->dtype) && node->op != &hk_op_stop_gradient;
        for (int i = 0; i < node->input_count; i++) {
            marks[node->inputs[i]->id].used = true;
            marks[node->inputs[i]->id].differentiable |= passes;
        }
    }
}

static husk_status choose_parameters(hk_selection *selection, node_marks *marks, const husk_graph *graph,
                                     const husk_trainer_opts *opts) {
    const hk_named_list *parameters = &graph->roles[HUSK_PARAMETERS];
    for (int i = 0; i < parameters->count; i++) {
        hk_named parameter = parameters->items[i];
        node_marks *mark = &marks[parameter.tensor->id];
        mark->frozen = opts->freeze && hk_pattern_matches(opts->freeze, parameter.name);
        if (mark->frozen || !mark->differentiable) continue;
        if (opts->only && !hk_pattern_matches(opts->only, parameter.name)) continue;
        for (int j = 0; j < selection->trained_count; j++)
            if (selection->trained[j].parameter->variable == parameter.tensor->variable)
                return hk_fail(HUSK_ERR_UNSUPPORTED,
                               "'%s' and '%s' are one borrowed parameter: use one name for it",
                               selection->trained[j].name, parameter.name);
        mark->trained = true;
        HK_TRY(hk_settings_of(parameter, opts, &selection->methods,
                              &selection->trained[selection->trained_count++]));
    }
    if (selection->trained_count > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "there is nothing to train: the loss depends on no parameter%s",
                   opts->only || opts->freeze ? " that is chosen and not frozen" : "");
}

/* --- Batch norms ------------------------------------------------------------------------------------- */

static bool has_trained_input(const node_marks *marks, const husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++)
        if (marks[node->inputs[i]->id].trained) return true;
    return false;
}

static void mark_around_trained(node_marks *marks, const husk_tensor *loss) {
    husk_tensor *const *nodes = loss->graph->nodes;
    for (int id = 0; id <= loss->id; id++) {
        const husk_tensor *node = nodes[id];
        if (node->op->op_class == HK_VIEW) marks[id].trained = has_trained_input(marks, node);
        marks[id].after_trained = marks[id].trained;
        for (int i = 0; i < node->input_count; i++)
            marks[id].after_trained |= marks[node->inputs[i]->id].after_trained;
    }
    for (int id = loss->id; id >= 0; id--) {
        const husk_tensor *node = nodes[id];
        if (!marks[id].differentiable || !(marks[id].before_trained || has_trained_input(marks, node)))
            continue;
        for (int i = 0; i < node->input_count; i++) marks[node->inputs[i]->id].before_trained = true;
    }
}

static hk_norm_role role_of(const node_marks *marks, const husk_tensor *norm) {
    int parameters = 0, frozen = 0;
    for (int i = HK_NORM_WEIGHT; i <= HK_NORM_BIAS; i++) {
        parameters += norm->inputs[i]->op == &hk_op_parameter;
        frozen += marks[norm->inputs[i]->id].frozen;
    }
    if (frozen > 0 && frozen == parameters) return HK_NORM_PINNED;

    /* A layer without parameters of its own belongs to the model that comes before it. */
    node_marks own = marks[norm->id];
    bool in_trained_model =
        own.before_trained || (parameters > 0 ? has_trained_input(marks, norm) : own.after_trained);
    return (own.differentiable && in_trained_model) || !hk_running_mean_of(norm) ? HK_NORM_LEARNS
                                                                                 : HK_NORM_BYSTANDER;
}

static husk_status choose_norm_roles(hk_selection *selection, hk_pool *pool, const node_marks *marks,
                                     const husk_graph *graph) {
    selection->norm_roles = hk_pool_alloc(pool, graph->node_count, sizeof *selection->norm_roles);
    selection->running_means = hk_pool_alloc(pool, graph->node_count, sizeof *selection->running_means);
    selection->running_variances =
        hk_pool_alloc(pool, graph->node_count, sizeof *selection->running_variances);
    if (!selection->norm_roles || !selection->running_means || !selection->running_variances)
        return hk_failure();
    for (int id = 0; id < graph->node_count; id++) {
        const husk_tensor *node = graph->nodes[id];
        if (node->op != &hk_op_batch_norm ||
            ((const hk_batch_norm_attrs *)node->attrs)->role != HK_NORM_LEARNS)
            continue;
        selection->norm_roles[id] = role_of(marks, node);
        if (selection->norm_roles[id] != HK_NORM_LEARNS || !hk_running_mean_of(node)) continue;
        selection->running_variances[selection->running_mean_count] =
            node->inputs[HK_NORM_VARIANCE]->variable;
        selection->running_means[selection->running_mean_count++] = hk_running_mean_of(node);
    }
    return HUSK_OK;
}

husk_status hk_select(hk_selection *selection, hk_pool *pool, husk_tensor *loss,
                      const husk_trainer_opts *opts) {
    const husk_graph *graph = loss->graph;
    HK_TRY(hk_pattern_check(opts->only, graph, "only"));
    HK_TRY(hk_pattern_check(opts->freeze, graph, "freeze"));
    *selection = (hk_selection){
        .trained = hk_pool_alloc(pool, graph->roles[HUSK_PARAMETERS].count, sizeof(hk_trained))};
    HK_TRY(hk_methods_init(&selection->methods, pool, graph, opts));
    node_marks *marks = selection->trained ? hk_alloc(graph->node_count, sizeof *marks) : NULL;
    if (!marks) return hk_failure();

    mark_from_loss(selection, marks, loss);
    husk_status status = choose_parameters(selection, marks, graph, opts);
    mark_around_trained(marks, loss);
    if (status == HUSK_OK) status = choose_norm_roles(selection, pool, marks, graph);
    free(marks);
    return status;
}
