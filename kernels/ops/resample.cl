/* hk_op_resample: each result is a weighted sum over a span of input rows and a span of input columns.
 *
 * INPUT_H, INPUT_W   the input's size
 * TAPS               the weights that each span has room for */
#ifndef RESAMPLE_CL
#define RESAMPLE_CL

#include "codegen/pixels.cl"

INLINE void visit(PARAMS, place at) {
    idx column_line = ROWS + at.column;
    int2 rows = vload2(at.row, spans), columns = vload2(column_line, spans);
    floats sum = (floats)(0.0f);
    for (int r = 0; r < rows.y; r++) {
        for (int s = 0; s < columns.y; s++) {
            float weight = weights[at.row * TAPS + r] * weights[column_line * TAPS + s];
            sum += weight * READ(float, source + OFFSET(at, INPUT_H, INPUT_W, rows.x + r, columns.x + s));
        }
    }
    FINISH(at, sum);
}

#endif
