/* The maps of device/opencl/gpu/quick_maps.c. */
#ifndef QUICK_MAPS_CL
#define QUICK_MAPS_CL
#include "codegen/halves.cl"

#if NVIDIA_SM
/* One instruction each, to within 2 ulp. They take denormals for zeros. */
#define APPROXIMATION(name, instruction)                                                                     \
    INLINE float2 name##2(float2 a) {                                                                        \
        float x, y;                                                                                          \
        __asm__(instruction ".approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(a.x));                                 \
        __asm__(instruction ".approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(a.y));                                 \
        return (float2)(x, y);                                                                               \
    }                                                                                                        \
    FOR_FOUR(name, float, float)                                                                             \
    IN_EVERY_WIDTH(name, float, float)
APPROXIMATION(quick_exp2_, "ex2")
APPROXIMATION(quick_reciprocal_, "rcp")
#define QUICK_EXP2(N, a) PASTE(quick_exp2_, N)(a)
#define QUICK_RECIPROCAL(N, a) PASTE(quick_reciprocal_, N)(a)
#else
#define QUICK_EXP2(N, a) exp2(a)
#define QUICK_RECIPROCAL(N, a) (1.0f / (a))
#endif

#define FLOAT_quick_exp(T, N, a) QUICK_EXP2(N, (a)*M_LOG2E_F)
#define FLOAT_quick_sigmoid(T, N, a) QUICK_RECIPROCAL(N, 1.0f + QUICK_EXP2(N, a * -M_LOG2E_F))

/* A minimax fit of erfc() for x >= 0, to within 6e-7. */
#define QUICK_ERFC(N, x)                                                                                     \
    QUICK_EXP2(N,                                                                                            \
               -x *fma(fma(fma(fma(x, 0.00294415716f, -0.0295900401f), x, 0.148665627f), x, 0.918509365f),   \
                       x, 1.62788901f))
#define FLOAT_one_plus_erf(T, N, a) (a < 0.0f ? QUICK_ERFC(N, fabs(a)) : 2.0f - QUICK_ERFC(N, fabs(a)))

#endif
