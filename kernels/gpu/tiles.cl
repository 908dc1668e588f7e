/* A work-group's tile of the GEMM, and each work-item's share in fetching the operands for it. */
#ifndef GPU_TILES_CL
#define GPU_TILES_CL

typedef struct {
    uint batch, row, column;
    uint split, first_step, steps;
    uint item; /* get_local_id(0) */
} tile;

/* Functions that serve both operands take a side, which is a constant once they are inlined. */
#define SIDE_A 0
#define SIDE_B 1
#define OF(side, name) ((side) == SIDE_A ? A_##name : B_##name)

/* The operand that wgmma reads from local memory, and its tiles in one batch. */
#define SHARED (B_HALO ? SIDE_A : SIDE_B)
#define SHARED_TILES (B_HALO ? CEIL_DIV(ROWS, TILE_M) : CEIL_DIV(COLUMNS, TILE_N))

#define A_EXTENT TILE_M
#define B_EXTENT TILE_N

/* A step's piece of an operand is fetched as lines, which run along k or across it as the operand lies in
 * memory. A line is cut into chunks of OF(side, WIDTH) elements, at most GROUP_SIZE of them, and a work-item
 * takes the same chunk of several lines. So half of its address arithmetic is shared or leaves the loop. */
#define LINES(side) (OF(side, HALO) ? HALO_PIXELS : OF(side, ALONG_K) ? OF(side, EXTENT) : TILE_K)
#define LINE_LENGTH(side) (OF(side, HALO) ? HALO_CHANNELS : OF(side, ALONG_K) ? TILE_K : OF(side, EXTENT))
#define LINE_CHUNKS(side) (LINE_LENGTH(side) / OF(side, WIDTH))
#define LINES_AT_ONCE(side) (GROUP_SIZE / LINE_CHUNKS(side))
#define TURNS(side) CEIL_DIV(LINES(side), LINES_AT_ONCE(side))
#if PACKED /* the shared operand is then not cut into chunks */
#define MOST_TURNS TURNS(1 - SHARED)
#else
#define MOST_TURNS MAX(TURNS(SIDE_A), TURNS(SIDE_B))
#endif

typedef struct {
    uint index, k; /* of its first element, within the tile and the step */
    bool mine;
} chunk;

INLINE chunk chunk_of(int side, uint item, int turn) {
    uint along = item % LINE_CHUNKS(side) * OF(side, WIDTH);
    uint line = item / LINE_CHUNKS(side) + turn * LINES_AT_ONCE(side);
    bool takes_part = WITHIN(item, GROUP_SIZE - GROUP_SIZE % LINE_CHUNKS(side), GROUP_SIZE);
    bool full_turn = (turn + 1) * LINES_AT_ONCE(side) <= LINES(side);
    chunk result = {OF(side, ALONG_K) ? line : along, OF(side, ALONG_K) ? along : line,
                    turn < TURNS(side) && takes_part && (full_turn || line < LINES(side))};
    return result;
}

INLINE place locate(PARAMS, int side, tile t, uint step, chunk c) {
    step += t.first_step;
    uint k = step * TILE_K + c.k;
#if A_HALO
    if (side == SIDE_A)
        return locate_in_halo(ARGS, t.batch, corner_position(t.row) + c.index, step * HALO_CHANNELS + c.k);
    k = window_element(step, c.k);
#elif B_HALO
    if (side == SIDE_B)
        return locate_in_halo(ARGS, t.batch, corner_position(step * TILE_K) + c.k,
                              t.column / TILE_N * HALO_CHANNELS + c.index);
#endif
    return side == SIDE_A ? locate_a(ARGS, t.batch, t.row + c.index, k)
                          : locate_b(ARGS, t.batch, t.column + c.index, k);
}

INLINE uint result_column(tile t, uint column) {
#if B_HALO
    return window_element(t.column / TILE_N, column);
#else
    return t.column + column;
#endif
}

#endif
