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

INLINE void visit(PARAMS, place at) {
#if SCALES
    floats direction = sign(READ(float, scale + at.channel));
#else
    floats direction = 1.0f;
#endif
    floats best = (floats)(0.0f), chosen = best;
    ints winner = (ints)(-1);
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            floats value = READ_SOURCE(OFFSET(at, INPUT_H, INPUT_W, row, column)), key = value * direction;
            ints wins = (winner < 0) | (!(key <= best) & (best == best));
            best = wins ? key : best;
            chosen = wins ? value : chosen;
            winner = wins ? (ints)((int)(r * KERNEL_W + s)) : winner;
        }
    }
#if KEEPS_TAPS
    WRITE(uchar, taps + OFFSET(at, OUTPUT_H, OUTPUT_W, at.row, at.column), CONVERT(uchar, LANES, winner));
#endif
    FINISH(at, chosen);
}
