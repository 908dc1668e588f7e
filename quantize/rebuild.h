/* Copying a model into a new graph, in evaluation mode and with its batch norms folded, while its weights and
 * other tensors are swapped for what a quantizer makes of them. Simulated rounding is left out. */
#ifndef HK_QUANTIZE_REBUILD_H
#define HK_QUANTIZE_REBUILD_H

#include "quantize/weight_uses.h"

/* A weight's values in its own order, seen as one row for each output. */
typedef struct hk_weight_rows {
    float *values;
    int64_t rows, length, row_stride, stride;
    int64_t experts; /* that the rows are divided among, or 0 */
} hk_weight_rows;

typedef struct hk_rebuilder {
    const husk_graph *model;
    const hk_weight_use *nodes; /* from hk_find_weight_uses() */
    /* What stands for a weight, in its shape, or NULL. `pool` lasts for this call. */
    husk_tensor *(*convert_weight)(struct hk_rebuilder *self, const husk_tensor *leaf,
                                   const hk_weight_rows *weight, hk_pool *pool);
    /* Optional: what the users of any node get in place of its twin. */
    husk_tensor *(*pass_on)(struct hk_rebuilder *self, const husk_tensor *node, husk_tensor *twin);
    void *context;
    husk_graph *into; /* set while the callbacks run */
} hk_rebuilder;

/* Whether there is a model, without a failure and with an output. */
husk_status hk_check_model_to_quantize(const husk_graph *model);

/* The new graph, or NULL. */
husk_graph *hk_rebuild(hk_rebuilder *self);

/* A weight as it is after folding, in `pool`. */
husk_status hk_read_weight_rows(const hk_weight_use *nodes, const husk_tensor *leaf, hk_pool *pool,
                                hk_weight_rows *weight);

/* A leaf with a variable of its own, which holds `data`. */
husk_tensor *hk_leaf_with(husk_graph *graph, const hk_op *op, const char *name, husk_dtype dtype,
                          husk_shape shape, const void *data);

#endif
