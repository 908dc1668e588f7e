/* The table of GPU architectures: what planning must know, and OpenCL does not tell. */
#ifndef HK_CL_ARCHITECTURES_H
#define HK_CL_ARCHITECTURES_H

#include "husk/base.h"

typedef enum hk_cl_architecture_id {
    HK_CL_NVIDIA,
    HK_CL_GCN,
    HK_CL_RDNA,
    HK_CL_GEN9,
    HK_CL_XE,
    HK_CL_MALI,
    HK_CL_ADRENO,
    HK_CL_APPLE,
    HK_CL_UNKNOWN,
    HK_CL_ARCHITECTURES
} hk_cl_architecture_id;

/* What the work-groups in one place share: NVIDIA's multiprocessor, AMD's compute unit or work-group
 * processor, Intel's sub-slice. */
typedef struct hk_cl_core {
    int compute_units;    /* as which the driver counts it */
    int simds;            /* each takes turns among its own waves */
    int registers, items; /* of 32 bits; and the most work-items at once */
    int local_kib;
} hk_cl_core;

/* The preferred tiles in fp32. */
typedef struct hk_cl_tiles {
    int smallest_group, largest_group;
    int most_sums;   /* of a work-item */
    int most_turns;  /* its loads in flight */
    int deepest;     /* step, for each work-item */
    int least_waves; /* that local memory must leave to each SIMD unit; 0 to let the cost model decide */
    bool on_lanes;   /* the engine on sub-groups comes first, and these tiles only stand in for it */
} hk_cl_tiles;

typedef struct hk_cl_architecture {
    const char *name;
    int wave;      /* the work-items that run in step */
    int registers; /* a work-item's budget: with more it spills, or too few waves fit a core */
    hk_cl_core core;
    hk_cl_tiles tiles;
} hk_cl_architecture;

extern const hk_cl_architecture hk_cl_architectures[HK_CL_ARCHITECTURES];

/* By the driver's CL_DEVICE_VENDOR_ID, CL_DEVICE_NAME and largest work-group. */
hk_cl_architecture_id hk_cl_identify_gpu(uint32_t vendor_id, const char *name, int max_group_size);

#endif
