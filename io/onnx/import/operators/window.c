/* Convolution and pooling. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"
#include "husk/volume.h"

/* The attributes that all sliding windows have. */
typedef struct window {
    int dimensions;
    int64_t kernel[3], stride[3], dilation[3], before[3], after[3];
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
    if (count < 1 || count > 3) {
        hk_graph_fail(node->graph, count > 3 ? HUSK_ERR_UNSUPPORTED : HUSK_ERR_FORMAT, "unsupported: %d-D %s",
                      count, node->entry->name);
        return false;
    }
    *w = (window){.dimensions = count};
    int mode = hk_onnx_choice(node, "auto_pad", modes, HUSK_PAD_EXPLICIT);
    w->is_explicit = mode == HUSK_PAD_EXPLICIT;
    w->pad = mode > HUSK_PAD_SAME_LOWER ? HUSK_PAD_EXPLICIT : (husk_pad_mode)mode;
    for (int i = 0; i < count; i++) w->stride[i] = w->dilation[i] = 1;
    int64_t pads[6] = {0};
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

/* --- Convolution ------------------------------------------------------------------------------------- */

/* The options for images and for volumes have the same fields, as pairs and as triples. */
#define COPY_WINDOW(opts, w)                                                                                 \
    do {                                                                                                     \
        (opts).pad = (w).pad;                                                                                \
        memcpy((opts).stride, (w).stride, sizeof(opts).stride);                                              \
        memcpy((opts).dilation, (w).dilation, sizeof(opts).dilation);                                        \
        memcpy((opts).pad_before, (w).before, sizeof(opts).pad_before);                                      \
        memcpy((opts).pad_after, (w).after, sizeof(opts).pad_after);                                         \
    } while (0)

static void read_output(hk_onnx_node *node, window *w, husk_volume_conv_opts *opts) {
    size_t count = (size_t)w->dimensions;
    hk_onnx_ints(node, "output_padding", w->dimensions, opts->output_padding);
    const Hk__Onnx__Attribute *shape = hk_onnx_typed(node, "output_shape", HK_ONNX_INTS);
    if (shape && shape->n_ints != count && shape->n_ints != count + 2) {
        hk_onnx_fail(node, "output_shape has %zu numbers", shape->n_ints);
        return;
    }
    for (size_t i = 0; shape && i < count; i++) {
        opts->output_size[i] = shape->ints[shape->n_ints - count + i];
        w->before[i] = w->after[i] = 0;
    }
}

static husk_tensor *build_conv(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *weight = node->inputs[1], *y;
    bool transposed = strcmp(node->entry->name, "ConvTranspose") == 0;
    husk_volume_conv_opts volume = {.groups = hk_onnx_int(node, "group", 1)};
    window w;
    if (!read_window(node, &w)) return NULL;
    if (volume.groups < 1) return hk_onnx_fail(node, "group must be above zero");
    for (int i = 0; i < w.dimensions && i + 2 < weight->shape.rank; i++)
        if (w.kernel[i] != 0 && !hk_dims_agree(w.kernel[i], weight->shape.dims[i + 2]))
            return hk_onnx_fail(node, "kernel_shape is not that of the weight %s",
                                hk_shape_text(weight->shape).chars);
    read_output(node, &w, &volume);
    if (w.dimensions == 3) {
        COPY_WINDOW(volume, w);
        y = (transposed ? husk_volume_conv_transpose : husk_volume_conv)(x, weight, &volume);
    } else {
        husk_conv_opts flat = {.groups = volume.groups,
                               .output_padding = {volume.output_padding[0], volume.output_padding[1]},
                               .output_size = {volume.output_size[0], volume.output_size[1]}};
        COPY_WINDOW(flat, w);
        y = (transposed ? husk_conv_transpose : husk_conv)(x, weight, &flat);
    }
    return node->inputs[2] ? husk_add_bias(y, node->inputs[2]) : y;
}

/* --- Pooling ----------------------------------------------------------------------------------------- */

static husk_pool2d_opts flat_pool(hk_onnx_node *node, const window *w) {
    husk_pool2d_opts opts = {.kernel = {w->kernel[0], w->kernel[1]},
                             .ceil_mode = hk_onnx_int(node, "ceil_mode", 0) && w->is_explicit};
    COPY_WINDOW(opts, *w);
    return opts;
}

static husk_tensor *pool(hk_onnx_node *node, husk_tensor *x, const window *w, bool averages,
                         bool excludes_padding) {
    husk_pool2d_opts flat = flat_pool(node, w);
    flat.exclude_padding = excludes_padding;
    if (w->dimensions == 1) return (averages ? husk_avg_pool1d : husk_max_pool1d)(x, &flat);
    if (w->dimensions == 2) return (averages ? husk_avg_pool2d : husk_max_pool2d)(x, &flat);
    husk_pool3d_opts volume = {.kernel = {w->kernel[0], w->kernel[1], w->kernel[2]},
                               .ceil_mode = flat.ceil_mode,
                               .exclude_padding = excludes_padding};
    COPY_WINDOW(volume, *w);
    return (averages ? husk_avg_pool3d : husk_max_pool3d)(x, &volume);
}

static husk_tensor *build_average_pool(hk_onnx_node *node) {
    window w;
    return read_window(node, &w)
               ? pool(node, node->inputs[0], &w, true, !hk_onnx_int(node, "count_include_pad", 0))
               : NULL;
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
    window w;
    if (!read_window(node, &w)) return NULL;
    if (hk_onnx_is_wanted(node, 1)) {
        if (w.dimensions == 3) return hk_onnx_unsupported(node, "the indices of a 3-D MaxPool");
        husk_pool2d_opts opts = flat_pool(node, &w);
        node->outputs[1] = max_pool_indices(node, &opts);
    }
    return pool(node, node->inputs[0], &w, false, false);
}

static husk_tensor *build_col2im(hk_onnx_node *node) {
    hk_onnx_argument size = hk_onnx_argument_of(node, 1, NULL), block = hk_onnx_argument_of(node, 2, NULL);
    if (size.known.count != 2 || block.known.count != 2 || !hk_numbers_closed(&size.known) ||
        !hk_numbers_closed(&block.known))
        return hk_onnx_unsupported(node, "Col2Im but to images of a fixed size");
    husk_im2col_opts opts = {.kernel = {block.known.scalars[0].i, block.known.scalars[1].i}};
    int64_t pads[4] = {0};
    hk_onnx_ints(node, "strides", 2, opts.stride);
    hk_onnx_ints(node, "dilations", 2, opts.dilation);
    hk_onnx_ints(node, "pads", 4, pads);
    memcpy(opts.pad_before, pads, sizeof opts.pad_before);
    memcpy(opts.pad_after, pads + 2, sizeof opts.pad_after);
    return husk_col2im(node->inputs[0], size.known.scalars[0].i, size.known.scalars[1].i, &opts);
}

#define WINDOW "auto_pad dilations kernel_shape pads strides "

const hk_onnx_operator hk_onnx_window_operators[] = {
    {"Conv", 2, 3, HK_ONNX_ALL_WEIGHTS, WINDOW "group", .build = build_conv},
    {"ConvTranspose", 2, 3, HK_ONNX_ALL_WEIGHTS, WINDOW "group output_padding output_shape",
     .build = build_conv},
    {"AveragePool", 1, 1, 0, WINDOW "ceil_mode count_include_pad", .build = build_average_pool},
    {"MaxPool", 1, 1, 0, WINDOW "ceil_mode storage_order", .build = build_max_pool},
    {"GlobalAveragePool", 1, 1, .unary = husk_global_avg_pool},
    {"GlobalMaxPool", 1, 1, .unary = husk_global_max_pool},
    {"Col2Im", 3, 3, 0, "dilations pads strides", .build = build_col2im},
    {0},
};
