/* Scaled dot-product attention. With heads up to 128 wide the scores are never stored, so memory grows in
 * proportion to the length. Lengths may be symbols. */
#ifndef HUSK_ATTENTION_H
#define HUSK_ATTENTION_H

#include "graph.h"

typedef struct husk_attend_opts {
    /* Broadcasts to [n, heads, queries, keys]. Floats are added to the scores. Of bool or integers, zero
     * hides the key. A query that sees no key gives zeros. */
    husk_tensor *mask;
    bool causal; /* query i sees only the keys up to i */
    float scale; /* 1 / sqrt(the width of a key) by default */
} husk_attend_opts;

/* softmax(queries keys' scale + mask) values, on tensors [n, heads, length, width]. */
HUSK_API husk_tensor *husk_attend_sized(husk_tensor *queries, husk_tensor *keys, husk_tensor *values,
                                        const husk_attend_opts *opts, size_t size);
static inline husk_tensor *husk_attend(husk_tensor *queries, husk_tensor *keys, husk_tensor *values,
                                       const husk_attend_opts *opts) {
    return husk_attend_sized(queries, keys, values, opts, sizeof *opts);
}

typedef struct husk_attention_opts {
    const char *name;
    int64_t heads;
    husk_tensor
        *memory; /* [n, keys, width]: what the keys and values come from; the input itself by default */
    husk_tensor *key_mask; /* bool or integers [n, keys]: zero for padding */
    husk_tensor *mask;     /* these two as for husk_attend() */
    bool causal;
    bool no_bias;
    husk_init weight_init, bias_init; /* PyTorch's by default */
} husk_attention_opts;

/* Multi-head attention from [n, length, width] to the same shape. It owns "in_proj_weight", "in_proj_bias",
 * "out_proj.weight" and "out_proj.bias", as PyTorch's MultiheadAttention does. */
HUSK_API husk_tensor *husk_attention_sized(husk_tensor *x, const husk_attention_opts *opts, size_t size);
static inline husk_tensor *husk_attention(husk_tensor *x, const husk_attention_opts *opts) {
    return husk_attention_sized(x, opts, sizeof *opts);
}

#endif
