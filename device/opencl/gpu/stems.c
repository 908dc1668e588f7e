/* A first layer reads colour pictures, whose three channels cannot be fetched as a vector. If it has large
 * windows, as a ResNet's has, a fourth channel of zeros makes it twice as fast. */
#include "core/ops/leaf.h"
#include "device/opencl/gpu/gemm.h"
#include "husk/math.h"
#include "husk/shape.h"

#define LEAST_TAPS 25
/* From here on, the launches that add the channel pay for themselves. */
#define LEAST_FLOPS 4e9

/* As maps, which write it in the layout and the type that the GEMM wants. */
static husk_tensor *with_fourth_channel(husk_tensor *x) {
    husk_tensor *channel = hk_iota(x->graph, HUSK_I32, HUSK_SHAPE(1, 4, 1, 1), 1),
                *padded = husk_scalar(x, 0);
    for (int i = 0; i < 3; i++)
        padded = husk_where(husk_eq(channel, husk_scalar(channel, i)), husk_slice(x, 1, i, i + 1, 1), padded);
    return padded;
}

husk_tensor *hk_gpu_rewrite_stems(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    hk_gemm_problem p;
    if (!target->fuse || target->precision == HUSK_PRECISION_FP32 ||
        !hk_gemm_describe(node, (hk_gemm_form){.precision = target->precision}, &p))
        return node;
    if (!hk_gemm_has_few_channels(&p) || p.conv.c != 3 || p.conv.groups != 1 ||
        p.conv.window.kernel[0] * p.conv.window.kernel[1] < LEAST_TAPS || hk_gemm_flops(&p) < LEAST_FLOPS)
        return node;
    husk_tensor *x = with_fourth_channel(node->inputs[0]);
    if (p.kind == HK_GEMM_CONV)
        return hk_node(node->op, node->attrs, x, with_fourth_channel(node->inputs[1]));
    return husk_slice(hk_node(node->op, node->attrs, x, node->inputs[1]), 1, 0, 3, 1);
}
