/* Hopper's wgmma instruction, as inline PTX. Four warps, a warpgroup, start it together and go on while it
 * runs. Each warp adds a product of 16 x WGMMA_N to its sums. It holds its block of one operand in registers,
 * as for mma.sync. The tensor cores read the other operand from local memory, in core matrices of 8 lines by
 * 16 bytes.
 *
 * BF16             the precision, or else TF32
 * WGMMA_N          the columns of the product
 * WGMMA_OPERANDS   the instruction's list of sums, its block and its descriptor, as a string
 * WGMMA_SUMS(d)    the constraints for those sums
 * CORE_K_STRIDE    the bytes between core matrices along k
 * CORE_N_STRIDE    the same along the columns
 * CORE_ACROSS_K    whether a core matrix has a line for each k, not for each column; only in bf16
 *
 * The compiler does not know these instructions. They pass it inside comments, which
 * device/opencl/runtime/nvidia.h explains. */
#ifndef GPU_WGMMA_CL
#define GPU_WGMMA_CL

#define HIDDEN(instruction) "/*@" instruction "@*/"
#define STRING_(text) #text
#define STRING(text) STRING_(text)

#if BF16
#define WGMMA_FORM "k16.f32.bf16.bf16 " WGMMA_OPERANDS ", 1, 1, 1, " STRING(CORE_ACROSS_K)
#else
#define WGMMA_FORM "k8.f32.tf32.tf32 " WGMMA_OPERANDS ", 1, 1, 1"
#endif

/* With r = lane / 4 and c = lane % 4 * 2, sums 4 j to 4 j + 3 are columns 8 j + c and 8 j + c + 1 of rows r
 * and r + 8. */
INLINE void start_product(uint4 block, __local const uchar *cores, float *sums) {
    ulong descriptor =
        upsample((uint)CORE_N_STRIDE / 16, (uint)(size_t)cores / 16 + (CORE_K_STRIDE / 16 << 16));
    asm volatile(HIDDEN("wgmma.mma_async.sync.aligned.m64n" STRING(WGMMA_N) WGMMA_FORM ";")
                 : WGMMA_SUMS(sums)
                 : "r"(block.x), "r"(block.y), "r"(block.z), "r"(block.w), "l"(descriptor));
}

/* These two stand around the products that are to be waited for together. */
#define BEGIN_BATCH_OF_PRODUCTS() asm volatile(HIDDEN("wgmma.fence.sync.aligned;")::: "memory")
#define END_BATCH_OF_PRODUCTS() asm volatile(HIDDEN("wgmma.commit_group.sync.aligned;")::: "memory")
#define AWAIT_PRODUCTS(batches_left)                                                                         \
    asm volatile(HIDDEN("wgmma.wait_group.sync.aligned " #batches_left ";")::: "memory")

/* Holds the assembler to so few registers that `groups` fit a compute unit. OpenCL has no word for that. */
#define LEAVE_ROOM_FOR(groups) asm volatile("/*.minnctapersm " STRING(groups) "*/")

/* Keeps the compiler from moving a use of the sum across the instructions above. */
#define PIN(sum) asm volatile("" : "+f"(sum)::"memory")
/* Before a barrier: shows this work-item's stores in local memory to the tensor cores. */
#define PUBLISH_STORES() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

#endif
