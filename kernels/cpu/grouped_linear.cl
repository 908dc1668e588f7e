/* Rows [slots, DEPTH] times the transposed weights of each tile's expert. A task has BLOCK_ROWS slots, and
 * each run of one expert among them is a block of cpu/product.cl.
 *
 * EXPERTS, B_EXPERT   how many there are, and the stride between their weights
 * TILES, SLOTS        the tiles of the sort, and the slots of each
 * and all that cpu/product.cl takes */
#include "codegen/fault.cl"
#include "cpu/product.cl"

#define TASK_TILES (BLOCK_ROWS / SLOTS)

/* The run from tile `first` of the task on. Without an expert its sum is empty. */
INLINE block run_of(PARAMS, idx task, idx first) {
    block own;
    task = min(task, TASKS - 1);
    take_panels(ARGS, &own, &task);
    first += task * TASK_TILES;
    const int expert = tiles[first];
    idx end = first + 1;
    while (end < min((task + 1) * TASK_TILES, (idx)TILES) && tiles[end] == expert) end++;
    if (expert >= EXPERTS) RAISE_FAULT(FAULT_INDEX, expert, EXPERTS);
    own.depth = within(expert, EXPERTS) ? DEPTH : 0;
    own.matrix = 0;
    own.first_row = first * SLOTS;
    own.rows = (end - first) * SLOTS;
    own.strip = NO_STRIP;
    own.left = a + own.first_row * A_ROW;
    own.right = b + (own.depth > 0 ? (size_t)expert * B_EXPERT : 0);
    return own;
}

KERNEL {
    BIND_ARGS;
    idx held_strip = NO_STRIP;
    FOR_EACH_TASK(task) {
        block own = run_of(ARGS, task, 0);
        for (bool ends = false; !ends;) {
            const idx end = (own.first_row + own.rows) / SLOTS;
            ends = end % TASK_TILES == 0 || end == TILES;
            const block next = run_of(ARGS, ends ? LIKELY_AFTER(task) : task, ends ? 0 : end % TASK_TILES);
            multiply_block(ARGS, own, next, &held_strip);
            own = next;
        }
    }
}
