/* Multiplies tiles in fp32 on sub-groups, with no local memory and no barrier until the sums leave.
 * Sub-groups form a WARPS_M x WARPS_N x WARPS_K grid. A lane holds a column of b and of the sums. A sub-group
 * loads a in lines, one element for each lane, and every lane then multiplies by each of those elements.
 *
 * SUBGROUP_WIDTH               see lanes.cl
 * A_CONTIGUOUS, B_CONTIGUOUS   a line lies in one piece, and exists as a whole or not at all. It is then one
 *                              of Intel's block reads, and one lane finds its place for all.
 * A_MASKED, B_MASKED           a missing line may reach a result, and so must become zeros. One that only
 *                              lies beyond the rows or the columns never does. */
#ifndef GPU_SUBGROUP_ENGINE_CL
#define GPU_SUBGROUP_ENGINE_CL
#include "codegen/halves.cl"
#include "gpu/lanes.cl"

#define OWN_ROWS (TILE_M / WARPS_M)
#define OWN_COLUMNS (TILE_N / WARPS_N / SUBGROUP_WIDTH) /* of one lane */
#define OWN_K (TILE_K / WARPS_K)

/* The sub-groups take turns at blocks of rows, so that each has a share of every slab. */
#define BLOCK MIN(OWN_ROWS, SUBGROUP_WIDTH)
#define ENGINE_BYTES 0
#define SLAB_PITCH TILE_N

typedef struct {
    float rows[OWN_ROWS][OWN_COLUMNS];
} sums;

/* At most SUBGROUP_WIDTH lines of an operand. They run along k or across it, as the operand lies in memory.
 */
typedef struct {
    int side;
    uint step, index, k; /* of its first element */
    int offset;          /* of the line that has this lane's number */
    uint mask;           /* all bits if that line exists */
} panel;

INLINE uint3 my_position(void) {
    uint own = OWN_SUBGROUP;
    return (uint3)(own / WARPS_N % WARPS_M, own % WARPS_N, own / (WARPS_N * WARPS_M) % WARPS_K);
}

INLINE place locate_in_panel(PARAMS, tile t, panel p, uint line, uint along) {
    bool along_k = OF(p.side, ALONG_K);
    chunk c = {p.index + (along_k ? line : along), p.k + (along_k ? along : line), true};
    return locate(ARGS, p.side, t, p.step, c);
}

INLINE panel panel_at(PARAMS, tile t, int side, uint step, uint index, uint k, uint lane) {
    panel p = {side, step, index, k};
    place start = locate_in_panel(ARGS, t, p, lane, 0);
    p.offset = start.exists ? start.offset : 0;
    p.mask = start.exists ? ~0u : 0u;
    return p;
}

/* --- Loads. What does not exist is read at the operand's start and then dropped, which needs no branch. ---
 */

#define WIDENED(side, n, load)                                                                               \
    (OF(side, BYTES) == 4 ? AS(float, n, load(uint, n)) : DECODE_f16(n, (load(ushort, n))))

INLINE __global const void *address_of(PARAMS, int side, int offset) {
    return side == SIDE_A ? (__global const void *)(a + offset) : (__global const void *)(b + offset);
}

/* `count` neighbours: 1, 2 or 4. */
INLINE float4 load_elements(PARAMS, int side, place at, int count) {
    __global const void *from = address_of(ARGS, side, at.exists ? at.offset : 0);
    float4 value = 0.0f;
#define PLAINLY(type, n) *(__global const VECTOR(type, n) *)from
    if (count == 4) value = WIDENED(side, 4, PLAINLY);
    if (count == 2) value.lo = WIDENED(side, 2, PLAINLY);
    if (count == 1) value.x = WIDENED(side, 1, PLAINLY);
    return at.exists ? value : (float4)0.0f;
}

INLINE float load_element(PARAMS, tile t, panel p, uint line, uint along) {
    place at = locate_in_panel(ARGS, t, p, line, OF(p.side, CONTIGUOUS) ? 0 : along);
    if (OF(p.side, CONTIGUOUS)) at.offset += along;
    return load_elements(ARGS, p.side, at, 1).x;
}

/* This lane's element of a line. */
INLINE float load_line(PARAMS, tile t, panel p, uint line, uint lane) {
    if (!OF(p.side, CONTIGUOUS)) return load_element(ARGS, t, p, line, lane);
    __global const void *from = address_of(ARGS, p.side, FROM_LANE(p.offset, line));
    const uint mask = OF(p.side, MASKED) ? FROM_LANE(p.mask, line) : ~0u;
    if (!IN_STEP) return load_element(ARGS, t, p, line, lane);
#define AS_BLOCK(type, n) BLOCK_READ(type, n, (__global const type *)from)
    float value = WIDENED(p.side, 1, AS_BLOCK);
    return as_float(as_uint(value) & mask);
}

/* If b lies along k, each lane reads a line of its own. */
INLINE void load_column(PARAMS, tile t, panel p, uint lane, float *column) {
    const int count = B_ALONG_K ? MIN(B_WIDTH, 4) : 1;
    GPU_UNROLL for (int k = 0; k < OWN_K; k += count) {
        float4 value = B_ALONG_K ? load_elements(ARGS, SIDE_B, locate_in_panel(ARGS, t, p, lane, k), count)
                                 : (float4)load_line(ARGS, t, p, k, lane);
        const float parts[4] = {value.x, value.y, value.z, value.w};
        UNROLL for (int i = 0; i < count; i++) column[k + i] = parts[i];
    }
}

/* --- Products ------------------------------------------------------------------------------------------- */

/* Runs `call(i)` for each i under a count of at most 16. Intel's compiler ignores a pragma on a long body,
 * and the sums would then live in memory. */
#if ON_CPU
#define REPEAT(count, call) NO_UNROLL for (int turn = 0; turn < (count); turn++) call(turn)
#else
#define ONCE(count, call, i)                                                                                 \
    if ((i) < (count)) call(i)
#define FOUR_TIMES(count, call, i)                                                                           \
    ONCE(count, call, i);                                                                                    \
    ONCE(count, call, i + 1);                                                                                \
    ONCE(count, call, i + 2);                                                                                \
    ONCE(count, call, i + 3)
#define REPEAT(count, call)                                                                                  \
    FOUR_TIMES(count, call, 0);                                                                              \
    FOUR_TIMES(count, call, 4);                                                                              \
    FOUR_TIMES(count, call, 8);                                                                              \
    FOUR_TIMES(count, call, 12)
#endif

/* Lines along k are taken a few at a time, since each adds to only one row of sums. */
#define A_LINES (A_ALONG_K ? BLOCK : OWN_K)
#define A_LINES_AT_ONCE (A_ALONG_K ? 4 : 1)

INLINE void multiply_lines(PARAMS, tile t, panel p, int first, uint lane, float (*columns)[OWN_K],
                           float (*rows)[OWN_COLUMNS]) {
    float lines[A_LINES_AT_ONCE];
    GPU_UNROLL for (int i = 0; i < A_LINES_AT_ONCE; i++) lines[i] = load_line(ARGS, t, p, first + i, lane);
    GPU_UNROLL for (int i = 0; i < SUBGROUP_WIDTH * A_LINES_AT_ONCE; i++) {
        int along = i / A_LINES_AT_ONCE, line = first + i % A_LINES_AT_ONCE;
        int row = A_ALONG_K ? line : along, k = A_ALONG_K ? along : line;
        float left = FROM_LANE(lines[i % A_LINES_AT_ONCE], along);
        if (!IN_STEP) left = load_element(ARGS, t, p, line, along);
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++) rows[row][j] = fma(left, columns[j][k], rows[row][j]);
    }
}

INLINE void multiply_block(PARAMS, tile t, panel p, uint lane, float (*columns)[OWN_K],
                           float (*rows)[OWN_COLUMNS]) {
#define MULTIPLY_LINES(i) multiply_lines(ARGS, t, p, (i)*A_LINES_AT_ONCE, lane, columns, rows)
    REPEAT(A_LINES / A_LINES_AT_ONCE, MULTIPLY_LINES);
}

INLINE void multiply_tile(PARAMS, tile t, __local float *memory, sums *s) {
    const uint3 me = my_position();
    const uint lane = OWN_LANE, k = me.z * OWN_K;
    UNROLL for (int i = 0; i < OWN_ROWS * OWN_COLUMNS; i++) s->rows[i / OWN_COLUMNS][i % OWN_COLUMNS] = 0.0f;
    NO_UNROLL for (uint step = 0; step < t.steps; step++) {
        float columns[OWN_COLUMNS][OWN_K];
#define LOAD_COLUMN(j)                                                                                       \
    load_column(ARGS, t,                                                                                     \
                panel_at(ARGS, t, SIDE_B, step, (me.y * OWN_COLUMNS + (j)) * SUBGROUP_WIDTH, k, lane), lane, \
                columns[j])
#define MULTIPLY_BLOCK(i)                                                                                    \
    multiply_block(ARGS, t, panel_at(ARGS, t, SIDE_A, step, ((i)*WARPS_M + me.x) * BLOCK, k, lane), lane,    \
                   columns, s->rows + (i)*BLOCK)
        REPEAT(OWN_COLUMNS, LOAD_COLUMN);
        REPEAT(OWN_ROWS / BLOCK, MULTIPLY_BLOCK);
    }
}

/* Writes this sub-group's sums for one slab, as [slice of k][row][column]. */
INLINE void spill_slab(const sums *s, uint slab, __local float *memory) {
    const uint3 me = my_position();
    __local float *mine =
        memory + (me.z * SLAB_ROWS + me.x * BLOCK) * SLAB_PITCH + me.y * OWN_COLUMNS * SUBGROUP_WIDTH;
    GPU_UNROLL for (int i = 0; i < OWN_ROWS; i++) {
        int row = i / BLOCK * WARPS_M * BLOCK + i % BLOCK;
        if (row / SLAB_ROWS != slab) continue;
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
            store_line(mine + row % SLAB_ROWS * SLAB_PITCH + j * SUBGROUP_WIDTH, OWN_LANE, s->rows[i][j]);
    }
}

#endif
