/* Writing rows of a table by index. */
#ifndef HK_OPS_SCATTER_H
#define HK_OPS_SCATTER_H

#include "core/graph/graph.h"

/* What an update does to its row. Stored in files; kernels/ops/scatter.cl has the same numbers. */
typedef enum hk_scatter_kind {
    HK_SCATTER_REPLACE = 0,
    HK_SCATTER_ADD = 1,
    HK_SCATTER_MULTIPLY = 2,
    HK_SCATTER_MAX = 3,
    HK_SCATTER_MIN = 4
} hk_scatter_kind;

typedef struct hk_scatter_attrs {
    int64_t kind;
} hk_scatter_attrs;

/* A composite: (table [n, c], updates [m, c], i64 indices [m]) -> the table after each update, in their
 * order, has been applied to the row at its index. An index outside [0, n) is left out. The type is f32 or
 * i64. */
extern const hk_op hk_op_scatter;

/* What that becomes, so that it needs no atomics: (table, updates, the sorted indices, the position that each
 * had before). */
extern const hk_op hk_op_scatter_sorted;

/* For a table of any type. */
husk_tensor *hk_scatter(husk_tensor *table, husk_tensor *updates, husk_tensor *indices, hk_scatter_kind kind);

#endif
