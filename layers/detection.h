/* What the detector's layers and its task share. husk/detect.h describes the tensors. */
#ifndef HK_LAYERS_DETECTION_H
#define HK_LAYERS_DETECTION_H

#include "husk/detect.h"

/* The first columns of a labelled box, and the first channels of a detector's output. */
enum { HK_LEFT, HK_TOP, HK_RIGHT, HK_BOTTOM, HK_BOX_SIDES };
/* The other columns of a labelled box. */
enum { HK_BOX_CLASS = HK_BOX_SIDES, HK_BOX_CROWD, HK_BOX_COLUMNS };
/* A box that was found has its score in the last. */
enum { HK_BOX_SCORE = HK_BOX_CROWD };

#define HK_MOST_FOUND_BOXES 100
#define HK_USUAL_OVERLAP 0.5f
#define HK_USUAL_MIN_SCORE 0.4f

/* The boxes that a detector's output stands for, as f32 [n, HK_MOST_FOUND_BOXES, HK_BOX_COLUMNS]: best first,
 * cut to the picture, and padded with zeros. Of two of a class whose IoU is above `overlap`, the better
 * stays. */
husk_tensor *hk_found_boxes(husk_tensor *output, int64_t height, int64_t width, float overlap);

#endif
