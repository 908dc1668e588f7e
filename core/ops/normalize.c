#include "core/ops/normalize.h"

#include <math.h>

#include "core/graph/lowering_context.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/reduce.h"
#include "core/ops/shortcut.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* Longer rows leave the caches between passes, and may be too few to fill the device. */
#define MAX_COLUMNS 16384

static husk_status infer(husk_tensor *node) {
    const hk_normalize_attrs *attrs = node->attrs;
    if (node->dtype != HUSK_F32 || !(attrs->epsilon >= 0 && isfinite(attrs->epsilon)))
        return hk_fail(HUSK_ERR_ARGUMENT, "it needs a floating-point input and an epsilon above zero");
    if (attrs->dimensions < 1 || attrs->dimensions > node->shape.rank)
        return hk_fail(HUSK_ERR_SHAPE, "it cannot cover %lld dimensions", (long long)attrs->dimensions);
    return HUSK_OK;
}

static bool has_short_rows(const husk_tensor *x) {
    return hk_dim(x, x->shape.rank - 1).nominal <= MAX_COLUMNS;
}

static husk_tensor *row_mean(husk_tensor *x) {
    return husk_reduce(x, HUSK_MEAN, HUSK_AXES(-1), true);
}

static husk_tensor *centred(husk_tensor *x, const hk_normalize_attrs *attrs) {
    return attrs->centres ? husk_sub(x, row_mean(x)) : x;
}

static husk_tensor *inverse_deviation(husk_tensor *x, const hk_normalize_attrs *attrs) {
    husk_tensor *square =
        attrs->centres ? husk_reduce(x, HUSK_VARIANCE, HUSK_AXES(-1), true) : row_mean(husk_square(x));
    return husk_rsqrt(husk_add(square, husk_scalar(x, attrs->epsilon)));
}

static husk_tensor *lower(husk_tensor *node) {
    hk_normalize_attrs attrs = *(const hk_normalize_attrs *)node->attrs;
    husk_tensor *x = node->inputs[0];
    if (hk_count(x) == 0) return x;
    if (attrs.dimensions > 1) {
        husk_tensor *rows = husk_flatten_axes(x, (int)-attrs.dimensions, -1);
        attrs.dimensions = 1;
        return husk_reshape(hk_node(&hk_op_normalize, &attrs, rows), node->shape);
    }
    if (has_short_rows(x)) return node;
    husk_tensor *scale = inverse_deviation(x, &attrs);
    return husk_mul(centred(x, &attrs), scale);
}

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *x = node->inputs[index], *along_result = husk_mul(node, row_mean(husk_mul(dy, node)));
    husk_tensor *across = husk_sub(centred(dy, node->attrs), along_result);
    husk_tensor *plain = husk_mul(across, inverse_deviation(x, node->attrs));
    return hk_shortcut(plain, hk_node(&hk_op_normalize_grad, node->attrs, x, dy));
}

const hk_op hk_op_normalize = {.name = "normalize",
                               .op_class = HK_KERNEL,
                               .input_count = 1,
                               .attr_bytes = sizeof(hk_normalize_attrs),
                               .infer = infer,
                               .lower = lower,
                               .gradient = gradient};
const hk_op hk_op_normalize_grad = {.name = "normalize_grad",
                                    .op_class = HK_KERNEL,
                                    .input_count = 2,
                                    .attr_bytes = sizeof(hk_normalize_attrs)};

hk_op_list hk_normalize_ops = {&hk_op_normalize, NULL};

/* --- Finding it among primitives. Each returns the operand that its name asks for, or NULL. ------------- */

static husk_tensor *reduced_rows(const husk_tensor *node, hk_reduce_kind kind) {
    if (node->op != &hk_op_reduce) return NULL;
    const hk_reduce_attrs *attrs = node->attrs;
    return attrs->kind == kind && attrs->keep_dims && attrs->axes * 2 == (int64_t)1 << node->shape.rank
               ? node->inputs[0]
               : NULL;
}

static husk_tensor *averaged_rows(const husk_tensor *node) {
    husk_tensor *x = node->op == &hk_op_div ? reduced_rows(node->inputs[0], HK_REDUCE_SUM) : NULL;
    bool keeps_shape = x && hk_shape_equal(node->shape, node->inputs[0]->shape);
    return keeps_shape && hk_is_fill(node->inputs[1], (double)x->shape.dims[x->shape.rank - 1]) ? x : NULL;
}

static husk_tensor *centred_rows(const husk_tensor *node) {
    return node->op == &hk_op_sub && averaged_rows(node->inputs[1]) == node->inputs[0] ? node->inputs[0]
                                                                                       : NULL;
}

static const husk_tensor *under_root(const husk_tensor *node) {
    return node->op == &hk_op_sqrt ? node->inputs[0] : NULL;
}

static const husk_tensor *under_inverse_root(const husk_tensor *node) {
    if (node->op == &hk_op_rsqrt) return node->inputs[0];
    return node->op == &hk_op_div && hk_is_fill(node->inputs[0], 1) && hk_count(node->inputs[0]) == 1
               ? under_root(node->inputs[1])
               : NULL;
}

/* The fused op for `values` over the root of `radicand`, if that is their mean square plus a constant. */
static husk_tensor *fused(husk_tensor *values, const husk_tensor *radicand) {
    if (!radicand || radicand->op != &hk_op_add || radicand->inputs[1]->op != &hk_op_fill) return NULL;
    const husk_tensor *squares = averaged_rows(radicand->inputs[0]);
    husk_tensor *uncentred = centred_rows(values);
    bool is_mean_square =
        squares && squares->op == &hk_op_mul && squares->inputs[0] == values && squares->inputs[1] == values;
    bool is_variance = uncentred && reduced_rows(radicand->inputs[0], HK_REDUCE_VARIANCE) == uncentred;
    hk_normalize_attrs attrs = {1, uncentred != NULL,
                                ((const hk_fill_attrs *)radicand->inputs[1]->attrs)->value.f};
    if (!(is_mean_square || is_variance) || !has_short_rows(values) ||
        !(attrs.epsilon >= 0 && isfinite(attrs.epsilon)))
        return NULL;
    return hk_node(&hk_op_normalize, &attrs, uncentred ? uncentred : values);
}

husk_tensor *hk_fuse_normalization(husk_tensor *node) {
    if (node->dtype != HUSK_F32 || !hk_lowering_optimizes(node)) return node;
    for (int side = 0; side < (node->op == &hk_op_mul ? 2 : 1); side++) {
        const husk_tensor *other = node->inputs[1 - side];
        if (!hk_shape_equal(node->inputs[side]->shape, node->shape)) continue;
        husk_tensor *y =
            fused(node->inputs[side], node->op == &hk_op_mul ? under_inverse_root(other) : under_root(other));
        if (y) return y;
    }
    return node;
}
