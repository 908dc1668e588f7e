/* Packs weights as int8/problem.cl says. An item is one filter of a panel.
 *
 * load_weight   takes a filter, a tap and a channel
 * WEIGHT_ZERO   128 for unsigned weights, or 0 */
#include "int8/problem.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        const idx panel = item / PANEL, column = panel % PANELS * PANEL + item % PANEL;
        const idx filter = panel / PANELS * OUTPUTS + FIRST_FILTER(column / WIDTH) + column % SLOT;
        __global int *first = packed + panel * (1 + STEPS) * PANEL + item % PANEL, *next = first;
        uint sum = 0;
        for (idx run = 0; run < KERNEL_H * ROW_RUNS; run++) {
            idx tap = 0, channel = 0;
            for (idx step = 0; step < RUN_STEPS; step++) {
                uint word = 0;
                NO_UNROLL for (int i = 0; i < 4 && tap < RUN_TAPS; i++) {
                    int weight = load_weight(ARGS, filter, run * RUN_TAPS + tap, channel) - WEIGHT_ZERO;
                    sum += (uint)weight;
                    word |= (uint)(weight & 255) << 8 * (PAIRS ? i / 2 + i % 2 * 2 : i);
                    if (++channel < INPUTS) continue;
                    channel = 0;
                    tap++;
                }
                next += PANEL;
                *next = as_int(word);
            }
        }
        *first = as_int(sum * (uint)(CODE_FLIP - ZERO));
    }
}
