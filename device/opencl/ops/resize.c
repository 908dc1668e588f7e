#include "core/ops/resize.h"

#include "device/opencl/codegen/window.h"
#include "kernels/ops/resample.cl.h"

static husk_status emit_resample(const hk_cl_job *job) {
    husk_tensor *const *inputs = job->node->inputs;
    int64_t taps = inputs[2]->shape.dims[1];
    hk_cl_builder *builder = hk_cl_begin_pixels(job, kernel_ops_resample);
    hk_cl_size_pair(builder, "INPUT", inputs[0]->shape.dims + 2);
    hk_cl_size(builder, "TAPS", taps);
    hk_cl_reads(builder, "spans", inputs[1]);
    hk_cl_reads(builder, "weights", inputs[2]);
    return hk_cl_launch_pixels(job, builder, taps * taps);
}

static const hk_cl_kernel kernels[] = {
    {.name = "resample",
     .op = &hk_op_resample,
     .traits = {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true},
     .emit = emit_resample},
    {0}};

const hk_cl_kernel_group hk_cl_resize_group = {.kernels = kernels};
