/* A whole model in a GGUF file: a checkpoint's header goes into the metadata. */
#include "core/ops/op_table.h"
#include "io/gguf/gguf.h"
#include "io/protobuf.h"

#include <zlib.h>

#define VERSION_KEY "husk.format_version"
#define HEADER_KEY "husk.header"
#define NAMES_KEY "husk.tensor_names"
#define CHECKSUMS_KEY "husk.checksums"
#define NUMBERED_NAME "husk.tensor."
#define GGML_QUANTIZATION_VERSION 2

static uint32_t checksum(const void *data, size_t bytes) {
    return (uint32_t)crc32_z(0, data, bytes);
}

/* The same bytes in a type and a rank that GGUF has. */
static hk_stored as_gguf(hk_stored value) {
    if (value.dtype == HUSK_U8 || value.dtype == HUSK_BOOL) value.dtype = HUSK_I8;
    if (value.shape.rank == 0) value.shape = HUSK_SHAPE(1);
    int extra = value.shape.rank - HK_GGUF_MAX_RANK;
    if (extra > 0) {
        int64_t leading = hk_shape_product(value.shape, 0, extra + 1);
        value.shape = husk_shape_of(HK_GGUF_MAX_RANK, value.shape.dims + extra);
        value.shape.dims[0] = leading;
    }
    return value;
}

/* --- Writing ----------------------------------------------------------------------------------------- */

typedef struct embedding {
    husk_gguf *gguf;
    hk_pool pool;
    hk_encoded_graph graph;
    Hk__Header header;
    husk_gguf_string *names;
    uint32_t *checksums; /* of each tensor, then of the header */
} embedding;

static bool can_keep(const char *name) {
    return hk_gguf_is_name(name, strlen(name), HK_GGUF_NAME_BYTES - 1) &&
           strncmp(name, NUMBERED_NAME, strlen(NUMBERED_NAME)) != 0;
}

static husk_status embed_tensor(embedding *e, uint32_t index, const char *name) {
    char numbered[HK_GGUF_NAME_BYTES];
    snprintf(numbered, sizeof numbered, NUMBERED_NAME "%u", index);
    name = hk_pool_strdup(&e->pool, can_keep(name) ? name : numbered);
    hk_variable *variable = e->graph.tensors[index];
    size_t bytes = hk_variable_bytes(variable);
    void *data = hk_pool_alloc(&e->gguf->pool, bytes, 1);
    if (!name || !data) return hk_failure();
    HK_TRY(hk_variable_read(variable, data));

    Hk__Tensor *entry = e->header.tensors[index];
    entry->dtype = variable->dtype;
    entry->n_shape = (size_t)variable->shape.rank;
    entry->shape = variable->shape.dims;
    e->names[index] = (husk_gguf_string){name, strlen(name)};
    e->checksums[index] = checksum(data, bytes);
    hk_stored value = as_gguf((hk_stored){variable->dtype, variable->shape, data, bytes});
    return hk_gguf_add_value(e->gguf, name, &value);
}

static husk_status set_default(husk_gguf *gguf, const char *key, husk_gguf_type type, const void *item) {
    return hk_gguf_lookup(gguf, key) ? HUSK_OK
                                     : husk_gguf_set(gguf, key, (husk_gguf_value){type, false, 1, item});
}

static husk_status embed_metadata(embedding *e) {
    size_t count = e->header.n_tensors, size = hk__header__get_packed_size(&e->header);
    uint8_t *packed = hk_pool_alloc(&e->pool, size, 1);
    if (!packed) return hk_failure();
    hk__header__pack(&e->header, packed);
    e->checksums[count] = checksum(packed, size);

    husk_gguf *gguf = e->gguf;
    HK_TRY(set_default(gguf, "general.architecture", HUSK_GGUF_STRING, &(husk_gguf_string){"husk", 4}));
    HK_TRY(set_default(gguf, "general.quantization_version", HUSK_GGUF_U32,
                       &(uint32_t){GGML_QUANTIZATION_VERSION}));
    HK_TRY(set_default(gguf, VERSION_KEY, HUSK_GGUF_U32, &(uint32_t){hk_format_for(e->graph.message->info)}));
    HK_TRY(husk_gguf_set(gguf, HEADER_KEY, (husk_gguf_value){HUSK_GGUF_U8, true, size, packed}));
    HK_TRY(husk_gguf_set(gguf, NAMES_KEY, (husk_gguf_value){HUSK_GGUF_STRING, true, count, e->names}));
    return husk_gguf_set(gguf, CHECKSUMS_KEY,
                         (husk_gguf_value){HUSK_GGUF_U32, true, count + 1, e->checksums});
}

static husk_status embed(embedding *e, const husk_graph *graph) {
    HK_TRY(hk_graph_encode(graph, &e->pool, &e->graph));
    size_t count = (size_t)e->graph.tensor_count;
    e->header.producer = (char *)husk_version_string();
    e->header.graph = e->graph.message;
    e->header.n_tensors = count;
    e->header.tensors = hk_protobuf_new_list(&e->pool, &hk__tensor__descriptor, count);
    e->names = hk_pool_alloc(&e->pool, count, sizeof *e->names);
    e->checksums = hk_pool_alloc(&e->pool, count + 1, sizeof *e->checksums);
    if (!e->header.tensors || !e->names || !e->checksums) return hk_failure();

    for (size_t i = 0; i < e->graph.message->n_nodes; i++) {
        const Hk__Node *node = e->graph.message->nodes[i];
        const hk_op *op = hk_op_find(node->op);
        if (op->op_class == HK_LEAF && op != &hk_op_input && !e->names[node->tensor].chars)
            HK_TRY(embed_tensor(e, node->tensor, node->name));
    }
    return embed_metadata(e);
}

husk_status husk_gguf_add_model(husk_gguf *gguf, husk_graph *graph) {
    if (!gguf || !graph) return hk_null_handle(gguf ? "graph" : "GGUF file");
    if (hk_gguf_lookup(gguf, VERSION_KEY)) return hk_fail(HUSK_ERR_ARGUMENT, "the file has a model already");
    HK_TRY(husk_graph_status(graph));
    HK_TRY(husk_graph_wait(graph));
    embedding e = {.gguf = gguf, .header = HK__HEADER__INIT};
    husk_status status = embed(&e, graph);
    hk_pool_free(&e.pool);
    return status;
}

husk_status hk_gguf_save_model(husk_graph *graph, hk_destination to) {
    husk_gguf *gguf = husk_gguf_new();
    husk_status status = gguf ? hk_in_file(to.path, husk_gguf_add_model(gguf, graph)) : hk_failure();
    if (status == HUSK_OK) status = hk_gguf_write(gguf, to);
    husk_gguf_free(gguf);
    return status;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

typedef struct embedded {
    const husk_gguf *gguf;
    const Hk__Header *header;
    const husk_gguf_string *names;
    const uint32_t *checksums;
} embedded;

static husk_status verified_tensor(const void *container, uint32_t index, hk_stored *value) {
    const embedded *model = container;
    if (index >= model->header->n_tensors) return hk_fail(HUSK_ERR_FORMAT, "there is no tensor %u", index);
    const Hk__Tensor *entry = model->header->tensors[index];
    HK_TRY(hk_stored_describe(value, (husk_dtype)entry->dtype, entry->n_shape, entry->shape));
    const husk_gguf_tensor *tensor = husk_gguf_find_tensor(model->gguf, model->names[index].chars);
    if (!tensor) return hk_fail(HUSK_ERR_FORMAT, "%s", husk_last_error());
    HK_TRY(hk_gguf_check_supported(tensor));
    hk_stored expected = as_gguf(*value);
    if (tensor->dtype != expected.dtype || !hk_shape_equal(tensor->shape, expected.shape))
        return hk_fail(HUSK_ERR_FORMAT, "the tensor is not the %s %s that the graph needs",
                       husk_dtype_name(expected.dtype), hk_shape_text(expected.shape).chars);
    value->data = tensor->data;
    if (checksum(value->data, value->bytes) != model->checksums[index])
        return hk_fail(HUSK_ERR_FORMAT, "the values are damaged: their checksum does not match");
    return HUSK_OK;
}

/* Tensors lie in the order of the names, so that none can be loaded many times over. */
static husk_status check_order(const embedded *model) {
    const hk_gguf_table *tensors = &model->gguf->tensors;
    int at = 0;
    for (size_t i = 0; i < model->header->n_tensors; i++, at++) {
        const char *name = model->names[i].chars;
        while (at < tensors->count && strcmp(((husk_gguf_tensor *)tensors->items[at])->name, name) != 0) at++;
        if (at == tensors->count)
            return hk_fail(HUSK_ERR_FORMAT, "the model's tensor %zu is missing or out of order", i);
    }
    return HUSK_OK;
}

static const husk_gguf_value *typed(const husk_gguf *gguf, const char *key, husk_gguf_type type) {
    const husk_gguf_value *value = hk_gguf_lookup(gguf, key);
    return value && value->type == type ? value : NULL;
}

static husk_status build_model(husk_gguf *gguf, husk_graph *graph) {
    const husk_gguf_value *version = typed(gguf, VERSION_KEY, HUSK_GGUF_U32),
                          *header = typed(gguf, HEADER_KEY, HUSK_GGUF_U8),
                          *names = typed(gguf, NAMES_KEY, HUSK_GGUF_STRING),
                          *checksums = typed(gguf, CHECKSUMS_KEY, HUSK_GGUF_U32);
    if (version && version->count == 1 && *(const uint32_t *)version->items > HK_NEWEST_FORMAT)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "its model needs a newer Husk; this one reads format version %d",
                       HK_NEWEST_FORMAT);
    if (!version || version->count != 1 || !header || !names || !checksums ||
        checksums->count != names->count + 1)
        return hk_fail(HUSK_ERR_FORMAT, "the model's metadata are incomplete");
    embedded model = {gguf, NULL, names->items, checksums->items};
    if (checksum(header->items, header->count) != model.checksums[names->count])
        return hk_fail(HUSK_ERR_FORMAT, "the graph is damaged: its checksum does not match");
    model.header =
        hk_protobuf_unpack(&gguf->pool, &hk__header__descriptor, header->items, header->count, "the graph");
    if (!model.header) return hk_failure();
    if (!model.header->graph || model.header->n_tensors != names->count)
        return hk_fail(HUSK_ERR_FORMAT, "the graph is missing, or does not go with the tensors");
    HK_TRY(check_order(&model));
    return hk_graph_decode(model.header->graph, verified_tensor, &model, graph);
}

static husk_status build_tensors(const husk_gguf *gguf, husk_graph *graph) {
    for (int i = 0; i < gguf->tensors.count; i++) HK_TRY(hk_gguf_check_supported(gguf->tensors.items[i]));
    for (int i = 0; i < gguf->tensors.count; i++)
        if (!husk_gguf_load_tensor(gguf, graph, husk_gguf_tensor_at(gguf, i)->name)) return hk_failure();
    return HUSK_OK;
}

bool hk_gguf_has_model(const husk_gguf *gguf) {
    return hk_gguf_lookup(gguf, VERSION_KEY) || hk_gguf_lookup(gguf, HEADER_KEY);
}

husk_status hk_gguf_load_model(husk_graph *graph, const char *path, hk_bytes file) {
    husk_gguf *gguf = hk_gguf_from_bytes(path, file);
    if (!gguf) return hk_failure();
    husk_status status = hk_gguf_has_model(gguf) ? build_model(gguf, graph) : build_tensors(gguf, graph);
    husk_gguf_free(gguf);
    return hk_in_file(path, status);
}
