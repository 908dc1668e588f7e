/* Matrix products through CLBlast, which is loaded when it is first needed. A build may leave it out. */
#ifndef HK_CL_CLBLAST_H
#define HK_CL_CLBLAST_H

#include "device/opencl/codegen/kernel.h"
#include "device/opencl/runtime/context.h"

/* Whether it is installed, and this device can run it. */
bool hk_cl_has_clblast(const hk_cl_device *device);
/* For a node of last_resort.h. */
husk_status hk_cl_emit_clblast(const hk_cl_job *job);
/* CLBlast's own cache holds on to contexts. */
void hk_cl_release_clblast(hk_cl_device *device);

#endif
