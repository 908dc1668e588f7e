/* Convolution: rows are output pixels, columns are filters, k runs over a window, and batches are groups.
 *
 * It takes the macros of gpu/window.cl and gpu/gemm.cl. */
#include "gpu/window.cl"

#define PHASES 1

/* With POOLED, four rows in a run are the pixels of one 2 x 2 pooling window. */
INLINE pixel pixel_of_row(uint row, uint height, uint width) {
    if (!POOLED) return pixel_at(row, height, width);
    pixel pooled = pixel_at(row / 4, MAX(height / 2, 1), MAX(width / 2, 1));
    pixel result = {pooled.image, pooled.y * 2 + row / 2 % 2, pooled.x * 2 + row % 2};
    return result;
}

#define window_pixel(row) pixel_of_row(row, OUT_H, OUT_W)

#if A_HALO
#define FLIPPED 0
#include "gpu/halo.cl"
#endif

INLINE place locate_a(PARAMS, uint group, uint row, uint k) {
    return locate_in_window(ARGS, group, window_pixel(row), k,
                            INSIDE(row, ROWS, TILE_M) & INSIDE(k, DEPTH, TILE_K));
}

INLINE place locate_b(PARAMS, uint group, uint filter, uint k) {
    return place_at((group * FILTERS + filter) * DEPTH + k,
                    WITHIN(filter, FILTERS, TILE_N) & INSIDE(k, DEPTH, TILE_K));
}

INLINE uint depth_of(PARAMS, uint group) {
    return DEPTH;
}

#ifdef PACKS
#include "gpu/pack.cl"
#else
INLINE result_place locate_result(PARAMS, uint group, uint row, uint filter) {
    return result_at(row, group * FILTERS + filter, true);
}

#include "gpu/gemm.cl"
#endif
