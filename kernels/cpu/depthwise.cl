/* Depthwise convolution, and its data gradient. Vectors run along the channels, a panel of them at a time,
 * and a task is a run of output rows. The weights come as [panel][tap][PANEL]. */
#include "cpu/pass.cl"
#include "cpu/tile.cl"
#include "cpu/worker.cl"

INLINE void convolve_pixel(PARAMS, idx image, idx out_y, idx out_x, idx panel) {
    idx channels[TILE_VECTORS];
    vec sums[TILE_VECTORS];
    EACH_VECTOR(j) {
        channels[j] = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
        sums[j] = 0.0f;
    }
    for (idx r = 0; r < KERNEL_H; r++) {
        idx in_y, in_x;
        if (!TAP_SHIFT_Y(out_y % PHASES_H, r, &in_y)) continue;
        in_y += out_y / PHASES_H * STEP_H;
        if (!within(in_y, IN_H)) continue;
        for (idx s = 0; s < KERNEL_W; s++) {
            if (!TAP_SHIFT_X(out_x % PHASES_W, s, &in_x)) continue;
            in_x += out_x / PHASES_W * STEP_W;
            if (!within(in_x, IN_W)) continue;
            source pixel = x + ((image * IN_H + in_y) * IN_W + in_x) * OUTPUTS;
            source tap = weights + ((panel * KERNEL_H + r) * KERNEL_W + s) * PANEL;
            EACH_VECTOR(j) sums[j] = madd(load(pixel + channels[j]), load(tap + j * WIDTH), sums[j]);
        }
    }
    EACH_VECTOR(j) {
        if (panel * TILE_VECTORS + j < slot_count(OUTPUTS))
            epilogue(ARGS, (image * OUT_H + out_y) * OUT_W + out_x, channels[j], sums[j]);
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    FOR_EACH_TASK(task) {
        idx end_line = min((task + 1) * BLOCK_ROWS, (idx)(BATCH * OUT_H));
        for (idx line = task * BLOCK_ROWS; line < end_line; line++) {
            for (idx out_x = 0; out_x < OUT_W; out_x++) {
                ROLLED for (idx panel = 0; panel < panels; panel++)
                    convolve_pixel(ARGS, line / OUT_H, line % OUT_H, out_x, panel);
            }
        }
    }
}
