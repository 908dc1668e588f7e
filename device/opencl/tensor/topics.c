#include "device/opencl/tensor/topics.h"

const hk_cl_topic *const hk_cl_tensor_topics[] = {&hk_cl_gather_topic,  &hk_cl_movement_topic,
                                                  &hk_cl_scan_topic,    &hk_cl_batch_topic,
                                                  &hk_cl_experts_topic, NULL};
