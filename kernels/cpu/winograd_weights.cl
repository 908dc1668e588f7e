/* Transforms weights of any layout into [point][panel][input channel][PANEL]. An item is one input channel of
 * one panel.
 *
 * INPUTS, OUTPUTS               the channels
 * OUTPUT_STRIDE, INPUT_STRIDE   the layout of `weights`, with ROW_STRIDE and COLUMN_STRIDE
 * FLIPPED                       whether the taps are reversed, for a data gradient
 * WEIGHTS_STRIDE                the floats between the points of the result */
#include "cpu/tile.cl"
#include "cpu/winograd_points.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx panel = item;
        idx channel = take(&panel, INPUTS);
        ROLLED for (int j = 0; j < TILE_VECTORS; j++) {
            idx output = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
            source filter = weights + channel * INPUT_STRIDE + output * OUTPUT_STRIDE;
            vec taps[POINTS][POINTS];
            ROLLED for (int r = 0; r < TAPS_H; r++) {
                ROLLED for (int s = 0; s < TAPS_W; s++) {
                    idx row = FLIPPED ? TAPS_H - 1 - r : r, column = FLIPPED ? TAPS_W - 1 - s : s;
                    taps[r][s] = gather(filter + row * ROW_STRIDE + column * COLUMN_STRIDE, OUTPUT_STRIDE);
                }
            }
            evaluate_both(taps, TAPS_H, TAPS_W, true, packed + item * PANEL + j * WIDTH, WEIGHTS_STRIDE);
        }
    }
}
