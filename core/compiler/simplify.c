/* What happens to each node on its way into a private graph: lowering, folding and merging. */
#include <string.h>

#include "core/base/text.h"
#include "core/compiler/lowering.h"
#include "core/ops/leaf.h"
#include "core/ops/op_table.h"

/* Enough for arithmetic on shapes and paddings. Real data is left to the device. */
#define FOLDED_ELEMENTS (2 * HUSK_MAX_RANK)
#define FOLDED_INPUTS HUSK_MAX_RANK

static husk_tensor *add_lowered(husk_tensor *node) {
    return hk_lowering_add(node, true);
}

husk_graph *hk_lowering_begin(const husk_graph *like, hk_lowering *lowering) {
    husk_graph *graph = husk_graph_new(like->device, &like->opts);
    if (!graph) return NULL;
    lowering->context = (hk_lowering_context){
        .optimizes = !like->opts.no_fusion && like->device->info.kind != HUSK_DEVICE_REFERENCE,
        .add = add_lowered,
        .assign = hk_assign_state,
        .state = hk_current_state,
        .evaluate = hk_evaluate_for_shape,
    };
    graph->lowering = &lowering->context;
    graph->open_symbols = like->open_symbols;
    return graph;
}

void hk_lowering_end(husk_graph *graph) {
    hk_index_free(&hk_lowering_of(graph)->merged);
    graph->lowering = NULL;
    graph->layer = NULL;
}

static uint64_t hash_of(const husk_tensor *node) {
    uintptr_t identity[] = {(uintptr_t)node->op, (uintptr_t)node->variable, node->stream, node->dtype};
    uint64_t hash = hk_hash(HK_HASH_START, identity, sizeof identity);
    hash = hk_hash(hash, node->inputs, (size_t)node->input_count * sizeof *node->inputs);
    hash = hk_hash(hash, node->shape.dims, (size_t)node->shape.rank * sizeof *node->shape.dims);
    return hk_hash(hash, node->attrs, node->op->attr_bytes);
}

/* Fills of [batch] and of [channels] stay apart even where the two sizes happen to be equal. */
static bool are_open_alike(const husk_tensor *a, const husk_tensor *b) {
    for (int axis = 0; axis < a->shape.rank; axis++) {
        if (hk_dim(a, axis).symbols != hk_dim(b, axis).symbols) return false;
    }
    return true;
}

static bool compute_the_same(const husk_tensor *a, const husk_tensor *b) {
    if (a->op->op_class == HK_SOURCE && !are_open_alike(a, b)) return false;
    return a->op == b->op && a->variable == b->variable && a->stream == b->stream && a->dtype == b->dtype &&
           a->input_count == b->input_count && hk_shape_equal(a->shape, b->shape) &&
           memcmp(a->inputs, b->inputs, (size_t)a->input_count * sizeof *a->inputs) == 0 &&
           memcmp(a->attrs, b->attrs, a->op->attr_bytes) == 0;
}

static husk_tensor *merge(husk_tensor *node) {
    husk_graph *graph = node->graph;
    uint64_t hash = hash_of(node);
    size_t cursor = 0;
    for (int id; (id = hk_index_next(&hk_lowering_of(graph)->merged, hash, &cursor)) >= 0;) {
        if (compute_the_same(graph->nodes[id], node)) return graph->nodes[id];
    }
    husk_tensor *added = hk_node_append(node);
    if (added && !hk_index_add(&hk_lowering_of(graph)->merged, hash, added->id))
        return hk_graph_failed(graph);
    return added;
}

static hk_scalar fill_value(const husk_tensor *fill) {
    return ((const hk_fill_attrs *)fill->attrs)->value;
}

/* False if the node faults, which then has to happen in a run. */
static bool evaluate(const husk_tensor *node, const hk_scalar *const *inputs, hk_scalar *result) {
    hk_fault fault = {0};
    hk_evaluation evaluation = {node, inputs, result, &(hk_run_args){0}, &fault, false};
    if (node->graph->device->evaluate(&evaluation) != HUSK_OK || fault.kind != HK_FAULT_NONE) return false;
    hk_scalars_round(result, node->dtype, hk_count(node));
    return true;
}

/* A map or a view of fills is a fill, however large. */
static husk_tensor *fold_fills(husk_tensor *node) {
    hk_scalar result = fill_value(node->inputs[0]);
    if (node->op->op_class == HK_MAP) {
        husk_tensor scalar = *node, operands[FOLDED_INPUTS], *operand_list[FOLDED_INPUTS];
        hk_scalar values[FOLDED_INPUTS];
        const hk_scalar *value_list[FOLDED_INPUTS];
        for (int i = 0; i < node->input_count; i++) {
            operands[i] = *node->inputs[i];
            operands[i].shape = HUSK_SCALAR;
            operand_list[i] = &operands[i];
            values[i] = fill_value(node->inputs[i]);
            hk_scalars_round(&values[i], operands[i].dtype, 1);
            value_list[i] = &values[i];
        }
        scalar.shape = HUSK_SCALAR;
        scalar.inputs = operand_list;
        result.i = 0;
        if (!evaluate(&scalar, value_list, &result)) return node;
    }
    return hk_fill(node->graph, node->dtype, node->shape, result);
}

static bool is_known(const husk_tensor *tensor) {
    return hk_count(tensor) <= FOLDED_ELEMENTS &&
           (tensor->op == &hk_op_fill || (tensor->op == &hk_op_constant && !hk_is_float(tensor->dtype)));
}

husk_status hk_known_scalars(const husk_tensor *tensor, hk_scalar *scalars) {
    if (tensor->op == &hk_op_fill) {
        for (int64_t i = 0; i < hk_count(tensor); i++) scalars[i] = fill_value(tensor);
        hk_scalars_round(scalars, tensor->dtype, hk_count(tensor));
        return HUSK_OK;
    }
    /* Scalars are at least as wide as elements, so they widen in place from the end. */
    HK_TRY(hk_variable_read(tensor->variable, scalars));
    for (int64_t i = hk_count(tensor) - 1; i >= 0; i--)
        hk_scalars_load(&scalars[i], (char *)scalars + (size_t)i * husk_dtype_size(tensor->dtype),
                        tensor->dtype, 1);
    return HUSK_OK;
}

static husk_tensor *fold_small(husk_tensor *node) {
    hk_scalar values[FOLDED_INPUTS][FOLDED_ELEMENTS], result[FOLDED_ELEMENTS] = {{0}};
    const hk_scalar *value_list[FOLDED_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        if (hk_known_scalars(node->inputs[i], values[i]) != HUSK_OK) return NULL;
        value_list[i] = values[i];
    }
    if (!evaluate(node, value_list, result)) return node;
    char bytes[sizeof result];
    hk_scalars_store(bytes, result, node->dtype, hk_count(node));
    return husk_constant(node->graph, node->dtype, node->shape, bytes, hk_tensor_bytes(node));
}

static husk_tensor *fold(husk_tensor *node) {
    hk_op_class op_class = node->op->op_class;
    if (node->op == &hk_op_constant && hk_count(node) == 1) {
        hk_scalar value;
        return hk_known_scalars(node, &value) == HUSK_OK
                   ? hk_fill(node->graph, node->dtype, node->shape, value)
                   : NULL;
    }
    if (node->input_count == 0 || node->input_count > FOLDED_INPUTS || op_class == HK_COMPOSITE) return node;
    if (node->op->random || node->op->custom || node->op->blocks) return node;

    bool all_fills = true, all_known = true;
    for (int i = 0; i < node->input_count; i++) {
        all_fills = all_fills && node->inputs[i]->op == &hk_op_fill;
        all_known = all_known && is_known(node->inputs[i]);
    }
    if (all_fills && (op_class == HK_MAP || op_class == HK_VIEW)) return fold_fills(node);
    if (!all_known || hk_count(node) == 0 || hk_count(node) > FOLDED_ELEMENTS) return node;
    /* Floating-point kernels stay, and with them any extra output; so do a device's own ops. */
    if (op_class == HK_KERNEL && (hk_is_float(node->dtype) || hk_op_find(node->op->name) != node->op))
        return node;
    return fold_small(node);
}

/* A wrong rule must be an error, not a kernel that runs past its tensor. */
static husk_tensor *checked(const husk_tensor *node, husk_tensor *replacement) {
    husk_graph *graph = node->graph;
    if (!replacement) return graph->status == HUSK_OK ? hk_graph_failed(graph) : NULL;
    bool agree = replacement->dtype == node->dtype && replacement->shape.rank == node->shape.rank;
    for (int i = 0; agree && i < node->shape.rank; i++)
        agree = hk_dims_agree(node->shape.dims[i], replacement->shape.dims[i]);
    if (agree) return hk_adopt_open_dims(replacement, node) == HUSK_OK ? replacement : hk_graph_failed(graph);
    return hk_graph_fail(graph, HUSK_ERR_SHAPE, "%s was to give %s %s, but comes to %s %s", node->op->name,
                         husk_dtype_name(node->dtype), hk_shape_text(node->shape).chars,
                         husk_dtype_name(replacement->dtype), hk_shape_text(replacement->shape).chars);
}

husk_tensor *hk_lowering_add(husk_tensor *node, bool lower) {
    const hk_op *op = node->op;
    const hk_lowering *lowering = hk_lowering_of(node->graph);
    bool decomposes = lowering->decomposes && !(op->offered && lowering->keeps_offered);
    husk_tensor *result = lower && op->lower ? op->lower(node) : node;
    if (result == node && decomposes && op->decompose) result = op->decompose(node);
    if (result != node) return checked(node, result);

    if (hk_count(node) < 0)
        return hk_graph_fail(node->graph, HUSK_ERR_SHAPE, "the shape of %s is still open: %s", op->name,
                             hk_shape_text(node->shape).chars);
    if (op->op_class == HK_COMPOSITE && decomposes)
        return hk_graph_fail(node->graph, HUSK_ERR_UNSUPPORTED, "%s has no form that a device can run",
                             op->name);
    result = fold(node);
    return result == node ? merge(node) : checked(node, result);
}
