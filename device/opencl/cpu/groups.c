#include "device/opencl/cpu/groups.h"

const hk_cl_kernel_group *const hk_cpu_groups[] = {&hk_cpu_bottleneck_group,
                                                   &hk_cpu_winograd_group,
                                                   &hk_cpu_depthwise_group,
                                                   &hk_cpu_direct_group,
                                                   &hk_cpu_direct_weight_grad_group,
                                                   &hk_cpu_pack_group,
                                                   &hk_cpu_quantized_matmul_group,
                                                   &hk_cpu_matmul_group,
                                                   &hk_cpu_experts_group,
                                                   NULL};
