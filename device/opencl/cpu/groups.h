/* The kernels of the cpu family. Each convolution kernel group takes what the ones before it have left. */
#ifndef HK_CPU_GROUPS_H
#define HK_CPU_GROUPS_H

#include "device/opencl/codegen/kernel.h"

extern const hk_cl_kernel_group hk_cpu_winograd_group, hk_cpu_depthwise_group, hk_cpu_direct_group,
    hk_cpu_direct_weight_grad_group;
extern const hk_cl_kernel_group hk_cpu_bottleneck_group, hk_cpu_pack_group, hk_cpu_quantized_matmul_group,
    hk_cpu_matmul_group, hk_cpu_experts_group;

/* All of them in that order, and then NULL. */
extern const hk_cl_kernel_group *const hk_cpu_groups[];

/* (x, blocks) for few rows; with tiles as a third input, for experts. */
husk_status hk_cpu_emit_quantized_matvec(const hk_cl_job *job);

#endif
