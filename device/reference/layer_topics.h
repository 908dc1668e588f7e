/* The reference kernels of convolution, pooling, resizing, losses and users' ops. */
#ifndef HK_REFERENCE_LAYER_TOPICS_H
#define HK_REFERENCE_LAYER_TOPICS_H

#include "device/reference/reference.h"

extern const hk_reference_kernel hk_reference_conv[], hk_reference_im2col[], hk_reference_pool[];
extern const hk_reference_kernel hk_reference_resize[], hk_reference_loss[], hk_reference_custom[];

#endif
