/* A convolution's weight gradient: rows are filters, columns run over a window, k over the output pixels, and
 * batches are groups. */
#include "gpu/window.cl"

INLINE pixel window_pixel(uint k) {
    return pixel_at(k, OUT_H, OUT_W);
}

#if B_PATCHED
#define WINDOWS DEPTH
#define FLIPPED 0
#include "gpu/patch.cl"
#endif

INLINE place locate_a(uint group, uint filter, uint k) {
    return place_at((k * GROUPS + group) * FILTERS + filter,
                    WITHIN(filter, FILTERS, TILE_M) & WITHIN(k, DEPTH, TILE_K));
}

INLINE place locate_b(uint group, uint column, uint k) {
    return locate_in_window(group, window_pixel(k), column,
                            WITHIN(column, COLUMNS, TILE_N) & WITHIN(k, DEPTH, TILE_K));
}

INLINE uint depth_of(uint group) {
    return DEPTH;
}

INLINE void deliver(PARAMS, uint part, uint group, uint filter, uint column, results value) {
    epilogue(ARGS, part, group * FILTERS + filter, column, value);
}

#include "gpu/gemm.cl"
