/* All kernel groups, in the order in which they rewrite a program and offer kernels. */
#ifndef HK_CL_KERNEL_GROUPS_H
#define HK_CL_KERNEL_GROUPS_H

#include "device/opencl/codegen/kernel.h"
#include "device/opencl/runtime/context.h"

#define HK_CL_MAX_KERNEL_GROUPS 64

/* Every kernel group that a file in device/opencl/ops/ defines, and then NULL. The build writes this table.
 */
extern const hk_cl_kernel_group *const hk_cl_op_groups[];

/* Returns their count. */
int hk_cl_list_kernel_groups(const hk_cl_device *device,
                             const hk_cl_kernel_group *groups[HK_CL_MAX_KERNEL_GROUPS]);

#endif
