/* Resampling each picture of a batch through an affine map of its own. Files cannot name this op. */
#ifndef HK_OPS_WARP_H
#define HK_OPS_WARP_H

#include "core/graph/graph.h"

/* The columns of a map. The point (x, y) of the result shows the point (XX x + XY y + X0, YX x + YY y + Y0)
 * of the picture, where the centre of the first pixel is (0.5, 0.5). If MOSAIC is not 0, the next three
 * pictures of the batch lie to the right of it, below it, and diagonally below it; the first follows the
 * last. */
enum { HK_MAP_XX, HK_MAP_XY, HK_MAP_X0, HK_MAP_YX, HK_MAP_YY, HK_MAP_Y0, HK_MAP_MOSAIC, HK_MAP_COLUMNS };

typedef struct hk_warp_attrs {
    int64_t height, width; /* of the result */
    int64_t nearest;       /* takes the pixel that the point lies in, and does not interpolate */
    double fill;           /* for points outside */
} hk_warp_attrs;

/* (f32, i32 or u8 pictures [n, c, h, w], f32 maps [n, HK_MAP_COLUMNS or more]) to f32 [n, c, height, width].
 * It has no gradient. */
extern const hk_op hk_op_warp;

#endif
