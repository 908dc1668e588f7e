/* A plan's 16-bit type: fp16 if HALF, and otherwise bf16. */
#ifndef GPU_NARROW_CL
#define GPU_NARROW_CL
#include "codegen/halves.cl"

#ifndef OF_BYTES
#define OF_BYTES 0
#endif

/* What tensor cores add to, and its constraint in inline PTX. */
#if OF_BYTES
typedef int sum_type;
#define AS_SUM as_int
#define SUM_OPERAND "+r"
#else
typedef float sum_type;
#define AS_SUM as_float
#define SUM_OPERAND "+f"
#endif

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

/* For the twins of tensor cores: adds the products of four unsigned bytes with four signed ones. */
INLINE int add_bytes(uint a, uint b, int sum) {
    const int4 terms = convert_int4(as_uchar4(a)) * convert_int4(as_char4(b));
    return sum + terms.x + terms.y + terms.z + terms.w;
}

INLINE float2 widen_pair(uint word) {
    const ushort2 pair = as_ushort2(word);
    return WIDEN(2, pair);
}

#endif
