/* The ways to compute a convolution on a CPU. Each function takes a node of any of the three convolution ops,
 * and answers for its nominal size. */
#ifndef HK_CPU_METHODS_H
#define HK_CPU_METHODS_H

#include "device/opencl/cpu/pass.h"

/* The result that the method's register tiles have to cover. */
hk_cpu_extent hk_cpu_direct_extent(const hk_cl_hardware *hardware, const husk_tensor *node);
hk_cpu_extent hk_cpu_winograd_extent(const hk_cl_hardware *hardware, const husk_tensor *node, int64_t side);

/* Whether Winograd's method on `side` x `side` points can compute the node. */
bool hk_cpu_winograd_applies(const husk_tensor *node, int64_t side);
/* The `side` that is expected to be fastest, or 0 if the direct method is. */
int64_t hk_cpu_winograd_side(const hk_cl_hardware *hardware, const husk_tensor *node);

#endif
