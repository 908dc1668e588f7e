/* hk_op_im2col, or with COL2IM its adjoint, over row-major tensors. An item is SPAN neighbours in one row of
 * the result: the whole row in the cpu family, and one element in the gpu family.
 *
 * SPANS   the items of a row
 * and all that codegen/window.cl takes */
#ifndef IM2COL_CL
#define IM2COL_CL

#include "codegen/window.cl"

#ifdef COL2IM
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx line = item / SPANS, plane = line / INPUT_H, row = line % INPUT_H, first = item % SPANS * SPAN;
        for (idx column = first; column < first + SPAN; column++) {
            float sum = 0.0f;
            FOR_EACH_WINDOW(H, row, p) {
                FOR_EACH_WINDOW(W, column, q) {
                    idx tap = (plane * KERNEL_H + TAP_OF(H, p, row)) * KERNEL_W + TAP_OF(W, q, column);
                    sum += source[(tap * OUTPUT_H + p) * OUTPUT_W + q];
                }
            }
            result[line * INPUT_W + column] = sum;
        }
    }
}
#else
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx line = item / SPANS, tap = line / OUTPUT_H, plane = tap / KERNEL_W / KERNEL_H;
        idx row = POSITION(H, line % OUTPUT_H, tap / KERNEL_W % KERNEL_H), s = tap % KERNEL_W;
        idx first = item % SPANS * SPAN;
        for (idx q = first; q < first + SPAN; q++) {
            idx column = POSITION(W, q, s);
            bool inside = INSIDE(H, row) && INSIDE(W, column);
            result[line * OUTPUT_W + q] = inside ? source[(plane * INPUT_H + row) * INPUT_W + column] : 0.0f;
        }
    }
}
#endif

#endif
