/* The ops of core/ops/pool.h; the host defines the one it wants. Gradients gather from the windows over each
 * input, so they need neither atomics nor a pass that zeroes.
 *
 * MAX_POOL, AVG_POOL, PICK   the op; or UNPOOL, AVG_UNPOOL or SAMPLE_TAP
 * TAP                        the type of `taps`, if there are any
 * FIRST_H, END_H             the positions that an average counts; likewise _W
 * and all that codegen/pixels.cl and codegen/window.cl take */
#ifndef POOL_CL
#define POOL_CL

#include "codegen/pixels.cl"
#include "codegen/window.cl"

#define INPUT_AT(at, row, column) OFFSET(at, INPUT_H, INPUT_W, row, column)
#define OUTPUT_AT(at, row, column) OFFSET(at, OUTPUT_H, OUTPUT_W, row, column)
#define READ_TAPS(offset) CONVERT(int, LANES, READ(TAP, taps + (offset)))
#define TAP_NUMBER(r, s) ((ints)((int)((r)*KERNEL_W + (s))))

#if defined(AVG_POOL) || defined(AVG_UNPOOL)
/* An average counts the taps from FIRST to END, with or without the padding. */
INLINE float divisor(PARAMS, idx p, idx q) {
    if (!OVERHANGS) return (float)(KERNEL_H * KERNEL_W);
    return (float)((TAPS_BEFORE(H, p, END_H) - TAPS_BEFORE(H, p, FIRST_H)) *
                   (TAPS_BEFORE(W, q, END_W) - TAPS_BEFORE(W, q, FIRST_W)));
}
#endif

#if defined(MAX_POOL)
INLINE void visit(PARAMS, place at) {
    floats best = (floats)(-INFINITY);
    ints winner = OVERHANGS ? TAP_NUMBER(TAPS_BEFORE(H, at.row, 0), TAPS_BEFORE(W, at.column, 0)) : (ints)(0);
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            floats value = READ(float, source + INPUT_AT(at, row, column));
            ints wins = !(value <= best) & (best == best);
            best = wins ? value : best;
            winner = wins ? TAP_NUMBER(r, s) : winner;
        }
    }
#ifdef TAP
    WRITE(TAP, taps + OUTPUT_AT(at, at.row, at.column), CONVERT(TAP, LANES, winner));
#endif
    FINISH(at, best);
}

#elif defined(PICK)
INLINE void visit(PARAMS, place at) {
    ints chosen = READ_TAPS(OUTPUT_AT(at, at.row, at.column));
    floats result = (floats)(0.0f);
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            floats value = READ(float, source + INPUT_AT(at, row, column));
            result = chosen == TAP_NUMBER(r, s) ? value : result;
        }
    }
    FINISH(at, result);
}

#elif defined(UNPOOL)
INLINE void visit(PARAMS, place at) {
    floats sum = (floats)(0.0f);
    FOR_EACH_WINDOW(H, at.row, p) {
        FOR_EACH_WINDOW(W, at.column, q) {
            floats value = READ(float, source + OUTPUT_AT(at, p, q));
            ints here = TAP_NUMBER(TAP_OF(H, p, at.row), TAP_OF(W, q, at.column));
            sum += READ_TAPS(OUTPUT_AT(at, p, q)) == here ? value : (floats)(0.0f);
        }
    }
    FINISH(at, sum);
}

#elif defined(AVG_UNPOOL)
INLINE void visit(PARAMS, place at) {
    floats sum = (floats)(0.0f);
    FOR_EACH_WINDOW(H, at.row, p) {
        FOR_EACH_WINDOW(W, at.column, q) {
            sum += READ(float, source + OUTPUT_AT(at, p, q)) * (1.0f / divisor(ARGS, p, q));
        }
    }
    FINISH(at, sum);
}

#else
INLINE floats window_sum(PARAMS, place at) {
    floats sum = (floats)(0.0f);
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            sum += READ(float, source + INPUT_AT(at, row, column));
        }
    }
    return sum;
}

#if defined(AVG_POOL)
INLINE void visit(PARAMS, place at) {
    FINISH(at, window_sum(ARGS, at) * (1.0f / divisor(ARGS, at.row, at.column)));
}

#elif defined(SAMPLE_TAP)
INLINE void visit(PARAMS, place at) {
    floats threshold = READ(float, uniforms + OUTPUT_AT(at, at.row, at.column)) * window_sum(ARGS, at);
    floats sum = (floats)(0.0f);
    ints chosen = (ints)(-1);
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            floats value = READ(float, source + INPUT_AT(at, row, column));
            ints open = !(sum > threshold) & (sum == sum);
            chosen = (open & ((chosen < 0) | (value != 0.0f))) ? TAP_NUMBER(r, s) : chosen;
            sum += value;
        }
    }
    FINISH(at, chosen);
}
#endif
#endif

#endif
