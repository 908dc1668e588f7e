#include "device/opencl/ops/custom.h"

static husk_status emit(const hk_cl_job *job) {
    const hk_custom *custom = job->node->op->custom;
    if (!custom->opencl)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "op \"%s\" has no OpenCL source, so it runs only on the reference device",
                       custom->name);
    husk_status status =
        custom->form == HK_CUSTOM_KERNELS ? hk_cl_emit_custom_kernels(job) : hk_cl_emit_custom_items(job);
    if (status != HUSK_OK) hk_add_context("op \"%s\"", custom->name);
    return status;
}

static const hk_cl_kernel kernels[] = {{.name = "custom", .op = &hk_op_custom, .emit = emit}, {0}};

const hk_cl_kernel_group hk_cl_custom_group = {.kernels = kernels};
