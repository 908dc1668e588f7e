/* The GEMM of strided matrices. The host defines A_BATCH_OFFSET and B_BATCH_OFFSET in terms of `batch`.
 *
 * A_INDEX_STRIDE, A_K_STRIDE   the strides of a, along its rows and along k; likewise B_
 * and all that gpu/gemm.cl takes */
#include "gpu/terms.cl"

INLINE place locate_a(PARAMS, uint batch, uint row, uint k) {
    return place_at(A_BATCH_OFFSET + row * A_INDEX_STRIDE + k * A_K_STRIDE,
                    INSIDE(row, ROWS, TILE_M) && INSIDE(k, DEPTH, TILE_K));
}

INLINE place locate_b(PARAMS, uint batch, uint column, uint k) {
    return place_at(B_BATCH_OFFSET + column * B_INDEX_STRIDE + k * B_K_STRIDE,
                    INSIDE(column, COLUMNS, TILE_N) && INSIDE(k, DEPTH, TILE_K));
}

INLINE uint depth_of(PARAMS, uint batch) {
    return DEPTH;
}

#ifdef PACKS
#include "gpu/pack.cl"
#else
INLINE result_place locate_result(PARAMS, uint batch, uint row, uint column) {
    return result_at(batch * ROWS + row, column, true);
}

#include "gpu/gemm.cl"
#endif
