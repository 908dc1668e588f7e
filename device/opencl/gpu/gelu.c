/* A GELU's erf() takes longer than the product before it does on tensor cores. Since 1 is added to it, a
 * function with a small absolute error serves, at half the cost. */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "device/opencl/gpu/groups.h"

static const hk_op one_plus_erf = {
    .name = "one_plus_erf", .op_class = HK_MAP, .input_count = 1, .activation = true};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (target->precision == HUSK_PRECISION_FP32 || node->op != &hk_op_add || node->dtype != HUSK_F32)
        return node;
    for (int side = 0; side < 2; side++) {
        const husk_tensor *erf = node->inputs[side];
        if (erf->op == &hk_op_erf && hk_is_fill(node->inputs[1 - side], 1) &&
            hk_shapes_always_equal(erf, node))
            return hk_node(&one_plus_erf, NULL, erf->inputs[0]);
    }
    return node;
}

const hk_cl_kernel_group hk_gpu_gelu_group = {.rewrite = rewrite};
