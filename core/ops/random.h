/* Random tensors. core/base/threefry.h defines each value from the element's row-major index. */
#ifndef HK_OPS_RANDOM_H
#define HK_OPS_RANDOM_H

#include "core/graph/graph.h"

/* Stored in files. */
typedef enum hk_distribution {
    HK_RANDOM_BITS = 0,    /* i32: hk_stream_bits */
    HK_RANDOM_UNIFORM = 1, /* f32: hk_unit_uniform of those */
    HK_RANDOM_NORMAL = 2,  /* f32: hk_block_normal */
    HK_RANDOM_BELOW = 3    /* i64: hk_stream_below */
} hk_distribution;

typedef struct hk_random_attrs {
    int64_t distribution;
    int64_t range; /* for HK_RANDOM_BELOW, as unsigned */
    /* Set by lowering where dimension 0 is the batch: indices then start at row hk_run_args.first_row. */
    int64_t batched;
} hk_random_attrs;
extern const hk_op hk_op_random;

/* Unit uniforms from an existing stream, for ops that draw when they are lowered. */
husk_tensor *hk_uniform_like(const husk_tensor *like, uint32_t stream);

#endif
