#include "core/ops/leaf.h"

static husk_status infer_stored(husk_tensor *node) {
    if (node->variable->dtype == node->dtype && hk_shape_equal(node->variable->shape, node->shape))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "its storage does not hold %s %s", husk_dtype_name(node->dtype),
                   hk_shape_text(node->shape).chars);
}

static husk_status infer_source(husk_tensor *node) {
    for (int i = 0; i < node->shape.rank; i++) {
        if (node->shape.dims[i] == HUSK_UNKNOWN)
            return hk_fail(HUSK_ERR_SHAPE, "each dimension of %s must be a size or a symbol",
                           hk_shape_text(node->shape).chars);
    }
    return HUSK_OK;
}

static husk_status infer_iota(husk_tensor *node) {
    int64_t axis = ((const hk_iota_attrs *)node->attrs)->axis;
    if (axis < 0 || axis >= node->shape.rank)
        return hk_fail(HUSK_ERR_SHAPE, "%s has no axis %lld", hk_shape_text(node->shape).chars,
                       (long long)axis);
    return infer_source(node);
}

static husk_status infer_run_scalar(husk_tensor *node) {
    int64_t slot = ((const hk_run_scalar_attrs *)node->attrs)->slot;
    node->dtype = HUSK_I32;
    if (slot >= 0 && slot < HK_RUN_SCALARS) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "a run has no scalar %lld", (long long)slot);
}

const hk_op hk_op_input = {.name = "input", .op_class = HK_LEAF, .given_type = true};
const hk_op hk_op_parameter = {
    .name = "parameter", .op_class = HK_LEAF, .given_type = true, .infer = infer_stored};
const hk_op hk_op_variable = {
    .name = "variable", .op_class = HK_LEAF, .given_type = true, .infer = infer_stored};
const hk_op hk_op_constant = {
    .name = "constant", .op_class = HK_LEAF, .given_type = true, .infer = infer_stored};

const hk_op hk_op_fill = {
    .name = "fill",
    .op_class = HK_SOURCE,
    .attr_bytes = sizeof(hk_fill_attrs),
    .given_type = true,
    .infer = infer_source,
};

const hk_op hk_op_iota = {
    .name = "iota",
    .op_class = HK_SOURCE,
    .attr_bytes = sizeof(hk_iota_attrs),
    .given_type = true,
    .infer = infer_iota,
};

const hk_op hk_op_run_scalar = {
    .name = "run_scalar",
    .op_class = HK_SOURCE,
    .attr_bytes = sizeof(hk_run_scalar_attrs),
    .infer = infer_run_scalar,
};

hk_op_list hk_leaf_ops = {
    &hk_op_input, &hk_op_parameter, &hk_op_variable, &hk_op_constant, &hk_op_fill, &hk_op_iota, NULL};

husk_tensor *hk_fill(husk_graph *graph, husk_dtype dtype, husk_shape shape, hk_scalar value) {
    return hk_node_new(&(hk_node_spec){
        .op = &hk_op_fill, .graph = graph, .attrs = &(hk_fill_attrs){value}, .dtype = dtype, .shape = shape});
}

husk_tensor *husk_full(husk_graph *graph, husk_dtype dtype, husk_shape shape, double value) {
    return hk_fill(graph, dtype, shape, hk_scalar_from_double(value, dtype));
}

husk_tensor *hk_full_like(husk_tensor *like, double value) {
    return like ? husk_full(like->graph, like->dtype, like->shape, value) : NULL;
}

husk_tensor *husk_scalar(husk_tensor *like, double value) {
    if (!like) return NULL;
    hk_scalar held = hk_scalar_from_double(value, like->dtype);
    hk_scalars_round(&held, like->dtype, 1);
    bool fits = hk_is_float(like->dtype) || (double)held.i == value;
    return husk_full(like->graph, fits ? like->dtype : HUSK_F32, HUSK_SCALAR, value);
}

bool hk_is_fill(const husk_tensor *tensor, double value) {
    return tensor && tensor->op == &hk_op_fill &&
           hk_scalar_to_double(((const hk_fill_attrs *)tensor->attrs)->value, tensor->dtype) == value;
}

husk_tensor *hk_iota(husk_graph *graph, husk_dtype dtype, husk_shape shape, int axis) {
    return hk_node_new(&(hk_node_spec){
        .op = &hk_op_iota, .graph = graph, .attrs = &(hk_iota_attrs){axis}, .dtype = dtype, .shape = shape});
}

husk_tensor *hk_run_scalar(husk_graph *graph, int slot) {
    return hk_node_new(
        &(hk_node_spec){.op = &hk_op_run_scalar, .graph = graph, .attrs = &(hk_run_scalar_attrs){slot}});
}

static husk_tensor *leaf_of_shape(husk_graph *graph, const hk_op *op, const char *name, hk_variable *variable,
                                  husk_shape shape) {
    if (!variable) return hk_graph_failed(graph);
    husk_tensor *leaf = hk_node_new(&(hk_node_spec){
        .op = op, .graph = graph, .dtype = variable->dtype, .shape = shape, .variable = variable});
    if (!name) return leaf;
    husk_role role = op == &hk_op_input       ? HUSK_INPUTS
                     : op == &hk_op_parameter ? HUSK_PARAMETERS
                     : op == &hk_op_variable  ? HUSK_VARIABLES
                                              : HUSK_NAMED;
    return hk_add_name(leaf, name, role);
}

husk_tensor *hk_leaf(husk_graph *graph, const hk_op *op, const char *name, hk_variable *variable) {
    if (!variable) return hk_graph_failed(graph);
    /* A parameter gets its layout here, whoever made it, while that is still a matter of one flag. */
    if (op == &hk_op_parameter && variable->shape.rank == 4 && !variable->buffer)
        variable->channels_last = true;
    return leaf_of_shape(graph, op, name, variable, variable->shape);
}

static bool have_graph(const husk_graph *graph) {
    if (!graph) hk_null_handle("graph");
    return graph != NULL;
}

husk_tensor *husk_input(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape) {
    if (!have_graph(graph)) return NULL;
    hk_variable *variable = hk_variable_new(graph->device, dtype, (husk_shape){.rank = -1});
    husk_tensor *input = leaf_of_shape(graph, &hk_op_input, name ? name : "", variable, shape);
    hk_variable_release(variable);
    return input;
}

static husk_status check_storable(husk_dtype dtype, husk_shape shape) {
    HK_TRY(hk_type_check(dtype, shape));
    if (husk_shape_count(shape) >= 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "a stored tensor cannot have the open shape %s",
                   hk_shape_text(shape).chars);
}

husk_tensor *husk_constant(husk_graph *graph, husk_dtype dtype, husk_shape shape, const void *data,
                           size_t bytes) {
    if (!have_graph(graph)) return NULL;
    if (check_storable(dtype, shape) != HUSK_OK || hk_check_bytes(dtype, shape, data, bytes) != HUSK_OK) {
        hk_add_context("constant");
        return hk_graph_failed(graph);
    }
    hk_variable *variable = hk_variable_new(graph->device, dtype, shape);
    bool written = variable && hk_variable_write(variable, data) == HUSK_OK;
    husk_tensor *constant = hk_leaf(graph, &hk_op_constant, NULL, written ? variable : NULL);
    hk_variable_release(variable);
    return constant;
}

static husk_tensor *named_state(husk_graph *graph, const hk_op *op, const char *name, husk_dtype dtype,
                                husk_shape shape, husk_init init) {
    if (!have_graph(graph)) return NULL;
    if (!name) name = "";
    if (check_storable(dtype, shape) != HUSK_OK || hk_init_check(init, dtype, shape) != HUSK_OK) {
        hk_add_context("%s '%s'", op->name, name);
        return hk_graph_failed(graph);
    }
    husk_tensor *existing = hk_lookup(graph, name);
    if (existing && existing->op == op) {
        if (existing->dtype == dtype && hk_shape_equal(existing->shape, shape)) return existing;
        return hk_graph_fail(graph, HUSK_ERR_SHAPE, "%s '%s' is %s %s, so it cannot be reused as %s %s",
                             op->name, name, husk_dtype_name(existing->dtype),
                             hk_shape_text(existing->shape).chars, husk_dtype_name(dtype),
                             hk_shape_text(shape).chars);
    }
    hk_variable *variable = hk_variable_new(graph->device, dtype, shape);
    if (variable) {
        variable->init = init;
        variable->stream = (hk_stream){.seed = graph->opts.seed, .id = hk_new_stream(graph)};
    }
    husk_tensor *state = hk_leaf(graph, op, name, variable);
    hk_variable_release(variable);
    return state;
}

husk_tensor *husk_parameter(husk_graph *graph, const char *name, husk_shape shape, husk_init init) {
    return named_state(graph, &hk_op_parameter, name, HUSK_F32, shape, init);
}

husk_tensor *husk_variable(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                           husk_init init) {
    return named_state(graph, &hk_op_variable, name, dtype, shape, init);
}

husk_tensor *husk_borrow(husk_graph *graph, const char *name, husk_tensor *variable) {
    if (!have_graph(graph)) return NULL;
    if (!variable) {
        hk_null_handle("tensor");
        return hk_graph_failed(graph);
    }
    if (variable->op != &hk_op_parameter && variable->op != &hk_op_variable)
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "only parameters and variables can be borrowed");
    if (variable->graph->device != graph->device)
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "'%s' lies on another device",
                             husk_tensor_name(variable));
    if (!name) name = husk_tensor_name(variable);
    husk_tensor *existing = hk_lookup(graph, name);
    if (existing && existing->variable == variable->variable) return existing;
    return hk_leaf(graph, variable->op, name, variable->variable);
}
