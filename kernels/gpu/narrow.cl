/* A plan's 16-bit type: fp16 if HALF, and otherwise bf16. */
#ifndef GPU_NARROW_CL
#define GPU_NARROW_CL
#include "codegen/elementwise.cl"

#if HALF
#define NARROW_IN_PTX "f16"
#define WIDEN DECODE_f16
#define ROUND_TO_NARROW ENCODE_f16
#else
#define NARROW_IN_PTX "bf16"
#define WIDEN DECODE_bf16
#define ROUND_TO_NARROW ENCODE_bf16
#endif

INLINE uint round_pair(float2 pair) {
    return as_uint(ROUND_TO_NARROW(2, pair));
}

INLINE float2 widen_pair(uint word) {
    const ushort2 pair = as_ushort2(word);
    return WIDEN(2, pair);
}

#endif
