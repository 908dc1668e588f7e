/* The gradient of a bias is a sum over a tensor that some kernel reads anyway. That kernel can leave partial
 * sums as an extra output, and the update's launch adds them up. */
#ifndef HK_CL_TAKEN_SUMS_H
#define HK_CL_TAKEN_SUMS_H

#include "device/opencl/codegen/kernel.h"

/* The tensor beneath any casts between floats. */
husk_tensor *hk_cl_beneath_casts(husk_tensor *x);

/* For an update's value `sum`, gives a matrix whose rows add up to it; or NULL to leave it alone. `readers`
 * is by id, as `note_reader` has filled it in. */
typedef struct hk_cl_sum_taker {
    void (*note_reader)(const hk_cl_target *target, husk_tensor *node, husk_tensor **readers);
    husk_tensor *(*partial_sums)(const hk_cl_target *target, const husk_tensor *sum, husk_tensor **readers);
} hk_cl_sum_taker;

/* Offers it each sum that is the value of an update and has no other use. */
husk_status hk_cl_take_sums(const hk_cl_target *target, hk_program *program, hk_cl_sum_taker taker);

#endif
