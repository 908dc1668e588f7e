#include "io/data/array_file.h"

#include "core/base/dtype.h"
#include "core/base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES 16384
#define CHUNK_CELLS 256

hk_element hk_element_of(husk_dtype dtype) {
    static const char kinds[] = {[HUSK_F32] = 'f', [HUSK_I32] = 'i',  [HUSK_I64] = 'i', [HUSK_U8] = 'u',
                                 [HUSK_I8] = 'i',  [HUSK_BOOL] = 'b', [HUSK_F16] = 'f', [HUSK_BF16] = 'B'};
    return (hk_element){kinds[dtype], (int)husk_dtype_size(dtype), __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__};
}

husk_dtype hk_element_dtype(hk_element element) {
    switch (element.kind) {
    case 'f': return element.bytes == 2 ? HUSK_F16 : HUSK_F32;
    case 'i': return element.bytes == 1 ? HUSK_I8 : element.bytes == 8 ? HUSK_I64 : HUSK_I32;
    case 'u': return element.bytes == 1 ? HUSK_U8 : element.bytes == 2 ? HUSK_I32 : HUSK_I64;
    case 'B': return HUSK_BF16;
    default: return HUSK_BOOL;
    }
}

/* Bool is left out, since a file may hold other bytes than 0 and 1. */
static bool needs_no_conversion(hk_element element, husk_dtype dtype) {
    hk_element native = hk_element_of(dtype);
    return dtype != HUSK_BOOL && element.kind == native.kind && element.bytes == native.bytes &&
           (element.big_endian == native.big_endian || element.bytes == 1);
}

static double float_of_bits(uint64_t bits, hk_element element) {
    if (element.kind == 'B') return hk_bf16_to_float((uint16_t)bits);
    if (element.bytes == 2) return hk_f16_to_float((uint16_t)bits);
    if (element.bytes == 4) {
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)bits};
        return narrow.value;
    }
    return (hk_scalar){.i = (int64_t)bits}.f;
}

/* The element's value; `*whole` tells whether `*integer` holds it exactly. */
static double decode(const uint8_t *at, hk_element element, int64_t *integer, bool *whole) {
    uint64_t bits = element.big_endian ? hk_load_big(at, element.bytes) : hk_load_little(at, element.bytes);
    if (element.kind == 'f' || element.kind == 'B') {
        double value = float_of_bits(bits, element);
        *whole = value >= -0x1p63 && value < 0x1p63 && (double)(int64_t)value == value;
        *integer = *whole ? (int64_t)value : 0;
        return value;
    }
    if (element.kind == 'b') bits = bits != 0;
    uint64_t sign = element.kind == 'i' ? (uint64_t)1 << (8 * element.bytes - 1) % 64 : 0;
    *integer = (int64_t)((bits ^ sign) - sign);
    *whole = sign || *integer >= 0;
    return *whole ? (double)*integer : (double)bits;
}

static bool holds(husk_dtype dtype, double value, int64_t integer, bool whole) {
    switch (dtype) {
    case HUSK_I64: return whole;
    case HUSK_I32: return whole && integer >= INT32_MIN && integer <= INT32_MAX;
    case HUSK_U8: return whole && integer >= 0 && integer <= UINT8_MAX;
    case HUSK_I8: return whole && integer >= INT8_MIN && integer <= INT8_MAX;
    case HUSK_BOOL: return whole && (integer == 0 || integer == 1);
    /* The smallest magnitudes that round to infinity. */
    case HUSK_F16: return !isfinite(value) || fabs(value) < 0x1.ffep15;
    case HUSK_BF16: return !isfinite(value) || fabs(value) < 0x1.ffp127;
    default: return !isfinite(value) || fabs(value) < 0x1.ffffffp127;
    }
}

husk_status hk_elements_convert(const void *from, hk_element element, int64_t count, void *to,
                                husk_dtype dtype) {
    hk_scalar cells[CHUNK_CELLS];
    for (int64_t first = 0; first < count; first += CHUNK_CELLS) {
        int64_t length = hk_min(count - first, CHUNK_CELLS);
        for (int64_t i = 0; i < length; i++) {
            bool whole;
            double value =
                decode((const uint8_t *)from + (first + i) * element.bytes, element, &cells[i].i, &whole);
            if (!holds(dtype, value, cells[i].i, whole))
                return hk_fail(HUSK_ERR_FORMAT, "the value %s does not fit the type %s",
                               hk_number_text(value, 10).chars, husk_dtype_name(dtype));
            if (hk_is_float(dtype)) cells[i].f = value;
        }
        hk_scalars_store((char *)to + (size_t)first * husk_dtype_size(dtype), cells, dtype, length);
    }
    return HUSK_OK;
}

husk_status hk_array_file_size(const hk_array_file *stored, const char *path, uint64_t *size) {
    if (hk_shape_check(stored->shape) != HUSK_OK)
        return hk_fail(HUSK_ERR_FORMAT, "%s: its header claims the impossible shape %s", path,
                       hk_shape_text(stored->shape).chars);
    *size = stored->offset + (uint64_t)husk_shape_count(stored->shape) * (uint64_t)stored->element.bytes;
    return HUSK_OK;
}

husk_status hk_array_file_check(const hk_array_file *stored) {
    uint64_t size;
    HK_TRY(hk_array_file_size(stored, stored->input.path, &size));
    if (size == stored->input.size) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: is %s: the shape %s in its header needs %llu bytes, but it has %llu",
                   stored->input.path, size > stored->input.size ? "cut off" : "too long",
                   hk_shape_text(stored->shape).chars, (unsigned long long)size,
                   (unsigned long long)stored->input.size);
}

husk_status hk_array_file_read(const hk_array_file *stored, int64_t first, int64_t count, void *to,
                               husk_dtype dtype) {
    int64_t bytes = stored->element.bytes;
    uint64_t offset = stored->offset + (uint64_t)(first * bytes);
    if (needs_no_conversion(stored->element, dtype))
        return hk_input_read(&stored->input, offset, to, (size_t)(count * bytes));

    uint8_t chunk[CHUNK_BYTES];
    for (int64_t done = 0; done < count; done += CHUNK_BYTES / bytes) {
        int64_t length = hk_min(count - done, CHUNK_BYTES / bytes);
        HK_TRY(hk_input_read(&stored->input, offset + (uint64_t)(done * bytes), chunk,
                             (size_t)(length * bytes)));
        void *part = (char *)to + (size_t)done * husk_dtype_size(dtype);
        if (hk_elements_convert(chunk, stored->element, length, part, dtype) != HUSK_OK) {
            hk_add_context("%s", stored->input.path);
            return HUSK_ERR_FORMAT;
        }
    }
    return HUSK_OK;
}

/* Steps through a column-major array and puts each element in its row-major place. */
static husk_status read_transposed(const hk_array_file *stored, char *to, husk_dtype dtype) {
    husk_shape shape = stored->shape;
    hk_layout layout = hk_layout_dense(shape, hk_order_row_major());
    int64_t size = (int64_t)husk_dtype_size(dtype), count = husk_shape_count(shape);
    int64_t index[HUSK_MAX_RANK] = {0}, place = 0;
    char chunk[CHUNK_BYTES];
    for (int64_t first = 0; first < count; first += CHUNK_BYTES / size) {
        int64_t length = hk_min(count - first, CHUNK_BYTES / size);
        HK_TRY(hk_array_file_read(stored, first, length, chunk, dtype));
        for (int64_t i = 0; i < length; i++) {
            memcpy(to + place * size, chunk + i * size, (size_t)size);
            for (int axis = 0; axis < shape.rank; axis++) {
                place += layout.strides[axis];
                if (++index[axis] < shape.dims[axis]) break;
                place -= index[axis] * layout.strides[axis];
                index[axis] = 0;
            }
        }
    }
    return HUSK_OK;
}

husk_status hk_refuse_strings(const hk_array_file *stored) {
    if (!hk_holds_strings(stored)) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: holds strings; save floats, integers or bools",
                   stored->input.path);
}

void *hk_array_file_load(const hk_array_file *stored, husk_dtype dtype) {
    if (hk_refuse_strings(stored) != HUSK_OK) return NULL;
    int64_t count = husk_shape_count(stored->shape);
    void *data = hk_alloc((size_t)count, husk_dtype_size(dtype));
    if (!data) return NULL;
    husk_status status = stored->column_major ? read_transposed(stored, data, dtype)
                                              : hk_array_file_read(stored, 0, count, data, dtype);
    if (status == HUSK_OK) return data;
    free(data);
    return NULL;
}
