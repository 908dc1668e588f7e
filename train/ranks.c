#include "train/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "train/optimizer.h"

husk_status hk_ranks_adopt(husk_collective *ranks, const husk_collective *given) {
    *ranks = (husk_collective){.size = 1};
    if (!given) return HUSK_OK;
    if (given->rank < 0 || given->rank >= given->size)
        return hk_fail(HUSK_ERR_ARGUMENT, "a collective of size %d has no rank %d", given->size, given->rank);
    if (given->size > 1 && (!given->start_sum || !given->wait))
        return hk_fail(HUSK_ERR_ARGUMENT, "a collective needs `start_sum` and `wait`");
    HK_TRY(hk_check_reserved("collective", given->reserved, HK_COUNT(given->reserved)));
    *ranks = *given;
    return HUSK_OK;
}

husk_status hk_ranks_result(const husk_collective *ranks, const char *answer) {
    if (!answer) return HUSK_OK;
    return hk_fail(HUSK_ERR_IO, "rank %d lost touch with the others: %s", ranks->rank, answer);
}

husk_status hk_ranks_sum(const husk_collective *ranks, void *values, size_t count, husk_dtype dtype) {
    if (ranks->size == 1 || count == 0) return HUSK_OK;
    HK_TRY(hk_ranks_result(ranks, ranks->start_sum(ranks->context, values, count, dtype)));
    return hk_ranks_result(ranks, ranks->wait(ranks->context));
}

/* Adding zeros to integers keeps every bit. */
static husk_status broadcast_from(const husk_collective *ranks, int root, void *data, size_t bytes) {
    size_t words = (bytes + sizeof(int32_t) - 1) / sizeof(int32_t);
    if (ranks->rank != root) memset(data, 0, words * sizeof(int32_t));
    return hk_ranks_sum(ranks, data, words, HUSK_I32);
}

husk_status hk_ranks_broadcast(const husk_collective *ranks, void *data, size_t bytes) {
    return broadcast_from(ranks, 0, data, bytes);
}

/* The lowest rank for which `holds` is true, given that there is one. Bisects, and so needs no memory. */
static husk_status lowest_rank(const husk_collective *ranks, bool holds, int *lowest) {
    int low = 0, high = ranks->size - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        int32_t below = holds && ranks->rank <= middle;
        HK_TRY(hk_ranks_sum(ranks, &below, 1, HUSK_I32));
        if (below)
            high = middle;
        else
            low = middle + 1;
    }
    *lowest = low;
    return HUSK_OK;
}

husk_status hk_ranks_worst(const husk_collective *ranks, husk_status own) {
    if (ranks->size == 1) return own;
    bool failed = own != HUSK_OK && own != HUSK_STOPPED;
    struct {
        int32_t status;
        char text[HK_MESSAGE_BYTES];
    } cause = {.status = own};
    if (failed) strncpy(cause.text, husk_last_error(), sizeof cause.text - 1);

    int32_t counts[2] = {failed, own == HUSK_STOPPED};
    HK_TRY(hk_ranks_sum(ranks, counts, 2, HUSK_I32));
    if (!counts[0]) return counts[1] ? hk_fail(HUSK_STOPPED, "stopped on request") : HUSK_OK;

    int culprit = 0;
    HK_TRY(lowest_rank(ranks, failed, &culprit));
    HK_TRY(broadcast_from(ranks, culprit, &cause, sizeof cause));
    if (counts[0] == ranks->size) return hk_fail((husk_status)cause.status, "%s", cause.text);
    return hk_fail((husk_status)cause.status, "rank %d: %s", culprit, cause.text);
}

husk_status hk_ranks_compare(const husk_collective *ranks, uint64_t value, const char *what) {
    uint64_t first = value;
    HK_TRY(hk_ranks_broadcast(ranks, &first, sizeof first));
    return hk_ranks_agree(ranks, first == value
                                     ? HUSK_OK
                                     : hk_fail(HUSK_ERR_ARGUMENT, "its %s not the same as rank 0's", what));
}

/* A rank that fails still takes part in every sum, or the others would wait for it. */
static husk_status broadcast_each(const husk_collective *ranks, hk_variable *const *variables, int count,
                                  void *staging) {
    husk_status own = HUSK_OK;
    for (int i = 0; i < count; i++) {
        if (ranks->rank == 0 && own == HUSK_OK) own = hk_variable_read(variables[i], staging);
        HK_TRY(hk_ranks_broadcast(ranks, staging, hk_variable_bytes(variables[i])));
        if (ranks->rank != 0 && own == HUSK_OK) own = hk_variable_write(variables[i], staging);
    }
    return hk_ranks_agree(ranks, own);
}

husk_status hk_ranks_broadcast_variables(const husk_collective *ranks, hk_variable *const *variables,
                                         int count) {
    if (ranks->size == 1) return HUSK_OK;
    size_t largest = 0;
    for (int i = 0; i < count; i++)
        if (hk_variable_bytes(variables[i]) > largest) largest = hk_variable_bytes(variables[i]);
    void *staging = hk_alloc(largest + sizeof(int32_t), 1);
    husk_status status = hk_ranks_agree(ranks, staging ? HUSK_OK : hk_failure());
    if (status == HUSK_OK) status = broadcast_each(ranks, variables, count, staging);
    free(staging);
    return status;
}

hk_share hk_ranks_share(const husk_collective *ranks, int64_t rows) {
    int64_t each = rows / ranks->size, extra = rows % ranks->size;
    return (hk_share){each * ranks->rank + hk_min(ranks->rank, extra), each + (ranks->rank < extra)};
}
