/* The element of each window that is largest once it is multiplied by its channel's scale, and its tap.
 *
 * NARROW, HALF  whether the input is stored in 16 bits, and whether those are fp16
 * SCALES        whether there is a scale
 * KEEPS_TAPS    whether the taps are stored
 * and all that codegen/pixels.cl and codegen/window.cl take */
#include "codegen/pixels.cl"
#include "codegen/window.cl"
#include "gpu/narrow.cl"

#if NARROW
#define READ_SOURCE(offset) WIDEN(LANES, READ(ushort, source + (offset)))
#else
#define READ_SOURCE(offset) READ(float, source + (offset))
#endif

/* A branch around each load would make them wait for each other. So a tap in the padding repeats the nearest
 * real one, which cannot win a second time. */
#define REAL_TAP(axis, output, tap)                                                                          \
    (OVERHANGS                                                                                               \
         ? clamp((idx)(tap), TAPS_BEFORE(axis, output, 0), TAPS_BEFORE(axis, output, INPUT_##axis) - 1)      \
         : (idx)(tap))

INLINE void visit(PARAMS, place at) {
#if SCALES
    const floats direction = sign(READ(float, scale + at.channel));
#endif
    floats best = (floats)(0.0f), chosen = best;
    ints winner = (ints)(0);
#if NVIDIA_SM
#pragma unroll 9
#endif
    for (int tap = 0; tap < KERNEL_H * KERNEL_W; tap++) {
        const idx r = REAL_TAP(H, at.row, tap / KERNEL_W), s = REAL_TAP(W, at.column, tap % KERNEL_W);
        const floats value =
            READ_SOURCE(OFFSET(at, INPUT_H, INPUT_W, POSITION(H, at.row, r), POSITION(W, at.column, s)));
#if SCALES
        const floats key = value * direction;
#else
        const floats key = value;
#endif
        const ints wins = tap == 0 ? (ints)(-1) : !(key <= best) & (best == best);
        best = wins ? key : best;
        chosen = wins ? value : chosen;
        winner = wins ? (ints)((int)(r * KERNEL_W + s)) : winner;
    }
#if KEEPS_TAPS
    WRITE(uchar, taps + OFFSET(at, OUTPUT_H, OUTPUT_W, at.row, at.column), CONVERT(uchar, LANES, winner));
#endif
    FINISH(at, chosen);
}
