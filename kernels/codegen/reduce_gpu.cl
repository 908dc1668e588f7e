/* Reductions on a GPU: WORKERS work-items share a result, each taking every WORKERS-th term of the group's
 * split, and merge as a tree in local memory. device/opencl/codegen/reduce.c explains the coordinates.
 *
 * OUTER, STEPS, INNER   their extents
 * WIDTH, ALONG_LANES    the elements of a vector, and whether they are terms of one result
 * WORKERS, BATCH        the work-items that share a result, and the terms that each loads at once
 * IN_SPLITS, SPLITS     whether several groups share a result, and how many; they meet in partial_memory
 * OF_STATES             the terms are the states in tile_memory; see tile_states.cl */

#define MERGED(name) TOTAL(name)
#define STATES_AT_ONCE (NVIDIA_SM ? 4 : 1)
#include "codegen/merge_states.cl"
#include "codegen/subgroup.cl"

#define VECTORS (INNER / WIDTH)
#define RESULTS_PER_GROUP (GROUP_SIZE / WORKERS)
#if ALONG_LANES
#define RESULTS OUTER
#define TERMS (STEPS * VECTORS)
#define PLACE(term) result, (idx)((uidx)(term) / VECTORS), (idx)((uidx)(term) % VECTORS * WIDTH)
#define WORKER_STRIDE 1
#else
#define RESULTS (OUTER * VECTORS)
#define TERMS STEPS
#define PLACE(term) result / VECTORS, term, result % VECTORS *WIDTH
#define WORKER_STRIDE RESULTS_PER_GROUP
#endif

#if OF_STATES
INLINE TOTAL(state) reduce_terms(PARAMS, const idx result, const idx split, const int worker) {
    const idx share = CEIL_DIV(TERMS, SPLITS);
    return merge_states((__global const TOTAL(state) *)tile_memory + result, RESULTS, split * share + worker,
                        min((split + 1) * share, TERMS), WORKERS);
}
#else
INLINE TOTAL(state) reduce_terms(PARAMS, const idx result, const idx split, const int worker) {
    const idx share = CEIL_DIV(CEIL_DIV(TERMS, SPLITS), WORKERS) * WORKERS,
              end = min((split + 1) * share, TERMS);
    WIDE(state) lanes = {0};
    for (idx at = split * share + worker; at < end; at += BLOCK * WORKERS) {
        const int count = min(CEIL_DIV(end - at, WORKERS), (idx)BLOCK);
        WIDE(state) block;
        WIDE(start)(ARGS, PLACE(at), &block);
        int i = 1;
        for (; i + BATCH <= count; i += BATCH) {
            UNROLL for (int j = 0; j < BATCH; j++) WIDE(add)(ARGS, PLACE(at + (i + j) * WORKERS), &block);
        }
#if NVIDIA_SM
#pragma unroll 2
#endif
        for (; i < count; i++) WIDE(add)(ARGS, PLACE(at + i * WORKERS), &block);
        WIDE(close)(&block, count);
        WIDE(merge)(&lanes, block);
    }
#if ALONG_LANES
    state1 total = lane_of(&lanes, 0);
    UNROLL for (int lane = 1; lane < WIDTH; lane++) merge1(&total, lane_of(&lanes, lane));
    return total;
#else
    return lanes;
#endif
}
#endif

/* The last steps along a row stay within a sub-group, which needs no barrier where the device has shuffles.
 */
#if ALONG_LANES && (defined(SUBGROUPS_PTX) || defined(SUBGROUPS_INTEL))
#define SHUFFLED_WORKERS SUBGROUP_SIZE
#else
#define SHUFFLED_WORKERS 1
#endif

INLINE TOTAL(state) state_of_lane(TOTAL(state) own, const int lane) {
    union {
        TOTAL(state) state;
        uint words[sizeof(TOTAL(state)) / sizeof(uint)];
    } moved = {own};
    UNROLL for (int i = 0; i < sizeof moved / sizeof(uint); i++) moved.words[i] =
        subgroup_shuffle(0, moved.words[i], lane);
    return moved.state;
}

/* Worker 0 ends up with the total. */
INLINE void merge_workers(PARAMS, __local TOTAL(state) * shared, const int worker, TOTAL(state) * total) {
    const int id = get_local_id(0);
    int apart = WORKERS / 2;
    for (; apart >= SHUFFLED_WORKERS; apart /= 2) {
        if (worker >= apart && worker < 2 * apart) shared[id] = *total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (worker < apart) TOTAL(merge)(total, shared[id + apart * WORKER_STRIDE]);
    }
    for (; SHUFFLED_WORKERS > 1 && apart > 0; apart /= 2) {
        const TOTAL(state) other = state_of_lane(*total, SUBGROUP_LANE ^ apart);
        if (worker < apart) TOTAL(merge)(total, other);
    }
}

INLINE void finish_result(PARAMS, const idx result, const TOTAL(state) total) {
#if ALONG_LANES
    finish(ARGS, result, 0, total);
#else
    finish(ARGS, result / VECTORS, result % VECTORS * WIDTH, total);
#endif
}

#if IN_SPLITS
#define PARTIAL(split) ((__global TOTAL(state) *)partial_memory)[(split)*RESULTS + result]

INLINE TOTAL(state) merge_splits(PARAMS, const idx result, const int worker) {
    return merge_states(&PARTIAL(0), RESULTS, worker, SPLITS, WORKERS);
}
#endif

KERNEL {
    BIND_ARGS;
    __local TOTAL(state) shared[GROUP_SIZE];
    const int id = get_local_id(0), worker = id / WORKER_STRIDE % WORKERS;
    const idx pieces = CEIL_DIV(RESULTS, RESULTS_PER_GROUP), piece = (idx)GROUP_ID % pieces;
    const idx split = (idx)GROUP_ID / pieces;
    const idx result = piece * RESULTS_PER_GROUP + (ALONG_LANES ? id / WORKERS : id % RESULTS_PER_GROUP);
    const bool active = result < RESULTS, leads = active && worker == 0;
    TOTAL(state) total = {0};

#if !IN_SPLITS
    if (active) total = reduce_terms(ARGS, result, split, worker);
    merge_workers(ARGS, shared, worker, &total);
    if (leads) finish_result(ARGS, result, total);
#elif NVIDIA_SM
    __local int arrived;
    if (active) total = reduce_terms(ARGS, result, split, worker);
    merge_workers(ARGS, shared, worker, &total);
    if (leads) PARTIAL(split) = total;
    if (!is_last_to_arrive(&arrivals[piece], SPLITS, &arrived)) return;
    if (active) total = merge_splits(ARGS, result, worker);
    merge_workers(ARGS, shared, worker, &total);
    if (leads) finish_result(ARGS, result, total);
#else
    if (active)
        total = phase == 0 ? reduce_terms(ARGS, result, split, worker) : merge_splits(ARGS, result, worker);
    merge_workers(ARGS, shared, worker, &total);
    if (leads && phase == 0) PARTIAL(split) = total;
    if (leads && phase == 1) finish_result(ARGS, result, total);
#endif
}
