/* Multiplies tiles on tensor cores with mma.sync, in TF32 or bf16 with fp32 sums. Warps form a WARPS_M x
 * WARPS_N x WARPS_K grid, and each sums 16 x 16 blocks of the tile. Operands go straight to local memory,
 * STAGES - 1 steps ahead. */
#ifndef GPU_MMA_ENGINE_CL
#define GPU_MMA_ENGINE_CL

#define HELD SIDE_A
#include "gpu/pieces.cl"
/* It needs the pieces. */
#include "gpu/operand_sums.cl"

#define BLOCKS_M (TILE_M / BLOCK / WARPS_M)
#define BLOCKS_N (TILE_N / BLOCK / WARPS_N)
#define BLOCKS_K (TILE_K / BLOCK_K / WARPS_K)
#define STAGE_BYTES (PIECE(SIDE_A) + PIECE(SIDE_B))
#define ENGINE_BYTES (STAGES * STAGE_BYTES)

typedef struct {
    float8 blocks[BLOCKS_M][BLOCKS_N];
    partial_sums of_operand;
} sums;

INLINE uint3 my_position(void) {
    uint warp = get_local_id(0) / 32;
    return (uint3)(warp / WARPS_N % WARPS_M, warp % WARPS_N, warp / (WARPS_N * WARPS_M) % WARPS_K);
}

GPU_INLINE void fetch_step(PARAMS, tile t, uint step, __local uchar *stage) {
    if (step < t.steps) {
        fetch(ARGS, SIDE_A, a, t, step, stage, 0, MOST_TURNS);
        fetch(ARGS, SIDE_B, b, t, step, stage + PIECE(SIDE_A), 0, MOST_TURNS);
    }
    END_BATCH_OF_COPIES();
}

typedef struct {
    operand_block a[BLOCKS_M], b[BLOCKS_N];
} operand_blocks;

INLINE void load_operand_blocks(__local const uchar *stage, uint first_window, int block_k,
                                operand_blocks *f) {
    uint3 me = my_position();
    uint k = (block_k * WARPS_K + me.z) * BLOCK_K;
    block_origin a = {me.x * BLOCK, k, first_window}, b = {me.y * BLOCK, k, first_window};
    UNROLL for (int i = 0; i < BLOCKS_M; i++) f->a[i] =
        load_operand_block(SIDE_A, stage, a, i * WARPS_M * BLOCK);
    UNROLL for (int j = 0; j < BLOCKS_N; j++) f->b[j] =
        load_operand_block(SIDE_B, stage + PIECE(SIDE_A), b, j * WARPS_N * BLOCK);
}

INLINE void multiply_operand_blocks(const operand_blocks *f, sums *s) {
    UNROLL for (int i = 0; i < BLOCKS_M; i++) {
        UNROLL for (int j = 0; j < BLOCKS_N; j++) s->blocks[i][j] =
            multiply_blocks(f->a[i], f->b[j], s->blocks[i][j]);
    }
}

INLINE void multiply_tile(PARAMS, tile t, __local float *memory, sums *s) {
    __local uchar *stages = (__local uchar *)memory;
    UNROLL for (int i = 0; i < BLOCKS_M; i++) {
        UNROLL for (int j = 0; j < BLOCKS_N; j++) s->blocks[i][j] = 0.0f;
    }
    GPU_UNROLL for (int step = 0; step < MAX(STAGES - 1, 1); step++)
        fetch_step(ARGS, t, step, stages + step * STAGE_BYTES);
    clear_partial_sums(&s->of_operand);
    uint current = 0, vacant = (STAGES - 1) * STAGE_BYTES;
    NO_UNROLL for (uint step = 0; step < t.steps; step++) {
        AWAIT_COPIES(MAX(STAGES - 2, 0));
        barrier(CLK_LOCAL_MEM_FENCE);
        uint first_window = A_HALO ? t.row : (t.first_step + step) * TILE_K;
        operand_blocks f[2];
        load_operand_blocks(stages + current, first_window, 0, &f[0]);
        if (STAGES > 1) fetch_step(ARGS, t, step + STAGES - 1, stages + vacant);
        GPU_UNROLL for (int k = 0; k < BLOCKS_K; k++) {
            if (k + 1 < BLOCKS_K) load_operand_blocks(stages + current, first_window, k + 1, &f[(k + 1) % 2]);
            multiply_operand_blocks(&f[k % 2], s);
        }
        add_operand(t, stages + current + SUMMED * PIECE(SIDE_A), &s->of_operand);
        vacant = current;
        current = current == (STAGES - 1) * STAGE_BYTES ? 0 : current + STAGE_BYTES;
    }
}

/* Writes this work-item's sums for one slab, as [slice of k][row][column]. */
INLINE void spill_slab(const sums *s, uint slab, __local float *memory) {
    uint3 me = my_position();
    uint lane = get_local_id(0) % 32;
    __local float2 *mine =
        (__local float2 *)(memory + (me.z * SLAB_ROWS + me.x * BLOCK + lane / 4) * SLAB_PITCH +
                           me.y * BLOCK) +
        lane % 4;
    UNROLL for (int i = 0; i < BLOCKS_M; i++) {
        int row = i * WARPS_M * BLOCK;
        if (row / SLAB_ROWS != slab) continue;
        UNROLL for (int j = 0; j < BLOCKS_N; j++) {
            __local float2 *to = mine + (row % SLAB_ROWS * SLAB_PITCH + j * WARPS_N * BLOCK) / 2;
            to[0] = s->blocks[i][j].s01;
            to[4 * SLAB_PITCH] = s->blocks[i][j].s23;
            to[4] = s->blocks[i][j].s45;
            to[4 * SLAB_PITCH + 4] = s->blocks[i][j].s67;
        }
    }
}

#endif
