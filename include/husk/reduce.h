/* Reductions, and ops along an axis that are built on them.
 *
 * HUSK_ALL_AXES reduces to a scalar. Sums are taken in a fixed order, so a run repeats bit for bit. */
#ifndef HUSK_REDUCE_H
#define HUSK_REDUCE_H

#include "graph.h"

/* Floats keep their type; integers and bool are summed as i64. The sum of nothing is 0. */
HUSK_API husk_tensor *husk_sum(husk_tensor *x, husk_axes axes);

/* NaN if any element is; an error over an empty axis. Equal extremes share the gradient evenly. */
HUSK_API husk_tensor *husk_max(husk_tensor *x, husk_axes axes);
HUSK_API husk_tensor *husk_min(husk_tensor *x, husk_axes axes);

/* The i64 index of the first extreme, or of the first NaN, along one axis. */
HUSK_API husk_tensor *husk_argmax(husk_tensor *x, int axis);
HUSK_API husk_tensor *husk_argmin(husk_tensor *x, int axis);

/* The sum of absolute values, in the type of husk_sum(). */
HUSK_API husk_tensor *husk_l1_norm(husk_tensor *x, husk_axes axes);

/* For these four, integers and bool become f32 first. The mean and variance of nothing are NaN. */
HUSK_API husk_tensor *husk_mean(husk_tensor *x, husk_axes axes);
/* The sum of squared distances from the mean, over count - correction: 0 for a population, 1 for a sample. */
HUSK_API husk_tensor *husk_variance(husk_tensor *x, husk_axes axes, int correction);
/* The root of the sum of squares; its gradient at zero is zero. */
HUSK_API husk_tensor *husk_l2_norm(husk_tensor *x, husk_axes axes);
/* log(sum(exp(x))), without overflow. */
HUSK_API husk_tensor *husk_logsumexp(husk_tensor *x, husk_axes axes);

typedef enum husk_reducer {
    HUSK_SUM = 0,
    HUSK_MEAN = 1,
    HUSK_MAX = 2,
    HUSK_MIN = 3,
    HUSK_ARGMAX = 4, /* over several axes, the row-major index among them */
    HUSK_ARGMIN = 5,
    HUSK_VARIANCE = 6, /* with no correction */
    HUSK_L1_NORM = 7,
    HUSK_L2_NORM = 8,
    HUSK_LOGSUMEXP = 9,
    HUSK_PRODUCT = 10 /* in the type of husk_sum(); the product of nothing is 1 */
} husk_reducer;

/* Any of the above. With `keep_dims` the reduced axes stay, with a size of 1, so the result broadcasts
 * against `x`. */
HUSK_API husk_tensor *husk_reduce(husk_tensor *x, husk_reducer reducer, husk_axes axes, bool keep_dims);

/* --- Along one axis. Softmaxes and normalization turn integers and bool into f32. ---------------------- */

/* exp(x) / sum(exp(x)), and its logarithm, without overflow. */
HUSK_API husk_tensor *husk_softmax(husk_tensor *x, int axis);
HUSK_API husk_tensor *husk_log_softmax(husk_tensor *x, int axis);

/* x / max(L2 norm of x, epsilon). */
HUSK_API husk_tensor *husk_l2_normalize(husk_tensor *x, int axis, float epsilon);

/* Element i is the sum of elements 0 to i, in the type of husk_sum(). */
HUSK_API husk_tensor *husk_cumsum(husk_tensor *x, int axis);

/* The k largest values, falling, or the k smallest, rising. Equal values keep their order, and NaN counts as
 * the largest. Their i64 positions go to `*indices`, unless that is NULL. A k of the axis's size sorts. */
HUSK_API husk_tensor *husk_top_k(husk_tensor *x, int64_t k, int axis, husk_tensor **indices);
HUSK_API husk_tensor *husk_bottom_k(husk_tensor *x, int64_t k, int axis, husk_tensor **indices);

#endif
