/* From an ONNX file to a graph: inputs, then the nodes in their order, then outputs. */
#include "io/onnx/import/import.h"

#include "husk/math.h"
#include "io/protobuf.h"

#define UNROLLING_ALLOWANCE (1 << 19) /* nodes and their operands */
#define UNTYING_ALLOWANCE ((uint64_t)256 << 20)

typedef struct model_file {
    hk_pool pool;
    hk_onnx_source source;
    const Hk__Onnx__Model *model;
    hk_onnx_body *bodies;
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
    const hk_onnx_value *value = hk_onnx_value_find(importer->body, input->name);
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
    hk_onnx_value *value = hk_onnx_value_find(importer->body, input->name);
    if (!value) return hk_fail(HUSK_ERR_FORMAT, "an input has no name");
    if (!declared || declared->n_dim > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: the input '%s' has no rank, or one above %d",
                       input->name, HUSK_MAX_RANK);
    husk_shape shape = {.rank = (int)declared->n_dim};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = import_dimension(importer, declared->dim[i], i == 0, batch_name);
    husk_dtype dtype;
    hk_onnx_dtype(input->type->tensor_type->elem_type, &dtype);
    value->tensor = hk_onnx_widened(importer, husk_input(importer->graph, input->name, dtype, shape));
    value->carried = hk_onnx_carried_type(input->type->tensor_type->elem_type);
    return husk_graph_status(importer->graph);
}

/* A model that computes in f32 still gives the half types that it declares. */
static husk_tensor *as_declared(const hk_onnx_importer *importer, husk_tensor *tensor,
                                const Hk__Onnx__Type *type) {
    husk_dtype dtype;
    bool is_declared = type && type->tensor_type && hk_onnx_dtype(type->tensor_type->elem_type, &dtype);
    return importer->widens_halves && is_declared && hk_is_float(dtype) && hk_is_float(tensor->dtype)
               ? husk_cast(tensor, dtype)
               : tensor;
}

static husk_status import_output(hk_onnx_importer *importer, size_t index) {
    const Hk__Onnx__ValueInfo *output = importer->body->message->output[index];
    const hk_onnx_value *value = hk_onnx_result(importer, importer->body, index);
    husk_tensor *tensor = value ? as_declared(importer, value->tensor, output->type) : NULL;
    const char *name = tensor ? hk_onnx_free_name(importer, output->name) : NULL;
    if (!name || !husk_output(tensor, name)) return hk_failure();
    if (tensor->shape.rank == 0 || tensor->shape.dims[0] != HUSK_ANY) importer->needs_baked_batch = true;
    return HUSK_OK;
}

/* --- The graph --------------------------------------------------------------------------------------- */

/* The size that leads every input, if the model has weights and so is likely to work on samples; or 0. */
static int64_t find_baked_batch(const hk_onnx_importer *importer, const Hk__Onnx__Graph *message) {
    bool has_weights = false;
    for (size_t i = 0; i < importer->body->value_count; i++) {
        const hk_onnx_value *value = &importer->body->values[i];
        has_weights |= value->use != HK_ONNX_NO_WEIGHT && value->stored.data && value->stored.shape.rank > 0;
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

static husk_status import_graph(hk_onnx_importer *importer) {
    const Hk__Onnx__Graph *message = importer->body->message;
    for (hk_onnx_body *body = importer->body; body; body = body->next) {
        HK_TRY(hk_onnx_values_init(importer, body));
        for (size_t i = 0; i < body->message->n_initializer; i++)
            importer->variable_budget += 2 * body->initializers[i].bytes;
    }
    hk_onnx_find_roles(importer);
    if (importer->is_trial) {
        importer->baked_batch = find_baked_batch(importer, message);
        if (importer->baked_batch == 0) return HUSK_OK;
    }
    const char *batch_name = NULL;
    for (size_t i = 0; i < message->n_input; i++)
        if (is_real_input(importer, message->input[i]))
            HK_TRY(import_input(importer, message->input[i], &batch_name));
    HK_TRY(hk_onnx_build(importer, importer->body));
    for (size_t i = 0; i < message->n_output; i++) HK_TRY(import_output(importer, i));
    return husk_graph_status(importer->graph);
}

static int64_t opset_of(const Hk__Onnx__Model *model) {
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (hk_onnx_is_default_domain(model->opset_import[i]->domain)) return model->opset_import[i]->version;
    return 0;
}

static husk_status run_importer(hk_onnx_importer *importer, model_file *file) {
    importer->opset = opset_of(file->model);
    const char *producer = file->model->producer_name ? file->model->producer_name : "";
    importer->is_from_pytorch = strcmp(producer, "pytorch") == 0;
    importer->is_from_husk = strcmp(producer, "husk") == 0;
    importer->body = file->bodies;
    importer->step_budget = UNROLLING_ALLOWANCE;
    importer->source = &file->source;
    importer->variable_budget = UNTYING_ALLOWANCE;
    husk_status status = import_graph(importer);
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
    hk_onnx_importer importer = {.graph = graph, .baked_batch = is_free ? trial.baked_batch : 0};
    HK_TRY(run_importer(&importer, file));
    if (importer.has_doubles) hk_notice("%s: the model's doubles are computed as f32", file->source.path);
    if (trial.baked_batch && !is_free)
        hk_notice(
            "%s: the model keeps its batch size of %lld; export it with a dynamic batch for other sizes",
            file->source.path, (long long)trial.baked_batch);
    return HUSK_OK;
}

static husk_status check_opset(int64_t opset) {
    if (opset < 1) return hk_fail(HUSK_ERR_FORMAT, "the model names no opset; it may be cut short");
    if (opset > HK_ONNX_NEWEST_OPSET)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: opset %lld; the newest that Husk reads is %d",
                       (long long)opset, HK_ONNX_NEWEST_OPSET);
    return HUSK_OK;
}

static husk_status load_model(husk_graph *graph, model_file *file) {
    const Hk__Onnx__Model *model = file->model;
    if (!model) return hk_failure();
    if (!model->graph || model->graph->n_output == 0)
        return hk_fail(HUSK_ERR_FORMAT, "the ONNX model has no outputs");
    HK_TRY(hk_onnx_read_bodies(&file->source, model->graph, opset_of(model), &file->bodies));
    HK_TRY(check_opset(opset_of(model)));
    HK_TRY(import_model(graph, file));
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (strcmp(model->metadata_props[i]->key, HK_ONNX_INFO_KEY) == 0)
            HK_TRY(hk_model_info_from_text(model->metadata_props[i]->value, graph));
    return HUSK_OK;
}

husk_status hk_onnx_load(husk_graph *graph, const char *path, hk_bytes bytes) {
    model_file file = {.source = {.path = path, .in_memory = bytes.borrowed, .pool = &file.pool}};
    file.model = hk_protobuf_unpack(&file.pool, &hk__onnx__model__descriptor, bytes.data, bytes.size,
                                    "the ONNX model");
    hk_bytes_free(&bytes);
    husk_status status = hk_in_file(path, load_model(graph, &file));
    hk_onnx_source_free(&file.source);
    hk_pool_free(&file.pool);
    return status;
}
