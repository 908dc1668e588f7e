/* One product in a graph of its own, for timing and checking ways to run it. */
#ifndef HK_GPU_TRIAL_H
#define HK_GPU_TRIAL_H

#include "device/opencl/gpu/product.h"

typedef struct hk_gpu_trial {
    hk_gpu_problem problem;
    husk_graph *graph;
    husk_tensor *operands[2];
    husk_tensor *plain; /* the original ops */
    float *sample;      /* the reference device's values for the end of the result, in memory order */
    int64_t sample_count;
    float *accepted, *result; /* all of the first result that matched the sample, and of the latest */
} hk_gpu_trial;

/* After either outcome, end with hk_gpu_trial_free(). */
husk_status hk_gpu_trial_begin(husk_device *device, const hk_gpu_problem *problem, hk_gpu_trial *trial);

/* Runs the product with `tiling`, or with NULL as planning would. Fails if the result is wrong. The time, in
 * microseconds, is the launch's; with NULL it is that of all launches. */
husk_status hk_gpu_trial_run(hk_gpu_trial *trial, const hk_gpu_tiling *tiling, double *time);

void hk_gpu_trial_free(hk_gpu_trial *trial);

#endif
