#include "device/reference/layer_topics.h"

const hk_reference_kernel *const hk_reference_layer_topics[] = {hk_reference_conv,
                                                                hk_reference_im2col,
                                                                hk_reference_pool,
                                                                hk_reference_resize,
                                                                hk_reference_loss,
                                                                hk_reference_custom,
                                                                NULL};
