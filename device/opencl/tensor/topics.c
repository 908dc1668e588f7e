#include "device/opencl/kernel.h"

const hk_cl_topic *const hk_cl_tensor_topics[] = {NULL};
