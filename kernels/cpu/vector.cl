/* Vectors of WIDTH floats, and how they cover a row of any length. */
#ifndef CPU_VECTOR_CL
#define CPU_VECTOR_CL

typedef VECTOR(float, WIDTH) vec;
typedef const __global float *source;
typedef __global float *target;

/* Unrolling the outer loops would only cost build time. */
#define ROLLED _Pragma("nounroll")

/* For a loop that needs nearly all registers. Inside a large function, the compiler may spill its sums. */
#define ISOLATED static __attribute__((noinline))

#define load(from) LOAD_GLOBAL(float, WIDTH, from)
#define store(value, to) STORE_GLOBAL(float, WIDTH, value, to)

/* Asks for memory that will be read soon. It may lie out of bounds. */
INLINE void request_run(source from, idx count) {
    for (idx i = 0; i < count; i += LINE_FLOATS) PREFETCH(from + i);
}

/* a * b + c, in one instruction wherever the processor has it. PoCL does not fuse mad(), and fma() is
 * emulated at great cost on a processor without the instruction. */
INLINE vec madd(vec a, vec b, vec c) {
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}

/* A comparison gives -1 in a lane of a vector, but 1 for a scalar. */
#define any_lane(comparison) any(WIDTH == 1 ? -(comparison) : (comparison))

INLINE vec gather(source from, idx stride) {
    if (stride == 1) return load(from);
    union {
        float lanes[WIDTH];
        vec whole;
    } result;
    UNROLL
    for (int i = 0; i < WIDTH; i++) result.lanes[i] = from[i * stride];
    return result.whole;
}

/* A row of `length` >= WIDTH floats is covered by numbered slots of one vector each. The last slot moves
 * back to end with the row, so no access needs a mask, and a few results are computed twice, alike. */
INLINE idx slot_count(idx length) {
    return CEIL_DIV(length, WIDTH);
}

INLINE idx slot_start(idx slot, idx length) {
    return min(slot * WIDTH, length - WIDTH);
}

/* Splits the fastest-running part, of `count` values, off an index. */
INLINE idx take(idx *index, idx count) {
    idx part = *index % count;
    *index /= count;
    return part;
}

INLINE bool within(idx position, idx size) {
    return (position >= 0) & (position < size);
}

#endif
