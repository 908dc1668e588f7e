/* The kernels of the tensor ops, by topic. */
#ifndef HK_CL_TENSOR_TOPICS_H
#define HK_CL_TENSOR_TOPICS_H

#include "device/opencl/kernel.h"

extern const hk_cl_topic hk_cl_gather_topic, hk_cl_movement_topic, hk_cl_scan_topic, hk_cl_batch_topic,
    hk_cl_experts_topic;

#endif
