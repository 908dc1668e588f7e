/* Making nodes, and asking about them. */
#include <inttypes.h>
#include <stdio.h>

#include "core/graph/lowering_context.h"

static husk_status check_given_type(const husk_graph *graph, const hk_node_spec *spec) {
    HK_TRY(hk_type_check(spec->dtype, spec->shape));
    for (int i = 0; i < spec->shape.rank; i++) {
        int64_t dim = spec->shape.dims[i];
        if (dim < HUSK_UNKNOWN && hk_symbol_index(graph, dim) < 0)
            return hk_fail(HUSK_ERR_SHAPE, "%" PRId64 " is neither a size nor a symbol of this graph", dim);
    }
    return HUSK_OK;
}

static husk_status check_inputs(const husk_graph *graph, const hk_node_spec *spec) {
    if (spec->op->input_count != HK_ANY_INPUTS && spec->op->input_count != spec->input_count)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes %d inputs, not %d", spec->op->input_count,
                       spec->input_count);
    for (int i = 0; i < spec->input_count; i++) {
        if (spec->inputs[i]->graph != graph)
            return hk_fail(HUSK_ERR_ARGUMENT, "its inputs belong to different graphs");
        if (hk_is_quantized(spec->inputs[i]->dtype) && !spec->op->blocks)
            return hk_fail(HUSK_ERR_ARGUMENT, "it cannot take %s: dequantize that first",
                           husk_dtype_name(spec->inputs[i]->dtype));
    }
    if ((spec->op->op_class == HK_LEAF) != (spec->variable != NULL))
        return hk_fail(HUSK_ERR_ARGUMENT, "only inputs, variables and constants have storage");
    return HUSK_OK;
}

static husk_status prepare(husk_graph *graph, const hk_node_spec *spec, husk_tensor *node) {
    const hk_op *op = spec->op;
    HK_TRY(check_inputs(graph, spec));
    *node = (husk_tensor){
        .graph = graph,
        .op = op,
        .id = -1,
        .input_count = spec->input_count,
        .inputs = hk_pool_copy(&graph->pool, spec->inputs, (size_t)spec->input_count, sizeof *node->inputs),
        .attrs = spec->attrs ? hk_pool_copy(&graph->pool, spec->attrs, op->attr_bytes, 1)
                             : hk_pool_alloc(&graph->pool, op->attr_bytes, 1),
        .stream = op->random ? spec->stream : 0,
        .variable = spec->variable,
        .layer = graph->layer,
        .gradient_of = graph->gradient_of,
    };
    if (!node->inputs || !node->attrs) return HUSK_ERR_MEMORY;
    if (op->given_type) {
        HK_TRY(check_given_type(graph, spec));
        node->dtype = spec->dtype;
        node->shape = node->given_shape = husk_shape_of(spec->shape.rank, spec->shape.dims);
    } else if (spec->input_count > 0) {
        node->dtype = spec->inputs[0]->dtype;
        node->shape = spec->inputs[0]->shape;
    }
    if (op->infer) HK_TRY(op->infer(node));
    HK_TRY(hk_type_check(node->dtype, node->shape));
    if (hk_is_quantized(node->dtype) && !op->blocks && !node->variable)
        return hk_fail(HUSK_ERR_ARGUMENT, "it cannot give %s", husk_dtype_name(node->dtype));
    node->shape = husk_shape_of(node->shape.rank, node->shape.dims);
    return hk_infer_open_dims(node, spec->open_dims);
}

/* "conv of [batch, 3, 8, 8] and [4, 2, 3, 3]: ..." */
static void name_the_op(const hk_node_spec *spec) {
    char operands[640] = "";
    size_t length = 0;
    for (int i = 0; i < spec->input_count && i < 3; i++) {
        const char *joint = i == 0 ? " of " : i + 1 == spec->input_count ? " and " : ", ";
        length += (size_t)snprintf(operands + length, sizeof operands - length, "%s%s", joint,
                                   hk_shape_text(spec->inputs[i]->shape).chars);
    }
    hk_add_context("%s%s%s", spec->op->name, operands, spec->input_count > 3 ? ", ..." : "");
}

husk_tensor *hk_node_prepare(const hk_node_spec *spec, husk_tensor *node) {
    husk_graph *graph = spec->graph;
    bool complete = true;
    for (int i = 0; i < spec->input_count; i++) {
        if (!spec->inputs[i])
            complete = false;
        else if (!graph)
            graph = spec->inputs[i]->graph;
    }
    if (!graph || !complete) {
        hk_null_handle(complete ? "graph" : "tensor");
        return graph && graph->status == HUSK_OK ? hk_graph_failed(graph) : NULL;
    }
    if (prepare(graph, spec, node) == HUSK_OK) return node;
    name_the_op(spec);
    return hk_graph_failed(graph);
}

husk_tensor *hk_node_append(const husk_tensor *node) {
    husk_graph *graph = node->graph;
    if (graph->node_count >= HK_MAX_NODES)
        return hk_graph_fail(graph, HUSK_ERR_UNSUPPORTED, "a graph holds at most %d ops", HK_MAX_NODES);
    husk_tensor *copy = hk_pool_copy(&graph->pool, node, 1, sizeof *node);
    if (!copy ||
        !hk_reserve(&graph->nodes, &graph->node_capacity, graph->node_count + 1, sizeof *graph->nodes))
        return hk_graph_failed(graph);
    copy->id = graph->node_count++;
    graph->nodes[copy->id] = copy;
    hk_variable_retain(copy->variable);
    return copy;
}

husk_tensor *hk_node_new(const hk_node_spec *spec) {
    husk_tensor draft;
    husk_tensor *node = hk_node_prepare(spec, &draft);
    if (!node) return NULL;
    return node->graph->lowering ? node->graph->lowering->add(node) : hk_node_append(node);
}

husk_tensor *hk_extra_output(husk_tensor *kernel, hk_node_spec spec) {
    if (!kernel) return NULL;
    husk_tensor **inputs =
        hk_pool_alloc(&kernel->graph->pool, (size_t)kernel->input_count + 1, sizeof *inputs);
    if (!inputs) return hk_graph_failed(kernel->graph);
    for (int i = 0; i < kernel->input_count; i++) inputs[i] = kernel->inputs[i];
    inputs[kernel->input_count] = kernel;
    spec.inputs = inputs;
    spec.input_count = kernel->input_count + 1;
    return hk_node_new(&spec);
}

hk_node_spec hk_spec_of(const husk_tensor *node) {
    return (hk_node_spec){
        .op = node->op,
        .graph = node->graph,
        .input_count = node->input_count,
        .inputs = node->inputs,
        .attrs = node->attrs,
        .dtype = node->dtype,
        .shape = node->given_shape,
        .open_dims = node->open_dims,
        .stream = node->stream,
        .variable = node->variable,
    };
}

husk_graph *husk_tensor_graph(const husk_tensor *tensor) {
    return tensor ? tensor->graph : NULL;
}

husk_dtype husk_tensor_dtype(const husk_tensor *tensor) {
    return tensor ? tensor->dtype : HUSK_F32;
}

husk_shape husk_tensor_shape(const husk_tensor *tensor) {
    return tensor ? tensor->shape : (husk_shape){.rank = -1};
}

const char *husk_tensor_name(const husk_tensor *tensor) {
    return tensor && tensor->name ? tensor->name : "";
}

husk_status hk_input_resize(husk_tensor *input, husk_shape shape) {
    husk_graph *graph = input->graph;
    HK_TRY(hk_shape_check(shape));
    bool fits = shape.rank == input->shape.rank && husk_shape_count(shape) >= 0;
    for (int i = 0; fits && i < shape.rank; i++) fits = hk_dims_agree(input->shape.dims[i], shape.dims[i]);
    if (!fits)
        return hk_fail(HUSK_ERR_SHAPE, "'%s' has the shape %s, not %s", husk_tensor_name(input),
                       hk_shape_text(input->shape).chars, hk_shape_text(shape).chars);
    HK_TRY(hk_variable_resize(input->variable, shape));
    for (int i = 0; i < shape.rank; i++) {
        int symbol = hk_symbol_index(graph, input->shape.dims[i]);
        if (symbol >= 0) graph->symbols[symbol].size = shape.dims[i];
    }
    return HUSK_OK;
}
