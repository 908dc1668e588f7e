/* The weight gradient of a depthwise convolution. A task sums one part of the output rows; the result is
 * [part][channel][tap]. */
#include "cpu/tile.cl"
#include "cpu/worker.cl"

#define TAPS (KERNEL_H * KERNEL_W)

/* Adds one output row's products to a panel's totals, [tap][PANEL]. */
INLINE void add_line(PARAMS, idx line, idx panel, target totals) {
    idx channels[TILE_VECTORS];
    EACH_VECTOR(j) channels[j] = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
    source gradients = dy + line * OUT_W * OUTPUTS;

    for (idx r = 0; r < KERNEL_H; r++) {
        idx in_y = line % OUT_H * STEP_H + ORIGIN_H + r * DILATION_H;
        if (!within(in_y, IN_H)) continue;
        source inputs = x + (line / OUT_H * IN_H + in_y) * IN_W * OUTPUTS;
        for (idx s = 0; s < KERNEL_W; s++) {
            idx shift = ORIGIN_W + s * DILATION_W;
            idx first = CEIL_DIV(max(-shift, (idx)0), STEP_W);
            idx end = min((idx)OUT_W, CEIL_DIV(max(IN_W - shift, (idx)0), STEP_W));
            vec sums[TILE_VECTORS];
            EACH_VECTOR(j) sums[j] = 0.0f;
            for (idx q = first; q < end; q++) {
                source input = inputs + (q * STEP_W + shift) * OUTPUTS, gradient = gradients + q * OUTPUTS;
                EACH_VECTOR(j)
                sums[j] = madd(load(input + channels[j]), load(gradient + channels[j]), sums[j]);
            }
            target total = totals + (r * KERNEL_W + s) * PANEL;
            EACH_VECTOR(j) store(load(total + j * WIDTH) + sums[j], total + j * WIDTH);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    target totals = OWN_SCRATCH;

    FOR_EACH_TASK(part) {
        for (idx i = 0; i < panels * TAPS * PANEL; i += WIDTH) store((vec)0.0f, totals + i);
        idx end_line = min((part + 1) * PART_SIZE, (idx)(BATCH * OUT_H));
        for (idx line = part * PART_SIZE; line < end_line; line++) {
            for (idx panel = 0; panel < panels; panel++)
                add_line(ARGS, line, panel, totals + panel * TAPS * PANEL);
        }
        for (idx i = 0; i < slot_count(OUTPUTS) * WIDTH; i++) {
            idx channel = slot_start(i / WIDTH, OUTPUTS) + i % WIDTH;
            for (idx tap = 0; tap < TAPS; tap++)
                epilogue(ARGS, part, channel, tap, totals[(i / PANEL * TAPS + tap) * PANEL + i % PANEL]);
        }
    }
}
