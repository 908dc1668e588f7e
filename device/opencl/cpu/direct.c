/* Direct convolution: right for every shape. It also takes over a max pooling of 2 x 2 that follows it, so
 * that the largest tensors of a small network never reach memory. */
#include "core/ops/pool.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/pack.h"
#include "kernels/cpu/conv.cl.h"
#include "kernels/cpu/conv_weight_grad.cl.h"
#include "kernels/cpu/pointwise.cl.h"

/* With fewer channels than this, testing each tap for padding costs more than a padded copy. */
#define FEW_CHANNELS 16
/* The terms of a weight gradient's sum that pass through the registers at a time. */
#define TERM_BLOCK 64

static const hk_op conv_op = HK_CPU_CONV_OP("cpu_conv", 2);
static const hk_op weight_grad_op = HK_CPU_CONV_OP("cpu_conv_weight_grad", 2);
/* (x, the pooled result's gradient, winners) */
static const hk_op pooled_weight_grad_op = HK_CPU_CONV_OP("cpu_pooled_weight_grad", 3);
static const hk_op winners_op = {.name = "cpu_pool_winners",
                                 .op_class = HK_EXTRA_OUTPUT,
                                 .output_index = 1,
                                 .input_count = 3,
                                 .given_type = true,
                                 .infer = hk_cpu_infer};

/* The output pixels of one phase, after pooling. */
static int64_t grid_pixels(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    return pass->batch * hk_ceil_div(pass->out[0] / conv->pool, pass->phases[0]) *
           hk_ceil_div(pass->out[1] / conv->pool, pass->phases[1]);
}

/* The piece of the result that one task computes, and how many such there are. */
typedef struct result_block {
    int64_t rows, panels, count;
} result_block;

static result_block result_block_of(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    int64_t panel_floats = hk_cpu_panel_floats(conv->tile), panels = hk_cpu_panels(conv->tile, pass->outputs);
    int64_t block_panels =
        hk_cpu_block(panels, HK_CPU_BLOCK_FLOATS / (hk_cpu_taps(pass) * pass->inputs * panel_floats), 1);
    int64_t slices = pass->groups * pass->phases[0] * pass->phases[1] * hk_ceil_div(panels, block_panels);
    int64_t row_blocks = hk_ceil_div(hk_cpu_tasks_wanted(job->target->hardware, conv->flops, 16), slices);
    int64_t block_rows = hk_round_up(hk_ceil_div(grid_pixels(conv), row_blocks), conv->tile.rows);
    return (result_block){block_rows, block_panels, slices * hk_ceil_div(grid_pixels(conv), block_rows)};
}

static husk_status launch_blocks(const hk_cl_job *job, hk_cl_builder *builder, int64_t scratch_floats) {
    result_block block = result_block_of(job);
    hk_cl_size(builder, "BLOCK_ROWS", block.rows);
    hk_cl_size(builder, "BLOCK_PANELS", block.panels);
    return hk_cpu_launch(job, builder, block.count, scratch_floats);
}

static bool accepts_pointwise(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    traits->prologue[0] = true;
    return hk_cpu_is_pointwise(node->attrs);
}

static husk_status emit_pointwise(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    int64_t x_width = hk_cpu_width(job->target->hardware, conv->pass.inputs);
    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_pointwise);
    hk_cl_define(builder, "STAGES_X", hk_cpu_is_computed(job, 0));
    hk_cl_define(builder, "X_WIDTH", x_width);
    hk_cpu_load_pixels(job, builder, 0, x_width);
    hk_cpu_request_results(builder);
    return launch_blocks(job, builder,
                         conv->tile.rows * (hk_cpu_panel_floats(conv->tile) + conv->pass.inputs));
}

static husk_status emit_conv(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_conv);
    hk_cl_define(builder, "POOL", conv->pool);
    hk_cl_define(builder, "KEEPS_WINNERS", hk_cl_extra_output(job, &winners_op) != NULL);
    if (hk_cl_extra_output(job, &winners_op))
        hk_cl_writes(builder, "winners", hk_cl_extra_output(job, &winners_op));
    hk_cl_size(builder, "PADDED", hk_cpu_pass_is_padded(pass));
    hk_cl_counters(builder, "zeros", (int)pass->inputs);
    return launch_blocks(job, builder,
                         conv->pool * conv->pool * conv->tile.rows * hk_cpu_panel_floats(conv->tile));
}

/* The piece of the weights that one task sums, and how many such there are. */
typedef struct weight_block {
    int64_t rows, panels, count;
} weight_block;

static weight_block weight_block_of(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    int64_t rows = hk_cpu_taps(pass) * pass->inputs, panels = hk_cpu_panels(conv->tile, pass->outputs);
    weight_block block = {.rows = hk_cpu_block(rows, 288, conv->tile.rows),
                          .panels = hk_cpu_block(panels, 128 / hk_cpu_panel_floats(conv->tile), 1)};
    block.count = pass->groups * hk_ceil_div(rows, block.rows) * hk_ceil_div(panels, block.panels);
    return block;
}

static bool accepts_weight_grad(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    traits->prologue[0] = hk_cpu_is_pointwise(node->attrs);
    traits->prologue[1] = true;
    return true;
}

static husk_status emit_weight_grad(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    weight_block block = weight_block_of(conv);
    hk_cl_builder *builder = hk_cpu_begin_weight_grad(job, kernel_cpu_conv_weight_grad, 1);
    hk_cl_define(builder, "POOL", conv->pool);
    if (conv->pool > 1) hk_cl_reads(builder, "winners", job->node->inputs[2]);
    hk_cl_define(builder, "TERM_BLOCK", TERM_BLOCK);
    hk_cl_size(builder, "BLOCK_ROWS", block.rows);
    hk_cl_size(builder, "BLOCK_PANELS", block.panels);

    /* Staging a pointwise layer's inputs also takes them out of the few cache sets that their stride hits. */
    bool stages = hk_cpu_is_pointwise(conv);
    int64_t x_width = hk_cpu_width(job->target->hardware, hk_min(block.rows, conv->pass.inputs));
    int64_t staged_stride = stages ? hk_cpu_spread_stride(block.rows) : 0;
    hk_cl_define(builder, "STAGES_X", stages);
    hk_cl_define(builder, "X_WIDTH", stages ? x_width : 1);
    hk_cl_size(builder, "STAGED_STRIDE", staged_stride);
    if (stages) hk_cpu_load_pixels(job, builder, 0, x_width);
    hk_cpu_load_pixels(job, builder, 1, conv->tile.width);
    return hk_cpu_launch(job, builder, job->node->shape.dims[0] * block.count,
                         (TERM_BLOCK + block.rows * block.panels) * hk_cpu_panel_floats(conv->tile) +
                             TERM_BLOCK * staged_stride);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_pointwise", &conv_op, HK_CL_CPU, true, HK_CPU_CONV_TRAITS, accepts_pointwise, emit_pointwise},
    {"cpu_conv", &conv_op, HK_CL_CPU, true, HK_CPU_CONV_TRAITS, NULL, emit_conv},
    {"cpu_conv_weight_grad", &weight_grad_op, HK_CL_CPU, true, HK_CPU_WEIGHT_GRAD_TRAITS, accepts_weight_grad,
     emit_weight_grad},
    {"cpu_pooled_weight_grad", &pooled_weight_grad_op, HK_CL_CPU, true, HK_CPU_WEIGHT_GRAD_TRAITS, NULL,
     emit_weight_grad},
    {0},
};

/* Whether a pooling or unpooling node cuts the pass's result into whole windows of 2 x 2. */
static bool pools_in_fours(const husk_tensor *node, const husk_tensor *pooled, const hk_cpu_pass *pass) {
    const hk_window *window = &((const hk_pool_attrs *)node->attrs)->window;
    for (int i = 0; i < 2; i++) {
        if (window->kernel[i] != 2 || window->stride[i] != 2 || window->dilation[i] != 1 ||
            window->pad_before[i] != 0 || pooled->shape.dims[2 + i] != pass->out[i] / 2)
            return false;
    }
    return !pass->transposed;
}

hk_cpu_extent hk_cpu_direct_extent(const hk_cl_hardware *hardware, const husk_tensor *node) {
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    int64_t rows =
        node->op == &hk_op_conv_weight_grad ? hk_cpu_taps(&conv.pass) * conv.pass.inputs : grid_pixels(&conv);
    return hk_cpu_extent_of(hardware, rows, conv.pass.outputs);
}

static husk_tensor *convolution(const hk_cl_target *target, const husk_tensor *node) {
    hk_cpu_conv conv = hk_cpu_tiled_conv(target, node, hk_cpu_direct_extent(target->hardware, node));
    hk_cpu_pass *pass = &conv.pass;
    husk_tensor *x = node->inputs[0];
    if (!pass->transposed && pass->inputs < FEW_CHANNELS) x = hk_cpu_pad_input(pass, x);
    return hk_cpu_node(&conv_op, &conv, node->shape,
                       HK_CPU_INPUTS(x, hk_cpu_pack_weights(&conv, node->inputs[1])));
}

static husk_tensor *weight_gradient(const hk_cl_target *target, const husk_tensor *node, bool may_fuse) {
    hk_cpu_conv conv = hk_cpu_tiled_conv(target, node, hk_cpu_direct_extent(target->hardware, node));
    hk_cpu_pass *pass = &conv.pass;
    husk_tensor *dy = node->inputs[1];
    husk_tensor *inputs[] = {hk_cpu_pad_input(pass, node->inputs[0]), dy, NULL};
    if (may_fuse && dy->op == &hk_op_unpool && pools_in_fours(dy, dy->inputs[0], pass)) {
        conv.pool = 2;
        inputs[1] = dy->inputs[0];
        inputs[2] = dy->inputs[1];
    }
    return hk_cpu_weight_grad(target, conv.pool > 1 ? &pooled_weight_grad_op : &weight_grad_op, conv, inputs,
                              grid_pixels(&conv), TERM_BLOCK, weight_block_of(&conv).count);
}

static husk_tensor *pooled_convolution(husk_tensor *pooling) {
    const husk_tensor *x = pooling->inputs[0];
    if (x->op != &conv_op) return pooling;
    hk_cpu_conv conv = *(const hk_cpu_conv *)x->attrs;
    if (conv.pool > 1 || !pools_in_fours(pooling, pooling, &conv.pass)) return pooling;
    conv.pool = 2;
    return hk_cpu_node(&conv_op, &conv, pooling->shape, x->inputs);
}

static husk_tensor *winners_of(husk_tensor *kernel) {
    return hk_node_new(&(hk_node_spec){.op = &winners_op,
                                       .input_count = 3,
                                       .inputs = HK_CPU_INPUTS(kernel->inputs[0], kernel->inputs[1], kernel),
                                       .dtype = HUSK_U8,
                                       .shape = kernel->shape});
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (node->op == &hk_op_max_pool_tap && node->inputs[1]->op == &conv_op)
        return winners_of(node->inputs[1]);
    if (node->op == &hk_op_max_pool && target->fuse && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return pooled_convolution(node);
    if (!hk_cpu_is_conv(node) || !hk_cpu_usable(target, kernels) ||
        !hk_cpu_usable(target, hk_cpu_pack_group.kernels) || hk_cpu_is_baseline(hk_cpu_tuned(target, node)))
        return node;
    if (node->op != &hk_op_conv_weight_grad) return convolution(target, node);
    return weight_gradient(target, node,
                           target->fuse && hk_rewriter_uses(rewriter, original->inputs[1]) == 1);
}

const hk_cl_kernel_group hk_cpu_direct_group = {.kernels = kernels, .rewrite = rewrite};
