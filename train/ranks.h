/* What ranks do together, built on a collective's sums. A collective of size 1 stands for a lone process, for
 * which each of these does nothing. */
#ifndef HK_TRAIN_RANKS_H
#define HK_TRAIN_RANKS_H

#include "core/graph/variable.h"
#include "husk/train.h"

/* Checks and copies a program's collective, which may be NULL. */
husk_status hk_ranks_adopt(husk_collective *ranks, const husk_collective *given);

/* Turns the answer of one of a collective's functions into a status. */
husk_status hk_ranks_result(const husk_collective *ranks, const char *answer);

husk_status hk_ranks_sum(const husk_collective *ranks, void *values, size_t count, husk_dtype dtype);

/* Gives every rank the worst of all their statuses, with its cause, so that all go on or all give up. */
husk_status hk_ranks_worst(const husk_collective *ranks, husk_status own);

/* The same in a form that shows analysers that a rank's own failure never turns into success. */
static inline husk_status hk_ranks_agree(const husk_collective *ranks, husk_status own) {
    husk_status worst = hk_ranks_worst(ranks, own);
    return worst != HUSK_OK ? worst : own;
}

/* Fails on every rank, saying that `what` differs, unless all pass the same value. */
husk_status hk_ranks_compare(const husk_collective *ranks, uint64_t value, const char *what);

/* Copies rank 0's bytes to the others. `data` is aligned for, and has room up to, whole i32 words. */
husk_status hk_ranks_broadcast(const husk_collective *ranks, void *data, size_t bytes);
husk_status hk_ranks_broadcast_variables(const husk_collective *ranks, hk_variable *const *variables,
                                         int count);

/* The first of this rank's rows out of `rows`, and how many it takes. Shares differ by at most one. */
typedef struct hk_share {
    int64_t first, count;
} hk_share;
hk_share hk_ranks_share(const husk_collective *ranks, int64_t rows);

#endif
