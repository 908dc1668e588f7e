/* Choosing how to cut a GEMM up: the candidates, and a model of the time that each takes. */
#ifndef HK_GPU_TILING_H
#define HK_GPU_TILING_H

#include "device/opencl/gpu/gemm.h"
#include "device/opencl/gpu/rates.h"

#define HK_GPU_WARP 32
#define HK_GPU_MOST_STAGES 4
#define HK_GPU_MOST_SPLITS 4096

static inline bool hk_gpu_uses_tensor_cores(const hk_gemm_problem *problem) {
    return problem->precision != HUSK_PRECISION_FP32;
}

static inline bool hk_gpu_multiplies_narrow(const hk_gemm_problem *problem) {
    return problem->precision == HUSK_PRECISION_BF16 || problem->precision == HUSK_PRECISION_FP16;
}

/* The depth of one tensor-core instruction. */
static inline int64_t hk_gpu_block_k(const hk_gemm_problem *problem) {
    return hk_gpu_multiplies_narrow(problem) ? 16 : 8;
}

static inline int64_t hk_gpu_taps(const hk_gemm_problem *problem) {
    return problem->conv.window.kernel[0] * problem->conv.window.kernel[1];
}

/* Only NVIDIA has the tensor cores that these kernels use. */
static inline const hk_cl_architecture *hk_gpu_architecture(const hk_gemm_problem *problem,
                                                            const hk_gpu_limits *limits) {
    return &hk_cl_architectures[hk_gpu_uses_tensor_cores(problem) ? HK_CL_NVIDIA : limits->architecture];
}

/* The operand that is a convolution's images. */
static inline int hk_gpu_halo_side(const hk_gemm_problem *problem) {
    return problem->kind == HK_GEMM_WEIGHT_GRAD ? 1 : 0;
}

/* The operand that wgmma reads from local memory. */
static inline int hk_gpu_shared_side(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling) {
    return tiling->halo ? 1 - hk_gpu_halo_side(problem) : 1;
}

/* What follows from a tiling. */
typedef struct hk_gpu_footprint {
    int64_t group_size, groups;
    int64_t steps, stages; /* of the longest split, and the stages that it needs */
    int64_t sums;          /* in each work-item's registers */
    int64_t halo_pixels, halo_channels;
    int64_t slab_rows, local_bytes;
    int64_t persistent_groups; /* that take all tiles in turn; 0 if each tile has a group of its own */
    int64_t wgmma_columns;     /* of one instruction */
    int64_t resident; /* the groups that share a compute unit under wgmma; 0 where the compiler decides */

    /* For one step. */
    int64_t turns;         /* accesses to global memory by each work-item */
    int64_t cache_lines;   /* of 128 bytes, that they touch */
    int64_t fetched_bytes; /* into local memory */
    int64_t read_bytes;    /* out of it */
    int64_t transposed;    /* elements that move singly, to change their order */
    int64_t staged;        /* elements that pass through registers on their way in */
    int64_t turned;        /* turns of all work-items that transpose what they stage */
    int64_t packed_bytes;  /* of those fetched, the ones that come from a packed operand */
} hk_gpu_footprint;

/* False if the kernels cannot run the problem that way within the limits. Any numbers are safe to pass. */
bool hk_gpu_footprint_of(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                         const hk_gpu_limits *limits, hk_gpu_footprint *footprint);

/* The two halves of that, for the search. The first asks for sizes within bounds, and for whole blocks for
 * every warp or work-item. */
bool hk_gpu_divides(const hk_gemm_problem *problem, const hk_gpu_tiling *t);
bool hk_gpu_footprint_with(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                           const hk_gpu_limits *limits, int64_t halo_pixels, hk_gpu_footprint *f);

/* Microseconds on a Hopper GPU with the limits' number of compute units. Elsewhere only their order counts.
 */
double hk_gpu_kernel_time(const hk_gpu_rates *r, const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                          const hk_gpu_limits *limits, const hk_gpu_footprint *footprint);
/* The same for the launches around it, which pack an operand or add the splits up, and a margin for wgmma. */
double hk_gpu_extra_time(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling);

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

/* The first of those; false if there is none. */
bool hk_gpu_best_tiling(const hk_gemm_problem *problem, const hk_gpu_limits *limits, int64_t splits,
                        hk_gpu_candidate *best);

#endif
