/* Comparing the OpenCL source of a program's own ops with their references. Finite differences cannot do
 * that: a kernel that is off by a constant has the right slope. */
#ifndef HK_GRADCHECK_KERNELS_H
#define HK_GRADCHECK_KERNELS_H

#include "core/graph/graph.h"

typedef struct hk_kernel_mismatch {
    const char *op; /* NULL if all agree */
    int result;
    husk_shape shape;
    int64_t index; /* of the first element that differs, row-major */
    double kernel, reference, error;
} hk_kernel_mismatch;

/* Looks at each custom op that `tensors` need, of those that have both forms. Both get the same operands,
 * which the host computes; so an op that comes after one without a reference is left out. */
husk_status hk_compare_custom_kernels(husk_tensor *const *tensors, int count, double tolerance,
                                      hk_kernel_mismatch *mismatch);

#endif
