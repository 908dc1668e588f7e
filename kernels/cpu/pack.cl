/* Rearranges weights of any layout into [group][panel][tap][input channel][PANEL]. An item is one tap of one
 * panel.
 *
 * INPUTS, OUTPUTS, KERNEL_H, KERNEL_W   as in cpu/pass.cl
 * OUTPUT_STRIDE, INPUT_STRIDE           the layout of `weights`, with ROW_STRIDE and COLUMN_STRIDE
 * GROUP_STRIDE                          the same between groups
 * QUANTIZED, BLOCKS, TRANSPOSED         or else: each filter is a row of blocks, and filters may be the
 * inputs */
#include "cpu/tile.cl"

#if QUANTIZED
#include "ops/blocks.cl"

INLINE void put_vector(PARAMS, idx group, idx output, idx c, idx r, idx s, target to) {
    ROLLED for (int lane = 0; lane < WIDTH; lane++) {
        const idx filter = TRANSPOSED ? group * INPUTS + c : group * OUTPUTS + output + lane;
        const idx at = ((TRANSPOSED ? output + lane : c) * KERNEL_H + r) * KERNEL_W + s;
        to[lane] = block_values1(weights + ((size_t)filter * BLOCKS + at / BLOCK_ELEMENTS) * BLOCK_BYTES,
                                 at % BLOCK_ELEMENTS);
    }
}
#else
INLINE void put_vector(PARAMS, idx group, idx output, idx c, idx r, idx s, target to) {
    source tap = weights + group * GROUP_STRIDE + r * ROW_STRIDE + s * COLUMN_STRIDE;
    store(gather(tap + c * INPUT_STRIDE + output * OUTPUT_STRIDE, OUTPUT_STRIDE), to);
}
#endif

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx group = item;
        idx s = take(&group, KERNEL_W), r = take(&group, KERNEL_H);
        idx panel = take(&group, CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS));
        for (idx c = 0; c < INPUTS; c++) {
            EACH_VECTOR(j) {
                idx output = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
                put_vector(ARGS, group, output, c, r, s, packed + (item * INPUTS + c) * PANEL + j * WIDTH);
            }
        }
    }
}
