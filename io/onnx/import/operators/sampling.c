/* Operators that read images at computed positions. They come down to gathers, and so have gradients. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/leaf.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#define MAX_SAMPLES 64
#define MAX_TAPS 4
#define MAX_SPATIAL_AXES 3

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

/* Along one axis: the whole positions that a sample is blended from, and their weights. */
typedef struct taps {
    int count;
    husk_tensor *positions[MAX_TAPS], *weights[MAX_TAPS];
} taps;

static husk_tensor *one_minus(husk_tensor *x) {
    return husk_sub(husk_scalar(x, 1), x);
}

static husk_tensor *size_of(husk_tensor *x, int axis) {
    return husk_cast(husk_axis_size(x, axis), HUSK_F32);
}

/* NaN becomes 0, so that it makes no index. */
static husk_tensor *inside(husk_tensor *position, husk_tensor *size) {
    husk_tensor *zero = husk_scalar(position, 0);
    return husk_minimum(husk_where(husk_gt(position, zero), position, zero), hk_onnx_plus(size, -1));
}

/* --- GridSample ---------------------------------------------------------------------------------------- */

static husk_tensor *reflected(husk_tensor *position, husk_tensor *size, bool aligns_corners) {
    double low = aligns_corners ? 0 : -0.5;
    husk_tensor *span = aligns_corners ? husk_maximum(hk_onnx_plus(size, -1), husk_scalar(size, 1)) : size,
                *period = hk_onnx_scaled(span, 2);
    husk_tensor *from_low = hk_onnx_plus(position, -low);
    husk_tensor *phase = husk_sub(from_low, husk_mul(husk_floor(husk_div(from_low, period)), period));
    return hk_onnx_plus(husk_sub(span, husk_abs(husk_sub(phase, span))), low);
}

/* Keys's filter with a = -0.75, for a tap that is less than 1 away, and for one that is further. */
static husk_tensor *cubic_weight(husk_tensor *distance, bool is_near) {
    if (is_near)
        return hk_onnx_plus(
            husk_mul(hk_onnx_plus(hk_onnx_scaled(distance, 1.25), -2.25), husk_square(distance)), 1);
    return hk_onnx_scaled(husk_mul(hk_onnx_plus(distance, -1), husk_square(hk_onnx_plus(distance, -2))),
                          -0.75);
}

static taps taps_at(husk_tensor *coordinate, husk_tensor *size, int mode, int padding, bool aligns_corners) {
    husk_tensor *position =
        husk_mul(hk_onnx_plus(coordinate, 1), aligns_corners ? hk_onnx_plus(size, -1) : size);
    position = hk_onnx_scaled(aligns_corners ? position : hk_onnx_plus(position, -1), 0.5);
    if (mode != CUBIC && padding == REFLECTION) position = reflected(position, size, aligns_corners);
    husk_tensor *whole = (mode == NEAREST ? husk_round : husk_floor)(position),
                *fraction = husk_sub(position, whole);
    taps t = {.count = mode == NEAREST ? 1 : mode == LINEAR ? 2 : 4};
    for (int i = 0; i < t.count; i++) {
        int offset = i - (mode == CUBIC);
        husk_tensor *tap = hk_onnx_plus(whole, offset);
        husk_tensor *distance =
            offset > 0 ? husk_sub(husk_scalar(fraction, offset), fraction) : hk_onnx_plus(fraction, -offset);
        t.weights[i] = mode == NEAREST  ? husk_scalar(tap, 1)
                       : mode == LINEAR ? one_minus(distance)
                                        : cubic_weight(distance, i == 1 || i == 2);
        if (mode == CUBIC && padding == REFLECTION) tap = husk_round(reflected(tap, size, aligns_corners));
        husk_tensor *kept = inside(tap, size);
        if (padding == ZEROS)
            t.weights[i] = husk_where(husk_eq(kept, tap), t.weights[i], husk_scalar(tap, 0));
        t.positions[i] = husk_cast(kept, HUSK_I64);
    }
    return t;
}

/* Blends pixels of x [n, c, ...] into [the shape of the taps, c]. `images` broadcasts against the taps. */
static husk_tensor *blend(husk_tensor *x, husk_tensor *images, const taps *along) {
    int axes = x->shape.rank - 2, combinations = 1;
    husk_axes channels_last = {.count = axes + 2};
    for (int axis = 0; axis < axes; axis++) {
        channels_last.axes[1 + axis] = 2 + axis;
        combinations *= along[axis].count;
    }
    channels_last.axes[axes + 1] = 1;
    husk_tensor *pixels = hk_onnx_as_matrix(husk_permute(husk_cast(x, HUSK_F32), channels_last), axes + 1),
                *sum = NULL;
    for (int combination = 0; combination < combinations; combination++) {
        husk_tensor *pixel = images, *weight = NULL;
        for (int axis = 0, rest = combination; axis < axes; rest /= along[axis++].count) {
            int tap = rest % along[axis].count;
            pixel = husk_add(husk_mul(pixel, husk_axis_size(x, 2 + axis)), along[axis].positions[tap]);
            weight = axis ? husk_mul(weight, along[axis].weights[tap]) : along[axis].weights[tap];
        }
        husk_tensor *term = husk_gather_rows(pixels, pixel);
        term = husk_mul(term, husk_unsqueeze(weight, HUSK_AXES(-1)));
        sum = combination ? husk_add(sum, term) : term;
    }
    return sum;
}

static husk_tensor *channels_first(husk_tensor *y, const husk_tensor *x) {
    husk_axes order = {.count = x->shape.rank, .axes = {0, x->shape.rank - 1}};
    for (int axis = 2; axis < order.count; axis++) order.axes[axis] = axis - 1;
    return husk_cast(husk_permute(y, order), x->dtype);
}

static husk_tensor *build_grid_sample(hk_onnx_node *node) {
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "", "bicubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    husk_tensor *x = node->inputs[0], *grid = node->inputs[1];
    int axes = x->shape.rank - 2;
    if (axes < 1 || axes > MAX_SPATIAL_AXES || grid->shape.rank != x->shape.rank ||
        !hk_dims_agree(grid->shape.dims[axes + 1], axes))
        return hk_onnx_fail(node, "needs one to three spatial axes, and a grid with a coordinate for each");
    int mode = hk_onnx_choice(node, "mode", modes, LINEAR) % 3,
        padding = hk_onnx_choice(node, "padding_mode", paddings, ZEROS);
    taps along[MAX_SPATIAL_AXES];
    for (int axis = 0; axis < axes; axis++) {
        husk_tensor *coordinate = hk_onnx_select(husk_cast(grid, HUSK_F32), axes + 1, axes - 1 - axis);
        along[axis] = taps_at(coordinate, size_of(x, 2 + axis), mode, padding,
                              hk_onnx_int(node, "align_corners", 0) != 0);
    }
    return channels_first(blend(x, hk_onnx_along(hk_onnx_positions(node, x, 0), 0, axes + 1), along), x);
}

/* --- RoiAlign ------------------------------------------------------------------------------------------ */

typedef struct bins {
    int64_t count, samples;            /* for each bin; 0 samples means one for each pixel */
    husk_tensor *start, *width, *size; /* [regions, 1, 1], but for the size of the images */
} bins;

static bins bins_along(hk_onnx_node *node, int axis) {
    static const char *const modes[] = {"output_half_pixel", "half_pixel", NULL};
    bool half_pixel = hk_onnx_choice(node, "coordinate_transformation_mode", modes, node->opset >= 16);
    husk_tensor *corners =
        hk_onnx_scaled(husk_cast(node->inputs[1], HUSK_F32), hk_onnx_float(node, "spatial_scale", 1));
    corners = husk_unsqueeze(hk_onnx_plus(corners, half_pixel ? -0.5 : 0), HUSK_AXES(1, 2));
    bins b = {.count = hk_onnx_int(node, axis ? "output_width" : "output_height", 1),
              .samples = hk_onnx_int(node, "sampling_ratio", 0),
              .start = hk_onnx_select(corners, 3, 1 - axis),
              .size = size_of(node->inputs[0], 2 + axis)};
    husk_tensor *extent = husk_sub(hk_onnx_select(corners, 3, 3 - axis), b.start);
    if (!half_pixel) extent = husk_maximum(extent, husk_scalar(extent, 1));
    b.width = husk_div(extent, husk_scalar(extent, (double)b.count));
    return b;
}

/* Sample number `sample` of `samples` in each bin: [regions, bins, 1]. */
static husk_tensor *sample_position(const bins *b, husk_tensor *sample, husk_tensor *samples) {
    husk_tensor *bin = hk_iota(b->start->graph, HUSK_F32, HUSK_SHAPE(b->count, 1), 0);
    husk_tensor *first = husk_add(b->start, husk_mul(bin, b->width));
    return husk_add(first, husk_div(husk_mul(hk_onnx_plus(sample, 0.5), b->width), samples));
}

static husk_tensor *is_near_image(husk_tensor *position, husk_tensor *size) {
    husk_tensor *after_start = husk_ge(position, husk_scalar(position, -1));
    return husk_and(after_start, husk_le(position, size));
}

/* With a fixed number of samples: taps of [regions, bins * samples], with an axis for the other direction. */
static taps fixed_taps(const bins *b, int axis) {
    husk_tensor *sample = hk_iota(b->start->graph, HUSK_F32, HUSK_SHAPE(b->samples), 0);
    husk_tensor *position = husk_flatten(sample_position(b, sample, husk_scalar(sample, (double)b->samples)));
    position = husk_unsqueeze(position, HUSK_AXES(2 - axis));
    husk_tensor *counts = husk_cast(is_near_image(position, b->size), HUSK_F32),
                *kept = inside(position, b->size);
    husk_tensor *low = husk_floor(kept), *fraction = husk_sub(kept, low);
    taps t = {2, {husk_cast(low, HUSK_I64)}, {husk_mul(one_minus(fraction), counts)}};
    t.positions[1] = husk_cast(inside(hk_onnx_plus(low, 1), b->size), HUSK_I64);
    t.weights[1] = husk_mul(fraction, counts);
    return t;
}

/* With a sample for each pixel: what each row or column of the image weighs in each bin, [regions, bins,
 * size]. Samples are then at most 1 apart, and more than half that if there are several, so few lie near one
 * pixel. */
static husk_tensor *adaptive_weights(hk_onnx_node *node, const bins *b, int axis) {
    enum { NEARBY_SAMPLES = 6 };
    husk_tensor *pixel = husk_cast(hk_onnx_positions(node, node->inputs[0], 2 + axis), HUSK_F32),
                *zero = husk_scalar(pixel, 0);
    husk_tensor *samples = husk_ceil(b->width), *divisor = husk_maximum(samples, husk_scalar(pixel, 1));
    husk_tensor *spacing = husk_maximum(husk_div(b->width, divisor), husk_scalar(pixel, 0.5));
    husk_tensor *first = husk_relu(
        husk_floor(husk_div(husk_sub(hk_onnx_plus(pixel, -1), sample_position(b, zero, divisor)), spacing)));
    husk_tensor *sum = zero;
    for (int i = 0; i < NEARBY_SAMPLES; i++) {
        husk_tensor *sample = hk_onnx_plus(first, i), *position = sample_position(b, sample, divisor);
        husk_tensor *weight = husk_relu(one_minus(husk_abs(husk_sub(inside(position, b->size), pixel))));
        husk_tensor *exists = husk_lt(sample, samples);
        sum = husk_add(sum, husk_where(husk_and(exists, is_near_image(position, b->size)), weight, zero));
    }
    return husk_div(sum, divisor);
}

/* The mean is separable: one product along the rows of all images, and one along the columns. */
static husk_tensor *adaptive_roi_align(hk_onnx_node *node, const bins *along, husk_tensor *images) {
    husk_tensor *x = node->inputs[0];
    husk_tensor *is_own =
        husk_eq(hk_onnx_along(images, 0, 4), hk_onnx_along(hk_onnx_positions(node, x, 0), 2, 4));
    husk_tensor *rows = husk_mul(husk_unsqueeze(adaptive_weights(node, &along[0], 0), HUSK_AXES(2)), is_own);
    husk_tensor *lines = hk_onnx_as_matrix(husk_transpose(husk_cast(x, HUSK_F32), 1, 2), 2);
    husk_tensor *strips = husk_matmul(husk_flatten_axes(rows, 2, 3), lines);
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, strips, 0, 2);
    hk_onnx_add_dims_of(&dims, x, 1, 2);
    hk_onnx_add_dims_of(&dims, x, 3, 4);
    strips = hk_onnx_reshaped(strips, &dims);
    husk_tensor *columns =
        husk_unsqueeze(husk_transpose(adaptive_weights(node, &along[1], 1), 1, 2), HUSK_AXES(1));
    return husk_cast(husk_transpose(husk_matmul(strips, columns), 1, 2), x->dtype);
}

static husk_tensor *build_roi_align(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    if (x->shape.rank != 4 || node->inputs[1]->shape.rank != 2 || node->inputs[2]->shape.rank != 1)
        return hk_onnx_fail(node, "takes images, regions [n, 4] and the image of each region");
    hk_onnx_choice(node, "mode", (const char *[]){"avg", NULL}, 0);
    bins along[] = {bins_along(node, 0), bins_along(node, 1)};
    husk_tensor *images = hk_onnx_checked_indices(node, x, 0, node->inputs[2]);
    int64_t samples = along[0].samples;
    if (node->graph->status != HUSK_OK) return NULL;
    if (along[0].count < 1 || along[1].count < 1 || samples > MAX_SAMPLES)
        return hk_onnx_fail(node, "its bins or samples are out of range");
    if (samples <= 0) return adaptive_roi_align(node, along, images);
    taps fixed[] = {fixed_taps(&along[0], 0), fixed_taps(&along[1], 1)};
    husk_tensor *y = blend(x, hk_onnx_along(images, 0, 3), fixed);
    y = hk_onnx_unflattened(hk_onnx_unflattened(y, 2, along[1].count, samples), 1, along[0].count, samples);
    return channels_first(husk_mean(y, HUSK_AXES(2, 4)), x);
}

const hk_onnx_operator hk_onnx_sampling_operators[] = {
    {"GridSample", 2, 2, 1, "align_corners mode padding_mode", .build = build_grid_sample},
    {"RoiAlign", 3, 3, 0,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     .build = build_roi_align},
    {0},
};
