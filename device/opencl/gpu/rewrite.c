/* Turns convolutions and matmuls into tiled GEMMs, choosing their precision, operand types and tiling. */
#include <math.h>

#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/norm.h"
#include "core/ops/normalize.h"
#include "core/ops/pool.h"
#include "core/ops/view.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/gpu/narrow.h"
#include "device/opencl/gpu/tiling.h"
#include "husk/math.h"

/* From here on, a launch that only casts an operand pays for itself. */
#define CAST_LAUNCH_FLOPS 4e9

/* A step with so many updates has enough weights to share such a launch. */
#define MANY_UPDATES 24

/* Whether the launch that makes the operand can take a cast as its epilogue. */
static bool casts_for_free(husk_tensor *operand) {
    const hk_op *op = hk_gpu_beneath_views(operand)->op;
    return op->op_class == HK_MAP || op == &hk_op_unpool || op == &hk_op_standardize ||
           op == &hk_op_normalize || op == &hk_op_normalize_grad;
}

/* An operand in fp32 is rounded inside the GEMM, but one that has 16 bits already moves twice as fast. */
static bool worth_narrowing(const hk_cl_target *target, const husk_tensor *node,
                            const hk_gemm_problem *problem, int side) {
    if (problem->operands[side].width == 1) return false;
    husk_tensor *operand = hk_gpu_beneath_views(hk_gemm_operand_of(node, side));
    if (hk_as_stored(operand)->dtype == hk_gpu_narrow_type(target)) return true;
    if (target->fuse && casts_for_free(operand) &&
        (problem->kind != HK_GEMM_MATMUL ||
         hk_gpu_is_large(target, (double)hk_nominal_count(operand), HK_GPU_LARGE_MATRIX)))
        return true;
    bool is_weight = operand->variable && operand->op != &hk_op_input;
    if (is_weight && target->update_count == 0) return true;
    double flops = hk_gemm_flops(problem);
    bool shares_launch = is_weight && target->fuse && target->update_count >= MANY_UPDATES;
    return hk_gpu_is_large(
        target, flops, fmax(shares_launch ? 0 : CAST_LAUNCH_FLOPS, 1000 * (double)hk_nominal_count(operand)));
}

/* Plans `node` in one precision, and gives the modelled time, which tunings leave alone. */
static bool plan_in(const hk_cl_target *target, const husk_tensor *node, husk_precision precision,
                    bool pooled, hk_gpu_attrs *attrs, double *time) {
    hk_gpu_limits limits;
    hk_gemm_problem *problem = &attrs->problem;
    hk_gemm_form form = {.precision = precision, .pooled = pooled};
    if (!hk_gpu_limits_for(target, precision, &limits) || !hk_gemm_describe(node, form, problem))
        return false;
    if (hk_gemm_narrow_type(problem) == hk_gpu_narrow_type(target)) {
        for (int side = 0; side < 2; side++) form.narrow[side] = worth_narrowing(target, node, problem, side);
        hk_gemm_describe(node, form, problem);
    }
    attrs->sizes = hk_gemm_sizes_of(node, pooled);
    limits.no_halo = hk_gemm_has_open_pixels(&attrs->sizes);
    limits.no_persistence = hk_is_open(attrs->sizes.columns);
    hk_gpu_candidate best;
    if (!hk_gpu_best_tiling(problem, &limits, 0, &best)) return false;
    const hk_cl_choice *stored = hk_cl_tuned(target->device, problem);
    const hk_gpu_tiling *tuned = stored ? &stored->gpu : NULL;
    hk_gpu_footprint footprint;
    bool usable =
        tuned && (tuned->splits == 0 ? !pooled : hk_gpu_footprint_of(problem, tuned, &limits, &footprint));
    attrs->tiling = usable ? *tuned : best.tiling;
    attrs->is_provisional = !usable && hk_gpu_uses_tensor_cores(problem);
    *time = best.time;
    return true;
}

static bool plan(const hk_cl_target *target, const husk_tensor *node, bool pooled, hk_gpu_attrs *attrs,
                 double *time) {
    husk_precision precision = hk_gpu_arithmetic(target);
    return plan_in(target, node, precision, pooled, attrs, time) ||
           (precision != HUSK_PRECISION_FP32 &&
            plan_in(target, node, HUSK_PRECISION_FP32, pooled, attrs, time));
}

static bool plan_depthwise(const hk_cl_target *target, const husk_tensor *node, hk_gpu_attrs *attrs) {
    hk_gemm_form form = {.precision = HUSK_PRECISION_FP32};
    if (!hk_gpu_depthwise_usable(target) || !hk_gemm_describe(node, form, &attrs->problem)) return false;
    /* Its sums are in fp32 whatever the precision, but in 16 bits it reads half as many bytes of images. */
    bool is_narrow = hk_gpu_narrow_type(target) != HUSK_F32 && target->fuse;
    for (int side = 0; side < (attrs->problem.kind == HK_GEMM_WEIGHT_GRAD ? 2 : 1); side++)
        attrs->problem.operands[side].bytes =
            is_narrow && casts_for_free(hk_gemm_operand_of(node, side)) ? 2 : 4;
    attrs->sizes = hk_gemm_sizes_of(node, false);
    return hk_gpu_plan_depthwise(&attrs->problem, target->hardware, &attrs->tiling);
}

static husk_tensor *gemm_for(const hk_cl_target *target, const husk_tensor *node, const hk_op *op,
                             const hk_gpu_attrs *attrs, const husk_tensor *result) {
    husk_tensor *operands[2];
    for (int side = 0; side < 2; side++) {
        operands[side] = hk_gemm_operand_of(node, side);
        /* Packing rounds weights anyway. */
        bool is_packed_weight =
            attrs->tiling.packed && side == 1 && attrs->problem.kind != HK_GEMM_WEIGHT_GRAD &&
            (attrs->problem.kind != HK_GEMM_MATMUL || hk_gpu_beneath_views(operands[side])->variable);
        if (attrs->problem.operands[side].bytes == 2 && !is_packed_weight)
            operands[side] = hk_gpu_narrowed(target, operands[side]);
    }
    return hk_gpu_multiply(op, attrs, operands, result);
}

husk_tensor *hk_gpu_gemm_for(const hk_cl_target *target, husk_tensor *node) {
    hk_gpu_attrs attrs = {0};
    double time = 0;
    bool is_depthwise = plan_depthwise(target, node, &attrs);
    if (!is_depthwise && (!plan(target, node, false, &attrs, &time) || attrs.tiling.splits == 0)) return node;
    return gemm_for(target, node, is_depthwise ? &hk_gpu_op_depthwise : &hk_gpu_op_gemm, &attrs, node);
}

husk_tensor *hk_gpu_rewrite_gemms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    husk_tensor *result = hk_gpu_gemm_for(target, node);
    if (result == node) return hk_gpu_grouped_gemm_for(target, node);
    /* Batch norm reads its input three times and keeps it for the backward pass. */
    bool kept_narrow = hk_gpu_narrow_type(target) != HUSK_F32 && node->op == &hk_op_conv &&
                       hk_gpu_is_normalized(rewriter, original);
    return kept_narrow ? hk_gpu_through_narrow(target, result) : result;
}

/* --- Pooling in a convolution's epilogue -------------------------------------------------------------- */

static bool halves_both_axes(const husk_tensor *pool) {
    const hk_window *window = &((const hk_pool_attrs *)pool->attrs)->window;
    for (int axis = 0; axis < 2; axis++) {
        if (window->kernel[axis] != 2 || window->stride[axis] != 2 || window->dilation[axis] != 1)
            return false;
        if (window->pad_before[axis] != 0 ||
            pool->shape.dims[2 + axis] != pool->inputs[0]->shape.dims[2 + axis] / 2)
            return false;
    }
    return hk_count(pool) > 0;
}

static husk_tensor *pooled_gemm(const hk_cl_target *target, husk_tensor *pool) {
    const husk_tensor *conv = pool->inputs[0];
    hk_gpu_attrs fused = {0}, apart = {0};
    double fused_time = 0, apart_time = 0;
    if (conv->op != &hk_op_conv || !halves_both_axes(pool) || plan_depthwise(target, conv, &apart))
        return pool;
    if (!plan(target, conv, true, &fused, &fused_time) || !plan(target, conv, false, &apart, &apart_time))
        return pool;
    /* A pooled GEMM cannot be split, which a deep one with few pixels needs more. */
    if (fused_time > 1.25 * apart_time + HK_GPU_LAUNCH_TIME) return pool;
    return gemm_for(target, conv, &hk_gpu_op_gemm, &fused, pool);
}

husk_tensor *hk_gpu_rewrite_pooling(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (node->op == &hk_op_max_pool && target->fuse && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return pooled_gemm(target, node);
    if (node->op != &hk_op_max_pool_tap || node->inputs[1]->op != &hk_gpu_op_gemm) return node;
    return hk_extra_output(
        node->inputs[1],
        (hk_node_spec){.op = &hk_gpu_op_pool_tap, .dtype = node->dtype, .shape = node->shape});
}
