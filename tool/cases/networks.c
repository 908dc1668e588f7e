/* Layers as networks use them, at widths that reach the tuned kernels and their fusions. */
#include "husk/layers.h"
#include "husk/math.h"
#include "tool/cases/cases.h"

/* Winograd's transforms, which a CPU takes at these sizes, cost a digit. */
#define WINOGRAD_TOLERANCE 5e-5

static husk_shape images(case_graph *c) {
    int64_t channels = case_size(c, 2, 24, 0);
    int64_t height = 3 + case_size(c, 1, 9, 0), width = 3 + case_size(c, 2, 13, 0);
    return HUSK_SHAPE(2, channels, height, width);
}

static husk_tensor *small_integers(case_graph *c, husk_shape shape) {
    return husk_floor(case_values(c, HUSK_F32, shape, -4, 5));
}

/* Every precision multiplies and sums small integers exactly. */
static void convolution_passes(case_graph *c) {
    husk_shape shape = images(c);
    husk_tensor *x = small_integers(c, shape);
    husk_tensor *weight = small_integers(c, HUSK_SHAPE(shape.dims[1], shape.dims[1], 3, 3));
    husk_tensor *y = husk_conv(x, weight, &(husk_conv_opts){.padding = {1, 1}});
    husk_tensor *weighted = husk_mul(y, small_integers(c, shape));
    case_output(c, y);
    case_output(c, husk_grad(weighted, x, HUSK_MODE_EVAL));
    case_output(c, husk_grad(weighted, weight, HUSK_MODE_EVAL));
}

static void separable_block(case_graph *c) {
    husk_shape shape = images(c);
    husk_norm_opts plain = {.no_affine = true};
    husk_tensor *x = husk_conv2d(
        case_input(c, shape),
        &(husk_conv2d_opts){.kernel = {3, 3}, .padding = {1, 1}, .depthwise = true, .no_bias = true});
    x = husk_conv2d(husk_batch_norm(x, &plain),
                    &(husk_conv2d_opts){.filters = shape.dims[1] + 1, .kernel = {1, 1}, .no_bias = true});
    case_output(c, husk_batch_norm(x, &plain));
}

const op_case network_cases[] = {
    {"conv_passes", convolution_passes, NULL, CASE_ESSENTIAL | CASE_NO_GRADIENT, WINOGRAD_TOLERANCE},
    {"conv_passes_tf32", convolution_passes, NULL, CASE_ESSENTIAL | CASE_NO_GRADIENT | CASE_TF32,
     WINOGRAD_TOLERANCE},
    {"conv_passes_bf16", convolution_passes, NULL, CASE_ESSENTIAL | CASE_NO_GRADIENT | CASE_BF16,
     WINOGRAD_TOLERANCE},
    {"separable_block", separable_block, NULL, CASE_ESSENTIAL | CASE_TRAINS, 0},
    {0},
};
