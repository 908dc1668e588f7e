/* The kernels of the cpu family. Each convolution topic takes what the ones before it have left. */
#ifndef HK_CPU_TOPICS_H
#define HK_CPU_TOPICS_H

#include "device/opencl/kernel.h"

extern const hk_cl_topic hk_cpu_winograd_topic, hk_cpu_depthwise_topic, hk_cpu_direct_topic;
extern const hk_cl_topic hk_cpu_pack_topic, hk_cpu_matmul_topic;

#endif
