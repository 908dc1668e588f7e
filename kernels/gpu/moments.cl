/* The mean and the deviation of each column of a tile, for the batch norm that follows a convolution. They
 * are stored as the two numbers mean - deviation and mean + deviation, which have the same mean and variance
 * as the column. Tiles are full, so the statistics of those numbers are the statistics of the whole result.
 */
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

/* The work-items of the first row add up what all rows of work-items have put in local memory. */
GPU_INLINE void store_moments(__global float *samples, __local const results *shares, tile t,
                              results origin) {
    uint column = t.column + t.item * RESULT_WIDTH;
    if (t.item >= ROW_CHUNKS || !WITHIN(column, COLUMNS, TILE_N)) return;
    results sum = 0.0f, squares = 0.0f;
    GPU_UNROLL for (uint row = 0; row < GROUP_SIZE / ROW_CHUNKS; row++) {
        sum += shares[row * ROW_CHUNKS + t.item];
        squares += shares[GROUP_SIZE + row * ROW_CHUNKS + t.item];
    }
    results shift = sum * (1.0f / TILE_M), variance = squares * (1.0f / TILE_M) - shift * shift;
    results deviation = sqrt(variance < 0.0f ? (results)0.0f : variance);
    __global float *first = samples + (t.row / TILE_M * 2 * BATCHES + t.batch) * COLUMNS + column;
    *(__global results *)first = origin + (shift - deviation);
    *(__global results *)(first + BATCHES * COLUMNS) = origin + (shift + deviation);
}

#endif
