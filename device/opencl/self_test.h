/* Finding out which kernels are safe on a device and its driver. */
#ifndef HK_CL_SELF_TEST_H
#define HK_CL_SELF_TEST_H

#include "device/opencl/runtime/context.h"

/* Runs a short test on a device that has its context, unless the cache on disk has the verdict. Then it takes
 * what failed out of use. Fails with HUSK_ERR_UNSUPPORTED, and only then, if Husk cannot trust the device. */
husk_status hk_cl_self_test(hk_cl_device *device);

#endif
