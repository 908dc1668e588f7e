/* The cpu family's candidates for the tuner. */
#ifndef HK_CPU_SEARCH_H
#define HK_CPU_SEARCH_H

#include "device/opencl/gemm/tuner.h"

extern const hk_cl_search hk_cpu_search;

#endif
