/* Finding objects in pictures. docs/detection.md is the tutorial. */
#ifndef HUSK_DETECT_H
#define HUSK_DETECT_H

#include "image.h"

/* --- For a network or a loop of your own --------------------------------------------------------------- */

/* Ends a detector whose pictures are height x width. Features [n, c, rows, columns] give
 * [n, 4 + classes, rows, columns]: for each cell the left, top, right and bottom of a box, in those pictures'
 * pixels, and a logit for each class. Its layer is called "fc". */
HUSK_API husk_tensor *husk_detection_head(husk_tensor *features, int64_t classes, int64_t height,
                                          int64_t width);

/* The loss of such an output against f32 boxes [n, count, 6]: left, top, right, bottom, class, and 1 for a
 * crowd or else 0. Empty boxes are padding. The cells near a box's centre learn it by its generalized IoU,
 * and all cells learn their scores by a focal loss. */
HUSK_API husk_tensor *husk_detection_loss(husk_tensor *output, husk_tensor *boxes, int64_t height,
                                          int64_t width);

#endif
