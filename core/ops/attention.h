/* Scaled dot-product attention that never stores the scores. Its tensors are f32 [n, length, heads, width],
 * which is how projections give and take them. A device may give all but the mask 16 bits. */
#ifndef HK_OPS_ATTENTION_H
#define HK_OPS_ATTENTION_H

#include "core/graph/graph.h"

/* Wider heads do not fit a GPU's local memory, and are lowered to products and a softmax. */
#define HK_ATTENTION_MAX_WIDTH 128

typedef struct hk_attention_attrs {
    double scale;
    int64_t causal;           /* query i sees only the keys up to i */
    int64_t zero_masked_rows; /* a query that sees no key gives zeros, where a softmax gives NaN */
} hk_attention_attrs;

enum {
    HK_ATTENTION_QUERY,
    HK_ATTENTION_KEY,
    HK_ATTENTION_VALUE,
    HK_ATTENTION_MASK,
    HK_ATTENTION_DY,
    HK_ATTENTION_RESULT,
    HK_ATTENTION_STATISTICS
};

/* (q, k, v, mask) -> softmax(q k' scale + mask) v. The mask broadcasts to [n, heads, queries, keys]. Its rank
 * is 4, or it is the scalar 0. */
extern const hk_op hk_op_attention;
/* Its extra output [n, queries, heads, 2]: the largest score, and what turns exp(score - that) into a weight.
 * They stay apart, since a mask of -1e38 would swallow a logarithm that was added. */
extern const hk_op hk_op_attention_statistics;

/* (q, k, v, mask, dy, the result, statistics) -> dq, with dk and dv as extra outputs. */
extern const hk_op hk_op_attention_grad, hk_op_attention_key_grad, hk_op_attention_value_grad;

/* The op on operands [n, heads, length, width], with a result in that order. `mask` may be NULL, or of a
 * lower rank. */
husk_tensor *hk_attention(husk_tensor *q, husk_tensor *k, husk_tensor *v, husk_tensor *mask,
                          hk_attention_attrs attrs);

/* For the rule that lowers a product: the fused op if `node` spells it out, or else `node`. */
husk_tensor *hk_fuse_attention(husk_tensor *node);

#endif
