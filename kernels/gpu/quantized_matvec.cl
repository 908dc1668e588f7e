/* A few rows of floats times quantized weights, which are read as they are stored. A work-group computes a
 * PANEL of outputs for TILE_ROWS rows. In a turn, a work-item takes the same eight bytes of each output, so
 * that the floats that it loads serve all of them.
 *
 * ROWS, OUTPUTS, BLOCKS   the sizes: BLOCKS make up an output's weights
 * IN_FLIGHT               the turns whose loads a work-item starts at once
 * EXPERTS                 if defined, `tiles` says whose weights the rows of a work-group take */
#include "codegen/subgroup.cl"
#include "ops/blocks.cl"

#define TURNS_PER_BLOCK (CODE_BYTES / 8)
#define RESULTS (TILE_ROWS * PANEL)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

typedef struct {
    uint2 codes;
    float scale;
} piece;

/* Blocks are aligned only to two bytes, and narrow loads cost as much as wide ones. So this cuts the codes
 * out of the aligned words around them. `block` counts bytes from `words`. */
INLINE piece load_piece(const __global ulong *words, uidx block, uidx turn) {
    const uidx start = block + SCALE_BYTES + 8 * turn;
    const uint shift = start % 8 * 8;
    return (piece){as_uint2(words[start / 8] >> shift | words[(start + 7) / 8] << (64 - shift) % 64),
                   block_scale((const __global uchar *)words + block)};
}

/* A GPU converts integers too slowly to keep up with its memory. So a byte becomes the lowest of a power of
 * two. */
INLINE float with_lowest_byte(float power, uint bytes, uint which) {
#if NVIDIA_SM
    uint bits;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(bits) : "r"(bytes), "r"(as_uint(power)), "r"(0x7650 + which));
    return as_float(bits);
#else
    return as_float(as_uint(power) | (bytes >> 8 * which & 255));
#endif
}

/* Four bytes divided by `unit`, less `zero`. */
INLINE float4 levels_of(uint bytes, float unit, float zero) {
    const float power = 0x1p23f / unit;
    float levels[4];
    EACH(i, 4) levels[i] = with_lowest_byte(power, bytes, i) - (power + zero);
    return vload4(0, levels);
}

INLINE float add_products(float4 a, float4 b, float sum) {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

/* `from` points at the floats for these four bytes; those for Q4_0's high nibbles lie half a block on. */
INLINE float add_word(uint bytes, const __global float4 *from, float sum) {
    if (!Q4) return add_products(levels_of(bytes ^ 0x80808080, 1, 128), from[0], sum);
    sum = add_products(levels_of(bytes & 0x0f0f0f0f, 1, 8), from[0], sum);
    return add_products(levels_of(bytes & 0xf0f0f0f0, 16, 8), from[HALF_BLOCK / 4], sum);
}

/* `matrix` counts the outputs of the experts before. */
INLINE void multiply(PARAMS, size_t matrix, idx panel, idx first_row, uidx turns, float *sums) {
    const __global ulong *rows[PANEL];
    uidx starts[PANEL];
    EACH(j, PANEL) {
        const idx output =
            OUTPUTS % PANEL == 0 ? panel * PANEL + j : min(panel * PANEL + j, (idx)OUTPUTS - 1);
        const size_t bytes = (size_t)BLOCKS * BLOCK_BYTES;
        rows[j] = (const __global ulong *)weights +
                  (bytes % 8 == 0 ? (matrix + output) * (bytes / 8) : (matrix + output) * bytes / 8);
        starts[j] = bytes % 8 == 0 ? 0 : (matrix + output) * bytes % 8;
    }
    for (uidx first = 0; first < turns; first += IN_FLIGHT * GROUP_SIZE) {
        piece loaded[IN_FLIGHT][PANEL];
        EACH(step, IN_FLIGHT) EACH(j, PANEL) {
            const uidx at = min(first + step * GROUP_SIZE + (uidx)get_local_id(0), turns - 1);
            loaded[step][j] =
                load_piece(rows[j], starts[j] + at / TURNS_PER_BLOCK * BLOCK_BYTES, at % TURNS_PER_BLOCK);
        }
        /* No branch, which a compiler could sink the loads into: what lies past the end is selected away. */
        EACH(step, IN_FLIGHT) EACH(i, TILE_ROWS) EACH(j, PANEL) {
            const uidx wanted = first + step * GROUP_SIZE + (uidx)get_local_id(0),
                       at = min(wanted, turns - 1);
            const idx block = min(first_row + i, (idx)ROWS - 1) * BLOCKS + at / TURNS_PER_BLOCK;
            const __global float4 *from =
                (const __global float4 *)x + block * (BLOCK_ELEMENTS / 4) + at % TURNS_PER_BLOCK * 2;
            const piece own = loaded[step][j];
            const float product = add_word(own.codes.y, from + 1, add_word(own.codes.x, from, 0));
            float *sum = &sums[i * PANEL + j];
            *sum = select(*sum, fma(product, own.scale, *sum), (int)(wanted < turns));
        }
    }
}

KERNEL {
    BIND_ARGS;
    __local uint scratch[GROUP_SIZE];
    __local float parts[GROUP_SIZE][RESULTS];
    const idx panel = GROUP_ID, first_row = get_group_id(1) * TILE_ROWS;
    const uidx id = get_local_id(0);
    size_t matrix = 0;
    uidx turns = BLOCKS * TURNS_PER_BLOCK;
#ifdef EXPERTS
    const int expert = tiles[get_group_id(1)];
    if (expert >= EXPERTS && id == 0) RAISE_FAULT(FAULT_INDEX, expert, EXPERTS);
    if (expert < 0 || expert >= EXPERTS) turns = 0;
    matrix = (size_t)clamp(expert, 0, EXPERTS - 1) * OUTPUTS;
#endif

    float sums[RESULTS];
    EACH(i, RESULTS) sums[i] = 0;
    multiply(ARGS, matrix, panel, first_row, turns, sums);
    EACH(i, RESULTS) {
        float part = subgroup_reduce(scratch, SUBGROUP_SUM, sums[i]);
        if (SUBGROUP_LANE == 0) parts[SUBGROUP_ID][i] = part;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int i = 0; i < SUBGROUP_COUNT; i++) sum += parts[i][id % RESULTS];
    idx row = first_row + id / PANEL, output = panel * PANEL + id % PANEL;
    if (id < RESULTS && row < ROWS && output < OUTPUTS) put(ARGS, row, output, sum);
}
