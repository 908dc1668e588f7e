/* quantized_matvec.cl on sub-groups of 16 lanes, for blocks that ops/repack_blocks.cl has put in a PANEL of
 * 16 and a RUN of 4. A lane computes one output. One block read gives each lane the codes of a block, and
 * another spreads the block's floats over the lanes. The sub-groups of a work-group take turns at the blocks
 * of its panel.
 *
 * ROWS, OUTPUTS, BLOCKS   the sizes: BLOCKS make up an output's weights
 * PANELS                  the panels of all outputs */
#define SUBGROUP_WIDTH PANEL
#include "gpu/lanes.cl"
#include "ops/blocks.cl"

#define WORDS (CODE_BYTES / 4)
#define SLICES (GROUP_SIZE / PANEL)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

/* values[i] becomes from[i * PANEL + lane]. */
#define READ_LINES(type, count, from, lane, values)                                                          \
    if (IN_STEP)                                                                                             \
        STORE(count, BLOCK_READ(type, count, from), values);                                                 \
    else                                                                                                     \
        EACH(line, count)(values)[line] = (from)[line * PANEL + (lane)]

INLINE float4 levels_of(const uint words[WORDS], int four) {
    if (!Q4) return convert_float4(as_char4(words[four % WORDS]));
    return convert_float4(as_uchar4(words[four % WORDS] >> four / WORDS * 4 & 0x0f0f0f0fu)) - 8.0f;
}

INLINE float block_product(const uint words[WORDS], const __global float *floats, uint lane) {
    uint spread[2];
    READ_LINES(uint, 2, (const __global uint *)floats, lane, spread);
    float4 sums = 0.0f;
    EACH(four, BLOCK_ELEMENTS / 4) {
        float factors[4];
        EACH(j, 4) {
            const int i = 4 * four + j;
            factors[j] = as_float(FROM_LANE(spread[i / PANEL], i % PANEL));
            if (!IN_STEP) factors[j] = floats[i];
        }
        sums = fma(levels_of(words, four), vload4(0, factors), sums);
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
}

WITH_FIXED_SUBGROUPS KERNEL {
    BIND_ARGS;
    __local float4 memory[SLICES * TILE_ROWS * PANEL / 4];
    __local float *parts = (__local float *)memory;
    const idx panel = GROUP_ID, first_row = get_group_id(1) * TILE_ROWS;
    const uint lane = OWN_LANE, slice = OWN_SUBGROUP;
    const __global uint *codes = (const __global uint *)weights;
    const __global ushort *scales =
        (const __global ushort *)(codes + (size_t)PANELS * BLOCKS * WORDS * PANEL);

    float sums[TILE_ROWS];
    EACH(i, TILE_ROWS) sums[i] = 0.0f;
    for (idx first = 0; first < BLOCKS; first += SLICES) {
        const idx block = min(first + (idx)slice, (idx)BLOCKS - 1);
        const size_t at = ((size_t)panel * BLOCKS + block) * PANEL;
        uint words[WORDS];
        ushort scale_bits[1];
        EACH(i, WORDS / 4) READ_LINES(uint, 4, codes + at * WORDS + i * 4 * PANEL, lane, words + 4 * i);
        READ_LINES(ushort, 1, scales + at, lane, scale_bits);
        const float scale = vload_half(0, (const __private half *)scale_bits);
        EACH(i, TILE_ROWS) {
            const size_t row = min(first_row + i, (idx)ROWS - 1);
            float product = block_product(words, x + (row * BLOCKS + block) * BLOCK_ELEMENTS, lane);
            sums[i] = select(sums[i], fma(product, scale, sums[i]), (int)(first + slice < BLOCKS));
        }
    }

    EACH(i, TILE_ROWS) store_line(parts + (slice * TILE_ROWS + i) * PANEL, lane, sums[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint id = get_local_id(0);
    float sum = 0.0f;
    EACH(i, SLICES) sum += parts[i * TILE_ROWS * PANEL + id % (TILE_ROWS * PANEL)];
    const idx row = first_row + id / PANEL, output = panel * PANEL + id % PANEL;
    if (id < TILE_ROWS * PANEL && row < ROWS && output < OUTPUTS) put(ARGS, row, output, sum);
}
