/* The kernel for the GEMM that terms.cl describes. A work-group sums one range of k for one tile of the
 * result. The sums leave through local memory, in slabs, so that neighbouring work-items deliver neighbouring
 * results whichever engine made them.
 *
 * The problem:
 *   BATCHES, ROWS, COLUMNS, DEPTH   its sizes; one that follows the batch size is an argument
 *   ROWS_GRAIN, ...                 what each of the last three is always a multiple of
 *   TENSOR_CORES, NARROW              the arithmetic: fp32, TF32 or 16 bits
 *   OF_BYTES                        each 16 bits are two bytes, and the sums are the bits of ints
 *   HALF                            whether 16 bits are fp16, or else bf16
 *   A_BYTES, B_BYTES                of an operand's element in memory
 *   A_ALONG_K, B_ALONG_K            whether its neighbours in memory lie along k
 *   A_WIDTH, B_WIDTH                the elements that one access fetches
 *   RESULT_WIDTH                    the same for the results
 *   POOLED, KEEPS_TAPS              it delivers the maxima of four rows, and stores which row each came from
 *   REDUCES                         the epilogue has reductions; see codegen/tile_states.cl
 *
 * The tiling:
 *   TILE_M, TILE_N, TILE_K          a work-group's rows and columns, and the depth of one step
 *   WARPS_M, WARPS_N, WARPS_K       the warp layout, or in fp32 that of the work-items; WARPS_K is sliced-K
 *   STAGES                          the steps that are in local memory at once
 *   SPLITS                          split-K: the ranges of k that different groups sum
 *   ONE_PLANE                       there is one batch and one split
 *   SLAB_ROWS                       the rows that leave at once
 *   A_HALO, B_HALO                  see halo.cl
 *   WGMMA_N                         defined for the engine of wgmma_engine.cl
 *   SUBGROUP_WIDTH                  defined for that of subgroup_engine.cl
 *   RESIDENT_GROUPS                 how many of its groups must fit a compute unit at once
 *   PERSISTENT_GROUPS               if not 0, so many groups take all tiles in turn
 *   SUMMED                          see operand_sums.cl
 *   PACKED                          see pack.cl
 *   BYPASS_L1                       copies skip the L1 cache
 *   ON_CPU                          the device is a CPU, which runs this only for tests */
#ifndef GPU_GEMM_CL
#define GPU_GEMM_CL

#include "gpu/tiles.cl"

#if OF_BYTES
#define FROM_BITS(value) AS(int, RESULT_WIDTH, value)
#define TO_BITS(value) AS(float, RESULT_WIDTH, value)
#else
#define FROM_BITS(value) (value)
#define TO_BITS(value) (value)
#endif

INLINE void deliver(PARAMS, uint split, uint batch, uint row, uint column, results value, tile_state *state) {
    result_place at = locate_result(ARGS, batch, row, column);
    if (at.exists) epilogue(ARGS, split, at.row, at.column, FROM_BITS(value), state);
}

#ifdef WGMMA_N
#include "gpu/wgmma_engine.cl"
#elif TENSOR_CORES
#include "gpu/mma_engine.cl"
#elif defined(SUBGROUP_WIDTH)
#include "gpu/subgroup_engine.cl"
#else
#include "gpu/fma_engine.cl"
#endif

#define SLAB_BYTES (WARPS_K * SLAB_ROWS * SLAB_PITCH * 4)
#define ROW_CHUNKS (TILE_N / RESULT_WIDTH)

#include "codegen/tile_states.cl"

INLINE results slab_results(__local const float *slab, uint row, uint column) {
    __local const float *first = slab + row * SLAB_PITCH + column;
    results sum = *(__local const results *)first;
    UNROLL for (int slice = 1; slice < WARPS_K; slice++) {
        sum = TO_BITS(FROM_BITS(sum) +
                      FROM_BITS(*(__local const results *)(first + slice * SLAB_ROWS * SLAB_PITCH)));
    }
    return sum;
}

#if POOLED
#define ROWS_PER_RESULT 4

/* The first largest of four rows, or their first NaN. */
INLINE void deliver_rows(PARAMS, __local const float *slab, uint split, tile t, uint first_row, uint row,
                         uint column, tile_state *state) {
    results best = slab_results(slab, row, column);
    VECTOR(int, RESULT_WIDTH) winner = 0;
    UNROLL for (int tap = 1; tap < 4; tap++) {
        results value = slab_results(slab, row + tap, column);
        VECTOR(int, RESULT_WIDTH) wins = !(value <= best) & (best == best);
        best = select(best, value, wins);
        winner = select(winner, (VECTOR(int, RESULT_WIDTH))tap, wins);
    }
    deliver(ARGS, split, t.batch, (first_row + row) / 4, t.column + column, best, state);
#if KEEPS_TAPS
    uint at = ((first_row + row) / 4 * BATCHES + t.batch) * COLUMNS + t.column + column;
    *(__global VECTOR(uchar, RESULT_WIDTH) *)(winning_taps + at) = CONVERT(uchar, RESULT_WIDTH, winner);
#endif
}
#else
#define ROWS_PER_RESULT 1

INLINE void deliver_rows(PARAMS, __local const float *slab, uint split, tile t, uint first_row, uint row,
                         uint column, tile_state *state) {
    results value = slab_results(slab, row, column);
    deliver(ARGS, split, t.batch, first_row + row, result_column(t, column), value, state);
}
#endif

GPU_INLINE void deliver_slab(PARAMS, __local const float *slab, uint split, tile t, uint first_row,
                             tile_state *state) {
    const uint rows_at_once = GROUP_SIZE / ROW_CHUNKS * ROWS_PER_RESULT;
    uint item = t.item, column = item % ROW_CHUNKS * RESULT_WIDTH;
    bool takes_part = WITHIN(item, GROUP_SIZE - GROUP_SIZE % ROW_CHUNKS, GROUP_SIZE) &&
                      INSIDE(result_column(t, column), COLUMNS, TILE_N);
    const uint turns = CEIL_DIV(SLAB_ROWS, rows_at_once), own_row = item / ROW_CHUNKS * ROWS_PER_RESULT;
    if (!takes_part) return;
    /* With no test for each row, an epilogue's loads for several rows can be under way at once. */
    const bool is_whole = INSIDE(first_row + SLAB_ROWS - 1, ROWS, TILE_M);
    const uint whole_turns = is_whole ? SLAB_ROWS / rows_at_once : 0;
    if (is_whole) {
        GPU_UNROLL_BY_8 for (uint turn = 0; turn < SLAB_ROWS / rows_at_once; turn++)
            deliver_rows(ARGS, slab, split, t, first_row, own_row + turn * rows_at_once, column, state);
    }
    NO_UNROLL for (uint turn = whole_turns; turn < turns; turn++) {
        uint row = own_row + turn * rows_at_once;
        if (WITHIN(row, SLAB_ROWS, rows_at_once) && INSIDE(first_row + row, ROWS, TILE_M))
            deliver_rows(ARGS, slab, split, t, first_row, row, column, state);
    }
}

#define ACROSS CEIL_DIV(COLUMNS, TILE_N)
#define DOWN CEIL_DIV(ROWS, TILE_M)

/* Tiles that run together share their rows of a. A plane is one split of one batch. */
INLINE tile tile_at(PARAMS, uint index) {
    const uint across = ACROSS, down = DOWN, plane = ONE_PLANE ? 0 : index / across / down;
    tile t = {plane % BATCHES, (index / across - plane * down) * TILE_M, index % across * TILE_N};
    t.split = plane / BATCHES % SPLITS;
    uint all_steps = CEIL_DIV(depth_of(ARGS, t.batch), TILE_K), share = all_steps / SPLITS,
         extra = all_steps % SPLITS;
    t.first_step = t.split * share + min(t.split, extra);
    t.steps = share + (t.split < extra);
    t.item = get_local_id(0);
    return t;
}

INLINE void deliver_tile(PARAMS, tile t, const sums *s, __local float *memory, tile_state *state) {
    GPU_UNROLL for (uint slab = 0; slab < TILE_M / SLAB_ROWS; slab++) {
        if (slab > 0 || !PERSISTENT_GROUPS) barrier(CLK_LOCAL_MEM_FENCE);
        spill_slab(s, slab, memory);
        barrier(CLK_LOCAL_MEM_FENCE);
        deliver_slab(ARGS, memory, t.split, t, t.row + slab * SLAB_ROWS, state);
    }
}

/* A persistent group starts to fetch its next tile before it delivers this one, so its slabs lie behind the
 * stages that are then being filled. */
#if PERSISTENT_GROUPS
#define SLAB_START (MAX(STAGES - 1, 1) * STAGE_BYTES)
#else
#define SLAB_START 0
#endif

#ifdef SUBGROUP_WIDTH
WITH_FIXED_SUBGROUPS
#endif
KERNEL {
    BIND_ARGS;
    __local float4 aligned_memory[MAX(MAX(ENGINE_BYTES, SLAB_START + SLAB_BYTES), STATE_BYTES + 15) / 16];
    __local float *memory = (__local float *)aligned_memory;
    const tile t = tile_at(ARGS, GROUP_ID);
    tile_state state = {0};
    sums s;
#if PERSISTENT_GROUPS
    /* Their number is a multiple of ACROSS, so a group keeps its columns, and its reductions go on. */
    tile own = t, next = t;
    begin_tile(ARGS, t, memory);
    do {
        multiply_tile(ARGS, own, memory, &s);
        next.row += PERSISTENT_GROUPS / ACROSS * TILE_M;
        next.steps = next.row < ROWS ? t.steps : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        begin_tile(ARGS, next, memory);
        deliver_tile(ARGS, own, &s, memory + SLAB_START / 4, &state);
        own.row = next.row;
    } while (own.row < ROWS);
#else
    multiply_tile(ARGS, t, memory, &s);
    deliver_tile(ARGS, t, &s, memory, &state);
#endif
#ifdef SUMMED
    store_operand_sums(ARGS, t, &s.of_operand, memory);
#endif
#if REDUCES
    /* The phases of a data gradient share their channels. */
    const uint column = t.column + t.item % ROW_CHUNKS * RESULT_WIDTH;
    const uint vector =
        column < COLUMNS ? (t.batch / PHASES * COLUMNS + column) / RESULT_WIDTH : STATE_VECTORS;
    end_reductions(ARGS, memory, state, t.batch % PHASES * DOWN + t.row / TILE_M,
                   t.batch / PHASES * ACROSS + t.column / TILE_N, vector);
#endif
}

#endif
