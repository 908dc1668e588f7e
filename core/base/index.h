/* A hash index into an array that lies elsewhere. A zeroed struct is empty. */
#ifndef HK_INDEX_H
#define HK_INDEX_H

#include "husk/base.h"

typedef struct hk_index {
    struct hk_index_slot *slots;
    size_t count, capacity;
} hk_index;

bool hk_index_add(hk_index *index, uint64_t hash, int position);

/* Takes out what was added with the same arguments. */
void hk_index_remove(hk_index *index, uint64_t hash, int position);

/* Each position that was added with `hash`, then -1. `*cursor` starts at 0. */
int hk_index_next(const hk_index *index, uint64_t hash, size_t *cursor);

void hk_index_free(hk_index *index);

#endif
