/* The sliding window that convolution, pooling and im2col share. Pairs are (height, width). */
#ifndef HK_OPS_WINDOW_H
#define HK_OPS_WINDOW_H

#include "core/graph.h"

/* Output position o, tap t reads input position o * stride + t * dilation - pad_before.
 * Nested in other attributes, so it cannot grow. */
typedef struct hk_window {
    int64_t kernel[2], stride[2], dilation[2];
    int64_t pad_before[2], pad_after[2];
    int64_t pad_mode;  /* a husk_pad_mode; lowering turns it into explicit padding */
    int64_t ceil_mode; /* pooling only */
} hk_window;

#endif
