/* Spares batch norm its passes over a convolution's result, which cost as much as the convolution itself. */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/norm.h"
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "device/opencl/codegen/window.h"
#include "device/opencl/gpu/gemm.h"
#include "device/opencl/gpu/narrow.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "kernels/gpu/scaled_pool.cl.h"

#define ALL_BUT_CHANNELS 0xd
#define LARGE_IMAGES (1 << 20)

/* (x, scale) -> the elements of x that max pooling picks from x * scale. The scale may be the scalar 1. */
const hk_op hk_gpu_op_scaled_pool = {.name = "gpu_scaled_pool",
                                     .op_class = HK_KERNEL,
                                     .input_count = 2,
                                     .attr_bytes = sizeof(hk_pool_attrs),
                                     .given_type = true};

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

/* --- Pooling before normalizing ------------------------------------------------------------------------- */

static husk_tensor *scaled_pool(const husk_tensor *pool, husk_tensor *x, husk_tensor *scale) {
    return hk_node_new(&(hk_node_spec){.op = &hk_gpu_op_scaled_pool,
                                       .input_count = 2,
                                       .inputs = (husk_tensor *[]){x, scale},
                                       .attrs = pool->attrs,
                                       .dtype = HUSK_F32,
                                       .shape = pool->shape,
                                       .open_dims = pool->open_dims});
}

/* A batch norm rises or falls with x, so only the winners of the pooling need to be normalized. The same
 * kernel also lets any other large input be stored in 16 bits. */
static husk_tensor *pool_first(const hk_cl_target *target, husk_tensor *pool) {
    const hk_window *window = &((const hk_pool_attrs *)pool->attrs)->window;
    husk_tensor *x = pool->inputs[0];
    if (window->kernel[0] * window->kernel[1] > 256) return pool;
    if (is_batch_norm(x))
        return hk_standardize_values(x,
                                     scaled_pool(pool, hk_as_stored(x->inputs[0]), hk_standardize_scale(x)));
    if (hk_gpu_narrow_type(target) == HUSK_F32 || x->dtype != HUSK_F32 ||
        !hk_gpu_is_large(target, (double)hk_nominal_count(x), LARGE_IMAGES) ||
        !(x->op->op_class == HK_MAP || x->op == &hk_gpu_op_gemm))
        return pool;
    return scaled_pool(pool, hk_gpu_narrowed(target, x), husk_scalar(x, 1));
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
    if (picked->op != &hk_gpu_op_scaled_pool || picked->inputs[0] != hk_as_stored(centred->inputs[0]))
        return sum;
    return hk_node(&hk_op_reduce, sum->attrs,
                   husk_mul(unpooled->inputs[0], husk_sub(picked, centred->inputs[1])));
}

husk_status hk_gpu_emit_scaled_pool(const hk_cl_job *job) {
    const hk_pool_attrs *attrs = job->node->attrs;
    hk_cl_builder *builder = hk_cl_begin_pixels(job, kernel_gpu_scaled_pool);
    hk_cl_window(builder, &attrs->window, attrs->input_size, job->node->shape.dims + 2);
    hk_cl_define(builder, "NARROW", job->node->inputs[0]->dtype != HUSK_F32);
    hk_cl_define(builder, "HALF", job->node->inputs[0]->dtype == HUSK_F16);
    hk_cl_define(builder, "SCALES", job->node->inputs[1]->shape.rank > 0);
    if (job->node->inputs[1]->shape.rank > 0) hk_cl_reads(builder, "scale", job->node->inputs[1]);
    hk_cl_define(builder, "KEEPS_TAPS", hk_cl_extra_output(job, &hk_gpu_op_pool_tap) != NULL);
    if (hk_cl_extra_output(job, &hk_gpu_op_pool_tap))
        hk_cl_writes(builder, "taps", hk_cl_extra_output(job, &hk_gpu_op_pool_tap));
    return hk_cl_launch_pixels(job, builder, attrs->window.kernel[0] * attrs->window.kernel[1]);
}

/* --- Masks ---------------------------------------------------------------------------------------------- */

/* A batch norm's backward pass reads the norm's input anyway. So the gradient of a ReLU after it computes the
 * norm again, and need not read the ReLU's result. */
static husk_tensor *mask_from_norm(husk_tensor *mask) {
    const husk_tensor *relu = mask->inputs[0];
    if (relu->op != &hk_op_relu || !is_batch_norm(relu->inputs[0]) || !hk_is_fill(mask->inputs[1], 0))
        return mask;
    return husk_gt(relu->inputs[0], mask->inputs[1]);
}

husk_tensor *hk_gpu_rewrite_norms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!target->fuse) return node;
    if (hk_reduces_to_channels(node) && ((const hk_reduce_attrs *)node->attrs)->kind == HK_REDUCE_SUM)
        return sum_before_unpooling(node);
    if (node->op == &hk_op_max_pool && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return pool_first(target, node);
    if (node->op == &hk_op_max_pool_tap) return taps_of_scaled_pool(node);
    return node->op == &hk_op_gt ? mask_from_norm(node) : node;
}
