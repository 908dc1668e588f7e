/* The start of every program. The host defines FAMILY_CPU (0 or 1), NVIDIA_SM, SUBGROUPS and `idx` before it.
 */
#ifndef PRELUDE_CL
#define PRELUDE_CL

/* Every operation rounds by itself, so a result does not depend on what was fused with it. Kernels that want
 * a fused multiply-add ask for one. */
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

/* Width 1 is spelled like the others, so that VECTOR(float, N) and LOAD(N, p) work for every N. OpenCL
 * reserves these names, so they are macros, which the compiler never sees. */
#define float1 float
#define int1 int
#define uint1 uint
#define long1 long
#define ulong1 ulong
#define char1 char
#define uchar1 uchar
#define ushort1 ushort
#define vload1(offset, pointer) ((pointer)[offset])
#define vstore1(value, offset, pointer) ((pointer)[offset] = (value))

#define VECTOR(type, width) PASTE(type, width)
/* Not through PASTE, which would expand a driver's own macro called vload. */
#define LOAD_(width, pointer) vload##width(0, pointer)
#define STORE_(width, value, pointer) vstore##width(value, 0, pointer)
#define LOAD(width, pointer) LOAD_(width, pointer)
#define STORE(width, value, pointer) STORE_(width, value, pointer)

/* The same for global memory of a known type. A compiler that targets the processor itself, as PoCL's does,
 * may split vstore into halves, but not a plain access. */
#if defined(__x86_64__) || defined(__aarch64__)
#define UNALIGNED(type, width, pointer)                                                                      \
    (((__global struct __attribute__((packed)) { VECTOR(type, width) value; } *)(pointer))->value)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#define LOAD_GLOBAL(type, width, pointer) UNALIGNED(type, width, pointer)
#define STORE_GLOBAL(type, width, value, pointer) (UNALIGNED(type, width, pointer) = (value))
#else
#if NVIDIA_SM
#define PREFETCH(pointer) __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(pointer))
#else
#define PREFETCH(pointer) prefetch(pointer, 1)
#endif
#define LOAD_GLOBAL(type, width, pointer) LOAD(width, pointer)
#define STORE_GLOBAL(type, width, value, pointer) STORE(width, value, pointer)
#endif

/* Stores an aligned vector past the caches, which spares reading the line that it overwrites. Other cores see
 * such stores only after END_STREAMS. */
#ifdef __x86_64__
#define STREAM(value, pointer) __builtin_nontemporal_store(value, pointer)
#define END_STREAMS __builtin_ia32_sfence()
#else
#define STREAM(value, pointer) (*(pointer) = (value))
#define END_STREAMS
#endif

/* The suffix that built-in functions take for a width. */
#define SUFFIX_1
#define SUFFIX_2 2
#define SUFFIX_4 4
#define SUFFIX_8 8
#define SUFFIX_16 16
#define WITH_WIDTH(name, width) PASTE(name, PASTE(SUFFIX_, width))
#define CONVERT(type, width, value) WITH_WIDTH(PASTE(convert_, type), width)(value)
#define AS(type, width, value) WITH_WIDTH(PASTE(as_, type), width)(value)
#define SPLAT(T, N, value) ((VECTOR(T, N))(value))
#define BITS(N, a) AS(int, N, a)

/* The cpu family does its own vectorizing. Unless told so, Intel's compiler spends seconds on another copy.
 */
#if FAMILY_CPU
#define KERNEL_OF_SIZE(x, y, z) __kernel __attribute__((reqd_work_group_size(x, y, z), vec_type_hint(float4)))
#else
#define KERNEL_OF_SIZE(x, y, z) __kernel __attribute__((reqd_work_group_size(x, y, z)))
#endif

#define LINE_FLOATS 16 /* in a CPU's cache line */

#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))

/* Runs its body for this work-item's share of the ITEM_COUNT that hk_cl_launch_items() was given. On a CPU
 * that share is ITEM_RUN. */
#if FAMILY_CPU
#define FOR_EACH_ITEM(i)                                                                                     \
    for (idx i = (idx)get_group_id(0) * ITEM_RUN, i##_end = min(i + ITEM_RUN, (idx)ITEM_COUNT); i < i##_end; \
         i++)
#else
#define FOR_EACH_ITEM(i)                                                                                     \
    for (idx i = (idx)get_global_id(0), i##_end = min(i + 1, (idx)ITEM_COUNT); i < i##_end; i++)
#endif

#endif
