#include "core/ops/attention.h"

#include <math.h>

#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "core/ops/reduce.h"
#include "core/ops/shortcut.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

enum { BATCH, LENGTH, HEADS, WIDTH };

static husk_status infer(husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *operand = node->inputs[i];
        bool may_be_narrow = node->graph->lowering && i != HK_ATTENTION_MASK && hk_is_float(node->dtype);
        if (operand->dtype != (may_be_narrow ? node->dtype : HUSK_F32) ||
            (operand->shape.rank != 4 &&
             !(i == HK_ATTENTION_MASK && operand->shape.rank == 0 && hk_is_fill(operand, 0))))
            return hk_fail(HUSK_ERR_SHAPE, "its operands are floats with 4 dimensions");
    }
    const int64_t *q = node->inputs[0]->shape.dims, *k = node->inputs[1]->shape.dims,
                  *v = node->inputs[2]->shape.dims;
    for (int axis = BATCH; axis <= WIDTH; axis++) {
        if ((axis != LENGTH && !hk_dims_agree(q[axis], k[axis])) ||
            (axis != WIDTH && !hk_dims_agree(k[axis], v[axis])))
            return hk_fail(HUSK_ERR_SHAPE,
                           "the keys must match the queries but in length, and the values but in width");
    }
    husk_shape mask = node->inputs[HK_ATTENTION_MASK]->shape,
               scores = {4, {q[BATCH], q[HEADS], q[LENGTH], k[LENGTH]}};
    for (int axis = 0; axis < mask.rank; axis++)
        if (mask.dims[axis] != 1 && !hk_dims_agree(mask.dims[axis], scores.dims[axis]))
            return hk_fail(HUSK_ERR_SHAPE, "the mask does not broadcast to the scores %s",
                           hk_shape_text(scores).chars);
    if (!isfinite(((const hk_attention_attrs *)node->attrs)->scale))
        return hk_fail(HUSK_ERR_ARGUMENT, "the scale must be finite");
    node->shape.dims[WIDTH] = v[WIDTH];
    return hk_shape_check(node->shape);
}

/* --- The same from products and a softmax, with the heads before the length --------------------------- */

static husk_tensor *swap_heads(husk_tensor *x) {
    return husk_transpose(x, LENGTH, HEADS);
}

static husk_tensor *times_transposed(husk_tensor *a, husk_tensor *b) {
    a = swap_heads(a);
    return husk_matmul(a, husk_transpose(swap_heads(b), -2, -1));
}

static husk_tensor *mix(husk_tensor *weights, husk_tensor *rows) {
    return swap_heads(husk_matmul(weights, swap_heads(rows)));
}

static husk_tensor *plain_weights(const husk_tensor *node) {
    const hk_attention_attrs *attrs = node->attrs;
    husk_tensor *q = node->inputs[HK_ATTENTION_QUERY], *k = node->inputs[HK_ATTENTION_KEY];
    husk_tensor *zero = husk_scalar(q, 0), *hidden = husk_scalar(q, -INFINITY),
                *scale = husk_scalar(q, attrs->scale);
    husk_tensor *scores = husk_add(husk_mul(times_transposed(q, k), scale), node->inputs[HK_ATTENTION_MASK]);
    if (attrs->causal) {
        husk_tensor *query = hk_iota(q->graph, HUSK_I64, HUSK_SHAPE(q->shape.dims[LENGTH], 1), 0);
        scores = husk_where(husk_gt(hk_iota(q->graph, HUSK_I64, HUSK_SHAPE(k->shape.dims[LENGTH]), 0), query),
                            hidden, scores);
    }
    if (!attrs->zero_masked_rows) return husk_softmax(scores, -1);
    husk_tensor *is_masked = husk_eq(husk_reduce(scores, HUSK_MAX, HUSK_AXES(-1), true), hidden);
    return husk_where(is_masked, zero, husk_softmax(husk_where(is_masked, zero, scores), -1));
}

static husk_tensor *lower(husk_tensor *node) {
    husk_tensor *k = node->inputs[HK_ATTENTION_KEY], *v = node->inputs[HK_ATTENTION_VALUE];
    if (hk_count(node) == 0 || hk_count(v) == 0) return hk_full_like(node, 0);
    bool fits =
        hk_count(k) > 0 && hk_max(k->shape.dims[WIDTH], v->shape.dims[WIDTH]) <= HK_ATTENTION_MAX_WIDTH;
    return fits ? node : mix(plain_weights(node), v);
}

static husk_tensor *plain_gradient(const husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *weights = plain_weights(node);
    if (index == HK_ATTENTION_VALUE) return mix(husk_transpose(weights, -2, -1), dy);
    husk_tensor *slopes = times_transposed(dy, node->inputs[HK_ATTENTION_VALUE]);
    slopes = husk_mul(
        weights, husk_sub(slopes, husk_reduce(husk_mul(weights, slopes), HUSK_SUM, HUSK_AXES(-1), true)));
    if (index == HK_ATTENTION_MASK) return hk_sum_to(slopes, node->inputs[index]);
    slopes = husk_mul(slopes, husk_scalar(slopes, ((const hk_attention_attrs *)node->attrs)->scale));
    return index == HK_ATTENTION_QUERY
               ? mix(slopes, node->inputs[HK_ATTENTION_KEY])
               : mix(husk_transpose(slopes, -2, -1), node->inputs[HK_ATTENTION_QUERY]);
}

/* --- The ops ------------------------------------------------------------------------------------------- */

/* A mask that is learned gets its gradient from the stored scores. */
static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *plain = plain_gradient(node, dy, index), *const *in = node->inputs;
    if (index == HK_ATTENTION_MASK) return plain;
    husk_tensor *statistics =
        hk_extra_output(node, (hk_node_spec){.op = &hk_op_attention_statistics, .attrs = node->attrs});
    husk_tensor *fused =
        hk_node(&hk_op_attention_grad, node->attrs, in[0], in[1], in[2], in[3], dy, node, statistics);
    if (index != HK_ATTENTION_QUERY)
        fused = hk_extra_output(fused,
                                (hk_node_spec){.op = index == HK_ATTENTION_KEY ? &hk_op_attention_key_grad
                                                                               : &hk_op_attention_value_grad,
                                               .attrs = node->attrs});
    return hk_shortcut(plain, fused);
}

static husk_status infer_statistics(husk_tensor *node) {
    node->dtype = HUSK_F32;
    node->shape.dims[WIDTH] = 2;
    return HUSK_OK;
}

static husk_status infer_operand_grad(husk_tensor *node) {
    node->shape = node->inputs[node->op->output_index]->shape;
    return HUSK_OK;
}

static double flops(const husk_tensor *node) {
    const husk_tensor *k = node->inputs[HK_ATTENTION_KEY], *v = node->inputs[HK_ATTENTION_VALUE];
    double queries = (double)node->shape.dims[LENGTH], keys = (double)hk_count(k),
           values = (double)hk_count(v);
    return 2 * queries * (node->op == &hk_op_attention ? keys + values : 3 * keys + 2 * values);
}

#define ATTENTION_OP(name_, class_, inputs)                                                                  \
    .name = (name_), .op_class = (class_), .input_count = (inputs), .attr_bytes = sizeof(hk_attention_attrs)

const hk_op hk_op_attention = {ATTENTION_OP("attention", HK_KERNEL, 4), .infer = infer, .lower = lower,
                               .gradient = gradient, .flops = flops};
const hk_op hk_op_attention_statistics = {ATTENTION_OP("attention_statistics", HK_EXTRA_OUTPUT, 5),
                                          .output_index = 1, .infer = infer_statistics};
const hk_op hk_op_attention_grad = {ATTENTION_OP("attention_grad", HK_KERNEL, 7), .flops = flops};
const hk_op hk_op_attention_key_grad = {ATTENTION_OP("attention_key_grad", HK_EXTRA_OUTPUT, 8),
                                        .output_index = HK_ATTENTION_KEY, .infer = infer_operand_grad};
const hk_op hk_op_attention_value_grad = {ATTENTION_OP("attention_value_grad", HK_EXTRA_OUTPUT, 8),
                                          .output_index = HK_ATTENTION_VALUE, .infer = infer_operand_grad};

hk_op_list hk_attention_ops = {&hk_op_attention, NULL};

husk_tensor *hk_attention(husk_tensor *q, husk_tensor *k, husk_tensor *v, husk_tensor *mask,
                          hk_attention_attrs attrs) {
    if (!q) return hk_no_tensor();
    while (mask && mask->shape.rank < 4) mask = husk_unsqueeze(mask, HUSK_AXES(0));
    husk_tensor *operands[] = {q, k, v, mask ? mask : husk_scalar(q, 0)};
    for (int i = 0; i < HK_ATTENTION_MASK; i++) operands[i] = swap_heads(operands[i]);
    return swap_heads(hk_node_new(
        &(hk_node_spec){.op = &hk_op_attention, .attrs = &attrs, .input_count = 4, .inputs = operands}));
}
