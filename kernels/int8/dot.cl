/* Dot products of unsigned codes and signed weights, four of each in a 32-bit word. Every way of computing
 * them gives the exact sum. vpmaddubsw is not among them, because it saturates.
 *
 * DOT         the device's instruction: an hk_cl_integer_dot. Where the compiler lacks it, the next best.
 * WIDTH       the words of a vector
 * DEPTHWISE   whether each lane has inputs of its own, which rules pairs out */
#ifndef INT8_DOT_CL
#define INT8_DOT_CL

#define DOT_PLAIN 0
#define DOT_PLAIN_SIGNED 1
#define DOT_PAIRS 2
#define DOT_AVX_VNNI 3
#define DOT_AVX512_VNNI 4
#define DOT_SDOT 5
#define DOT_DP4A 6
#define DOT_KHRONOS 7

typedef VECTOR(int, WIDTH) words;

/* Byte `index` of each word. */
#define SIGNED_BYTE(word, index) (AS(int, WIDTH, AS(uint, WIDTH, word) << (24 - 8 * (index))) >> 24)
#define UNSIGNED_BYTE(word, index) ((word) >> 8 * (index)&255)

/* The instructions are spelled out because a driver may compile for an older processor than it runs on. */
#if DOT == DOT_AVX512_VNNI && defined(__AVX512VL__) && WIDTH >= 4
#define DOT_INSTRUCTION "vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(weights)
#elif DOT == DOT_AVX_VNNI && defined(__AVX2__) && (WIDTH == 4 || WIDTH == 8)
#define DOT_INSTRUCTION "%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(weights)
#elif DOT == DOT_SDOT && defined(__aarch64__) && WIDTH == 4
/* An assembler for plain ARMv8 refuses sdot, so it is encoded from the numbers of its registers. */
#define REGISTER_NUMBERS                                                                                     \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n.set "    \
    ".Lv\\n, \\n\n.endr\n"
#define DOT_INSTRUCTION                                                                                      \
    REGISTER_NUMBERS ".inst 0x4e809400 | .L%0 | (.L%1 << 5) | (.L%2 << 16)" : "+w"(sums)                     \
        : "w"(codes), "w"(weights)
#define SIGNED_CODES 1
#elif DOT == DOT_DP4A && NVIDIA_SM >= 61 && WIDTH == 1
#define DOT_INSTRUCTION "dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sums) : "r"(codes), "r"(weights)
#elif DOT >= DOT_PAIRS && DOT <= DOT_AVX512_VNNI && !DEPTHWISE &&                                            \
    ((defined(__SSE2__) && WIDTH == 4) || (defined(__AVX2__) && WIDTH == 8) ||                               \
     (defined(__AVX512BW__) && WIDTH == 16))
#define PAIRS 1
#elif DOT == DOT_PLAIN_SIGNED && WIDTH > 1
#define SIGNED_CODES 1
#endif

/* With PAIRS, codes are widened to 16 bits, and a word of weights is taken in two parts: its even bytes, and
 * its odd ones. SIGNED_CODES are 128 lower, which flips their top bit. */
#ifndef PAIRS
#define PAIRS 0
#endif
#ifndef SIGNED_CODES
#define SIGNED_CODES 0
#endif
#define PARTS (1 + PAIRS)
#define CODE_FLIP (SIGNED_CODES * 128)

#if PAIRS
typedef short halves __attribute__((ext_vector_type(2 * WIDTH)));
typedef ushort unsigned_halves __attribute__((ext_vector_type(2 * WIDTH)));

INLINE words weights_part(words weights, int part) {
    unsigned_halves bits = __builtin_astype(weights, unsigned_halves);
    return __builtin_astype(__builtin_astype(part == 0 ? bits << 8 : bits, halves) >> 8, words);
}

INLINE words add_dot(words sums, words codes, words weights) {
    words products = codes;
#ifdef __AVX2__
    __asm__("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(codes), "v"(weights));
#else
    __asm__("pmaddwd %1, %0" : "+x"(products) : "x"(weights));
#endif
    return sums + products;
}
#else
#define weights_part(weights, part) (weights)

INLINE words add_dot(words sums, words codes, words weights) {
#ifdef DOT_INSTRUCTION
    __asm__(DOT_INSTRUCTION);
#elif DOT == DOT_KHRONOS && defined(__opencl_c_integer_dot_product_input_4x8bit) && WIDTH == 1
    sums += dot(as_uchar4(codes), as_char4(weights));
#else
    UNROLL for (int i = 0; i < 4; i++) sums +=
        (SIGNED_CODES ? SIGNED_BYTE(codes, i) : UNSIGNED_BYTE(codes, i)) * SIGNED_BYTE(weights, i);
#endif
    return sums;
}
#endif

#endif
