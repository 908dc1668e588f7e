/* Mean average precision, as COCO defines it: over the IoUs 0.5, 0.55, ... 0.95, at 101 recalls, for boxes of
 * all sizes. */
#ifndef HK_TASKS_AVERAGE_PRECISION_H
#define HK_TASKS_AVERAGE_PRECISION_H

#include "core/base/memory.h"
#include "layers/detection.h"

typedef struct hk_box_lists {
    const float *rows; /* [pictures, count, HK_BOX_COLUMNS]; empty boxes are padding */
    int64_t count;
} hk_box_lists;

typedef struct hk_class_precision {
    int64_t labelled;   /* boxes that are no crowds; without any, the rest is NaN */
    double at_50, mean; /* at an IoU of 0.5, and over all ten */
} hk_class_precision;

/* Each picture's found boxes are in the order of their falling scores. */
husk_status hk_average_precision(hk_box_lists found, hk_box_lists labelled, int64_t pictures, int classes,
                                 hk_class_precision *results);

#endif
