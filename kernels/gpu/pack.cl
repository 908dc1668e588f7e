/* Lays the operand that wgmma shares out in `packed` just as the GEMM wants it in local memory: rounded, and
 * in core matrices, as [batch][tile][step][16 bytes of k][index]. The GEMM then copies whole cache lines,
 * with no arithmetic and no registers. That pays for an operand that many tiles read, such as a layer's
 * weights.
 *
 * It takes the macros of gemm.cl, and PACKS in place of an epilogue. An item is one line of 16 bytes. */
#ifndef GPU_PACK_CL
#define GPU_PACK_CL

#include "gpu/tiles.cl"

#define HELD (1 - SHARED)
#include "gpu/pieces.cl"

/* Its bits. */
INLINE uint shared_element(PARAMS, tile t, uint step, uint index, uint k) {
    chunk c = {index, k, true};
    place p = locate(ARGS, SHARED, t, step, c);
    __global const void *operand = SHARED == SIDE_A ? (__global const void *)a : (__global const void *)b;
    /* The phases of a data gradient have different depths. */
    if (!p.exists || step * TILE_K >= depth_of(ARGS, t.batch)) return 0;
    return OF(SHARED, BYTES) == 4 ? ((__global const uint *)operand)[p.offset]
                                  : ((__global const ushort *)operand)[p.offset];
}

KERNEL {
    BIND_ARGS;
    const uint extent = OF(SHARED, EXTENT), step_lines = extent * TILE_K / HALF_K,
               steps = CEIL_DIV(DEPTH, TILE_K);
    FOR_EACH_ITEM(item) {
        uint line = item, step = line / step_lines % steps, own_tile = line / step_lines / steps;
        uint first = own_tile % SHARED_TILES * extent, k = line % step_lines / extent * HALF_K;
        tile t = {own_tile / SHARED_TILES, first, first};
        uint words[4];
        UNROLL for (int i = 0; i < 4; i++) {
            uint2 pair = shared_element(ARGS, t, step, line % extent, k + i * HALF_K / 4);
            if (NARROW) pair.y = shared_element(ARGS, t, step, line % extent, k + 2 * i + 1);
            words[i] = OF(SHARED, BYTES) == 2 ? pair.x | pair.y << 16
                       : NARROW               ? round_pair(as_float2(pair))
                                              : round_to_tf32(pair.x);
        }
        ((__global uint4 *)packed)[line] = vload4(0, words);
    }
}

#endif
