/* Checking gradients against finite differences. */
#ifndef HUSK_GRADCHECK_H
#define HUSK_GRADCHECK_H

#include "graph.h"

typedef struct husk_gradcheck_opts {
    /* The f32 inputs and variables to check. By default, the inputs and parameters that `y` depends on. */
    int count;
    husk_tensor *const *tensors;
    husk_mode mode;
    int64_t max_elements; /* of each tensor, spread over it; 64 by default */
    double step;          /* relative to max(|x|, 1); 1e-6 in double and 1e-2 in fp32 by default */
    double tolerance;     /* for `error` below; 1e-5 in double and 1e-2 in fp32 by default */
    uint64_t seed;        /* chooses the elements and the weights of y */
} husk_gradcheck_opts;

/* The element with the largest error. Where a custom op's kernel differs from its reference, `tensor` is
 * NULL, `index` is in the op's result, `analytic` is the kernel's value and `numeric` the reference's. */
typedef struct husk_gradcheck_result {
    husk_tensor *tensor;
    int64_t index; /* row-major */
    double analytic, numeric;
    double error;    /* their difference beyond rounding, over the larger one or the tensor's typical one */
    int64_t checked; /* elements compared, in all tensors */
    bool in_double;
} husk_gradcheck_result;

/* Compares the gradients of a randomly weighted sum of `y` with finite differences, at the values last
 * written, with randomness held fixed. It works in double on the reference device. On any other it runs that
 * device's own kernels in fp32, and first compares each custom op's values with its reference's, to a
 * hundredth of the tolerance. All values are as before when it returns.
 *
 * Returns HUSK_OK if they agree, and HUSK_ERR_FAULT if not; husk_last_error() then names the worst element.
 * `result` may be NULL. */
HUSK_API husk_status husk_gradcheck_sized(husk_tensor *y, const husk_gradcheck_opts *opts, size_t opts_size,
                                          husk_gradcheck_result *result, size_t result_size);
static inline husk_status husk_gradcheck(husk_tensor *y, const husk_gradcheck_opts *opts,
                                         husk_gradcheck_result *result) {
    return husk_gradcheck_sized(y, opts, sizeof *opts, result, sizeof *result);
}

#endif
