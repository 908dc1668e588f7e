/* The product of strided matrices. The host defines A_BATCH_OFFSET and B_BATCH_OFFSET in terms of `batch`. */
#include "gpu/product.cl"

INLINE place locate_a(uint batch, uint row, uint k) {
    return place_at(A_BATCH_OFFSET + row * A_INDEX_STRIDE + k * A_K_STRIDE,
                    WITHIN(row, ROWS, TILE_M) && WITHIN(k, DEPTH, TILE_K));
}

INLINE place locate_b(uint batch, uint column, uint k) {
    return place_at(B_BATCH_OFFSET + column * B_INDEX_STRIDE + k * B_K_STRIDE,
                    WITHIN(column, COLUMNS, TILE_N) && WITHIN(k, DEPTH, TILE_K));
}

INLINE uint depth_of(uint batch) {
    return DEPTH;
}

INLINE void deliver(PARAMS, uint part, uint batch, uint row, uint column, results value) {
    epilogue(ARGS, part, batch * ROWS + row, column, value);
}

#include "gpu/gemm.cl"
