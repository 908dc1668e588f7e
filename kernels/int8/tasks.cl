/* How the CPU's integer kernels share their work. A task is a block of one image's results, for some panels.
 *
 * BLOCK_H, BLOCK_W, TASK_PANELS   a task's share
 * TASKS, queue                    as in codegen/worker.cl
 * SCRATCH_BYTES                   the size of a worker's piece of `scratch` */
#ifndef INT8_TASKS_CL
#define INT8_TASKS_CL

#include "codegen/worker.cl"
#include "int8/problem.cl"

#define OWN_BYTES (scratch + get_group_id(0) * SCRATCH_BYTES)

/* The inputs along an axis that a run of outputs reads. */
#define REACH(axis, outputs) (((outputs)-1) * STRIDE_##axis + (KERNEL_##axis - 1) * DILATION_##axis + 1)

typedef struct {
    idx block; /* its number */
    idx image, top, left, height, width;
    idx first_panel, end_panel; /* counted through all groups */
} task;

INLINE bool take_task(PARAMS, range_walk *walk, task *t) {
    idx rest = next_task(queue, TASKS, WORKERS, walk);
    if (rest < 0) return false;
    t->first_panel = split_off(&rest, CEIL_DIV(GROUPS * PANELS, TASK_PANELS)) * TASK_PANELS;
    t->end_panel = min(t->first_panel + TASK_PANELS, (idx)(GROUPS * PANELS));
    t->block = rest;
    t->left = split_off(&rest, CEIL_DIV(OUT_W, BLOCK_W)) * BLOCK_W;
    t->top = split_off(&rest, CEIL_DIV(OUT_H, BLOCK_H)) * BLOCK_H;
    t->image = rest;
    t->height = min(BLOCK_H, OUT_H - t->top);
    t->width = min(BLOCK_W, OUT_W - t->left);
    return true;
}

#endif
