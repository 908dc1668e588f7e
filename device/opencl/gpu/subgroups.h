/* The host's side of kernels/gpu/subgroup_engine.cl. In its tilings, the warps are sub-groups. */
#ifndef HK_GPU_SUBGROUPS_H
#define HK_GPU_SUBGROUPS_H

#include "device/opencl/gpu/tiling.h"

/* What hk_gpu_divides(), hk_gpu_footprint_with() and hk_gpu_kernel_time() do for such a tiling. */
bool hk_gpu_subgroups_divide(const hk_gemm_problem *problem, const hk_gpu_tiling *t);
bool hk_gpu_subgroup_footprint(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                               const hk_gpu_limits *limits, hk_gpu_footprint *f);
double hk_gpu_subgroup_time(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                            const hk_gpu_limits *limits, const hk_gpu_footprint *f);

/* Whether the search starts with this engine. */
bool hk_gpu_takes_subgroups(const hk_gemm_problem *problem, const hk_gpu_limits *limits);

void hk_gpu_declare_subgroups(hk_cl_builder *builder, const hk_gemm_problem *problem,
                              const hk_gemm_sizes *sizes, const hk_gpu_tiling *t);

#endif
