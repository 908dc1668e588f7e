#include "device/opencl/ops/blocks.h"

hk_cl_builder *hk_cl_begin_blocks(const hk_cl_job *job, const char *source, husk_dtype dtype,
                                  int64_t per_row) {
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, source);
    /* Packing runs once, so all layers share its programs. */
    if (job->node->op->packs) hk_cl_specialize(builder, false);
    hk_cl_define(builder, "Q4", dtype == HUSK_Q4_0);
    hk_cl_size(builder, "BLOCKS", per_row);
    return builder;
}
