/* Hopper's wgmma instruction, as inline PTX. Four warps, a warpgroup, start it together and go on while it
 * runs. Each warp adds a product of 16 x n to its sums. It holds its block of one operand in registers,
 * as for mma.sync. The tensor cores read the other operand from local memory, in core matrices of 8 lines by
 * 16 bytes.
 *
 * NARROW               whether operands have 16 bits, or else are TF32
 * WGMMA_OPERANDS_<n>   for n columns: the instruction's list of sums, its block and its descriptor, as a
 * string WGMMA_SUMS_<n>(d)    the constraints for those sums
 *
 * The compiler does not know these instructions. They pass it inside comments, which
 * device/opencl/runtime/nvidia.h explains. */
#ifndef GPU_WGMMA_CL
#define GPU_WGMMA_CL
#include "gpu/narrow.cl"

#define HIDDEN(instruction) "/*@" instruction "@*/"
#define STRING_(text) #text
#define STRING(text) STRING_(text)

#if OF_BYTES
#define WGMMA_FORM(n, across_k) "k32.s32.u8.s8 " PASTE(WGMMA_OPERANDS_, n) ", 1"
#elif NARROW
#define WGMMA_FORM(n, across_k)                                                                              \
    "k16.f32." NARROW_IN_PTX "." NARROW_IN_PTX " " PASTE(WGMMA_OPERANDS_, n) ", 1, 1, 1, " STRING(across_k)
#else
#define WGMMA_FORM(n, across_k) "k8.f32.tf32.tf32 " PASTE(WGMMA_OPERANDS_, n) ", 1, 1, 1"
#endif

/* The strides are the bytes between core matrices, along k and along the columns. */
INLINE ulong describe_cores(__local const uchar *cores, uint k_stride, uint n_stride) {
    return upsample(n_stride / 16, (uint)(size_t)cores / 16 + (k_stride / 16 << 16));
}

/* With r = lane / 4 and c = lane % 4 * 2, sums 4 j to 4 j + 3 are columns 8 j + c and 8 j + c + 1 of rows r
 * and r + 8. `across_k` says that a core matrix has a line for each k, not for each column; that needs 16
 * bits. */
#define START_PRODUCT(n, across_k, block, descriptor, sums)                                                  \
    asm volatile(HIDDEN("wgmma.mma_async.sync.aligned.m64n" STRING(n) WGMMA_FORM(n, across_k) ";")           \
                 : PASTE(WGMMA_SUMS_, n)(sums)                                                               \
                 : "r"((block).x), "r"((block).y), "r"((block).z), "r"((block).w), "l"(descriptor))

/* These two stand around the products that are to be waited for together. */
#define BEGIN_BATCH_OF_PRODUCTS() asm volatile(HIDDEN("wgmma.fence.sync.aligned;")::: "memory")
#define END_BATCH_OF_PRODUCTS() asm volatile(HIDDEN("wgmma.commit_group.sync.aligned;")::: "memory")
#define AWAIT_PRODUCTS(batches_left)                                                                         \
    asm volatile(HIDDEN("wgmma.wait_group.sync.aligned " #batches_left ";")::: "memory")

/* Holds the assembler to so few registers that `groups` fit a compute unit. OpenCL has no word for that. */
#define LEAVE_ROOM_FOR(groups) asm volatile("/*.minnctapersm " STRING(groups) "*/")

/* Keeps the compiler from moving a use of the sum across the instructions above. */
#define PIN(sum) asm volatile("" : SUM_OPERAND(sum)::"memory")
/* Before a barrier: shows this work-item's stores in local memory to the tensor cores. */
#define PUBLISH_STORES() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

#endif
