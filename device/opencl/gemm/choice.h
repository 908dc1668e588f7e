/* The ways to run a GEMM among which the tuner chooses, for each kernel family. */
#ifndef HK_GEMM_CHOICE_H
#define HK_GEMM_CHOICE_H

#include "device/opencl/gemm/problem.h"

/* How the gpu family cuts up the work. */
typedef struct hk_gpu_tiling {
    int64_t m, n, k;                   /* a work-group's rows and columns, and the depth of a step */
    int64_t warps_m, warps_n, warps_k; /* its warps along each, or in fp32 its work-items */
    int64_t stages;                    /* steps in local memory at once */
    int64_t splits;                    /* ranges of k that different groups sum, to be added afterwards */
    int64_t halo;                      /* see kernels/gpu/halo.cl */
    int64_t wgmma;                     /* it runs on kernels/gpu/wgmma_engine.cl */
    int64_t packed;                    /* see kernels/gpu/pack.cl */
    int64_t subgroups;                 /* their width under kernels/gpu/subgroup_engine.cl, or else 0 */
    int64_t persistent; /* under wgmma: as many groups as are resident take all tiles in turn */
} hk_gpu_tiling;

typedef struct hk_cpu_choice {
    int64_t rows, vectors; /* of the tile; zeros for the baseline */
    int64_t side;          /* Winograd's points along one axis; 0 for the direct method */
} hk_cpu_choice;

/* A way to run a GEMM. Zeros leave it to the baseline, im2col and CLBlast. */
typedef union hk_cl_choice {
    hk_gpu_tiling gpu;
    hk_cpu_choice cpu;
} hk_cl_choice;

typedef struct hk_cl_tuning {
    hk_gemm_problem problem;
    hk_cl_choice choice;
} hk_cl_tuning;

#endif
