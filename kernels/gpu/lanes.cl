/* Sub-groups of a width that the host has chosen, for kernels whose lanes share what they load.
 *
 * SUBGROUP_WIDTH   that width; the work-group is a multiple of it
 *
 * Intel's compiler can be told the width. Another driver's sub-groups serve if they happen to have it.
 * Otherwise IN_STEP is false, and a kernel must load for itself what another lane would have given it. */
#ifndef GPU_LANES_CL
#define GPU_LANES_CL
#include "codegen/subgroup.cl"

#if defined(SUBGROUPS_INTEL) && defined(cl_intel_required_subgroup_size) && SUBGROUP_WIDTH <= 32
#define WITH_FIXED_SUBGROUPS __attribute__((intel_reqd_sub_group_size(SUBGROUP_WIDTH)))
#define IN_STEP 1
#elif defined(SUBGROUPS_BUILT_IN) && defined(__AMDGCN_WAVEFRONT_SIZE) /* its library asks at run time */
#define WITH_FIXED_SUBGROUPS
#define IN_STEP (__AMDGCN_WAVEFRONT_SIZE == SUBGROUP_WIDTH)
#elif defined(SUBGROUPS_BUILT_IN)
#define WITH_FIXED_SUBGROUPS
#define IN_STEP (get_max_sub_group_size() == SUBGROUP_WIDTH)
#else
#define WITH_FIXED_SUBGROUPS
#define IN_STEP 0
#endif

#define OWN_LANE (IN_STEP ? (uint)SUBGROUP_LANE : (uint)get_local_id(0) % SUBGROUP_WIDTH)
#define OWN_SUBGROUP (IN_STEP ? (uint)SUBGROUP_ID : (uint)get_local_id(0) / SUBGROUP_WIDTH)

/* It means something only IN_STEP, but must not depend on that: to PoCL it is a barrier, and a few of those
 * in branches take minutes to build. On Intel's GPUs a constant lane costs no instruction. */
#ifdef SUBGROUPS_BUILT_IN
#define FROM_LANE(value, lane) sub_group_broadcast(value, (uint)(lane))
#else
#define FROM_LANE(value, lane) (value)
#endif

/* Each lane's value goes to line[lane]. The line is aligned to 16 bytes. */
INLINE void store_line(__local float *line, uint lane, float value) {
#if defined(SUBGROUPS_INTEL) && defined(cl_intel_subgroup_local_block_io)
    if (IN_STEP) {
        intel_sub_group_block_write((__local uint *)line, as_uint(value));
        return;
    }
#endif
    line[lane] = value;
}

#endif
