/* A few rows of floats times repacked blocks (ops/repack_blocks.cl, with a PANEL of 4 and a RUN of 4).
 * A work-group computes a panel for TILE_ROWS rows. Each 16-byte load holds four codes of each of the panel's
 * outputs, so that one float4 of a row serves all of it, and both loads are coalesced.
 *
 * ROWS, OUTPUTS, BLOCKS   the sizes: BLOCKS make up an output's weights
 * PANELS                  the panels of all outputs
 * IN_FLIGHT               the loads that a work-item starts at once */
#include "codegen/subgroup.cl"
#include "ops/blocks.cl"

#define LOADS_PER_BLOCK (CODE_BYTES / 4)
#define RESULTS (TILE_ROWS * PANEL)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

/* Four bytes, less `zero`. Each goes into the fraction of a float whose lowest used bit is worth 1, since a
 * GPU converts integers too slowly to keep up with its memory. */
INLINE float4 levels_of(uint bytes, uint mask, float zero) {
    uint upper = bytes >> 16;
    return (float4)(as_float((bytes & mask) | 0x4b000000) - (0x1p23f + zero),
                    as_float((bytes & mask << 8) | 0x47000000) - (0x1p15f + zero),
                    as_float((upper & mask) | 0x4b000000) - (0x1p23f + zero),
                    as_float((upper & mask << 8) | 0x47000000) - (0x1p15f + zero));
}

INLINE float add_products(float4 a, float4 b, float sum) {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

/* `from` points at the floats for the first four codes; those for Q4_0's high nibbles lie half a block on. */
INLINE void accumulate(uint4 codes, uint2 scale_bits, const __global float4 *from, float *sums) {
    uint words[PANEL] = {codes.x, codes.y, codes.z, codes.w};
    float4 wide = vload_half4(0, (const __private half *)&scale_bits);
    float scales[PANEL] = {wide.x, wide.y, wide.z, wide.w};
    EACH(j, PANEL) {
#if Q4
        float part = add_products(levels_of(words[j], 15, 8), from[0], 0);
        part = add_products(levels_of(words[j] >> 4, 15, 8), from[HALF_BLOCK / 4], part);
#else
        float part = add_products(levels_of(words[j] ^ 0x80808080, 255, 128), from[0], 0);
#endif
        sums[j] = fma(part, scales[j], sums[j]);
    }
}

KERNEL {
    BIND_ARGS;
    __local uint scratch[GROUP_SIZE];
    __local float parts[GROUP_SIZE][RESULTS];
    const idx panel = GROUP_ID, first_row = get_group_id(1) * TILE_ROWS;
    const uidx id = get_local_id(0), loads = BLOCKS * LOADS_PER_BLOCK;
    const __global uint4 *all = (const __global uint4 *)packed, *codes = all + (size_t)panel * loads;
    const __global uint2 *scales =
        (const __global uint2 *)(all + (size_t)PANELS * loads) + (size_t)panel * BLOCKS;

    float sums[RESULTS];
    EACH(i, RESULTS) sums[i] = 0;
    for (uidx first = 0; first < loads; first += IN_FLIGHT * GROUP_SIZE) {
        uint4 loaded[IN_FLIGHT];
        uint2 scale_bits[IN_FLIGHT];
        EACH(step, IN_FLIGHT) {
            uidx at = min(first + step * GROUP_SIZE + id, loads - 1);
            loaded[step] = codes[at];
            scale_bits[step] = scales[at / LOADS_PER_BLOCK];
        }
        /* No branch, which a compiler could sink the loads into: what lies past the end is selected away. */
        EACH(step, IN_FLIGHT) EACH(i, TILE_ROWS) {
            uidx wanted = first + step * GROUP_SIZE + id, at = min(wanted, loads - 1);
            idx block = min(first_row + i, (idx)ROWS - 1) * BLOCKS + at / LOADS_PER_BLOCK;
            float next[PANEL];
            EACH(j, PANEL) next[j] = sums[i * PANEL + j];
            accumulate(loaded[step], scale_bits[step],
                       (const __global float4 *)x + block * (BLOCK_ELEMENTS / 4) + at % LOADS_PER_BLOCK,
                       next);
            EACH(j, PANEL) sums[i * PANEL + j] = select(sums[i * PANEL + j], next[j], (int)(wanted < loads));
        }
    }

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
