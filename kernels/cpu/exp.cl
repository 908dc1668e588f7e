/* exp() for softmaxes, over vectors of WIDTH floats. */
#ifndef CPU_EXP_CL
#define CPU_EXP_CL

#include "cpu/vector.cl"

/* For x up to 0, or NaN. With x = n ln 2 + r it is 2^n times Taylor's series for r, to about 2e-7. Weights
 * below e^-64 become zero: they cannot change a sum that holds a 1, and their products would be slow
 * denormals. */
INLINE vec exp_below_zero(vec x) {
    const vec rounder = 0x1.8p23f, shifted = madd(x, M_LOG2E_F, rounder), n = shifted - rounder;
    const vec r = madd(n, 2.12194440e-4f, madd(n, -0.693359375f, x));
    vec series = madd(madd(r, 1.0f / 720, 1.0f / 120), r, 1.0f / 24);
    series = madd(madd(madd(madd(series, r, 1.0f / 6), r, 0.5f), r, 1.0f), r, 1.0f);
    const vec power = AS(float, WIDTH, (AS(int, WIDTH, shifted) + 127) << 23);
    return x < -64.0f ? 0.0f : series * power;
}

#endif
