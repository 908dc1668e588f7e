/* The named values of an ONNX graph, and what its initializers become. */
#include "io/onnx/import.h"

#include <stdlib.h>

static int compare_values(const void *a, const void *b) {
    return strcmp(((const hk_onnx_value *)a)->name, ((const hk_onnx_value *)b)->name);
}

hk_onnx_value *hk_onnx_value_find(const hk_onnx_importer *importer, const char *name) {
    hk_onnx_value key = {.name = name};
    return bsearch(&key, importer->values, importer->value_count, sizeof key, compare_values);
}

static void add_value(hk_onnx_importer *importer, const char *name, const hk_stored *stored) {
    if (!name[0]) return;
    hk_onnx_value *value = &importer->values[importer->value_count++];
    value->name = name;
    if (stored) value->stored = *stored;
}

static husk_status sort_values(hk_onnx_importer *importer) {
    qsort(importer->values, importer->value_count, sizeof *importer->values, compare_values);
    for (size_t i = 1; i < importer->value_count; i++)
        if (compare_values(&importer->values[i - 1], &importer->values[i]) == 0)
            return hk_fail(HUSK_ERR_FORMAT, "two values are called '%s'", importer->values[i].name);
    return HUSK_OK;
}

/* Older files list their initializers among the inputs too. */
static husk_status list_values(hk_onnx_importer *importer, const Hk__Onnx__Graph *graph,
                               const hk_stored *initializers) {
    size_t count = graph->n_initializer + graph->n_input;
    for (size_t i = 0; i < graph->n_node; i++) count += graph->node[i]->n_output;
    if (count > HK_MAX_NODES) return hk_fail(HUSK_ERR_UNSUPPORTED, "more than %d values", HK_MAX_NODES);
    importer->values = hk_pool_alloc(&importer->pool, count, sizeof *importer->values);
    if (!importer->values) return hk_failure();

    for (size_t i = 0; i < graph->n_initializer; i++)
        add_value(importer, graph->initializer[i]->name, &initializers[i]);
    HK_TRY(sort_values(importer));
    hk_onnx_importer stored_only = *importer;
    for (size_t i = 0; i < graph->n_input; i++)
        if (!hk_onnx_value_find(&stored_only, graph->input[i]->name))
            add_value(importer, graph->input[i]->name, NULL);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            add_value(importer, graph->node[i]->output[j], NULL);
    return sort_values(importer);
}

/* PyTorch's older exporter stores equal weights once, and gives the others their names through Identity
 * nodes. Each becomes an initializer again, so that training can move them apart. */
static bool untie(hk_onnx_importer *importer, const Hk__Onnx__Node *node) {
    if (strcmp(node->op_type, "Identity") != 0 || node->n_input != 1 || node->n_output != 1) return false;
    hk_onnx_value *from = hk_onnx_value_find(importer, node->input[0]);
    hk_onnx_value *to = hk_onnx_value_find(importer, node->output[0]);
    if (!from || !to || !from->stored.data) return false;
    to->stored = from->stored;
    return true;
}

static void mark_uses(hk_onnx_importer *importer, const Hk__Onnx__Node *node) {
    unsigned weights = hk_onnx_find_operator(node)->weights;
    for (size_t i = 0; i < node->n_input; i++) {
        hk_onnx_value *value = hk_onnx_value_find(importer, node->input[i]);
        if (value) value->is_used = true;
        if (value && (weights >> hk_min((int64_t)i, 31) & 1)) value->is_weight = true;
    }
}

husk_status hk_onnx_values_init(hk_onnx_importer *importer, const Hk__Onnx__Graph *graph,
                                const hk_stored *initializers) {
    HK_TRY(list_values(importer, graph, initializers));
    for (size_t i = 0; i < graph->n_node; i++)
        if (!untie(importer, graph->node[i])) mark_uses(importer, graph->node[i]);
    for (size_t i = 0; i < graph->n_output; i++) {
        hk_onnx_value *value = hk_onnx_value_find(importer, graph->output[i]->name);
        if (!value)
            return hk_fail(HUSK_ERR_FORMAT, "nothing computes the output '%s'", graph->output[i]->name);
        value->is_output = value->is_used = true;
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
        if (!hk_lookup(importer->graph, numbered) && !hk_onnx_value_find(importer, numbered)) return numbered;
    }
}

husk_tensor *hk_onnx_constant(husk_graph *graph, const hk_stored *stored) {
    if (husk_shape_count(stored->shape) != 1)
        return husk_constant(graph, stored->dtype, stored->shape, stored->data, stored->bytes);
    hk_scalar scalar;
    hk_scalars_load(&scalar, stored->data, stored->dtype, 1);
    return hk_fill(graph, stored->dtype, stored->shape, scalar);
}

static husk_tensor *named_variable(hk_onnx_importer *importer, const hk_onnx_value *value,
                                   bool is_parameter) {
    const hk_stored *stored = &value->stored;
    const char *name = hk_onnx_free_name(importer, value->name);
    if (!name) return hk_graph_failed(importer->graph);
    if (importer->is_trial)
        return husk_variable(importer->graph, name, stored->dtype, stored->shape, HUSK_ZEROS);
    if (stored->bytes > importer->variable_budget)
        return hk_graph_fail(importer->graph, HUSK_ERR_FORMAT, "the weights are copied far too often");
    importer->variable_budget -= stored->bytes;
    return hk_stored_variable(importer->graph, name, is_parameter, stored);
}

husk_tensor *hk_onnx_value_as_state(hk_onnx_importer *importer, const hk_onnx_value *value) {
    return named_variable(importer, value, false);
}

/* PyTorch's newer exporter merges equal initializers and leaves no trace of it. Weights are only ever equal
 * by being fresh, all ones or all zeros, so each use of such a one gets a parameter of its own. */
static bool was_merged(const hk_onnx_importer *importer, const hk_onnx_value *value) {
    const char *data = value->stored.data;
    return importer->is_from_pytorch && data && value->tensor->op == &hk_op_parameter &&
           hk_count(value->tensor) > 1 && hk_count(value->tensor) <= HK_ONNX_SMALL &&
           memcmp(data, data + sizeof(float), value->stored.bytes - sizeof(float)) == 0;
}

husk_tensor *hk_onnx_value_tensor(hk_onnx_importer *importer, hk_onnx_value *value) {
    const hk_stored *stored = &value->stored;
    if (value->tensor)
        return was_merged(importer, value) ? named_variable(importer, value, true) : value->tensor;
    if (!stored->data)
        return hk_graph_fail(importer->graph, HUSK_ERR_FORMAT, "no earlier node computes '%s'", value->name);
    int64_t count = husk_shape_count(stored->shape);
    bool is_weight = value->is_weight && hk_is_float(stored->dtype) && stored->shape.rank > 0 && count > 0;
    if (is_weight || count > HK_ONNX_SMALL) {
        value->tensor = named_variable(importer, value, is_weight && stored->dtype == HUSK_F32);
    } else {
        value->tensor = hk_onnx_constant(importer->graph, stored);
        value->is_constant = true;
    }
    return value->tensor;
}
