/* Several launches of the cpu family as the steps of one. The host's side is device/opencl/codegen/join.c.
 *
 * A work-item is a worker. It draws a step's work-groups and runs them, and then waits for those that others
 * have drawn. So it only ever waits for a worker that is running, and one alone would do all.
 *
 * progress               for each step a cache line for each worker and one for the finished groups, and
 *                        then one for the workers that have left; all zero between launches
 * first_step, end_step   the steps to run
 * patience               the pauses after which a worker leaves. It is then probably taking the core of the
 *                        one that it waits for. */
#include "codegen/ranges.cl"

#define WORKERS ((idx)get_num_groups(0))
#define DRAWN(step) (progress + (step) * (WORKERS + 1) * LINE_FLOATS)
#define FINISHED(step) (DRAWN(step) + WORKERS * LINE_FLOATS)

INLINE bool await_count(__global int *counter, int count, int patience) {
    for (int tries = 0; tries < patience; tries++) {
        if (__atomic_load_n(counter, __ATOMIC_ACQUIRE) == count) return true;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    return false;
}

/* `call` runs the work-group `group`. */
#define STEP(step, groups, call)                                                                             \
    if (stays && step >= first_step && step < end_step) {                                                    \
        range_walk walk = start_walk((idx)get_group_id(0), WORKERS);                                         \
        int done = 0;                                                                                        \
        for (idx group; (group = draw_task(DRAWN(step), groups, WORKERS, &walk)) >= 0; done++) call;         \
        if (done > 0) __atomic_fetch_add(FINISHED(step), done, __ATOMIC_ACQ_REL);                            \
        stays = step + 1 < end_step && await_count(FINISHED(step), groups, patience);                        \
    }

#define LEAVE(steps) leave_ranges(progress, (steps) * (WORKERS + 1), WORKERS)
