/* The primitives that reach NVIDIA's tensor cores, as inline PTX and as plain OpenCL with the same layout of
 * registers, so that the kernels above them run on any device. A warp is 32 consecutive work-items.
 *
 * Operands are multiplied in blocks of 16 indices by BLOCK_K. A block has four fragments of 8 indices by half
 * of that k. Lane l holds a register for each fragment: of its index l / 4, the TF32 element l % 4, or that
 * pair of 16-bit elements. The includer defines
 *
 *     int fragment_offset(side, origin, fragment, line)
 *
 * which says at which byte in a piece of local memory one of the fragment's lines starts. */
#ifndef GPU_TENSOR_CORE_CL
#define GPU_TENSOR_CORE_CL
#include "gpu/copies.cl"
#include "gpu/mma.cl"

#define LINE(type, line, position)                                                                           \
    ((__local const type *)(piece + fragment_offset(side, origin, fragment, line)) + (position))

#if NVIDIA_SM >= 80

INLINE uint4 load_fragments(int side, __local const uchar *piece, block_origin origin, uint lane) {
    return load_cores(piece + fragment_offset(side, origin, lane / 8, lane % 8), !OF(side, ALONG_K));
}

INLINE uint round_to_tf32(uint bits) {
#if NVIDIA_SM >= 90 /* a single instruction there */
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
#endif
    return bits;
}

#else

INLINE uint load_fragment(int side, __local const uchar *piece, block_origin origin, uint lane,
                          int fragment) {
    if (OF(side, ALONG_K)) return *LINE(uint, lane / 4, lane % 4);
    return upsample(*LINE(ushort, lane % 4 * 2 + 1, lane / 4), *LINE(ushort, lane % 4 * 2, lane / 4));
}

INLINE uint4 load_fragments(int side, __local const uchar *piece, block_origin origin, uint lane) {
    return (uint4)(load_fragment(side, piece, origin, lane, 0), load_fragment(side, piece, origin, lane, 1),
                   load_fragment(side, piece, origin, lane, 2), load_fragment(side, piece, origin, lane, 3));
}

INLINE uint round_to_tf32(uint bits) {
    return isnan(as_float(bits)) ? bits : (bits + 0x1000) & ~0x1fffu;
}

#endif

/* A register of a fragment that is not in a form for load_fragments(), which moves 16-bit elements as they
 * are.
 */
INLINE uint gather_fragment(int side, __local const uchar *piece, block_origin origin, uint lane,
                            int fragment) {
    if (!NARROW) return *LINE(uint, lane % 4, lane / 4);
    if (OF(side, ALONG_K)) return round_pair(*LINE(float2, lane / 4, lane % 4));
    return round_pair(
        (float2)(*LINE(float, lane % 4 * 2, lane / 4), *LINE(float, lane % 4 * 2 + 1, lane / 4)));
}

/* A lane's four registers of a block. */
INLINE uint4 block_registers(int side, __local const uchar *piece, block_origin origin, uint lane) {
    uint4 words;
    if (NARROW ? OF(side, BYTES) == 2 : OF(side, ALONG_K))
        words = load_fragments(side, piece, origin, lane);
    else
        words = (uint4)(gather_fragment(side, piece, origin, lane, 0),
                        gather_fragment(side, piece, origin, lane, 1),
                        gather_fragment(side, piece, origin, lane, 2),
                        gather_fragment(side, piece, origin, lane, 3));
    if (NARROW) return words;
    return (uint4)(round_to_tf32(words.x), round_to_tf32(words.y), round_to_tf32(words.z),
                   round_to_tf32(words.w));
}

/* multiply_blocks() adds a 16 x 16 GEMM to a warp's sums. With r = l / 4 and c = l % 4 * 2, lane l holds
 * columns c and c + 1 of rows r and r + 8 in `lo`, and the same of 8 columns further on in `hi`. */
#if NVIDIA_SM >= 80

typedef uint4 operand_block;

INLINE operand_block load_block(int side, __local const uchar *piece, block_origin origin) {
    return block_registers(side, piece, origin, get_local_id(0) % 32);
}

INLINE float8 multiply_blocks(operand_block a, operand_block b, float8 sum) {
    return (float8)(multiply_half(a, b.lo, sum.lo), multiply_half(a, b.hi, sum.hi));
}

#else

/* Work-items cannot see each other's registers, so they load them again from where the block lies. */
typedef struct {
    __local const uchar *piece;
    block_origin origin;
} operand_block;

INLINE operand_block load_block(int side, __local const uchar *piece, block_origin origin) {
    operand_block result = {piece, origin};
    return result;
}

INLINE float8 multiply_words(uint8 a, uint8 b, float8 sum) {
#if OF_BYTES
    int8 total = as_int8(sum);
    for (int i = 0; i < 8; i++)
        ((int *)&total)[i] = add_bytes(((uint *)&a)[i], ((uint *)&b)[i], ((int *)&total)[i]);
    return as_float8(total);
#elif NARROW
    const ushort16 left = as_ushort16(a), right = as_ushort16(b);
    sum = fma(WIDEN(8, left.even), WIDEN(8, right.even), sum);
    return fma(WIDEN(8, left.odd), WIDEN(8, right.odd), sum);
#else
    return fma(as_float8(a), as_float8(b), sum);
#endif
}

__attribute__((noinline)) void add_product(__local const uchar *a_piece, block_origin a_origin,
                                           __local const uchar *b_piece, block_origin b_origin, uint lane,
                                           float8 *sum) {
    NO_UNROLL for (uint word = 0; word < 4; word++) {
        uint4 rows = block_registers(SIDE_A, a_piece, a_origin, lane / 4 * 4 + word);
        uint4 even = block_registers(SIDE_B, b_piece, b_origin, lane % 4 * 8 + word);
        uint4 odd = block_registers(SIDE_B, b_piece, b_origin, lane % 4 * 8 + 4 + word);
        uint8 columns = (uint8)(even, odd);
        *sum = multiply_words(rows.s00110011, columns.s04042626, *sum);
        *sum = multiply_words(rows.s22332233, columns.s15153737, *sum);
    }
}

INLINE float8 multiply_blocks(operand_block a, operand_block b, float8 sum) {
    add_product(a.piece, a.origin, b.piece, b.origin, get_local_id(0) % 32, &sum);
    return sum;
}

#endif

#endif
