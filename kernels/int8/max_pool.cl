/* The largest code of each window. It takes what codegen/pixels.cl and codegen/window.cl do. */
#include "codegen/pixels.cl"
#include "codegen/window.cl"

INLINE void visit(PARAMS, place at) {
    VECTOR(uchar, LANES) best = 0;
    FOR_EACH_TAP(H, at.row, r, row) {
        FOR_EACH_TAP(W, at.column, s, column) {
            VECTOR(uchar, LANES) code = READ(uchar, source + OFFSET(at, INPUT_H, INPUT_W, row, column));
            best = code > best ? code : best;
        }
    }
    FINISH(at, CONVERT(int, LANES, best));
}
