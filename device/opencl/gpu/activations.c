/* Choosing the activations, and their gradients, that are stored in 16 bits. */
#include "core/ops/attention.h"
#include "core/ops/elementwise.h"
#include "core/ops/norm.h"
#include "core/ops/normalize.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "device/opencl/gpu/gemm.h"
#include "device/opencl/gpu/narrow.h"
#include "husk/math.h"

static bool is_gemm(const husk_tensor *node, hk_gemm_kind kind) {
    return (node->op == &hk_gpu_op_gemm || node->op == &hk_gpu_op_depthwise) &&
           ((const hk_gpu_attrs *)node->attrs)->problem.kind == kind;
}

static bool is_multiplied(const hk_rewriter *rewriter, const husk_tensor *original) {
    static const hk_op *const products[] = {&hk_gpu_op_gemm, &hk_gpu_op_depthwise, &hk_op_attention},
                              *const views[] = {&hk_op_reshape, &hk_op_permute, &hk_op_slice};
    for (int i = 0; i < HK_COUNT(products); i++) {
        const husk_tensor *view = hk_rewriter_user(rewriter, original, views[i]);
        if (hk_rewriter_user(rewriter, original, products[i]) || (view && is_multiplied(rewriter, view)))
            return true;
    }
    return false;
}

/* A product reads it in 16 bits, so its other users need no second copy. */
static bool is_narrow_operand(const hk_rewriter *rewriter, const husk_tensor *original) {
    const husk_tensor *cast = hk_rewriter_user(rewriter, original, &hk_op_cast);
    return cast && cast->dtype == hk_gpu_narrow_type(hk_rewriter_context(rewriter)) &&
           is_multiplied(rewriter, cast);
}

/* The gradient that reaches a batch norm is summed over each channel, and centred by that sum. */
static bool is_centred(const hk_rewriter *rewriter, const husk_tensor *original) {
    const husk_tensor *sum = hk_rewriter_user(rewriter, original, &hk_op_reduce);
    return sum && hk_reduces_to_channels(sum) && hk_rewriter_user(rewriter, original, &hk_op_sub) &&
           !hk_rewriter_user(rewriter, original, &hk_op_standardize) &&
           hk_rewriter_user(rewriter, original, &hk_op_mul);
}

/* With or without its bias. A residual sum is none, so the stream of a transformer stays in fp32. */
static bool is_dense_layer(const husk_tensor *node) {
    for (int side = 0; side < 2 && node->op == &hk_op_add; side++) {
        if (hk_nominal_count(node->inputs[1 - side]) == node->shape.dims[1])
            return is_gemm(node->inputs[side], HK_GEMM_MATMUL);
    }
    return is_gemm(node, HK_GEMM_MATMUL);
}

/* For a node that has several users, and so is likely to be stored. */
static bool is_stored_narrow(const hk_rewriter *rewriter, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    bool is_map = original->op == &hk_op_standardize ||
                  (original->op->op_class == HK_MAP && original->op != &hk_op_cast);
    if (original->shape.rank == 4 && !hk_is_unit(hk_dims(original, 2, 4)))
        return is_gemm(original, HK_GEMM_DATA_GRAD) ||
               (is_map && (is_narrow_operand(rewriter, original) || is_centred(rewriter, original)));
    if (!hk_gpu_is_large(target, (double)hk_nominal_count(original), HK_GPU_LARGE_MATRIX)) return false;
    if (is_map && is_narrow_operand(rewriter, original)) return true;
    /* A backward pass reads these much later. A weight's gradient, which has a transposed operand, is none.
     */
    bool is_activation =
        original->op == &hk_op_normalize || (original->shape.rank == 2 && is_dense_layer(original));
    return is_activation && target->update_count > 0 &&
           !(original->gradient_of && original->inputs[0]->op == &hk_op_permute);
}

/* A view of a cast would have the cast's result stored. */
static husk_tensor *widen_after_view(husk_tensor *view) {
    husk_tensor *stored = hk_as_stored(view->inputs[0]);
    if (stored == view->inputs[0] || view->op == &hk_op_broadcast) return view;
    hk_node_spec spec = hk_spec_of(view);
    spec.inputs = &stored;
    return husk_cast(hk_node_new(&spec), HUSK_F32);
}

husk_tensor *hk_gpu_narrow_activations(hk_rewriter *rewriter, husk_tensor *node,
                                       const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    husk_dtype type = hk_gpu_narrow_type(target);
    if (type == HUSK_F32 || !target->fuse) return node;
    if (node->op == &hk_op_cast && node->dtype == type && hk_as_stored(node->inputs[0])->dtype == type)
        return hk_as_stored(node->inputs[0]);
    if (node->dtype != HUSK_F32) return node;
    if (node->op->op_class == HK_VIEW) return widen_after_view(node);
    return hk_rewriter_uses(rewriter, original) > 1 && is_stored_narrow(rewriter, original)
               ? hk_gpu_through_narrow(target, node)
               : node;
}
