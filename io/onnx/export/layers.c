/* Writers of convolution, pooling, normalization, resizing and losses, as in evaluation mode. */
#include "io/onnx/export/export.h"

#include "core/ops/conv.h"
#include "core/ops/dropout.h"
#include "core/ops/dynamic.h"
#include "core/ops/im2col.h"
#include "core/ops/loss.h"
#include "core/ops/norm.h"
#include "core/ops/pool.h"
#include "core/ops/resize.h"
#include "core/ops/volume.h"

#include <math.h>

#define MAX_UNFOLDED_TAPS 4096

static bool has_image_size(const husk_tensor *x) {
    return x->shape.dims[2] >= 0 && x->shape.dims[3] >= 0;
}

/* Runtimes agree best on explicit padding, so that is used wherever the sizes are known. */
static hk_window window_over(hk_window window, const husk_tensor *x) {
    bool known = has_image_size(x) && window.kernel[0] > 0 && window.kernel[1] > 0;
    return known ? hk_window_explicit(window, x->shape.dims + 2) : window;
}

static const char *with_pads(hk_onnx_exporter *e, const hk_window *w) {
    return hk_with_ints(e, "pads", 4,
                        (int64_t[]){w->pad_before[0], w->pad_before[1], w->pad_after[0], w->pad_after[1]});
}

static const char *with_window(hk_onnx_exporter *e, const hk_window *window) {
    if (window->kernel[0] > 0 && window->kernel[1] > 0) hk_with_ints(e, "kernel_shape", 2, window->kernel);
    hk_with_ints(e, "strides", 2, window->stride);
    hk_with_ints(e, "dilations", 2, window->dilation);
    if (window->ceil_mode) hk_with_int(e, "ceil_mode", 1);
    if (window->pad_mode == HUSK_PAD_EXPLICIT) return with_pads(e, window);
    return hk_with_string(e, "auto_pad", window->pad_mode == HUSK_PAD_SAME ? "SAME_UPPER" : "SAME_LOWER");
}

static hk_window with_kernel_of(hk_window window, const husk_tensor *weight) {
    for (int i = 0; i < 2; i++) window.kernel[i] = weight->shape.dims[2 + i];
    return window;
}

const char *hk_with_conv(hk_onnx_exporter *e, const husk_tensor *conv) {
    const hk_conv_attrs *attrs = conv->attrs;
    hk_window window = window_over(with_kernel_of(attrs->window, conv->inputs[1]), conv->inputs[0]);
    with_window(e, &window);
    return hk_with_int(e, "group", attrs->groups);
}

static const char *write_conv(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    hk_emit(e, "Conv", in[0], in[1]);
    return hk_with_conv(e, node);
}

static const char *write_conv_transpose(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_conv_transpose_attrs *attrs = node->attrs;
    hk_window window = with_kernel_of(attrs->window, node->inputs[1]);
    hk_emit(e, "ConvTranspose", in[0], in[1]);
    with_window(e, &window);
    hk_with_ints(e, "output_padding", 2, attrs->output_padding);
    if (attrs->output_size[0] > 0 || attrs->output_size[1] > 0)
        hk_with_ints(e, "output_shape", 2, node->shape.dims + 2);
    return hk_with_int(e, "group", attrs->groups);
}

/* Each setting of the two windows as a triple. */
static void with_triples(hk_onnx_exporter *e, const char *name, const int64_t *depth, const int64_t *plane) {
    hk_with_ints(e, name, 3, (int64_t[]){depth[0], plane[0], plane[1]});
}

static const char *write_volume(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_volume_attrs *attrs = node->attrs;
    const hk_window *depth = &attrs->depth, *plane = &attrs->plane;
    bool pools = node->input_count == 1, transposed = node->op == &hk_op_conv_transpose3d,
         averages = node->op == &hk_op_avg_pool3d;
    hk_onnx_emit_list(e,
                      pools        ? (averages ? "AveragePool" : "MaxPool")
                      : transposed ? "ConvTranspose"
                                   : "Conv",
                      node->input_count, in);
    with_triples(e, "strides", depth->stride, plane->stride);
    with_triples(e, "dilations", depth->dilation, plane->dilation);
    if (pools) with_triples(e, "kernel_shape", depth->kernel, plane->kernel);
    if (averages) hk_with_int(e, "count_include_pad", attrs->count_padding != 0);
    if (transposed) hk_with_ints(e, "output_padding", 3, attrs->output_padding);
    if (attrs->output_size[0] || attrs->output_size[1] || attrs->output_size[2])
        hk_with_ints(e, "output_shape", 3, node->shape.dims + 2);
    hk_with_int(e, pools ? "ceil_mode" : "group", pools ? plane->ceil_mode != 0 : attrs->groups);
    if (plane->pad_mode != HUSK_PAD_EXPLICIT)
        return hk_with_string(e, "auto_pad", plane->pad_mode == HUSK_PAD_SAME ? "SAME_UPPER" : "SAME_LOWER");
    return hk_with_ints(e, "pads", 6,
                        (int64_t[]){depth->pad_before[0], plane->pad_before[0], plane->pad_before[1],
                                    depth->pad_after[0], plane->pad_after[0], plane->pad_after[1]});
}

/* --- Pooling and patches ----------------------------------------------------------------------------- */

static const char *emit_pool(hk_onnx_exporter *e, const char *op_type, const husk_tensor *node,
                             const char *x) {
    hk_window window = window_over(((const hk_pool_attrs *)node->attrs)->window, node->inputs[0]);
    hk_emit(e, op_type, x);
    return with_window(e, &window);
}

static const char *write_max_pool(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return emit_pool(e, "MaxPool", node, in[0]);
}

static const char *write_avg_pool(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    emit_pool(e, "AveragePool", node, in[0]);
    return hk_with_int(e, "count_include_pad", ((const hk_pool_attrs *)node->attrs)->count_padding != 0);
}

/* ONNX counts through the whole tensor, Husk within each channel. */
static const char *write_max_pool_indices(hk_onnx_exporter *e, const husk_tensor *node,
                                          const char *const *in) {
    const char *height = hk_emit_size(e, in[0], 2),
               *area = hk_emit(e, "Mul", height, hk_emit_size(e, in[0], 3));
    emit_pool(e, "MaxPool", node, in[0]);
    const char *position = hk_with_output(e);
    return hk_emit(e, "Sub", position, hk_emit(e, "Mul", hk_emit(e, "Div", position, area), area));
}

/* The sum of squares over the sum. */
static const char *write_stochastic_pool(hk_onnx_exporter *e, const husk_tensor *node,
                                         const char *const *in) {
    const char *x = hk_emit(e, "Relu", in[0]), *zero = hk_emit_scalar(e, HUSK_F32, 0);
    const char *sum = emit_pool(e, "AveragePool", node, x);
    const char *mean = hk_emit(e, "Div", emit_pool(e, "AveragePool", node, hk_emit(e, "Mul", x, x)), sum);
    return hk_emit(e, "Where", hk_emit(e, "Equal", sum, zero), zero, mean);
}

/* One strided slice of the padded images for each tap. */
static const char *write_im2col(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const husk_tensor *x = node->inputs[0];
    hk_window w = window_over(((const hk_im2col_attrs *)node->attrs)->window, x);
    int64_t taps = w.kernel[0] * w.kernel[1];
    if (w.pad_mode != HUSK_PAD_EXPLICIT || taps > MAX_UNFOLDED_TAPS || x->shape.dims[1] < 0)
        return hk_onnx_inexpressible(e, "these patches");
    const char **slices = hk_onnx_export_alloc(e, (size_t)taps, sizeof *slices);
    const char *padded = hk_emit(
        e, "Pad", in[0],
        hk_emit_list(e, 0, 0, w.pad_before[0], w.pad_before[1], 0, 0, w.pad_after[0], w.pad_after[1]));
    padded = hk_emit(e, "Unsqueeze", padded, hk_emit_list(e, 2));
    for (int64_t tap = 0; slices && tap < taps; tap++) {
        slices[tap] = padded;
        for (int axis = 0; axis < 2; axis++) {
            int64_t start = (axis ? tap % w.kernel[1] : tap / w.kernel[1]) * w.dilation[axis];
            int64_t after = hk_window_extent(&w, axis) - 1 - start;
            slices[tap] =
                hk_emit_slice(e, slices[tap], 3 + axis, start, after ? -after : INT64_MAX, w.stride[axis]);
        }
    }
    hk_onnx_emit_list(e, "Concat", slices ? (int)taps : 0, slices);
    const char *stacked = hk_with_int(e, "axis", 2);
    return hk_emit(e, "Reshape", stacked, hk_emit_list(e, 0, x->shape.dims[1] * taps, -1));
}

static const char *write_col2im(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    hk_window window = window_over(((const hk_im2col_attrs *)node->attrs)->window, node);
    const char *size = hk_emit_ints(e, 2, node->shape.dims + 2);
    hk_emit(e, "Col2Im", in[0], size, hk_emit_ints(e, 2, window.kernel));
    hk_with_ints(e, "strides", 2, window.stride);
    hk_with_ints(e, "dilations", 2, window.dilation);
    return with_pads(e, &window);
}

/* --- Normalization and dropout ----------------------------------------------------------------------- */

static const char *write_batch_norm(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_batch_norm_attrs *attrs = node->attrs;
    const char *inputs[] = {in[0], in[1], in[2], in[3], in[4]};
    for (int i = 1; i <= 2; i++)
        if (node->inputs[i]->shape.rank == 0)
            inputs[i] = hk_emit(e, "Expand", in[i], hk_emit_size(e, in[0], 1));
    hk_onnx_emit_list(e, "BatchNormalization", HK_COUNT(inputs), inputs);
    hk_with_float(e, "momentum", 1 - attrs->momentum);
    return hk_with_float(e, "epsilon", attrs->epsilon);
}

/* Runtimes differ on GroupNormalization, so each group becomes a channel of an instance norm. */
static const char *write_group_norm(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_group_norm_attrs *attrs = node->attrs;
    const char *count = hk_emit_list(e, attrs->groups), *zeros = hk_emit(e, "ConstantOfShape", count);
    const char *ones = hk_emit(e, "Expand", hk_emit_scalar(e, HUSK_F32, 1), count);
    hk_emit(e, "InstanceNormalization", hk_emit(e, "Reshape", in[0], hk_emit_list(e, 0, attrs->groups, -1)),
            ones, zeros);
    const char *normalized = hk_with_float(e, "epsilon", attrs->epsilon);
    return hk_emit(e, "Reshape", normalized, hk_emit(e, "Shape", in[0]));
}

/* ONNX Runtime's LRN takes only odd windows over images; others become a mean over neighbouring rows. */
static const char *write_lrn(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_lrn_attrs *attrs = node->attrs;
    int64_t after = attrs->size - 1 - attrs->before;
    if (node->shape.rank == 4 && attrs->before == after) {
        hk_emit(e, "LRN", in[0]);
        hk_with_int(e, "size", attrs->size);
        hk_with_float(e, "alpha", attrs->alpha);
        hk_with_float(e, "beta", attrs->beta);
        return hk_with_float(e, "bias", attrs->k);
    }
    const char *squares = hk_emit(e, "Mul", in[0], in[0]);
    squares = hk_emit(e, "Reshape", squares, hk_emit_list(e, 0, 0, -1));
    hk_emit(e, "AveragePool", hk_emit(e, "Unsqueeze", squares, hk_emit_list(e, 1)));
    hk_with_ints(e, "kernel_shape", 2, (int64_t[]){attrs->size, 1});
    hk_with_ints(e, "pads", 4, (int64_t[]){attrs->before, 0, after, 0});
    const char *mean = hk_with_int(e, "count_include_pad", 1);
    mean = hk_emit(e, "Reshape", mean, hk_emit(e, "Shape", in[0]));
    const char *base = hk_emit(e, "Mul", mean, hk_emit_scalar(e, HUSK_F32, attrs->alpha));
    base = hk_emit(e, "Add", base, hk_emit_scalar(e, HUSK_F32, attrs->k));
    return hk_emit(e, "Div", in[0], hk_emit(e, "Pow", base, hk_emit_scalar(e, HUSK_F32, attrs->beta)));
}

static const char *write_dropout(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    double rate = ((const hk_dropout_attrs *)node->attrs)->rate;
    return rate < 1 ? hk_emit(e, "Dropout", in[0], hk_emit_scalar(e, HUSK_F32, rate)) : in[0];
}

/* --- Resizing ---------------------------------------------------------------------------------------- */

static const char *with_resize(hk_onnx_exporter *e, int64_t method, int64_t coordinates, int64_t nearest,
                               hk_resize_filter filter) {
    if (coordinates == HUSK_COORDINATES_ALIGN_CORNERS_SCALED)
        return hk_onnx_inexpressible(e, "corners that are aligned to a fractional size");
    if (method == HUSK_RESIZE_CUBIC) hk_with_float(e, "cubic_coeff_a", filter.cubic_a);
    if (method != HUSK_RESIZE_NEAREST && filter.antialias) hk_with_int(e, "antialias", 1);
    if (method != HUSK_RESIZE_NEAREST && filter.exclude_outside) hk_with_int(e, "exclude_outside", 1);
    hk_with_string(e, "mode", hk_onnx_resize_methods[method]);
    hk_with_string(e, "coordinate_transformation_mode", hk_onnx_resize_coordinates[coordinates]);
    return hk_with_string(e, "nearest_mode", hk_onnx_resize_roundings[nearest]);
}

/* ONNX takes sizes or scales, never both. */
static const char *write_resize(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_resize_attrs *attrs = node->attrs;
    const int64_t *from = node->inputs[0]->shape.dims + 2, *to = node->shape.dims + 2;
    bool by_size = has_image_size(node), by_scale = true;
    hk_scalar scales[4] = {{.f = 1}, {.f = 1}};
    for (int i = 0; i < 2; i++) {
        by_size &= attrs->scale[i] == 0 || attrs->scale[i] * (double)from[i] == (double)to[i] ||
                   attrs->coordinates == HUSK_COORDINATES_ALIGN_CORNERS;
        by_scale &= attrs->size[i] == 0 || (attrs->size[i] == from[i] && attrs->scale[i] == 0) ||
                    attrs->scale[i] * (double)from[i] == (double)attrs->size[i];
        scales[2 + i].f = attrs->scale[i] != 0 ? attrs->scale[i] : 1;
    }
    if (by_size) {
        hk_emit(e, "Resize", in[0], "", "", hk_emit_ints(e, 2, to));
        hk_with_ints(e, "axes", 2, (int64_t[]){2, 3});
    } else if (by_scale) {
        hk_emit(e, "Resize", in[0], "", hk_emit_scalars(e, HUSK_F32, HUSK_SHAPE(4), scales));
    } else {
        return hk_onnx_inexpressible(e, "a resize by both a size and a scale");
    }
    bool is_whole =
        by_size || (attrs->scale[0] == floor(attrs->scale[0]) && attrs->scale[1] == floor(attrs->scale[1]));
    bool aligns = is_whole && attrs->coordinates == HUSK_COORDINATES_ALIGN_CORNERS_SCALED;
    return with_resize(e, attrs->method, aligns ? HUSK_COORDINATES_ALIGN_CORNERS : attrs->coordinates,
                       attrs->nearest, attrs->filter);
}

static const char *write_resize_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_dynamic_attrs *attrs = node->attrs;
    const husk_tensor *given = node->inputs[2];
    int64_t axes[HK_MAX_NUMBERS];
    if (given->op != &hk_op_constant || given->dtype != HUSK_I64)
        return hk_onnx_inexpressible(e, "a resize along computed axes");
    e->failed |= hk_variable_read(given->variable, axes) != HUSK_OK;
    bool by_scale = hk_is_float(node->inputs[1]->dtype);
    hk_emit(e, "Resize", in[0], "", by_scale ? in[1] : "", by_scale ? "" : in[1]);
    hk_with_ints(e, "axes", (int)hk_count(given), axes);
    if (!by_scale) hk_with_string(e, "keep_aspect_ratio_policy", hk_onnx_resize_aspects[attrs->aspect]);
    return with_resize(e, attrs->kind, attrs->coordinates, attrs->nearest, attrs->filter);
}

/* --- Losses ------------------------------------------------------------------------------------------ */

static const char *write_cross_entropy(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_cross_entropy_attrs *attrs = node->attrs;
    const char *classes = hk_emit_list(e, 1),
               *labels = hk_emit_cast(e, in[1], node->inputs[1]->dtype, HUSK_I64);
    hk_emit(e, "LogSoftmax", in[0]);
    const char *logarithms = hk_with_int(e, "axis", 1);
    hk_emit(e, "GatherElements", logarithms, hk_emit(e, "Unsqueeze", labels, classes));
    const char *losses = hk_with_int(e, "axis", 1);
    losses = hk_emit(e, "Mul", losses, hk_emit_scalar(e, HUSK_F32, attrs->smoothing - 1));
    if (attrs->smoothing != 0) {
        const char *mean = hk_emit(e, "ReduceMean", logarithms, classes);
        losses =
            hk_emit(e, "Sub", losses, hk_emit(e, "Mul", mean, hk_emit_scalar(e, HUSK_F32, attrs->smoothing)));
    }
    if (node->shape.rank > 0) return hk_emit(e, "Squeeze", losses, classes);
    hk_emit(e, attrs->reduction == HUSK_REDUCTION_SUM ? "ReduceSum" : "ReduceMean", losses);
    return hk_with_int(e, "keepdims", 0);
}

const hk_onnx_writer hk_onnx_layer_writers[] = {
    {&hk_op_conv, .write = write_conv},
    {&hk_op_conv_transpose, .write = write_conv_transpose},
    {&hk_op_conv3d, .write = write_volume},
    {&hk_op_conv_transpose3d, .write = write_volume},
    {&hk_op_max_pool3d, .write = write_volume},
    {&hk_op_avg_pool3d, .write = write_volume},
    {&hk_op_max_pool, .write = write_max_pool},
    {&hk_op_avg_pool, .write = write_avg_pool},
    {&hk_op_max_pool_indices, .write = write_max_pool_indices},
    {&hk_op_stochastic_pool, .write = write_stochastic_pool},
    {&hk_op_im2col, .write = write_im2col},
    {&hk_op_col2im, .write = write_col2im},
    {&hk_op_batch_norm, .write = write_batch_norm},
    {&hk_op_group_norm, .write = write_group_norm},
    {&hk_op_lrn, .write = write_lrn},
    {&hk_op_dropout, .write = write_dropout},
    {&hk_op_resize, .write = write_resize},
    {&hk_op_resize_by, .write = write_resize_by},
    {&hk_op_cross_entropy, .write = write_cross_entropy},
    {0},
};
