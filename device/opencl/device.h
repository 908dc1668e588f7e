/* Opening an OpenCL device. */
#ifndef HK_CL_DEVICE_H
#define HK_CL_DEVICE_H

#include "device/opencl/runtime/context.h"

/* On the program's own `queue`, or with NULL on a new context. */
husk_device *hk_cl_open(cl_device_id id, cl_command_queue queue, hk_evaluator evaluate);
bool hk_cl_is_device(const husk_device *device);

#endif
