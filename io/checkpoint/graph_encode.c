/* A graph as a message. Every op is stored in the same way, so a new op needs no code here. */
#include "core/ops/op_table.h"
#include "io/checkpoint/stored.h"
#include "io/protobuf.h"

typedef struct encoder {
    const husk_graph *graph;
    hk_pool *pool;
    hk_encoded_graph *result;
    const bool *needed;
    uint32_t *positions; /* of needed nodes in the message */
} encoder;

/* Two names can share storage; they still do after loading. */
static uint32_t tensor_index(hk_encoded_graph *encoded, const husk_tensor *leaf) {
    if (leaf->op != &hk_op_constant)
        for (int i = 0; i < encoded->tensor_count; i++)
            if (encoded->tensors[i] == leaf->variable) return (uint32_t)i;
    encoded->tensors[encoded->tensor_count] = leaf->variable;
    return (uint32_t)encoded->tensor_count++;
}

static void encode_type(Hk__Node *message, husk_dtype dtype, const husk_shape *shape) {
    message->dtype = dtype;
    message->n_shape = (size_t)shape->rank;
    message->shape = (int64_t *)shape->dims;
}

static husk_status encode_node(encoder *e, const husk_tensor *node, Hk__Node *message) {
    const hk_op *op = node->op;
    if (hk_op_find(op->name) != op)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "op '%s' is not registered, so it could not be loaded",
                       op->name);
    message->op = (char *)op->name;
    if (node->layer) message->layer = (char *)node->layer;

    if (op->op_class == HK_LEAF) {
        if (op != &hk_op_constant) message->name = (char *)husk_tensor_name(node);
        if (op == &hk_op_input)
            encode_type(message, node->dtype, &node->shape);
        else
            message->tensor = tensor_index(e->result, node);
        return HUSK_OK;
    }

    message->n_inputs = (size_t)node->input_count;
    message->inputs = hk_pool_alloc(e->pool, message->n_inputs, sizeof *message->inputs);
    if (!message->inputs) return hk_failure();
    for (int i = 0; i < node->input_count; i++) message->inputs[i] = e->positions[node->inputs[i]->id];

    ProtobufCBinaryData attributes = {op->attr_bytes, (uint8_t *)node->attrs};
    while (attributes.len > 0 && attributes.data[attributes.len - 1] == 0) attributes.len--;
    message->attributes = attributes;
    if (op->given_type) encode_type(message, node->dtype, &node->given_shape);
    if (op->random) message->stream = node->stream;
    return HUSK_OK;
}

static husk_status encode_nodes(encoder *e) {
    const husk_graph *graph = e->graph;
    Hk__Graph *message = e->result->message;
    for (int i = 0; i < graph->node_count; i++)
        if (e->needed[i]) e->positions[i] = (uint32_t)message->n_nodes++;
    message->nodes = hk_protobuf_new_list(e->pool, &hk__node__descriptor, message->n_nodes);
    e->result->tensors = hk_pool_alloc(e->pool, message->n_nodes, sizeof *e->result->tensors);
    if (!message->nodes || !e->result->tensors) return hk_failure();
    for (int i = 0; i < graph->node_count; i++)
        if (e->needed[i]) HK_TRY(encode_node(e, graph->nodes[i], message->nodes[e->positions[i]]));
    return HUSK_OK;
}

static bool is_output_name(const husk_graph *graph, const char *name) {
    const hk_named_list *outputs = &graph->roles[HUSK_OUTPUTS];
    for (int i = 0; i < outputs->count; i++)
        if (strcmp(outputs->items[i].name, name) == 0) return true;
    return false;
}

static husk_status encode_names(encoder *e, husk_role role, Hk__Name ***names, size_t *count) {
    const hk_named_list *list = &e->graph->roles[role];
    *names = hk_protobuf_new_list(e->pool, &hk__name__descriptor, (size_t)list->count);
    if (!*names) return hk_failure();
    for (int i = 0; i < list->count; i++) {
        hk_named named = list->items[i];
        if (!e->needed[named.tensor->id]) continue;
        if (role == HUSK_NAMED &&
            (hk_is_own_name(named.tensor, named.name) || is_output_name(e->graph, named.name)))
            continue;
        Hk__Name *name = (*names)[(*count)++];
        name->name = (char *)named.name;
        name->node = e->positions[named.tensor->id];
    }
    return HUSK_OK;
}

husk_status hk_graph_encode(const husk_graph *graph, hk_pool *pool, hk_encoded_graph *encoded) {
    Hk__Graph *message = hk_protobuf_new(pool, &hk__graph__descriptor);
    bool *needed = hk_model_nodes(graph, pool);
    uint32_t *positions = hk_pool_alloc(pool, (size_t)graph->node_count, sizeof *positions);
    char **symbols = hk_pool_alloc(pool, (size_t)graph->symbol_count, sizeof *symbols);
    if (!message || !needed || !positions || !symbols) return hk_failure();
    *encoded = (hk_encoded_graph){.message = message};

    message->seed = graph->opts.seed;
    message->random_counter = graph->random_counter;
    message->next_stream = graph->next_stream;
    for (int i = 0; i < graph->symbol_count; i++) symbols[i] = (char *)graph->symbols[i].name;
    message->symbols = symbols;
    message->n_symbols = (size_t)graph->symbol_count;

    hk_named weight;
    for (int i = 0; hk_next_weight(graph, &i, &weight);) needed[weight.tensor->id] = true;
    encoder e = {graph, pool, encoded, needed, positions};
    HK_TRY(encode_nodes(&e));
    HK_TRY(encode_names(&e, HUSK_OUTPUTS, &message->outputs, &message->n_outputs));
    HK_TRY(encode_names(&e, HUSK_NAMED, &message->names, &message->n_names));
    return hk_model_info_encode(graph, pool, &message->info);
}
