/* Tensors in ONNX files: raw, as lists of numbers, or in a file beside the model. */
#include "io/onnx/onnx.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define EXTERNAL_LOCATION 1

/* --- External data ----------------------------------------------------------------------------------- */

static const char *external_entry(const Hk__Onnx__Tensor *message, const char *key) {
    for (size_t i = 0; i < message->n_external_data; i++)
        if (strcmp(message->external_data[i]->key, key) == 0) return message->external_data[i]->value;
    return NULL;
}

static husk_status external_number(const Hk__Onnx__Tensor *message, const char *key, uint64_t *number) {
    const char *text = external_entry(message, key);
    if (!text) return HUSK_OK;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return hk_fail(HUSK_ERR_FORMAT, "its external %s is not a number of bytes", key);
    *number = strtoull(text, NULL, 10);
    return HUSK_OK;
}

/* `path` with its links followed, in the pool. */
static char *resolved(hk_pool *pool, const char *path) {
    if (!path) return NULL;
    char *real = hk_real_path(path);
    if (!real) hk_set_errno_error(path, "open");
    char *copy = real ? hk_pool_strdup(pool, real) : NULL;
    free(real);
    return copy;
}

static bool lies_under(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == hk_root_length(folder));
}

/* A link may lead only into the model's folder, or into the folder that the model itself is a link into, as
 * in a model hub's cache. */
static husk_status find_external(hk_onnx_source *source, const char *location, const char **path) {
    hk_pool *pool = source->pool;
    bool climbs = hk_root_length(location) > 0;
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, ".."))
        climbs |=
            (dots == location || hk_is_separator(dots[-1])) && (hk_is_separator(dots[2]) || dots[2] == '\0');
    if (!climbs) {
        char *folder = resolved(pool, hk_folder_of(pool, source->path)),
             *model = resolved(pool, source->path);
        char *model_folder = model ? hk_folder_of(pool, model) : NULL;
        *path = folder && model_folder ? resolved(pool, hk_path_join(pool, folder, location)) : NULL;
        if (!*path) return hk_failure();
        if (lies_under(*path, folder) || lies_under(*path, model_folder)) return HUSK_OK;
    }
    return hk_fail(HUSK_ERR_FORMAT, "its values are in '%s', outside the model's folder", location);
}

/* Tensors that overlap could stand for any amount of memory, so together they may not outgrow their files. */
static husk_status account_for(hk_onnx_source *source, const char *path, uint64_t file_size, uint64_t bytes) {
    int known = source->external_count - 1;
    while (known >= 0 && strcmp(source->external_names[known], path) != 0) known--;
    if (known < 0) {
        if (!hk_reserve(&source->external_names, &source->external_capacity, source->external_count + 1,
                        sizeof path))
            return hk_failure();
        source->external_names[source->external_count++] = path;
        source->external_size += file_size;
    }
    source->external_bytes += bytes;
    if (source->external_bytes > 2 * source->external_size)
        return hk_fail(HUSK_ERR_FORMAT, "the external tensors claim more than their files hold");
    return HUSK_OK;
}

static husk_status read_range(hk_onnx_source *source, int descriptor, const char *path, uint64_t file_size,
                              uint64_t offset, hk_stored *tensor) {
    if (offset > file_size || tensor->bytes > file_size - offset)
        return hk_fail(HUSK_ERR_FORMAT, "%s is cut short before its values end", path);
    HK_TRY(account_for(source, path, file_size, tensor->bytes));
    void *data = hk_pool_alloc(source->pool, tensor->bytes, 1);
    tensor->data = data;
    return data ? hk_file_read_at(descriptor, path, offset, data, tensor->bytes) : hk_failure();
}

static husk_status read_external(hk_onnx_source *source, const Hk__Onnx__Tensor *message, hk_stored *tensor) {
    const char *location = external_entry(message, "location"), *path = NULL;
    if (!location || !location[0]) return hk_fail(HUSK_ERR_FORMAT, "its external file has no name");
    uint64_t offset = 0, length = tensor->bytes, file_size;
    HK_TRY(external_number(message, "offset", &offset));
    HK_TRY(external_number(message, "length", &length));
    if (length != tensor->bytes)
        return hk_fail(HUSK_ERR_FORMAT, "its external length is not the %zu bytes of its shape",
                       tensor->bytes);
    if (source->in_memory)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "its values are in '%s', which a model in memory cannot reach: convert it to one file",
                       location);
    HK_TRY(find_external(source, location, &path));
    int descriptor;
    HK_TRY(hk_file_open(path, &descriptor, &file_size));
    husk_status status = read_range(source, descriptor, path, file_size, offset, tensor);
    hk_close(descriptor);
    return status;
}

void hk_onnx_source_free(hk_onnx_source *source) {
    free(source->external_names);
}

/* --- Values in the message --------------------------------------------------------------------------- */

static husk_status take(hk_stored *tensor, const void *data, size_t bytes) {
    if (bytes != tensor->bytes)
        return hk_fail(HUSK_ERR_FORMAT, "it has %zu bytes where its shape %s needs %zu", bytes,
                       hk_shape_text(tensor->shape).chars, tensor->bytes);
    tensor->data = bytes > 0 ? data : "";
    return HUSK_OK;
}

/* A list of numbers of `stride` bytes each, whose low `width` bytes count. */
static husk_status take_low_bytes(hk_pool *pool, const void *numbers, size_t count, size_t stride,
                                  size_t width, hk_stored *tensor) {
    char *data = hk_pool_alloc(pool, count, width);
    if (!data) return hk_failure();
    for (size_t i = 0; i < count; i++) memcpy(data + i * width, (const char *)numbers + i * stride, width);
    return take(tensor, data, count * width);
}

/* Finds `tensor->bytes` of packed elements, which take `width` bytes each or share one. */
static husk_status read_packed(hk_onnx_source *source, const Hk__Onnx__Tensor *message, size_t width,
                               hk_stored *tensor) {
    if (message->data_location == EXTERNAL_LOCATION) return read_external(source, message, tensor);
    if (message->has_raw_data) return take(tensor, message->raw_data.data, message->raw_data.len);
    if (message->data_type == hk_onnx_type(HUSK_F32))
        return take(tensor, message->float_data, message->n_float_data * width);
    if (message->data_type == hk_onnx_type(HUSK_I64))
        return take(tensor, message->int64_data, message->n_int64_data * width);
    if (message->data_type == HK_ONNX_DOUBLE)
        return take(tensor, message->double_data, message->n_double_data * width);
    if (tensor->dtype == HUSK_I64)
        return take_low_bytes(source->pool, message->uint64_data, message->n_uint64_data, sizeof(uint64_t),
                              width, tensor);
    return take_low_bytes(source->pool, message->int32_data, message->n_int32_data, sizeof(int32_t), width,
                          tensor);
}

static husk_status read_carried(hk_onnx_source *source, const Hk__Onnx__Tensor *message,
                                const hk_onnx_carried *carried, hk_stored *tensor) {
    int64_t count = husk_shape_count(tensor->shape);
    hk_stored packed = *tensor;
    packed.bytes = (size_t)hk_ceil_div(count * carried->bits, 8);
    HK_TRY(read_packed(source, message, (size_t)hk_ceil_div(carried->bits, 8), &packed));
    char *data = hk_pool_alloc(source->pool, tensor->bytes, 1);
    if (!data) return hk_failure();
    for (int64_t i = 0; i < count; i++) {
        double value = hk_onnx_carried_element(carried, packed.data, i);
        if (isfinite(value) && fabs(value) > FLT_MAX)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: doubles beyond the range of float");
        hk_scalar scalar = hk_scalar_from_double(value, tensor->dtype);
        hk_scalars_store(data + (size_t)i * husk_dtype_size(tensor->dtype), &scalar, tensor->dtype, 1);
    }
    tensor->data = data;
    return HUSK_OK;
}

husk_status hk_onnx_tensor_read(hk_onnx_source *source, const Hk__Onnx__Tensor *message, hk_stored *tensor) {
    husk_dtype dtype;
    if (!hk_onnx_dtype(message->data_type, &dtype))
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: type %s", hk_onnx_type_name(message->data_type));
    HK_TRY(hk_stored_describe(tensor, dtype, message->n_dims, message->dims));
    const hk_onnx_carried *carried = hk_onnx_carried_type(message->data_type);
    return carried ? read_carried(source, message, carried, tensor)
                   : read_packed(source, message, husk_dtype_size(dtype), tensor);
}
