/* Interleaves the blocks of PANEL rows, RUN bytes at a time, and puts the scales behind all codes:
 *     codes  [panel][block][CODE_BYTES / RUN][PANEL][RUN]
 *     scales [panel][block][PANEL]
 * Rows that only fill the last panel repeat the last row. An item is one block of one panel.
 *
 * OUTPUTS, BLOCKS   the rows, and the blocks of each */
#include "ops/blocks.cl"

KERNEL {
    BIND_ARGS;
    __global ushort *scales = (__global ushort *)(packed + (size_t)ITEM_COUNT * PANEL * CODE_BYTES);
    FOR_EACH_ITEM(item) {
        __global uchar *codes = packed + (size_t)item * PANEL * CODE_BYTES;
        for (int lane = 0; lane < PANEL; lane++) {
            idx row = min(item / BLOCKS * PANEL + lane, (idx)OUTPUTS - 1);
            const __global uchar *block = blocks + ((size_t)row * BLOCKS + item % BLOCKS) * BLOCK_BYTES;
            scales[(size_t)item * PANEL + lane] = *(const __global ushort *)block;
            for (int i = 0; i < CODE_BYTES; i++)
                codes[(i / RUN * PANEL + lane) * RUN + i % RUN] = block[SCALE_BYTES + i];
        }
    }
}
