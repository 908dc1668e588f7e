/* The portable way to run any GEMM or convolution: im2col, and then CLBlast. */
#ifndef HK_CL_CLBLAST_H
#define HK_CL_CLBLAST_H

#include "device/opencl/codegen/kernel.h"
#include "device/opencl/runtime/context.h"

extern const hk_cl_kernel_group hk_cl_conv_as_matmul_group;
extern const hk_cl_kernel_group hk_cl_clblast_group;
/* CLBlast's own cache holds on to contexts. */
void hk_cl_release_clblast(hk_cl_device *device);

#endif
