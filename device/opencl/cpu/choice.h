/* What the tuner may decide about a GEMM of the cpu family. */
#ifndef HK_CPU_CHOICE_H
#define HK_CPU_CHOICE_H

#include "device/opencl/gemm/choice.h"

/* The choice for a matmul or one of the three convolution ops: on trial, or else stored, or else NULL. */
const hk_cpu_choice *hk_cpu_tuned(const hk_cl_target *target, const husk_tensor *node);

static inline bool hk_cpu_is_baseline(const hk_cpu_choice *choice) {
    return choice && choice->rows == 0;
}

#endif
