/* Sub-groups: work-items that exchange values without going through memory, where the device allows it.
 *
 * The work-group is one-dimensional and its size a power of two. All of its work-items make each call
 * together, since without hardware support a call holds barriers. `scratch` is GROUP_SIZE uints of local
 * memory. It is volatile because PoCL 7.1 otherwise reads it after the barrier that follows the read. Nothing
 * may assume the size of a sub-group. */
#ifndef SUBGROUP_CL
#define SUBGROUP_CL

/* The values of SUBGROUPS, as in hk_cl_subgroups. A driver may list an extension that its compiler offers
 * only in later versions of the language. */
#if SUBGROUPS == 3 && GROUP_SIZE >= 32
#define SUBGROUPS_PTX
#elif SUBGROUPS == 2 && defined(cl_intel_subgroups)
#define SUBGROUPS_INTEL
#elif SUBGROUPS == 1 && (defined(cl_khr_subgroups) || defined(__opencl_c_subgroups))
#define SUBGROUPS_KHRONOS
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#endif

#if defined(SUBGROUPS_INTEL) || defined(SUBGROUPS_KHRONOS)
#define SUBGROUPS_BUILT_IN
#define SUBGROUP_SIZE ((int)get_sub_group_size())
#define SUBGROUP_LANE ((int)get_sub_group_local_id())
#define SUBGROUP_ID ((int)get_sub_group_id())
#define SUBGROUP_COUNT ((int)get_num_sub_groups())
#else
#define SUBGROUP_SIZE (GROUP_SIZE < 32 ? GROUP_SIZE : 32)
#define SUBGROUP_LANE ((int)get_local_id(0) % SUBGROUP_SIZE)
#define SUBGROUP_ID ((int)get_local_id(0) / SUBGROUP_SIZE)
#define SUBGROUP_COUNT (GROUP_SIZE / SUBGROUP_SIZE)
#endif

/* The value of another lane, which each work-item chooses for itself. */
INLINE uint subgroup_shuffle(volatile __local uint *scratch, uint value, int lane) {
#if defined(SUBGROUPS_PTX)
    uint result;
    asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=r"(result) : "r"(value), "r"(lane));
    return result;
#elif defined(SUBGROUPS_INTEL)
    return intel_sub_group_shuffle(value, (uint)lane);
#elif defined(SUBGROUPS_KHRONOS) && defined(cl_khr_subgroup_shuffle)
    return sub_group_shuffle(value, (uint)lane);
#else
    scratch[SUBGROUP_ID * SUBGROUP_SIZE + SUBGROUP_LANE] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint result = scratch[SUBGROUP_ID * SUBGROUP_SIZE + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return result;
#endif
}

/* The value of one lane, the same for all. */
INLINE uint subgroup_broadcast(volatile __local uint *scratch, uint value, int lane) {
#ifdef SUBGROUPS_BUILT_IN
    return sub_group_broadcast(value, (uint)lane);
#else
    return subgroup_shuffle(scratch, value, lane);
#endif
}

/* --- Reductions, whose result every work-item gets. What a NaN does to a maximum is not defined. -------- */

#define SUBGROUP_SUM 0
#define SUBGROUP_MAX 1

INLINE float subgroup_combine(int how, float a, float b) {
    return how == SUBGROUP_SUM ? a + b : fmax(a, b);
}

/* Combines `count` values from scratch[first] on, which other work-items have just written. */
INLINE float subgroup_collect(volatile __local uint *scratch, int how, int first, int count) {
    barrier(CLK_LOCAL_MEM_FENCE);
    float result = as_float(scratch[first]);
    for (int i = 1; i < count; i++) result = subgroup_combine(how, result, as_float(scratch[first + i]));
    barrier(CLK_LOCAL_MEM_FENCE);
    return result;
}

INLINE float subgroup_reduce(volatile __local uint *scratch, int how, float value) {
#if defined(SUBGROUPS_BUILT_IN)
    return how == SUBGROUP_SUM ? sub_group_reduce_add(value) : sub_group_reduce_max(value);
#elif defined(SUBGROUPS_PTX)
    UNROLL for (int distance = SUBGROUP_SIZE / 2; distance > 0; distance /= 2) {
        uint other = subgroup_shuffle(scratch, as_uint(value), SUBGROUP_LANE ^ distance);
        value = subgroup_combine(how, value, as_float(other));
    }
    return value;
#else
    scratch[get_local_id(0)] = as_uint(value);
    return subgroup_collect(scratch, how, SUBGROUP_ID * SUBGROUP_SIZE, SUBGROUP_SIZE);
#endif
}

/* The same over the whole work-group. */
INLINE float group_reduce(volatile __local uint *scratch, int how, float value) {
    value = subgroup_reduce(scratch, how, value);
    if (SUBGROUP_LANE == 0) scratch[SUBGROUP_ID] = as_uint(value);
    return subgroup_collect(scratch, how, 0, SUBGROUP_COUNT);
}

/* --- Blocks of 1, 2, 4 or 8 uints or ushorts for each lane ---------------------------------------------
 *
 * Component i of a lane's vector lies at pointer[i * SUBGROUP_SIZE + SUBGROUP_LANE]. The pointer is to global
 * memory, the same for all lanes, and aligned to 16 bytes. */

/* Not through VECTOR, which would drop a count of 1 from the name. */
#define BLOCK_READ(type, count, pointer) PASTE(PASTE(block_read_, type), count)(pointer)
#define BLOCK_WRITE(type, count, pointer, value) PASTE(PASTE(block_write_, type), count)(pointer, value)

#define PORTABLE_BLOCKS(type, count, suffix)                                                                 \
    INLINE type##count block_read_##type##count(const __global type *pointer) {                              \
        type parts[count];                                                                                   \
        UNROLL for (int i = 0; i < count; i++) parts[i] = pointer[i * SUBGROUP_SIZE + SUBGROUP_LANE];        \
        return vload##count(0, parts);                                                                       \
    }                                                                                                        \
    INLINE void block_write_##type##count(__global type *pointer, type##count value) {                       \
        type parts[count];                                                                                   \
        vstore##count(value, 0, parts);                                                                      \
        UNROLL for (int i = 0; i < count; i++) pointer[i * SUBGROUP_SIZE + SUBGROUP_LANE] = parts[i];        \
    }

#define INTEL_BLOCKS(type, count, suffix)                                                                    \
    INLINE type##count block_read_##type##count(const __global type *pointer) {                              \
        return WITH_WIDTH(intel_sub_group_block_read##suffix, count)(pointer);                               \
    }                                                                                                        \
    INLINE void block_write_##type##count(__global type *pointer, type##count value) {                       \
        WITH_WIDTH(intel_sub_group_block_write##suffix, count)(pointer, value);                              \
    }

#define EACH_BLOCK_SIZE(define, type, suffix)                                                                \
    define(type, 1, suffix) define(type, 2, suffix) define(type, 4, suffix) define(type, 8, suffix)

/* clang-format off */
#ifdef SUBGROUPS_INTEL
EACH_BLOCK_SIZE(INTEL_BLOCKS, uint, )
#else
EACH_BLOCK_SIZE(PORTABLE_BLOCKS, uint, )
#endif
#if defined(SUBGROUPS_INTEL) && defined(cl_intel_subgroups_short)
EACH_BLOCK_SIZE(INTEL_BLOCKS, ushort, _us)
#else
EACH_BLOCK_SIZE(PORTABLE_BLOCKS, ushort, _us)
#endif
/* clang-format on */

#endif
