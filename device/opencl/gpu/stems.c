/* A first layer reads colour pictures, whose three channels cannot be fetched as a vector. If it has large
 * windows, as a ResNet's has, a fourth channel of zeros makes it twice as fast. If its windows are
 * patches that tile the picture, as a transformer's are, it is a plain product of those. */
#include "core/ops/copy.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "device/opencl/gpu/gemm.h"
#include "husk/blas.h"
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

static bool takes_patches(const husk_tensor *node, const hk_conv_geometry *g) {
    const hk_window *w = &g->window;
    for (int axis = 0; axis < 2; axis++) {
        hk_size side = hk_dim(node->inputs[0], 2 + axis);
        if (hk_is_open(side) || w->stride[axis] != w->kernel[axis] || w->dilation[axis] != 1 ||
            w->pad_before[axis] != 0 || side.real != (axis == 0 ? g->p : g->q) * w->kernel[axis])
            return false;
    }
    return g->groups == 1 && w->kernel[1] % 4 == 0;
}

/* The copy is a map, which can write its result in the type that the GEMM wants. */
static husk_tensor *as_matrix(husk_tensor *x, husk_axes order, int64_t columns) {
    return husk_reshape(hk_node(&hk_op_copy, NULL, husk_permute(x, order)),
                        HUSK_SHAPE(HUSK_UNKNOWN, columns));
}

static husk_tensor *product_of_patches(const husk_tensor *node, const hk_gemm_problem *p) {
    const hk_conv_geometry *g = &p->conv;
    const int64_t *kernel = g->window.kernel;
    int64_t images = node->inputs[0]->shape.dims[0], patch = g->c * kernel[0] * kernel[1];
    husk_tensor *x =
        husk_reshape(node->inputs[0], HUSK_SHAPE(images, g->c, g->p, kernel[0], g->q, kernel[1]));
    husk_tensor *patches = as_matrix(x, HUSK_AXES(0, 2, 4, 1, 3, 5), patch);
    if (p->kind == HK_GEMM_WEIGHT_GRAD) {
        husk_tensor *dy = as_matrix(node->inputs[1], HUSK_AXES(0, 2, 3, 1), g->k);
        return husk_reshape(husk_matmul(husk_transpose(dy, 0, 1), patches), node->shape);
    }
    husk_tensor *filters = as_matrix(node->inputs[1], HUSK_AXES(0, 1, 2, 3), patch);
    husk_tensor *y = husk_matmul(patches, husk_transpose(filters, 0, 1));
    return husk_permute(husk_reshape(y, HUSK_SHAPE(images, g->p, g->q, g->k)), HUSK_AXES(0, 3, 1, 2));
}

husk_tensor *hk_gpu_rewrite_stems(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    hk_gemm_problem p;
    if (!target->fuse || target->precision == HUSK_PRECISION_FP32 ||
        !hk_gemm_describe(node, (hk_gemm_form){.precision = target->precision}, &p))
        return node;
    if (hk_gemm_has_few_channels(&p) && takes_patches(node, &p.conv) && hk_gemm_flops(&p) >= LEAST_FLOPS / 8)
        return product_of_patches(node, &p);
    if (!hk_gemm_has_few_channels(&p) || p.conv.c != 3 || p.conv.groups != 1 ||
        p.conv.window.kernel[0] * p.conv.window.kernel[1] < LEAST_TAPS || hk_gemm_flops(&p) < LEAST_FLOPS)
        return node;
    husk_tensor *x = with_fourth_channel(node->inputs[0]);
    if (p.kind == HK_GEMM_CONV)
        return hk_node(node->op, node->attrs, x, with_fourth_channel(node->inputs[1]));
    return husk_slice(hk_node(node->op, node->attrs, x, node->inputs[1]), 1, 0, 3, 1);
}
