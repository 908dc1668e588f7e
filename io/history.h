/* What a model remembers of its training data, so that no sample that it has seen gets into a test figure.
 * It holds no list of those samples: a short sketch recognises the set, and only held-out samples are listed.
 */
#ifndef HK_IO_HISTORY_H
#define HK_IO_HISTORY_H

#include "core/base/memory.h"

#define HK_SKETCH_SIZE 128
#define HK_MOST_SKETCHES 8

/* A sample's id is a hash of its content, without its label, name or place. The low bits count the equal
 * samples before it. Files store ids, so neither the hash nor this layout can change. */
#define HK_COPY_MASK (((uint64_t)1 << 20) - 1)

static inline uint64_t hk_content_of(uint64_t id) {
    return id & ~HK_COPY_MASK;
}

uint64_t hk_content_hash(const void *bytes, size_t size, uint64_t seed);
/* Turns the hashes of a set's samples into their ids. */
husk_status hk_number_copies(uint64_t *ids, int64_t count);

/* The smallest ids of a set, in order, which are a random sample of it that any other set can be asked for.
 */
typedef struct hk_sketch {
    int count;
    float repeated; /* the share of the set that repeats other samples, as the rows of some tables do */
    uint64_t ids[HK_SKETCH_SIZE];
} hk_sketch;

/* A zeroed struct is empty. */
typedef struct hk_history {
    int sketch_count; /* one for each set that was trained on */
    hk_sketch sketches[HK_MOST_SKETCHES];
    int64_t held_count;
    uint64_t *held_out; /* in order */
    uint64_t
        stored_test; /* a hash of the ids of a test split with files of its own, as training saw it; or 0 */
} hk_history;

/* `to` must hold no memory. */
husk_status hk_history_copy(hk_history *to, const hk_history *from);
void hk_history_clear(hk_history *history);

/* Notes a training on `trained`, for which `held_out` were set aside. */
husk_status hk_history_add(hk_history *history, const uint64_t *trained, int64_t trained_count,
                           const uint64_t *held_out, int64_t held_count);

bool hk_was_held_out(const hk_history *history, uint64_t id);
/* True only of trained samples, but not of all of them; and never where equal samples are ordinary. */
bool hk_is_known_as_trained(const hk_history *history, uint64_t id);
/* Whether that is true of all of them, as the sets were small. */
bool hk_knows_all_trained(const hk_history *history);
/* Whether a set shares more samples with the training data than chance explains. */
bool hk_overlaps_training(const hk_history *history, const uint64_t *ids, int64_t count);

#endif
