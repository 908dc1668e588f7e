/* The GEMMs of experts. A batch is one run of slots from gpu/expert_runs.cl.
 *
 * OUTER     0: the slots are rows, at most ROWS in a run, and b is its expert's weights
 *           1: k runs over the slots, and a run is all of one expert's
 * EXPERTS   how many there are
 * and all that gpu/matmul.cl takes */
#include "gpu/terms.cl"

INLINE uint first_slot(PARAMS, uint run) {
    return starts[run];
}

INLINE uint slots_of(PARAMS, uint run) {
    return starts[run + 1] - starts[run];
}

#if OUTER
INLINE place locate_a(PARAMS, uint batch, uint row, uint k) {
    return place_at(row * A_INDEX_STRIDE + (first_slot(ARGS, batch) + k) * A_K_STRIDE,
                    INSIDE(row, ROWS, TILE_M) && k < slots_of(ARGS, batch));
}

INLINE place locate_b(PARAMS, uint batch, uint column, uint k) {
    return place_at(column * B_INDEX_STRIDE + (first_slot(ARGS, batch) + k) * B_K_STRIDE,
                    INSIDE(column, COLUMNS, TILE_N) && k < slots_of(ARGS, batch));
}

INLINE uint depth_of(PARAMS, uint batch) {
    return slots_of(ARGS, batch);
}

INLINE result_place locate_result(PARAMS, uint batch, uint row, uint column) {
    return result_at(batch * ROWS + row, column, true);
}
#else
INLINE uint expert_of(PARAMS, uint run) {
    return run - first_slot(ARGS, run) / ROWS;
}

INLINE place locate_a(PARAMS, uint batch, uint row, uint k) {
    return place_at((first_slot(ARGS, batch) + row) * A_INDEX_STRIDE + k * A_K_STRIDE,
                    row < slots_of(ARGS, batch) && INSIDE(k, DEPTH, TILE_K));
}

INLINE place locate_b(PARAMS, uint run, uint column, uint k) {
    const uint batch = min(expert_of(ARGS, run), (uint)EXPERTS - 1);
    return place_at(B_BATCH_OFFSET + column * B_INDEX_STRIDE + k * B_K_STRIDE,
                    INSIDE(column, COLUMNS, TILE_N) && INSIDE(k, DEPTH, TILE_K));
}

INLINE uint depth_of(PARAMS, uint batch) {
    return slots_of(ARGS, batch) > 0 && expert_of(ARGS, batch) < EXPERTS ? DEPTH : 0;
}

INLINE result_place locate_result(PARAMS, uint batch, uint row, uint column) {
    return result_at(first_slot(ARGS, batch) + row, column, row < slots_of(ARGS, batch));
}
#endif

#include "gpu/gemm.cl"
