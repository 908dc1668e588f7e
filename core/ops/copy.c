/* Copying a subgraph into another graph, or onto other inputs in its own. */
#include <stdio.h>
#include <string.h>

#include "core/graph/ancestry.h"
#include "core/ops/copy.h"
#include "core/ops/leaf.h"

typedef struct copier {
    const husk_graph *from;
    husk_graph *into;
    bool own_variables;
    const char *prefix; /* or NULL */
    hk_ancestry originals;
    husk_tensor **twins; /* in the same order */
    hk_pool pool;
} copier;

static husk_tensor **twin_of(const copier *copy, const husk_tensor *original) {
    return &copy->twins[hk_ancestry_place(&copy->originals, original)];
}

static husk_shape with_symbols_of(husk_graph *into, const husk_graph *from, husk_shape shape) {
    for (int i = 0; i < shape.rank; i++) {
        int symbol = hk_symbol_index(from, shape.dims[i]);
        if (symbol >= 0) shape.dims[i] = husk_symbol(into, from->symbols[symbol].name);
    }
    return shape;
}

/* NULL stays NULL. On failure the graph has the cause. */
static const char *with_prefix(copier *copy, const char *name) {
    if (!name || !copy->prefix || !*copy->prefix) return name;
    size_t length = strlen(copy->prefix), size = length + strlen(name) + sizeof ".";
    char *full = hk_pool_alloc(&copy->pool, size, 1);
    if (full)
        snprintf(full, size, copy->prefix[length - 1] == '.' ? "%s%s" : "%s.%s", copy->prefix, name);
    else
        hk_graph_failed(copy->into);
    return full;
}

static husk_tensor *copy_input(const copier *copy, const husk_tensor *input) {
    husk_shape shape = with_symbols_of(copy->into, copy->from, input->shape);
    husk_tensor *existing = hk_lookup(copy->into, input->name);
    bool reusable = existing && existing->op == &hk_op_input && existing->dtype == input->dtype &&
                    hk_shape_equal(existing->shape, shape);
    return reusable ? existing : husk_input(copy->into, input->name, input->dtype, shape);
}

static husk_tensor *copy_variable(copier *copy, const husk_tensor *leaf) {
    husk_graph *into = copy->into;
    bool is_constant = leaf->op == &hk_op_constant;
    bool shares = into->device == copy->from->device && (!copy->own_variables || is_constant);
    const char *name = is_constant ? NULL : with_prefix(copy, leaf->name);
    husk_tensor *existing = name ? hk_lookup(into, name) : NULL;
    if (existing) {
        bool is_twin =
            existing->op == leaf->op && (shares ? existing->variable == leaf->variable
                                                : existing->variable->copied_from == leaf->variable->serial);
        return is_twin
                   ? existing
                   : hk_graph_fail(into, HUSK_ERR_ARGUMENT,
                                   "the graph has another tensor called '%s': give the copy a `prefix`, or "
                                   "`replace` that tensor",
                                   name);
    }
    if (shares) return hk_leaf(into, leaf->op, name, leaf->variable);

    hk_variable *variable = hk_variable_new(into->device, leaf->dtype, leaf->shape);
    bool copied = variable && hk_variable_copy_value(variable, leaf->variable) == HUSK_OK;
    if (copied) variable->copied_from = leaf->variable->serial;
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
    bool is_weight = node->op == &hk_op_parameter || node->op == &hk_op_variable;
    bool differs = into != copy->from || (is_weight && copy->own_variables);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = *twin_of(copy, node->inputs[i]);
        differs = differs || inputs[i] != node->inputs[i];
    }
    if (!differs) return node;
    if (node->op == &hk_op_input) return copy_input(copy, node);
    if (node->variable) return copy_variable(copy, node);

    hk_node_spec spec = hk_spec_of(node);
    spec.graph = into;
    spec.inputs = inputs;
    spec.shape = with_symbols_of(into, copy->from, spec.shape);
    if (node->op->random) spec.stream = free_stream(into, node->stream);
    const char *outer = hk_enter_layer(into, with_prefix(copy, node->layer));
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
        HK_TRY(hk_ancestry_stop_at(&copy->originals, opts->replace[i]));
    }
    return HUSK_OK;
}

/* Once the originals have been found. */
static bool copy_all(copier *copy, const husk_copy_opts *opts) {
    hk_ancestry_sort(&copy->originals);
    copy->twins = hk_pool_alloc(&copy->pool, (size_t)copy->originals.count, sizeof *copy->twins);
    if (!copy->twins) return hk_graph_failed(copy->into);
    for (int i = 0; i < opts->replace_count; i++) *twin_of(copy, opts->replace[i]) = opts->with[i];
    for (int i = 0; i < copy->originals.count; i++) {
        if (!copy->twins[i]) copy->twins[i] = copy_node(copy, copy->originals.nodes[i]);
        if (!copy->twins[i]) return false;
    }
    return true;
}

static husk_tensor *copy_ancestors(copier *copy, husk_tensor *tensor, const husk_copy_opts *opts) {
    if (note_replacements(copy, opts) != HUSK_OK || hk_ancestry_add(&copy->originals, tensor) != HUSK_OK)
        return hk_graph_failed(copy->into);
    return copy_all(copy, opts) ? *twin_of(copy, tensor) : NULL;
}

static void free_copier(copier *copy) {
    hk_ancestry_free(&copy->originals);
    hk_pool_free(&copy->pool);
}

husk_tensor *husk_copy_subgraph_sized(husk_graph *into, husk_tensor *tensor, const husk_copy_opts *given,
                                      size_t size) {
    husk_copy_opts opts;
    if (!into || !tensor) {
        hk_null_handle(into ? "tensor" : "graph");
        return hk_graph_failed(into);
    }
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK) return hk_graph_failed(into);
    if (into == tensor->graph && opts.own_variables != (opts.prefix != NULL))
        return hk_graph_fail(into, HUSK_ERR_ARGUMENT,
                             "a copy within one graph takes both `own_variables` and a `prefix`, or neither");
    copier copy = {
        .from = tensor->graph, .into = into, .own_variables = opts.own_variables, .prefix = opts.prefix};
    husk_tensor *twin = copy_ancestors(&copy, tensor, &opts);
    free_copier(&copy);
    return twin;
}

static husk_status copy_outputs(copier *copy) {
    const hk_named_list *outputs = &copy->from->roles[HUSK_OUTPUTS], *names = &copy->from->roles[HUSK_NAMED];
    if (outputs->count == 0) return hk_fail(HUSK_ERR_ARGUMENT, "the graph has no outputs: see husk_output()");
    for (int i = 0; i < outputs->count; i++)
        HK_TRY(hk_ancestry_add(&copy->originals, outputs->items[i].tensor));
    if (!copy_all(copy, &(husk_copy_opts){0})) return hk_failure();
    for (int i = 0; i < copy->originals.count; i++) copy->twins[i]->stream = copy->originals.nodes[i]->stream;
    for (int i = 0; i < outputs->count; i++)
        husk_output(*twin_of(copy, outputs->items[i].tensor), outputs->items[i].name);
    for (int i = 0; i < names->count; i++) {
        if (hk_ancestry_place(&copy->originals, names->items[i].tensor) >= 0)
            husk_name(*twin_of(copy, names->items[i].tensor), names->items[i].name);
    }
    return husk_graph_status(copy->into);
}

husk_graph *hk_graph_of_outputs(const husk_graph *graph) {
    copier copy = {.from = graph, .into = husk_graph_new(graph->device, &graph->opts)};
    if (!copy.into) return NULL;
    copy.into->random_counter = graph->random_counter;
    copy.into->next_stream = graph->next_stream;
    copy.into->model_info = graph->model_info;
    husk_status status = copy_outputs(&copy);
    free_copier(&copy);
    if (status == HUSK_OK) return copy.into;
    husk_graph_free(copy.into);
    return NULL;
}
