/* The layout of a GGUF file: a preamble, the metadata, the tensors' descriptions, and their aligned data. */
#include "io/gguf/gguf.h"

#define VERSION 3

typedef struct preamble {
    char magic[4];
    uint32_t version;
    uint64_t tensor_count, entry_count;
} preamble;

bool hk_is_gguf(const uint8_t *data, size_t size) {
    return size >= 4 && memcmp(data, "GGUF", 4) == 0;
}

bool hk_gguf_is_name(const char *chars, size_t length, size_t limit) {
    for (size_t at = 0, step = 0; at < length; at += step) {
        step = hk_utf8_length(chars + at, length - at);
        if (step == 0 || (uint8_t)chars[at] < ' ') return false;
    }
    return length > 0 && length <= limit;
}

static uint64_t aligned(const husk_gguf *gguf, uint64_t offset) {
    return (uint64_t)hk_round_up((int64_t)offset, gguf->alignment);
}

/* --- Reading ----------------------------------------------------------------------------------------- */

static husk_status take_name(husk_gguf *gguf, hk_gguf_cursor *from, const char **name) {
    husk_gguf_string string;
    HK_TRY(hk_gguf_take_string(from, &gguf->pool, &string));
    *name = string.chars;
    if (hk_gguf_is_name(string.chars, string.length, HK_GGUF_MAX_KEY_BYTES)) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "a name is empty, too long, or not printable UTF-8");
}

static husk_status take_shape(hk_gguf_cursor *from, husk_shape *shape) {
    uint32_t rank;
    HK_TRY(hk_gguf_take(from, &rank, sizeof rank));
    if (rank > HK_GGUF_MAX_RANK)
        return hk_fail(HUSK_ERR_FORMAT, "it has %u dimensions, and GGUF allows %d", rank, HK_GGUF_MAX_RANK);
    int64_t dims[HK_GGUF_MAX_RANK] = {0};
    for (uint32_t i = rank; i-- > 0;) HK_TRY(hk_gguf_take(from, &dims[i], sizeof dims[i]));
    hk_stored checked;
    HK_TRY(hk_stored_describe(&checked, HUSK_I8, rank, dims));
    *shape = checked.shape;
    return HUSK_OK;
}

static husk_status take_tensor(husk_gguf *gguf, hk_gguf_cursor *from, const char *name, uint64_t *offset) {
    husk_shape shape;
    uint32_t type;
    HK_TRY(take_shape(from, &shape));
    HK_TRY(hk_gguf_take(from, &type, sizeof type));
    HK_TRY(hk_gguf_take(from, offset, sizeof *offset));
    const husk_gguf_tensor *tensor = hk_gguf_new_tensor(gguf, name, type, shape);
    if (!tensor) return hk_failure();
    hk_stored checked;
    return hk_stored_describe(&checked, tensor->dtype, (size_t)shape.rank, shape.dims);
}

/* As in ggml, the data are in the order of the descriptions. So none overlap, and a file never stands for
 * more bytes than it has. */
static husk_status locate_tensors(husk_gguf *gguf, uint64_t header_bytes, const uint64_t *offsets) {
    uint64_t size = gguf->file.size, start = aligned(gguf, header_bytes), end = 0;
    for (int i = 0; i < gguf->tensors.count; i++) {
        husk_gguf_tensor *tensor = gguf->tensors.items[i];
        if (offsets[i] < end || offsets[i] % gguf->alignment != 0)
            return hk_fail(HUSK_ERR_FORMAT, "tensor '%.200s' is out of place", tensor->name);
        end = offsets[i] + tensor->bytes;
        if (offsets[i] > size || start + end > size)
            return hk_fail(HUSK_ERR_FORMAT, "the file is cut short before the end of tensor '%.200s'",
                           tensor->name);
        if (tensor->supported) tensor->data = gguf->file.data + start + offsets[i];
    }
    return HUSK_OK;
}

static husk_status take_preamble(hk_gguf_cursor *from, preamble *start) {
    enum { LEAST_TENSOR_BYTES = 25 };
    if (!hk_is_gguf(from->at, from->left)) return hk_fail(HUSK_ERR_FORMAT, "not a GGUF file");
    HK_TRY(hk_gguf_take(from, start, sizeof *start));
    if (start->version == (uint32_t)VERSION << 24)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "big-endian GGUF is not supported");
    /* Version 2 differs only in that it cannot be big-endian. */
    if (start->version != VERSION && start->version != 2)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "GGUF version %u is not supported; 2 and 3 are", start->version);
    if (start->tensor_count > from->left / LEAST_TENSOR_BYTES)
        return hk_fail(HUSK_ERR_FORMAT, "the file is cut short in its header");
    return HUSK_OK;
}

static husk_status in_item(const char *kind, const char *name, husk_status status) {
    if (status != HUSK_OK) hk_add_context("%s '%.200s'", kind, name);
    return status;
}

static husk_status read_file(husk_gguf *gguf) {
    hk_gguf_cursor from = {gguf->file.data, gguf->file.size};
    preamble start;
    const char *name;
    HK_TRY(take_preamble(&from, &start));
    for (uint64_t i = 0; i < start.entry_count; i++) {
        HK_TRY(take_name(gguf, &from, &name));
        HK_TRY(in_item("key", name, hk_gguf_take_entry(gguf, name, &from, false)));
    }
    uint64_t *offsets = hk_pool_alloc(&gguf->pool, start.tensor_count, sizeof *offsets);
    if (!offsets) return hk_failure();
    for (uint64_t i = 0; i < start.tensor_count; i++) {
        HK_TRY(take_name(gguf, &from, &name));
        HK_TRY(in_item("tensor", name, take_tensor(gguf, &from, name, &offsets[i])));
    }
    return locate_tensors(gguf, gguf->file.size - from.left, offsets);
}

static husk_status check_path(const char *path) {
    return path && path[0] ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the GGUF file's path is empty");
}

husk_gguf *hk_gguf_from_bytes(const char *path, hk_bytes file) {
    husk_gguf *gguf = husk_gguf_new();
    if (!gguf) {
        hk_bytes_free(&file);
        return NULL;
    }
    gguf->file = file;
    if (hk_in_file(path, read_file(gguf)) == HUSK_OK) return gguf;
    husk_gguf_free(gguf);
    return NULL;
}

husk_gguf *husk_gguf_open(const char *path) {
    hk_bytes file;
    return check_path(path) == HUSK_OK && hk_file_map(path, &file) == HUSK_OK ? hk_gguf_from_bytes(path, file)
                                                                              : NULL;
}

/* --- Writing ----------------------------------------------------------------------------------------- */

static void put_name(hk_writer *writer, const char *name) {
    uint64_t length = strlen(name);
    hk_writer_put(writer, &length, sizeof length);
    hk_writer_put(writer, name, length);
}

static husk_status put_file(const husk_gguf *gguf, hk_writer *writer) {
    preamble start = {
        {'G', 'G', 'U', 'F'}, VERSION, (uint64_t)gguf->tensors.count, (uint64_t)gguf->entries.count};
    hk_writer_put(writer, &start, sizeof start);
    for (int i = 0; i < gguf->entries.count; i++) {
        const hk_gguf_entry *entry = gguf->entries.items[i];
        put_name(writer, entry->key);
        hk_writer_put(writer, entry->encoded.at, entry->encoded.left);
    }
    uint64_t offset = 0;
    for (int i = 0; i < gguf->tensors.count; i++) {
        const husk_gguf_tensor *tensor = gguf->tensors.items[i];
        HK_TRY(hk_gguf_check_supported(tensor));
        put_name(writer, tensor->name);
        hk_writer_put(writer, &(uint32_t){(uint32_t)tensor->shape.rank}, sizeof(uint32_t));
        for (int axis = tensor->shape.rank; axis-- > 0;)
            hk_writer_put(writer, &tensor->shape.dims[axis], sizeof(int64_t));
        hk_writer_put(writer, &tensor->ggml_type, sizeof tensor->ggml_type);
        hk_writer_put(writer, &offset, sizeof offset);
        offset = aligned(gguf, offset + tensor->bytes);
    }
    hk_writer_align(writer, gguf->alignment);
    for (int i = 0; i < gguf->tensors.count; i++) {
        const husk_gguf_tensor *tensor = gguf->tensors.items[i];
        hk_writer_put(writer, tensor->data, tensor->bytes);
        hk_writer_align(writer, gguf->alignment);
    }
    return HUSK_OK;
}

husk_status hk_gguf_write(const husk_gguf *gguf, hk_destination to) {
    hk_writer writer;
    HK_TRY(hk_writer_open_at(&writer, to));
    return hk_writer_finish(&writer, hk_in_file(to.path, put_file(gguf, &writer)));
}

husk_status husk_gguf_save(const husk_gguf *gguf, const char *path) {
    if (!gguf) return hk_null_handle("GGUF file");
    HK_TRY(check_path(path));
    return hk_gguf_write(gguf, (hk_destination){.path = path});
}
