#include "core/ops/normalize.h"

#include "device/opencl/ops/spans.h"
#include "kernels/ops/normalize.cl.h"

static husk_status emit(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    const hk_normalize_attrs *attrs = node->attrs;
    bool is_gradient = node->op == &hk_op_normalize_grad;
    static const char *const names[2][2] = {{"rms_norm", "rms_norm_grad"}, {"layer_norm", "layer_norm_grad"}};
    hk_cl_builder *builder = hk_cl_begin(job, names[attrs->centres != 0][is_gradient], kernel_ops_normalize);
    hk_cl_define(builder, "CENTRES", attrs->centres != 0);
    hk_cl_define(builder, "GRADIENT", is_gradient);
    hk_cl_float(builder, "epsilon", (float)attrs->epsilon);
    return hk_cl_launch_rows(job, builder, node->shape.rank - 1);
}

#define ANY_LAYOUT                                                                                           \
    { .inputs = {HK_STRIDED, HK_STRIDED}, .epilogue = true }

static const hk_cl_kernel kernels[] = {
    {.name = "normalize", .op = &hk_op_normalize, .traits = ANY_LAYOUT, .emit = emit},
    {.name = "normalize_grad", .op = &hk_op_normalize_grad, .traits = ANY_LAYOUT, .emit = emit},
    {0}};

const hk_cl_kernel_group hk_cl_normalize_group = {.kernels = kernels};
