/* Copying a subgraph into another graph, or onto other inputs in its own. */
#include <stdlib.h>

#include "core/ops/leaf.h"

typedef struct copier {
    const husk_graph *from;
    husk_graph *into;
    bool own_variables;
    husk_tensor **twins; /* by the original's id */
    hk_pool pool;
} copier;

static husk_shape with_symbols_of(husk_graph *into, const husk_graph *from, husk_shape shape) {
    for (int i = 0; i < shape.rank; i++) {
        int symbol = hk_symbol_index(from, shape.dims[i]);
        if (symbol >= 0) shape.dims[i] = husk_symbol(into, from->symbols[symbol].name);
    }
    return shape;
}

static husk_tensor *copy_leaf(const copier *copy, const husk_tensor *leaf) {
    husk_graph *into = copy->into;
    husk_shape shape = with_symbols_of(into, copy->from, leaf->shape);
    const char *name = leaf->op != &hk_op_constant ? leaf->name : NULL;
    husk_tensor *existing = name ? hk_lookup(into, name) : NULL;
    if (existing && existing->op == leaf->op && existing->dtype == leaf->dtype &&
        hk_shape_equal(existing->shape, shape))
        return existing;
    if (leaf->op == &hk_op_input) return husk_input(into, name, leaf->dtype, shape);

    bool shares = into->device == copy->from->device && (!copy->own_variables || leaf->op == &hk_op_constant);
    if (shares) return hk_leaf(into, leaf->op, name, leaf->variable);
    hk_variable *variable = hk_variable_new(into->device, leaf->dtype, shape);
    bool copied = variable && hk_variable_copy_value(variable, leaf->variable) == HUSK_OK;
    husk_tensor *twin = hk_leaf(into, leaf->op, name, copied ? variable : NULL);
    hk_variable_release(variable);
    return twin;
}

/* A stream keeps its number where that is free, so a whole graph's copy draws the same values. */
static uint32_t free_stream(husk_graph *into, uint32_t stream) {
    if (stream > into->next_stream) into->next_stream = stream;
    return hk_new_stream(into);
}

static husk_tensor *copy_node(copier *copy, husk_tensor *node) {
    husk_graph *into = copy->into;
    husk_tensor **inputs = hk_pool_alloc(&copy->pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return hk_graph_failed(into);
    bool differs = into != copy->from;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = copy->twins[node->inputs[i]->id];
        differs = differs || inputs[i] != node->inputs[i];
    }
    if (!differs) return node;
    if (node->variable) return copy_leaf(copy, node);

    hk_node_spec spec = hk_spec_of(node);
    spec.graph = into;
    spec.inputs = inputs;
    spec.shape = with_symbols_of(into, copy->from, spec.shape);
    if (node->op->random) spec.stream = free_stream(into, node->stream);
    const char *outer = hk_enter_layer(into, node->layer);
    husk_tensor *twin = hk_node_new(&spec);
    into->layer = outer;
    return twin;
}

static husk_status note_replacements(copier *copy, const husk_copy_opts *opts) {
    if (opts->replace_count < 0 || (opts->replace_count > 0 && (!opts->replace || !opts->with)))
        return hk_fail(HUSK_ERR_ARGUMENT, "a copy needs as many tensors to replace as replacements");
    for (int i = 0; i < opts->replace_count; i++) {
        if (!opts->replace[i] || !opts->with[i]) return hk_null_handle("tensor");
        if (opts->replace[i]->graph != copy->from || opts->with[i]->graph != copy->into)
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "a copy replaces tensors of its source with tensors of its target");
        copy->twins[opts->replace[i]->id] = opts->with[i];
    }
    return HUSK_OK;
}

static husk_tensor *copy_ancestors(copier *copy, const husk_tensor *tensor, const husk_copy_opts *opts) {
    copy->twins = hk_pool_alloc(&copy->pool, (size_t)copy->from->node_count, sizeof *copy->twins);
    bool *needed = hk_pool_alloc(&copy->pool, (size_t)tensor->id + 1, sizeof *needed);
    if (!copy->twins || !needed || note_replacements(copy, opts) != HUSK_OK)
        return hk_graph_failed(copy->into);

    needed[tensor->id] = true;
    for (int id = tensor->id; id >= 0; id--) {
        const husk_tensor *node = copy->from->nodes[id];
        if (!needed[id] || copy->twins[id]) continue;
        for (int i = 0; i < node->input_count; i++) needed[node->inputs[i]->id] = true;
    }
    for (int id = 0; id <= tensor->id; id++) {
        if (!needed[id] || copy->twins[id]) continue;
        copy->twins[id] = copy_node(copy, copy->from->nodes[id]);
        if (!copy->twins[id]) return NULL;
    }
    return copy->twins[tensor->id];
}

husk_tensor *husk_copy_subgraph_sized(husk_graph *into, husk_tensor *tensor, const husk_copy_opts *given,
                                      size_t size) {
    husk_copy_opts opts;
    if (!into || !tensor) {
        hk_null_handle(into ? "tensor" : "graph");
        return hk_graph_failed(into);
    }
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK) return hk_graph_failed(into);
    if (opts.own_variables && into == tensor->graph)
        return hk_graph_fail(into, HUSK_ERR_ARGUMENT, "a copy within one graph always shares its variables");
    copier copy = {.from = tensor->graph, .into = into, .own_variables = opts.own_variables};
    husk_tensor *twin = copy_ancestors(&copy, tensor, &opts);
    hk_pool_free(&copy.pool);
    return twin;
}
