/* What wgmma.cl does, in plain OpenCL and with the same layout of registers and of local memory, so that the
 * engine above it can be tested on any device. A product is complete when its call returns. */
#ifndef GPU_WGMMA_TWIN_CL
#define GPU_WGMMA_TWIN_CL

INLINE float element_of_cores(__local const uchar *cores, uint column, uint k) {
    __local const uchar *core = cores + column / 8 * CORE_N_STRIDE + k / HALF_K * CORE_K_STRIDE;
    uint line = CORE_ACROSS_K ? k % 8 : column % 8, within = CORE_ACROSS_K ? column % 8 : k % HALF_K;
    /* The tensor cores ignore the bits that TF32 lacks. */
    if (!NARROW) return as_float(((__local const uint *)(core + line * 16))[within] & ~0x1fffu);
    return widen_pair(((__local const ushort *)(core + line * 16))[within]).x;
}

INLINE sum_type add_word(uint word, __local const uchar *cores, uint column, uint position, sum_type sum) {
    if (OF_BYTES)
        return add_bytes(word, *(__local const uint *)(cores + core_offset(column, 2 * position)), sum);
    if (!NARROW) return fma(as_float(word), element_of_cores(cores, column, position), sum);
    sum = fma(widen_pair(word).x, element_of_cores(cores, column, 2 * position), sum);
    return fma(widen_pair(word).y, element_of_cores(cores, column, 2 * position + 1), sum);
}

__attribute__((noinline)) void add_wide_product(__local const uchar *piece, block_origin origin,
                                                __local const uchar *cores, uint lane, sum_type *sums) {
    NO_UNROLL for (uint word = 0; word < 4; word++) {
        uint4 rows = block_registers(HELD, piece, origin, lane / 4 * 4 + word);
        NO_UNROLL for (uint i = 0; i < WGMMA_N / 2; i++) {
            uint column = i / 4 * 8 + lane % 4 * 2 + i % 2;
            uint2 row = i / 2 % 2 ? rows.yw : rows.xz;
            sums[i] = add_word(row.y, cores, column, word + 4, add_word(row.x, cores, column, word, sums[i]));
        }
    }
}

INLINE void start_product(operand_block block, __local const uchar *cores, sum_type *sums) {
    add_wide_product(block.piece, block.origin, cores, get_local_id(0) % 32, sums);
}

#define BEGIN_BATCH_OF_PRODUCTS()
#define END_BATCH_OF_PRODUCTS()
#define AWAIT_PRODUCTS(batches_left)
#define LEAVE_ROOM_FOR(groups)
#define PIN(sum)
#define PUBLISH_STORES()

#endif
