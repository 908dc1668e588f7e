/* Host memory. The library allocates only through here, so tests can make any one allocation fail.
 * Every function that returns NULL or false has set the thread's cause. */
#ifndef HK_MEMORY_H
#define HK_MEMORY_H

#include "core/base/error.h"
#include "core/base/limits.h"

#define HK_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Zeroed memory for `count` items; never NULL on success, even for none. Release it with free(). */
void *hk_alloc(size_t count, size_t item_size);
/* Like realloc: the old block stays valid on failure, and new bytes are not zeroed. */
void *hk_resize(void *block, size_t count, size_t item_size);
char *hk_strdup(const char *text);

/* Makes room for `needed` items in the array that `array_address` points to, doubling `*capacity`. */
bool hk_reserve(void *array_address, int *capacity, int64_t needed, size_t item_size);

/* Many small zeroed blocks that are freed together. A zeroed struct is an empty pool. */
typedef struct hk_pool {
    struct hk_pool_block *blocks;
    size_t used, capacity; /* of the newest block */
} hk_pool;

void *hk_pool_alloc(hk_pool *pool, size_t count, size_t item_size);
void *hk_pool_copy(hk_pool *pool, const void *items, size_t count, size_t item_size);
char *hk_pool_strdup(hk_pool *pool, const char *text);
/* Frees all that was allocated since the pool was `earlier`. */
void hk_pool_rewind(hk_pool *pool, hk_pool earlier);
void hk_pool_free(hk_pool *pool);

/* For tests: the number of allocations so far, and failing the one with that number (-1: none). */
int64_t hk_allocation_count(void);
void hk_fail_allocation(int64_t number);

static inline int64_t hk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t hk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t hk_gcd(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static inline int64_t hk_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t hk_round_up(int64_t a, int64_t multiple) {
    return hk_ceil_div(a, multiple) * multiple;
}

#endif
