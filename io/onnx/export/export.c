/* From a recorded graph to an ONNX file. Symbols stay symbols, so the file takes any batch size. */
#include "io/onnx/export/export.h"

#include "io/export.h"
#include "io/protobuf.h"

#include "io/protobuf.h"

#include <stdlib.h>

#define OPSET 19
#define IR_VERSION 9

static const hk_onnx_writer *find_writer(const hk_op *op) {
    static const hk_onnx_writer *const groups[] = {hk_onnx_math_writers, hk_onnx_shape_writers,
                                                   hk_onnx_layer_writers, hk_onnx_sequence_writers,
                                                   hk_onnx_quantized_writers};
    for (int i = 0; i < HK_COUNT(groups); i++)
        for (const hk_onnx_writer *writer = groups[i]; writer->op; writer++)
            if (writer->op == op) return writer;
    return NULL;
}

/* A condition stays bool, and so does the result of a comparison. */
static const char *write_op(hk_onnx_exporter *e, const hk_onnx_writer *writer, const husk_tensor *node) {
    const char **in = hk_onnx_export_alloc(e, (size_t)node->input_count, sizeof *in);
    if (!in) return "";
    bool selects = node->input_count == 3;
    for (int i = 0; i < node->input_count; i++) {
        husk_dtype dtype = node->inputs[i]->dtype;
        in[i] = e->names[node->inputs[i]->id];
        if (writer->widens && !(selects && i == 0))
            in[i] = hk_emit_cast(e, in[i], dtype, hk_onnx_wide_type(dtype));
    }
    const char *result = writer->write ? writer->write(e, node, in)
                                       : hk_onnx_emit_list(e, writer->same_as, node->input_count, in);
    if (!writer->widens || (node->dtype == HUSK_BOOL && !selects)) return result;
    return hk_emit_cast(e, result, hk_onnx_wide_type(node->dtype), node->dtype);
}

static husk_status read_leaf(hk_onnx_exporter *e, const husk_tensor *leaf, hk_stored *value) {
    size_t bytes = hk_variable_bytes(leaf->variable);
    void *data = hk_onnx_export_alloc(e, bytes, 1);
    *value = (hk_stored){leaf->dtype, leaf->shape, data, bytes};
    return data ? hk_variable_read(leaf->variable, data) : hk_failure();
}

/* A note on the variable, since ONNX itself cannot tell it from a parameter. */
static void note_variable(hk_onnx_exporter *e, const char *name, Hk__Onnx__Graph *message) {
    Hk__Onnx__ValueInfo *info = hk_protobuf_new(&e->pool, &hk__onnx__value_info__descriptor);
    Hk__Onnx__Entry **notes = hk_protobuf_new_list(&e->pool, &hk__onnx__entry__descriptor, 1);
    e->failed |= !info || !notes;
    if (!info || !notes) return;
    notes[0]->key = HK_ONNX_VARIABLE_KEY;
    notes[0]->value = "true";
    info->name = (char *)name;
    info->metadata_props = notes;
    info->n_metadata_props = 1;
    message->value_info[message->n_value_info++] = info;
}

/* Only variables become initializers, which is what importing takes for weights. */
static husk_status export_value(hk_onnx_exporter *e, const husk_tensor *leaf, Hk__Onnx__Graph *message) {
    hk_stored value;
    HK_TRY(read_leaf(e, leaf, &value));
    if (leaf->op == &hk_op_constant || !leaf->name) {
        e->names[leaf->id] = hk_emit_constant(e, &value);
    } else {
        e->names[leaf->id] = leaf->name;
        message->initializer[message->n_initializer++] = hk_onnx_tensor_message(e, leaf->name, &value);
        if (leaf->op == &hk_op_variable) note_variable(e, leaf->name, message);
    }
    return e->failed ? hk_failure() : HUSK_OK;
}

static husk_status export_node(hk_onnx_exporter *e, const husk_tensor *node, Hk__Onnx__Graph *message) {
    if (node->op->op_class == HK_LEAF) return export_value(e, node, message);
    const hk_onnx_writer *writer = find_writer(node->op);
    if (!writer) return hk_fail(HUSK_ERR_UNSUPPORTED, "ONNX cannot express the op '%s'", node->op->name);
    int earlier = e->node_count;
    const char *name = write_op(e, writer, node);
    if (e->failed) return hk_failure();
    if (node->name && e->node_count > earlier && e->nodes[e->node_count - 1]->output[0] == name)
        name = e->nodes[e->node_count - 1]->output[0] = (char *)node->name;
    e->names[node->id] = name;
    return HUSK_OK;
}

static husk_status describe(hk_onnx_exporter *e, hk_named named, Hk__Onnx__ValueInfo *info) {
    const husk_shape *shape = &named.tensor->shape;
    Hk__Onnx__TensorType *type = hk_protobuf_new(&e->pool, &hk__onnx__tensor_type__descriptor);
    Hk__Onnx__Shape *dims = hk_protobuf_new(&e->pool, &hk__onnx__shape__descriptor);
    info->type = hk_protobuf_new(&e->pool, &hk__onnx__type__descriptor);
    if (!type || !dims || !info->type) return hk_failure();
    info->name = (char *)named.name;
    info->type->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = hk_onnx_type(named.tensor->dtype);
    type->shape = dims;
    dims->n_dim = (size_t)shape->rank;
    dims->dim = hk_protobuf_new_list(&e->pool, &hk__onnx__dimension__descriptor, dims->n_dim);
    if (!dims->dim) return hk_failure();
    for (int i = 0; i < shape->rank; i++) {
        int symbol = hk_symbol_index(e->graph, shape->dims[i]);
        dims->dim[i]->has_dim_value = shape->dims[i] >= 0;
        dims->dim[i]->dim_value = shape->dims[i];
        if (symbol >= 0) dims->dim[i]->dim_param = (char *)e->graph->symbols[symbol].name;
    }
    return HUSK_OK;
}

static husk_status export_inputs(hk_onnx_exporter *e, const bool *needed, Hk__Onnx__Graph *message) {
    const hk_named_list *inputs = &e->graph->roles[HUSK_INPUTS];
    message->input = hk_protobuf_new_list(&e->pool, &hk__onnx__value_info__descriptor, (size_t)inputs->count);
    if (!message->input) return hk_failure();
    for (int i = 0; i < inputs->count; i++) {
        if (!needed[inputs->items[i].tensor->id]) continue;
        e->names[inputs->items[i].tensor->id] = inputs->items[i].name;
        HK_TRY(describe(e, inputs->items[i], message->input[message->n_input++]));
    }
    return HUSK_OK;
}

static husk_status export_outputs(hk_onnx_exporter *e, Hk__Onnx__Graph *message) {
    const hk_named_list *outputs = &e->graph->roles[HUSK_OUTPUTS];
    message->n_output = (size_t)outputs->count;
    message->output = hk_protobuf_new_list(&e->pool, &hk__onnx__value_info__descriptor, message->n_output);
    if (!message->output) return hk_failure();
    for (int i = 0; i < outputs->count; i++) {
        hk_named output = outputs->items[i];
        const char **name = &e->names[output.tensor->id];
        if (strcmp(*name, output.name) != 0) {
            hk_emit(e, "Identity", *name);
            if (e->failed) return hk_failure();
            *name = e->nodes[e->node_count - 1]->output[0] = (char *)output.name;
        }
        HK_TRY(describe(e, output, message->output[i]));
    }
    return HUSK_OK;
}

static husk_status export_graph(hk_onnx_exporter *e, Hk__Onnx__Graph *message) {
    const husk_graph *graph = e->graph;
    if (graph->roles[HUSK_OUTPUTS].count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "an ONNX model needs an output, and this has none");
    const bool *needed = hk_model_nodes(graph, &e->pool);
    e->names = hk_pool_alloc(&e->pool, (size_t)graph->node_count, sizeof *e->names);
    message->initializer = hk_pool_alloc(&e->pool, (size_t)graph->node_count, sizeof *message->initializer);
    message->value_info = hk_pool_alloc(&e->pool, (size_t)graph->node_count, sizeof *message->value_info);
    if (!needed || !e->names || !message->initializer || !message->value_info) return hk_failure();

    HK_TRY(hk_refuse_blocks(graph, needed, "ONNX"));
    HK_TRY(export_inputs(e, needed, message));
    for (int i = 0; i < graph->node_count; i++) {
        const husk_tensor *node = graph->nodes[i];
        if (!needed[i] || node->op == &hk_op_input || export_node(e, node, message) == HUSK_OK) continue;
        if (node->layer) hk_add_context("%s", node->layer);
        return hk_failure();
    }
    HK_TRY(export_outputs(e, message));
    message->name = "husk";
    message->node = e->nodes;
    message->n_node = (size_t)e->node_count;
    return HUSK_OK;
}

typedef struct file_buffer {
    ProtobufCBuffer base;
    hk_writer writer;
} file_buffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t size, const uint8_t *data) {
    hk_writer_put(&((file_buffer *)buffer)->writer, data, size);
}

static husk_status export_metadata(hk_onnx_exporter *e, Hk__Onnx__Model *model) {
    hk_note notes[1 + HK_MOST_NOTES] = {{.key = HK_ONNX_INFO_KEY}};
    int count;
    HK_TRY(hk_model_info_to_text(e->graph, &e->pool, &notes[0].value));
    if (!notes[0].value) return HUSK_OK;
    HK_TRY(hk_model_notes(e->graph, &e->pool, notes + 1, &count));
    model->n_metadata_props = 1 + (size_t)count;
    model->metadata_props =
        hk_protobuf_new_list(&e->pool, &hk__onnx__entry__descriptor, model->n_metadata_props);
    if (!model->metadata_props) return hk_failure();
    for (int i = 0; i <= count; i++) {
        model->metadata_props[i]->key = (char *)notes[i].key;
        model->metadata_props[i]->value = notes[i].value;
    }
    return HUSK_OK;
}

static husk_status export_model(hk_onnx_exporter *e, hk_destination to) {
    const char *path = to.path;
    Hk__Onnx__Graph graph = HK__ONNX__GRAPH__INIT;
    HK_TRY(hk_in_file(path, export_graph(e, &graph)));

    Hk__Onnx__OperatorSet opset = HK__ONNX__OPERATOR_SET__INIT, *opsets = &opset;
    opset.has_version = true;
    opset.version = OPSET;

    Hk__Onnx__Model model = HK__ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = "husk";
    model.producer_version = (char *)husk_version_string();
    model.graph = &graph;
    model.opset_import = &opsets;
    model.n_opset_import = 1;
    HK_TRY(export_metadata(e, &model));
    if (hk__onnx__model__get_packed_size(&model) > INT32_MAX)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: one ONNX file holds at most 2 GiB; save as .husk instead",
                       path);

    file_buffer file = {.base.append = append_to_file};
    HK_TRY(hk_writer_open_at(&file.writer, to));
    hk__onnx__model__pack_to_buffer(&model, &file.base);
    return hk_writer_commit(&file.writer);
}

husk_status hk_onnx_save(husk_graph *graph, hk_destination to) {
    hk_onnx_exporter exporter = {.graph = graph};
    husk_status status = export_model(&exporter, to);
    free(exporter.nodes);
    hk_pool_free(&exporter.pool);
    return status;
}
