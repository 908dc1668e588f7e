/* The gpu family's candidates for the tuner. */
#ifndef HK_GPU_SEARCH_H
#define HK_GPU_SEARCH_H

#include "device/opencl/gemm/tuner.h"

extern const hk_cl_search hk_gpu_search;

#endif
