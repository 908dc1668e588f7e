/* Merging the states of reductions that other work-groups have left in global memory.
 *
 * MERGED(name)     `state` or `merge` of the right width
 * STATES_AT_ONCE   how many a work-item holds in registers */
#ifndef MERGE_STATES_CL
#define MERGE_STATES_CL

/* Those numbered `first`, `first` + `step`, ... before `end`, which lie `stride` apart. */
INLINE MERGED(state) merge_states(__global const MERGED(state) * states, const idx stride, idx first,
                                  const idx end, const idx step) {
    const MERGED(state) empty = {0};
    MERGED(state) total = empty;
    /* All loads of a round start before the first is needed. */
    _Pragma("unroll 1") for (; first < end; first += STATES_AT_ONCE * step) {
        MERGED(state) some[STATES_AT_ONCE];
        UNROLL for (int i = 0; i < STATES_AT_ONCE; i++) {
            some[i] = empty;
            if (first + i * step < end) some[i] = states[(first + i * step) * stride];
        }
        UNROLL for (int i = 0; i < STATES_AT_ONCE; i++) MERGED(merge)(&total, some[i]);
    }
    return total;
}

/* OpenCL 1.2 orders no memory between groups. PTX can, and on a CPU an atomic operation does. */
#if NVIDIA_SM >= 70
#define FENCE_BETWEEN_GROUPS() __asm__ volatile("fence.acq_rel.gpu;" ::: "memory")
#elif NVIDIA_SM
#define FENCE_BETWEEN_GROUPS() __asm__ volatile("membar.gl;" ::: "memory")
#else
#define FENCE_BETWEEN_GROUPS() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

/* Counts this group in. The last of `count` then sees what all have stored, and leaves the counter at zero.
 * Whichever group that is, it merges in the same order. */
INLINE bool is_last_to_arrive(__global int *counter, const int count, __local int *arrived) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        FENCE_BETWEEN_GROUPS();
        *arrived = atomic_inc(counter) + 1;
        if (*arrived == count) {
            FENCE_BETWEEN_GROUPS();
            *counter = 0;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return *arrived == count;
}

#endif
