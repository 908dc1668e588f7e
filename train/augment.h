/* Augmentation, as ops on the batch. Its random numbers are those of the graph, so a step is the same
 * whenever it is taken, and after a resume too. docs/augmentation.md lists the kinds. */
#ifndef HK_TRAIN_AUGMENT_H
#define HK_TRAIN_AUGMENT_H

#include "core/ops/augment.h"

/* The last two move whole pixels, which the feed does as it gathers the batch. */
typedef struct hk_augment_list {
    hk_augment ops;
    double alternating_flip; /* 0 or 1 */
    double reflect;          /* the longest shift, in pixels */
} hk_augment_list;

/* "flip,rotate=10", or "none". */
husk_status hk_augment_parse(const char *list, hk_augment_list *augment);
bool hk_augments(const hk_augment *augment);

/* What the batch is, and what is to become of it. */
typedef struct hk_augment_frame {
    bool is_sound;
    double white;          /* the raw value of full brightness */
    int64_t height, width; /* of the result; 0 keeps the size */
    husk_tensor
        *extents; /* f32 [n, 2]: the width and height of what each sample shows. NULL for all of it. */
} hk_augment_frame;

/* What was done to a batch, for its targets to follow. */
typedef struct hk_moves {
    husk_tensor *draws; /* from hk_op_draw_augmentation; NULL if nothing was done */
    hk_view_sizes sizes;
    bool has_mosaics, mixes;
} hk_moves;

/* Takes raw f32 pictures [n, c, h, w] or [n, h, w], or waveforms [n, length]. */
husk_tensor *hk_augment_batch(husk_tensor *batch, const hk_augment *augment, hk_augment_frame frame,
                              hk_moves *moves);

/* Masks [n, h, w] to f32 [n, height, width], with `fill` where a picture shows nothing. */
husk_tensor *hk_move_masks(husk_tensor *masks, const hk_moves *moves, double fill);
/* Boxes as husk_detection_loss() takes them. One that is mostly cut off becomes padding. */
husk_tensor *hk_move_boxes(husk_tensor *boxes, const hk_moves *moves);
/* Mixes rows [n, ...] as mixup mixed the samples. */
husk_tensor *hk_mix_rows(husk_tensor *rows, const hk_moves *moves);

#endif
