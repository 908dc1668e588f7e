/* Convolutions with one channel in each group. Their passes are rewritten as one group with one input, so
 * that vectors run along the groups. */
#include "device/opencl/cpu/pack.h"
#include "device/opencl/cpu/topics.h"
#include "kernels/cpu/depthwise.cl.h"
#include "kernels/cpu/depthwise_weight_grad.cl.h"

/* Enough independent sums to keep up with two loads for each multiply-add. */
#define VECTORS 4

static const hk_op conv_op = HK_CPU_CONV_OP("cpu_depthwise", 2);
static const hk_op weight_grad_op = HK_CPU_CONV_OP("cpu_depthwise_weight_grad", 2);

static int64_t out_lines(const hk_cpu_pass *pass) {
    return pass->batch * pass->out[0];
}

static husk_status emit_conv(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    int64_t lines = out_lines(&conv->pass);
    int64_t block_rows = hk_ceil_div(lines, hk_cpu_tasks_wanted(job->target->hardware, conv->flops, 8));
    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_depthwise);
    hk_cl_size(builder, "BLOCK_ROWS", block_rows);
    return hk_cpu_launch(job, builder, hk_ceil_div(lines, block_rows), 0);
}

static husk_status emit_weight_grad(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    int64_t channels = hk_round_up(conv->pass.outputs, hk_cpu_panel_floats(conv->tile));
    return hk_cpu_launch(job, hk_cpu_begin_weight_grad(job, kernel_cpu_depthwise_weight_grad, 1),
                         job->node->shape.dims[0], channels * hk_cpu_taps(&conv->pass));
}

static const hk_cl_kernel kernels[] = {
    {"cpu_depthwise", &conv_op, HK_CL_CPU, true, HK_CPU_CONV_TRAITS, NULL, emit_conv},
    {"cpu_depthwise_weight_grad", &weight_grad_op, HK_CL_CPU, true, HK_CPU_WEIGHT_GRAD_TRAITS, NULL,
     emit_weight_grad},
    {0},
};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!hk_cpu_is_conv(node) || !hk_cpu_usable(target, kernels) ||
        !hk_cpu_usable(target, hk_cpu_pack_topic.kernels))
        return node;
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    hk_cpu_pass *pass = &conv.pass;
    if (pass->inputs != 1 || pass->outputs != 1 || pass->groups == 1) return node;

    pass->outputs = pass->groups;
    pass->groups = 1;
    pass->transposed = false;
    int64_t width = hk_cpu_width(target->hardware, pass->outputs);
    conv.tile = (hk_cpu_tile){1, hk_cpu_block(hk_ceil_div(pass->outputs, width), VECTORS, 1), width};
    if (node->op == &hk_op_conv_weight_grad)
        return hk_cpu_weight_grad(target, &weight_grad_op, conv, node->inputs, out_lines(pass), 1, 1);
    return hk_cpu_node(&conv_op, &conv, node->shape,
                       HK_CPU_INPUTS(node->inputs[0], hk_cpu_pack_weights(&conv, node->inputs[1])));
}

const hk_cl_topic hk_cpu_depthwise_topic = {kernels, HK_CL_CPU, rewrite};
