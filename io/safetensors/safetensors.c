#include "io/safetensors/safetensors.h"

#include "io/checkpoint/stored.h"
#include "io/data/array_file.h"

#include <jansson.h>
#include <stdlib.h>

/* Jansson needs up to a hundred times the size of its text. This much describes over 50,000 tensors. */
#define MAX_HEADER_BYTES ((uint64_t)8 << 20)
#define MAX_JSON_VALUES (1 << 19)
#define MAX_JSON_DEPTH 8
#define METADATA_KEY "__metadata__"

static const char *const type_names[] = {
    [HUSK_F32] = "F32", [HUSK_I32] = "I32",   [HUSK_I64] = "I64", [HUSK_U8] = "U8",
    [HUSK_I8] = "I8",   [HUSK_BOOL] = "BOOL", [HUSK_F16] = "F16", [HUSK_BF16] = "BF16",
};

bool hk_is_safetensors(const uint8_t *data, size_t size) {
    /* The upper half of the length is zero, which no other format has there. */
    return size > 8 && memcmp(data + 4, "\0\0\0\0{", 5) == 0;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

typedef struct entry {
    const char *name;
    hk_stored value;
    uint64_t offset, bytes; /* in the file */
    hk_element element;     /* of a type that Husk lacks; otherwise of 0 bytes */
} entry;

/* Bounds what Jansson will recurse into and allocate. */
static husk_status check_json_size(const uint8_t *text, size_t size) {
    int depth = 0, values = 0;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        uint8_t c = text[i];
        if (c == '"') in_string = !in_string;
        if (in_string) {
            i += c == '\\';
            continue;
        }
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        values += c == ',' || c == '[' || c == '{';
        if (depth > MAX_JSON_DEPTH) return hk_fail(HUSK_ERR_FORMAT, "the header is nested too deeply");
        if (values > MAX_JSON_VALUES)
            return hk_fail(HUSK_ERR_FORMAT, "the header has more than %d values", MAX_JSON_VALUES);
    }
    return HUSK_OK;
}

static bool read_sizes(const json_t *array, size_t limit, int64_t *sizes) {
    if (!json_is_array(array)) return false;
    for (size_t i = 0; i < json_array_size(array) && i < limit; i++) {
        const json_t *item = json_array_get(array, i);
        sizes[i] = json_integer_value(item);
        if (!json_is_integer(item) || sizes[i] < 0) return false;
    }
    return true;
}

static husk_status read_type(const char *name, husk_dtype *dtype, hk_element *element) {
    static const struct {
        const char *name;
        hk_element element;
    } converted[] = {{"F64", {'f', 8, false}},
                     {"I16", {'i', 2, false}},
                     {"U16", {'u', 2, false}},
                     {"U32", {'u', 4, false}},
                     {"U64", {'u', 8, false}}};
    for (int i = 0; i < HK_COUNT(type_names); i++) {
        *dtype = (husk_dtype)i;
        if (strcmp(type_names[i], name) == 0) return HUSK_OK;
    }
    for (int i = 0; i < HK_COUNT(converted); i++) {
        *element = converted[i].element;
        *dtype = hk_element_dtype(*element);
        if (strcmp(converted[i].name, name) == 0) return HUSK_OK;
    }
    return hk_fail(HUSK_ERR_UNSUPPORTED, "type %s is not supported", name);
}

static husk_status read_entry(const json_t *object, const uint8_t *data, size_t size, entry *result) {
    const char *type = json_string_value(json_object_get(object, "dtype"));
    const json_t *shape = json_object_get(object, "shape"),
                 *offsets = json_object_get(object, "data_offsets");
    int64_t dims[HUSK_MAX_RANK] = {0}, range[2] = {0};
    if (!type || !read_sizes(shape, HUSK_MAX_RANK, dims) || json_array_size(offsets) != 2 ||
        !read_sizes(offsets, 2, range))
        return hk_fail(HUSK_ERR_FORMAT, "needs a dtype, a shape and two data_offsets");
    husk_dtype dtype;
    HK_TRY(read_type(type, &dtype, &result->element));

    HK_TRY(hk_stored_describe(&result->value, dtype, json_array_size(shape), dims));
    result->bytes = result->element.bytes
                        ? (uint64_t)husk_shape_count(result->value.shape) * (uint64_t)result->element.bytes
                        : result->value.bytes;
    if (range[1] - range[0] != (int64_t)result->bytes)
        return hk_fail(HUSK_ERR_FORMAT, "its offsets do not span the %llu bytes of its shape",
                       (unsigned long long)result->bytes);
    if ((uint64_t)range[1] > size) return hk_fail(HUSK_ERR_FORMAT, "the file is cut short before its end");
    result->offset = (uint64_t)range[0];
    result->value.data = data + range[0];
    return HUSK_OK;
}

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static husk_status add_tensor(husk_graph *graph, const entry *tensor) {
    hk_stored value = tensor->value;
    void *converted = NULL;
    husk_status status = HUSK_OK;
    if (tensor->element.bytes > 0) {
        value.data = converted = hk_alloc(value.bytes, 1);
        if (!converted) return HUSK_ERR_MEMORY;
        status = hk_elements_convert(tensor->value.data, tensor->element, husk_shape_count(value.shape),
                                     converted, value.dtype);
        if (status != HUSK_OK) hk_add_context("tensor '%s'", tensor->name);
    }
    if (status == HUSK_OK && !hk_stored_variable(graph, tensor->name, value.dtype == HUSK_F32, &value))
        status = hk_failure();
    free(converted);
    return status;
}

static husk_status add_tensors(husk_graph *graph, json_t *header, const uint8_t *data, size_t size,
                               entry *entries) {
    size_t count = 0;
    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        const char *name = json_object_iter_key(item);
        if (strcmp(name, METADATA_KEY) == 0) continue;
        entries[count].name = name;
        if (read_entry(json_object_iter_value(item), data, size, &entries[count++]) != HUSK_OK) {
            hk_add_context("tensor '%s'", name);
            return hk_failure();
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++)
        if (entries[i].offset < entries[i - 1].offset + entries[i - 1].bytes)
            return hk_fail(HUSK_ERR_FORMAT, "tensors '%s' and '%s' overlap", entries[i - 1].name,
                           entries[i].name);
    size_t doubles = 0;
    for (size_t i = 0; i < count; i++) {
        HK_TRY(add_tensor(graph, &entries[i]));
        doubles += entries[i].element.kind == 'f';
    }
    if (doubles > 0) hk_notice("the file's f64 tensors are rounded to f32");
    return HUSK_OK;
}

static husk_status read_file(husk_graph *graph, const hk_bytes *file) {
    uint64_t length;
    if (!hk_is_safetensors(file->data, file->size)) return hk_fail(HUSK_ERR_FORMAT, "not a safetensors file");
    memcpy(&length, file->data, sizeof length);
    if (length > file->size - sizeof length)
        return hk_fail(HUSK_ERR_FORMAT, "the file is cut short in its header");
    if (length > MAX_HEADER_BYTES) return hk_fail(HUSK_ERR_FORMAT, "the header is larger than 8 MiB");
    const uint8_t *text = file->data + sizeof length;
    HK_TRY(check_json_size(text, length));

    json_error_t error;
    json_t *header = json_loadb((const char *)text, length, JSON_REJECT_DUPLICATES, &error);
    if (!header) return hk_fail(HUSK_ERR_FORMAT, "the header is not valid JSON: %s", error.text);
    entry *entries = hk_alloc(json_object_size(header), sizeof *entries);
    husk_status status =
        entries ? add_tensors(graph, header, text + length, file->size - sizeof length - length, entries)
                : hk_failure();
    free(entries);
    json_decref(header);
    return status;
}

husk_status hk_safetensors_load(husk_graph *graph, const char *path, hk_bytes file) {
    husk_status status = hk_in_file(path, read_file(graph, &file));
    hk_bytes_free(&file);
    return status;
}

/* --- Writing ----------------------------------------------------------------------------------------- */

typedef struct planned_tensor {
    hk_named weight;
    husk_dtype dtype;
    size_t bytes;
} planned_tensor;

/* The widest types come first, which aligns every tensor without gaps. */
static int plan_tensors(const husk_graph *graph, husk_dtype float_type, planned_tensor *tensors) {
    int count = 0;
    for (size_t width = sizeof(int64_t); width > 0; width /= 2) {
        hk_named weight;
        for (int i = 0; hk_next_weight(graph, &i, &weight);) {
            husk_dtype dtype = weight.tensor->dtype == HUSK_F32 ? float_type : weight.tensor->dtype;
            if (husk_dtype_size(dtype) == width)
                tensors[count++] = (planned_tensor){weight, dtype, (size_t)hk_count(weight.tensor) * width};
        }
    }
    return count;
}

static bool describe_tensor(json_t *header, const planned_tensor *tensor, size_t offset) {
    const husk_shape *shape = &tensor->weight.tensor->shape;
    json_t *dims = json_array();
    bool whole = strcmp(tensor->weight.name, METADATA_KEY) != 0;
    for (int i = 0; i < shape->rank; i++)
        whole &= json_array_append_new(dims, json_integer(shape->dims[i])) == 0;
    json_t *object =
        json_pack("{s:s, s:o, s:[I, I]}", "dtype", type_names[tensor->dtype], "shape", dims, "data_offsets",
                  (json_int_t)offset, (json_int_t)offset + (json_int_t)tensor->bytes);
    return json_object_set_new(header, tensor->weight.name, object) == 0 && whole;
}

static husk_status put_header(hk_writer *writer, json_t *header, const planned_tensor *tensors, int count) {
    size_t offset = 0;
    for (int i = 0; i < count; offset += tensors[i++].bytes)
        if (!describe_tensor(header, &tensors[i], offset))
            return hk_fail(HUSK_ERR_ARGUMENT, "cannot store the name '%s'; it must be UTF-8",
                           tensors[i].weight.name);
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t padded = (uint64_t)hk_round_up((int64_t)length, sizeof padded);
    char *text = hk_alloc(padded, 1);
    if (!text) return hk_failure();
    memset(text, ' ', padded);
    bool dumped = length > 0 && json_dumpb(header, text, length, JSON_COMPACT) == length;
    hk_writer_put(writer, &padded, sizeof padded);
    hk_writer_put(writer, text, padded);
    free(text);
    return dumped ? HUSK_OK : hk_fail(HUSK_ERR_MEMORY, "out of host memory for the header");
}

static husk_status put_tensors(hk_writer *writer, const planned_tensor *tensors, int count) {
    /* Loaders of PyTorch models look for this mark; the layouts are PyTorch's. */
    json_t *header = json_pack("{s:{s:s}}", METADATA_KEY, "format", "pt");
    if (!header) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for the header");
    husk_status status = put_header(writer, header, tensors, count);
    json_decref(header);
    HK_TRY(status);
    for (int i = 0; i < count && !writer->error; i++) {
        void *value = hk_variable_export(tensors[i].weight.tensor->variable, tensors[i].dtype);
        if (!value) return hk_failure();
        hk_writer_put(writer, value, tensors[i].bytes);
        free(value);
    }
    return HUSK_OK;
}

husk_status hk_safetensors_save(husk_graph *graph, hk_destination to, husk_dtype float_type) {
    HK_TRY(hk_in_file(to.path, hk_refuse_blocks(graph, NULL, "safetensors")));
    planned_tensor *tensors = hk_alloc((size_t)graph->roles[HUSK_NAMED].count, sizeof *tensors);
    if (!tensors) return hk_failure();
    int count = plan_tensors(graph, float_type, tensors);
    hk_writer writer;
    husk_status status = hk_writer_open_at(&writer, to);
    if (status == HUSK_OK) status = hk_writer_finish(&writer, put_tensors(&writer, tensors, count));
    free(tensors);
    return status;
}
