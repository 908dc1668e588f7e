/* Any convolution that no kernel takes, as im2col and a matrix product for each image and group. */
#include "core/ops/im2col.h"
#include "core/ops/conv.h"
#include "core/ops/reduce.h"
#include "device/opencl/gemm/last_resort.h"
#include "husk/blas.h"
#include "husk/shape.h"

/* [n, groups, a group's channels and taps, pixels] */
static husk_tensor *patches(husk_tensor *x, const hk_conv_geometry *conv) {
    return husk_reshape(hk_im2col(x, &conv->window),
                        HUSK_SHAPE(conv->n, conv->groups, HUSK_UNKNOWN, conv->p * conv->q));
}

/* [groups, a group's filters, its channels and taps] */
static husk_tensor *filters(husk_tensor *weight, const hk_conv_geometry *conv) {
    return husk_reshape(weight, HUSK_SHAPE(conv->groups, conv->k / conv->groups, HUSK_UNKNOWN));
}

/* [n, groups, a group's filters, pixels] */
static husk_tensor *maps(husk_tensor *y, const hk_conv_geometry *conv) {
    return husk_reshape(y, HUSK_SHAPE(conv->n, conv->groups, conv->k / conv->groups, conv->p * conv->q));
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    bool is_conv =
        node->op == &hk_op_conv || node->op == &hk_op_conv_data_grad || node->op == &hk_op_conv_weight_grad;
    if (!is_conv || hk_cl_has_kernel(hk_rewriter_context(rewriter), node)) return node;
    hk_conv_geometry conv = hk_conv_geometry_of(node);
    if (node->op == &hk_op_conv) {
        husk_tensor *columns = patches(node->inputs[0], &conv);
        return husk_reshape(husk_matmul(filters(node->inputs[1], &conv), columns), node->shape);
    }
    if (node->op == &hk_op_conv_data_grad) {
        husk_tensor *dy = maps(node->inputs[0], &conv);
        husk_tensor *columns = husk_matmul(husk_transpose(filters(node->inputs[1], &conv), -2, -1), dy);
        columns = husk_reshape(columns, HUSK_SHAPE(conv.n, HUSK_UNKNOWN, conv.p * conv.q));
        return hk_col2im(columns, &conv.window, conv.h, conv.w);
    }
    husk_tensor *columns = husk_transpose(patches(node->inputs[0], &conv), -2, -1);
    husk_tensor *per_image = husk_matmul(maps(node->inputs[1], &conv), columns);
    return husk_reshape(hk_reduce(per_image, HK_REDUCE_SUM, 1, false), node->shape);
}

const hk_cl_kernel_group hk_cl_conv_as_matmul_group = {.rewrite = rewrite};
