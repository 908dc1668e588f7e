/* The state of a private graph while planning fills it. Only the core's passes include this. */
#ifndef HK_LOWERING_H
#define HK_LOWERING_H

#include "core/compiler/program.h"
#include "core/graph/lowering_context.h"

typedef struct hk_lowering {
    hk_lowering_context context; /* first, so that the graph's pointer to it leads here */
    hk_index merged;             /* every node, by what it computes */
    bool decomposes;             /* differentiation is over */
    bool keeps_offered;          /* but composites with hk_op.offered stay whole */

    /* While the user's graph is being instantiated. */
    hk_program *program;
    int update_capacity, assumption_capacity;
    bool updates_state;
} hk_lowering;

static inline hk_lowering *hk_lowering_of(const husk_graph *graph) {
    return (hk_lowering *)graph->lowering;
}

/* Something that lowering took from the user's graph. */
typedef struct hk_assumption {
    hk_variable *variable; /* has this shape; or NULL: `symbol` has this size */
    husk_shape shape;
    int symbol;
    int64_t size;

    /* If the variable decides a shape: its bytes, with room for as many again, as of this version. */
    char *value;
    uint64_t version;
} hk_assumption;

husk_status hk_assume(hk_lowering *lowering, hk_assumption assumption);

/* An empty private graph like `like`, which `lowering` fills until hk_lowering_end(). */
husk_graph *hk_lowering_begin(const husk_graph *like, hk_lowering *lowering);
void hk_lowering_end(husk_graph *graph);

/* Puts a prepared node into its private graph: lowered (if `lower`), folded, and merged with its equal. */
husk_tensor *hk_lowering_add(husk_tensor *node, bool lower);

/* What hk_lowering_context's `assign`, `state` and `evaluate` point to. */
husk_tensor *hk_assign_state(husk_tensor *state, husk_tensor *value);
husk_tensor *hk_current_state(husk_tensor *state);
husk_status hk_evaluate_for_shape(husk_tensor *tensor, hk_scalar *scalars);

/* The value of a fill or a constant. */
husk_status hk_known_scalars(const husk_tensor *tensor, hk_scalar *scalars);

/* A new program whose one output is the primitive form of `tensor`, a node of a private graph. */
husk_status hk_program_extract(husk_tensor *tensor, hk_program *program);

/* gradients[i] becomes the gradient of the sum of `y` for targets[i], or NULL where that is zero. */
husk_status hk_differentiate(husk_tensor *y, husk_tensor *const *targets, int count, husk_tensor **gradients);

#endif
