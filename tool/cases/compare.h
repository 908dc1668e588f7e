/* The one comparator of results, and the seeded numbers that they are computed from. */
#ifndef CASES_COMPARE_H
#define CASES_COMPARE_H

#include <math.h>

#include "core/base/dtype.h"

/* The element that is furthest from what it should be. */
typedef struct difference {
    int64_t index;
    double got, want, error;
} difference;

static inline double error_of(hk_scalar got, hk_scalar want, husk_dtype dtype, double typical) {
    if (!hk_is_float(dtype)) return got.i == want.i ? 0 : INFINITY;
    if (got.f == want.f || (isnan(got.f) && isnan(want.f))) return 0;
    return isfinite(got.f) && isfinite(want.f) ? fabs(got.f - want.f) / (fabs(want.f) + typical) : INFINITY;
}

static inline hk_scalar element_of(const void *data, husk_dtype dtype, int64_t index) {
    hk_scalar scalar;
    hk_scalars_load(&scalar, (const char *)data + (size_t)index * husk_dtype_size(dtype), dtype, 1);
    return scalar;
}

/* A float's error is |got - want| / (|want| + the mean finite |want|), so that a sum which cancels is judged
 * by the size of its neighbours. It is infinite for a NaN or an infinity on one side only, and for any
 * difference between integers. */
static inline difference largest_difference(const void *got, const void *want, husk_dtype dtype,
                                            int64_t count) {
    double typical = 0;
    for (int64_t i = 0; i < count && hk_is_float(dtype); i++) {
        double magnitude = fabs(element_of(want, dtype, i).f);
        if (isfinite(magnitude)) typical += magnitude / (double)count;
    }
    difference largest = {0};
    for (int64_t i = 0; i < count; i++) {
        hk_scalar a = element_of(got, dtype, i), b = element_of(want, dtype, i);
        double error = error_of(a, b, dtype, typical);
        if (error > largest.error)
            largest = (difference){i, hk_scalar_to_double(a, dtype), hk_scalar_to_double(b, dtype), error};
    }
    return largest;
}

/* The next number in [0, 1) of a sequence that is the same everywhere: the top bits of Knuth's MMIX
 * generator, folded once so that neighbouring seeds do not give related sequences. */
static inline double seeded_fraction(uint64_t *state) {
    const uint64_t multiplier = 6364136223846793005u;
    *state = *state * multiplier + 1442695040888963407u;
    return (double)(((*state ^ *state >> 32) * multiplier) >> 11) * 0x1p-53;
}

/* Fills `count` elements evenly from [low, high); integers are rounded down. */
static inline void seeded_values(void *data, husk_dtype dtype, int64_t count, uint64_t seed, double low,
                                 double high) {
    for (int64_t i = 0; i < count; i++) {
        double value = low + (high - low) * seeded_fraction(&seed);
        hk_scalar scalar = hk_scalar_from_double(hk_is_float(dtype) ? value : floor(value), dtype);
        hk_scalars_store((char *)data + (size_t)i * husk_dtype_size(dtype), &scalar, dtype, 1);
    }
}

#endif
