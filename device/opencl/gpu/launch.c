/* The launch of a tiled product. */
#include <inttypes.h>

#include "device/opencl/gpu/tiling.h"
#include "kernels/gpu/conv.cl.h"
#include "kernels/gpu/conv_data_grad.cl.h"
#include "kernels/gpu/conv_weight_grad.cl.h"
#include "kernels/gpu/matmul.cl.h"

static void define_pair(hk_cl_builder *builder, const char *first, const char *second,
                        const int64_t values[2]) {
    hk_cl_define(builder, first, values[0]);
    hk_cl_define(builder, second, values[1]);
}

static void define_conv(hk_cl_builder *builder, const hk_cl_job *job, const hk_gemm_problem *problem) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    hk_cl_define(builder, "IMAGES", g->n);
    hk_cl_define(builder, "GROUPS", g->groups);
    hk_cl_define(builder, "CHANNELS", g->c / g->groups);
    hk_cl_define(builder, "FILTERS", g->k / g->groups);
    define_pair(builder, "IN_H", "IN_W", (int64_t[]){g->h, g->w});
    define_pair(builder, "OUT_H", "OUT_W", (int64_t[]){g->p, g->q});
    define_pair(builder, "TAPS_H", "TAPS_W", w->kernel);
    define_pair(builder, "STRIDE_H", "STRIDE_W", w->stride);
    define_pair(builder, "DILATION_H", "DILATION_W", w->dilation);
    define_pair(builder, "PAD_H", "PAD_W", w->pad_before);
    define_pair(builder, "TAP_STEP_H", "TAP_STEP_W",
                (int64_t[]){hk_gemm_tap_step(w, 0), hk_gemm_tap_step(w, 1)});

    hk_layout x = hk_layout_dense(HUSK_SHAPE(g->n, g->c, g->h, g->w), hk_order_channels_last(4));
    if (hk_gemm_has_few_channels(problem))
        x = *hk_cl_layout(job, job->node->inputs[problem->kind == HK_GEMM_WEIGHT_GRAD]);
    define_pair(builder, "X_IMAGE_STRIDE", "X_CHANNEL_STRIDE", x.strides);
    define_pair(builder, "X_ROW_STRIDE", "X_PIXEL_STRIDE", x.strides + 2);
}

/* The three coordinates that an operation's deliver() hands to the epilogue. */
static hk_cl_coordinates coordinates_of(const husk_tensor *node) {
    const hk_gpu_attrs *attrs = node->attrs;
    bool split = attrs->tiling.parts > 1;
    if (attrs->problem.kind == HK_GEMM_WEIGHT_GRAD)
        return split ? (hk_cl_coordinates){3, {1, 1, 3}, {{0}, {1}, {2, 3, 4}}}
                     : (hk_cl_coordinates){3, {0, 1, 3}, {{0}, {0}, {2, 3, 1}}};
    if (attrs->problem.kind != HK_GEMM_MATMUL)
        return split ? (hk_cl_coordinates){3, {1, 3, 1}, {{0}, {1, 2, 3}, {4}}}
                     : (hk_cl_coordinates){3, {0, 3, 1}, {{0}, {0, 2, 3}, {1}}};
    int last = node->shape.rank - 1;
    hk_cl_coordinates coordinates = {3, {split, last - split, 1}, {{0}, {0}, {last}}};
    for (int axis = split; axis < last; axis++) coordinates.axes[1][axis - split] = axis;
    return coordinates;
}

hk_cl_builder *hk_gpu_begin(const hk_cl_job *job, const char *name, const char *source, int width) {
    const hk_gpu_attrs *attrs = job->node->attrs;
    hk_cl_builder *builder = hk_cl_begin(job, name, source);
    hk_cl_specialize(builder, true);
    hk_cl_promise_aligned(builder);
    hk_cl_reads(builder, "a", job->node->inputs[0]);
    hk_cl_reads(builder, "b", job->node->inputs[1]);
    hk_cl_define(builder, "ON_CPU", job->target->hardware->is_cpu);
    hk_cl_define(builder, "PARTS", attrs->tiling.parts);
    if (attrs->problem.kind != HK_GEMM_MATMUL) define_conv(builder, job, &attrs->problem);
    hk_cl_coordinates coordinates = coordinates_of(job->node);
    hk_cl_epilogue(builder, "epilogue", &coordinates, width);
    return builder;
}

static husk_status define_strides(hk_cl_builder *builder, const hk_cl_job *job, int side) {
    const husk_tensor *operand = job->node->inputs[side];
    const int64_t *strides = hk_cl_layout(job, operand)->strides, *dims = operand->shape.dims;
    int rank = operand->shape.rank;
    hk_cl_define(builder, side == 0 ? "A_INDEX_STRIDE" : "B_INDEX_STRIDE", strides[rank - 2 + side]);
    hk_cl_define(builder, side == 0 ? "A_K_STRIDE" : "B_K_STRIDE", strides[rank - 1 - side]);
    hk_text offset = {0};
    hk_text_printf(&offset, "(0");
    for (int axis = 0; axis < rank - 2; axis++) {
        hk_text_printf(&offset, " + batch / %" PRId64 " %% %" PRId64 " * %" PRId64,
                       hk_shape_product(operand->shape, axis + 1, rank - 2), dims[axis], strides[axis]);
    }
    hk_text_printf(&offset, ")");
    hk_cl_define_text(builder, side == 0 ? "A_BATCH_OFFSET" : "B_BATCH_OFFSET", hk_text_chars(&offset));
    bool failed = offset.failed;
    hk_text_free(&offset);
    return failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

static void define_problem(hk_cl_builder *builder, const hk_gemm_problem *p) {
    const hk_gemm_operand *a = &p->operands[0], *b = &p->operands[1];
    hk_cl_define(builder, "TENSOR_CORES", p->precision != HUSK_PRECISION_FP32);
    hk_cl_define(builder, "BF16", p->precision == HUSK_PRECISION_BF16);
    hk_cl_define(builder, "BATCHES", p->batches);
    hk_cl_define(builder, "ROWS", p->rows);
    hk_cl_define(builder, "COLUMNS", p->columns);
    hk_cl_define(builder, "DEPTH", p->depth);
    hk_cl_define(builder, "RESULT_WIDTH", p->result_width);
    hk_cl_define(builder, "POOLED", p->pooled);
    define_pair(builder, "A_BYTES", "B_BYTES", (int64_t[]){a->bytes, b->bytes});
    define_pair(builder, "A_ALONG_K", "B_ALONG_K", (int64_t[]){a->along_k, b->along_k});
    define_pair(builder, "A_WIDTH", "B_WIDTH", (int64_t[]){a->width, b->width});
}

static void define_tiling(hk_cl_builder *builder, const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                          const hk_gpu_footprint *f) {
    hk_cl_define(builder, "TILE_M", t->m);
    hk_cl_define(builder, "TILE_N", t->n);
    hk_cl_define(builder, "TILE_K", t->k);
    hk_cl_define(builder, "SPREAD_M", t->spread_m);
    hk_cl_define(builder, "SPREAD_N", t->spread_n);
    hk_cl_define(builder, "SPREAD_K", t->spread_k);
    hk_cl_define(builder, "STAGES", f->stages);
    hk_cl_define(builder, "SLAB_ROWS", f->slab_rows);
    hk_cl_define(builder, "A_PATCHED", t->patched && problem->kind != HK_GEMM_WEIGHT_GRAD);
    hk_cl_define(builder, "B_PATCHED", t->patched && problem->kind == HK_GEMM_WEIGHT_GRAD);
    /* The L1 cache serves overlapping windows, and weights that all groups read at once. Patches read nothing
     * twice, and in a long launch the little cache that they leave only limits the copies in flight. */
    bool is_long = (double)f->groups * (double)(f->steps * f->fetched_bytes) > 128e6;
    hk_cl_define(builder, "BYPASS_L1", t->patched && problem->kind != HK_GEMM_WEIGHT_GRAD && is_long);
    hk_cl_define(builder, "PATCH_PIXELS", f->patch_pixels);
    hk_cl_define(builder, "PATCH_CHANNELS", f->patch_channels);
    hk_gpu_canvas canvas;
    if (!t->patched || !hk_gpu_canvas_of(problem, &canvas)) return;
    hk_cl_define(builder, "SOURCE_CHANNELS", canvas.channels);
    define_pair(builder, "SOURCE_H", "SOURCE_W", canvas.source);
    define_pair(builder, "SOURCE_PAD_H", "SOURCE_PAD_W", canvas.pad_before);
    define_pair(builder, "PATCH_H", "PATCH_W", canvas.size);
}

const char *hk_gpu_kernel_name(const hk_gemm_problem *problem) {
    static const char *const names[] = {"gpu_matmul", "gpu_conv", "gpu_conv_data_grad",
                                        "gpu_conv_weight_grad"};
    return problem->pooled ? "gpu_conv_pool" : names[problem->kind];
}

static hk_cl_builder *begin_product(const hk_cl_job *job, const hk_gemm_problem *problem) {
    const char *sources[] = {kernel_gpu_matmul, kernel_gpu_conv, kernel_gpu_conv_data_grad,
                             kernel_gpu_conv_weight_grad};
    const husk_tensor *taps = hk_cl_extra_output(job, &hk_gpu_op_pool_tap),
                      *moments = hk_cl_extra_output(job, &hk_gpu_op_moments);
    const char *name = moments ? "gpu_conv_moments" : hk_gpu_kernel_name(problem);
    hk_cl_builder *builder = hk_gpu_begin(job, name, sources[problem->kind], (int)problem->result_width);
    hk_cl_define(builder, "KEEPS_TAPS", taps != NULL);
    hk_cl_define(builder, "KEEPS_MOMENTS", moments != NULL);
    if (taps) hk_cl_writes(builder, "winning_taps", taps);
    if (moments) hk_cl_writes(builder, "tile_moments", moments);
    return builder;
}

husk_status hk_gpu_emit_gemm(const hk_cl_job *job, const hk_gpu_limits *limits) {
    const hk_gpu_attrs *attrs = job->node->attrs;
    hk_gemm_problem problem = attrs->problem;
    for (int side = 0; side < 2 && problem.kind == HK_GEMM_MATMUL; side++) {
        const husk_tensor *operand = job->node->inputs[side];
        problem.operands[side] = hk_gemm_strided_operand(operand, hk_cl_layout(job, operand), side);
    }
    /* The tiling was chosen before the layouts were. An extra output's shape may depend on it. */
    hk_gpu_candidate choice = {.tiling = attrs->tiling};
    hk_gpu_footprint footprint;
    if (!hk_gpu_footprint_of(&problem, &choice.tiling, limits, &footprint)) {
        if (!hk_cl_extra_output(job, &hk_gpu_op_moments))
            hk_gpu_rank_tilings(&problem, limits, attrs->tiling.parts, &choice, 1);
        if (!hk_gpu_footprint_of(&problem, &choice.tiling, limits, &footprint))
            return hk_fail(HUSK_ERR_DEVICE, "no tiling fits the device's work-groups and local memory");
    }

    hk_cl_builder *builder = begin_product(job, &problem);
    define_problem(builder, &problem);
    define_tiling(builder, &problem, &choice.tiling, &footprint);

    husk_status status = HUSK_OK;
    for (int side = 0; side < 2 && problem.kind == HK_GEMM_MATMUL && status == HUSK_OK; side++)
        status = define_strides(builder, job, side);
    husk_status launched =
        hk_cl_launch(builder, (hk_cl_grid){{footprint.groups}, {(int)footprint.group_size}});
    return status != HUSK_OK ? status : launched;
}
