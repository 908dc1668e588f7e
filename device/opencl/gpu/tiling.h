/* Choosing how to cut a GEMM up: the candidates, and a model of the time that each takes. */
#ifndef HK_GPU_TILING_H
#define HK_GPU_TILING_H

#include "device/opencl/gpu/gemm.h"

/* What follows from a tiling. */
typedef struct hk_gpu_footprint {
    int64_t group_size, groups;
    int64_t steps, stages; /* of the longest split, and the stages that it needs */
    int64_t sums;          /* in each work-item's registers */
    int64_t halo_pixels, halo_channels;
    int64_t slab_rows, local_bytes;

    /* For one step. */
    int64_t turns;         /* accesses to global memory by each work-item */
    int64_t cache_lines;   /* of 128 bytes, that they touch */
    int64_t fetched_bytes; /* into local memory */
    int64_t read_bytes;    /* out of it */
    int64_t transposed;    /* elements that move singly, to change their order */
} hk_gpu_footprint;

/* False if the kernels cannot run the problem that way within the limits. Any numbers are safe to pass. */
bool hk_gpu_footprint_of(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                         const hk_gpu_limits *limits, hk_gpu_footprint *footprint);

/* Microseconds on an H100 with the limits' number of compute units. Elsewhere only their order counts. */
double hk_gpu_kernel_time(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                          const hk_gpu_limits *limits, const hk_gpu_footprint *footprint);
/* The same for adding the splits up afterwards. */
double hk_gpu_summing_time(const hk_gemm_problem *problem, int64_t splits);

/* The host's time for a launch, which bounds small networks. */
#define HK_GPU_LAUNCH_TIME 4.6

typedef struct hk_gpu_candidate {
    hk_gpu_tiling tiling;
    double time;
} hk_gpu_candidate;

/* Finds up to `capacity` tilings, fastest first by the model, and returns their number. A `splits` above zero
 * admits only that many. */
int hk_gpu_rank_tilings(const hk_gemm_problem *problem, const hk_gpu_limits *limits, int64_t splits,
                        hk_gpu_candidate *best, int capacity);

#endif
