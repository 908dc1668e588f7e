#include "io/history.h"

#include "core/base/index.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Of a new set, this share of the samples and so many more may equal trained ones by accident. */
#define STRAY_SHARE 0.03
#define STRAYS 2
#define FEW_CANDIDATES 8 /* a set with fewer ids in the range of a sketch is too small for it */

uint64_t hk_content_hash(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

husk_status hk_number_copies(uint64_t *ids, int64_t count) {
    hk_index firsts = {0};
    uint32_t *copies = hk_alloc((size_t)count, sizeof *copies);
    bool ok = copies != NULL;
    for (int64_t i = 0; ok && i < count; i++) {
        ids[i] = hk_content_of(ids[i]);
        uint64_t key = ids[i] | ids[i] >> 44;
        size_t cursor = 0;
        int first = hk_index_next(&firsts, key, &cursor);
        if (first < 0)
            ok = hk_index_add(&firsts, key, (int)i);
        else
            ids[i] |= (uint64_t)hk_min(++copies[first], HK_COPY_MASK);
    }
    free(copies);
    hk_index_free(&firsts);
    return ok ? HUSK_OK : HUSK_ERR_MEMORY;
}

static int compare_ids(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static const uint64_t *find_id(const uint64_t *ids, int64_t count, uint64_t id) {
    return count > 0 ? bsearch(&id, ids, (size_t)count, sizeof id, compare_ids) : NULL;
}

/* --- Recording --------------------------------------------------------------------------------------- */

husk_status hk_history_copy(hk_history *to, const hk_history *from) {
    *to = *from;
    to->held_out = from->held_count ? hk_alloc((size_t)from->held_count, sizeof *to->held_out) : NULL;
    if (to->held_out) memcpy(to->held_out, from->held_out, (size_t)from->held_count * sizeof *to->held_out);
    return to->held_out || from->held_count == 0 ? HUSK_OK : HUSK_ERR_MEMORY;
}

void hk_history_clear(hk_history *history) {
    free(history->held_out);
    *history = (hk_history){0};
}

/* The largest id that a sketch speaks for. */
static uint64_t range_of(const hk_sketch *sketch) {
    return sketch->count == HK_SKETCH_SIZE ? sketch->ids[HK_SKETCH_SIZE - 1] : UINT64_MAX;
}

static void offer(hk_sketch *sketch, uint64_t id) {
    if (id > range_of(sketch) || find_id(sketch->ids, sketch->count, id)) return;
    int at = sketch->count < HK_SKETCH_SIZE ? sketch->count++ : HK_SKETCH_SIZE - 1;
    for (; at > 0 && sketch->ids[at - 1] > id; at--) sketch->ids[at] = sketch->ids[at - 1];
    sketch->ids[at] = id;
}

static void add_sketch(hk_history *history, const uint64_t *ids, int64_t count) {
    hk_sketch sketch = {0}, *all = history->sketches;
    int64_t copies = 0;
    for (int64_t i = 0; i < count; i++) {
        copies += ids[i] != hk_content_of(ids[i]);
        offer(&sketch, hk_content_of(ids[i]));
    }
    sketch.repeated = (float)copies / (float)count;
    for (int i = 0; i < history->sketch_count; i++) {
        if (all[i].count == sketch.count && memcmp(all[i].ids, sketch.ids, sizeof sketch.ids) == 0) return;
    }
    if (history->sketch_count == HK_MOST_SKETCHES) {
        for (int i = 0; i < all[0].count; i++) offer(&all[1], all[0].ids[i]);
        memmove(all, all + 1, (size_t)--history->sketch_count * sizeof *all);
    }
    all[history->sketch_count++] = sketch;
}

/* Keeps each id of a sorted list once, and none that is trained on. */
static int64_t tidy(uint64_t *ids, int64_t count, const uint64_t *trained, int64_t trained_count,
                    bool *spoilt) {
    int64_t distinct = 0, kept = 0;
    for (int64_t i = 0; i < count; i++) {
        if (distinct == 0 || ids[i] != ids[distinct - 1]) ids[distinct++] = ids[i];
    }
    for (int64_t i = 0; i < trained_count; i++) {
        const uint64_t *found = find_id(ids, distinct, trained[i]);
        if (found) spoilt[found - ids] = true;
    }
    for (int64_t i = 0; i < distinct; i++) {
        if (!spoilt[i]) ids[kept++] = ids[i];
    }
    return kept;
}

husk_status hk_history_add(hk_history *history, const uint64_t *trained, int64_t trained_count,
                           const uint64_t *held_out, int64_t held_count) {
    int64_t count = history->held_count + held_count;
    uint64_t *ids = hk_alloc((size_t)count, sizeof *ids);
    bool *spoilt = ids ? hk_alloc((size_t)count, sizeof *spoilt) : NULL;
    if (!spoilt) {
        free(ids);
        return HUSK_ERR_MEMORY;
    }
    for (int64_t i = 0; i < count; i++)
        ids[i] = i < held_count ? held_out[i] : history->held_out[i - held_count];
    qsort(ids, (size_t)count, sizeof *ids, compare_ids);
    free(history->held_out);
    history->held_out = ids;
    history->held_count = tidy(ids, count, trained, trained_count, spoilt);
    free(spoilt);
    add_sketch(history, trained, trained_count);
    return HUSK_OK;
}

/* --- Asking ------------------------------------------------------------------------------------------ */

/* A new copy of a sample that was held out with all its copies is held out too. */
bool hk_was_held_out(const hk_history *history, uint64_t id) {
    return find_id(history->held_out, history->held_count, id) ||
           find_id(history->held_out, history->held_count, hk_content_of(id));
}

bool hk_is_known_as_trained(const hk_history *history, uint64_t id) {
    for (const hk_sketch *each = history->sketches; each < history->sketches + history->sketch_count;
         each++) {
        if (each->repeated < STRAY_SHARE && find_id(each->ids, each->count, hk_content_of(id))) return true;
    }
    return false;
}

bool hk_knows_all_trained(const hk_history *history) {
    for (int i = 0; i < history->sketch_count; i++) {
        if (history->sketches[i].count == HK_SKETCH_SIZE || history->sketches[i].repeated >= STRAY_SHARE)
            return false;
    }
    return true;
}

/* Of the set's ids in the range of the sketch, the share that is in the sketch estimates the share of the set
 * that was trained on. By Good and Turing, a new sample repeats an old one with a chance of at most twice the
 * share of repeats. */
static bool overlaps(const hk_sketch *sketch, const uint64_t *ids, int64_t count, int64_t held) {
    int64_t candidates = 0, hits = 0;
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] > range_of(sketch) || ids[i] != hk_content_of(ids[i])) continue;
        candidates++;
        hits += find_id(sketch->ids, sketch->count, ids[i]) != NULL;
    }
    double chance = fmin(2 * sketch->repeated + STRAY_SHARE, 0.5);
    bool is_blind = candidates < FEW_CANDIDATES && sketch->count == HK_SKETCH_SIZE;
    bool has_held_out = sketch->repeated < STRAY_SHARE && (double)held > STRAY_SHARE * (double)count;
    if ((double)hits > chance * (double)candidates + STRAYS || 2 * hits > sketch->count) return true;
    return 2 * hits > candidates || (is_blind && has_held_out);
}

bool hk_overlaps_training(const hk_history *history, const uint64_t *ids, int64_t count) {
    int64_t held = 0;
    for (int64_t i = 0; i < count; i++) held += hk_was_held_out(history, ids[i]);
    for (int i = 0; held < count && i < history->sketch_count; i++) {
        if (overlaps(&history->sketches[i], ids, count, held)) return true;
    }
    return false;
}
