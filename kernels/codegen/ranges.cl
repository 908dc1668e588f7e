/* Sharing tasks out among workers, one for each core. Each has a range of its own, and takes that in order.
 * So it knows what comes next, and meets the same part of an image in each layer, while that is still in its
 * core's cache. When it is done it helps the others, so any one worker would do all.
 *
 * `tickets` has a counter for each worker, a cache line apart. They start as zeros. */
#ifndef CODEGEN_RANGES_CL
#define CODEGEN_RANGES_CL

typedef struct {
    idx owner, unvisited; /* ranges */
} range_walk;

INLINE range_walk start_walk(idx worker, idx workers) {
    return (range_walk){worker, workers};
}

/* The next of `count` tasks, or -1. */
INLINE idx draw_task(volatile __global int *tickets, idx count, idx workers, range_walk *walk) {
    const idx share = count / workers, longer = count % workers;
    for (; walk->unvisited > 0;
         walk->unvisited--, walk->owner = walk->owner + 1 < workers ? walk->owner + 1 : 0) {
        volatile __global int *counter = tickets + walk->owner * LINE_FLOATS;
        const idx length = share + (walk->owner < longer);
#if defined(__x86_64__) || defined(__aarch64__)
        /* Unlike drawing, looking lets all cores keep the line. */
        if (*counter >= length) continue;
#endif
        const idx ticket = atomic_inc(counter);
        if (ticket < length) return walk->owner * share + min(walk->owner, longer) + ticket;
    }
    return -1;
}

/* Every worker ends with this. The last one zeroes the `lines` counters, and the one after them that counts
 * the workers who have left. */
INLINE void leave_ranges(volatile __global int *counters, idx lines, idx workers) {
    if (atomic_inc(counters + lines * LINE_FLOATS) != workers - 1) return;
    for (idx i = 0; i <= lines; i++) atomic_xchg(counters + i * LINE_FLOATS, 0);
}

#endif
