/* The terms in which every operation here is a GEMM: result[row, column] is the sum over k of
 * a[row, k] * b[column, k], once for each of BATCHES. No operand is ever built in memory. An operation
 * defines
 *
 *     place locate_a(ARGS, batch, row, k), place locate_b(ARGS, batch, column, k)
 *     uint depth_of(ARGS, batch)                  how far k runs
 *     result_place locate_result(ARGS, batch, row, column)
 *
 * and then includes gemm.cl. If A_HALO or B_HALO, that operand comes from halo.cl instead. */
#ifndef GPU_TERMS_CL
#define GPU_TERMS_CL

/* Conditions on the shape are meant to be constant. */
#pragma clang diagnostic ignored "-Wconstant-logical-operand"

/* Where an element of an operand lies. One that does not exist, such as padding, counts as zero. */
typedef struct {
    int offset;
    bool exists;
} place;

INLINE place place_at(uint offset, bool exists) {
    place result = {(int)offset, exists};
    return result;
}

/* A result's coordinates for the epilogue. */
typedef struct {
    uint row, column;
    bool exists;
} result_place;

INLINE result_place result_at(uint row, uint column, bool exists) {
    result_place result = {row, column, exists};
    return result;
}

/* Whether `index` is under `size`, in a form that vanishes where tiles fit exactly. */
#define WITHIN(index, size, tile) ((size) % (tile) == 0 || (index) < (size))

/* The same for ROWS, COLUMNS and DEPTH, which may be arguments. Only their grain is known while building. */
#define INSIDE(index, size, tile) (size##_GRAIN % (tile) == 0 || (index) < (size))

#define NO_UNROLL _Pragma("unroll 1")

/* A CPU runs these kernels only to test them, and takes ten times as long to build them fully unrolled.
 * PoCL 3 also miscompiles loops that only some work-items enter, unless they are in a function that stays
 * one, which must then not call get_local_id(). */
#if ON_CPU && defined(POCL_DEVICE_ADDRESS_BITS)
#define GPU_INLINE __attribute__((noinline))
#else
#define GPU_INLINE INLINE
#endif
#if ON_CPU
#define GPU_UNROLL NO_UNROLL
#define GPU_UNROLL_BY_8 NO_UNROLL
#else
#define GPU_UNROLL UNROLL
#define GPU_UNROLL_BY_8 _Pragma("unroll 8")
#endif

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* Neighbours in one row of the result. */
typedef VECTOR(float, RESULT_WIDTH) results;

#endif
