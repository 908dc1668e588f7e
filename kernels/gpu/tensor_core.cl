/* The primitives that reach NVIDIA's tensor cores, as inline PTX and as plain OpenCL with the same layout of
 * registers, so that the kernels above them run on any device. A warp is 32 consecutive work-items.
 *
 * Operands are multiplied in blocks of 16 indices by BLOCK_K. A block has four fragments of 8 indices by half
 * of that k. Lane l holds a register for each fragment: of its index l / 4, the TF32 element l % 4, or that
 * pair of bf16 elements. The includer defines
 *
 *     int fragment_offset(side, origin, fragment, line)
 *
 * which says at which byte in a piece of local memory one of the fragment's lines starts. */
#ifndef GPU_TENSOR_CORE_CL
#define GPU_TENSOR_CORE_CL

#define COPY_NOW(type) (*(__local type *)to = exists ? *(__global const type *)from : (type)0)
#define LINE(type, line, position)                                                                           \
    ((__local const type *)(piece + fragment_offset(side, origin, fragment, line)) + (position))

#if NVIDIA_SM >= 80

INLINE uint local_address(__local const void *pointer) {
    return (uint)(size_t)pointer;
}

#define COPY_ASYNC(cache, bytes)                                                                             \
    asm volatile("cp.async." #cache ".shared.global [%0], [%1], " #bytes ", %2;" ::"r"(local_address(to)),   \
                 "l"(from), "r"(exists ? bytes : 0)                                                          \
                 : "memory")

/* Starts a copy of 2, 4, 8 or 16 bytes, or of zeros. */
INLINE void start_copy(__local uchar *to, __global const uchar *from, int bytes, bool exists,
                       bool bypasses_l1) {
    if (bytes == 4) COPY_ASYNC(ca, 4);
    if (bytes == 8) COPY_ASYNC(ca, 8);
    if (bytes == 16 && !bypasses_l1) COPY_ASYNC(ca, 16);
    if (bytes == 16 && bypasses_l1) COPY_ASYNC(cg, 16);
    if (bytes == 2) COPY_NOW(ushort);
}

/* 16 bytes, or zeros. The compiler leaves this load where it stands, far ahead of its use. */
INLINE float4 start_load(__global const uchar *from, bool exists) {
    float x = 0.0f, y = 0.0f, z = 0.0f, w = 0.0f;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4]; }"
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                 : "l"(from), "r"((uint)exists));
    return (float4)(x, y, z, w);
}

#define END_BATCH_OF_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(batches_left) asm volatile("cp.async.wait_group %0;" ::"n"(batches_left) : "memory")

#define LOAD_FRAGMENTS(modifier)                                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"              \
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                                        \
                 : "r"(local_address(piece + fragment_offset(side, origin, lane / 8, lane % 8)))             \
                 : "memory")

INLINE uint4 load_fragments(int side, __local const uchar *piece, block_origin origin, uint lane) {
    uint x, y, z, w;
    if (OF(side, ALONG_K))
        LOAD_FRAGMENTS("");
    else
        LOAD_FRAGMENTS(".trans");
    return (uint4)(x, y, z, w);
}

INLINE uint round_to_bf16(float2 pair) {
    uint bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair.y), "f"(pair.x));
    return bits;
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

INLINE void start_copy(__local uchar *to, __global const uchar *from, int bytes, bool exists,
                       bool bypasses_l1) {
    if (bytes == 2) COPY_NOW(ushort);
    if (bytes == 4) COPY_NOW(uint);
    if (bytes == 8) COPY_NOW(uint2);
    if (bytes == 16) COPY_NOW(uint4);
}

INLINE float4 start_load(__global const uchar *from, bool exists) {
    return exists ? *(__global const float4 *)from : (float4)0.0f;
}

#define END_BATCH_OF_COPIES()
#define AWAIT_COPIES(batches_left)

INLINE uint load_fragment(int side, __local const uchar *piece, block_origin origin, uint lane,
                          int fragment) {
    if (OF(side, ALONG_K)) return *LINE(uint, lane / 4, lane % 4);
    return upsample(*LINE(ushort, lane % 4 * 2 + 1, lane / 4), *LINE(ushort, lane % 4 * 2, lane / 4));
}

INLINE uint4 load_fragments(int side, __local const uchar *piece, block_origin origin, uint lane) {
    return (uint4)(load_fragment(side, piece, origin, lane, 0), load_fragment(side, piece, origin, lane, 1),
                   load_fragment(side, piece, origin, lane, 2), load_fragment(side, piece, origin, lane, 3));
}

INLINE uint round_to_bf16(float2 pair) {
    uint2 bits = as_uint2(pair);
    bits = select((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16, (uint2)0x7fffu, isnan(pair));
    return bits.x | bits.y << 16;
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
    if (!BF16) return *LINE(uint, lane % 4, lane / 4);
    if (OF(side, ALONG_K)) return round_to_bf16(*LINE(float2, lane / 4, lane % 4));
    return round_to_bf16(
        (float2)(*LINE(float, lane % 4 * 2, lane / 4), *LINE(float, lane % 4 * 2 + 1, lane / 4)));
}

/* A lane's four registers of a block. */
INLINE uint4 block_registers(int side, __local const uchar *piece, block_origin origin, uint lane) {
    uint4 words;
    if (BF16 ? OF(side, BYTES) == 2 : OF(side, ALONG_K))
        words = load_fragments(side, piece, origin, lane);
    else
        words = (uint4)(gather_fragment(side, piece, origin, lane, 0),
                        gather_fragment(side, piece, origin, lane, 1),
                        gather_fragment(side, piece, origin, lane, 2),
                        gather_fragment(side, piece, origin, lane, 3));
    if (BF16) return words;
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

#if BF16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

INLINE float4 multiply_half(uint4 a, uint2 b, float4 sum) {
    float x = sum.x, y = sum.y, z = sum.z, w = sum.w;
    asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(x, y, z, w);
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
#if BF16
    sum = fma(as_float8(a << 16), as_float8(b << 16), sum);
    return fma(as_float8(a & 0xffff0000u), as_float8(b & 0xffff0000u), sum);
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
