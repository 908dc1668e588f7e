/* Workers as in codegen/worker.cl, whose tasks come in phases. A phase reads what those before it wrote. That
 * saves launches, each of which puts the driver's threads to sleep and wakes them.
 *
 * A worker that runs out of tasks waits for the others, and leaves if that takes long. The one that finishes
 * a phase's last task never waits, so nothing depends on workers running at the same time.
 *
 * PHASES, counters   how many phases there are, and 2 * PHASES + 1 cache lines of zeros
 * PATIENCE           about how many cycles a worker waits */
#ifndef CODEGEN_PHASES_CL
#define CODEGEN_PHASES_CL

#include "codegen/worker.cl"

#if defined(__x86_64__) || defined(__aarch64__)
#define PUBLISH __sync_synchronize()
#else
#define PUBLISH mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#ifdef __x86_64__
#define PAUSE __builtin_ia32_pause()
#define PAUSE_CYCLES 64
#else
#define PAUSE
#define PAUSE_CYCLES 2
#endif

#define COUNTER(number) ((volatile __global int *)counters + (number)*LINE_FLOATS)
#define DRAWN(phase) COUNTER(2 * (phase))
#define FINISHED(phase) COUNTER(2 * (phase) + 1)
#define DEPARTED COUNTER(2 * PHASES)

INLINE idx finish_task(PARAMS, int phase) {
    PUBLISH;
    atomic_inc(FINISHED(phase));
    return atomic_inc(DRAWN(phase));
}

#define FOR_EACH_TASK_OF(phase, count, task)                                                                 \
    for (idx task = atomic_inc(DRAWN(phase)); task < (count); task = finish_task(ARGS, phase))

/* For a phase of at most 31 tasks, where a worker is best at the one of its own number. It takes that first,
 * and then any that nobody has. */
#define FOR_EACH_CLAIMED_TASK(phase, count, task)                                                            \
    for (idx turn = 0, task; (task = claim_task(ARGS, phase, count, &turn)) >= 0;                            \
         PUBLISH, atomic_inc(FINISHED(phase)))

INLINE idx claim_task(PARAMS, int phase, idx count, idx *turn) {
    while (*turn < count) {
        const int task = (int)(get_group_id(0) + (*turn)++) % count, bit = 1 << task;
        if (!(*DRAWN(phase) & bit) && !(atomic_or(DRAWN(phase), bit) & bit)) return task;
    }
    return -1;
}

/* False if the worker is to leave. */
INLINE bool await_phase(PARAMS, int phase, idx count) {
    for (long waited = 0; *FINISHED(phase) < count; waited += PAUSE_CYCLES) {
        if (waited > PATIENCE) return false;
        PAUSE;
    }
    PUBLISH;
    return true;
}

/* Every worker ends with this. The last one makes the counters ready for the next run. */
INLINE void leave_phases(PARAMS) {
    if (atomic_inc(DEPARTED) != (int)get_num_groups(0) - 1) return;
    for (int i = 0; i <= 2 * PHASES; i++) *COUNTER(i) = 0;
}

#endif
