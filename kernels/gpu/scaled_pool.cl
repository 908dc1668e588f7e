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

/* A branch around each load would make them wait for each other. So a small window reads the nearest pixel in
 * place of the padding, and ignores it. */
#define NEAREST(axis, position) (OVERHANGS ? clamp(position, (idx)0, (idx)INPUT_##axis - 1) : position)

INLINE void visit(PARAMS, place at) {
#if SCALES
    floats direction = sign(READ(float, scale + at.channel));
#else
    floats direction = 1.0f;
#endif
    floats best = (floats)(0.0f), chosen = best;
    ints winner = (ints)(-1);
    FOR_TAPS(H, at.row, r, row) {
        FOR_TAPS(W, at.column, s, column) {
            floats value = READ_SOURCE(OFFSET(at, INPUT_H, INPUT_W, NEAREST(H, row), NEAREST(W, column))),
                   key = value * direction;
            ints wins = (winner < 0) | (!(key <= best) & (best == best));
            wins = INSIDE(H, row) && INSIDE(W, column) ? wins : (ints)0;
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
