#include "core/ops/resize.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "core/ops/window.h"

/* Sizes up to this fit the tables' i32, and products of two are exact in double. */
#define MAX_SIZE HK_WINDOW_LIMIT

/* --- Positions ----------------------------------------------------------------------------------------- */

/* A scale that a float holds stands for a decimal, such as 0.7, and 10 times that must be 7. Rounding
 * products and quotients to float gives that, and is what ONNX Runtime does. */
static double as_exact_as(double scale, double value) {
    return scale > 0 && scale == (float)scale && fabs(value) < 0x1p22 ? (float)value : value;
}

/* Where result `i` lies among `inputs`. Dividing last keeps whole positions exact. */
static double source_position(const hk_resize_attrs *attrs, int axis, int64_t inputs, int64_t i) {
    double n = (double)inputs, m = (double)attrs->size[axis], at = (double)i;
    bool scaled = attrs->scale[axis] > 0;
    double unrounded = scaled ? n * attrs->scale[axis] : m;
    double over = scaled ? 1 : n, under = scaled ? attrs->scale[axis] : m;
    double rounding = attrs->method == HUSK_RESIZE_NEAREST ? attrs->scale[axis] : 0;
    double half_pixel = as_exact_as(rounding, (at + 0.5) * over / under) - 0.5;
    switch (attrs->coordinates) {
    case HUSK_COORDINATES_ASYMMETRIC: return as_exact_as(rounding, at * over / under);
    case HUSK_COORDINATES_ALIGN_CORNERS: return m > 1 ? at * (n - 1) / (m - 1) : 0;
    case HUSK_COORDINATES_ALIGN_CORNERS_SCALED: return unrounded > 1 ? at * (n - 1) / (unrounded - 1) : 0;
    case HUSK_COORDINATES_HALF_PIXEL_SYMMETRIC: return half_pixel + n / 2 * (1 - m / unrounded);
    case HUSK_COORDINATES_PYTORCH_HALF_PIXEL: return m > 1 ? half_pixel : 0;
    default: return half_pixel;
    }
}

static double round_position(double position, int64_t nearest) {
    switch (nearest) {
    case HUSK_NEAREST_CEIL: return ceil(position);
    case HUSK_NEAREST_HALF_DOWN: return ceil(position - 0.5);
    case HUSK_NEAREST_HALF_UP: return floor(position + 0.5);
    default: return floor(position);
    }
}

/* --- Filters ------------------------------------------------------------------------------------------- */

/* The taps of one result: the filter around `position`, `stretch` times as wide as usual. */
typedef struct footprint {
    double position, stretch;
    int64_t first, last; /* they may lie beyond the edges */
} footprint;

static footprint footprint_of(const hk_resample_attrs *attrs, int axis, int64_t i) {
    const hk_resize_attrs *resize = &attrs->resize;
    double inputs = (double)attrs->input_size[axis],
           position = source_position(resize, axis, attrs->input_size[axis], i);
    double scale = resize->scale[axis] > 0 ? resize->scale[axis] : (double)resize->size[axis] / inputs;
    double stretch = resize->filter.antialias && resize->method != HUSK_RESIZE_NEAREST
                         ? fmin(fmax(1 / scale, 1), 2 * inputs)
                         : 1;
    bool blends_two = resize->method != HUSK_RESIZE_CUBIC && stretch == 1;
    position =
        blends_two ? fmin(fmax(position, 0), inputs - 1) : fmin(fmax(position, -0.5), inputs - 0x1p-20);
    if (resize->method == HUSK_RESIZE_NEAREST) position = round_position(position, resize->nearest);
    bool is_on_input = stretch == 1 && position == floor(position);
    double radius = is_on_input ? 1 : (resize->method == HUSK_RESIZE_CUBIC ? 2 : 1) * stretch;
    footprint taps = {position, stretch, (int64_t)floor(position - radius) + 1,
                      (int64_t)ceil(position + radius) - 1};
    if (resize->filter.exclude_outside) {
        taps.first = hk_max(taps.first, 0);
        taps.last = hk_min(taps.last, attrs->input_size[axis] - 1);
    }
    return taps;
}

static double tap_weight(const hk_resize_attrs *attrs, footprint taps, int64_t tap) {
    double d = fabs((double)tap - taps.position) / taps.stretch, a = attrs->filter.cubic_a;
    if (attrs->method != HUSK_RESIZE_CUBIC) return 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

/* --- Tables -------------------------------------------------------------------------------------------- */

typedef struct span {
    int32_t first, count;
} span;

static const int64_t *result_size(const hk_resample_attrs *attrs) {
    return attrs->transposed ? attrs->input_size : attrs->resize.size;
}

/* Enters the axis's matrix, or its transpose, into zeroed spans, and into zeroed weights if there are any.
 * The entries of a line arrive in order. */
static void fill_axis(const hk_resample_attrs *attrs, int axis, span *spans, float *weights, int64_t taps) {
    for (int64_t i = 0; i < attrs->resize.size[axis]; i++) {
        footprint source = footprint_of(attrs, axis, i);
        double total = 0;
        for (int64_t tap = source.first; tap <= source.last; tap++)
            total += tap_weight(&attrs->resize, source, tap);
        for (int64_t tap = source.first; tap <= source.last; tap++) {
            int64_t input = hk_min(hk_max(tap, 0), attrs->input_size[axis] - 1);
            int64_t line = attrs->transposed ? input : i, entry = attrs->transposed ? i : input;
            if (spans[line].count == 0) spans[line].first = (int32_t)entry;
            int64_t place = entry - spans[line].first;
            spans[line].count = (int32_t)hk_max(spans[line].count, place + 1);
            if (weights)
                weights[line * taps + place] += (float)(tap_weight(&attrs->resize, source, tap) / total);
        }
    }
}

static void fill_tables(const hk_resample_attrs *attrs, span *spans, float *weights, int64_t taps) {
    int64_t rows = result_size(attrs)[0];
    fill_axis(attrs, 0, spans, weights, taps);
    fill_axis(attrs, 1, spans + rows, weights ? weights + rows * taps : NULL, taps);
}

static husk_tensor *resample(husk_tensor *x, const hk_resample_attrs *attrs) {
    int64_t lines = result_size(attrs)[0] + result_size(attrs)[1], taps = 1;
    span *spans = hk_alloc(lines, sizeof *spans);
    if (!spans) return hk_graph_failed(x->graph);
    fill_tables(attrs, spans, NULL, 0);
    for (int64_t line = 0; line < lines; line++) taps = hk_max(taps, spans[line].count);

    husk_tensor *y = NULL;
    float *weights = hk_alloc(lines * taps, sizeof *weights);
    if (weights) {
        fill_tables(attrs, spans, weights, taps);
        husk_tensor *span_table =
            husk_constant(x->graph, HUSK_I32, HUSK_SHAPE(lines, 2), spans, lines * sizeof *spans);
        husk_tensor *weight_table = husk_constant(x->graph, HUSK_F32, HUSK_SHAPE(lines, taps), weights,
                                                  lines * taps * sizeof *weights);
        y = hk_node(&hk_op_resample, attrs, x, span_table, weight_table);
    }
    free(weights);
    free(spans);
    return y ? y : hk_graph_failed(x->graph);
}

/* --- The ops ------------------------------------------------------------------------------------------- */

static husk_status infer_resample(husk_tensor *node) {
    node->shape.dims[2] = result_size(node->attrs)[0];
    node->shape.dims[3] = result_size(node->attrs)[1];
    return HUSK_OK;
}

static husk_tensor *resample_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    hk_resample_attrs attrs = *(const hk_resample_attrs *)node->attrs;
    attrs.transposed = !attrs.transposed;
    return resample(dy, &attrs);
}

const hk_op hk_op_resample = {.name = "resample",
                              .op_class = HK_KERNEL,
                              .input_count = 3,
                              .attr_bytes = sizeof(hk_resample_attrs),
                              .infer = infer_resample,
                              .gradient = resample_gradient};

static husk_status infer_axis(husk_tensor *node, int axis) {
    const hk_resize_attrs *attrs = node->attrs;
    int64_t inputs = node->shape.dims[2 + axis], size = attrs->size[axis];
    double scale = attrs->scale[axis];
    if (size < 0 || !(scale >= 0 && scale <= (double)MAX_SIZE) || (size == 0 && scale == 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "each axis needs a size or a scale above zero");
    if (inputs == 0 || inputs > MAX_SIZE)
        return hk_fail(HUSK_ERR_SHAPE, "the input must be from 1 to 2^24 along each axis");
    if (size == 0) size = inputs < 0 ? HUSK_UNKNOWN : (int64_t)as_exact_as(scale, (double)inputs * scale);
    if (size == 0 || size > MAX_SIZE)
        return hk_fail(HUSK_ERR_SHAPE, "the result must be from 1 to 2^24 along each axis");
    node->shape.dims[2 + axis] = size;
    return HUSK_OK;
}

static husk_status infer_resize(husk_tensor *node) {
    const hk_resize_attrs *attrs = node->attrs;
    HK_TRY(hk_check_images(node->inputs[0], "input"));
    if (attrs->method < HUSK_RESIZE_NEAREST || attrs->method > HUSK_RESIZE_CUBIC ||
        !(fabs(attrs->filter.cubic_a) <= 4) || attrs->coordinates < HUSK_COORDINATES_ASYMMETRIC ||
        attrs->coordinates > HUSK_COORDINATES_PYTORCH_HALF_PIXEL || attrs->nearest < HUSK_NEAREST_FLOOR ||
        attrs->nearest > HUSK_NEAREST_HALF_UP)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no such method, coordinates or rule for the nearest");
    HK_TRY(infer_axis(node, 0));
    return infer_axis(node, 1);
}

static husk_tensor *lower_resize(husk_tensor *node) {
    hk_resample_attrs attrs = {.resize = *(const hk_resize_attrs *)node->attrs};
    if (hk_count(node) == 0) return hk_full_like(node, 0);
    for (int axis = 0; axis < 2; axis++) {
        attrs.resize.size[axis] = node->shape.dims[2 + axis];
        attrs.input_size[axis] = node->inputs[0]->shape.dims[2 + axis];
    }
    return resample(node->inputs[0], &attrs);
}

const hk_op hk_op_resize = {.name = "resize",
                            .op_class = HK_COMPOSITE,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_resize_attrs),
                            .infer = infer_resize,
                            .lower = lower_resize};

hk_op_list hk_resize_ops = {&hk_op_resize, NULL};
