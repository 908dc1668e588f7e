#include "core/graph/ancestry.h"

#include <stdlib.h>

#include "core/base/text.h"

husk_status hk_ancestry_stop_at(hk_ancestry *ancestry, husk_tensor *node) {
    uint64_t hash = hk_hash(HK_HASH_START, &node->id, sizeof node->id);
    size_t cursor = 0;
    for (int at; (at = hk_index_next(&ancestry->index, hash, &cursor)) >= 0;)
        if (ancestry->nodes[at] == node) return HUSK_OK;
    if (!hk_reserve(&ancestry->nodes, &ancestry->capacity, ancestry->count + 1, sizeof *ancestry->nodes) ||
        !hk_index_add(&ancestry->index, hash, ancestry->count))
        return HUSK_ERR_MEMORY;
    ancestry->nodes[ancestry->count++] = node;
    return HUSK_OK;
}

husk_status hk_ancestry_add(hk_ancestry *ancestry, husk_tensor *node) {
    int next = ancestry->count;
    HK_TRY(hk_ancestry_stop_at(ancestry, node));
    for (; next < ancestry->count; next++) {
        const husk_tensor *user = ancestry->nodes[next];
        for (int i = 0; i < user->input_count; i++) HK_TRY(hk_ancestry_stop_at(ancestry, user->inputs[i]));
    }
    return HUSK_OK;
}

static int by_id(const void *a, const void *b) {
    return (*(const husk_tensor *const *)a)->id - (*(const husk_tensor *const *)b)->id;
}

void hk_ancestry_sort(hk_ancestry *ancestry) {
    hk_index_free(&ancestry->index);
    if (ancestry->count > 0) qsort(ancestry->nodes, (size_t)ancestry->count, sizeof *ancestry->nodes, by_id);
}

int hk_ancestry_place(const hk_ancestry *ancestry, const husk_tensor *node) {
    if (ancestry->count == 0) return -1;
    husk_tensor **found =
        bsearch(&node, ancestry->nodes, (size_t)ancestry->count, sizeof *ancestry->nodes, by_id);
    return found ? (int)(found - ancestry->nodes) : -1;
}

void hk_ancestry_free(hk_ancestry *ancestry) {
    hk_index_free(&ancestry->index);
    free(ancestry->nodes);
    *ancestry = (hk_ancestry){0};
}
