/* Between a device and a file of prepared kernels. */
#ifndef HK_CL_SHIPPING_H
#define HK_CL_SHIPPING_H

#include "device/opencl/runtime/context.h"

/* While the device is opened: adopts the file that the program has named, and the choices in it. One that is
 * damaged or for another device is a fallback. */
husk_status hk_cl_adopt_prepared(hk_cl_device *device);

/* The executor's function of the same name. */
husk_status hk_cl_pack_kernels(husk_device *base, hk_text *file);

#endif
