/* Between floats and the bits of the 16-bit types, over vectors of N. Rounding is to the nearest even. */
#ifndef HALVES_CL
#define HALVES_CL

#define TO_NEAREST_EVEN(bits, shift) ((bits + ((1u << (shift - 1)) - 1u) + (bits >> shift & 1u)) >> shift)

/* Defines `name` for four elements, from the one for pairs. */
#define FOR_FOUR(name, to, from)                                                                             \
    INLINE to##4 name##4(from##4 a) {                                                                        \
        return (to##4)(name##2(a.lo), name##2(a.hi));                                                        \
    }

/* Defines it for the other widths, from those two. */
#define IN_EVERY_WIDTH(name, to, from)                                                                       \
    INLINE to name##1(from a) {                                                                              \
        return name##2((from##2)(a)).x;                                                                      \
    }                                                                                                        \
    INLINE to##8 name##8(from##8 a) {                                                                        \
        return (to##8)(name##4(a.lo), name##4(a.hi));                                                        \
    }                                                                                                        \
    INLINE to##16 name##16(from##16 a) {                                                                     \
        return (to##16)(name##8(a.lo), name##8(a.hi));                                                       \
    }

#define DECODE_bf16(N, raw) AS(float, N, CONVERT(uint, N, raw) << 16)
#if NVIDIA_SM >= 80
INLINE ushort2 to_bf16_2(float2 a) {
    uint pair;
    __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(a.y), "f"(a.x));
    return as_ushort2(pair);
}
FOR_FOUR(to_bf16_, ushort, float)
IN_EVERY_WIDTH(to_bf16_, ushort, float)
#define ENCODE_bf16(N, a) PASTE(to_bf16_, N)(a)
#else
#define ENCODE_bf16(N, a)                                                                                    \
    CONVERT(ushort, N, a != a ? AS(uint, N, a) >> 16 | 0x40u : TO_NEAREST_EVEN(AS(uint, N, a), 16))
#endif

#if FAMILY_CPU
/* By bits, since devices may flush the denormals that a multiplication would pass through. */
#define DECODE_f16(N, raw)                                                                                   \
    AS(float, N, (CONVERT(int, N, raw) & 0x8000) << 16 | F16_WIDENED(N, (CONVERT(int, N, raw) & 0x7fff)))
#define F16_WIDENED(N, h)                                                                                    \
    (h < 0x400     ? BITS(N, CONVERT(float, N, h) * 0x1p-24f)                                                \
     : h >= 0x7c00 ? h << 13 | 0x7f800000                                                                    \
                   : (h << 13) + (112 << 23))

#define ENCODE_f16(N, a)                                                                                     \
    CONVERT(ushort, N, (AS(uint, N, a) >> 16 & 0x8000u) | F16_NARROWED(N, (AS(uint, N, a) & 0x7fffffffu)))
#define F16_NARROWED(N, u)                                                                                   \
    (u > 0x7f800000u    ? SPLAT(uint, N, 0x7e00)                                                             \
     : u >= 0x477ff000u ? SPLAT(uint, N, 0x7c00)                                                             \
     : u < 0x38800000u  ? AS(uint, N, AS(float, N, u) + 0.5f) - 0x3f000000u                                  \
                        : TO_NEAREST_EVEN((u - (112u << 23)), 13))

#else
/* A GPU has instructions for these. OpenCL 1.2 reaches them only as loads and stores. */
INLINE ushort2 to_f16_2(float2 a) {
    uint pair;
#if NVIDIA_SM >= 80
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(a.y), "f"(a.x));
#else
    vstore_half2_rte(a, 0, (__private half *)&pair);
#endif
    return as_ushort2(pair);
}

INLINE float2 from_f16_2(ushort2 raw) {
#if NVIDIA_SM
    float x, y;
    __asm__("{ .reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
            : "=f"(x), "=f"(y)
            : "r"(as_uint(raw)));
    return (float2)(x, y);
#else
    return vload_half2(0, (const __private half *)&raw);
#endif
}

#if NVIDIA_SM
/* Given two pairs, the compiler would also load them apart. */
INLINE float4 from_f16_4(ushort4 raw) {
    float x, y, z, w;
    __asm__("{ .reg .f16 x, y, z, w; mov.b64 {x, y, z, w}, %4; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; "
            "cvt.f32.f16 %2, z; cvt.f32.f16 %3, w; }"
            : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
            : "l"(as_ulong(raw)));
    return (float4)(x, y, z, w);
}
#else
FOR_FOUR(from_f16_, float, ushort)
#endif
FOR_FOUR(to_f16_, ushort, float)
IN_EVERY_WIDTH(to_f16_, ushort, float)
IN_EVERY_WIDTH(from_f16_, float, ushort)
#define ENCODE_f16(N, a) PASTE(to_f16_, N)(a)
#define DECODE_f16(N, raw) PASTE(from_f16_, N)(raw)
#endif

#endif
