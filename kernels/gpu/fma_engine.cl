/* Multiplies tiles in plain fp32, on any device. Work-items form a WARPS_M x WARPS_N x WARPS_K grid, and
 * each sums 4 x 4 blocks of the tile in registers. While one step is multiplied out of local memory, the next
 * is on its way through registers into the other half of it. */
#ifndef GPU_FMA_ENGINE_CL
#define GPU_FMA_ENGINE_CL
#include "gpu/narrow.cl"

#define BLOCK 4
#define BLOCKS_M (TILE_M / BLOCK / WARPS_M)
#define BLOCKS_N (TILE_N / BLOCK / WARPS_N)

/* Both operands are kept as [k][index]. The padding spreads a transposing store over the banks. */
#define PITCH(side) (OF(side, EXTENT) + 4)
#define STAGE_FLOATS (TILE_K * (PITCH(SIDE_A) + PITCH(SIDE_B)))
#define ENGINE_BYTES (STAGES * STAGE_FLOATS * 4)
#define SLAB_PITCH (TILE_N + 4)

typedef struct {
    float4 rows[BLOCKS_M * BLOCK][BLOCKS_N];
} sums;

typedef struct {
    float4 chunks[MOST_TURNS];
} in_flight;

INLINE uint3 my_position(void) {
    uint item = get_local_id(0);
    return (uint3)(item / WARPS_N % WARPS_M, item % WARPS_N, item / (WARPS_N * WARPS_M) % WARPS_K);
}

#define LOAD_CHUNK(n)                                                                                        \
    (OF(side, BYTES) == 4 ? *(__global const VECTOR(float, n) *)from                                         \
                          : WIDEN(n, (*(__global const VECTOR(ushort, n) *)from)))

INLINE float4 load_chunk(int side, __global const void *operand, int offset) {
    __global const uchar *from = (__global const uchar *)operand + (long)offset * OF(side, BYTES);
    float4 value = 0.0f;
    if (OF(side, WIDTH) == 4) value = LOAD_CHUNK(4);
    if (OF(side, WIDTH) == 2) value.lo = LOAD_CHUNK(2);
    if (OF(side, WIDTH) == 1) value.x = LOAD_CHUNK(1);
    return value;
}

INLINE void fetch(PARAMS, int side, __global const void *operand, tile t, uint step, in_flight *held) {
    GPU_UNROLL for (int turn = 0; turn < MOST_TURNS; turn++) {
        chunk c = chunk_of(side, t.item, turn);
        place p = locate(ARGS, side, t, step, c);
        held->chunks[turn] = c.mine && p.exists ? load_chunk(side, operand, p.offset) : (float4)0.0f;
    }
}

INLINE void stash(int side, uint item, __local float *piece, const in_flight *held) {
    GPU_UNROLL for (int turn = 0; turn < MOST_TURNS; turn++) {
        chunk c = chunk_of(side, item, turn);
        if (!c.mine) continue;
        float4 value = held->chunks[turn];
        __local float *to = piece + c.k * PITCH(side) + c.index;
        int next = OF(side, ALONG_K) ? PITCH(side) : 1;
        if (next == 1 && OF(side, WIDTH) == 4) {
            *(__local float4 *)to = value;
            continue;
        }
        to[0] = value.x;
        if (OF(side, WIDTH) > 1) to[next] = value.y;
        if (OF(side, WIDTH) > 2) to[2 * next] = value.z;
        if (OF(side, WIDTH) > 2) to[3 * next] = value.w;
    }
}

GPU_INLINE void fetch_step(PARAMS, tile t, uint step, in_flight held[2]) {
    if (step >= t.steps) return;
    fetch(ARGS, SIDE_A, a, t, step, &held[SIDE_A]);
    fetch(ARGS, SIDE_B, b, t, step, &held[SIDE_B]);
}

GPU_INLINE void stash_step(uint item, __local float *stage, const in_flight held[2]) {
    stash(SIDE_A, item, stage, &held[SIDE_A]);
    stash(SIDE_B, item, stage + TILE_K * PITCH(SIDE_A), &held[SIDE_B]);
}

GPU_INLINE void multiply_stage(__local const float *stage, uint3 me, sums *s) {
    __local const float4 *a_piece = (__local const float4 *)(stage + me.z * PITCH(SIDE_A)) + me.x;
    __local const float4 *b_piece =
        (__local const float4 *)(stage + TILE_K * PITCH(SIDE_A) + me.z * PITCH(SIDE_B)) + me.y;
    GPU_UNROLL for (int k = 0; k < TILE_K; k += WARPS_K) {
        float4 right[BLOCKS_N];
        UNROLL for (int j = 0; j < BLOCKS_N; j++) right[j] = b_piece[k * PITCH(SIDE_B) / 4 + j * WARPS_N];
        UNROLL for (int i = 0; i < BLOCKS_M; i++) {
            float4 left = a_piece[k * PITCH(SIDE_A) / 4 + i * WARPS_M];
            UNROLL for (int j = 0; j < BLOCKS_N; j++) {
                s->rows[4 * i][j] = fma(left.xxxx, right[j], s->rows[4 * i][j]);
                s->rows[4 * i + 1][j] = fma(left.yyyy, right[j], s->rows[4 * i + 1][j]);
                s->rows[4 * i + 2][j] = fma(left.zzzz, right[j], s->rows[4 * i + 2][j]);
                s->rows[4 * i + 3][j] = fma(left.wwww, right[j], s->rows[4 * i + 3][j]);
            }
        }
    }
}

INLINE void multiply_tile(PARAMS, tile t, __local float *memory, sums *s) {
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCK; i++) {
        UNROLL for (int j = 0; j < BLOCKS_N; j++) s->rows[i][j] = 0.0f;
    }
    in_flight held[2];
    fetch_step(ARGS, t, 0, held);
    NO_UNROLL for (uint step = 0; step < t.steps; step++) {
        __local float *stage = memory + step % STAGES * STAGE_FLOATS;
        stash_step(t.item, stage, held);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_step(ARGS, t, step + 1, held);
        multiply_stage(stage, my_position(), s);
    }
}

/* Writes this work-item's sums for one slab, as [slice of k][row][column]. */
INLINE void spill_slab(const sums *s, uint slab, __local float *memory) {
    uint3 me = my_position();
    __local float *mine = memory + (me.z * SLAB_ROWS + me.x * BLOCK) * SLAB_PITCH + me.y * BLOCK;
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCK; i++) {
        int row = i / BLOCK * WARPS_M * BLOCK + i % BLOCK;
        if (row / SLAB_ROWS != slab) continue;
        UNROLL for (int j = 0; j < BLOCKS_N; j++) {
            *(__local float4 *)(mine + row % SLAB_ROWS * SLAB_PITCH + j * WARPS_N * BLOCK) = s->rows[i][j];
        }
    }
}

#endif
