/* For each expert, a [slots, ROWS] transposed times b [slots, COLUMNS] over its tiles. A task is one block of
 * cpu/product.cl, and takes what that does.
 *
 * TILES, SLOTS   the tiles of the sort, and the slots of each */
#include "cpu/product.cl"
#include "ops/expert_tiles.cl"

INLINE block block_of(PARAMS, idx task) {
    block own;
    task = min(task, TASKS - 1);
    own.first_row = take(&task, CEIL_DIV(ROWS, BLOCK_ROWS)) * BLOCK_ROWS;
    own.rows = min((idx)BLOCK_ROWS, ROWS - own.first_row);
    own.strip = task;
    take_panels(ARGS, &own, &task);
    own.matrix = task;
    const idx first = first_tile(ARGS, task) * SLOTS;
    own.depth = max(first_tile(ARGS, task + 1) * SLOTS - first, (idx)0);
    own.left = a + first * A_STEP + own.first_row * A_ROW;
    own.right = b + first * B_STEP;
    return own;
}

KERNEL {
    BIND_ARGS;
    idx held_strip = NO_STRIP;
    FOR_EACH_TASK(task)
    multiply_block(ARGS, block_of(ARGS, task), block_of(ARGS, LIKELY_AFTER(task)), &held_strip);
}
