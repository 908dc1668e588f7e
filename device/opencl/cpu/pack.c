#include "device/opencl/cpu/pack.h"

#include "device/opencl/cpu/groups.h"
#include "kernels/cpu/pack.cl.h"
#include "kernels/cpu/pad.cl.h"

typedef struct pad_attrs {
    int64_t before[2];
} pad_attrs;

static const hk_op pack_op = HK_CPU_PACK_OP("cpu_pack_weights");
static const hk_op pad_op = HK_CPU_OP("cpu_pad", .input_count = 1, .attr_bytes = sizeof(pad_attrs));

husk_tensor *hk_cpu_pack_weights(const hk_cpu_conv *conv, husk_tensor *weights) {
    const hk_cpu_pass *pass = &conv->pass;
    int64_t items = pass->groups * hk_cpu_panels(conv->tile, pass->outputs) * hk_cpu_taps(pass);
    husk_shape shape = HUSK_SHAPE(items, pass->inputs * hk_cpu_panel_floats(conv->tile));
    return hk_cpu_node(&pack_op, conv, shape, NULL, &weights);
}

static husk_status emit_pack(const hk_cl_job *job) {
    const int64_t *dims = job->node->shape.dims;
    return hk_cl_launch_items(hk_cpu_begin_pack(job, kernel_cpu_pack), dims[0], dims[1]);
}

husk_tensor *hk_cpu_pad_input(hk_cpu_pass *pass, husk_tensor *x) {
    if (!hk_cpu_pass_is_padded(pass)) return x;
    pad_attrs attrs = {{-pass->origin[0], -pass->origin[1]}};
    for (int i = 0; i < 2; i++) {
        pass->in[i] = (pass->out[i] - 1) * pass->step[i] + (pass->kernel[i] - 1) * pass->dilation[i] + 1;
        pass->origin[i] = 0;
    }
    husk_shape shape = HUSK_SHAPE(pass->batch, pass->groups * pass->inputs, pass->in[0], pass->in[1]);
    hk_size open_dims[HUSK_MAX_RANK] = {hk_dim(x, 0)};
    for (int i = 2; i < 4; i++) {
        hk_size size = hk_dim(x, i);
        if (hk_is_open(size))
            open_dims[i] = hk_irregular_size(shape.dims[i], size.nominal + shape.dims[i] - size.real);
    }
    return hk_cpu_node(&pad_op, &attrs, shape, open_dims, &x);
}

static husk_status emit_pad(const hk_cl_job *job) {
    const pad_attrs *attrs = job->node->attrs;
    const int64_t *in = job->node->inputs[0]->shape.dims, *out = job->node->shape.dims;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_cpu_pad);
    hk_cl_specialize(builder, false);
    hk_cl_define(builder, "WIDTH", job->target->hardware->vector_width);
    hk_cl_size(builder, "TOP", attrs->before[0]);
    hk_cl_size(builder, "IN_H", in[2]);
    hk_cl_size(builder, "OUT_H", out[2]);
    hk_cl_size(builder, "LEFT", attrs->before[1] * in[1]);
    hk_cl_size(builder, "IN_LENGTH", in[3] * in[1]);
    hk_cl_size(builder, "OUT_LENGTH", out[3] * in[1]);
    hk_cl_reads(builder, "x", job->node->inputs[0]);
    hk_cl_writes(builder, "padded", job->node);
    return hk_cl_launch_items(builder, out[0] * out[2], out[3] * in[1]);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_pack_weights", &pack_op, HK_CL_CPU, true, HK_CPU_PACK_TRAITS, NULL, emit_pack},
    {"cpu_pad",
     &pad_op,
     HK_CL_CPU,
     true,
     {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST},
     NULL,
     emit_pad},
    {0},
};

bool hk_cpu_may_rewrite(const hk_cl_target *target, const husk_tensor *node, const hk_cl_kernel *method) {
    return hk_cpu_usable(target, method) && hk_cpu_usable(target, kernels) &&
           !hk_cpu_is_baseline(hk_cpu_tuned(target, node));
}

const hk_cl_kernel_group hk_cpu_pack_group = {.kernels = kernels};
