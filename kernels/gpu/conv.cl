/* Convolution: rows are output pixels, columns are filters, k runs over a window, and batches are groups. */
#include "gpu/window.cl"

/* With POOLED, four rows in a run are the pixels of one 2 x 2 pooling window. */
INLINE pixel window_pixel(uint row) {
    if (!POOLED) return pixel_at(row, OUT_H, OUT_W);
    pixel pooled = pixel_at(row / 4, MAX(OUT_H / 2, 1), MAX(OUT_W / 2, 1));
    pixel result = {pooled.image, pooled.y * 2 + row / 2 % 2, pooled.x * 2 + row % 2};
    return result;
}

#if A_PATCHED
#define WINDOWS ROWS
#define FLIPPED 0
#include "gpu/patch.cl"
#endif

INLINE place locate_a(uint group, uint row, uint k) {
    return locate_in_window(group, window_pixel(row), k,
                            WITHIN(row, ROWS, TILE_M) & WITHIN(k, DEPTH, TILE_K));
}

INLINE place locate_b(uint group, uint filter, uint k) {
    return place_at((group * FILTERS + filter) * DEPTH + k,
                    WITHIN(filter, FILTERS, TILE_N) & WITHIN(k, DEPTH, TILE_K));
}

INLINE uint depth_of(uint group) {
    return DEPTH;
}

INLINE void deliver(PARAMS, uint part, uint group, uint row, uint filter, results value) {
    epilogue(ARGS, part, row, group * FILTERS + filter, value);
}

#include "gpu/gemm.cl"
