#include "core/base/index.h"

#include <stdlib.h>

#include "core/base/memory.h"

struct hk_index_slot {
    uint32_t hash;
    int position_plus_one;
};

static uint32_t shorten(uint64_t hash) {
    return (uint32_t)(hash ^ hash >> 32);
}

static void insert(hk_index *index, struct hk_index_slot slot) {
    size_t at = slot.hash & (index->capacity - 1);
    while (index->slots[at].position_plus_one) at = (at + 1) & (index->capacity - 1);
    index->slots[at] = slot;
    index->count++;
}

bool hk_index_add(hk_index *index, uint64_t hash, int position) {
    if (2 * index->count >= index->capacity) {
        hk_index grown = {.capacity = index->capacity ? 4 * index->capacity : 64};
        grown.slots = hk_alloc(grown.capacity, sizeof *grown.slots);
        if (!grown.slots) return false;
        for (size_t i = 0; i < index->capacity; i++) {
            if (index->slots[i].position_plus_one) insert(&grown, index->slots[i]);
        }
        free(index->slots);
        *index = grown;
    }
    insert(index, (struct hk_index_slot){shorten(hash), position + 1});
    return true;
}

void hk_index_remove(hk_index *index, uint64_t hash, int position) {
    size_t mask = index->capacity - 1, at = shorten(hash) & mask;
    while (index->slots[at].position_plus_one != position + 1) at = (at + 1) & mask;
    /* A gap would hide the slots that follow it, so those are put in again. */
    for (; index->slots[at].position_plus_one; at = (at + 1) & mask) {
        struct hk_index_slot slot = index->slots[at];
        index->slots[at] = (struct hk_index_slot){0};
        index->count--;
        if (slot.position_plus_one != position + 1) insert(index, slot);
    }
}

int hk_index_next(const hk_index *index, uint64_t hash, size_t *cursor) {
    while (index->capacity > 0) {
        struct hk_index_slot slot = index->slots[(shorten(hash) + (*cursor)++) & (index->capacity - 1)];
        if (!slot.position_plus_one) break;
        if (slot.hash == shorten(hash)) return slot.position_plus_one - 1;
    }
    return -1;
}

void hk_index_free(hk_index *index) {
    free(index->slots);
    *index = (hk_index){0};
}
