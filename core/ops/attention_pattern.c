/* Finding attention among the products, maps and softmax that exporters spell it out with. */
#include <math.h>

#include "core/graph/lowering_context.h"
#include "core/ops/attention.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/matmul.h"
#include "core/ops/scan.h"
#include "husk/math.h"
#include "husk/shape.h"

/* Maps between the first product and the softmax. */
#define MAX_STEPS 4

static double fill_value(const husk_tensor *fill) {
    return ((const hk_fill_attrs *)fill->attrs)->value.f;
}

/* What `x` is an ordinary multiple of, with `scale` multiplied by the factor; or `x` itself. */
static husk_tensor *unscaled(husk_tensor *x, double *scale) {
    for (int side = 0; side < (x->op == &hk_op_mul ? 2 : x->op == &hk_op_div); side++) {
        const husk_tensor *factor = x->inputs[1 - side];
        if (factor->op != &hk_op_fill || !(fill_value(factor) > 1e-6 && fill_value(factor) < 1e6) ||
            !hk_shape_equal(x->inputs[side]->shape, x->shape))
            continue;
        *scale *= x->op == &hk_op_mul ? fill_value(factor) : 1 / fill_value(factor);
        return x->inputs[side];
    }
    return x;
}

/* The scores are the product of its two operands times `scale`, plus `mask`, which may be NULL. */
typedef struct scores {
    husk_tensor *product, *mask;
    double scale;
} scores;

static scores with_mask(scores found, husk_tensor *mask) {
    found.mask = found.mask ? husk_add(found.mask, mask) : mask;
    return found;
}

static scores find_scores(husk_tensor *x, int steps) {
    if (x->op == &hk_op_matmul) return (scores){.product = x, .scale = 1};
    if (steps == 0) return (scores){0};
    double scale = 1;
    husk_tensor *inner = unscaled(x, &scale);
    if (inner != x) {
        scores found = find_scores(inner, steps - 1);
        found.scale *= scale;
        return found.mask ? (scores){0} : found;
    }
    bool selects = x->op == &hk_op_where;
    for (int side = 0; side < 2 && (selects || x->op == &hk_op_add); side++) {
        husk_tensor *kept = x->inputs[selects + side], *other = x->inputs[selects + 1 - side];
        if (!hk_shape_equal(kept->shape, x->shape) || (selects && !hk_is_fill(other, -INFINITY))) continue;
        scores found = find_scores(kept, steps - 1);
        if (!found.product) continue;
        if (!selects) return with_mask(found, other);
        husk_tensor *zero = husk_scalar(x, 0), *hidden = husk_scalar(x, -INFINITY);
        return with_mask(found, husk_where(x->inputs[0], side ? hidden : zero, side ? zero : hidden));
    }
    return (scores){0};
}

/* PyTorch follows the softmax with where(isnan(weights), 0, weights). */
static bool clears_nans(const husk_tensor *x) {
    if (x->op != &hk_op_where) return false;
    const husk_tensor *condition = x->inputs[0], *weights = x->inputs[2];
    return condition->op == &hk_op_ne && condition->inputs[0] == weights && condition->inputs[1] == weights &&
           hk_is_fill(x->inputs[1], 0) && hk_shape_equal(x->shape, weights->shape);
}

static bool is_row_softmax(const husk_tensor *x) {
    const hk_softmax_attrs *attrs = x->attrs;
    return x->op == &hk_op_softmax && attrs->kind == HK_SOFTMAX && attrs->axis == x->shape.rank - 1;
}

husk_tensor *hk_fuse_attention(husk_tensor *node) {
    husk_tensor *weights = node->inputs[0], *v = node->inputs[1];
    int rank = node->shape.rank;
    bool zero_masked_rows = clears_nans(weights);
    if (zero_masked_rows) weights = weights->inputs[2];
    if (!hk_lowering_optimizes(node) || rank < 3 || rank > 4 || !is_row_softmax(weights)) return node;
    scores found = find_scores(weights->inputs[0], MAX_STEPS);
    if (!found.product || hk_max(found.product->inputs[0]->shape.dims[rank - 1], v->shape.dims[rank - 1]) >
                              HK_ATTENTION_MAX_WIDTH)
        return node;

    husk_tensor *operands[] = {unscaled(found.product->inputs[0], &found.scale), NULL, v};
    operands[1] = husk_transpose(unscaled(found.product->inputs[1], &found.scale), -2, -1);
    for (int i = 0; rank == 3 && i < HK_COUNT(operands); i++)
        operands[i] = husk_unsqueeze(operands[i], HUSK_AXES(0));
    hk_attention_attrs attrs = {.scale = found.scale, .zero_masked_rows = zero_masked_rows};
    husk_tensor *y = hk_attention(operands[0], operands[1], operands[2], found.mask, attrs);
    return rank == 3 ? husk_squeeze(y, HUSK_AXES(0)) : y;
}
