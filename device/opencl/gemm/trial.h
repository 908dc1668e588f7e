/* One GEMM in a graph of its own, for timing and checking ways to run it. */
#ifndef HK_CL_TRIAL_H
#define HK_CL_TRIAL_H

#include "device/opencl/gemm/choice.h"

typedef struct hk_cl_trial {
    hk_gemm_problem problem;
    husk_graph *graph;
    husk_tensor *operands[2];
    husk_tensor *plain; /* the original ops */
    float *sample;      /* the reference device's values for the end of the result, in memory order */
    int64_t sample_count;
    float *accepted, *result; /* all of the first result that matched the sample, and of the latest */
} hk_cl_trial;

/* After either outcome, end with hk_cl_trial_free(). */
husk_status hk_cl_trial_begin(husk_device *device, const hk_gemm_problem *problem, hk_cl_trial *trial);

/* Fails if `result`, which is `plain` or stands for it, is wrong. That of an `inexact` method need only round
 * to the right integers. */
husk_status hk_cl_trial_check(hk_cl_trial *trial, husk_tensor *result, bool inexact);
/* The least time, in microseconds, of all launches that compute `result`, or of the one numbered `launch`. */
#define HK_ALL_LAUNCHES (-1)
husk_status hk_cl_trial_time(const hk_cl_trial *trial, husk_tensor *result, int64_t launch, double *time);

void hk_cl_trial_free(hk_cl_trial *trial);

#endif
