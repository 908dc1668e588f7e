/* What planning and kernels know about a device. */
#ifndef HK_CL_HARDWARE_H
#define HK_CL_HARDWARE_H

#include "device/opencl/runtime/architectures.h"

typedef enum hk_cl_family { HK_CL_ANY_FAMILY, HK_CL_CPU, HK_CL_GPU } hk_cl_family;

typedef enum hk_cl_subgroups {
    HK_CL_SUBGROUPS_LOCAL, /* imitated in local memory */
    HK_CL_SUBGROUPS_KHRONOS,
    HK_CL_SUBGROUPS_INTEL,
    HK_CL_SUBGROUPS_PTX
} hk_cl_subgroups;

/* How dot products of bytes are computed. kernels/int8/dot.cl has the same numbers. */
typedef enum hk_cl_integer_dot {
    HK_CL_DOT_PLAIN,
    HK_CL_DOT_PLAIN_SIGNED, /* the plain twin of sdot, for tests */
    HK_CL_DOT_PAIRS,        /* pmaddwd */
    HK_CL_DOT_AVX_VNNI,
    HK_CL_DOT_AVX512_VNNI,
    HK_CL_DOT_SDOT,
    HK_CL_DOT_DP4A,
    HK_CL_DOT_KHRONOS
} hk_cl_integer_dot;

typedef struct hk_cl_hardware {
    hk_cl_family family;                /* $HUSK_KERNELS, or else by the device's type */
    bool is_cpu;                        /* what it really is */
    hk_cl_architecture_id architecture; /* the row for which the gpu family plans */
    int compute_units;
    int vector_width;     /* floats in a SIMD register: 4, 8 or 16 ($HUSK_VECTOR_WIDTH overrides it) */
    int vector_registers; /* 16 or 32 */
    int max_group_size;
    int64_t local_bytes;
    int64_t cache_bytes; /* of a CPU: a result of this size is gone from the caches before it is read */
    double unit_work;    /* the operations that one launch may give a compute unit, or infinity */
    int nvidia_sm; /* compute capability, such as 90; 0 for other vendors. Kernels see it as NVIDIA_SM. */
    bool wgmma;    /* it has that instruction, or tests run its twin */
    hk_cl_subgroups subgroups;
    bool offers_lanes;             /* the kernels on kernels/gpu/lanes.cl may run */
    bool prefers_lanes;            /* and planning takes them by itself */
    hk_cl_integer_dot integer_dot; /* $HUSK_INT8_DOT overrides it */
    bool barriers_fail;            /* the self-test found so; only the cpu family may run then */
} hk_cl_hardware;

static inline const hk_cl_architecture *hk_cl_architecture_of(const hk_cl_hardware *hardware) {
    return &hk_cl_architectures[hardware->architecture];
}

/* On NVIDIA's driver each buffer among the arguments adds up to a fifth to the host's time for a launch, even
 * the same buffer again. A CPU runs the gpu family only to test it. */
static inline bool hk_cl_pays_for_buffers(const hk_cl_hardware *hardware) {
    return hardware->family == HK_CL_GPU && (hardware->nvidia_sm > 0 || hardware->is_cpu);
}

/* The places where work-groups run. Intel's compute units are only parts of those. */
static inline int64_t hk_cl_cores(const hk_cl_hardware *hardware) {
    int each = hk_cl_architecture_of(hardware)->core.compute_units;
    return (hardware->compute_units + each - 1) / each;
}

#endif
