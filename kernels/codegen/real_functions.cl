/* exp, sigmoid, tanh, erf and pow for the cpu family, over vectors of LANES floats. A CPU driver's own go
 * lane by lane, or are several times slower. docs/cpu-kernels.md has the errors. The polynomials are minimax
 * fits.
 *
 * It is included once for each LANES, and takes that macro away. */
#define REAL VECTOR(float, LANES)
#define WHOLE VECTOR(int, LANES)
#define FOR_LANES(name) PASTE(name, LANES)
#define SIGN_OF(x) (AS(int, LANES, x) & INT_MIN)
#define MAGNITUDE(x) AS(float, LANES, AS(int, LANES, x) & INT_MAX)

/* For x = n ln 2 + r from -87.5 to 89. Then e^x is (2 + 2 r + r^2 series) * half_power, which is 2^(n - 1),
 * or zero for the least x. Adding the rounder leaves that exponent in the lowest bits. */
INLINE void FOR_LANES(split_exp_)(REAL x, REAL *r, REAL *series, REAL *half_power) {
#pragma OPENCL FP_CONTRACT ON
    const float rounder = 0x1.8p23f + 126;
    const REAL shifted = x * M_LOG2E_F + rounder, n = shifted - rounder;
    const REAL t = n * 2.12194440e-4f + (n * -0.693359375f + x);
    *r = t;
    *series =
        0.99999994f + t * (0.33333087f + t * (0.0833344012f + t * (0.0167330764f + t * 0.00277650356f)));
    *half_power = AS(float, LANES, AS(uint, LANES, shifted) << 23);
}

/* Adding -0 changes nothing, so the compiler may drop it. */
INLINE REAL FOR_LANES(exp_plus_)(REAL x, float addend) {
#pragma OPENCL FP_CONTRACT ON
    x = x < -87.5f ? -87.5f : x;
    REAL r, series, half_power;
    FOR_LANES(split_exp_)(x > 89.0f ? 89.0f : x, &r, &series, &half_power);
    return (r * (r * series + 2.0f) + 2.0f) * half_power + addend;
}

INLINE REAL FOR_LANES(exp_)(REAL x) {
    return FOR_LANES(exp_plus_)(x, -0.0f);
}

INLINE REAL FOR_LANES(sigmoid_)(REAL x) {
    return 1.0f / FOR_LANES(exp_plus_)(-x, 1.0f);
}

/* With m = e^(2 |x|) - 1 it is m / (m + 2). */
INLINE REAL FOR_LANES(tanh_)(REAL x) {
#pragma OPENCL FP_CONTRACT ON
    const REAL twice = 2.0f * MAGNITUDE(x);
    REAL r, series, half_power;
    FOR_LANES(split_exp_)(twice > 20.0f ? 20.0f : twice, &r, &series, &half_power);
    const REAL m = (r * r * series + 2.0f * r) * half_power + (2.0f * half_power - 1.0f);
    return AS(float, LANES, AS(int, LANES, m / (m + 2.0f)) | SIGN_OF(x));
}

INLINE REAL FOR_LANES(erf_)(REAL x) {
#pragma OPENCL FP_CONTRACT ON
    const REAL size = MAGNITUDE(x), s = x * x;
    const REAL above =
        1.12837915f +
        s * (0.190407284f +
             s * (0.0527488343f + s * (0.00376565322f + s * (2.84883752e-4f + s * 2.05008349e-6f))));
    const REAL below =
        1.0f + s * (0.502076802f +
                    s * (0.114109452f + s * (0.0149692885f + s * (0.00116254473f + s * 3.80917301e-5f))));
    REAL y = size * (above / below);
    y = y > 1.0f ? 1.0f : y;
    return AS(float, LANES, AS(int, LANES, size >= 3.83f ? 1.0f : y) | SIGN_OF(x));
}

/* The logarithm needs more digits than a float has. In doubles, a power that a float can hold is exact. */
#if defined(cl_khr_fp64) && (defined(__x86_64__) || defined(__aarch64__))
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#if LANES == 1
#define WIDE double
#define CAST(type, x) ((type)(x))
#else
#define WIDE VECTOR(double, LANES)
#define CAST(type, x) __builtin_convertvector(x, type)
#endif

/* For x = 2^k m, with m from 0.71 to 1.41, by the series of atanh((m - 1) / (m + 1)). */
INLINE WIDE FOR_LANES(wide_log2_)(REAL x) {
#pragma OPENCL FP_CONTRACT ON
    const WHOLE k = (AS(int, LANES, x) - 0x3f3504f3) >> 23;
    const WIDE m = CAST(WIDE, AS(float, LANES, AS(int, LANES, x) - k * (1 << 23)));
    const WIDE s = (m - 1) / (m + 1), z = s * s;
    const WIDE series =
        2.88539008179015 +
        z * (0.961796673276278 + z * (0.57708359610395 + z * (0.411672113822355 + z * 0.340740378039805)));
    const REAL whole_part = x < FLT_MIN ? -INFINITY : x < INFINITY ? CAST(REAL, k) : x;
    return s * series + CAST(WIDE, whole_part);
}

INLINE REAL FOR_LANES(wide_exp2_)(WIDE x) {
#pragma OPENCL FP_CONTRACT ON
    const REAL rough = CAST(REAL, x), shifted = rough + 0x1.8p23f;
    const WIDE r = x - CAST(WIDE, shifted - 0x1.8p23f);
    const WIDE tail =
        0.00961803813101774 + r * (0.00133339350579997 + r * (1.54667566752563e-4 + r * 1.51961567273047e-5));
    const WIDE rest =
        1 + r * (0.693147180704535 + r * (0.240226510665676 + r * (0.0555041036598467 + r * tail)));
    const REAL half_power = AS(float, LANES, (AS(uint, LANES, shifted) + 126) << 23);
    return rough < -126.0f ? 0.0f : rough > 128.25f ? INFINITY : 2.0f * CAST(REAL, rest) * half_power;
}

/* With the special values of C's pow(). */
INLINE REAL FOR_LANES(pow_)(REAL x, REAL y) {
    const REAL base = MAGNITUDE(x), size = MAGNITUDE(y);
    REAL power = FOR_LANES(wide_exp2_)(FOR_LANES(wide_log2_)(base) * CAST(WIDE, y));
    power = (y == 0.0f) | ((base == 1.0f) & ((y == y) | (x > 0.0f))) ? 1.0f : power;
    /* From 2^24 on, every float is an even number. */
    const REAL bounded = size < 0x1p24f ? size : 0.0f;
    const WHOLE whole = CAST(WHOLE, bounded), is_whole = CAST(REAL, whole) == bounded;
    const WHOLE sign = is_whole & (whole << 31 != 0) ? SIGN_OF(x) : 0;
    power = AS(float, LANES, AS(int, LANES, power) | sign);
    return (x < 0.0f) & (x > -INFINITY) & !is_whole ? NAN : power;
}
#undef WIDE
#undef CAST
#else
INLINE REAL FOR_LANES(pow_)(REAL x, REAL y) {
    return pow(x, y);
}
#endif

#undef REAL
#undef WHOLE
#undef FOR_LANES
#undef SIGN_OF
#undef MAGNITUDE
#undef LANES
