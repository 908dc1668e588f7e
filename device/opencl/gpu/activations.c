/* Under bf16, the images that pass between launches are stored in 16 bits, which halves the time of all that
 * memory bounds. Arithmetic stays in fp32. */
#include "core/ops/elementwise.h"
#include "core/ops/norm.h"
#include "core/ops/reduce.h"
#include "device/opencl/gpu/gemm.h"
#include "husk/math.h"

husk_tensor *hk_gpu_through_bf16(husk_tensor *x) {
    return husk_cast(husk_cast(x, HUSK_BF16), HUSK_F32);
}

static bool is_cast(const husk_tensor *node, husk_dtype from, husk_dtype to) {
    return node && node->op == &hk_op_cast && node->inputs[0]->dtype == from && node->dtype == to;
}

static bool is_convolution(const husk_tensor *node, hk_gemm_kind kind) {
    return (node->op == &hk_gpu_op_gemm || node->op == &hk_gpu_op_depthwise) &&
           ((const hk_gpu_attrs *)node->attrs)->problem.kind == kind;
}

/* A convolution reads it in bf16, so its other users need no second copy. */
static bool is_narrow_operand(const hk_rewriter *rewriter, const husk_tensor *original) {
    const husk_tensor *cast = hk_rewriter_user(rewriter, original, &hk_op_cast);
    return is_cast(cast, HUSK_F32, HUSK_BF16) && (hk_rewriter_user(rewriter, cast, &hk_gpu_op_gemm) ||
                                                  hk_rewriter_user(rewriter, cast, &hk_gpu_op_depthwise));
}

/* The gradient that reaches a batch norm is summed over each channel, and centred by that sum. */
static bool is_centred(const hk_rewriter *rewriter, const husk_tensor *original) {
    const husk_tensor *sum = hk_rewriter_user(rewriter, original, &hk_op_reduce);
    return sum && hk_reduces_to_channels(sum) && hk_rewriter_user(rewriter, original, &hk_op_sub) &&
           !hk_rewriter_user(rewriter, original, &hk_op_standardize) &&
           hk_rewriter_user(rewriter, original, &hk_op_mul);
}

husk_tensor *hk_gpu_narrow_activations(hk_rewriter *rewriter, husk_tensor *node,
                                       const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (target->precision != HUSK_PRECISION_BF16 || !target->fuse) return node;
    if (is_cast(node, HUSK_F32, HUSK_BF16) && is_cast(node->inputs[0], HUSK_BF16, HUSK_F32))
        return node->inputs[0]->inputs[0];
    bool is_gradient = is_convolution(node, HK_GEMM_DATA_GRAD);
    bool is_computed = is_gradient || node->op == &hk_op_standardize ||
                       (node->op->op_class == HK_MAP && node->op != &hk_op_cast);
    if (!is_computed || node->dtype != HUSK_F32 || node->shape.rank != 4 || hk_is_unit(hk_dims(node, 2, 4)) ||
        hk_rewriter_uses(rewriter, original) < 2)
        return node;
    return is_gradient || is_narrow_operand(rewriter, original) || is_centred(rewriter, original)
               ? hk_gpu_through_bf16(node)
               : node;
}
