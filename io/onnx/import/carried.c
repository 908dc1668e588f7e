/* Keeping the values of a carried type to those that the type has. */
#include "io/onnx/import/import.h"

#include "husk/math.h"

#include <float.h>
#include <math.h>

static husk_tensor *wrapped(husk_tensor *x, const hk_onnx_carried *format) {
    if (x && hk_is_float(x->dtype)) {
        /* ONNX leaves a float that is out of range open, and its own cases expect 0. */
        x = husk_cast(x, HUSK_F32);
        husk_tensor *above = husk_gt(x, husk_scalar(x, format->lowest - 1));
        husk_tensor *fits = husk_and(above, husk_lt(x, husk_scalar(x, format->highest + 1)));
        return husk_cast(husk_where(fits, x, husk_scalar(x, 0)), format->carrier);
    }
    x = husk_cast(x, format->carrier == HUSK_I64 ? HUSK_I64 : HUSK_I32);
    husk_tensor *range = husk_scalar(x, ldexp(1, format->bits));
    x = husk_sub(x, husk_mul(husk_div(x, range), range));
    x = husk_where(husk_lt(x, husk_scalar(x, format->lowest)), husk_add(x, range), x);
    x = husk_where(husk_gt(x, husk_scalar(x, format->highest)), husk_sub(x, range), x);
    return husk_cast(x, format->carrier);
}

/* To the nearest number with the format's mantissa, and ties to even. Normal numbers lose their low bits by
 * Veltkamp's splitting, and the others are multiples of the smallest. */
static husk_tensor *rounded(husk_tensor *x, const hk_onnx_carried *format) {
    husk_tensor *spread = husk_mul(x, husk_scalar(x, ldexp(1, FLT_MANT_DIG - 1 - format->mantissa_bits) + 1));
    husk_tensor *normal = husk_sub(spread, husk_sub(spread, x));
    double least_normal = ldexp(1, 1 - format->exponent_bias),
           least = ldexp(least_normal, -format->mantissa_bits);
    husk_tensor *subnormal =
        husk_mul(husk_round(husk_mul(x, husk_scalar(x, 1 / least))), husk_scalar(x, least));
    return husk_where(husk_lt(husk_abs(x), husk_scalar(x, least_normal)), subnormal, normal);
}

static husk_tensor *as_small_float(husk_tensor *x, const hk_onnx_carried *format, bool saturates) {
    husk_tensor *zero = husk_scalar(x, 0);
    husk_tensor *y = rounded(husk_clamp(x, 2 * format->lowest, 2 * format->highest), format);
    if (format->specials == HK_ONNX_MINUS_ZERO_IS_NAN) y = husk_where(husk_eq(y, zero), zero, y);
    if (format->specials == HK_ONNX_ALL_FINITE) y = husk_where(husk_eq(y, y), y, zero);
    if (saturates || format->specials == HK_ONNX_ALL_FINITE)
        return husk_clamp(y, format->lowest, format->highest);
    husk_tensor *beyond = husk_mul(y, husk_scalar(y, format->specials == HK_ONNX_AS_IEEE ? INFINITY : NAN));
    return husk_where(husk_gt(husk_abs(y), husk_scalar(y, format->highest)), beyond, y);
}

husk_tensor *hk_onnx_narrowed(husk_tensor *x, const hk_onnx_carried *carried, bool saturates) {
    if (!carried) return x;
    if (!hk_is_float(carried->carrier)) return wrapped(x, carried);
    x = husk_cast(x, HUSK_F32);
    return carried->mantissa_bits ? as_small_float(x, carried, saturates) : x;
}
