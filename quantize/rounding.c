#include "quantize/rounding.h"

#include <math.h>

#include "core/ops/int8.h"

/* One filter, in units of its scale. A remainder is the weight less its code. */
typedef struct filter {
    float *codes, *remainders;
    float *channel_remainders; /* summed over each channel's taps */
    int64_t channels, taps;
} filter;

static int64_t farthest(const float *values, int64_t count, float direction) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++) best = values[i] * direction > values[best] * direction ? i : best;
    return best;
}

/* Moves one of a channel's codes by `direction`, which is 1 or -1. False if none would stay next to its
 * weight.
 */
static bool round_other_way(const filter *f, int64_t channel, float direction) {
    int64_t at = channel * f->taps + farthest(f->remainders + channel * f->taps, f->taps, direction);
    if (f->remainders[at] * direction <= 0 || f->codes[at] * direction >= HK_INT8_LARGEST_WEIGHT)
        return false;
    f->codes[at] += direction;
    f->remainders[at] -= direction;
    f->channel_remainders[channel] -= direction;
    return true;
}

static void balance(const filter *f) {
    float total = 0;
    for (int64_t channel = 0; channel < f->channels; channel++) {
        float *own = &f->channel_remainders[channel];
        *own = 0;
        for (int64_t tap = 0; tap < f->taps; tap++) *own += f->remainders[channel * f->taps + tap];
        while (fabsf(*own) > 0.5f && round_other_way(f, channel, copysignf(1, *own))) continue;
        total += *own;
    }
    float direction = copysignf(1, total);
    for (long left = lroundf(fabsf(total)); left > 0; left--) {
        if (!round_other_way(f, farthest(f->channel_remainders, f->channels, direction), direction)) return;
    }
}

/* The row's scale, or NaN if a value is not finite. */
static float round_to_nearest(const filter *f, const float *row, int64_t stride) {
    int64_t length = f->channels * f->taps;
    float largest = 0;
    for (int64_t i = 0; i < length; i++) {
        float magnitude = fabsf(row[i * stride]);
        if (!isfinite(magnitude)) return NAN;
        largest = magnitude > largest ? magnitude : largest;
    }
    float scale = hk_int8_weight_scale(largest);
    for (int64_t i = 0; i < length; i++) {
        float steps = row[i * stride] / scale;
        f->codes[i] = rintf(steps);
        f->remainders[i] = steps - f->codes[i];
    }
    return scale;
}

husk_status hk_round_weights(const husk_tensor *leaf, const hk_weight_rows *weight, bool balances,
                             hk_pool *pool, hk_rounded_weights *result) {
    size_t length = (size_t)weight->length;
    int64_t taps = hk_shape_product(leaf->shape, 2, leaf->shape.rank);
    float *numbers = hk_pool_alloc(pool, 3 * length, sizeof *numbers);
    *result =
        (hk_rounded_weights){.codes = hk_pool_alloc(pool, (size_t)hk_count(leaf), sizeof *result->codes),
                             .scales = hk_pool_alloc(pool, (size_t)weight->rows, sizeof *result->scales)};
    if (!numbers || !result->codes || !result->scales) return hk_failure();
    const filter f = {numbers, numbers + length, numbers + 2 * length, weight->length / taps, taps};
    double errors = 0, squares = 0;
    for (int64_t row = 0; row < weight->rows; row++) {
        float scale = result->scales[row] =
            round_to_nearest(&f, weight->values + row * weight->row_stride, weight->stride);
        if (isnan(scale))
            return hk_fail(HUSK_ERR_ARGUMENT, "'%s' holds values that are not finite", leaf->name);
        if (balances) balance(&f);
        for (int64_t i = 0, at = row * weight->row_stride; i < weight->length; i++, at += weight->stride) {
            double value = weight->values[at], error = fabs(f.codes[i] * scale - value);
            result->codes[at] = (int8_t)f.codes[i];
            weight->values[at] = f.codes[i] * scale;
            result->largest_error = error > result->largest_error ? error : result->largest_error;
            errors += error * error;
            squares += value * value;
        }
    }
    result->relative_error = squares == 0 ? 0 : sqrt(errors / squares);
    return HUSK_OK;
}
