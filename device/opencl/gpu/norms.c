/* Spares batch norm its passes over a convolution's result, which cost as much as the convolution itself. */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/norm.h"
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "device/opencl/codegen/window.h"
#include "device/opencl/gpu/gemm.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "kernels/gpu/scaled_pool.cl.h"

#define ALL_BUT_CHANNELS 0xd

/* (a, b, GEMM) -> [tiles, MOMENT_KINDS * filters, 1, 1]; see kernels/gpu/moments.cl. A sum over the tiles
 * then has the shape of a batch norm's statistics, so all that follows from those joins its launch. */
enum { MEAN, SQUARES, ROW_COUNT, MOMENT_KINDS };
const hk_op hk_gpu_op_moments = {.name = "gpu_moments",
                                 .op_class = HK_EXTRA_OUTPUT,
                                 .output_index = 2,
                                 .input_count = 3,
                                 .given_type = true};

/* (x, scale) -> the elements of x that max pooling picks from x * scale. */
const hk_op hk_gpu_op_scaled_pool = {.name = "gpu_scaled_pool",
                                     .op_class = HK_KERNEL,
                                     .input_count = 2,
                                     .attr_bytes = sizeof(hk_pool_attrs),
                                     .given_type = true};

static bool reduces_to_channels(const husk_tensor *node, hk_reduce_kind kind) {
    const hk_reduce_attrs *attrs = node->attrs;
    return node->op == &hk_op_reduce && attrs->kind == kind && attrs->axes == ALL_BUT_CHANNELS &&
           node->inputs[0]->shape.rank == 4;
}

static bool is_batch_norm(const husk_tensor *node) {
    return node && node->op == &hk_op_standardize && node->shape.rank == 4 &&
           ((const hk_standardize_attrs *)node->attrs)->axes == ALL_BUT_CHANNELS;
}

bool hk_gpu_is_normalized(const hk_rewriter *rewriter, const husk_tensor *original) {
    return is_batch_norm(hk_rewriter_user(rewriter, original, &hk_op_standardize));
}

/* Whether `node` is `op` of an image and of one value for each of its channels. */
static bool is_per_channel(const husk_tensor *node, const hk_op *op) {
    return node->op == op && node->dtype == HUSK_F32 && node->shape.rank == 4 &&
           hk_shape_equal(node->inputs[0]->shape, node->shape) &&
           hk_shape_equal(node->inputs[1]->shape, HUSK_SHAPE(1, node->shape.dims[1], 1, 1));
}

/* What a cast up from bf16 reads; any other tensor itself. */
static husk_tensor *as_stored(husk_tensor *x) {
    return x->op == &hk_op_cast && x->inputs[0]->dtype == HUSK_BF16 ? x->inputs[0] : x;
}

/* --- Statistics from the convolution's tiles ------------------------------------------------------------ */

static husk_tensor *moment(husk_tensor *moments, int kind) {
    int64_t filters = moments->shape.dims[1] / MOMENT_KINDS;
    return husk_slice(moments, 1, kind * filters, (kind + 1) * filters, 1);
}

static husk_tensor *mean_over_rows(husk_tensor *of_tiles, double rows) {
    husk_tensor *sum = hk_reduce(of_tiles, HK_REDUCE_SUM, 1, true);
    return husk_div(sum, husk_scalar(sum, rows));
}

/* The sum or the variance of all rows. Each tile's mean is taken as a distance from the first tile's, so that
 * a large mean cancels before any square is taken. */
static husk_tensor *combine_tiles(husk_tensor *moments, husk_tensor *bias, double rows, bool wants_sum) {
    husk_tensor *means = moment(moments, MEAN), *origin = husk_slice(means, 0, 0, 1, 1);
    husk_tensor *distances = husk_sub(means, origin),
                *weighted = husk_mul(distances, moment(moments, ROW_COUNT));
    husk_tensor *shift = mean_over_rows(weighted, rows);
    if (wants_sum) {
        husk_tensor *mean = husk_add(origin, shift);
        return husk_mul(bias ? husk_add(mean, bias) : mean, husk_scalar(mean, rows));
    }
    husk_tensor *squares = husk_add(moment(moments, SQUARES), husk_mul(weighted, distances));
    return husk_relu(husk_sub(mean_over_rows(squares, rows), husk_square(shift)));
}

static husk_tensor *statistic_from_tiles(husk_tensor *statistic) {
    husk_tensor *x = statistic->inputs[0];
    bool biased = is_per_channel(x, &hk_op_add);
    husk_tensor *gemm = as_stored(biased ? x->inputs[0] : x);
    if (gemm->dtype == HUSK_BF16 && gemm->op == &hk_op_cast) gemm = gemm->inputs[0];
    if (gemm->op != &hk_gpu_op_gemm) return statistic;
    const hk_gpu_attrs *attrs = gemm->attrs;
    if (attrs->problem.kind != HK_GEMM_CONV || attrs->problem.pooled || attrs->tiling.splits > 1)
        return statistic;

    hk_size rows = attrs->sizes.rows;
    int64_t tiles = hk_ceil_div(rows.real, attrs->tiling.m);
    hk_size open_dims[HUSK_MAX_RANK] = {{0}};
    if (hk_is_open(rows)) open_dims[0] = hk_irregular_size(tiles, hk_ceil_div(rows.nominal, attrs->tiling.m));
    husk_tensor *moments = hk_extra_output(
        gemm, (hk_node_spec){.op = &hk_gpu_op_moments,
                             .dtype = HUSK_F32,
                             .shape = HUSK_SHAPE(tiles, MOMENT_KINDS * x->shape.dims[1], 1, 1),
                             .open_dims = open_dims});
    return combine_tiles(moments, biased ? x->inputs[1] : NULL, (double)rows.real,
                         reduces_to_channels(statistic, HK_REDUCE_SUM));
}

/* --- Pooling before normalizing ------------------------------------------------------------------------- */

/* A batch norm rises or falls with x, so only the winners of the pooling need to be normalized. */
static husk_tensor *pool_first(husk_tensor *pool) {
    const hk_window *window = &((const hk_pool_attrs *)pool->attrs)->window;
    const husk_tensor *norm = pool->inputs[0];
    if (!is_batch_norm(norm) || window->kernel[0] * window->kernel[1] > 256) return pool;
    husk_tensor *picked = hk_node_new(
        &(hk_node_spec){.op = &hk_gpu_op_scaled_pool,
                        .input_count = 2,
                        .inputs = (husk_tensor *[]){as_stored(norm->inputs[0]), hk_standardize_scale(norm)},
                        .attrs = pool->attrs,
                        .dtype = HUSK_F32,
                        .shape = pool->shape,
                        .open_dims = pool->open_dims});
    return hk_standardize_values(norm, picked);
}

/* The taps of a pooling that pool_first() has replaced by maps over a scaled one. */
static husk_tensor *taps_of_scaled_pool(husk_tensor *taps) {
    husk_tensor *picked = taps->inputs[1];
    while (picked->op->op_class == HK_MAP) picked = picked->inputs[0];
    if (picked->op != &hk_gpu_op_scaled_pool) return taps;
    return hk_extra_output(
        picked, (hk_node_spec){.op = &hk_gpu_op_pool_tap, .dtype = taps->dtype, .shape = taps->shape});
}

/* Unpooling only moves values about within a channel, so the sums of the backward pass can do without it. It
 * then has one use left, which becomes its epilogue. */
static husk_tensor *sum_before_unpooling(husk_tensor *sum) {
    husk_tensor *terms = sum->inputs[0];
    if (terms->op == &hk_op_unpool) return hk_node(&hk_op_reduce, sum->attrs, terms->inputs[0]);
    if (terms->op != &hk_op_mul || terms->inputs[0]->op != &hk_op_unpool) return sum;
    const husk_tensor *unpooled = terms->inputs[0], *centred = terms->inputs[1], *taps = unpooled->inputs[1];
    if (taps->op != &hk_gpu_op_pool_tap || !is_per_channel(centred, &hk_op_sub)) return sum;
    husk_tensor *picked = taps->inputs[2];
    if (picked->op != &hk_gpu_op_scaled_pool || picked->inputs[0] != as_stored(centred->inputs[0]))
        return sum;
    return hk_node(&hk_op_reduce, sum->attrs,
                   husk_mul(unpooled->inputs[0], husk_sub(picked, centred->inputs[1])));
}

husk_status hk_gpu_emit_scaled_pool(const hk_cl_job *job) {
    const hk_pool_attrs *attrs = job->node->attrs;
    hk_cl_builder *builder = hk_cl_begin_pixels(job, kernel_gpu_scaled_pool);
    hk_cl_window(builder, &attrs->window, attrs->input_size, job->node->shape.dims + 2);
    hk_cl_define(builder, "SOURCE_BF16", job->node->inputs[0]->dtype == HUSK_BF16);
    hk_cl_reads(builder, "scale", job->node->inputs[1]);
    hk_cl_define(builder, "KEEPS_TAPS", hk_cl_extra_output(job, &hk_gpu_op_pool_tap) != NULL);
    if (hk_cl_extra_output(job, &hk_gpu_op_pool_tap))
        hk_cl_writes(builder, "taps", hk_cl_extra_output(job, &hk_gpu_op_pool_tap));
    return hk_cl_launch_pixels(job, builder, attrs->window.kernel[0] * attrs->window.kernel[1]);
}

/* --- Masks ---------------------------------------------------------------------------------------------- */

/* If a GEMM has a ReLU's result as bf16, the ReLU's gradient reads that too, and the fp32 need not be
 * kept. */
static husk_tensor *mask_from_bf16(const hk_rewriter *rewriter, husk_tensor *mask,
                                   const husk_tensor *original) {
    const husk_tensor *relu = original->inputs[0];
    if (relu->op != &hk_op_relu || relu->dtype != HUSK_F32 || !hk_is_fill(mask->inputs[1], 0)) return mask;
    const husk_tensor *cast = hk_rewriter_user(rewriter, relu, &hk_op_cast);
    if (!cast || cast->dtype != HUSK_BF16 || !hk_rewriter_user(rewriter, cast, &hk_gpu_op_gemm)) return mask;
    return husk_gt(husk_cast(husk_cast(mask->inputs[0], HUSK_BF16), HUSK_F32), mask->inputs[1]);
}

husk_tensor *hk_gpu_rewrite_norms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!target->fuse) return node;
    bool is_sum = reduces_to_channels(node, HK_REDUCE_SUM);
    if ((is_sum || reduces_to_channels(node, HK_REDUCE_VARIANCE)) &&
        hk_gpu_is_normalized(rewriter, original->inputs[0]))
        return statistic_from_tiles(node);
    if (is_sum) return sum_before_unpooling(node);
    if (node->op == &hk_op_max_pool && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return pool_first(node);
    if (node->op == &hk_op_max_pool_tap) return taps_of_scaled_pool(node);
    if (node->op == &hk_op_gt && target->precision == HUSK_PRECISION_BF16)
        return mask_from_bf16(rewriter, node, original);
    return node;
}
