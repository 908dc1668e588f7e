/* Rearranges weights of any layout into [group][panel][tap][input channel][PANEL]. An item is one tap of one
 * panel.
 *
 * INPUTS, OUTPUTS, KERNEL_H, KERNEL_W   as in cpu/pass.cl
 * OUTPUT_STRIDE, INPUT_STRIDE           the layout of `weights`, with ROW_STRIDE and COLUMN_STRIDE
 * GROUP_STRIDE                          the same between groups */
#include "cpu/tile.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx group = item;
        idx s = take(&group, KERNEL_W), r = take(&group, KERNEL_H);
        idx panel = take(&group, CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS));
        source tap = weights + group * GROUP_STRIDE + r * ROW_STRIDE + s * COLUMN_STRIDE;
        for (idx c = 0; c < INPUTS; c++) {
            EACH_VECTOR(j) {
                idx output = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
                store(gather(tap + c * INPUT_STRIDE + output * OUTPUT_STRIDE, OUTPUT_STRIDE),
                      packed + (item * INPUTS + c) * PANEL + j * WIDTH);
            }
        }
    }
}
