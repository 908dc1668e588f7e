#include "io/onnx/types.h"

#include "core/base/memory.h"

#include <math.h>
#include <string.h>

static const hk_onnx_carried carried_types[] = {
    {4, HUSK_I32, 16, 0, .highest = UINT16_MAX},
    {5, HUSK_I32, 16, INT16_MIN, .highest = INT16_MAX},
    {12, HUSK_I64, 32, 0, .highest = UINT32_MAX},
    {21, HUSK_U8, 4, 0, .highest = 15},
    {22, HUSK_I8, 4, -8, .highest = 7},
    {25, HUSK_U8, 2, 0, .highest = 3},
    {26, HUSK_I8, 2, -2, .highest = 1},
    {HK_ONNX_DOUBLE, HUSK_F32, 64, -INFINITY, .highest = INFINITY},
    {17, HUSK_F32, 8, -448, 448, 3, 7, HK_ONNX_LARGEST_IS_NAN},
    {18, HUSK_F32, 8, -240, 240, 3, 8, HK_ONNX_MINUS_ZERO_IS_NAN},
    {19, HUSK_F32, 8, -57344, 57344, 2, 15, HK_ONNX_AS_IEEE},
    {20, HUSK_F32, 8, -57344, 57344, 2, 16, HK_ONNX_MINUS_ZERO_IS_NAN},
    {23, HUSK_F32, 4, -6, 6, 1, 1, HK_ONNX_ALL_FINITE},
};

const hk_onnx_carried *hk_onnx_carried_type(int64_t type) {
    for (int i = 0; i < HK_COUNT(carried_types); i++)
        if (carried_types[i].type == type) return &carried_types[i];
    return NULL;
}

static const int32_t onnx_types[] = {[HUSK_F32] = 1, [HUSK_U8] = 2,   [HUSK_I8] = 3,   [HUSK_I32] = 6,
                                     [HUSK_I64] = 7, [HUSK_BOOL] = 9, [HUSK_F16] = 10, [HUSK_BF16] = 16};

bool hk_onnx_dtype(int64_t type, husk_dtype *dtype) {
    for (int i = 0; i < HK_COUNT(onnx_types); i++) {
        *dtype = (husk_dtype)i;
        if (onnx_types[i] == type) return true;
    }
    const hk_onnx_carried *carried = hk_onnx_carried_type(type);
    if (carried) *dtype = carried->carrier;
    return carried != NULL;
}

int32_t hk_onnx_type(husk_dtype dtype) {
    return onnx_types[dtype];
}

const char *hk_onnx_type_name(int64_t type) {
    static const char *const names[] = {
        "undefined",      "float",    "uint8",        "int8",           "uint16",
        "int16",          "int32",    "int64",        "string",         "bool",
        "float16",        "double",   "uint32",       "uint64",         "complex64",
        "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
        "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
        "uint2",          "int2"};
    return type >= 0 && type < HK_COUNT(names) ? names[type] : "unknown";
}

static double small_float(const hk_onnx_carried *format, uint64_t bits) {
    uint64_t sign_bit = (uint64_t)1 << (format->bits - 1), one = (uint64_t)1 << format->mantissa_bits;
    if (format->specials == HK_ONNX_MINUS_ZERO_IS_NAN && bits == sign_bit) return NAN;
    int exponent = (int)(bits % sign_bit / one);
    double magnitude = ldexp((double)(bits % one + (exponent ? one : 0)),
                             (exponent ? exponent : 1) - format->exponent_bias - format->mantissa_bits);
    if (magnitude > format->highest)
        magnitude = format->specials == HK_ONNX_AS_IEEE && bits % one == 0 ? INFINITY : NAN;
    return bits & sign_bit ? -magnitude : magnitude;
}

double hk_onnx_carried_element(const hk_onnx_carried *carried, const void *packed, int64_t index) {
    int64_t first_bit = index * carried->bits;
    union {
        uint64_t bits;
        double real;
    } element = {0};
    memcpy(&element, (const char *)packed + first_bit / 8, (size_t)hk_ceil_div(carried->bits, 8));
    if (carried->type == HK_ONNX_DOUBLE) return element.real;
    uint64_t range = (uint64_t)1 << carried->bits, bits = (element.bits >> first_bit % 8) % range;
    if (carried->mantissa_bits) return small_float(carried, bits);
    return (double)bits > carried->highest ? (double)bits - (double)range : (double)bits;
}
