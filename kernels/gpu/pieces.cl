/* A step's piece of an operand in local memory, from which warps load the registers of tensor-core
 * instructions. The includer defines HELD: the side whose fragments the instruction takes first. */
#ifndef GPU_PIECES_CL
#define GPU_PIECES_CL

#define BLOCK 16
#define BLOCK_K (NARROW ? 16 : 8)
#define HALF_K (BLOCK_K / 2)

/* A piece keeps the lines in which it is fetched; fp32 is rounded as it leaves for the registers. Lines that
 * are read together must fall in different banks. They are padded for that, or their runs of 16 bytes are
 * permuted where that costs no arithmetic. The host's piece_bytes() knows these sizes. */
#define CONVERTED(side) (NARROW && OF(side, BYTES) == 4)
#define PERMUTED(side) (OF(side, ALONG_K) && !A_HALO && !CONVERTED(side))
#define PADDING(side) (PERMUTED(side) ? 0 : OF(side, ALONG_K) ? HALF_K : CONVERTED(side) ? 4 : 8)
#define PITCH(side) ((LINE_LENGTH(side) + PADDING(side)) * OF(side, BYTES))
#define PIECE(side) (LINES(side) * PITCH(side))
#define SLAB_PITCH (TILE_N + 8)

INLINE int piece_offset(int side, uint index, uint k) {
    if (!OF(side, ALONG_K)) return k * PITCH(side) + index * OF(side, BYTES);
    if (PERMUTED(side)) k ^= index % 8 * MIN(TILE_K / HALF_K, 8) / 8 * HALF_K;
    return index * PITCH(side) + k * OF(side, BYTES);
}

typedef struct {
    uint index, k;     /* multiples of BLOCK and BLOCK_K */
    uint first_window; /* of a halo tile */
} block_origin;

/* The instruction wants one side's fragments by index first, and the other's by k first. */
INLINE int fragment_offset(int side, block_origin origin, uint fragment, uint line) {
    uint index = (side == HELD ? fragment % 2 : fragment / 2) * 8;
    uint k = (side == HELD ? fragment / 2 : fragment % 2) * HALF_K;
#if A_HALO || B_HALO
    if (OF(side, HALO)) {
        uint window = origin.first_window + line + (A_HALO ? origin.index + index : origin.k + k);
        uint within = A_HALO ? origin.k : origin.index;
        uint corner = (corner_position(window) - corner_position(origin.first_window)) * PITCH(side) +
                      (A_HALO ? k : index) * OF(side, BYTES);
        return corner + (tap_distance(within / HALO_CHANNELS) * PITCH(side) +
                         within % HALO_CHANNELS * OF(side, BYTES));
    }
#endif
    if (OF(side, ALONG_K))
        return (origin.index + index) * PITCH(side) + piece_offset(side, line, origin.k + k);
    return piece_offset(side, origin.index + index, origin.k + k + line);
}

#include "gpu/tensor_core.cl"

/* Starts the copies of this work-item's turns from `first_turn` to before `end_turn`. */
INLINE void fetch(PARAMS, int side, __global const void *operand, tile t, uint step, __local uchar *piece,
                  int first_turn, int end_turn) {
    chunk first = chunk_of(side, t.item, 0);
    /* The permutation repeats every 8 lines, which makes the distance between turns a constant. */
    bool evenly = !PERMUTED(side) || LINES_AT_ONCE(side) % 8 == 0;
    GPU_UNROLL for (int turn = 0; turn < MOST_TURNS; turn++) {
        chunk c = chunk_of(side, t.item, turn);
        if (!c.mine || turn < first_turn || turn >= end_turn) continue;
        place p = locate(ARGS, side, t, step, c);
        int to = evenly ? piece_offset(side, first.index, first.k) + turn * LINES_AT_ONCE(side) * PITCH(side)
                        : piece_offset(side, c.index, c.k);
        __global const uchar *from = (__global const uchar *)operand + (long)p.offset * OF(side, BYTES);
        start_copy(piece + to, from, OF(side, WIDTH) * OF(side, BYTES), p.exists, BYPASS_L1);
    }
}

/* The distance of a warp's later blocks is kept apart, as a constant that costs no register. */
INLINE operand_block load_operand_block(int side, __local const uchar *piece, block_origin first,
                                        uint distance) {
    if (!OF(side, HALO)) return load_block(side, piece + piece_offset(side, distance, 0), first);
    first.index += distance;
    return load_block(side, piece, first);
}

#endif
