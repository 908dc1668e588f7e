/* The block of a mobile network as one op; kernels/cpu/bottleneck.cl says how it runs. */
#ifndef HK_CPU_BOTTLENECK_H
#define HK_CPU_BOTTLENECK_H

#include "device/opencl/cpu/chain.h"
#include "device/opencl/cpu/pass.h"

/* The block's layers. The maps after the last are its epilogue. */
typedef enum hk_cpu_stage {
    HK_CPU_EXPAND,
    HK_CPU_DEPTHWISE,
    HK_CPU_SUMS,
    HK_CPU_SQUEEZE,
    HK_CPU_EXCITE,
    HK_CPU_PROJECT,
    HK_CPU_STAGES
} hk_cpu_stage;

/* The node's first input is x. */
typedef struct hk_cpu_bottleneck {
    hk_cpu_pass depthwise; /* its `groups` are all channels, and its `inputs` those of one group */
    int64_t hidden;        /* the units of the squeeze-and-excite, or 0 */
    int64_t
        weights[HK_CPU_STAGES]; /* the input that holds them, or 0 for a stage that is absent or has none */
    hk_cpu_tile expand, project;
    double flops;
    hk_cpu_chain after[HK_CPU_PROJECT];
} hk_cpu_bottleneck;

extern const hk_op hk_cpu_bottleneck_op;

/* An hk_rewrite_rule, for a target that can use the kernel. */
husk_tensor *hk_cpu_fuse_bottleneck(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);

#endif
