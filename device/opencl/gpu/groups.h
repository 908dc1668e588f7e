/* The rewrites and kernels of the gpu family. */
#ifndef HK_GPU_GROUPS_H
#define HK_GPU_GROUPS_H

#include "device/opencl/codegen/kernel.h"

/* In the order in which they apply, and then NULL. */
extern const hk_cl_kernel_group *const hk_gpu_groups[];

extern const hk_cl_kernel_group hk_gpu_attention_group, hk_gpu_biases_group, hk_gpu_bytes_group,
    hk_gpu_experts_group, hk_gpu_quick_maps_group, hk_gpu_unpool_group;

#endif
