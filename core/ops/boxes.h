/* A list of boxes, as a tensor with a row for each. */
#ifndef HK_OPS_BOXES_H
#define HK_OPS_BOXES_H

/* The first columns of a labelled box, and the first channels of a detector's output. */
enum { HK_LEFT, HK_TOP, HK_RIGHT, HK_BOTTOM, HK_BOX_SIDES };
/* The other columns of a labelled box. */
enum { HK_BOX_CLASS = HK_BOX_SIDES, HK_BOX_CROWD, HK_BOX_COLUMNS };
/* A box that was found has its score in the last. */
enum { HK_BOX_SCORE = HK_BOX_CROWD };

#endif
