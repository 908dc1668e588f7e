/* What Husk's kernels rely on, in one small launch. Each work-item writes one number for each probe, in the
 * order of `probe` in device/opencl/self_test.c, and the host compares them with its own.
 *
 * GROUP_SIZE   the work-items of a group, a power of two
 * PROBES       the numbers that a work-item writes
 *
 * The sizes are arguments, so that the compiler cannot work out the results. */
#include "codegen/subgroup.cl"

/* Passes values around the group, with barriers inside a loop. */
INLINE uint pass_around(volatile __local uint *scratch, uint lane, uint rounds) {
    uint value = lane;
    for (uint round = 1; round <= rounds; round++) {
        scratch[lane] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        value = 3 * scratch[(lane + round) % GROUP_SIZE] + lane;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return value;
}

/* The sum of 1 to GROUP_SIZE. Each work-item adds its number only if it sees its neighbour's lane. */
INLINE uint sum_over_subgroups(volatile __local uint *scratch, uint lane) {
    int next = (SUBGROUP_LANE + 1) % SUBGROUP_SIZE;
    bool sees_next = subgroup_shuffle(scratch, SUBGROUP_LANE, next) == (uint)next;
    return (uint)group_reduce(scratch, SUBGROUP_SUM, sees_next ? lane + 1 : 0);
}

/* Xorshift never reaches 0. The compiler does not know that, so it cannot shorten the loop by unrolling. */
INLINE uint xorshift(uint turns) {
    uint state = 1;
    for (uint turn = 0; turn < turns && state != 0; turn++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state;
}

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
husk_self_test(__global uint *results, uint rounds, long far_index, long stride, uint turns) {
    __local uint scratch[GROUP_SIZE];
    uint lane = get_local_id(0), item = get_global_id(0);
    __global uint *mine = results + item * PROBES;
    mine[0] = pass_around(scratch, lane, rounds);
    mine[1] = sum_over_subgroups(scratch, lane);
    mine[2] = (uint)((far_index + item) * 3 / stride);
    /* This comes last, since a driver may count the turns of all loops together. */
    mine[3] = xorshift(item == 0 ? turns : 1);
}
