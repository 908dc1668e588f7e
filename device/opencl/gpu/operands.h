/* What the launches of GEMMs and of depthwise convolutions declare alike. */
#ifndef HK_GPU_OPERANDS_H
#define HK_GPU_OPERANDS_H

#include "device/opencl/codegen/tile_states.h"
#include "device/opencl/gpu/gemm.h"

/* A macro, or an int argument if the size is open. */
void hk_gpu_size(hk_cl_builder *builder, const char *name, hk_size size);

/* Begins a launch with the operands `a` and `b`, and the macros of kernels/gpu/window.cl. */
hk_cl_builder *hk_gpu_begin_operands(const hk_cl_job *job, const char *name, const char *source);
/* The same with `epilogue(ARGS, split, row, column, results, state)`. */
hk_cl_builder *hk_gpu_begin(const hk_cl_job *job, const char *name, const char *source,
                            hk_cl_tile_states *tiles);

#endif
