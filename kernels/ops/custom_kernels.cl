/* What a program's own kernels can call; docs/custom-ops.md lists it. The host appends their source.
 *
 *   GROUP_IS_ROW   whether the work-group is one-dimensional, with a power of two for its size
 *
 * Only such a group has Husk's sub-groups. Any other counts as one sub-group, in local memory. */
#ifndef CUSTOM_KERNELS_CL
#define CUSTOM_KERNELS_CL

#define HUSK_FLOATS(width) VECTOR(float, width)

INLINE float husk_lane_sum1(float v) {
    return v;
}
INLINE float husk_lane_sum2(float2 v) {
    return v.x + v.y;
}
INLINE float husk_lane_sum4(float4 v) {
    return husk_lane_sum2(v.lo + v.hi);
}
INLINE float husk_lane_sum8(float8 v) {
    return husk_lane_sum4(v.lo + v.hi);
}
INLINE float husk_lane_sum16(float16 v) {
    return husk_lane_sum8(v.lo + v.hi);
}
#define HUSK_LANE_SUM(width, v) PASTE(husk_lane_sum, width)(v)

/* --- Work-groups and sub-groups. `shared` is GROUP_SIZE uints of local memory. -------------------------- */

#include "codegen/subgroup.cl"

#if GROUP_IS_ROW && GROUP_SIZE > 1
#define HUSK_SUBGROUP_SIZE SUBGROUP_SIZE
#define HUSK_SUBGROUP_COUNT SUBGROUP_COUNT
#define HUSK_SUBGROUP_ID SUBGROUP_ID
#define HUSK_SUBGROUP_LANE SUBGROUP_LANE
#define husk_subgroup_reduce subgroup_reduce
#define husk_group_reduce group_reduce
#define husk_subgroup_shuffle(shared, value, lane)                                                           \
    as_float(subgroup_shuffle(shared, as_uint((float)(value)), lane))
#else
#define HUSK_SUBGROUP_SIZE GROUP_SIZE
#define HUSK_SUBGROUP_COUNT 1
#define HUSK_SUBGROUP_ID 0
#define HUSK_SUBGROUP_LANE                                                                                   \
    ((int)((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)))
#define husk_subgroup_reduce husk_group_reduce

INLINE float husk_group_reduce(volatile __local uint *shared, int how, float value) {
    if (GROUP_SIZE == 1) return value;
    shared[HUSK_SUBGROUP_LANE] = as_uint(value);
    return subgroup_collect(shared, how, 0, GROUP_SIZE);
}

INLINE float husk_subgroup_shuffle(volatile __local uint *shared, float value, int lane) {
    if (GROUP_SIZE == 1) return value;
    shared[HUSK_SUBGROUP_LANE] = as_uint(value);
    return subgroup_collect(shared, SUBGROUP_SUM, lane, 1);
}
#endif

#define husk_subgroup_sum(shared, value) husk_subgroup_reduce(shared, SUBGROUP_SUM, value)
#define husk_subgroup_max(shared, value) husk_subgroup_reduce(shared, SUBGROUP_MAX, value)
#define husk_group_sum(shared, value) husk_group_reduce(shared, SUBGROUP_SUM, value)
#define husk_group_max(shared, value) husk_group_reduce(shared, SUBGROUP_MAX, value)

/* --- Random numbers ------------------------------------------------------------------------------------ */

#define RANDOM_WIDTH 1
#include "codegen/threefry.cl"

typedef struct {
    uint8 run;
    uint stream;
    long first;
} husk_random;

INLINE uint husk_random_bits(husk_random random, long index) {
    return random_bits1(random.run, random.stream, random.first + index);
}
INLINE float husk_random_uniform(husk_random random, long index) {
    return UNIT_UNIFORM(1, husk_random_bits(random, index));
}
INLINE float husk_random_normal(husk_random random, long index) {
    return random_normal1(random.run, random.stream, random.first + index);
}

/* Names that a program may well want for itself. */
#undef ARGS
#undef AS
#undef CEIL_DIV
#undef CONVERT
#undef GROUP_ID
#undef INLINE
#undef LOAD
#undef PARAMS
#undef PREFETCH
#undef STORE
#undef STREAM
#undef UNROLL

#endif
