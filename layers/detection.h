/* What the detector's layers and its task share. husk/detect.h describes the tensors. */
#ifndef HK_LAYERS_DETECTION_H
#define HK_LAYERS_DETECTION_H

#include "husk/detect.h"

/* The first columns of a labelled box, and the first channels of a detector's output. */
enum { HK_LEFT, HK_TOP, HK_RIGHT, HK_BOTTOM, HK_BOX_SIDES };
/* The other columns of a labelled box. */
enum { HK_BOX_CLASS = HK_BOX_SIDES, HK_BOX_CROWD, HK_BOX_COLUMNS };

#endif
