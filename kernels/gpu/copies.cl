/* Copies into local memory that run in the background on NVIDIA's GPUs, and at once elsewhere. */
#ifndef GPU_COPIES_CL
#define GPU_COPIES_CL

#define COPY_NOW(type) (*(__local type *)to = exists ? *(__global const type *)from : (type)0)

#if NVIDIA_SM >= 80
INLINE uint local_address(__local const void *pointer) {
    return (uint)(size_t)pointer;
}

#define COPY_ASYNC(cache, bytes)                                                                             \
    asm volatile("cp.async." #cache ".shared.global [%0], [%1], " #bytes ", %2;" ::"r"(local_address(to)),   \
                 "l"(from), "r"(exists ? bytes : 0)                                                          \
                 : "memory")

/* Starts a copy of 2, 4, 8 or 16 bytes, or of zeros. */
INLINE void start_copy(__local uchar *to, __global const uchar *from, int bytes, bool exists,
                       bool bypasses_l1) {
    if (bytes == 4) COPY_ASYNC(ca, 4);
    if (bytes == 8) COPY_ASYNC(ca, 8);
    if (bytes == 16 && !bypasses_l1) COPY_ASYNC(ca, 16);
    if (bytes == 16 && bypasses_l1) COPY_ASYNC(cg, 16);
    if (bytes == 2) COPY_NOW(ushort);
}

/* 16 bytes, or zeros. The compiler leaves this load where it stands, far ahead of its use. */
INLINE float4 start_load(__global const uchar *from, bool exists) {
    float x = 0.0f, y = 0.0f, z = 0.0f, w = 0.0f;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4]; }"
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                 : "l"(from), "r"((uint)exists));
    return (float4)(x, y, z, w);
}

#define END_BATCH_OF_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(batches_left) asm volatile("cp.async.wait_group %0;" ::"n"(batches_left) : "memory")

#else
INLINE void start_copy(__local uchar *to, __global const uchar *from, int bytes, bool exists,
                       bool bypasses_l1) {
    if (bytes == 2) COPY_NOW(ushort);
    if (bytes == 4) COPY_NOW(uint);
    if (bytes == 8) COPY_NOW(uint2);
    if (bytes == 16) COPY_NOW(uint4);
}

INLINE float4 start_load(__global const uchar *from, bool exists) {
    return exists ? *(__global const float4 *)from : (float4)0.0f;
}

#define END_BATCH_OF_COPIES()
#define AWAIT_COPIES(batches_left)

#endif

#endif
