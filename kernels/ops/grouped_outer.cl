/* The sums of a [slots, M] transposed times b [slots, N] over each expert's tiles. An item has ROWS by WIDTH
 * results, and WIDTH divides N.
 *
 * TILE, TILES   the slots of a tile, and the number of tiles */
#include "ops/expert_tiles.cl"

typedef VECTOR(float, WIDTH) lanes;

KERNEL {
    BIND_ARGS;
    const idx across = N / WIDTH, down = CEIL_DIV(M, ROWS);
    FOR_EACH_ITEM(item) {
        idx column = item % across * WIDTH, row = item / across % down * ROWS, expert = item / across / down;
        lanes sums[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) sums[r] = 0;
        for (idx slot = first_tile(ARGS, expert) * TILE, end = first_tile(ARGS, expert + 1) * TILE;
             slot < end; slot++) {
            lanes values = LOAD_GLOBAL(float, WIDTH, b + slot * N + column);
            UNROLL for (int r = 0; r < ROWS; r++) sums[r] =
                fma((lanes)a[slot * M + min(row + r, (idx)M - 1)], values, sums[r]);
        }
        UNROLL for (int r = 0; r < ROWS; r++) {
            if (row + r < M)
                STORE_GLOBAL(float, WIDTH, sums[r], result + (expert * M + row + r) * N + column);
        }
    }
}
