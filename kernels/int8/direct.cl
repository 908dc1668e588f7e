/* Integer convolution for any device and any shape. An item is a panel of four filters at one pixel. It takes
 * what int8/quads.cl does. */
#include "int8/quads.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx pixel = item;
        const idx panel = split_off(&pixel, GROUPS * PANELS), group = panel / PANELS;
        const idx filter = panel % PANELS * PANEL;
        const window at = window_of(ARGS, pixel);
        const __global int4 *own = (const __global int4 *)weights + panel * (1 + STEPS);
        int4 sums = *own++;
#if DEPTHWISE
        for (idx r = 0; r < KERNEL_H; r++) {
            for (idx s = 0; s < KERNEL_W; s++) {
                const int4 taps =
                    as_int4(as_uint4(own[r * RUN_STEPS + s / 4]) << (uint)(24 - s % 4 * 8)) >> 24;
                sums += convert_int4(as_uchar4(load_word(ARGS, at, r, s, filter, 4))) * taps;
            }
        }
#else
        for (idx step = 0; step < STEPS; step++)
            sums = add_dots(sums, load_step(ARGS, at, group, step), own[step]);
#endif
        finish_quad(ARGS, pixel, group, filter, sums);
    }
}
