/* From an ONNX file to a graph: inputs, then the nodes in their order, then outputs. */
#include "io/onnx/import.h"

#include "io/protobuf.h"

#define MAX_OPERANDS 65536
#define MIN_SLOTS 8 /* so that a builder may look at optional inputs and outputs that are not listed */
#define UNTYING_ALLOWANCE ((uint64_t)256 << 20)

typedef struct model_file {
    hk_pool pool;
    hk_onnx_source source;
    const Hk__Onnx__Model *model;
    hk_stored *initializers;
    uint64_t initializer_bytes;
    int64_t opset;
} model_file;

bool hk_is_onnx(const uint8_t *data, size_t size) {
    /* There is no magic number, but writers put the small ir_version first, and then another field. */
    return size >= 3 && data[0] == 0x08 && data[1] < 0x40 && (data[2] & 7) <= 2;
}

/* --- Inputs and outputs ------------------------------------------------------------------------------ */

static const Hk__Onnx__Shape *declared_shape(const Hk__Onnx__ValueInfo *input) {
    return input->type->tensor_type->shape;
}

static bool has_size(const Hk__Onnx__Dimension *dimension) {
    return dimension->has_dim_value && dimension->dim_value >= 0;
}

static bool is_real_input(const hk_onnx_importer *importer, const Hk__Onnx__ValueInfo *input) {
    const hk_onnx_value *value = hk_onnx_value_find(importer, input->name);
    return !value || !value->stored.data;
}

/* The first open dimension that leads an input is the batch, whatever the file calls it. */
static int64_t import_dimension(hk_onnx_importer *importer, const Hk__Onnx__Dimension *dimension, bool leads,
                                const char **batch_name) {
    if (has_size(dimension)) return leads && importer->baked_batch ? HUSK_ANY : dimension->dim_value;
    const char *name = dimension->dim_param;
    if (leads && !*batch_name) {
        *batch_name = name;
        return HUSK_ANY;
    }
    if (!name[0] || strcmp(name, "?") == 0) return HUSK_UNKNOWN;
    if (*batch_name && strcmp(name, *batch_name) == 0) return HUSK_ANY;
    return husk_symbol(importer->graph, strcmp(name, "batch") == 0 ? "batch_1" : name);
}

static husk_status import_input(hk_onnx_importer *importer, const Hk__Onnx__ValueInfo *input,
                                const char **batch_name) {
    const Hk__Onnx__Shape *declared = declared_shape(input);
    hk_onnx_value *value = hk_onnx_value_find(importer, input->name);
    if (!value) return hk_fail(HUSK_ERR_FORMAT, "an input has no name");
    if (!declared || declared->n_dim > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: the input '%s' has no rank, or one above %d",
                       input->name, HUSK_MAX_RANK);
    husk_shape shape = {.rank = (int)declared->n_dim};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = import_dimension(importer, declared->dim[i], i == 0, batch_name);
    husk_dtype dtype;
    hk_onnx_dtype(input->type->tensor_type->elem_type, &dtype);
    value->tensor = husk_input(importer->graph, input->name, dtype, shape);
    return husk_graph_status(importer->graph);
}

static husk_status import_output(hk_onnx_importer *importer, const Hk__Onnx__ValueInfo *output) {
    husk_tensor *tensor = hk_onnx_value_tensor(importer, hk_onnx_value_find(importer, output->name));
    const char *name = tensor ? hk_onnx_free_name(importer, output->name) : NULL;
    if (!name || !husk_output(tensor, name)) return hk_failure();
    if (tensor->shape.rank == 0 || tensor->shape.dims[0] != HUSK_ANY) importer->needs_baked_batch = true;
    return HUSK_OK;
}

/* --- Nodes ------------------------------------------------------------------------------------------- */

static husk_status gather_inputs(hk_onnx_node *node) {
    const hk_onnx_operator *entry = node->entry;
    bool variadic = entry->max_inputs == HK_ONNX_VARIADIC;
    if (node->input_count < entry->min_inputs || (!variadic && node->input_count > entry->max_inputs))
        return hk_fail(HUSK_ERR_FORMAT, "cannot take %d inputs", node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const char *name = node->message->input[i];
        if (!name[0] && i >= entry->min_inputs && !variadic) continue;
        hk_onnx_value *value = node->values[i] = hk_onnx_value_find(node->importer, name);
        if (!value) return hk_fail(HUSK_ERR_FORMAT, "nothing computes its input '%s'", name);
        bool is_state = i < MIN_SLOTS && (entry->state_inputs >> i & 1) && value->stored.data;
        node->inputs[i] = is_state ? hk_onnx_value_as_state(node->importer, value)
                                   : hk_onnx_value_tensor(node->importer, value);
        if (!node->inputs[i]) return hk_failure();
    }
    return HUSK_OK;
}

static husk_tensor *build(hk_onnx_node *node) {
    const hk_onnx_operator *entry = node->entry;
    if (entry->build) return entry->build(node);
    if (entry->unary) return entry->unary(node->inputs[0]);
    husk_tensor *result = node->inputs[0];
    for (int i = 1; i < node->input_count; i++) result = entry->binary(result, node->inputs[i]);
    return result;
}

static bool has_constant_inputs(const hk_onnx_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->values[i] && !node->values[i]->is_constant) return false;
    return !node->entry->follows_mode;
}

/* An optional output that the builder left out is an error only where it is used. */
static husk_status publish_outputs(hk_onnx_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        hk_onnx_value *value = hk_onnx_value_find(node->importer, node->message->output[i]);
        if (!value || !node->outputs[i]) continue;
        value->tensor = node->outputs[i];
        int64_t count = hk_count(value->tensor);
        value->is_constant = count >= 0 && count <= HK_ONNX_SMALL && has_constant_inputs(node);
        if (i == 0) hk_onnx_fold(node, value);
        HK_TRY(husk_graph_status(node->graph));
        /* Under these names a program finds where to cut a model. */
        if (!value->is_output && !value->is_constant && !value->sizes &&
            !husk_name(value->tensor, value->name))
            return hk_failure();
    }
    return HUSK_OK;
}

static husk_status build_node(hk_onnx_importer *importer, const Hk__Onnx__Node *message) {
    if (message->n_input > MAX_OPERANDS || message->n_output > MAX_OPERANDS || message->n_output == 0)
        return hk_fail(HUSK_ERR_FORMAT, "has %zu inputs and %zu outputs", message->n_input,
                       message->n_output);
    const hk_onnx_value *first = hk_onnx_value_find(importer, message->output[0]);
    if (first && first->stored.data) return HUSK_OK; /* an Identity that was untied */

    hk_pool *pool = &importer->pool;
    hk_onnx_node node = {.importer = importer,
                         .graph = importer->graph,
                         .message = message,
                         .entry = hk_onnx_find_operator(message),
                         .opset = importer->opset,
                         .input_count = (int)message->n_input,
                         .output_count = (int)message->n_output};
    node.values = hk_pool_alloc(pool, hk_max(node.input_count, MIN_SLOTS), sizeof *node.values);
    node.inputs = hk_pool_alloc(pool, hk_max(node.input_count, MIN_SLOTS), sizeof *node.inputs);
    node.outputs = hk_pool_alloc(pool, hk_max(node.output_count, MIN_SLOTS), sizeof *node.outputs);
    if (!node.values || !node.inputs || !node.outputs) return hk_failure();
    HK_TRY(gather_inputs(&node));
    node.outputs[0] = build(&node);
    HK_TRY(husk_graph_status(node.graph));
    return node.outputs[0] ? publish_outputs(&node) : hk_failure();
}

static husk_status import_node(hk_onnx_importer *importer, const Hk__Onnx__Node *message, size_t position) {
    if (message->name[0]) hk_enter_layer(importer->graph, message->name);
    husk_status status = build_node(importer, message);
    importer->graph->layer = NULL;
    if (status != HUSK_OK) hk_add_context("node %zu (%s)", position, message->op_type);
    return status;
}

/* --- The graph --------------------------------------------------------------------------------------- */

/* The size that leads every input, if the model has weights and so is likely to work on samples; or 0. */
static int64_t find_baked_batch(const hk_onnx_importer *importer, const Hk__Onnx__Graph *message) {
    bool has_weights = false;
    for (size_t i = 0; i < importer->value_count; i++) {
        const hk_onnx_value *value = &importer->values[i];
        has_weights |= value->is_weight && value->stored.data && value->stored.shape.rank > 0;
    }
    int64_t batch = 0;
    for (size_t i = 0; i < message->n_input && has_weights; i++) {
        const Hk__Onnx__Shape *shape = declared_shape(message->input[i]);
        if (!is_real_input(importer, message->input[i]) || !shape || shape->n_dim == 0) continue;
        if (!has_size(shape->dim[0]) || shape->dim[0]->dim_value == 0) return 0;
        if (batch ? shape->dim[0]->dim_value != batch : shape->n_dim < 2) return 0;
        batch = shape->dim[0]->dim_value;
    }
    return batch;
}

static husk_status import_graph(hk_onnx_importer *importer, const model_file *file) {
    const Hk__Onnx__Graph *message = file->model->graph;
    HK_TRY(hk_onnx_values_init(importer, message, file->initializers));
    if (importer->is_trial) {
        importer->baked_batch = find_baked_batch(importer, message);
        if (importer->baked_batch == 0) return HUSK_OK;
    }
    const char *batch_name = NULL;
    for (size_t i = 0; i < message->n_input; i++)
        if (is_real_input(importer, message->input[i]))
            HK_TRY(import_input(importer, message->input[i], &batch_name));
    for (size_t i = 0; i < message->n_node; i++) HK_TRY(import_node(importer, message->node[i], i));
    for (size_t i = 0; i < message->n_output; i++) HK_TRY(import_output(importer, message->output[i]));
    return husk_graph_status(importer->graph);
}

static husk_status run_importer(hk_onnx_importer *importer, model_file *file) {
    importer->opset = file->opset;
    importer->is_from_pytorch =
        file->model->producer_name && strcmp(file->model->producer_name, "pytorch") == 0;
    importer->source = &file->source;
    importer->variable_budget = 2 * file->initializer_bytes + UNTYING_ALLOWANCE;
    husk_status status = import_graph(importer, file);
    hk_pool_free(&importer->pool);
    return status;
}

/* Exporters bake the example's batch size into the model. A trial import with a symbol in its place shows
 * whether the samples stay apart, and lead every output. */
static husk_status import_model(husk_graph *graph, model_file *file) {
    hk_onnx_importer trial = {.graph = husk_graph_new(graph->device, NULL), .is_trial = true};
    if (!trial.graph) return hk_failure();
    husk_status status = run_importer(&trial, file);
    husk_graph_free(trial.graph);
    if (status == HUSK_ERR_MEMORY) return status;
    bool is_free = status == HUSK_OK && !trial.needs_baked_batch;
    HK_TRY(run_importer(&(hk_onnx_importer){.graph = graph, .baked_batch = is_free ? trial.baked_batch : 0},
                        file));
    if (trial.baked_batch && !is_free)
        hk_notice(
            "%s: the model keeps its batch size of %lld; export it with a dynamic batch for other sizes",
            file->source.path, (long long)trial.baked_batch);
    return HUSK_OK;
}

static husk_status find_opset(model_file *file) {
    for (size_t i = 0; i < file->model->n_opset_import; i++)
        if (hk_onnx_is_default_domain(file->model->opset_import[i]->domain))
            file->opset = file->model->opset_import[i]->version;
    if (file->opset < 1) return hk_fail(HUSK_ERR_FORMAT, "the model names no opset; it may be cut short");
    if (file->opset > HK_ONNX_NEWEST_OPSET)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: opset %lld; the newest that Husk reads is %d",
                       (long long)file->opset, HK_ONNX_NEWEST_OPSET);
    return HUSK_OK;
}

static husk_status read_initializers(model_file *file) {
    const Hk__Onnx__Graph *graph = file->model->graph;
    file->initializers = hk_pool_alloc(&file->pool, graph->n_initializer, sizeof *file->initializers);
    if (!file->initializers) return hk_failure();
    for (size_t i = 0; i < graph->n_initializer; i++) {
        if (hk_onnx_tensor_read(&file->source, graph->initializer[i], &file->initializers[i]) != HUSK_OK) {
            hk_add_context("initializer '%s'", graph->initializer[i]->name);
            return hk_failure();
        }
        file->initializer_bytes += file->initializers[i].bytes;
    }
    return HUSK_OK;
}

static husk_status load_model(husk_graph *graph, model_file *file) {
    const Hk__Onnx__Model *model = file->model;
    if (!model) return hk_failure();
    if (!model->graph || model->graph->n_output == 0)
        return hk_fail(HUSK_ERR_FORMAT, "the ONNX model has no outputs");
    HK_TRY(hk_onnx_check_support(model->graph));
    HK_TRY(find_opset(file));
    HK_TRY(read_initializers(file));
    HK_TRY(import_model(graph, file));
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (strcmp(model->metadata_props[i]->key, HK_ONNX_INFO_KEY) == 0)
            HK_TRY(hk_model_info_from_text(model->metadata_props[i]->value, graph));
    return HUSK_OK;
}

husk_status hk_onnx_load(husk_graph *graph, const char *path) {
    hk_bytes bytes = {0};
    HK_TRY(hk_file_map(path, &bytes));
    model_file file = {.source = {.path = path, .pool = &file.pool}};
    file.model = hk_protobuf_unpack(&file.pool, &hk__onnx__model__descriptor, bytes.data, bytes.size,
                                    "the ONNX model");
    hk_bytes_free(&bytes);
    husk_status status = hk_in_file(path, load_model(graph, &file));
    hk_onnx_source_free(&file.source);
    hk_pool_free(&file.pool);
    return status;
}
