/* How the CPU's integer kernels share their work. A task is a block of one image's results, for some panels.
 *
 * Each worker owns a range of tasks and takes them in order. So it knows which weights come next, and meets
 * the same part of an image in each layer. When it is done it helps its next few neighbours.
 *
 * BLOCK_H, BLOCK_W, TASK_PANELS   a task's share
 * TASKS, queues                   how many there are, and a counter for each range, a cache line apart
 * SCRATCH_BYTES                   the size of a worker's piece of `scratch` */
#ifndef INT8_TASKS_CL
#define INT8_TASKS_CL

#include "int8/problem.cl"

#define WORKERS ((idx)get_num_groups(0))
#define HELPERS min(WORKERS, (idx)4) /* that draw from each range, its owner among them */
#define OWN_BYTES (scratch + get_group_id(0) * SCRATCH_BYTES)

/* The inputs along an axis that a run of outputs reads. */
#define REACH(axis, outputs) (((outputs)-1) * STRIDE_##axis + (KERNEL_##axis - 1) * DILATION_##axis + 1)

typedef struct {
    idx block; /* its number */
    idx image, top, left, height, width;
    idx first_panel, end_panel; /* counted through all groups */
} task;

/* Each helper draws one ticket too many from a range, so the last of those can reset its counter. `turn`
 * starts at 0. */
INLINE bool next_task(PARAMS, idx *turn, task *t) {
    for (; *turn < HELPERS; ++*turn) {
        const idx owner = ((idx)get_group_id(0) + *turn) % WORKERS;
        const idx share = TASKS / WORKERS, longer = TASKS % WORKERS, count = share + (owner < longer);
        volatile __global int *queue = queues + owner * LINE_FLOATS;
        const idx ticket = atomic_inc(queue);
        if (ticket == count + HELPERS - 1) atomic_xchg(queue, 0);
        if (ticket >= count) continue;
        idx rest = owner * share + min(owner, longer) + ticket;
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
    return false;
}

#endif
