/* What the detector's layers and its task share. husk/detect.h describes the tensors. */
#ifndef HK_LAYERS_DETECTION_H
#define HK_LAYERS_DETECTION_H

#include "core/ops/boxes.h"
#include "husk/detect.h"

#define HK_MOST_FOUND_BOXES 100
#define HK_USUAL_OVERLAP 0.5f
#define HK_USUAL_MIN_SCORE 0.4f

/* The boxes that a detector's output stands for, as f32 [n, HK_MOST_FOUND_BOXES, HK_BOX_COLUMNS]: best first,
 * cut to the picture, and padded with zeros. Of two of a class whose IoU is above `overlap`, the better
 * stays. */
husk_tensor *hk_found_boxes(husk_tensor *output, int64_t height, int64_t width, float overlap);

#endif
