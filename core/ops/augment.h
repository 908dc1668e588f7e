/* The small steps of augmentation. Each is one op, because a dozen tiny launches would cost a GPU more than
 * moving the pictures does. Files cannot name these ops, and they have no gradients. */
#ifndef HK_OPS_AUGMENT_H
#define HK_OPS_AUGMENT_H

#include "core/ops/boxes.h"
#include "core/ops/warp.h"

/* How much of each kind; 0 is none. */
typedef struct hk_augment {
    double flip, vflip, erase, mixup, mosaic; /* the chance for each sample */
    double crop;                              /* the smallest share of the area that is kept */
    double rotate;                            /* in degrees, either way */
    double zoom, shift, colour;               /* as shares, either way */
} hk_augment;

typedef struct hk_view_sizes {
    int64_t from_height, from_width; /* of the samples */
    int64_t height, width;           /* of what is made of them */
} hk_view_sizes;

/* The columns of a sample's draws, after those of its map. Pairs are x and y. */
enum {
    HK_DRAW_GAIN = HK_MAP_COLUMNS, /* one for each of three channels */
    HK_DRAW_OFFSET = HK_DRAW_GAIN + 3,
    HK_DRAW_ERASED_CENTRE,
    HK_DRAW_ERASED_REACH = HK_DRAW_ERASED_CENTRE + 2,
    HK_DRAW_OWN_SHARE = HK_DRAW_ERASED_REACH + 2,
    HK_DRAW_COLUMNS
};
#define HK_DRAW_UNIFORMS 24

#define HK_MOST_STRETCH (4.0 / 3) /* of a resized crop's sides against each other */

typedef struct hk_draw_attrs {
    hk_augment how;
    hk_view_sizes sizes;
    int64_t is_sound;
    double white; /* the raw value of full brightness */
} hk_draw_attrs;

/* (unit uniforms [n, HK_DRAW_UNIFORMS], and optionally the width and height [n, 2] of what each sample shows)
 * to f32 [n, HK_DRAW_COLUMNS]. */
extern const hk_op hk_op_draw_augmentation;

/* A moved box becomes padding unless it keeps this share of its area, and so many pixels each way. */
#define HK_LEAST_VISIBLE 0.25
#define HK_SMALLEST_BOX 2

typedef struct hk_move_boxes_attrs {
    hk_view_sizes sizes;
    int64_t pictures; /* 1; or 4, for the boxes of all pictures of a mosaic */
} hk_move_boxes_attrs;

/* (boxes [n, count, HK_BOX_COLUMNS], the maps of hk_op_warp) to [n, pictures * count, HK_BOX_COLUMNS]: the
 * boxes around the moved corners, cut at the edges. */
extern const hk_op hk_op_move_boxes;

#endif
