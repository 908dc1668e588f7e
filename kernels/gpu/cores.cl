/* A step's piece of the operand that wgmma reads from local memory, side SHARED, and how it gets there. It
 * lies in core matrices of 8 lines by 16 bytes.
 *
 * An operand that is PACKED or in bf16 is copied there. One in fp32 is *staged*: it passes through registers,
 * to be rounded. In TF32 the lines must also run along k, so a work-item may have to take 4 x 4 elements and
 * transpose them.
 *
 * The strides are padded so that neighbouring work-items store to different banks. The host's
 * shared_piece_bytes() knows them. */
#ifndef GPU_CORES_CL
#define GPU_CORES_CL

#define STAGED (!PACKED && OF(SHARED, BYTES) == 4)
#define TRANSPOSES (STAGED && !NARROW && !OF(SHARED, ALONG_K))
#if !PACKED && NARROW && !OF(SHARED, ALONG_K)
#define CORE_ACROSS_K 1
#define CORE_K_STRIDE 128
#define CORE_N_STRIDE (TILE_K * 16 + 16)
#define CORES_BYTES (OF(SHARED, EXTENT) / 8 * CORE_N_STRIDE)
#else
#define CORE_ACROSS_K 0
#define CORE_N_STRIDE (TRANSPOSES ? 144 : 128)
#define CORE_K_STRIDE (OF(SHARED, EXTENT) / 8 * CORE_N_STRIDE + (TRANSPOSES || PACKED ? 0 : 16))
#define CORES_BYTES (TILE_K / HALF_K * CORE_K_STRIDE)
#endif

INLINE uint core_offset(uint index, uint k) {
    uint core = index / 8 * CORE_N_STRIDE + k / HALF_K * CORE_K_STRIDE;
    return core + (CORE_ACROSS_K ? k % 8 * 16 + index % 8 * 2 : index % 8 * 16 + k % HALF_K * (16 / HALF_K));
}

#if PACKED
#define CORE_TURNS CEIL_DIV(CORES_BYTES / 16, GROUP_SIZE)

INLINE void copy_cores(PARAMS, tile t, uint step, __local uchar *cores, int first_turn, int end_turn) {
    uint own_tile = t.batch * SHARED_TILES + (SHARED == SIDE_A ? t.row : t.column) / OF(SHARED, EXTENT);
    __global const uchar *from =
        packed + (own_tile * CEIL_DIV(DEPTH, TILE_K) + t.first_step + step) * CORES_BYTES;
    GPU_UNROLL for (int turn = 0; turn < CORE_TURNS; turn++) {
        uint at = t.item * 16 + turn * GROUP_SIZE * 16;
        if (turn >= first_turn && turn < end_turn &&
            ((turn + 1) * GROUP_SIZE * 16 <= CORES_BYTES || at < CORES_BYTES))
            start_copy(cores + at, from + at, 16, true, true);
    }
}

#define ROUNDS 1
typedef int staged;
#define load_round(...)
#define store_round(...)
#else

/* The lines of which a work-item takes a chunk in one turn. */
#define TURN_LINES (TRANSPOSES ? 4 : 1)
#define CORE_TURNS CEIL_DIV(LINES(SHARED), LINES_AT_ONCE(SHARED) * TURN_LINES)

INLINE chunk core_chunk(uint item, int turn, int line) {
    chunk c = chunk_of(SHARED, item, turn);
    if (!TRANSPOSES) return c;
    c.k = c.k * 4 + line;
    c.mine &= (turn + 1) * LINES_AT_ONCE(SHARED) * 4 <= TILE_K || c.k < TILE_K;
    return c;
}

INLINE __global const uchar *address_of(PARAMS, place p) {
    __global const void *operand = SHARED == SIDE_A ? (__global const void *)a : (__global const void *)b;
    return (__global const uchar *)operand + (long)p.offset * OF(SHARED, BYTES);
}

INLINE void copy_cores(PARAMS, tile t, uint step, __local uchar *cores, int first_turn, int end_turn) {
    GPU_UNROLL for (int turn = 0; turn < CORE_TURNS; turn++) {
        chunk c = core_chunk(t.item, turn, 0);
        if (!c.mine || turn < first_turn || turn >= end_turn) continue;
        place p = locate(ARGS, SHARED, t, step, c);
        start_copy(cores + core_offset(c.index, c.k), address_of(ARGS, p), 16, p.exists, false);
    }
}

/* Staging takes ROUNDS rounds, so that few registers are in use at once. The loads of a round have the time
 * of two products or more to arrive. */
#define ROUNDS MAX(MIN(CEIL_DIV(CORE_TURNS *TURN_LINES, 5), (BLOCKS_K - 1) / 2), 1)
#define ROUND_TURNS CEIL_DIV(CORE_TURNS, ROUNDS)

typedef struct {
    float4 chunks[ROUND_TURNS][TURN_LINES];
} staged;

INLINE void load_round(PARAMS, tile t, uint step, int round, staged *held) {
    UNROLL for (int i = 0; i < ROUND_TURNS * TURN_LINES; i++) {
        int turn = round * ROUND_TURNS + i / TURN_LINES;
        if (turn >= CORE_TURNS) continue;
        chunk c = core_chunk(t.item, turn, i % TURN_LINES);
        place p = locate(ARGS, SHARED, t, step, c);
        held->chunks[i / TURN_LINES][i % TURN_LINES] = start_load(address_of(ARGS, p), c.mine & p.exists);
    }
}

INLINE void store_rounded(__local uchar *to, float4 values) {
    uint4 bits = as_uint4(values);
    if (NARROW)
        *(__local uint2 *)to = (uint2)(round_pair(values.lo), round_pair(values.hi));
    else
        *(__local uint4 *)to = (uint4)(round_to_tf32(bits.x), round_to_tf32(bits.y), round_to_tf32(bits.z),
                                       round_to_tf32(bits.w));
}

INLINE void store_round(uint item, int round, const staged *held, __local uchar *cores) {
    UNROLL for (int i = 0; i < ROUND_TURNS; i++) {
        int turn = round * ROUND_TURNS + i;
        chunk c = core_chunk(item, turn, 0);
        if (turn >= CORE_TURNS || !c.mine) continue;
        __local uchar *to = cores + core_offset(c.index, c.k);
        const float4 *lines = held->chunks[i];
#if TRANSPOSES
        store_rounded(to, (float4)(lines[0].x, lines[1].x, lines[2].x, lines[3].x));
        store_rounded(to + 16, (float4)(lines[0].y, lines[1].y, lines[2].y, lines[3].y));
        store_rounded(to + 32, (float4)(lines[0].z, lines[1].z, lines[2].z, lines[3].z));
        store_rounded(to + 48, (float4)(lines[0].w, lines[1].w, lines[2].w, lines[3].w));
#else
        store_rounded(to, lines[0]);
#endif
    }
}

#endif
#endif
