/* What the launches of GEMMs and of depthwise convolutions have in common. */
#ifndef HK_GPU_OPERANDS_H
#define HK_GPU_OPERANDS_H

#include "device/opencl/gpu/gemm.h"

/* Begins the launch of either op. It declares the operands `a` and `b`, SPLITS, ON_CPU, the macros of
 * kernels/gpu/window.cl for a convolution, and an epilogue for `width` results at a time. */
hk_cl_builder *hk_gpu_begin(const hk_cl_job *job, const char *name, const char *source, int width);

/* Declares an int: a macro if the size is fixed, and an argument if it is open. */
void hk_gpu_size(hk_cl_builder *builder, const char *name, hk_size size);

#endif
