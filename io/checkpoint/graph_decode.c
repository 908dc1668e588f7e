/* A graph from a message. Nodes are recorded as a program would record them, so each op's shape rule checks
 * its attributes. */
#include "core/base/text.h"
#include "core/ops/op_table.h"
#include "io/checkpoint/stored.h"

#define MAX_SYMBOLS 4096
#define MAX_LISTED_OPS 16

typedef struct decoder {
    const Hk__Graph *message;
    hk_tensor_source source;
    const void *container;
    husk_graph *graph;
    hk_pool pool;
    husk_tensor **nodes;
    husk_tensor **first_uses; /* of each tensor so far */
    uint32_t tensor_count;
} decoder;

static husk_status check_ops_are_known(const Hk__Graph *message) {
    const char *unknown[MAX_LISTED_OPS];
    int count = 0;
    for (size_t i = 0; i < message->n_nodes && count < MAX_LISTED_OPS; i++) {
        const char *name = message->nodes[i]->op;
        bool skip = hk_op_find(name) != NULL;
        for (int j = 0; j < count && !skip; j++) skip = strcmp(unknown[j], name) == 0;
        if (!skip) unknown[count++] = name;
    }
    if (count == 0) return HUSK_OK;
    hk_text list = {0};
    for (int i = 0; i < count; i++) hk_text_printf(&list, "%s'%.64s'", i ? ", " : "", unknown[i]);
    hk_set_error(HUSK_ERR_UNSUPPORTED,
                 "unknown op%s %s: call husk_op_register() for a program's own ops before loading, or use a "
                 "newer Husk",
                 count > 1 ? "s" : "", hk_text_chars(&list));
    hk_text_free(&list);
    return HUSK_ERR_UNSUPPORTED;
}

static husk_status decode_symbols(decoder *d) {
    if (d->message->n_symbols > MAX_SYMBOLS)
        return hk_fail(HUSK_ERR_FORMAT, "more than %d named dimensions", MAX_SYMBOLS);
    for (size_t i = 0; i < d->message->n_symbols; i++) {
        int64_t symbol = husk_symbol(d->graph, d->message->symbols[i]);
        if (symbol == HUSK_UNKNOWN) return hk_failure();
        if (symbol != HUSK_ANY - (int64_t)i)
            return hk_fail(HUSK_ERR_FORMAT, "named dimensions are out of order");
    }
    return HUSK_OK;
}

static husk_status decode_type(const decoder *d, const Hk__Node *message, hk_node_spec *spec) {
    if (hk_unit_size((husk_dtype)message->dtype) == 0)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unknown element type %u", message->dtype);
    if (message->n_shape > HUSK_MAX_RANK) return hk_fail(HUSK_ERR_FORMAT, "rank above %d", HUSK_MAX_RANK);
    for (size_t i = 0; i < message->n_shape; i++)
        if (message->shape[i] < HUSK_ANY && message->shape[i] <= HUSK_ANY - d->graph->symbol_count)
            return hk_fail(HUSK_ERR_FORMAT, "a dimension refers to no symbol");
    spec->dtype = (husk_dtype)message->dtype;
    spec->shape = husk_shape_of((int)message->n_shape, message->shape);
    return HUSK_OK;
}

static husk_tensor *decode_value(decoder *d, const hk_op *op, const Hk__Node *message) {
    if (message->tensor < d->tensor_count && op != &hk_op_constant &&
        d->first_uses[message->tensor]->op == op)
        return husk_borrow(d->graph, message->name, d->first_uses[message->tensor]);
    if (message->tensor != d->tensor_count)
        return hk_graph_fail(d->graph, HUSK_ERR_FORMAT, "tensor %u is out of order", message->tensor);
    hk_stored value;
    if (d->source(d->container, message->tensor, &value) != HUSK_OK) return NULL;
    husk_tensor *leaf = op == &hk_op_constant
                            ? husk_constant(d->graph, value.dtype, value.shape, value.data, value.bytes)
                            : hk_stored_variable(d->graph, message->name, op == &hk_op_parameter, &value);
    d->first_uses[d->tensor_count++] = leaf;
    return leaf;
}

static husk_status decode_operands(decoder *d, size_t position, hk_node_spec *spec) {
    const Hk__Node *message = d->message->nodes[position];
    const hk_op *op = spec->op;
    if (message->n_inputs > HK_MAX_NODES ||
        (op->input_count != HK_ANY_INPUTS && message->n_inputs != (size_t)op->input_count))
        return hk_fail(HUSK_ERR_FORMAT, "cannot take %zu inputs", message->n_inputs);
    if (message->attributes.len > op->attr_bytes)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "has attributes that this version does not know");
    husk_tensor **inputs = hk_pool_alloc(&d->pool, message->n_inputs, sizeof *inputs);
    void *attrs = hk_pool_alloc(&d->pool, op->attr_bytes, 1);
    if (!inputs || !attrs) return hk_failure();
    for (size_t i = 0; i < message->n_inputs; i++) {
        if (message->inputs[i] >= position)
            return hk_fail(HUSK_ERR_FORMAT, "an input is not an earlier node");
        inputs[i] = d->nodes[message->inputs[i]];
    }
    if (message->attributes.len > 0) memcpy(attrs, message->attributes.data, message->attributes.len);
    spec->input_count = (int)message->n_inputs;
    spec->inputs = inputs;
    spec->attrs = attrs;
    return HUSK_OK;
}

static husk_tensor *decode_node(decoder *d, size_t position) {
    const Hk__Node *message = d->message->nodes[position];
    hk_node_spec spec = {.op = hk_op_find(message->op), .graph = d->graph, .stream = message->stream};
    if (decode_type(d, message, &spec) != HUSK_OK) return NULL;
    if (spec.op == &hk_op_input) return husk_input(d->graph, message->name, spec.dtype, spec.shape);
    if (spec.op->op_class == HK_LEAF) return decode_value(d, spec.op, message);
    return decode_operands(d, position, &spec) == HUSK_OK ? hk_node_new(&spec) : NULL;
}

static husk_status decode_nodes(decoder *d) {
    size_t count = d->message->n_nodes;
    if (count > HK_MAX_NODES) return hk_fail(HUSK_ERR_FORMAT, "more than %d nodes", HK_MAX_NODES);
    d->nodes = hk_pool_alloc(&d->pool, count, sizeof *d->nodes);
    d->first_uses = hk_pool_alloc(&d->pool, count, sizeof *d->first_uses);
    if (!d->nodes || !d->first_uses) return hk_failure();
    for (size_t i = 0; i < count; i++) {
        const Hk__Node *message = d->message->nodes[i];
        if (message->layer[0]) hk_enter_layer(d->graph, message->layer);
        d->nodes[i] = decode_node(d, i);
        d->graph->layer = NULL;
        if (!d->nodes[i]) {
            hk_add_context("node %zu (%s)", i, message->name[0] ? message->name : message->op);
            return hk_failure();
        }
    }
    return HUSK_OK;
}

static husk_status decode_names(decoder *d, Hk__Name *const *names, size_t count,
                                husk_tensor *(*give_name)(husk_tensor *, const char *)) {
    for (size_t i = 0; i < count; i++) {
        if (names[i]->node >= d->message->n_nodes)
            return hk_fail(HUSK_ERR_FORMAT, "the name '%s' belongs to no node", names[i]->name);
        if (!give_name(d->nodes[names[i]->node], names[i]->name)) return hk_failure();
    }
    return HUSK_OK;
}

static husk_status decode_graph(decoder *d) {
    const Hk__Graph *message = d->message;
    HK_TRY(check_ops_are_known(message));
    HK_TRY(decode_symbols(d));
    HK_TRY(decode_nodes(d));
    HK_TRY(decode_names(d, message->names, message->n_names, husk_name));
    HK_TRY(decode_names(d, message->outputs, message->n_outputs, husk_output));
    d->graph->opts.seed = message->seed;
    d->graph->random_counter = message->random_counter;
    d->graph->next_stream = message->next_stream;
    HK_TRY(hk_model_info_decode(message->info, d->graph));
    return husk_graph_status(d->graph);
}

husk_status hk_graph_decode(const Hk__Graph *message, hk_tensor_source source, const void *container,
                            husk_graph *graph) {
    decoder d = {.message = message, .source = source, .container = container, .graph = graph};
    husk_status status = decode_graph(&d);
    hk_pool_free(&d.pool);
    return status;
}
