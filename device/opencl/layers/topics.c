#include "device/opencl/kernel.h"

const hk_cl_topic *const hk_cl_layer_topics[] = {NULL};
