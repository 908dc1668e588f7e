/* Attention and rotary position embeddings, which opset 23 made operators. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/attention.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { BATCH, HEADS, LENGTH, WIDTH };
#define SCORES_OUTPUT 3

/* [n, heads, length, width], from that or from [n, length, heads * width]. */
static husk_tensor *by_head(hk_onnx_node *node, husk_tensor *x, const char *attribute) {
    int64_t heads = hk_onnx_int(node, attribute, 0);
    if (x->shape.rank == 4) return x;
    if (x->shape.rank != 3 || heads < 1)
        return hk_onnx_fail(node, "takes 4 dimensions, or 3 and %s", attribute);
    return husk_transpose(hk_onnx_unflattened(x, 2, heads, -1), HEADS, LENGTH);
}

static husk_tensor *as_given(husk_tensor *y, const husk_tensor *given) {
    return husk_cast(given->shape.rank == 4 ? y : husk_flatten_axes(husk_transpose(y, HEADS, LENGTH), 2, 3),
                     given->dtype);
}

/* Several heads of queries may share one of keys and values. */
static husk_tensor *for_each_head(husk_tensor *x, int64_t heads) {
    int64_t own = x->shape.dims[HEADS];
    x = husk_cast(x, HUSK_F32);
    if (own < 1 || heads <= own) return x;
    return husk_flatten_axes(husk_expand(husk_unsqueeze(x, HUSK_AXES(2)), HUSK_SHAPE(heads / own, 1, 1)), 1,
                             2);
}

/* `bias`, which may be NULL, with minus infinity where the condition fails. */
static husk_tensor *only_where(husk_tensor *bias, husk_tensor *condition) {
    if (!condition) return NULL;
    if (!bias) bias = husk_full(condition->graph, HUSK_F32, HUSK_SCALAR, 0);
    return husk_where(condition, bias, husk_scalar(bias, -INFINITY));
}

/* The given mask may cover only the first keys. */
static husk_tensor *given_bias(hk_onnx_node *node, husk_tensor *k) {
    husk_tensor *mask = node->inputs[MASK];
    if (!mask || mask->shape.rank == 0) return mask ? hk_onnx_fail(node, "its mask has no dimensions") : NULL;
    husk_tensor *bias = mask->dtype == HUSK_BOOL ? only_where(NULL, mask) : husk_cast(mask, HUSK_F32);
    int last = mask->shape.rank - 1;
    if (mask->shape.dims[last] == k->shape.dims[LENGTH] && mask->shape.dims[last] != HUSK_UNKNOWN)
        return bias;
    husk_tensor *key = hk_onnx_positions(node, k, LENGTH), *covered = husk_axis_size(mask, last);
    bias = husk_gather(bias, husk_minimum(key, hk_onnx_plus(covered, -1)), last);
    return only_where(bias, husk_lt(key, covered));
}

/* What is added to the scores, or NULL. With `is_causal` it hides later keys too. */
static husk_tensor *bias_of(hk_onnx_node *node, husk_tensor *q, husk_tensor *k, bool is_causal) {
    husk_tensor *bias = given_bias(node, k), *key = hk_onnx_positions(node, k, LENGTH);
    husk_tensor *query = hk_onnx_along(hk_onnx_positions(node, q, LENGTH), LENGTH, 4);
    if (node->inputs[PAST_KEY]) query = husk_add(query, husk_axis_size(node->inputs[PAST_KEY], LENGTH));
    if (node->inputs[KEY_COUNTS]) {
        husk_tensor *counts = hk_onnx_along(node->inputs[KEY_COUNTS], BATCH, 4);
        query = husk_add(query, husk_sub(counts, husk_axis_size(q, LENGTH)));
        bias = only_where(bias, husk_lt(key, counts));
    }
    int64_t before = hk_onnx_int(node, "left_window_size", -1),
            after = is_causal ? 0 : hk_onnx_int(node, "right_window_size", -1);
    if (before >= 0) bias = only_where(bias, husk_ge(key, hk_onnx_plus(query, -(double)before)));
    return after >= 0 ? only_where(bias, husk_le(key, hk_onnx_plus(query, (double)after))) : bias;
}

/* For a cap on the scores, and for models that ask for the scores themselves. */
static husk_tensor *stored_weights(hk_onnx_node *node, husk_tensor *q, husk_tensor *k, husk_tensor *bias,
                                   double scale) {
    double cap = hk_onnx_float(node, "softcap", 0);
    husk_tensor *stages[4] = {hk_onnx_scaled(husk_matmul(q, husk_transpose(k, LENGTH, WIDTH)), scale)};
    stages[1] = cap > 0 ? hk_onnx_scaled(husk_tanh(hk_onnx_scaled(stages[0], 1 / cap)), cap) : stages[0];
    stages[2] = bias ? husk_add(stages[1], bias) : stages[1];
    husk_tensor *zero = husk_scalar(q, 0),
                *largest = husk_reduce(stages[2], HUSK_MAX, HUSK_AXES(WIDTH), true);
    husk_tensor *is_masked = husk_eq(largest, husk_scalar(q, -INFINITY));
    stages[3] = husk_where(is_masked, zero, husk_softmax(husk_where(is_masked, zero, stages[2]), WIDTH));
    int64_t stage = hk_onnx_int(node, "qk_matmul_output_mode", 0);
    if ((uint64_t)stage >= HK_COUNT(stages)) return hk_onnx_fail(node, "has no such qk_matmul_output_mode");
    node->outputs[SCORES_OUTPUT] = husk_cast(stages[stage], node->inputs[QUERY]->dtype);
    return stages[3];
}

static husk_tensor *build_attention(hk_onnx_node *node) {
    husk_tensor *q = husk_cast(by_head(node, node->inputs[QUERY], "q_num_heads"), HUSK_F32), *keyed[2];
    for (int i = 0; i < 2; i++) {
        husk_tensor *past = node->inputs[PAST_KEY + i],
                    *own = by_head(node, node->inputs[KEY + i], "kv_num_heads");
        node->outputs[1 + i] = past ? husk_concat(2, (husk_tensor *[]){past, own}, LENGTH) : own;
        if (!q || !node->outputs[1 + i]) return NULL;
        keyed[i] = for_each_head(node->outputs[1 + i], q->shape.dims[HEADS]);
    }
    if (!keyed[0] || !keyed[1]) return NULL;
    hk_onnx_works_along(node, keyed[0], LENGTH);
    if (q->shape.dims[WIDTH] < 1 && !hk_onnx_attribute(node->message, "scale"))
        return hk_onnx_unsupported(node, "Attention without a scale on heads of an open width");
    double scale = hk_onnx_float(node, "scale", (float)(1 / sqrt((double)q->shape.dims[WIDTH])));
    bool is_causal = hk_onnx_int(node, "is_causal", 0) != 0;
    if (hk_onnx_float(node, "softcap", 0) > 0 || hk_onnx_is_wanted(node, SCORES_OUTPUT))
        return as_given(
            husk_matmul(stored_weights(node, q, keyed[0], bias_of(node, q, keyed[0], is_causal), scale),
                        keyed[1]),
            node->inputs[QUERY]);
    hk_attention_attrs attrs = {.scale = scale,
                                .causal = is_causal && !node->inputs[PAST_KEY] && !node->inputs[KEY_COUNTS],
                                .zero_masked_rows = true};
    husk_tensor *bias = bias_of(node, q, keyed[0], is_causal && !attrs.causal);
    return as_given(hk_attention(q, keyed[0], keyed[1], bias, attrs), node->inputs[QUERY]);
}

static husk_tensor *build_rotary_embedding(hk_onnx_node *node) {
    husk_tensor *x = by_head(node, node->inputs[0], "num_heads"), *turns[2], *pair[2];
    if (!x) return NULL;
    int64_t rotated = hk_onnx_int(node, "rotary_embedding_dim", 0);
    bool interleaved = hk_onnx_int(node, "interleaved", 0) != 0;
    if (rotated == 0) rotated = x->shape.dims[WIDTH];
    if (rotated < 2 || rotated % 2) return hk_onnx_fail(node, "rotates a known, even number of columns");
    for (int i = 0; i < 2; i++) {
        turns[i] =
            node->inputs[3] ? husk_gather_rows(node->inputs[1 + i], node->inputs[3]) : node->inputs[1 + i];
        turns[i] = husk_unsqueeze(husk_slice(turns[i], -1, 0, rotated / 2, 1), HUSK_AXES(HEADS));
        pair[i] = interleaved ? husk_slice(x, WIDTH, i, rotated, 2)
                              : husk_slice(x, WIDTH, i * rotated / 2, (i + 1) * (rotated / 2), 1);
    }
    husk_tensor *turned[2];
    for (int i = 0; i < 2; i++) {
        husk_tensor *own = husk_mul(pair[i], turns[0]), *other = husk_mul(pair[1 - i], turns[1]);
        turned[i] = i ? husk_add(own, other) : husk_sub(own, other);
    }
    husk_tensor *parts[] = {husk_flatten_axes(husk_stack(2, turned, interleaved ? 4 : 3), 3, 4), NULL};
    parts[1] = husk_slice(x, WIDTH, rotated, HUSK_END, 1);
    return as_given(husk_concat(2, parts, WIDTH), node->inputs[0]);
}

const hk_onnx_operator hk_onnx_attention_operators[] = {
    {"Attention", 3, 7, 0,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
     "softcap softmax_precision",
     .build = build_attention},
    {"RotaryEmbedding", 3, 4, 0, "interleaved num_heads rotary_embedding_dim",
     .build = build_rotary_embedding},
    {0},
};
