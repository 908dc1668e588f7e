/* The launches of a program's own ops. Its maps need none: the code generator calls them. */
#ifndef HK_CL_OPS_CUSTOM_H
#define HK_CL_OPS_CUSTOM_H

#include "device/opencl/codegen/custom_code.h"

/* Memory that a program's kernel gets a pointer to. */
typedef struct hk_cl_operand {
    const husk_tensor *tensor; /* or NULL for `scratch` */
    hk_cl_scratch scratch;
    int64_t count;
} hk_cl_operand;

/* --- custom_operands.c --------------------------------------------------------------------------------- */

hk_cl_operand hk_cl_tensor_operand(const husk_tensor *tensor);
hk_cl_operand hk_cl_scratch_operand(const hk_cl_job *job, husk_dtype dtype, int64_t count);

/* The operands for the inputs of the job's node. */
husk_status hk_cl_input_operands(const hk_cl_job *job, hk_cl_operand inputs[HUSK_OP_MAX_INPUTS]);

void hk_cl_declare_operand(hk_cl_builder *builder, const char *name, hk_cl_operand operand, bool writes);

/* Appends a command that fills it with zeros. */
husk_status hk_cl_zero_operand(const hk_cl_job *job, hk_cl_operand operand);

/* --- custom_items.c and custom_launcher.c -------------------------------------------------------------- */

husk_status hk_cl_emit_custom_items(const hk_cl_job *job);
husk_status hk_cl_emit_custom_kernels(const hk_cl_job *job);

#endif
