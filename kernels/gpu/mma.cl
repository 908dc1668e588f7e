/* NVIDIA's instructions for a warp's product of 16 x 8, in 16 bits if NARROW and otherwise in TF32. */
#ifndef GPU_MMA_CL
#define GPU_MMA_CL
#include "gpu/narrow.cl"

#if NVIDIA_SM >= 80
#define LOAD_CORES(modifier)                                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"              \
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                                        \
                 : "r"((uint)(size_t)line)                                                                   \
                 : "memory")

/* Loads four core matrices of 8 lines by 16 bytes. Lane l names line l % 8 of matrix l / 8. */
INLINE uint4 load_cores(__local const uchar *line, bool transposes) {
    uint x, y, z, w;
    if (transposes)
        LOAD_CORES(".trans");
    else
        LOAD_CORES("");
    return (uint4)(x, y, z, w);
}

#if OF_BYTES
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"
#elif NARROW
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32." NARROW_IN_PTX "." NARROW_IN_PTX ".f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

INLINE float4 multiply_half(uint4 a, uint2 b, float4 sum) {
    sum_type x = AS_SUM(sum.x), y = AS_SUM(sum.y), z = AS_SUM(sum.z), w = AS_SUM(sum.w);
    asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : SUM_OPERAND(x), SUM_OPERAND(y), SUM_OPERAND(z), SUM_OPERAND(w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(as_float(x), as_float(y), as_float(z), as_float(w));
}

#endif

#endif
