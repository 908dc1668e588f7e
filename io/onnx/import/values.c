/* The named values of an ONNX graph, and what its initializers become. */
#include "io/onnx/import/import.h"

#include "husk/math.h"

#include <stdlib.h>

static int compare_values(const void *a, const void *b) {
    return strcmp(((const hk_onnx_value *)a)->name, ((const hk_onnx_value *)b)->name);
}

hk_onnx_value *hk_onnx_value_find(const hk_onnx_body *body, const char *name) {
    hk_onnx_value key = {.name = name}, *found = NULL;
    for (; body && !found; body = body->parent)
        found = bsearch(&key, body->values, body->value_count, sizeof key, compare_values);
    return found;
}

static void add_value(hk_onnx_body *body, hk_onnx_value value) {
    if (value.name[0]) body->values[body->value_count++] = value;
}

static husk_status sort_values(hk_onnx_body *body) {
    qsort(body->values, body->value_count, sizeof *body->values, compare_values);
    for (size_t i = 1; i < body->value_count; i++)
        if (compare_values(&body->values[i - 1], &body->values[i]) == 0)
            return hk_fail(HUSK_ERR_FORMAT, "two values are called '%s'", body->values[i].name);
    return HUSK_OK;
}

/* Older files list their initializers among the inputs too. */
static husk_status list_values(hk_pool *pool, hk_onnx_body *body) {
    const Hk__Onnx__Graph *graph = body->message;
    size_t count = graph->n_initializer + graph->n_input;
    for (size_t i = 0; i < graph->n_node; i++) count += graph->node[i]->n_output;
    if (count > HK_MAX_NODES) return hk_fail(HUSK_ERR_UNSUPPORTED, "more than %d values", HK_MAX_NODES);
    body->values = hk_pool_alloc(pool, count, sizeof *body->values);
    body->value_count = 0;
    if (!body->values) return hk_failure();

    for (size_t i = 0; i < graph->n_initializer; i++)
        add_value(body, (hk_onnx_value){.name = graph->initializer[i]->name,
                                        .carried = hk_onnx_carried_type(graph->initializer[i]->data_type),
                                        .stored = body->initializers[i]});
    HK_TRY(sort_values(body));
    hk_onnx_body stored_only = {.values = body->values, .value_count = body->value_count};
    for (size_t i = 0; i < graph->n_input; i++)
        if (!hk_onnx_value_find(&stored_only, graph->input[i]->name))
            add_value(body, (hk_onnx_value){.name = graph->input[i]->name});
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            add_value(body,
                      (hk_onnx_value){.name = graph->node[i]->output[j], .producer = body->steps[i].entry});
    return sort_values(body);
}

/* PyTorch's older exporter stores equal weights once, and gives the others their names through Identity
 * nodes. Each becomes an initializer again, so that training can move them apart. */
static void untie(const hk_onnx_body *body, const Hk__Onnx__Node *node) {
    if (strcmp(node->op_type, "Identity") != 0 || node->n_input != 1 || node->n_output != 1 || body->parent)
        return;
    const hk_onnx_value *from = hk_onnx_value_find(body, node->input[0]);
    hk_onnx_value *to = hk_onnx_value_find(body, node->output[0]);
    if (from && to && from->stored.data)
        *to = (hk_onnx_value){.name = to->name, .carried = from->carried, .stored = from->stored};
}

husk_status hk_onnx_values_init(hk_onnx_importer *importer, hk_onnx_body *body) {
    const Hk__Onnx__Graph *graph = body->message;
    HK_TRY(list_values(&importer->pool, body));
    for (size_t i = 0; i < graph->n_node; i++) {
        untie(body, graph->node[i]);
        for (size_t j = 0; j < graph->node[i]->n_input; j++) {
            hk_onnx_value *value = hk_onnx_value_find(body, graph->node[i]->input[j]);
            if (value) value->is_used = true;
        }
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        hk_onnx_value *value = hk_onnx_value_find(body, graph->output[i]->name);
        if (!value)
            return hk_fail(HUSK_ERR_FORMAT, "nothing computes the output '%s'", graph->output[i]->name);
        value->is_used = true;
        value->is_output |= !body->parent;
    }
    return HUSK_OK;
}

const char *hk_onnx_free_name(hk_onnx_importer *importer, const char *name) {
    if (!hk_lookup(importer->graph, name)) return name;
    size_t size = strlen(name) + 16;
    char *numbered = hk_pool_alloc(&importer->pool, size, 1);
    if (!numbered) return NULL;
    /* Starting from the number of names keeps many copies of one name from searching past each other. */
    for (int i = importer->graph->roles[HUSK_NAMED].count;; i++) {
        snprintf(numbered, size, "%s_%d", name, i);
        if (!hk_lookup(importer->graph, numbered) && !hk_onnx_value_find(importer->body, numbered))
            return numbered;
    }
}

husk_tensor *hk_onnx_constant(husk_graph *graph, const hk_stored *stored) {
    if (husk_shape_count(stored->shape) != 1)
        return husk_constant(graph, stored->dtype, stored->shape, stored->data, stored->bytes);
    hk_scalar scalar;
    hk_scalars_load(&scalar, stored->data, stored->dtype, 1);
    return hk_fill(graph, stored->dtype, stored->shape, scalar);
}

static husk_dtype computed_as(const hk_onnx_importer *importer, husk_dtype dtype) {
    return importer->widens_halves && hk_is_float(dtype) ? HUSK_F32 : dtype;
}

husk_tensor *hk_onnx_widened(const hk_onnx_importer *importer, husk_tensor *x) {
    return x ? husk_cast(x, computed_as(importer, x->dtype)) : NULL;
}

static husk_tensor *widened_variable(husk_graph *graph, const char *name, bool trains,
                                     const hk_stored *half) {
    int64_t count = husk_shape_count(half->shape);
    float *wide = hk_alloc((size_t)count, sizeof *wide);
    if (!wide) return hk_graph_failed(graph);
    for (int64_t i = 0; i < count; i++) wide[i] = (float)hk_onnx_stored_element(half, i);
    husk_tensor *variable = hk_stored_variable(
        graph, name, trains, &(hk_stored){HUSK_F32, half->shape, wide, (size_t)count * sizeof *wide});
    free(wide);
    return variable;
}

static husk_tensor *named_variable(hk_onnx_importer *importer, const hk_onnx_value *value, bool trains) {
    const hk_stored *stored = &value->stored;
    const char *name = hk_onnx_free_name(importer, value->name);
    husk_dtype dtype = computed_as(importer, stored->dtype);
    if (!name) return hk_graph_failed(importer->graph);
    if (importer->is_trial) return husk_variable(importer->graph, name, dtype, stored->shape, HUSK_ZEROS);
    if (stored->bytes > importer->variable_budget)
        return hk_graph_fail(importer->graph, HUSK_ERR_FORMAT, "the weights are copied far too often");
    importer->variable_budget -= stored->bytes;
    return (dtype == stored->dtype ? hk_stored_variable : widened_variable)(importer->graph, name, trains,
                                                                            stored);
}

husk_tensor *hk_onnx_value_as_state(hk_onnx_importer *importer, const hk_onnx_value *value) {
    return named_variable(importer, value, false);
}

/* PyTorch's newer exporter merges equal initializers and leaves no trace of it. Weights are only ever equal
 * by being fresh, all ones or all zeros, so each use of such a one gets a parameter of its own. */
static bool was_merged(const hk_onnx_importer *importer, const hk_onnx_value *value) {
    const char *data = value->stored.data;
    size_t width = husk_dtype_size(value->stored.dtype);
    return importer->is_from_pytorch && !importer->body->parent && value->trains &&
           hk_count(value->tensor) > 1 && hk_count(value->tensor) <= HK_ONNX_SMALL &&
           memcmp(data, data + width, value->stored.bytes - width) == 0;
}

husk_tensor *hk_onnx_value_tensor(hk_onnx_importer *importer, hk_onnx_value *value) {
    const hk_stored *stored = &value->stored;
    if (value->tensor)
        return was_merged(importer, value) ? named_variable(importer, value, true) : value->tensor;
    if (!stored->data)
        return hk_graph_fail(importer->graph, HUSK_ERR_FORMAT, "no earlier node computes '%s'", value->name);
    if (hk_onnx_is_variable(value) || husk_shape_count(stored->shape) > HK_ONNX_SMALL) {
        value->tensor = named_variable(importer, value, value->trains);
    } else {
        value->tensor = hk_onnx_widened(importer, hk_onnx_constant(importer->graph, stored));
        value->is_constant = true;
    }
    return value->tensor;
}

bool hk_onnx_is_variable(const hk_onnx_value *value) {
    const hk_stored *stored = &value->stored;
    return stored->data && value->use != HK_ONNX_NO_WEIGHT && hk_is_float(stored->dtype) &&
           stored->shape.rank > 0 && stored->bytes > 0;
}

double hk_onnx_stored_element(const hk_stored *stored, int64_t index) {
    hk_scalar scalar;
    hk_scalars_load(&scalar, (const char *)stored->data + (size_t)index * husk_dtype_size(stored->dtype),
                    stored->dtype, 1);
    return hk_scalar_to_double(scalar, stored->dtype);
}
