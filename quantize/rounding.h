/* Rounding weights to 8-bit codes. */
#ifndef HK_QUANTIZE_ROUNDING_H
#define HK_QUANTIZE_ROUNDING_H

#include "quantize/rebuild.h"

typedef struct hk_rounded_weights {
    int8_t *codes; /* each at its weight's place */
    float *scales; /* by row */
    double relative_error, largest_error;
} hk_rounded_weights;

/* Rounds the values of `leaf`, which become what their codes stand for. The result lies in `pool`.
 *
 * Neighbouring pixels are alike, and most activations are positive, so a filter's errors add up in its
 * result. With `balances`, the few weights nearest to halfway are rounded the other way, until the errors
 * cancel over each channel's taps and over the whole filter. The method is known as SQuant. */
husk_status hk_round_weights(const husk_tensor *leaf, const hk_weight_rows *weight, bool balances,
                             hk_pool *pool, hk_rounded_weights *result);

#endif
