/* What an op's `lower` rule may ask about the run that is being planned. The compiler fills the context in,
 * so graphs and ops need not know the compiler. */
#ifndef HK_LOWERING_CONTEXT_H
#define HK_LOWERING_CONTEXT_H

#include "core/graph/graph.h"

typedef struct hk_lowering_context {
    husk_mode mode;
    bool optimizes;
    const husk_tensor *source; /* the node of the user's graph that is being lowered, or NULL */

    /* Puts a checked node into the private graph, lowered and simplified. */
    husk_tensor *(*add)(husk_tensor *node);
    /* These three serve the functions of the same names below. */
    husk_tensor *(*assign)(husk_tensor *state, husk_tensor *value);
    husk_tensor *(*state)(husk_tensor *state);
    husk_status (*evaluate)(husk_tensor *tensor, hk_scalar *scalars);
} hk_lowering_context;

/* Whether the node is being lowered in training mode. */
static inline bool hk_lowering_trains(const husk_tensor *node) {
    return node->graph->lowering->mode == HUSK_MODE_TRAIN;
}

/* Whether the plan may use forms that give the same result faster; never on the reference device. */
static inline bool hk_lowering_optimizes(const husk_tensor *node) {
    return node->graph->lowering->optimizes;
}

/* Whether the user's tensor that is being lowered starts with HUSK_ANY. */
static inline bool hk_lowering_has_batch(const husk_tensor *node) {
    const husk_tensor *source = node->graph->lowering->source;
    return source && source->shape.rank > 0 && source->shape.dims[0] == HUSK_ANY;
}

/* If the run updates state, sets the variable behind the leaf `state` to `value` at its end. NULL on failure.
 */
static inline husk_tensor *hk_lowering_assign(husk_tensor *state, husk_tensor *value) {
    return state && value ? state->graph->lowering->assign(state, value) : NULL;
}

/* The value of `state` so far in this run, which differs from the leaf for a layer that is applied twice. */
static inline husk_tensor *hk_lowering_state(husk_tensor *state) {
    return state ? state->graph->lowering->state(state) : NULL;
}

/* Computes a tensor that decides a shape, into hk_count(tensor) scalars. The inputs and variables that it
 * depends on become part of the plan's key. */
static inline husk_status hk_lowering_evaluate(husk_tensor *tensor, hk_scalar *scalars) {
    return tensor ? tensor->graph->lowering->evaluate(tensor, scalars) : hk_null_handle("tensor");
}

#endif
