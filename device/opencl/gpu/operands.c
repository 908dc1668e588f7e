#include "device/opencl/gpu/operands.h"

void hk_gpu_size(hk_cl_builder *builder, const char *name, hk_size size) {
    if (hk_is_open(size))
        hk_cl_int(builder, name, (int32_t)size.real);
    else
        hk_cl_define(builder, name, size.real);
}

/* x is dense with its channels last, unless it has so few that it is read in whatever layout it has. */
static void declare_strides_of_x(hk_cl_builder *builder, const hk_cl_job *job) {
    static const char *const names[] = {"X_IMAGE_STRIDE", "X_CHANNEL_STRIDE", "X_ROW_STRIDE",
                                        "X_PIXEL_STRIDE"};
    const hk_gpu_attrs *attrs = job->node->attrs;
    const hk_size *in = attrs->sizes.conv.in;
    hk_size pixel = hk_fixed_size(attrs->problem.conv.c), row = hk_size_times(in[1], pixel);
    hk_size strides[] = {hk_size_times(in[0], row), hk_fixed_size(1), row, pixel};
    const husk_tensor *x = job->node->inputs[attrs->problem.kind == HK_GEMM_WEIGHT_GRAD];
    for (int axis = 0; axis < 4; axis++) {
        if (hk_gemm_has_few_channels(&attrs->problem))
            strides[axis] = hk_stride_size(job->schedule, x, hk_cl_layout(job, x)->strides[axis]);
        hk_gpu_size(builder, names[axis], strides[axis]);
    }
}

static void declare_window(hk_cl_builder *builder, const hk_cl_job *job) {
    static const char *const names[2][8] = {
        {"IN_H", "OUT_H", "TAPS_H", "STRIDE_H", "DILATION_H", "PAD_H", "TAP_STEP_H", "PADDED_H"},
        {"IN_W", "OUT_W", "TAPS_W", "STRIDE_W", "DILATION_W", "PAD_W", "TAP_STEP_W", "PADDED_W"}};
    const hk_gpu_attrs *attrs = job->node->attrs;
    const hk_conv_geometry *g = &attrs->problem.conv;
    const hk_conv_sizes *sizes = &attrs->sizes.conv;
    const hk_window *w = &g->window;
    hk_gpu_size(builder, "IMAGES", sizes->images);
    hk_cl_define(builder, "GROUPS", g->groups);
    hk_cl_define(builder, "CHANNELS", g->c / g->groups);
    hk_cl_define(builder, "FILTERS", g->k / g->groups);
    for (int axis = 0; axis < 2; axis++) {
        hk_size in = sizes->in[axis], out = sizes->out[axis];
        int64_t last_read = hk_window_position(w, axis, out.real - 1, w->kernel[axis] - 1);
        bool padded = hk_is_open(in) || w->pad_before[axis] > 0 || last_read >= in.real;
        const hk_size values[] = {in,
                                  out,
                                  hk_fixed_size(w->kernel[axis]),
                                  hk_fixed_size(w->stride[axis]),
                                  hk_fixed_size(w->dilation[axis]),
                                  hk_fixed_size(w->pad_before[axis]),
                                  hk_fixed_size(hk_gemm_tap_step(w, axis)),
                                  hk_fixed_size(padded)};
        for (int i = 0; i < HK_COUNT(values); i++) hk_gpu_size(builder, names[axis][i], values[i]);
    }
    declare_strides_of_x(builder, job);
}

/* The epilogue's coordinates are (split, row, column). Each entry lists the node's dimensions that a
 * coordinate runs over. With several splits, the node is [splits, ...] and has its channels last. */
static hk_cl_coordinates coordinates_of(const husk_tensor *node) {
    static const hk_cl_coordinates filter_and_window = {3, {0, 1, 3}, {{0}, {0}, {2, 3, 1}}};
    static const hk_cl_coordinates split_filter_and_window = {3, {1, 1, 3}, {{0}, {1}, {2, 3, 4}}};
    static const hk_cl_coordinates pixel_and_channel = {3, {0, 3, 1}, {{0}, {0, 2, 3}, {1}}};
    static const hk_cl_coordinates split_pixel_and_channel = {3, {1, 3, 1}, {{0}, {1, 2, 3}, {4}}};
    const hk_gpu_attrs *attrs = node->attrs;
    bool split = attrs->tiling.splits > 1;
    if (attrs->problem.kind == HK_GEMM_WEIGHT_GRAD)
        return split ? split_filter_and_window : filter_and_window;
    if (attrs->problem.kind != HK_GEMM_MATMUL && node->shape.rank > 2)
        return split ? split_pixel_and_channel : pixel_and_channel;

    /* A matmul's row runs through all of its matrices. */
    int last = node->shape.rank - 1;
    hk_cl_coordinates coordinates = {3, {split, last - split, 1}, {{0}, {0}, {last}}};
    for (int axis = split; axis < last; axis++) coordinates.axes[1][axis - split] = axis;
    return coordinates;
}

hk_cl_builder *hk_gpu_begin_operands(const hk_cl_job *job, const char *name, const char *source) {
    const hk_gpu_attrs *attrs = job->node->attrs;
    hk_cl_builder *builder = hk_cl_begin(job, name, source);
    hk_cl_specialize(builder, true);
    hk_cl_promise_aligned(builder);
    hk_cl_reads(builder, "a", job->node->inputs[0]);
    hk_cl_reads(builder, "b", job->node->inputs[1]);
    bool reads_half = job->node->inputs[0]->dtype == HUSK_F16 || job->node->inputs[1]->dtype == HUSK_F16;
    hk_cl_define(builder, "HALF", reads_half || attrs->problem.precision == HUSK_PRECISION_FP16);
    hk_cl_define(builder, "ON_CPU", job->target->hardware->is_cpu);
    if (attrs->problem.kind != HK_GEMM_MATMUL) declare_window(builder, job);
    return builder;
}

hk_cl_builder *hk_gpu_begin(const hk_cl_job *job, const char *name, const char *source,
                            hk_cl_tile_states *tiles) {
    hk_cl_builder *builder = hk_gpu_begin_operands(job, name, source);
    hk_cl_define(builder, "SPLITS", ((const hk_gpu_attrs *)job->node->attrs)->tiling.splits);
    hk_cl_coordinates coordinates = coordinates_of(job->node);
    hk_cl_reducing_epilogue(builder, &coordinates, tiles);
    return builder;
}
