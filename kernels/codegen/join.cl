/* Several launches of the cpu family as the steps of one. The host's side is device/opencl/codegen/join.c.
 *
 * A work-item is a worker. It draws a step's work-groups from a counter and runs them, and then waits for
 * those that others have drawn. So it only ever waits for a worker that is running, and one alone would do
 * all.
 *
 * progress                for each step a cache line with its two counters, and then one for the workers that
 *                         have left; all zero between launches
 * first_step, end_step    the steps to run
 * patience                the pauses after which a worker leaves. It is then probably taking the core of the
 * one that it waits for. */

#define DRAWN(step) (progress + (step)*LINE_FLOATS)
#define FINISHED(step) (DRAWN(step) + 1)

INLINE int count_up(__global int *counter) {
    return __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
}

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
        for (int group; (group = count_up(DRAWN(step))) < groups; count_up(FINISHED(step))) call;            \
        stays = step + 1 < end_step && await_count(FINISHED(step), groups, patience);                        \
    }

INLINE void leave(__global int *progress, int steps, int workers) {
    if (count_up(DRAWN(steps)) != workers - 1) return;
    for (int step = 0; step <= steps; step++) *DRAWN(step) = *FINISHED(step) = 0;
}
