/* Workers as in codegen/worker.cl, whose tasks come in phases. A phase reads what those before it wrote. That
 * saves launches, each of which puts the driver's threads to sleep and wakes them.
 *
 * A worker that runs out of tasks waits for the others, and leaves if that takes long. The one that finishes
 * a phase's last task never waits, so nothing depends on workers running at the same time.
 *
 * PHASES, counters   how many phases there are, and PHASES * (WORKERS + 1) + 1 cache lines of zeros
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

#define DRAWN(phase) ((volatile __global int *)counters + (phase) * (WORKERS + 1) * LINE_FLOATS)
#define FINISHED(phase) (DRAWN(phase) + WORKERS * LINE_FLOATS)

/* A worker reports its tasks only when it finds no more, since the counter has to come from another core. */
INLINE idx next_task_of(PARAMS, int phase, idx count, range_walk *walk, int *done) {
    const idx task = draw_task(DRAWN(phase), count, WORKERS, walk);
    if (task >= 0) ++*done;
    if (task >= 0 || *done == 0) return task;
    PUBLISH;
    atomic_add(FINISHED(phase), *done);
    return task;
}

#define FOR_EACH_TASK_OF(phase, count, task)                                                                 \
    range_walk walk_##phase = OWN_WALK;                                                                      \
    int done_##phase = 0;                                                                                    \
    for (idx task; (task = next_task_of(ARGS, phase, count, &walk_##phase, &done_##phase)) >= 0;)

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
    leave_ranges(counters, PHASES * (WORKERS + 1), WORKERS);
}

#endif
