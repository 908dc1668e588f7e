/* One work-item per core, which draws tasks from a queue and owns a piece of scratch memory that stays in
 * that core's cache. What a task computes never depends on who runs it.
 *
 * TASKS, queue     how many tasks there are, and the counter that hands them out
 * SCRATCH_FLOATS   the size of a worker's piece of `scratch` */
#ifndef CPU_WORKER_CL
#define CPU_WORKER_CL

/* Each worker draws exactly one ticket too many, so the last of those can reset the queue. */
INLINE idx next_task(volatile __global int *queue, idx count, idx workers) {
    idx ticket = atomic_inc(queue);
    if (ticket == count + workers - 1) atomic_xchg(queue, 0);
    return ticket;
}

#define NEXT_TASK next_task(queue, TASKS, (idx)get_num_groups(0))
#define FOR_EACH_TASK(task) for (idx task = NEXT_TASK; task < TASKS; task = NEXT_TASK)

/* A worker's next task is not known yet. But workers that keep pace draw their tickets in turn. */
#define LIKELY_AFTER(task) ((task) + (idx)get_num_groups(0))

#define OWN_SCRATCH (scratch + get_group_id(0) * SCRATCH_FLOATS)

#endif
