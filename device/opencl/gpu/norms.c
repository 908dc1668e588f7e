/* Spares batch norm its passes over a convolution's result, which cost as much as the convolution itself. */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "device/opencl/gpu/product.h"
#include "device/opencl/layers/topics.h"
#include "husk/math.h"
#include "kernels/gpu/scaled_pool.cl.h"

#define ALL_BUT_CHANNELS 0xd

/* (a, b, product) -> [2 * tiles, k, 1, 1]; see kernels/gpu/moments.cl. */
const hk_op hk_gpu_op_moments = {
    .name = "gpu_moments", .op_class = HK_SIBLING, .input_count = 3, .given_type = true};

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

bool hk_gpu_is_normalized(const husk_tensor *x) {
    for (int id = x->id + 1; id < x->graph->node_count; id++) {
        const husk_tensor *node = x->graph->nodes[id];
        if (reduces_to_channels(node, HK_REDUCE_VARIANCE) && node->inputs[0] == x) return true;
    }
    return false;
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

static husk_tensor *statistic_from_tiles(husk_tensor *statistic) {
    husk_tensor *x = statistic->inputs[0];
    bool biased = is_per_channel(x, &hk_op_add);
    husk_tensor *product = as_stored(biased ? x->inputs[0] : x);
    if (product->dtype == HUSK_BF16 && product->op == &hk_op_cast) product = product->inputs[0];
    if (product->op != &hk_gpu_op_product) return statistic;
    const hk_gpu_attrs *attrs = product->attrs;
    if (attrs->problem.kind != HK_GPU_CONV || attrs->problem.pooled || attrs->tiling.parts > 1)
        return statistic;
    if (attrs->problem.rows % attrs->tiling.m != 0) return statistic;

    husk_shape shape = HUSK_SHAPE(2 * attrs->problem.rows / attrs->tiling.m, x->shape.dims[1], 1, 1);
    husk_tensor *samples = hk_gpu_sibling(&hk_gpu_op_moments, product, HUSK_F32, shape);
    if (biased) samples = husk_add(samples, x->inputs[1]);
    husk_tensor *result = hk_node(&hk_op_reduce, statistic->attrs, samples);
    if (!result || !reduces_to_channels(statistic, HK_REDUCE_SUM)) return result;
    return husk_mul(result, husk_scalar(result, (double)attrs->tiling.m / 2));
}

/* --- Pooling before normalizing ------------------------------------------------------------------------- */

/* (x - mean) * scale + bias rises or falls with x, so only the winners need to be normalized. */
static husk_tensor *pool_first(husk_tensor *pool) {
    const hk_window *window = &((const hk_pool_attrs *)pool->attrs)->window;
    husk_tensor *input = pool->inputs[0];
    bool biased = is_per_channel(input, &hk_op_add);
    husk_tensor *scaled = biased ? input->inputs[0] : input;
    if (!is_per_channel(scaled, &hk_op_mul) || !is_per_channel(scaled->inputs[0], &hk_op_sub)) return pool;
    if (window->kernel[0] * window->kernel[1] > 256) return pool;
    husk_tensor *centred = scaled->inputs[0], *scale = scaled->inputs[1];
    husk_tensor *picked =
        hk_node_new(&(hk_node_spec){.op = &hk_gpu_op_scaled_pool,
                                    .input_count = 2,
                                    .inputs = (husk_tensor *[]){as_stored(centred->inputs[0]), scale},
                                    .attrs = pool->attrs,
                                    .dtype = HUSK_F32,
                                    .shape = pool->shape});
    husk_tensor *result = husk_mul(husk_sub(picked, centred->inputs[1]), scale);
    return biased ? husk_add(result, input->inputs[1]) : result;
}

/* The taps of a pooling that pool_first() has replaced by maps over a scaled one. */
static husk_tensor *taps_of_scaled_pool(husk_tensor *taps) {
    husk_tensor *picked = taps->inputs[1];
    while (picked->op->op_class == HK_MAP) picked = picked->inputs[0];
    if (picked->op != &hk_gpu_op_scaled_pool) return taps;
    return hk_gpu_sibling(&hk_gpu_op_pool_tap, picked, taps->dtype, taps->shape);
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
    hk_cl_define(builder, "KEEPS_TAPS", job->task->sibling != NULL);
    if (job->task->sibling) hk_cl_writes(builder, "taps", job->task->sibling);
    return hk_cl_launch_pixels(job, builder, attrs->window.kernel[0] * attrs->window.kernel[1]);
}

/* --- Masks ---------------------------------------------------------------------------------------------- */

/* If a product has a ReLU's result as bf16, the ReLU's gradient reads that too, and the fp32 need not be
 * kept. */
static husk_tensor *mask_from_bf16(husk_tensor *mask, const husk_tensor *original) {
    const husk_tensor *relu = original->inputs[0];
    if (relu->op != &hk_op_relu || relu->dtype != HUSK_F32 || !hk_is_fill(mask->inputs[1], 0)) return mask;
    for (int id = relu->id + 1; id < original->id; id++) {
        const husk_tensor *node = relu->graph->nodes[id];
        if (node->op != &hk_gpu_op_product) continue;
        const husk_tensor *operand = node->inputs[0];
        if (operand->op == &hk_op_cast && operand->dtype == HUSK_BF16 && operand->inputs[0] == relu)
            return husk_gt(husk_cast(husk_cast(mask->inputs[0], HUSK_BF16), HUSK_F32), mask->inputs[1]);
    }
    return mask;
}

husk_tensor *hk_gpu_rewrite_norms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!target->fuse) return node;
    bool is_sum = reduces_to_channels(node, HK_REDUCE_SUM);
    if ((is_sum || reduces_to_channels(node, HK_REDUCE_VARIANCE)) &&
        hk_gpu_is_normalized(original->inputs[0]))
        return statistic_from_tiles(node);
    if (is_sum) return sum_before_unpooling(node);
    if (node->op == &hk_op_max_pool && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return pool_first(node);
    if (node->op == &hk_op_max_pool_tap) return taps_of_scaled_pool(node);
    if (node->op == &hk_op_gt && target->precision == HUSK_PRECISION_BF16)
        return mask_from_bf16(node, original);
    return node;
}
