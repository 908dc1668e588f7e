/* What the device list needs of OpenCL. */
#ifndef HK_OPENCL_H
#define HK_OPENCL_H

#include "core/graph/device.h"

/* Describes the usable devices, best first, and returns their number. */
int hk_opencl_list(husk_device_info *infos, int capacity);

/* Fails with HUSK_ERR_UNSUPPORTED, and only then, if the device fails its self-test. */
husk_device *hk_opencl_open(int index, hk_evaluator evaluate);

bool hk_opencl_pocl_has_no_device(void);

#endif
