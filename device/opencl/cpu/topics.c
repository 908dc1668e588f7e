#include "device/opencl/cpu/topics.h"

const hk_cl_topic *const hk_cl_cpu_topics[] = {&hk_cpu_winograd_topic, &hk_cpu_depthwise_topic,
                                               &hk_cpu_direct_topic,   &hk_cpu_pack_topic,
                                               &hk_cpu_matmul_topic,   NULL};
