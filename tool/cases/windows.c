/* Ops over a sliding window: convolution, pooling, im2col and resizing. */
#include "husk/layers.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "tool/cases/cases.h"

/* [n, channels, h, w], or a sequence, large enough for every window below. */
static husk_tensor *spatial_input(case_graph *c, int rank, int64_t channels) {
    int64_t dims[4] = {case_size(c, 2, 3, 64), channels};
    dims[2] = 5 + case_size(c, 1, 4, 59);
    dims[3] = 5 + case_size(c, 2, 7, 59);
    return case_input(c, husk_shape_of(rank, dims));
}

/* --- Convolution --------------------------------------------------------------------------------------- */

typedef struct conv_detail {
    bool sequence, transposed;
    husk_conv2d_opts opts;
} conv_detail;

static void convolution(case_graph *c) {
    const conv_detail *detail = c->detail;
    husk_conv2d_opts opts = detail->opts;
    int64_t groups = opts.groups ? opts.groups : 1, channels = groups * case_size(c, 2, 5, 64);
    opts.filters = opts.depthwise ? channels * opts.filters : groups * case_size(c, 3, 9, 64);
    husk_tensor *x = spatial_input(c, detail->sequence ? 3 : 4, channels);
    if (detail->transposed)
        case_output(c, detail->sequence ? husk_conv_transpose1d(x, &opts) : husk_conv_transpose2d(x, &opts));
    else
        case_output(c, detail->sequence ? husk_conv1d(x, &opts) : husk_conv2d(x, &opts));
}

/* The result is larger than the inputs reach, and so ends in zeros. */
static void conv_transpose_to_size(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(2, 2, 3, 3)), *weight = case_input(c, HUSK_SHAPE(2, 3, 3, 3));
    case_output(c,
                husk_conv_transpose(x, weight, &(husk_conv_opts){.stride = {2, 3}, .output_size = {11, 6}}));
}

static void conv_second_order(case_graph *c) {
    husk_tensor *x = spatial_input(c, 4, 2), *weight = case_input(c, HUSK_SHAPE(3, 2, 3, 2));
    husk_tensor *y =
        husk_square(husk_conv(x, weight, &(husk_conv_opts){.stride = {2, 1}, .padding = {1, 0}}));
    case_output(c, husk_grad(y, x, HUSK_MODE_EVAL));
    case_output(c, husk_grad(y, weight, HUSK_MODE_EVAL));
}

#define CONV(name, flags, ...)                                                                               \
    { name, convolution, &(const conv_detail){__VA_ARGS__}, flags, 0 }

/* --- Pooling ------------------------------------------------------------------------------------------- */

typedef enum pool_kind { MAX, AVERAGE, STOCHASTIC, INDICES } pool_kind;

typedef struct pool_detail {
    pool_kind kind;
    int64_t channels; /* the usual number */
    husk_pool2d_opts opts;
} pool_detail;

static void pooling(case_graph *c) {
    const pool_detail *detail = c->detail;
    const husk_pool2d_opts *opts = &detail->opts;
    bool sequence = opts->kernel[1] == 0;
    husk_tensor *x = spatial_input(c, sequence ? 3 : 4, case_size(c, 3, detail->channels, 64));
    switch (detail->kind) {
    case MAX: case_output(c, sequence ? husk_max_pool1d(x, opts) : husk_max_pool2d(x, opts)); break;
    case AVERAGE: case_output(c, sequence ? husk_avg_pool1d(x, opts) : husk_avg_pool2d(x, opts)); break;
    case STOCHASTIC: case_output(c, husk_stochastic_pool2d(x, opts)); break;
    case INDICES: case_output(c, husk_max_pool_indices(husk_relu(x), opts)); break; /* many ties */
    }
}

#define POOL(name, flags, kind, channels, ...)                                                               \
    { name, pooling, &(const pool_detail){kind, channels, {__VA_ARGS__}}, flags, 0 }

/* Plans move the bias and the ReLU behind the pooling, and fuse them and the flattening into it. */
static void pool_after_bias_and_relu(case_graph *c) {
    int64_t channels = case_size(c, 3, 20, 64);
    husk_tensor *x = spatial_input(c, 4, channels);
    x = husk_relu(husk_add_bias(x, case_input(c, HUSK_SHAPE(channels))));
    case_output(c, husk_flatten(husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}})));
}

/* More taps than a byte can number. */
static void pool_large_window(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(1, case_size(c, 1, 4, 4), 18, 19));
    case_output(c, husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {17, 18}, .stride = {1, 1}}));
}

/* Large enough for the sizes to be compiled into the kernels. */
static void pool_with_constant_sizes(case_graph *c) {
    int64_t side = 4 + case_size(c, 1, 33, 108);
    husk_tensor *x = case_input(c, HUSK_SHAPE(case_size(c, 1, 5, 8), case_size(c, 2, 20, 64), side, side));
    case_output(
        c, husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}));
}

static void pool_second_order(case_graph *c) {
    husk_pool2d_opts opts = {.kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 1}};
    husk_tensor *x = spatial_input(c, 4, case_size(c, 2, 8, 8));
    husk_tensor *y = husk_max_pool2d(x, &opts);
    case_output(c, husk_grad(husk_mul(y, husk_avg_pool2d(x, &opts)), x, HUSK_MODE_EVAL));
}

static void global_pools(case_graph *c) {
    husk_tensor *x = spatial_input(c, 4, case_size(c, 3, 10, 64));
    case_output(c, husk_global_avg_pool(x));
    case_output(c, husk_global_max_pool(x));
}

/* --- im2col and resizing ------------------------------------------------------------------------------- */

static void columns_and_back(case_graph *c) {
    husk_tensor *x = spatial_input(c, 4, case_size(c, 2, 3, 8)), *columns = husk_im2col(x, c->detail);
    husk_shape shape = husk_tensor_shape(x);
    case_output(c, columns);
    case_output(c, husk_col2im(husk_tanh(columns), shape.dims[2], shape.dims[3], c->detail));
}

#define COLUMNS(name, flags, ...)                                                                            \
    { name, columns_and_back, &(const husk_im2col_opts){__VA_ARGS__}, flags, 0 }

static void resizing(case_graph *c) {
    const husk_resize_opts *opts = c->detail;
    int rank = opts->size[1] != 0 || opts->scale[1] != 0 ? 4 : 3;
    case_output(c, husk_resize(spatial_input(c, rank, case_size(c, 2, 12, 16)), opts));
}

#define RESIZE(name, flags, ...)                                                                             \
    { name, resizing, &(const husk_resize_opts){__VA_ARGS__}, flags, 0 }
#define LINEAR(rule) .method = HUSK_RESIZE_LINEAR, .coordinates = HUSK_COORDINATES_##rule
#define WIDE CASE_WIDE_ONLY

const op_case window_cases[] = {
    CONV("conv", WIDE, .opts = {.kernel = {3, 3}}),
    CONV("conv_pointwise", WIDE, .opts = {.kernel = {1, 1}, .no_bias = true}),
    CONV("conv_strided", WIDE, .opts = {.kernel = {3, 2}, .stride = {2, 3}, .padding = {1, 2}}),
    CONV("conv_same", WIDE, .opts = {.kernel = {4, 3}, .stride = {1, 2}, .pad = HUSK_PAD_SAME}),
    CONV("conv_same_lower", WIDE, .opts = {.kernel = {2, 4}, .pad = HUSK_PAD_SAME_LOWER}),
    CONV("conv_every_option", CASE_ESSENTIAL,
         .opts = {.kernel = {3, 2},
                  .stride = {1, 2},
                  .dilation = {2, 3},
                  .pad_before = {0, 4},
                  .pad_after = {2, 1},
                  .groups = 2}),
    CONV("conv_depthwise", WIDE,
         .opts = {.filters = 1, .kernel = {3, 3}, .padding = {1, 1}, .depthwise = true}),
    CONV("conv_depthwise_doubled", WIDE, .opts = {.filters = 2, .kernel = {2, 3}, .depthwise = true}),
    CONV("conv_1d", WIDE, .sequence = true,
         .opts = {.kernel = {3}, .stride = {2}, .dilation = {2}, .padding = {1}}),
    CONV("conv_transpose", 0, .transposed = true,
         .opts = {.kernel = {4, 3}, .stride = {2, 2}, .padding = {1, 1}, .output_padding = {0, 1}}),
    CONV("conv_transpose_grouped", WIDE, .transposed = true,
         .opts = {.kernel = {2, 3},
                  .dilation = {3, 2},
                  .pad_after = {1, 2},
                  .output_padding = {2, 0},
                  .groups = 2}),
    CONV("conv_transpose_same", WIDE, .transposed = true,
         .opts = {.kernel = {3, 1}, .stride = {2, 2}, .pad = HUSK_PAD_SAME}),
    CONV("conv_transpose_1d", WIDE, .sequence = true, .transposed = true,
         .opts = {.kernel = {3}, .stride = {2}}),
    {"conv_transpose_to_size", conv_transpose_to_size, NULL, WIDE, 0},
    {"conv_second_order", conv_second_order, NULL, WIDE, 0},

    POOL("max_pool", WIDE | CASE_TIMED, MAX, 32, .kernel = {2, 2}),
    POOL("max_pool_overlapping", 0, MAX, 19, .kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
         .ceil_mode = true),
    POOL("max_pool_dilated", WIDE, MAX, 6, .kernel = {2, 3}, .stride = {3, 1}, .dilation = {3, 2},
         .pad_before = {2, 0}, .pad_after = {0, 3}),
    POOL("max_pool_same", WIDE, MAX, 1, .kernel = {2, 4}, .stride = {1, 2}, .pad = HUSK_PAD_SAME_LOWER),
    POOL("max_pool_1d", WIDE, MAX, 8, .kernel = {3}, .stride = {2}, .padding = {1}),
    POOL("max_pool_indices", CASE_NO_GRADIENT, INDICES, 4, .kernel = {3, 2}, .stride = {1, 2},
         .dilation = {1, 2}, .padding = {1, 1}),
    {"max_pool_after_relu", pool_after_bias_and_relu, NULL, CASE_ESSENTIAL, 0},
    {"max_pool_large_window", pool_large_window, NULL, WIDE, 0},
    POOL("avg_pool", WIDE | CASE_TIMED, AVERAGE, 16, .kernel = {2, 2}),
    POOL("avg_pool_padded", WIDE, AVERAGE, 3, .kernel = {3, 4}, .stride = {2, 3}, .padding = {1, 2},
         .ceil_mode = true),
    POOL("avg_pool_without_padding", 0, AVERAGE, 10, .kernel = {3, 3}, .stride = {2, 1}, .dilation = {1, 2},
         .padding = {1, 2}, .ceil_mode = true, .exclude_padding = true),
    POOL("avg_pool_1d", WIDE, AVERAGE, 5, .kernel = {4}, .stride = {1}, .pad = HUSK_PAD_SAME),
    POOL("stochastic_pool", CASE_TRAINS, STOCHASTIC, 12, .kernel = {3, 2}, .stride = {2, 2},
         .padding = {1, 1}, .ceil_mode = true),
    POOL("stochastic_pool_evaluating", WIDE, STOCHASTIC, 12, .kernel = {3, 2}, .stride = {2, 2},
         .padding = {1, 1}, .ceil_mode = true),
    {"max_pool_constant_sizes", pool_with_constant_sizes, NULL, 0, 0},
    {"pool_second_order", pool_second_order, NULL, WIDE, 0},
    {"global_pools", global_pools, NULL, WIDE, 0},

    COLUMNS("im2col", 0, .kernel = {3, 2}, .stride = {2, 1}, .dilation = {1, 3}, .padding = {1, 2}),
    COLUMNS("im2col_same", WIDE, .kernel = {2, 4}, .stride = {3, 2}, .pad = HUSK_PAD_SAME),

    RESIZE("resize_nearest", WIDE | CASE_TIMED, .scale = {2, 2}),
    RESIZE("resize_nearest_rounded", WIDE, .size = {4, 17}, .coordinates = HUSK_COORDINATES_HALF_PIXEL,
           .nearest = HUSK_NEAREST_HALF_DOWN),
    RESIZE("resize_linear", 0, .scale = {2.5, 0.6}, LINEAR(DEFAULT)),
    RESIZE("resize_corners", WIDE, .size = {11, 3}, LINEAR(ALIGN_CORNERS)),
    RESIZE("resize_corners_scaled", WIDE, .scale = {1.3, 0.7}, LINEAR(ALIGN_CORNERS_SCALED)),
    RESIZE("resize_symmetric", WIDE, .scale = {1.3, 0.7}, LINEAR(HALF_PIXEL_SYMMETRIC)),
    RESIZE("resize_cubic", WIDE, .scale = {1.7, 0.6}, .method = HUSK_RESIZE_CUBIC),
    RESIZE("resize_antialiased", WIDE, .scale = {0.4, 0.5}, .method = HUSK_RESIZE_LINEAR, .antialias = true),
    RESIZE("resize_to_one_row", WIDE, .size = {1, 9}, LINEAR(PYTORCH_HALF_PIXEL)),
    RESIZE("resize_1d", WIDE, .scale = {3}, LINEAR(ASYMMETRIC)),
    {0}};
