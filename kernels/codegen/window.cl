/* A window that slides over INPUT_H x INPUT_W and has OUTPUT_H x OUTPUT_W positions. `axis` is H or W.
 * The host's side is hk_cl_window().
 *
 * KERNEL_H, STRIDE_H, DILATION_H, PAD_H   the window; likewise _W
 * REACH_H, REACH_W                        the most windows over one position
 * OVERHANGS                               whether some window leaves the input */
#ifndef WINDOW_CL
#define WINDOW_CL

/* The input position that a tap of the window at `output` reads, and whether that is not padding. */
#define POSITION(axis, output, tap) ((output)*STRIDE_##axis + (tap)*DILATION_##axis - PAD_##axis)
#define INSIDE(axis, position) (!OVERHANGS || ((position) >= 0 && (position) < INPUT_##axis))

#define DISTANCE(axis, output, position) ((position)-POSITION(axis, output, 0))

/* How many taps of the window at `output` lie before `position`. */
#define TAPS_BEFORE(axis, output, position)                                                                  \
    min((idx)CEIL_DIV(max((idx)DISTANCE(axis, output, position), (idx)0), DILATION_##axis),                  \
        (idx)KERNEL_##axis)

/* Runs its body for each `tap` of the window at `output` that reads an input, which is at `position`. A
 * window larger than the input may be nearly all padding, which it then skips; others have a constant count.
 */
#define CLIPS(axis) (KERNEL_##axis > INPUT_##axis)
#define FOR_EACH_TAP(axis, output, tap, position)                                                            \
    FOR_TAPS(axis, output, tap, position) if (INSIDE(axis, position))
/* The same, but it may also run for padding. */
#define FOR_TAPS(axis, output, tap, position)                                                                \
    for (idx tap = CLIPS(axis) ? TAPS_BEFORE(axis, output, 0) : 0, position = POSITION(axis, output, tap);   \
         tap < (CLIPS(axis) ? TAPS_BEFORE(axis, output, INPUT_##axis) : KERNEL_##axis);                      \
         tap++, position += DILATION_##axis)

/* Runs its body for each window `output` that reads `position`; TAP_OF() says with which tap. At most
 * REACH windows lie over one position, so for the usual pooling this is no loop at all. */
#define TAP_OF(axis, output, position) (DISTANCE(axis, output, position) / DILATION_##axis)
#define FOR_EACH_WINDOW(axis, position, output)                                                              \
    for (idx output##_left = REACH_##axis,                                                                   \
             output = min((idx)(((position) + PAD_##axis) / STRIDE_##axis), (idx)(OUTPUT_##axis - 1));       \
         output##_left > 0; output##_left--, output--)                                                       \
        if (output >= 0 && TAP_OF(axis, output, position) < KERNEL_##axis &&                                 \
            DISTANCE(axis, output, position) % DILATION_##axis == 0)

#endif
