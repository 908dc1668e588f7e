/* The weight gradient by the direct method, which is right for every shape.
 *
 * Where dy comes out of a max pooling's gradient, the kernel reads the pooled gradient and the winning
 * corners instead. The large dy, of which three quarters are zeros, is then never stored. */
#include "core/ops/pool.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/methods.h"
#include "device/opencl/cpu/pack.h"
#include "kernels/cpu/conv_weight_grad.cl.h"

/* The terms of the sum that pass through the registers at a time. */
#define TERM_BLOCK 64
/* The totals of a block of this size stay in a core's second-level cache. */
#define MOST_BLOCK_ROWS 288
#define MOST_BLOCK_FILTERS 128

/* (padded x, dy), and (padded x, the pooled result's gradient, winners). */
static const hk_op weight_grad_op = HK_CPU_CONV_OP("cpu_conv_weight_grad", 2);
static const hk_op pooled_weight_grad_op = HK_CPU_CONV_OP("cpu_pooled_weight_grad", 3);

/* The piece of the weights that one task sums. A row is a pair of a tap and an input channel. */
typedef struct weight_block {
    int64_t rows, panels;
    int64_t count; /* of such blocks in the weights */
} weight_block;

static weight_block weight_block_of(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    int64_t rows = hk_cpu_taps(pass) * pass->inputs, panels = hk_cpu_panels(conv->tile, pass->outputs);
    weight_block block = {.rows = hk_cpu_block(rows, MOST_BLOCK_ROWS, conv->tile.rows),
                          .panels =
                              hk_cpu_block(panels, MOST_BLOCK_FILTERS / hk_cpu_panel_floats(conv->tile), 1)};
    block.count = pass->groups * hk_ceil_div(rows, block.rows) * hk_ceil_div(panels, block.panels);
    return block;
}

static bool offer_prologues(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    traits->prologue[0] = hk_cpu_is_pointwise(node->attrs);
    traits->prologue[1] = true;
    return true;
}

/* A pointwise layer's inputs are copied to the scratch, which also takes them out of the few cache sets that
 * their stride hits. Returns the floats that the copy needs. */
static int64_t declare_staging(const hk_cl_job *job, hk_cl_builder *builder, weight_block block) {
    const hk_cpu_conv *conv = job->node->attrs;
    bool stages = hk_cpu_is_pointwise(conv);
    int64_t width = stages ? hk_cpu_width(job->target->hardware, hk_min(block.rows, conv->pass.inputs)) : 1;
    int64_t stride = stages ? hk_cpu_spread_stride(block.rows) : 0;
    hk_cl_define(builder, "STAGES_X", stages);
    hk_cl_define(builder, "X_WIDTH", width);
    hk_cl_size(builder, "STAGED_STRIDE", stride);
    if (stages) hk_cpu_load_pixels(job, builder, 0, width);
    return TERM_BLOCK * stride;
}

static husk_status emit(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    weight_block block = weight_block_of(conv);
    hk_cl_builder *builder = hk_cpu_begin_weight_grad(job, kernel_cpu_conv_weight_grad, 1);
    hk_cl_define(builder, "POOL", conv->pool);
    if (conv->pool > 1) hk_cl_reads(builder, "winners", job->node->inputs[2]);
    hk_cl_define(builder, "TERM_BLOCK", TERM_BLOCK);
    hk_cl_size(builder, "BLOCK_ROWS", block.rows);
    hk_cl_size(builder, "BLOCK_PANELS", block.panels);
    int64_t staged_inputs = declare_staging(job, builder, block);
    hk_cpu_load_pixels(job, builder, 1, conv->tile.width);

    int64_t packed_gradients = TERM_BLOCK * hk_cpu_panel_floats(conv->tile);
    int64_t totals = block.rows * block.panels * hk_cpu_panel_floats(conv->tile);
    int64_t splits = job->node->shape.dims[0];
    return hk_cpu_launch(job, builder, splits * block.count, packed_gradients + totals + staged_inputs);
}

static const hk_cl_kernel kernels[] = {
    {.name = "cpu_conv_weight_grad",
     .op = &weight_grad_op,
     .family = HK_CL_CPU,
     .tuned = true,
     .traits = HK_CPU_WEIGHT_GRAD_TRAITS,
     .accepts = offer_prologues,
     .emit = emit},
    {.name = "cpu_pooled_weight_grad",
     .op = &pooled_weight_grad_op,
     .family = HK_CL_CPU,
     .tuned = true,
     .traits = HK_CPU_WEIGHT_GRAD_TRAITS,
     .emit = emit},
    {0},
};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (node->op != &hk_op_conv_weight_grad || !hk_cpu_may_rewrite(target, node, kernels)) return node;
    hk_cpu_conv conv = hk_cpu_tiled_conv(target, node, hk_cpu_direct_extent(target->hardware, node));
    husk_tensor *dy = node->inputs[1];
    husk_tensor *inputs[] = {hk_cpu_pad_input(&conv.pass, node->inputs[0]), dy, NULL};
    bool is_only_user = target->fuse && hk_rewriter_uses(rewriter, original->inputs[1]) == 1;
    if (is_only_user && dy->op == &hk_op_unpool && hk_cpu_pools_2x2(dy, dy->inputs[0], &conv.pass)) {
        conv.pool = 2;
        inputs[1] = dy->inputs[0];
        inputs[2] = dy->inputs[1];
    }
    return hk_cpu_weight_grad(target, conv.pool > 1 ? &pooled_weight_grad_op : &weight_grad_op, conv, inputs,
                              hk_cpu_grid_pixels(&conv), TERM_BLOCK, weight_block_of(&conv).count);
}

const hk_cl_kernel_group hk_cpu_direct_weight_grad_group = {.kernels = kernels, .rewrite = rewrite};
