/* Ops on bounding boxes. A box is two opposite corners, (x1, y1, x2, y2) or (y1, x1, y2, x2). */
#ifndef HUSK_BOXES_H
#define HUSK_BOXES_H

#include "graph.h"

typedef struct husk_nms_opts {
    int64_t capacity;      /* the most boxes that an image keeps; 100 by default */
    float iou_threshold;   /* a box goes if its intersection over union with a kept one is above this; 0.5 by
                              default */
    float score_threshold; /* only scores above it count; 0 by default, and -INFINITY lets all count */
    husk_tensor *classes;  /* integers [n, m]: only boxes of one class suppress each other. Optional. */
    husk_tensor **count;   /* receives the i64 [n] numbers of kept boxes, unless it is NULL */
} husk_nms_opts;

/* Greedy non-maximum suppression of boxes [n, m, 4] with scores [n, m]. The result is i64 [n, capacity]: for
 * each image the positions of the kept boxes, best first, and then -1. Of equal scores the first wins. The
 * shape does not depend on the data, so one plan serves all images. */
HUSK_API husk_tensor *husk_non_max_suppression_sized(husk_tensor *boxes, husk_tensor *scores,
                                                     const husk_nms_opts *opts, size_t size);
static inline husk_tensor *husk_non_max_suppression(husk_tensor *boxes, husk_tensor *scores,
                                                    const husk_nms_opts *opts) {
    return husk_non_max_suppression_sized(boxes, scores, opts, sizeof *opts);
}

#endif
