#include "core/base/memory.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define POOL_BLOCK_BYTES ((size_t)32 << 10)

struct hk_pool_block {
    struct hk_pool_block *next;
    max_align_t bytes[];
};

static atomic_int_fast64_t allocation_count;
static atomic_int_fast64_t failing_allocation = -1;

int64_t hk_allocation_count(void) {
    return atomic_load(&allocation_count);
}

void hk_fail_allocation(int64_t number) {
    atomic_store(&failing_allocation, number);
}

static void *out_of_memory(size_t count, size_t item_size) {
    hk_set_error(HUSK_ERR_MEMORY, "out of host memory for %zu items of %zu bytes", count, item_size);
    return NULL;
}

static bool fits(size_t count, size_t item_size) {
    return item_size == 0 || count <= (size_t)PTRDIFF_MAX / 2 / item_size;
}

/* The bytes to ask the system for, or 0 if this allocation must fail. */
static size_t admit(size_t count, size_t item_size) {
    if (atomic_fetch_add(&allocation_count, 1) == atomic_load(&failing_allocation)) return 0;
    if (!fits(count, item_size)) return 0;
    return count * item_size > 0 ? count * item_size : 1;
}

void *hk_alloc(size_t count, size_t item_size) {
    size_t bytes = admit(count, item_size);
    void *block = bytes ? calloc(1, bytes) : NULL;
    return block ? block : out_of_memory(count, item_size);
}

void *hk_resize(void *block, size_t count, size_t item_size) {
    size_t bytes = admit(count, item_size);
    void *moved = bytes ? realloc(block, bytes) : NULL;
    return moved ? moved : out_of_memory(count, item_size);
}

void husk_memory_free(void *data) {
    free(data);
}

char *hk_strdup(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = hk_alloc(bytes, 1);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

bool hk_reserve(void *array_address, int *capacity, int64_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    if (needed > INT_MAX) return out_of_memory((size_t)needed, item_size);
    int64_t grown = hk_min(hk_max(hk_max(needed, 8), 2 * (int64_t)*capacity), INT_MAX);
    void *array;
    memcpy(&array, array_address, sizeof array);
    array = hk_resize(array, (size_t)grown, item_size);
    if (!array) return false;
    memcpy(array_address, &array, sizeof array);
    *capacity = (int)grown;
    return true;
}

void *hk_pool_alloc(hk_pool *pool, size_t count, size_t item_size) {
    if (!fits(count, item_size)) return out_of_memory(count, item_size);
    size_t bytes = (size_t)hk_round_up((int64_t)(count * item_size), _Alignof(max_align_t));
    if (!pool->blocks || bytes > pool->capacity - pool->used) {
        size_t capacity = bytes > POOL_BLOCK_BYTES ? bytes : POOL_BLOCK_BYTES;
        struct hk_pool_block *block = hk_alloc(1, sizeof *block + capacity);
        if (!block) return NULL;
        block->next = pool->blocks;
        *pool = (hk_pool){.blocks = block, .capacity = capacity};
    }
    void *memory = (char *)pool->blocks->bytes + pool->used;
    pool->used += bytes;
    return memory;
}

void *hk_pool_copy(hk_pool *pool, const void *items, size_t count, size_t item_size) {
    void *copy = hk_pool_alloc(pool, count, item_size);
    if (copy && count * item_size > 0) memcpy(copy, items, count * item_size);
    return copy;
}

char *hk_pool_strdup(hk_pool *pool, const char *text) {
    return hk_pool_copy(pool, text, strlen(text) + 1, 1);
}

void hk_pool_rewind(hk_pool *pool, hk_pool earlier) {
    size_t end = pool->blocks == earlier.blocks ? pool->used : earlier.capacity;
    while (pool->blocks != earlier.blocks) {
        struct hk_pool_block *next = pool->blocks->next;
        free(pool->blocks);
        pool->blocks = next;
    }
    if (pool->blocks) memset((char *)pool->blocks->bytes + earlier.used, 0, end - earlier.used);
    *pool = earlier;
}

void hk_pool_free(hk_pool *pool) {
    hk_pool_rewind(pool, (hk_pool){0});
}
