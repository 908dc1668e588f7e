/* Multiplies tiles with Hopper's wgmma, in TF32 or bf16 with fp32 sums. One operand is HELD in registers, to
 * which warps load it from any layout, so that is the one that may come from a halo tile. The tensor cores
 * read the other, SHARED, straight from local memory. Each warp sums BLOCKS blocks of 16 x WGMMA_N.
 *
 * Products run in the background. Meanwhile a warp loads its next blocks and does a share of the fetching for
 * STAGES - 1 steps ahead. One product is under way even at the barriers, so the tensor cores never run dry.
 */
#ifndef GPU_WGMMA_ENGINE_CL
#define GPU_WGMMA_ENGINE_CL

#define HELD (1 - SHARED)
#define HELD_WARPS (B_HALO ? WARPS_N : WARPS_M)
#define BLOCKS (OF(HELD, EXTENT) / BLOCK / HELD_WARPS)
#define BLOCKS_K (TILE_K / BLOCK_K)

#include "gpu/pieces.cl"

#include "gpu/cores.cl"
#ifdef WRAPS_PTX
#include "gpu/wgmma.cl"

INLINE void start_product(uint4 block, __local const uchar *cores, sum_type *sums) {
    START_PRODUCT(WGMMA_N, CORE_ACROSS_K, block, describe_cores(cores, CORE_K_STRIDE, CORE_N_STRIDE), sums);
}
#else
#include "gpu/wgmma_twin.cl"
#endif

#include "gpu/operand_sums.cl"

#define STAGE_BYTES (CORES_BYTES + PIECE(HELD))
#define ENGINE_BYTES (STAGES * STAGE_BYTES)

typedef struct {
    sum_type blocks[BLOCKS][WGMMA_N / 2];
    partial_sums of_operand;
} sums;

/* The warp's first index on each side. */
INLINE uint first_held(void) {
    return get_local_id(0) / 32 % HELD_WARPS * BLOCK;
}

INLINE uint first_shared(void) {
    return OF(SHARED, EXTENT) == WGMMA_N ? 0 : get_local_id(0) / 32 / HELD_WARPS * WGMMA_N;
}

/* Copies start in the first half of a step, so that two stages are enough to hide their latency. */
#define COPYING_SHARES MAX(BLOCKS_K / 2, 1)
#define ROUND_START(round) ((round) * (BLOCKS_K - 1) / ROUNDS)

/* The part of a step's fetching that goes with product number `share`. */
GPU_INLINE void fetch_share(PARAMS, tile t, uint step, __local uchar *stage, int share, staged *held) {
    if (step >= t.steps) return;
    UNROLL for (int round = 0; round <= ROUNDS; round++) {
        if (!STAGED || share != ROUND_START(round)) continue;
        if (round > 0) store_round(t.item, round - 1, held, stage);
        if (round < ROUNDS) load_round(ARGS, t, step, round, held);
    }
    if (share >= COPYING_SHARES) return;
    fetch(ARGS, HELD, HELD == SIDE_A ? (__global const void *)a : (__global const void *)b, t, step,
          stage + CORES_BYTES, CEIL_DIV(share * TURNS(HELD), COPYING_SHARES),
          CEIL_DIV((share + 1) * TURNS(HELD), COPYING_SHARES));
    if (!STAGED)
        copy_cores(ARGS, t, step, stage, share * CORE_TURNS / COPYING_SHARES,
                   (share + 1) * CORE_TURNS / COPYING_SHARES);
}

/* Before the first product there are registers to spare, so all loads start before any is waited for. */
GPU_INLINE void fetch_whole_step(PARAMS, tile t, uint step, __local uchar *stage) {
    if (step >= t.steps) return;
    staged held[ROUNDS];
    UNROLL for (int round = 0; round < ROUNDS * STAGED; round++)
        load_round(ARGS, t, step, round, &held[round]);
    fetch(ARGS, HELD, HELD == SIDE_A ? (__global const void *)a : (__global const void *)b, t, step,
          stage + CORES_BYTES, 0, MOST_TURNS);
    if (!STAGED) copy_cores(ARGS, t, step, stage, 0, CORE_TURNS);
    UNROLL for (int round = 0; round < ROUNDS * STAGED; round++)
        store_round(t.item, round, &held[round], stage);
}

/* Returns when the products before these are complete. */
INLINE void start_products(__local const uchar *stage, uint first_window, int block_k, sums *s) {
    block_origin origin = {first_held(), block_k * BLOCK_K, first_window};
    operand_block blocks[BLOCKS];
    UNROLL for (int i = 0; i < BLOCKS; i++) blocks[i] =
        load_operand_block(HELD, stage + CORES_BYTES, origin, i * HELD_WARPS * BLOCK);
    BEGIN_BATCH_OF_PRODUCTS();
    UNROLL for (int i = 0; i < BLOCKS; i++)
        start_product(blocks[i], stage + core_offset(first_shared(), origin.k), s->blocks[i]);
    END_BATCH_OF_PRODUCTS();
    AWAIT_PRODUCTS(1);
}

INLINE void pin_sums(sums *s) {
    UNROLL for (int i = 0; i < BLOCKS * WGMMA_N / 2; i++)
        PIN(s->blocks[i / (WGMMA_N / 2)][i % (WGMMA_N / 2)]);
}

INLINE void begin_tile(PARAMS, tile t, __local float *memory) {
    GPU_UNROLL for (int step = 0; step < MAX(STAGES - 1, 1); step++) {
        fetch_whole_step(ARGS, t, step, (__local uchar *)memory + step * STAGE_BYTES);
        END_BATCH_OF_COPIES();
    }
}

INLINE void multiply_tile(PARAMS, tile t, __local float *memory, sums *s) {
    LEAVE_ROOM_FOR(RESIDENT_GROUPS);
    __local uchar *stages = (__local uchar *)memory;
    if (!PERSISTENT_GROUPS) begin_tile(ARGS, t, memory);
    UNROLL for (int i = 0; i < BLOCKS * WGMMA_N / 2; i++) s->blocks[i / (WGMMA_N / 2)][i % (WGMMA_N / 2)] =
        0.0f;
    pin_sums(s);
    clear_partial_sums(&s->of_operand);
    uint current = 0, vacant = (STAGES - 1) * STAGE_BYTES;
    NO_UNROLL for (uint step = 0; step < t.steps; step++) {
        AWAIT_COPIES(MAX(STAGES - 2, 0));
        PUBLISH_STORES();
        barrier(CLK_LOCAL_MEM_FENCE);
        uint first_window = A_HALO ? t.row : (t.first_step + step) * TILE_K;
        start_products(stages + current, first_window, 0, s);
        /* Only now have all products of the step before left its stage. */
        if (STAGES > 1) barrier(CLK_LOCAL_MEM_FENCE);
        staged held;
        GPU_UNROLL for (int k = 0; k < BLOCKS_K; k++) {
            if (k > 0) start_products(stages + current, first_window, k, s);
            if (STAGES > 1) fetch_share(ARGS, t, step + STAGES - 1, stages + vacant, k, &held);
        }
        END_BATCH_OF_COPIES();
        add_operand(t, stages + current + (SUMMED == HELD) * CORES_BYTES, &s->of_operand);
        vacant = current;
        current = current == (STAGES - 1) * STAGE_BYTES ? 0 : current + STAGE_BYTES;
    }
    AWAIT_PRODUCTS(0);
    pin_sums(s);
}

/* Writes this work-item's sums for one slab, as [row][column]. */
INLINE void spill_slab(const sums *s, uint slab, __local float *memory) {
    uint lane = get_local_id(0) % 32, held = first_held() + lane / 4, shared = first_shared() + lane % 4 * 2;
    UNROLL for (int i = 0; i < BLOCKS; i++) {
        UNROLL for (int j = 0; j < WGMMA_N / 8; j++) {
            const sum_type *own = &s->blocks[i][4 * j];
            const float four[] = {as_float(own[0]), as_float(own[1]), as_float(own[2]), as_float(own[3])};
            int block = i * HELD_WARPS * BLOCK, row = B_HALO ? 8 * j : block;
            if (row / SLAB_ROWS != slab) continue;
#if B_HALO
            __local float *to = memory + (row % SLAB_ROWS + shared) * SLAB_PITCH + block + held;
            to[0] = four[0];
            to[SLAB_PITCH] = four[1];
            to[8] = four[2];
            to[SLAB_PITCH + 8] = four[3];
#else
            __local float2 *to =
                (__local float2 *)(memory + (row % SLAB_ROWS + held) * SLAB_PITCH + 8 * j + shared);
            to[0] = (float2)(four[0], four[1]);
            to[4 * SLAB_PITCH] = (float2)(four[2], four[3]);
#endif
        }
    }
}

#endif
