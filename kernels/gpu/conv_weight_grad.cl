/* A convolution's weight gradient: rows are filters, columns run over a window, k over the output pixels, and
 * batches are groups.
 *
 * It takes the macros of gpu/window.cl and gpu/gemm.cl. */
#include "gpu/window.cl"

#define window_pixel(k) pixel_at(k, OUT_H, OUT_W)

#if B_HALO
#define FLIPPED 0
#include "gpu/halo.cl"
#endif

INLINE place locate_a(PARAMS, uint group, uint filter, uint k) {
    return place_at((k * GROUPS + group) * FILTERS + filter,
                    WITHIN(filter, FILTERS, TILE_M) & INSIDE(k, DEPTH, TILE_K));
}

INLINE place locate_b(PARAMS, uint group, uint column, uint k) {
    return locate_in_window(ARGS, group, window_pixel(k), column,
                            INSIDE(column, COLUMNS, TILE_N) & INSIDE(k, DEPTH, TILE_K));
}

INLINE uint depth_of(PARAMS, uint group) {
    return DEPTH;
}

#ifdef PACKS
#include "gpu/pack.cl"
#else
INLINE result_place locate_result(PARAMS, uint group, uint filter, uint column) {
    return result_at(group * FILTERS + filter, column, true);
}

#include "gpu/gemm.cl"
#endif
