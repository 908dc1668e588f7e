#include "io/checkpoint/checkpoint.h"

#include "io/checkpoint/codec.h"
#include "io/checkpoint/stored.h"
#include "io/model_info.h"
#include "io/protobuf.h"

#include <stdlib.h>
#include <zlib.h>

#define TENSOR_ALIGNMENT 64
#define MAX_HEADER_BYTES ((uint64_t)1 << 30)

/* As in PNG, the first byte and the line ends show a transfer in text mode. */
static const uint8_t magic[8] = {0x89, 'H', 'U', 'S', 'K', '\r', '\n', 0x1a};

typedef struct preamble {
    uint8_t magic[8];
    uint32_t version;
    uint32_t header_checksum;
    uint64_t header_bytes;
} preamble;

struct hk_checkpoint {
    const char *path;
    hk_bytes file;
    hk_pool pool;
    const Hk__Header *header;
    hk_stored *tensors;
};

static uint32_t checksum(const void *data, size_t bytes) {
    return (uint32_t)crc32_z(0, data, bytes);
}

static uint64_t aligned(uint64_t offset) {
    return (uint64_t)hk_round_up((int64_t)offset, TENSOR_ALIGNMENT);
}

/* --- Writing ----------------------------------------------------------------------------------------- */

typedef struct contents {
    hk_pool pool;
    Hk__Header header;
    hk_variable **tensors; /* the graph's, then the trainer's */
} contents;

static husk_status describe_tensors(contents *c, const hk_encoded_graph *graph,
                                    const hk_checkpoint_extras *extras) {
    Hk__Header *header = &c->header;
    header->n_tensors = (size_t)graph->tensor_count + (size_t)extras->state_count;
    header->n_state = (size_t)extras->state_count;
    header->tensors = hk_protobuf_new_list(&c->pool, &hk__tensor__descriptor, header->n_tensors);
    header->state = hk_protobuf_new_list(&c->pool, &hk__state__descriptor, header->n_state);
    c->tensors = hk_pool_alloc(&c->pool, header->n_tensors, sizeof *c->tensors);
    if (!header->tensors || !header->state || !c->tensors) return hk_failure();

    for (int i = 0; i < graph->tensor_count; i++) c->tensors[i] = graph->tensors[i];
    for (int i = 0; i < extras->state_count; i++) {
        header->state[i]->name = (char *)extras->state[i].name;
        header->state[i]->tensor = (uint32_t)(graph->tensor_count + i);
        c->tensors[graph->tensor_count + i] = extras->state[i].variable;
    }
    uint64_t offset = 0;
    for (size_t i = 0; i < header->n_tensors; i++) {
        hk_variable *variable = c->tensors[i];
        header->tensors[i]->dtype = variable->dtype;
        header->tensors[i]->n_shape = (size_t)variable->shape.rank;
        header->tensors[i]->shape = variable->shape.dims;
        header->tensors[i]->offset = offset;
        offset = aligned(offset + hk_variable_bytes(variable) + sizeof(uint32_t));
    }
    return HUSK_OK;
}

static husk_status describe(contents *c, const husk_graph *graph, const hk_checkpoint_extras *extras) {
    hk_encoded_graph encoded;
    HK_TRY(hk_graph_encode(graph, &c->pool, &encoded));
    HK_TRY(describe_tensors(c, &encoded, extras));
    Hk__Header *header = &c->header;
    header->producer = (char *)husk_version_string();
    header->graph = encoded.message;
    header->n_records = (size_t)extras->record_count;
    header->records = hk_protobuf_new_list(&c->pool, &hk__record__descriptor, header->n_records);
    if (!header->records) return hk_failure();
    for (int i = 0; i < extras->record_count; i++) {
        header->records[i]->name = (char *)extras->records[i].name;
        header->records[i]->data =
            (ProtobufCBinaryData){extras->records[i].bytes, (uint8_t *)extras->records[i].data};
    }
    return HUSK_OK;
}

static husk_status put_contents(contents *c, hk_writer *writer) {
    size_t size = hk__header__get_packed_size(&c->header);
    if (size > MAX_HEADER_BYTES) return hk_fail(HUSK_ERR_UNSUPPORTED, "the header would pass 1 GiB");
    uint8_t *header = hk_pool_alloc(&c->pool, size, 1);
    if (!header) return hk_failure();
    hk__header__pack(&c->header, header);
    preamble start = {.version = hk_format_for(c->header.graph->info),
                      .header_checksum = checksum(header, size),
                      .header_bytes = size};
    memcpy(start.magic, magic, sizeof magic);
    hk_writer_put(writer, &start, sizeof start);
    hk_writer_put(writer, header, size);

    for (size_t i = 0; i < c->header.n_tensors && !writer->error; i++) {
        void *value = hk_variable_export(c->tensors[i], c->tensors[i]->dtype);
        if (!value) return hk_failure();
        size_t bytes = hk_variable_bytes(c->tensors[i]);
        uint32_t sum = checksum(value, bytes);
        hk_writer_align(writer, TENSOR_ALIGNMENT);
        hk_writer_put(writer, value, bytes);
        hk_writer_put(writer, &sum, sizeof sum);
        free(value);
    }
    return HUSK_OK;
}

static husk_status write_contents(contents *c, hk_destination to) {
    hk_writer writer;
    HK_TRY(hk_writer_open_at(&writer, to));
    return hk_writer_finish(&writer, put_contents(c, &writer));
}

husk_status hk_checkpoint_write(husk_graph *graph, hk_destination to, const hk_checkpoint_extras *extras) {
    static const hk_checkpoint_extras none = {0};
    HK_TRY(husk_graph_status(graph));
    HK_TRY(husk_graph_wait(graph));
    HK_TRY(hk_check_saved_weights(graph, to.path, HUSK_F32));
    contents c = {.header = HK__HEADER__INIT};
    husk_status status = describe(&c, graph, extras ? extras : &none);
    if (status == HUSK_OK) status = write_contents(&c, to);
    hk_pool_free(&c.pool);
    return status;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

bool hk_is_checkpoint(const uint8_t *data, size_t size) {
    return size >= sizeof magic && memcmp(data, magic, sizeof magic) == 0;
}

/* Tensors may not overlap, so a file never stands for more bytes than it has. */
static husk_status locate_tensors(hk_checkpoint *checkpoint, uint64_t data_start) {
    const Hk__Header *header = checkpoint->header;
    checkpoint->tensors = hk_pool_alloc(&checkpoint->pool, header->n_tensors, sizeof *checkpoint->tensors);
    if (!checkpoint->tensors) return hk_failure();
    uint64_t size = checkpoint->file.size, end = 0;
    for (size_t i = 0; i < header->n_tensors; i++) {
        const Hk__Tensor *entry = header->tensors[i];
        hk_stored *tensor = &checkpoint->tensors[i];
        HK_TRY(hk_stored_describe(tensor, (husk_dtype)entry->dtype, entry->n_shape, entry->shape));
        if (entry->offset < end || entry->offset % TENSOR_ALIGNMENT != 0)
            return hk_fail(HUSK_ERR_FORMAT, "tensor %zu is out of place", i);
        end = entry->offset + tensor->bytes + sizeof(uint32_t);
        if (entry->offset > size || data_start + end > size)
            return hk_fail(HUSK_ERR_FORMAT,
                           "the file is cut short: its %zu bytes end before tensor %zu of %zu",
                           checkpoint->file.size, i + 1, header->n_tensors);
        tensor->data = checkpoint->file.data + data_start + entry->offset;
    }
    return HUSK_OK;
}

static husk_status read_header(hk_checkpoint *checkpoint) {
    const hk_bytes *file = &checkpoint->file;
    preamble start;
    if (!hk_is_checkpoint(file->data, file->size)) return hk_fail(HUSK_ERR_FORMAT, "not a Husk checkpoint");
    if (file->size < sizeof start) return hk_fail(HUSK_ERR_FORMAT, "the file is cut short in its header");
    memcpy(&start, file->data, sizeof start);
    if (start.version < 1 || start.version > HK_NEWEST_FORMAT)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "format version %u needs a newer Husk; this one reads version %d", start.version,
                       HK_NEWEST_FORMAT);
    if (start.header_bytes > file->size - sizeof start || start.header_bytes > MAX_HEADER_BYTES)
        return hk_fail(HUSK_ERR_FORMAT, "the file is cut short in its header");
    const uint8_t *header = file->data + sizeof start;
    if (checksum(header, start.header_bytes) != start.header_checksum)
        return hk_fail(HUSK_ERR_FORMAT, "the header is damaged: its checksum does not match");
    checkpoint->header = hk_protobuf_unpack(&checkpoint->pool, &hk__header__descriptor, header,
                                            start.header_bytes, "the header");
    if (!checkpoint->header) return hk_failure();
    if (!checkpoint->header->graph) return hk_fail(HUSK_ERR_FORMAT, "the header has no graph");
    return locate_tensors(checkpoint, aligned(sizeof start + start.header_bytes));
}

/* Takes `file` over. */
static hk_checkpoint *open_bytes(const char *path, hk_bytes file) {
    hk_checkpoint *checkpoint = hk_alloc(1, sizeof *checkpoint);
    if (!checkpoint) {
        hk_bytes_free(&file);
        return NULL;
    }
    checkpoint->file = file;
    checkpoint->path = hk_pool_strdup(&checkpoint->pool, path);
    if (checkpoint->path && hk_in_file(path, read_header(checkpoint)) == HUSK_OK) return checkpoint;
    hk_checkpoint_close(checkpoint);
    return NULL;
}

hk_checkpoint *hk_checkpoint_open(const char *path) {
    hk_bytes file;
    return hk_file_map(path, &file) == HUSK_OK ? open_bytes(path, file) : NULL;
}

void hk_checkpoint_close(hk_checkpoint *checkpoint) {
    if (!checkpoint) return;
    hk_bytes_free(&checkpoint->file);
    hk_pool_free(&checkpoint->pool);
    free(checkpoint);
}

hk_record hk_checkpoint_record(const hk_checkpoint *checkpoint, const char *name) {
    for (size_t i = 0; i < checkpoint->header->n_records; i++) {
        const Hk__Record *record = checkpoint->header->records[i];
        if (strcmp(record->name, name) == 0)
            return (hk_record){name, record->data.len ? (const void *)record->data.data : "",
                               record->data.len};
    }
    return (hk_record){.name = name};
}

static husk_status verified_tensor(const void *container, uint32_t index, hk_stored *tensor) {
    const hk_checkpoint *checkpoint = container;
    if (index >= checkpoint->header->n_tensors)
        return hk_fail(HUSK_ERR_FORMAT, "there is no tensor %u", index);
    *tensor = checkpoint->tensors[index];
    uint32_t expected;
    memcpy(&expected, (const char *)tensor->data + tensor->bytes, sizeof expected);
    if (checksum(tensor->data, tensor->bytes) != expected)
        return hk_fail(HUSK_ERR_FORMAT, "the values are damaged: their checksum does not match");
    return HUSK_OK;
}

/* In format 1, only the run's record can tell the training data from other data. */
static void note_training_data(const hk_checkpoint *checkpoint, husk_graph *graph) {
    hk_codec codec = hk_codec_reading(hk_checkpoint_record(checkpoint, HK_RUN_RECORD));
    hk_trained_on data = {0};
    hk_code_trained_on(&codec, &data);
    if (hk_info_of(graph)->splits_by_position && !codec.damaged)
        graph->model_info->trained_on = data.fingerprint;
}

husk_status hk_checkpoint_build(const hk_checkpoint *checkpoint, husk_graph *graph) {
    HK_TRY(hk_in_file(checkpoint->path,
                      hk_graph_decode(checkpoint->header->graph, verified_tensor, checkpoint, graph)));
    note_training_data(checkpoint, graph);
    return HUSK_OK;
}

husk_status hk_checkpoint_read_info(const hk_checkpoint *checkpoint, husk_graph *graph) {
    HK_TRY(hk_in_file(checkpoint->path, hk_model_info_decode(checkpoint->header->graph->info, graph)));
    note_training_data(checkpoint, graph);
    return HUSK_OK;
}

husk_status hk_checkpoint_load(husk_graph *graph, const char *path, hk_bytes file) {
    hk_checkpoint *checkpoint = open_bytes(path, file);
    husk_status status = checkpoint ? hk_checkpoint_build(checkpoint, graph) : hk_failure();
    hk_checkpoint_close(checkpoint);
    return status;
}

/* --- Resuming ---------------------------------------------------------------------------------------- */

typedef struct assignment {
    hk_variable *variable;
    const void *value;
} assignment;

typedef struct assignments {
    assignment *items;
    int count, capacity;
} assignments;

static husk_status plan_assignment(const hk_checkpoint *checkpoint, assignments *plan, const char *name,
                                   uint32_t index, hk_variable *variable) {
    hk_stored value;
    if (verified_tensor(checkpoint, index, &value) != HUSK_OK) {
        hk_add_context("'%s'", name);
        return hk_failure();
    }
    if (value.dtype != variable->dtype || !hk_shape_equal(value.shape, variable->shape))
        return hk_fail(HUSK_ERR_SHAPE, "'%s' is %s %s in the file but %s %s in the model", name,
                       husk_dtype_name(value.dtype), hk_shape_text(value.shape).chars,
                       husk_dtype_name(variable->dtype), hk_shape_text(variable->shape).chars);
    if (!hk_reserve(&plan->items, &plan->capacity, plan->count + 1, sizeof *plan->items)) return hk_failure();
    plan->items[plan->count++] = (assignment){variable, value.data};
    return HUSK_OK;
}

static bool stores_weight(const Hk__Node *node) {
    return strcmp(node->op, hk_op_parameter.name) == 0 || strcmp(node->op, hk_op_variable.name) == 0;
}

/* Both sides list their weights in the same order unless the model has changed, so each search starts where
 * the last one ended. */
static husk_status plan_weights(const hk_checkpoint *checkpoint, const husk_graph *graph, assignments *plan) {
    const Hk__Graph *stored = checkpoint->header->graph;
    size_t at = 0;
    hk_named weight;
    for (int i = 0; hk_next_weight(graph, &i, &weight);) {
        size_t tried = 0;
        for (; tried < stored->n_nodes; tried++, at = (at + 1) % stored->n_nodes)
            if (stores_weight(stored->nodes[at]) && strcmp(stored->nodes[at]->name, weight.name) == 0) break;
        if (tried == stored->n_nodes)
            return hk_fail(HUSK_ERR_SHAPE, "the model has '%s', which the file lacks", weight.name);
        HK_TRY(plan_assignment(checkpoint, plan, weight.name, stored->nodes[at]->tensor,
                               weight.tensor->variable));
    }
    for (size_t i = 0; i < stored->n_nodes; i++)
        if (stores_weight(stored->nodes[i]) && !hk_lookup(graph, stored->nodes[i]->name))
            return hk_fail(HUSK_ERR_SHAPE, "the file has '%s', which the model lacks",
                           stored->nodes[i]->name);
    return HUSK_OK;
}

static husk_status plan_state(const hk_checkpoint *checkpoint, const hk_state *state, int state_count,
                              assignments *plan) {
    const Hk__Header *header = checkpoint->header;
    size_t at = 0;
    for (int i = 0; i < state_count; i++) {
        size_t tried = 0;
        for (; tried < header->n_state; tried++, at = (at + 1) % header->n_state)
            if (strcmp(header->state[at]->name, state[i].name) == 0) break;
        if (tried == header->n_state)
            return hk_fail(HUSK_ERR_SHAPE, "the file lacks the training state '%s'", state[i].name);
        HK_TRY(
            plan_assignment(checkpoint, plan, state[i].name, header->state[at]->tensor, state[i].variable));
    }
    return HUSK_OK;
}

husk_status hk_checkpoint_restore(const hk_checkpoint *checkpoint, husk_graph *graph, const hk_state *state,
                                  int state_count) {
    assignments plan = {0};
    husk_status status = plan_weights(checkpoint, graph, &plan);
    if (status == HUSK_OK) status = plan_state(checkpoint, state, state_count, &plan);
    for (int i = 0; i < plan.count && status == HUSK_OK; i++)
        status = hk_variable_write(plan.items[i].variable, plan.items[i].value);
    free(plan.items);
    if (status != HUSK_OK) return hk_in_file(checkpoint->path, status);
    graph->opts.seed = checkpoint->header->graph->seed;
    graph->random_counter = checkpoint->header->graph->random_counter;
    return HUSK_OK;
}
