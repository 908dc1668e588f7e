/* Sorting tokens by expert, and products whose weights change from tile to tile. Routing, dispatching and
 * combining are recorded as other ops. */
#ifndef HK_OPS_EXPERTS_H
#define HK_OPS_EXPERTS_H

#include "core/graph/graph.h"
#include "husk/experts.h"

typedef struct hk_expert_attrs {
    int64_t experts;
    int64_t part; /* of an order: the place of its field in husk_expert_order */
} hk_expert_attrs;

/* A composite: (choices) -> one field of husk_expert_order. */
extern const hk_op hk_op_expert_order;
/* What the three are slices of: (choices) -> an i32 vector of the slots, then the tokens, then the tiles. */
extern const hk_op hk_op_expert_sort;

/* (rows [slots, in], weights [experts, out, in], tiles) -> [slots, out]. A negative tile gives zeros, and
 * so does one beyond the experts, which raises HK_FAULT_INDEX. */
extern const hk_op hk_op_grouped_linear;
/* Its gradient for the weights: (a [slots, m], b [slots, n], tiles) -> [experts, m, n], the sum of the outer
 * products of each expert's rows. Kernels find an expert's tiles by bisection. */
extern const hk_op hk_op_grouped_outer;

/* Each expert that is chosen at all can leave a tile all but empty. */
static inline int64_t hk_expert_tiles(int64_t choices, int64_t experts) {
    return (choices + hk_min(choices, experts) * (HUSK_EXPERT_TILE - 1)) / HUSK_EXPERT_TILE;
}

static inline int64_t hk_experts_of(const husk_tensor *node) {
    return ((const hk_expert_attrs *)node->attrs)->experts;
}

/* Counts every tile as used. */
double hk_grouped_linear_flops(const husk_tensor *node);

#endif
