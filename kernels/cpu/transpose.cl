/* Transposing in registers. */
#ifndef CPU_TRANSPOSE_CL
#define CPU_TRANSPOSE_CL

#include "cpu/vector.cl"

/* Transposes WIDTH x WIDTH floats. Each round moves the lowest bit of an element's number to the top. */
INLINE void transpose_square(source from, idx from_stride, target to, idx to_stride) {
    vec rows[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) rows[i] = load(from + i * from_stride);
#if WIDTH > 1
    ROLLED for (int round = 1; round < WIDTH; round *= 2) {
        vec next[WIDTH];
        UNROLL for (int i = 0; i < WIDTH / 2; i++) {
            next[i] = (vec)(rows[2 * i].even, rows[2 * i + 1].even);
            next[i + WIDTH / 2] = (vec)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < WIDTH; i++) rows[i] = next[i];
    }
#endif
    UNROLL for (int i = 0; i < WIDTH; i++) store(rows[i], to + i * to_stride);
}

/* WIDTH rows of `length` floats become `length` rows of one vector. */
INLINE void transpose_rows(source from, idx from_stride, idx length, target to, idx to_stride) {
    if (length < WIDTH) {
        ROLLED for (idx i = 0; i < length; i++) {
            ROLLED for (int lane = 0; lane < WIDTH; lane++) to[i * to_stride + lane] =
                from[lane * from_stride + i];
        }
        return;
    }
    ROLLED for (idx slot = 0; slot < slot_count(length); slot++) {
        idx at = slot_start(slot, length);
        transpose_square(from + at, from_stride, to + at * to_stride, to_stride);
    }
}

#endif
