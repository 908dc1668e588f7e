/* Batches of a dataset, as tensors of a graph. Data that fits lies on the device whole, and a batch costs one
 * launch and no transfer. Other data passes through a window of several batches. Both give the same values.
 */
#ifndef HK_TRAIN_FEED_H
#define HK_TRAIN_FEED_H

#include "core/graph/graph.h"
#include "train/ranks.h"

typedef struct hk_feed hk_feed;

typedef struct hk_feed_opts {
    int64_t batch; /* over all ranks */
    husk_collective ranks;
    bool shuffle, flip;
    int crop_padding;
    bool alternates;         /* `flip` mirrors each picture in every other epoch, and not by chance */
    bool reflects;           /* a shift brings the picture's reflection into view, and not black */
    uint64_t resident_bytes; /* 0: a quarter of the device's memory */
} hk_feed_opts;

/* Keeps the dataset alive. NULL on failure. */
hk_feed *hk_feed_new(husk_graph *graph, husk_dataset *dataset, const hk_feed_opts *opts);
void hk_feed_free(hk_feed *feed);

/* The batch as unscaled f32 [HUSK_ANY, ...]; hk_batch_targets() gives its targets. */
husk_tensor *hk_feed_samples(const hk_feed *feed);

/* The batch's rows of one of the dataset's named arrays. Crops and flips do not touch them. */
husk_tensor *hk_feed_array(const hk_feed *feed, int index);

/* For flips that alternate: the epoch of the passes that follow. */
void hk_feed_set_epoch(hk_feed *feed, int64_t epoch);

/* Begins a pass at sample `position` of its order. The seed and the counter decide order and augmentation. */
husk_status hk_feed_start(hk_feed *feed, uint64_t seed, uint64_t counter, int64_t position);

typedef struct hk_batch {
    int64_t start, rows; /* in the pass, over all ranks */
    hk_share share;      /* this rank's rows of those */
    int64_t position;    /* for HK_BATCH_POSITION_SLOT */
} hk_batch;

/* Moves to the next batch, which must exist. The caller gives HUSK_ANY the share's size. */
husk_status hk_feed_next(hk_feed *feed, hk_batch *batch);

#endif
