/* The elementwise ops, as CLASS_name(T, N, operands) over vectors of N of register type T.
 *
 * Registers hold floats as float, i64 as long, other integers as int, and bool as what a comparison of ints
 * gives: zero, or for true 1 in a scalar and -1 in a vector. Operands are always plain variables. */
#ifndef ELEMENTWISE_CL
#define ELEMENTWISE_CL

/* A comparison of longs as a bool, and a bool as the condition of a choice between values of type T. */
#define TRUTH(N, comparison) CONVERT(int, N, comparison)
#define CONDITION(T, N, truth) PASTE(CONDITION_, T)(N, truth)
#define CONDITION_float(N, truth) (truth)
#define CONDITION_int(N, truth) (truth)
#define CONDITION_long(N, truth) CONVERT(long, N, truth)
#define ANY_LANE(N, truth) (PASTE(ANY_LANE_, N)(truth))
#define ANY_LANE_1
#define ANY_LANE_2 any
#define ANY_LANE_4 any
#define ANY_LANE_8 any
#define ANY_LANE_16 any

/* --- Between memory and registers --------------------------------------------------------------------- */

#define DECODE_f32(N, raw) (raw)
#define DECODE_i32(N, raw) (raw)
#define DECODE_i64(N, raw) (raw)
#define DECODE_u8(N, raw) CONVERT(int, N, raw)
#define DECODE_i8(N, raw) CONVERT(int, N, raw)
#define DECODE_bool(N, raw) (CONVERT(int, N, raw) != 0)

#define ENCODE_f32(N, a) (a)
#define ENCODE_i32(N, a) (a)
#define ENCODE_i64(N, a) (a)
#define ENCODE_u8(N, a) CONVERT(uchar, N, a)
#define ENCODE_i8(N, a) CONVERT(char, N, a)
#define ENCODE_bool(N, a) CONVERT(uchar, N, a & 1)
#include "codegen/halves.cl"
#if !FAMILY_CPU
#include "codegen/quick_maps.cl"
#endif

/* Declares `name` as `a` rounded to the type. */
#define ROUND_f32(N, name, a) const VECTOR(float, N) name = a
#define ROUND_i32(N, name, a) const VECTOR(int, N) name = a
#define ROUND_i64(N, name, a) const VECTOR(long, N) name = a
#define ROUND_bool(N, name, a) const VECTOR(int, N) name = a
#define ROUND_u8(N, name, a) const VECTOR(int, N) name = a & 255
#define ROUND_i8(N, name, a) const VECTOR(int, N) name = ((a & 255) ^ 128) - 128
#define ROUND_THROUGH(type, N, name, a)                                                                      \
    const VECTOR(ushort, N) name##_narrow = ENCODE_##type(N, a);                                             \
    const VECTOR(float, N) name = DECODE_##type(N, name##_narrow)
#define ROUND_f16(N, name, a) ROUND_THROUGH(f16, N, name, a)
#define ROUND_bf16(N, name, a) ROUND_THROUGH(bf16, N, name, a)

/* --- Casts; T is the result's type -------------------------------------------------------------------- */

#define FLOAT_to_FLOAT(T, N, a) (a)
#define FLOAT_to_INT(T, N, a) PASTE(SATURATED_, T)(N, a)
#define SATURATED(T, N, a, limit, lowest, highest)                                                           \
    (CONDITION(T, N, a >= limit)   ? SPLAT(T, N, highest)                                                    \
     : CONDITION(T, N, a < -limit) ? SPLAT(T, N, lowest)                                                     \
                                   : CONVERT(T, N, a >= -limit && a < limit ? a : SPLAT(float, N, 0)))
#define SATURATED_int(N, a) SATURATED(int, N, a, 0x1p31f, INT_MIN, INT_MAX)
#define SATURATED_long(N, a) SATURATED(long, N, a, 0x1p63f, LONG_MIN, LONG_MAX)
#define FLOAT_to_BOOL(T, N, a) (a != 0.0f)
#define INT_to_FLOAT(T, N, a) CONVERT(float, N, a)
#define INT_to_INT(T, N, a) CONVERT(T, N, a)
#define INT_to_BOOL(T, N, a) TRUTH(N, a != 0)
#define BOOL_to_FLOAT(T, N, a) CONVERT(float, N, a & 1)
#define BOOL_to_INT(T, N, a) CONVERT(T, N, a & 1)
#define BOOL_to_BOOL(T, N, a) (a)

/* --- Floats ------------------------------------------------------------------------------------------- */

#ifdef OWN_REAL_FUNCTIONS
#define LANES 1
#include "codegen/real_functions.cl"
#define LANES 2
#include "codegen/real_functions.cl"
#define LANES 4
#include "codegen/real_functions.cl"
#define LANES 8
#include "codegen/real_functions.cl"
#define LANES 16
#include "codegen/real_functions.cl"
#define REAL_FUNCTION(name, N) PASTE(name##_, N)
#else
#define REAL_FUNCTION(name, N) name
#endif

#define FLOAT_copy(T, N, a) (a)
#define FLOAT_add(T, N, a, b) (a + b)
#define FLOAT_sub(T, N, a, b) (a - b)
#define FLOAT_mul(T, N, a, b) (a * b)
#define FLOAT_div(T, N, a, b) (a / b)
#define FLOAT_pow(T, N, a, b) REAL_FUNCTION(pow, N)(a, b)
#define FLOAT_fmod(T, N, a, b) fmod(a, b)
#define FLOAT_minimum(T, N, a, b) (a < b || a != a ? a : b)
#define FLOAT_maximum(T, N, a, b) (a > b || a != a ? a : b)
#define FLOAT_abs(T, N, a) fabs(a)
#define FLOAT_neg(T, N, a) (-a)
#define FLOAT_sign(T, N, a) (a > 0.0f ? SPLAT(float, N, 1) : a < 0.0f ? SPLAT(float, N, -1) : a)
#define FLOAT_relu(T, N, a) (a < 0.0f ? SPLAT(float, N, 0) : a)
#define FLOAT_eq(T, N, a, b) (a == b)
#define FLOAT_ne(T, N, a, b) (a != b)
#define FLOAT_lt(T, N, a, b) (a < b)
#define FLOAT_le(T, N, a, b) (a <= b)
#define FLOAT_gt(T, N, a, b) (a > b)
#define FLOAT_ge(T, N, a, b) (a >= b)
#define FLOAT_where(T, N, truth, a, b) (truth ? a : b)
#define FLOAT_sqrt(T, N, a) sqrt(a)
#define FLOAT_rsqrt(T, N, a) (1.0f / sqrt(a))
#define FLOAT_exp(T, N, a) REAL_FUNCTION(exp, N)(a)
#define FLOAT_expm1(T, N, a) expm1(a)
#define FLOAT_log(T, N, a) log(a)
#define FLOAT_log1p(T, N, a) log1p(a)
#define FLOAT_erf(T, N, a) REAL_FUNCTION(erf, N)(a)
#define FLOAT_floor(T, N, a) floor(a)
#define FLOAT_ceil(T, N, a) ceil(a)
#define FLOAT_round(T, N, a) rint(a)
#ifdef OWN_REAL_FUNCTIONS
#define FLOAT_sigmoid(T, N, a) REAL_FUNCTION(sigmoid, N)(a)
#elif NVIDIA_SM /* within 1 ulp there; an exact division has a branch, which holds back the loads after it   \
                 */
#define FLOAT_sigmoid(T, N, a) native_recip(1.0f + exp(-a))
#else
#define FLOAT_sigmoid(T, N, a) (1.0f / (1.0f + exp(-a)))
#endif
#define FLOAT_softplus(T, N, a) (FLOAT_relu(T, N, a) + log1p(exp(-fabs(a))))
#define FLOAT_sin(T, N, a) sin(a)
#define FLOAT_cos(T, N, a) cos(a)
#define FLOAT_tan(T, N, a) tan(a)
#define FLOAT_asin(T, N, a) asin(a)
#define FLOAT_acos(T, N, a) acos(a)
#define FLOAT_atan(T, N, a) atan(a)
#define FLOAT_sinh(T, N, a) sinh(a)
#define FLOAT_cosh(T, N, a) cosh(a)
#define FLOAT_tanh(T, N, a) REAL_FUNCTION(tanh, N)(a)
#define FLOAT_asinh(T, N, a) asinh(a)
#define FLOAT_acosh(T, N, a) acosh(a)
#define FLOAT_atanh(T, N, a) atanh(a)
/* Adding 1.5 * 2^23 rounds to an integer, which is then in the low bits. ROUND_u8 keeps those. */
#define FLOAT_to_code(T, N, a, zero)                                                                         \
    (BITS(N, AT_MOST(AT_LEAST(a, (0.0f - zero)), (255.0f - zero)) + 0x1.8p23f) + CONVERT(int, N, zero))
#define AT_LEAST(a, bound) (a > bound ? a : bound)
#define AT_MOST(a, bound) (a < bound ? a : bound)
#define FLOAT_check_finite(T, N, a) (a)
#define CHECK_FLOAT_check_finite(T, N, a)                                                                    \
    if (ANY_LANE(N, (BITS(N, a) & 0x7f800000) == 0x7f800000)) RAISE_FAULT(FAULT_LOSS, 0, 0)

/* --- Integers, which wrap: so their arithmetic is unsigned -------------------------------------------- */

#define UNSIGNED(T, N, a) AS(PASTE(u, T), N, a)
#define INT_copy(T, N, a) (a)
#define INT_add(T, N, a, b) AS(T, N, UNSIGNED(T, N, a) + UNSIGNED(T, N, b))
#define INT_sub(T, N, a, b) AS(T, N, UNSIGNED(T, N, a) - UNSIGNED(T, N, b))
#define INT_mul(T, N, a, b) AS(T, N, UNSIGNED(T, N, a) * UNSIGNED(T, N, b))
#define INT_neg(T, N, a) AS(T, N, -UNSIGNED(T, N, a))
/* Neither a zero nor a -1, which overflows on the lowest number, reaches the hardware. */
#define INT_div(T, N, a, b)                                                                                  \
    (b == 0 ? b : b == -1 ? INT_neg(T, N, a) : a / (b == 0 || b == -1 ? SPLAT(T, N, 1) : b))
#define CHECK_INT_div(T, N, a, b)                                                                            \
    if (ANY_LANE(N, b == 0)) RAISE_FAULT(FAULT_DIVISION, 0, 0)
#define INT_pow(T, N, a, b) CONVERT(T, N, PASTE(POWER_, N)(a, b))
#define POWER_1(a, b) integer_power(a, b)
#define POWER_2(a, b) (long2)(POWER_1(a.lo, b.lo), POWER_1(a.hi, b.hi))
#define POWER_4(a, b) (long4)(POWER_2(a.lo, b.lo), POWER_2(a.hi, b.hi))
#define POWER_8(a, b) (long8)(POWER_4(a.lo, b.lo), POWER_4(a.hi, b.hi))
#define POWER_16(a, b) (long16)(POWER_8(a.lo, b.lo), POWER_8(a.hi, b.hi))
#define INT_minimum(T, N, a, b) min(a, b)
#define INT_maximum(T, N, a, b) max(a, b)
#define INT_abs(T, N, a) (a < 0 ? INT_neg(T, N, a) : a)
#define INT_sign(T, N, a) clamp(a, SPLAT(T, N, -1), SPLAT(T, N, 1))
#define INT_relu(T, N, a) max(a, SPLAT(T, N, 0))
#define INT_eq(T, N, a, b) TRUTH(N, a == b)
#define INT_ne(T, N, a, b) TRUTH(N, a != b)
#define INT_lt(T, N, a, b) TRUTH(N, a < b)
#define INT_le(T, N, a, b) TRUTH(N, a <= b)
#define INT_gt(T, N, a, b) TRUTH(N, a > b)
#define INT_ge(T, N, a, b) TRUTH(N, a >= b)
#define INT_where(T, N, truth, a, b) (CONDITION(T, N, truth) ? a : b)

static inline long integer_power(long base, long exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    ulong result = 1;
    for (ulong square = (ulong)base; exponent > 0; exponent >>= 1, square *= square) {
        if (exponent & 1) result *= square;
    }
    return (long)result;
}

/* --- Bool --------------------------------------------------------------------------------------------- */

#define BOOL_copy(T, N, a) (a)
#define BOOL_and(T, N, a, b) (a & b)
#define BOOL_or(T, N, a, b) (a | b)
#define BOOL_not(T, N, a) (a == 0)
#define BOOL_where(T, N, truth, a, b) (truth ? a : b)

#endif
