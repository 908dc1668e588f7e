/* What the attention kernels of both families share. */
#ifndef HK_CL_ATTENTION_H
#define HK_CL_ATTENTION_H

#include "core/ops/attention.h"
#include "device/opencl/codegen/kernel.h"

/* The inputs of hk_op_attention_grad -> dq, dk and dv side by side, as [n, length, 3 * heads, width]. That is
 * how the gradient of one projection for all three wants them. */
extern const hk_op hk_cl_op_joined_attention_grad;
extern const hk_cl_kernel_group hk_cl_attention_join_group;

typedef struct hk_cl_attention {
    int64_t all_heads, queries, keys, key_width, value_width;
    bool is_gradient;
} hk_cl_attention;

hk_cl_attention hk_cl_attention_of(const husk_tensor *node);

/* Whether a gradient's job has to give dk or dv. */
bool hk_cl_wants_key_grads(const hk_cl_job *job);

/* Declares all that kernels/ops/attention.cl lists. Loads take up to `widest_load` elements. */
hk_cl_builder *hk_cl_begin_attention(const hk_cl_job *job, const char *name, const char *source,
                                     int widest_load);

/* Without a mask, its place is held by a zero that no kernel reads. */
static inline void hk_cl_spare_unused_mask(const husk_tensor *node, hk_traits *traits) {
    if (node->inputs[HK_ATTENTION_MASK]->shape.rank == 0) traits->inputs[HK_ATTENTION_MASK] = HK_LOADED;
}

#define HK_CL_ATTENTION_TRAITS                                                                               \
    {                                                                                                        \
        .inputs = { HK_STRIDED, HK_STRIDED, HK_STRIDED, HK_ROW_MAJOR, HK_STRIDED }                           \
    }

#endif
