#include "device/opencl/cpu/pack.h"

#include "core/ops/quantize.h"
#include "device/opencl/cpu/groups.h"
#include "kernels/cpu/pack.cl.h"
#include "kernels/cpu/pad.cl.h"

#define MOST_REORDERED_CHANNELS 4

typedef struct pad_attrs {
    int64_t before[2];
} pad_attrs;

static const hk_op pack_op = HK_CPU_PACK_OP("cpu_pack_weights");
static const hk_op pad_op = HK_CPU_OP("cpu_pad", .input_count = 1, .attr_bytes = sizeof(pad_attrs));

husk_tensor *hk_cpu_blocks_behind(const husk_tensor *weights) {
    return weights->op == &hk_op_dequantize && weights->inputs[0]->shape.rank == 2 ? weights->inputs[0]
                                                                                   : NULL;
}

husk_tensor *hk_cpu_pack_weights(const hk_cpu_conv *conv, husk_tensor *weights) {
    const hk_cpu_pass *pass = &conv->pass;
    int64_t items = pass->groups * hk_cpu_panels(conv->tile, pass->outputs) * hk_cpu_taps(pass);
    husk_shape shape = HUSK_SHAPE(items, pass->inputs * hk_cpu_panel_floats(conv->tile));
    husk_tensor *blocks = hk_cpu_blocks_behind(weights);
    return hk_cpu_node(&pack_op, conv, shape, NULL, blocks ? &blocks : &weights);
}

husk_tensor *hk_cpu_streamed_blocks(const husk_tensor *node) {
    bool streams = node->op == &hk_op_conv && hk_conv_geometry_of(node).groups == 1 &&
                   node->inputs[0]->shape.dims[1] >= HK_CPU_FEW_CHANNELS;
    return streams ? hk_cpu_blocks_behind(node->inputs[1]) : NULL;
}

bool hk_cpu_declare_blocks(hk_cl_builder *builder, const husk_tensor *weights) {
    bool quantized = weights->dtype != HUSK_F32;
    hk_cl_define(builder, "QUANTIZED", quantized);
    if (!quantized) return false;
    hk_cl_define(builder, "Q4", weights->dtype == HUSK_Q4_0);
    hk_cl_size(builder, "BLOCKS", hk_blocks_per_row(weights));
    return true;
}

static husk_status emit_pack(const hk_cl_job *job) {
    const int64_t *dims = job->node->shape.dims;
    hk_cl_builder *builder = hk_cpu_begin_pack(job, kernel_cpu_pack);
    if (hk_cpu_declare_blocks(builder, job->node->inputs[0]))
        hk_cl_size(builder, "TRANSPOSED", ((const hk_cpu_conv *)job->node->attrs)->pass.transposed);
    return hk_cl_launch_items(builder, dims[0], dims[1]);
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

/* The few channels of a picture are put last on the way. */
static bool accepts_pad(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    if (node->shape.dims[1] <= MOST_REORDERED_CHANNELS) traits->inputs[0] = HK_STRIDED;
    return true;
}

static void declare_layout(const hk_cl_job *job, hk_cl_builder *builder) {
    static const char *const names[] = {"X_IMAGE", "X_CHANNEL", "X_ROW", "X_COLUMN"};
    const husk_tensor *x = job->node->inputs[0];
    const hk_layout *layout = hk_cl_layout(job, x);
    bool reorders = !hk_layout_is_dense(layout, x->shape, hk_order_channels_last(x->shape.rank));
    hk_cl_define(builder, "CHANNELS", reorders ? x->shape.dims[1] : 0);
    for (int axis = 0; reorders && axis < HK_COUNT(names); axis++)
        hk_cl_index(builder, names[axis], layout->strides[axis]);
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
    declare_layout(job, builder);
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
     accepts_pad,
     emit_pad},
    {0},
};

bool hk_cpu_may_rewrite(const hk_cl_target *target, const husk_tensor *node, const hk_cl_kernel *method) {
    return hk_cpu_usable(target, method) && hk_cpu_usable(target, kernels) &&
           !hk_cpu_is_baseline(hk_cpu_tuned(target, node));
}

const hk_cl_kernel_group hk_cpu_pack_group = {.kernels = kernels};
