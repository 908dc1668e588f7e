/* Convolution, pooling and resizing. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"

/* The attributes that all sliding windows have. */
typedef struct window {
    int dimensions;
    int64_t kernel[2], stride[2], dilation[2], before[2], after[2];
    husk_pad_mode pad;
    bool is_explicit; /* no auto_pad, not even VALID */
} window;

static bool read_window(hk_onnx_node *node, window *w) {
    static const char *const modes[] = {[HUSK_PAD_EXPLICIT] = "NOTSET",
                                        [HUSK_PAD_SAME] = "SAME_UPPER",
                                        [HUSK_PAD_SAME_LOWER] = "SAME_LOWER",
                                        "VALID",
                                        NULL};
    int count = node->inputs[0]->shape.rank - 2;
    if (count < 1 || count > 2) {
        hk_graph_fail(node->graph, count > 2 ? HUSK_ERR_UNSUPPORTED : HUSK_ERR_FORMAT, "unsupported: %d-D %s",
                      count, node->entry->name);
        return false;
    }
    *w = (window){.dimensions = count};
    int mode = hk_onnx_choice(node, "auto_pad", modes, HUSK_PAD_EXPLICIT);
    w->is_explicit = mode == HUSK_PAD_EXPLICIT;
    w->pad = mode > HUSK_PAD_SAME_LOWER ? HUSK_PAD_EXPLICIT : (husk_pad_mode)mode;
    for (int i = 0; i < count; i++) w->stride[i] = w->dilation[i] = 1;
    int64_t pads[4] = {0};
    hk_onnx_ints(node, "kernel_shape", count, w->kernel);
    hk_onnx_ints(node, "strides", count, w->stride);
    hk_onnx_ints(node, "dilations", count, w->dilation);
    if (w->is_explicit) hk_onnx_ints(node, "pads", 2 * count, pads);
    for (int i = 0; i < count; i++) {
        if (w->stride[i] < 1 || w->dilation[i] < 1)
            hk_onnx_fail(node, "strides and dilations must be above zero");
        w->before[i] = pads[i];
        w->after[i] = pads[count + i];
    }
    return node->graph->status == HUSK_OK;
}

static const char *refuse_3d(const Hk__Onnx__Node *message) {
    const Hk__Onnx__Attribute *kernel = hk_onnx_attribute(message, "kernel_shape");
    return kernel && kernel->n_ints > 2 ? "3-D" : NULL;
}

/* --- Convolution ------------------------------------------------------------------------------------- */

static bool read_conv(hk_onnx_node *node, husk_conv_opts *opts) {
    window w;
    if (!read_window(node, &w)) return false;
    *opts = (husk_conv_opts){.stride = {w.stride[0], w.stride[1]},
                             .dilation = {w.dilation[0], w.dilation[1]},
                             .pad = w.pad,
                             .pad_before = {w.before[0], w.before[1]},
                             .pad_after = {w.after[0], w.after[1]},
                             .groups = hk_onnx_int(node, "group", 1)};
    if (opts->groups < 1) hk_onnx_fail(node, "group must be above zero");
    husk_shape weight = node->inputs[1]->shape;
    for (int i = 0; i < w.dimensions && i + 2 < weight.rank; i++)
        if (w.kernel[i] != 0 && !hk_dims_agree(w.kernel[i], weight.dims[i + 2]))
            hk_onnx_fail(node, "kernel_shape is not that of the weight %s", hk_shape_text(weight).chars);
    return node->graph->status == HUSK_OK;
}

static husk_tensor *with_bias(hk_onnx_node *node, husk_tensor *y) {
    return node->inputs[2] ? husk_add_bias(y, node->inputs[2]) : y;
}

static husk_tensor *build_conv(hk_onnx_node *node) {
    husk_conv_opts opts;
    return read_conv(node, &opts) ? with_bias(node, husk_conv(node->inputs[0], node->inputs[1], &opts))
                                  : NULL;
}

static husk_tensor *build_conv_transpose(hk_onnx_node *node) {
    husk_conv_opts opts;
    if (!read_conv(node, &opts)) return NULL;
    int count = node->inputs[0]->shape.rank - 2;
    hk_onnx_ints(node, "output_padding", count, opts.output_padding);
    const Hk__Onnx__Attribute *shape = hk_onnx_typed(node, "output_shape", HK_ONNX_INTS);
    if (shape && shape->n_ints != (size_t)count && shape->n_ints != (size_t)count + 2)
        return hk_onnx_fail(node, "output_shape has %zu numbers", shape->n_ints);
    for (int i = 0; shape && i < count; i++) {
        opts.output_size[i] = shape->ints[shape->n_ints - count + i];
        opts.pad_before[i] = opts.pad_after[i] = 0;
    }
    return with_bias(node, husk_conv_transpose(node->inputs[0], node->inputs[1], &opts));
}

/* --- Pooling ----------------------------------------------------------------------------------------- */

static bool read_pool(hk_onnx_node *node, husk_pool2d_opts *opts) {
    window w;
    if (!read_window(node, &w)) return false;
    *opts = (husk_pool2d_opts){.kernel = {w.kernel[0], w.kernel[1]},
                               .stride = {w.stride[0], w.stride[1]},
                               .dilation = {w.dilation[0], w.dilation[1]},
                               .pad = w.pad,
                               .pad_before = {w.before[0], w.before[1]},
                               .pad_after = {w.after[0], w.after[1]},
                               .ceil_mode = hk_onnx_int(node, "ceil_mode", 0) && w.is_explicit};
    return true;
}

static husk_tensor *build_average_pool(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    husk_pool2d_opts opts;
    if (!read_pool(node, &opts)) return NULL;
    opts.exclude_padding = !hk_onnx_int(node, "count_include_pad", 0);
    return (x->shape.rank == 3 ? husk_avg_pool1d : husk_avg_pool2d)(x, &opts);
}

/* ONNX counts positions through the whole tensor, and on request column by column within an image. */
static husk_tensor *max_pool_indices(hk_onnx_node *node, const husk_pool2d_opts *opts) {
    husk_tensor *x = node->inputs[0], *within = husk_max_pool_indices(x, opts);
    int rank = x->shape.rank;
    husk_tensor *area = husk_axis_size(x, 2);
    if (rank == 4) {
        husk_tensor *height = area, *width = husk_axis_size(x, 3), *row = husk_div(within, width);
        if (hk_onnx_int(node, "storage_order", 0))
            within = husk_add(husk_mul(husk_sub(within, husk_mul(row, width)), height), row);
        area = husk_mul(height, width);
    }
    husk_tensor *sample = hk_onnx_along(hk_onnx_positions(node, x, 0), 0, rank);
    husk_tensor *channel = hk_onnx_along(hk_onnx_positions(node, x, 1), 1, rank);
    return husk_add(within, husk_mul(husk_add(husk_mul(sample, husk_axis_size(x, 1)), channel), area));
}

static husk_tensor *build_max_pool(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    husk_pool2d_opts opts;
    if (!read_pool(node, &opts)) return NULL;
    if (node->output_count > 1) node->outputs[1] = max_pool_indices(node, &opts);
    return (x->shape.rank == 3 ? husk_max_pool1d : husk_max_pool2d)(x, &opts);
}

/* --- Resizing ---------------------------------------------------------------------------------------- */

static const char *refuse_resize(const Hk__Onnx__Node *message) {
    const Hk__Onnx__Attribute *mode = hk_onnx_attribute(message, "mode");
    const Hk__Onnx__Attribute *antialias = hk_onnx_attribute(message, "antialias");
    const Hk__Onnx__Attribute *coordinates = hk_onnx_attribute(message, "coordinate_transformation_mode");
    if (mode && strcmp(mode->s, "cubic") == 0) return "cubic";
    if (antialias && antialias->i != 0) return "antialiased";
    return coordinates && strncmp(coordinates->s, "tf_", 3) == 0 ? coordinates->s : NULL;
}

static hk_dynamic_attrs read_resize(hk_onnx_node *node) {
    /* Up to opset 10 there was one way, and no attribute for it. */
    bool is_old = node->opset < 11;
    return (hk_dynamic_attrs){
        .kind = hk_onnx_choice(node, "mode", hk_onnx_resize_methods, HUSK_RESIZE_NEAREST),
        .coordinates = hk_onnx_choice(node, "coordinate_transformation_mode", hk_onnx_resize_coordinates,
                                      is_old ? HUSK_COORDINATES_ASYMMETRIC : HUSK_COORDINATES_HALF_PIXEL),
        .nearest = hk_onnx_choice(node, "nearest_mode", hk_onnx_resize_roundings,
                                  is_old ? HUSK_NEAREST_FLOOR : HUSK_NEAREST_HALF_DOWN),
        .aspect =
            hk_onnx_choice(node, "keep_aspect_ratio_policy", hk_onnx_resize_aspects, HK_ASPECT_STRETCH)};
}

/* The scales that are above 1, or else those below, with 1 in place of the others. */
static hk_onnx_argument one_sided(hk_onnx_argument scales, bool above) {
    husk_tensor *one = husk_scalar(scales.tensor, 1);
    scales.tensor = (above ? husk_maximum : husk_minimum)(scales.tensor, one);
    for (int i = 0; i < scales.known.count; i++) {
        double *scale = &scales.known.scalars[i].f;
        if (!scales.known.open[i] && (above ? *scale < 1 : *scale > 1)) *scale = 1;
    }
    return scales;
}

/* Up to opset 10 the nearest input is the one before along an axis that grows, and the one after along an
 * axis that shrinks. */
static husk_tensor *resize_to_old_nearest(husk_tensor *x, hk_dynamic_attrs attrs,
                                          const hk_onnx_argument *arguments) {
    for (int grows = 0; grows < 2; grows++) {
        hk_onnx_argument step[] = {one_sided(arguments[0], grows), arguments[1]};
        attrs.nearest = grows ? HUSK_NEAREST_FLOOR : HUSK_NEAREST_CEIL;
        x = hk_onnx_dynamic(&hk_op_resize_by, &attrs, x, step);
    }
    return x;
}

static husk_tensor *build_resize(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument arguments[] = {hk_onnx_argument_of(node, node->opset < 11 ? 1 : 2, NULL),
                                    hk_onnx_argument_of(node, -1, "axes")};
    if (arguments[0].known.count == 0) arguments[0] = hk_onnx_argument_of(node, 3, NULL);
    if (arguments[0].known.count == 0) return hk_onnx_fail(node, "has neither scales nor sizes");
    if (!arguments[1].tensor) arguments[1] = hk_onnx_counting(node, x->shape.rank, 0, 1);

    hk_numbers *target = &arguments[0].known;
    int64_t batch = node->importer->baked_batch;
    bool has_baked_size = batch && !target->is_float && !target->open[0] && target->scalars[0].i == batch &&
                          arguments[1].known.scalars[0].i == 0 && x->shape.dims[0] == HUSK_ANY;
    if (has_baked_size) {
        target->scalars[0].i = HUSK_ANY;
        target->open[0] = true;
    }
    hk_dynamic_attrs attrs = read_resize(node);
    if (node->opset < 11 && attrs.kind == HUSK_RESIZE_NEAREST && target->is_float)
        return resize_to_old_nearest(x, attrs, arguments);
    husk_tensor *y = hk_onnx_dynamic(&hk_op_resize_by, &attrs, x, arguments);
    /* A recorded argument would still hold the baked size. */
    if (y && y->op == &hk_op_resize_by && has_baked_size) node->importer->needs_baked_batch = true;
    return y;
}

#define WINDOW "auto_pad dilations kernel_shape pads strides "

const hk_onnx_operator hk_onnx_window_operators[] = {
    {"Conv", 2, 3, HK_ONNX_ALL_WEIGHTS, WINDOW "group", .build = build_conv, .refuses = refuse_3d},
    {"ConvTranspose", 2, 3, HK_ONNX_ALL_WEIGHTS, WINDOW "group output_padding output_shape",
     .build = build_conv_transpose, .refuses = refuse_3d},
    {"AveragePool", 1, 1, 0, WINDOW "ceil_mode count_include_pad", .build = build_average_pool,
     .refuses = refuse_3d},
    {"MaxPool", 1, 1, 0, WINDOW "ceil_mode storage_order", .build = build_max_pool, .refuses = refuse_3d},
    {"GlobalAveragePool", 1, 1, .unary = husk_global_avg_pool},
    {"GlobalMaxPool", 1, 1, .unary = husk_global_max_pool},
    {"Resize", 1, 4, 1,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     .build = build_resize, .refuses = refuse_resize},
    {"Upsample", 2, 2, 1, "mode", .build = build_resize},
    {0},
};
