/* The geometry that a convolution and its data gradient share; the host's side is hk_cpu_pass.
 *
 * Along each axis, output position i * PHASES + phase reads input position
 *     i * STEP + (phase + ORIGIN + tap * DILATION) / PHASES
 * for the taps where that division is exact. A convolution has one phase. Its data gradient has a phase for
 * each remainder by the stride, so no product with an inserted zero is ever made.
 *
 * BATCH, GROUPS           the images, and the groups of channels
 * INPUTS, OUTPUTS         the channels of one group
 * IN_H, OUT_H, KERNEL_H   the height of the input, the output and the window; likewise _W here and below
 * STEP_H, PHASES_H        as above, with ORIGIN_H and DILATION_H */
#ifndef CPU_PASS_CL
#define CPU_PASS_CL

#include "cpu/vector.cl"

/* Whether the tap serves the phase; if so, `shift` is what it adds to i * STEP. */
INLINE bool tap_shift(idx phase, idx phases, idx origin, idx tap, idx dilation, idx *shift) {
    idx distance = phase + origin + tap * dilation;
    *shift = distance / phases;
    return *shift * phases == distance;
}

#define TAP_SHIFT_Y(phase, tap, shift) tap_shift(phase, PHASES_H, ORIGIN_H, tap, DILATION_H, shift)
#define TAP_SHIFT_X(phase, tap, shift) tap_shift(phase, PHASES_W, ORIGIN_W, tap, DILATION_W, shift)

#endif
