/* ONNX's numbers and words for what Husk has enums for. */
#include "io/onnx/onnx.h"

#include "core/ops/dynamic.h"
#include "husk/nn.h"
#include "husk/shape.h"

const char *const hk_onnx_borders[] = {
    [HUSK_BORDER_CONSTANT] = "constant",
    [HUSK_BORDER_REFLECT] = "reflect",
    [HUSK_BORDER_EDGE] = "edge",
    [HUSK_BORDER_WRAP] = "wrap",
    NULL,
};

const char *const hk_onnx_resize_methods[] = {
    [HUSK_RESIZE_NEAREST] = "nearest",
    [HUSK_RESIZE_LINEAR] = "linear",
    NULL,
};

const char *const hk_onnx_resize_coordinates[] = {
    [HUSK_COORDINATES_DEFAULT] = "",
    [HUSK_COORDINATES_ASYMMETRIC] = "asymmetric",
    [HUSK_COORDINATES_HALF_PIXEL] = "half_pixel",
    [HUSK_COORDINATES_ALIGN_CORNERS] = "align_corners",
    [HUSK_COORDINATES_ALIGN_CORNERS_SCALED] = "",
    [HUSK_COORDINATES_HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
    [HUSK_COORDINATES_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
    NULL,
};

const char *const hk_onnx_resize_roundings[] = {
    [HUSK_NEAREST_FLOOR] = "floor",
    [HUSK_NEAREST_CEIL] = "ceil",
    [HUSK_NEAREST_HALF_DOWN] = "round_prefer_floor",
    [HUSK_NEAREST_HALF_UP] = "round_prefer_ceil",
    NULL,
};

const char *const hk_onnx_resize_aspects[] = {
    [HK_ASPECT_STRETCH] = "stretch",
    [HK_ASPECT_NOT_LARGER] = "not_larger",
    [HK_ASPECT_NOT_SMALLER] = "not_smaller",
    NULL,
};

static const int32_t onnx_types[] = {[HUSK_F32] = 1, [HUSK_U8] = 2,   [HUSK_I8] = 3,   [HUSK_I32] = 6,
                                     [HUSK_I64] = 7, [HUSK_BOOL] = 9, [HUSK_F16] = 10, [HUSK_BF16] = 16};

bool hk_onnx_dtype(int64_t type, husk_dtype *dtype) {
    for (int i = 0; i < HK_COUNT(onnx_types); i++) {
        *dtype = (husk_dtype)i;
        if (onnx_types[i] == type) return true;
    }
    return false;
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
