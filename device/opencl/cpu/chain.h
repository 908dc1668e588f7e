/* The maps between two ops that one kernel computes, such as a batch norm and its activation. Their values
 * are in no fusion group, so they travel in the attributes of the kernel's node. */
#ifndef HK_CPU_CHAIN_H
#define HK_CPU_CHAIN_H

#include "device/opencl/codegen/kernel.h"

#define HK_CPU_CHAIN_VALUES 24
#define HK_CPU_CHAIN_MAP_INPUTS 3
#define HK_CPU_FUSED_INPUTS 20

typedef enum hk_cpu_value_kind {
    HK_CPU_START,
    HK_CPU_CONSTANT,
    HK_CPU_PER_CHANNEL,
    HK_CPU_MAP
} hk_cpu_value_kind;

typedef struct hk_cpu_chain_value {
    int64_t kind, is_bool;
    int64_t
        what; /* a constant's bits, the kernel's input that has a value for each channel, or a map's hk_op */
    int64_t inputs[HK_CPU_CHAIN_MAP_INPUTS]; /* of a map: earlier values */
} hk_cpu_chain_value;

/* The last value is the result. */
typedef struct hk_cpu_chain {
    int64_t count;
    hk_cpu_chain_value values[HK_CPU_CHAIN_VALUES];
} hk_cpu_chain;

/* The inputs of the kernel's node, as they are found. */
typedef struct hk_cpu_fused_inputs {
    husk_tensor *nodes[HK_CPU_FUSED_INPUTS];
    int count;
} hk_cpu_fused_inputs;

/* Follows maps back from `end`, an original node of rank 4 with `uses` uses, to the one kernel or reduction
 * that they start from, and returns that. Returns NULL if they read anything else but constants and values
 * for each channel, or if other nodes read one of them. */
const husk_tensor *hk_cpu_find_chain(const hk_rewriter *rewriter, const husk_tensor *end, int uses,
                                     hk_cpu_chain *chain, hk_cpu_fused_inputs *inputs);

/* Generates `floatN name(PARAMS, idx channel, floatN value)`. The kernel must declare an epilogue too. */
void hk_cpu_declare_chain(hk_cl_builder *builder, const char *name, const hk_cpu_chain *chain, int64_t width);

#endif
