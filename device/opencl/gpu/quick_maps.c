/* On tensor cores a GELU or a SiLU can take longer than the product before it. So in the precisions that
 * round operands anyway, their functions are replaced by ones that err by about 1e-6 and cost half as much.
 */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "device/opencl/gpu/groups.h"

#define QUICK_MAP(name_)                                                                                     \
    { .name = (name_), .op_class = HK_MAP, .input_count = 1, .activation = true }

static const hk_op one_plus_erf = QUICK_MAP("one_plus_erf"), quick_exp = QUICK_MAP("quick_exp"),
                   quick_sigmoid = QUICK_MAP("quick_sigmoid");

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (target->precision == HUSK_PRECISION_FP32 || node->dtype != HUSK_F32) return node;
    if (node->op == &hk_op_sigmoid) return hk_node(&quick_sigmoid, NULL, node->inputs[0]);
    if (node->op == &hk_op_exp && original->gradient_of == &hk_op_erf)
        return hk_node(&quick_exp, NULL, node->inputs[0]);
    /* Once 1 is added to erf(), only its absolute error counts. */
    for (int side = 0; side < 2 && node->op == &hk_op_add; side++) {
        const husk_tensor *erf = node->inputs[side];
        if (erf->op == &hk_op_erf && hk_is_fill(node->inputs[1 - side], 1) &&
            hk_shapes_always_equal(erf, node))
            return hk_node(&one_plus_erf, NULL, erf->inputs[0]);
    }
    return node;
}

const hk_cl_kernel_group hk_gpu_quick_maps_group = {.rewrite = rewrite};
