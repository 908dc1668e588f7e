/* The constants of the model in cost.c: one set for each engine. Times are in nanoseconds, for each of the
 * things that they name. docs/gpu-kernels.md says how they are fitted. */
#ifndef HK_GPU_RATES_H
#define HK_GPU_RATES_H

#include "device/opencl/gemm/choice.h"

typedef enum hk_gpu_engine { HK_GPU_FMA, HK_GPU_MMA, HK_GPU_WGMMA, HK_GPU_ENGINES } hk_gpu_engine;

static inline hk_gpu_engine hk_gpu_engine_of(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling) {
    return problem->precision == HUSK_PRECISION_FP32 ? HK_GPU_FMA : tiling->wgmma ? HK_GPU_WGMMA : HK_GPU_MMA;
}

typedef struct hk_gpu_rates {
    double registers, registers_per_sum, registers_per_turn; /* they bound the groups on a compute unit */

    /* A step. */
    double multiplied_byte, read_byte, fetched_byte, transposed, staged, work_item, turn, cache_line;
    double pixel_turn;   /* more where each step finds new pixels, in a weight gradient */
    double crowded_line; /* more where local memory leaves little of the L1 cache */
    double uneven;       /* a share of the time lost if warps do not divide among the four schedulers */
    double alone;        /* a share lost at barriers if no other group fits the unit */

    double spilled, stored;                             /* a result */
    double start, fill_byte, step, wait, serial, drain; /* one group's latency */
    double staged_wait; /* the least that a step takes if its loads pass through registers */
    double memory_byte;

    double excess_register; /* a share lost for each register that a work-item wants beyond its limit */
    double
        overlap;  /* the exponent of the smooth maximum of multiplying and all else in a step; 1 for a sum */
    double bound; /* the same for throughput, latency and memory */
    double turned, packed_byte; /* more of a step under wgmma */
    double bunched;             /* how far a last, partial wave of groups costs as much as a full one */

    /* An epilogue. */
    double epilogue_byte, operation, reduction; /* of one result */
    double epilogue_wait;                       /* of each work-item's turn, if it loads */
    double merged_item, merge_wait; /* a group's end, if it reduces: each work-item, and the latency */
    double state;                   /* each state that is left for each channel */
    double restart;   /* the share of a group's start that a persistent one needs for each further tile */
    double slab_wait; /* the latency of each slab */

    /* Shares that are lost. The first two are divided by the warps on a scheduler. */
    double few_warps, few_leaving_warps;
    double looped, two_stages; /* by a persistent group, and by one that fetches only a step ahead */
    double halo_turn;          /* more for a turn that finds its pixel in a halo */
    double filled,
        started_item; /* what a group's start takes from the others: each byte and each work-item */
} hk_gpu_rates;

extern const hk_gpu_rates hk_gpu_fitted_rates[HK_GPU_ENGINES];

#endif
