/* One work-item per core, which draws tasks and owns a piece of scratch memory that stays in that core's
 * cache. What a task computes never depends on who runs it.
 *
 * TASKS, queue     how many tasks there are, and the counters that hand them out
 * SCRATCH_FLOATS   the size of a worker's piece of `scratch` */
#ifndef CPU_WORKER_CL
#define CPU_WORKER_CL

#include "codegen/ranges.cl"

#define WORKERS ((idx)get_num_groups(0))
#define OWN_WALK start_walk((idx)get_group_id(0), WORKERS)

INLINE idx next_task(volatile __global int *queue, idx count, idx workers, range_walk *walk) {
    const idx task = draw_task(queue, count, workers, walk);
    if (task < 0) leave_ranges(queue, workers, workers);
    return task;
}

#define FOR_EACH_TASK(task)                                                                                  \
    range_walk walk = OWN_WALK;                                                                              \
    for (idx task; (task = next_task(queue, TASKS, WORKERS, &walk)) >= 0;)

#define LIKELY_AFTER(task) ((task) + 1)

#define OWN_SCRATCH (scratch + get_group_id(0) * SCRATCH_FLOATS)

#endif
