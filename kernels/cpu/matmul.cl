/* The matrix product, on operands with any strides. A task is one block of cpu/product.cl.
 *
 * ROWS, DEPTH        the sizes of one product
 * A_OUTER, A_INNER   the strides of a between matrices, which count in two dimensions; likewise B_
 * INNER_BATCH        the size of the inner one
 * and all that cpu/product.cl takes */
#include "cpu/product.cl"

INLINE block block_of(PARAMS, idx task) {
    block own;
    own.depth = task < TASKS ? DEPTH : 0;
    task = min(task, TASKS - 1);
    own.first_row = take(&task, CEIL_DIV(ROWS, BLOCK_ROWS)) * BLOCK_ROWS;
    own.rows = min((idx)BLOCK_ROWS, ROWS - own.first_row);
    own.strip = task;
    take_panels(ARGS, &own, &task);
    own.matrix = task;
    own.left = a + task / INNER_BATCH * A_OUTER + task % INNER_BATCH * A_INNER + own.first_row * A_ROW;
    own.right = b + task / INNER_BATCH * B_OUTER + task % INNER_BATCH * B_INNER;
    return own;
}

KERNEL {
    BIND_ARGS;
    idx held_strip = NO_STRIP;
    FOR_EACH_TASK(task)
    multiply_block(ARGS, block_of(ARGS, task), block_of(ARGS, LIKELY_AFTER(task)), &held_strip);
}
