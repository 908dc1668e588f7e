/* The Kronecker product with a 2 by 2 right factor, which stays in registers. Two floats of a row of `a`, be
 * they two numbers or one complex one, make four floats in each of two rows. COLUMNS counts floats.
 *
 * IS_COMPLEX   whether pairs of floats are complex numbers */
#include "ops/spans.cl"

KERNEL {
    BIND_ARGS;
#if IS_COMPLEX
    /* (p + i q) b = p b + q (i b) */
    const float4 upper = vload4(0, b), lower = vload4(1, b), turn = (float4)(-1, 1, -1, 1);
#define TIMES(pair, row) ((pair).x * (row) + (pair).y * ((row).yxwz * turn))
#else
    const float4 upper = vload4(0, b).xyxy, lower = vload4(0, b).zwzw;
#define TIMES(pair, row) ((pair).xxyy * (row))
#endif
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        const __global float *from = a + at.row * COLUMNS;
        __global float *first = y + at.row * COLUMNS * 4, *second = first + COLUMNS * 2;
        FOR_VECTORS(at) {
            float2 pair = vload2(0, from + at.column);
            vstore4(TIMES(pair, upper), 0, first + 2 * at.column);
            vstore4(TIMES(pair, lower), 0, second + 2 * at.column);
        }
        FOR_THE_REST(at) {
            vstore2(from[at.column] * upper.xy, 0, first + 2 * at.column);
            vstore2(from[at.column] * lower.xy, 0, second + 2 * at.column);
        }
    }
}
