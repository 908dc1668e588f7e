/* Reading ggml's blocks: an f16 scale, then 32 codes. The host defines Q4 as 1 for Q4_0 and 0 for Q8_0. */
#ifndef BLOCKS_CL
#define BLOCKS_CL

#define BLOCK_ELEMENTS 32
#define HALF_BLOCK 16
#define SCALE_BYTES 2
#define CODE_BYTES (Q4 ? 16 : 32)
#define BLOCK_BYTES (SCALE_BYTES + CODE_BYTES)

INLINE float block_scale(const __global uchar *block) {
    return vload_half(0, (const __global half *)block);
}

/* name(block, first) gives `width` values from a multiple of that on. */
#define DEFINE_BLOCK_VALUES(name, width)                                                                     \
    INLINE float##width name(const __global uchar *block, int first) {                                       \
        const __global uchar *from = block + SCALE_BYTES + first % CODE_BYTES;                               \
        int##width codes = CONVERT(int, width, LOAD_GLOBAL(uchar, width, from));                             \
        int##width levels = Q4 ? (codes >> first / HALF_BLOCK * 4 & 15) - 8 : (codes ^ 128) - 128;           \
        return CONVERT(float, width, levels) * block_scale(block);                                           \
    }

DEFINE_BLOCK_VALUES(block_values1, 1)
DEFINE_BLOCK_VALUES(block_values4, 4)
DEFINE_BLOCK_VALUES(block_values16, 16)

#endif
