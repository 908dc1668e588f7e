#include "device/opencl/layers/topics.h"

const hk_cl_topic *const hk_cl_layer_topics[] = {&hk_cl_pool_topic, &hk_cl_resize_topic, &hk_cl_im2col_topic,
                                                 &hk_cl_loss_topic, &hk_cl_custom_topic, NULL};
