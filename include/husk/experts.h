/* Mixtures of experts: each token goes through the few experts that a router chose for it. All of it runs on
 * the device, in shapes that do not depend on the choices. docs/experts.md shows the ops together. */
#ifndef HUSK_EXPERTS_H
#define HUSK_EXPERTS_H

#include "graph.h"

/* The rows that share one expert's weights in a grouped product. */
#define HUSK_EXPERT_TILE 8

/* Chooses the k largest of the logits [..., experts], puts their i64 positions [..., k] in `*choices`, and
 * returns their softmax probabilities. With `normalize`, those of a token add up to 1. */
HUSK_API husk_tensor *husk_route(husk_tensor *logits, int64_t k, bool normalize, husk_tensor **choices);

/* Choices sorted into slots: by expert, and within an expert in row-major order. Each expert's slots start a
 * new tile, and there are as many tiles as any choices could need. The tensors are i32. */
typedef struct husk_expert_order {
    husk_tensor *slots;  /* [..., k]: the slot of each choice */
    husk_tensor *tokens; /* [tiles * HUSK_EXPERT_TILE]: each slot's token, counted row-major, or -1 */
    husk_tensor *tiles;  /* [tiles]: each tile's expert, rising, and -1 for the unused ones at the end */
} husk_expert_order;

/* Sorts integer choices [..., k]. One outside [0, experts) is a fault. On failure every field is NULL. */
HUSK_API husk_expert_order husk_sort_by_expert(husk_tensor *choices, int64_t experts);

/* Tokens [..., in] as rows [slots, in], with zeros in the empty slots. */
HUSK_API husk_tensor *husk_dispatch_tokens(husk_tensor *x, husk_expert_order order);

/* Rows [slots, in] to f32 [slots, out]: each tile times the transpose of its expert's weights, and zeros for
 * an unused tile. The weights are floats [experts, out, in], or husk_quantize() of such. Gradients reach the
 * rows and float weights. */
HUSK_API husk_tensor *husk_grouped_linear(husk_tensor *rows, husk_tensor *weights, husk_expert_order order);

/* Rows [slots, out] back to tokens [..., out]: the sum over a token's choices, by `weights` [..., k]. */
HUSK_API husk_tensor *husk_combine_tokens(husk_tensor *rows, husk_tensor *weights, husk_expert_order order);

typedef struct husk_experts_opts {
    const char *name;
    int64_t experts, hidden;
    int64_t top_k;         /* 2, or 1 if there is one expert */
    int64_t units;         /* the input's width by default */
    bool gated;            /* down(silu(gate(x)) * up(x)) instead of down(silu(up(x))) */
    bool no_normalize;     /* see husk_route(); a top_k of 1 is never normalized, so that its router learns */
    husk_init weight_init; /* uniform within 1 / sqrt(fan in) by default */
    husk_tensor **logits;  /* if not NULL, gets the router's [..., experts], for a load-balancing loss */
} husk_experts_opts;

/* A layer, as in layers.h: [..., in] to [..., units]. It owns the router's "weight" [experts, in],
 * "up.weight" and "gate.weight" [experts, hidden, in], and "down.weight" [experts, units, hidden]. */
HUSK_API husk_tensor *husk_experts_sized(husk_tensor *x, const husk_experts_opts *opts, size_t size);
static inline husk_tensor *husk_experts(husk_tensor *x, const husk_experts_opts *opts) {
    return husk_experts_sized(x, opts, sizeof *opts);
}

#endif
