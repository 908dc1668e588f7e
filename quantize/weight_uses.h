/* Finding a model's weights, and the batch norms that they can take in. */
#ifndef HK_QUANTIZE_WEIGHT_USES_H
#define HK_QUANTIZE_WEIGHT_USES_H

#include "core/graph/graph.h"

/* Along which dimension of a weight the outputs run. Each output gets one row of blocks. */
typedef enum hk_weight_kind {
    HK_NO_WEIGHT,
    HK_OUTPUTS_FIRST,
    HK_OUTPUTS_LAST,
    HK_OUTPUTS_BY_EXPERT
} hk_weight_kind;

/* norm(product + bias) = product with its weight's outputs times `scale`, + `shift` */
typedef struct hk_fold {
    const husk_tensor *product;
    const husk_tensor *bias; /* the leaf whose name the shift takes, or NULL */
    float *scale, *shift;
} hk_fold;

typedef struct hk_weight_use {
    bool needed;
    bool altered; /* folding changes its value, so it loses its names */
    int uses;
    hk_weight_kind kind;
    const hk_fold *fold; /* of a batch norm, and of the weight that takes it in */
} hk_weight_use;

/* The leaf that `node` uses as a weight, or NULL. */
const husk_tensor *hk_weight_of(const husk_tensor *node, hk_weight_kind *kind);

/* One entry for each node, in `pool`. NULL on failure. */
hk_weight_use *hk_find_weight_uses(const husk_graph *model, hk_pool *pool);

#endif
