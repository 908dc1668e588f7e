/* ONNX's words for what Husk has enums for. */
#include "io/onnx/onnx.h"

#include "core/ops/dynamic.h"
#include "core/ops/recurrent.h"
#include "core/ops/scatter.h"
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
    [HUSK_RESIZE_CUBIC] = "cubic",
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

const char *const hk_onnx_scatter_reductions[] = {
    [HK_SCATTER_REPLACE] = "none", [HK_SCATTER_ADD] = "add", [HK_SCATTER_MULTIPLY] = "mul",
    [HK_SCATTER_MAX] = "max",      [HK_SCATTER_MIN] = "min", NULL,
};

const int hk_onnx_gates[][4] = {[HK_CELL_LSTM] = {0, 3, 1, 2}, [HK_CELL_GRU] = {1, 0, 2}};
