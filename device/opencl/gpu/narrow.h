/* Under bf16 and fp16, the large tensors that pass between launches are stored in 16 bits. That halves the
 * time of all that memory bounds. Elementwise arithmetic stays in fp32. */
#ifndef HK_GPU_NARROW_H
#define HK_GPU_NARROW_H

#include "device/opencl/codegen/kernel.h"

/* A matrix of fewer elements costs a launch's latency in any type. */
#define HK_GPU_LARGE_MATRIX (1 << 19)

/* --- narrow.c ----------------------------------------------------------------------------------------- */

/* The plan's 16-bit type, or HUSK_F32 if it has none. */
husk_dtype hk_gpu_narrow_type(const hk_cl_target *target);

/* Whether a size reaches the least for which some rewrite pays. */
bool hk_gpu_is_large(const hk_cl_target *target, double size, double least);

bool hk_gpu_has_tensor_cores(const hk_cl_target *target);

/* The precision in which products multiply. */
husk_precision hk_gpu_arithmetic(const hk_cl_target *target);

/* The tensor that hk_gpu_narrowed() would cast. */
husk_tensor *hk_gpu_beneath_views(husk_tensor *x);

/* `x` in 16 bits. It is cast beneath its views, where the cast can be an epilogue and all views share it. */
husk_tensor *hk_gpu_narrowed(const hk_cl_target *target, husk_tensor *x);

/* `x` with the values of its 16-bit form, which is then what gets stored. */
husk_tensor *hk_gpu_through_narrow(const hk_cl_target *target, husk_tensor *x);

/* --- activations.c ------------------------------------------------------------------------------------ */

husk_tensor *hk_gpu_narrow_activations(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);

/* --- weights.c ---------------------------------------------------------------------------------------- */

extern const hk_cl_kernel_group hk_gpu_weights_group;

#endif
