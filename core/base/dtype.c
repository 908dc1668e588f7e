#include "core/base/dtype.h"

#include <math.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/base/shape.h"

static const struct {
    const char *name;
    size_t unit_size;
    int64_t block_bytes;
} dtypes[] = {
    [HUSK_F32] = {"f32", 4, 0},    [HUSK_I32] = {"i32", 4, 0},   [HUSK_I64] = {"i64", 8, 0},
    [HUSK_U8] = {"u8", 1, 0},      [HUSK_I8] = {"i8", 1, 0},     [HUSK_BOOL] = {"bool", 1, 0},
    [HUSK_F16] = {"f16", 2, 0},    [HUSK_BF16] = {"bf16", 2, 0}, [HUSK_Q8_0] = {"q8_0", 1, 34},
    [HUSK_Q4_0] = {"q4_0", 1, 18},
};

size_t hk_unit_size(husk_dtype dtype) {
    return (unsigned)dtype < (unsigned)HK_COUNT(dtypes) ? dtypes[dtype].unit_size : 0;
}

size_t husk_dtype_size(husk_dtype dtype) {
    return hk_is_quantized(dtype) ? 0 : hk_unit_size(dtype);
}

const char *husk_dtype_name(husk_dtype dtype) {
    return hk_unit_size(dtype) ? dtypes[dtype].name : "?";
}

static bool has_whole_blocks(husk_shape shape) {
    return shape.rank > 0 && shape.dims[shape.rank - 1] >= 0 &&
           shape.dims[shape.rank - 1] % HK_BLOCK_ELEMENTS == 0;
}

int64_t hk_unit_count(husk_dtype dtype, husk_shape shape) {
    int64_t count = husk_shape_count(shape);
    if (count < 0 || count > HK_MAX_ELEMENTS) return 0;
    if (!hk_is_quantized(dtype)) return count;
    return has_whole_blocks(shape) ? count / HK_BLOCK_ELEMENTS * dtypes[dtype].block_bytes : 0;
}

size_t husk_bytes_of(husk_dtype dtype, husk_shape shape) {
    return (size_t)hk_unit_count(dtype, shape) * hk_unit_size(dtype);
}

husk_status hk_type_check(husk_dtype dtype, husk_shape shape) {
    if (hk_unit_size(dtype) == 0) return hk_fail(HUSK_ERR_ARGUMENT, "there is no type %d", (int)dtype);
    HK_TRY(hk_shape_check(shape));
    if (!hk_is_quantized(dtype) || has_whole_blocks(shape)) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "the rows of %s must be whole blocks of %d, and those of %s are not",
                   husk_dtype_name(dtype), HK_BLOCK_ELEMENTS, hk_shape_text(shape).chars);
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
    return (bits + (1u << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

uint16_t hk_f16_from_float(float value) {
    uint32_t sign = (bits_of(value) >> 16) & 0x8000;
    float magnitude = fabsf(value);
    if (isnan(value)) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    if (magnitude < 0x1p-14f) return (uint16_t)(sign | (uint32_t)nearbyintf(magnitude * 0x1p24f));
    return (uint16_t)(sign | shift_to_nearest_even(bits_of(magnitude) - ((127u - 15u) << 23), 13));
}

float hk_f16_to_float(uint16_t bits) {
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    float magnitude;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else
        magnitude = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : (float)fraction * 0x1p-24f;
    return bits & 0x8000 ? -magnitude : magnitude;
}

uint16_t hk_bf16_from_float(float value) {
    return (uint16_t)(isnan(value) ? (bits_of(value) >> 16) | 0x40
                                   : shift_to_nearest_even(bits_of(value), 16));
}

float hk_bf16_to_float(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

typedef union element {
    float f32;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t half;
} element;

static hk_scalar widen(element value, husk_dtype dtype) {
    switch (dtype) {
    case HUSK_F32: return (hk_scalar){.f = value.f32};
    case HUSK_F16: return (hk_scalar){.f = hk_f16_to_float(value.half)};
    case HUSK_BF16: return (hk_scalar){.f = hk_bf16_to_float(value.half)};
    case HUSK_I32: return (hk_scalar){.i = value.i32};
    case HUSK_Q8_0:
    case HUSK_Q4_0:
    case HUSK_U8: return (hk_scalar){.i = value.u8};
    case HUSK_I8: return (hk_scalar){.i = value.u8 < 128 ? value.u8 : value.u8 - 256};
    case HUSK_BOOL: return (hk_scalar){.i = value.u8 != 0};
    default: return (hk_scalar){.i = value.i64};
    }
}

static element narrow(hk_scalar scalar, husk_dtype dtype) {
    switch (dtype) {
    case HUSK_F32: return (element){.f32 = (float)scalar.f};
    case HUSK_F16: return (element){.half = hk_f16_from_float((float)scalar.f)};
    case HUSK_BF16: return (element){.half = hk_bf16_from_float((float)scalar.f)};
    case HUSK_I32: return (element){.i32 = (int32_t)(uint32_t)scalar.i};
    case HUSK_Q8_0:
    case HUSK_Q4_0:
    case HUSK_U8:
    case HUSK_I8: return (element){.u8 = (uint8_t)scalar.i};
    case HUSK_BOOL: return (element){.u8 = scalar.i != 0};
    default: return (element){.i64 = scalar.i};
    }
}

void hk_scalars_load(hk_scalar *scalars, const void *data, husk_dtype dtype, int64_t count) {
    size_t size = hk_unit_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        element value = {.i64 = 0};
        memcpy(&value, (const char *)data + (size_t)i * size, size);
        scalars[i] = widen(value, dtype);
    }
}

void hk_scalars_store(void *data, const hk_scalar *scalars, husk_dtype dtype, int64_t count) {
    size_t size = hk_unit_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        element value = narrow(scalars[i], dtype);
        memcpy((char *)data + (size_t)i * size, &value, size);
    }
}

void hk_scalars_round(hk_scalar *scalars, husk_dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++) scalars[i] = widen(narrow(scalars[i], dtype), dtype);
}

hk_scalar hk_scalar_from_double(double value, husk_dtype dtype) {
    if (hk_is_float(dtype)) return (hk_scalar){.f = value};
    if (dtype == HUSK_BOOL) return (hk_scalar){.i = value != 0};
    if (isnan(value)) return (hk_scalar){.i = 0};
    if (fabs(value) >= 0x1p63) return (hk_scalar){.i = value < 0 ? INT64_MIN : INT64_MAX};
    return (hk_scalar){.i = (int64_t)value};
}

double hk_typical_size(const hk_scalar *scalars, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(scalars[i].f)) sum += scalars[i].f * scalars[i].f / (double)count;
    return sqrt(sum);
}
