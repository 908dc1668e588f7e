/* Maps of which one operand is contiguous along the rows, while the results are along the columns. A
 * work-group reads a TILE x TILE piece of it one way and computes it the other way. `load` takes (batch,
 * column, row), and `compute` takes (batch, row, column) and that operand's value.
 *
 * ROWS, COLUMNS   the sizes of one batch
 * TYPE, WIDTH     that operand's type in a register, and the elements of a vector
 * STREAMS         whether results are stored past the caches */

typedef struct {
    idx batch, top, left;
} place;

INLINE place place_of(PARAMS, const idx tile) {
    const idx across = CEIL_DIV(COLUMNS, TILE), down = CEIL_DIV(ROWS, TILE);
#if FAMILY_CPU /* a worker's next tile then lies in the pages that it has just read */
    const place at = {tile / across / down, tile % down * TILE, tile / down % across * TILE};
#else
    const place at = {tile / across / down, tile / across % down * TILE, tile % across * TILE};
#endif
    return at;
}

#if FAMILY_CPU
typedef VECTOR(TYPE, WIDTH) line;

/* A tile's rows are too short for the processor to notice that they stream. Asking for the next tile while
 * this one is written also keeps both directions of the memory bus busy. */
#define LINES_AHEAD 8

/* Each pass of sorting into even and odd elements moves one bit of the index from the lanes to the lines. */
INLINE void transpose_block(line *block) {
    UNROLL for (int pass = 1; pass < WIDTH; pass *= 2) {
        line sorted[WIDTH];
        UNROLL for (int i = 0; i < WIDTH / 2; i++) {
            sorted[i] = (line)(block[2 * i].even, block[2 * i + 1].even);
            sorted[WIDTH / 2 + i] = (line)(block[2 * i].odd, block[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < WIDTH; i++) block[i] = sorted[i];
    }
}

/* The tile passes through a buffer, since rows a power of two apart would evict each other from the cache. */
INLINE void compute_tile(PARAMS, const place at, const place next) {
    const idx batch = at.batch, top = at.top, left = at.left;
    line tile[TILE][TILE / WIDTH + 1];
    const int rows = min((idx)TILE, ROWS - top), columns = min((idx)TILE, COLUMNS - left);
    const int whole_rows = rows / WIDTH * WIDTH, whole_columns = columns / WIDTH * WIDTH;
    for (int column = 0; column < whole_columns; column += WIDTH) {
        for (int row = 0; row < whole_rows; row += WIDTH) {
            line block[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) block[i] = load(ARGS, batch, left + column + i, top + row);
            transpose_block(block);
            UNROLL for (int i = 0; i < WIDTH; i++) tile[row + i][column / WIDTH] = block[i];
        }
    }
    for (int row = 0; row < rows; row++) {
        int column = 0;
        for (; row < whole_rows && column < whole_columns; column += WIDTH) {
            if (column % LINE_FLOATS == 0) {
                const int line = row % LINE_FLOATS;
                prefetch_operand(ARGS, next.batch, next.left + column + line, next.top + row - line);
                if (!STREAMS) prefetch_result(ARGS, batch, top + row + LINES_AHEAD, left + column);
            }
            compute(ARGS, batch, top + row, left + column, tile[row][column / WIDTH]);
        }
        for (; column < columns; column++)
            compute_one(ARGS, batch, top + row, left + column,
                        load_one(ARGS, batch, left + column, top + row));
    }
}
#endif

KERNEL {
    BIND_ARGS;
#if FAMILY_CPU
    FOR_EACH_ITEM(tile)
    compute_tile(ARGS, place_of(ARGS, tile), place_of(ARGS, min(tile + 1, ITEM_COUNT - 1)));
    if (STREAMS) END_STREAMS;
#else
    const place at = place_of(ARGS, GROUP_ID);
    const idx batch = at.batch, top = at.top, left = at.left;
    __local TYPE tile[TILE][TILE + 1]; /* the odd length spreads a column over all banks */
    UNROLL for (int first = 0; first < TILE * TILE; first += GROUP_SIZE) {
        const int column = (first + (int)get_local_id(0)) / TILE, row = (first + (int)get_local_id(0)) % TILE;
        if (top + row < ROWS && left + column < COLUMNS)
            tile[column][row] = load_one(ARGS, batch, left + column, top + row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int first = 0; first < TILE * TILE; first += GROUP_SIZE) {
        const int row = (first + (int)get_local_id(0)) / TILE, column = (first + (int)get_local_id(0)) % TILE;
        if (top + row < ROWS && left + column < COLUMNS)
            compute_one(ARGS, batch, top + row, left + column, tile[column][row]);
    }
#endif
}
