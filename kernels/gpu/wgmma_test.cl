/* One wgmma of 64 x 8 x 16 in bf16, for the self-test. Each work-item writes 1 for each of its four sums that
 * is right. It takes the macros that the host defines for wgmma.cl. */
#define NARROW 1
#define HALF 0
#define CORE_K_STRIDE 144
#include "gpu/wgmma.cl"

/* Small integers, of which bf16 is the upper half of the float. */
INLINE float element(uint index, uint k, uint period) {
    return (index + 2 * k) % period;
}

INLINE uint pair(uint index, uint k, uint period) {
    return as_uint(element(index, k, period)) >> 16 | as_uint(element(index, k + 1, period));
}

KERNEL_OF_SIZE(128, 1, 1)
void husk_self_test(__global uint *results, uint rounds, long far_index, long stride, uint turns) {
    __local uint4 cores[2 * CORE_K_STRIDE / 16];
    uint item = get_local_id(0), row = item / 32 * 16 + item % 32 / 4, k = item % 4 * 2;
    if (item < 64)
        ((__local uint *)cores)[item / 32 * CORE_K_STRIDE / 4 + item % 32] =
            pair(item % 32 / 4, item / 32 * 8 + k, 7);
    PUBLISH_STORES();
    barrier(CLK_LOCAL_MEM_FENCE);

    uint4 block = (uint4)(pair(row, k, 5), pair(row + 8, k, 5), pair(row, k + 8, 5), pair(row + 8, k + 8, 5));
    float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    UNROLL for (int i = 0; i < 4; i++) PIN(sums[i]);
    BEGIN_BATCH_OF_PRODUCTS();
    START_PRODUCT(8, 0, block, describe_cores((__local const uchar *)cores, CORE_K_STRIDE, 128), sums);
    END_BATCH_OF_PRODUCTS();
    AWAIT_PRODUCTS(0);
    UNROLL for (int i = 0; i < 4; i++) {
        PIN(sums[i]);
        float want = 0.0f;
        _Pragma("unroll 1") for (uint j = 0; j < 16; j++) want +=
            element(row + i / 2 * 8, j, 5) * element(k + i % 2, j, 7);
        results[4 * item + i] = sums[i] == want;
    }
}
