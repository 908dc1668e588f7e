/* The statistics of each column of a tile, for the batch norm that follows a convolution. Three rows are
 * stored for each tile: the column's mean, the sum of its squared distances from that mean, and the number of
 * its values. The last tile may have fewer than the others. device/opencl/gpu/norms.c combines the tiles.
 *
 * KEEPS_MOMENTS   whether they are wanted
 * tile_moments    where they go */
#ifndef GPU_MOMENTS_CL
#define GPU_MOMENTS_CL

/* Distances are from the tile's first row, so that a large mean cancels before any square is taken. */
typedef struct {
    results origin, sum, squares;
} moments;

INLINE void add_to_moments(moments *m, results value) {
    results distance = value - m->origin;
    m->sum += distance;
    m->squares = fma(distance, distance, m->squares);
}

#if KEEPS_MOMENTS
/* The work-items of the first row add up what all rows of work-items have put in local memory. */
GPU_INLINE void store_moments(PARAMS, __local const results *shares, tile t, results origin) {
    uint column = t.column + t.item * RESULT_WIDTH;
    if (t.item >= ROW_CHUNKS || !INSIDE(column, COLUMNS, TILE_N)) return;
    results sum = 0.0f, squares = 0.0f;
    GPU_UNROLL for (uint row = 0; row < GROUP_SIZE / ROW_CHUNKS; row++) {
        sum += shares[row * ROW_CHUNKS + t.item];
        squares += shares[GROUP_SIZE + row * ROW_CHUNKS + t.item];
    }
    float count = ROWS_GRAIN % TILE_M == 0 ? TILE_M : min(ROWS - t.row, (uint)TILE_M);
    results shift = sum * (1.0f / count), centred = squares - sum * shift;
    __global float *first = tile_moments + (t.row / TILE_M * 3 * BATCHES + t.batch) * COLUMNS + column;
    *(__global results *)first = origin + shift;
    *(__global results *)(first + BATCHES * COLUMNS) = centred < 0.0f ? (results)0.0f : centred;
    *(__global results *)(first + 2 * BATCHES * COLUMNS) = count;
}
#endif

#endif
