/* The self-test's check of all that the kernels on lanes.cl ask of a driver. Word i starts as i + (i << 16),
 * and becomes 1 if the work-item that owns it has seen what it should. */
#include "gpu/lanes.cl"

#define WORD(i) ((i)*0x10001u)

WITH_FIXED_SUBGROUPS KERNEL_OF_SIZE(GROUP_SIZE, 1, 1) void husk_self_test(__global uint *words, uint rounds,
                                                                          long far_index, long stride,
                                                                          uint turns) {
    __local float4 memory[GROUP_SIZE / 4];
    const uint lane = OWN_LANE, first = OWN_SUBGROUP * SUBGROUP_WIDTH;
    store_line((__local float *)memory + first, lane, first + lane);
    bool is_right = IN_STEP;
    if (IN_STEP) {
        const uint4 four = BLOCK_READ(uint, 4, words + 4 * first);
        const ushort narrow = BLOCK_READ(ushort, 1, (__global const ushort *)(words + first));
        const uint third = FROM_LANE(four.y, 3);
        is_right = all(four == WORD(4 * first + lane + (uint4)(0, 1, 2, 3) * SUBGROUP_WIDTH)) &
                   (narrow == first + lane / 2) & (third == WORD(4 * first + SUBGROUP_WIDTH + 3));
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const uint item = get_local_id(0);
    vstore4((uint4)(is_right & (((__local float *)memory)[item] == item)), item, words);
}
