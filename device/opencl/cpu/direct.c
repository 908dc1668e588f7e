/* Direct convolution and its data gradient, which are right for every shape.
 *
 * The rewrite replaces such a node by two: one that packs the weights into panels, and one that convolves. A
 * max pooling of 2 x 2 that follows is then folded into the second, so that the largest tensors of a small
 * network never reach memory. Three kernels can run the result: one that streams large or quantized weights,
 * a fast one for 1 x 1 filters, and the general one. */
#include "core/ops/matmul.h"
#include "core/ops/pool.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/methods.h"
#include "device/opencl/cpu/pack.h"
#include "husk/shape.h"
#include "kernels/cpu/conv.cl.h"
#include "kernels/cpu/pointwise.cl.h"
#include "kernels/cpu/streaming_conv.cl.h"

/* Many small tasks let a core that falls behind take fewer of them. */
#define TASKS_PER_CORE 16
/* Weights are streamed if they are at least so many, and have at most so many pixels. */
#define LEAST_STREAMED_WEIGHTS 32768
#define MOST_STREAMED_PIXELS 256
/* With fewer rows a matrix product waits for memory, packed or not. */
#define LEAST_KEEPING_ROWS 16
#define LEAST_KEPT_WEIGHTS 131072
/* About the steps of a chunk, over all taps, and the least channels that repay finding a tap. */
#define CHUNK_STEPS 256
#define LEAST_CHUNK 64

/* (x, packed weights or blocks) -> y, or the pooled y. */
static const hk_op conv_op = HK_CPU_CONV_OP("cpu_conv", 2);
/* Which corner of each pooling window won, with the meaning of hk_op_max_pool_tap. */
static const hk_op winners_op = {.name = "cpu_pool_winners",
                                 .op_class = HK_EXTRA_OUTPUT,
                                 .output_index = 1,
                                 .input_count = 3,
                                 .given_type = true};

/* --- Launches ------------------------------------------------------------------------------------------- */

/* A task computes a block of pixels for a block of panels, in one group and one phase. The block of panels is
 * as large as stays in the cache, and the blocks of pixels are as many as keep all cores busy. */
static husk_status launch_tasks(const hk_cl_job *job, hk_cl_builder *builder, int64_t scratch_floats) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    int64_t panels = hk_cpu_panels(conv->tile, pass->outputs);
    int64_t floats_per_panel = hk_cpu_taps(pass) * pass->inputs * hk_cpu_panel_floats(conv->tile);
    int64_t block_panels = hk_cpu_block(panels, HK_CPU_BLOCK_FLOATS / floats_per_panel, 1);
    int64_t tasks_per_pixel_block =
        pass->groups * pass->phases[0] * pass->phases[1] * hk_ceil_div(panels, block_panels);

    int64_t wanted = hk_cpu_tasks_wanted(job->target->hardware, conv->flops, TASKS_PER_CORE);
    int64_t pixels = hk_cpu_grid_pixels(conv), pixel_blocks = hk_ceil_div(wanted, tasks_per_pixel_block);
    int64_t block_pixels = hk_round_up(hk_ceil_div(pixels, pixel_blocks), conv->tile.rows);

    hk_cl_index(builder, "BLOCK_ROWS", block_pixels);
    hk_cl_size(builder, "BLOCK_PANELS", block_panels);
    return hk_cpu_launch(job, builder, tasks_per_pixel_block * hk_ceil_div(pixels, block_pixels),
                         scratch_floats);
}

static int64_t tile_floats(const hk_cpu_conv *conv) {
    return conv->tile.rows * hk_cpu_panel_floats(conv->tile);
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
    hk_cl_define(builder, "ONE_PIXEL", hk_nominal_count(job->node) == conv->pass.outputs);
    hk_cl_define(builder, "X_WIDTH", x_width);
    hk_cpu_load_pixels(job, builder, 0, x_width);
    hk_cpu_request_results(job, builder);
    int64_t staged_inputs = conv->tile.rows * conv->pass.inputs;
    return launch_tasks(job, builder, tile_floats(conv) + staged_inputs);
}

static husk_status emit_conv(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const husk_tensor *winners = hk_cl_extra_output(job, &winners_op);
    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_conv);
    hk_cl_define(builder, "POOL", conv->pool);
    hk_cl_define(builder, "KEEPS_WINNERS", winners != NULL);
    if (winners) hk_cl_writes(builder, "winners", winners);
    hk_cl_size(builder, "PADDED", hk_cpu_pass_is_padded(&conv->pass));
    /* A tap that falls into the padding reads this pixel of zeros. */
    hk_cl_counters(builder, "zeros", (int)conv->pass.inputs);
    /* The scratch holds a tile for each corner of a pooling window. */
    return launch_tasks(job, builder, conv->pool * conv->pool * tile_floats(conv));
}

static bool accepts_streaming(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    (void)traits;
    hk_cpu_conv conv = hk_cpu_at_nominal_size(*(const hk_cpu_conv *)node->attrs);
    const hk_cpu_pass *pass = &conv.pass;
    int64_t pixels = hk_cpu_out_pixels(pass);
    /* The pointwise kernel's prologue is worth some waiting. */
    int64_t least_weights = hk_cpu_is_pointwise(&conv) ? 2 * LEAST_STREAMED_WEIGHTS : LEAST_STREAMED_WEIGHTS;
    /* A single tile reads each weight once in any order. */
    return node->inputs[1]->dtype != HUSK_F32 ||
           (pass->groups == 1 && !pass->transposed && conv.pool == 1 && pixels > conv.tile.rows &&
            pixels <= MOST_STREAMED_PIXELS && hk_count(node->inputs[1]) >= least_weights);
}

static husk_status emit_streaming(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t pixels = hk_cpu_out_pixels(pass), panels = hk_cpu_panels(conv->tile, pass->outputs),
            taps = hk_cpu_taps(pass);
    int64_t wanted = hk_max(hk_cpu_tasks_wanted(hardware, conv->flops, 2),
                            panels * hk_ceil_div(pixels, MOST_STREAMED_PIXELS));
    int64_t blocks = hk_cpu_balanced_parts(hardware, panels, wanted, hk_ceil_div(pixels, conv->tile.rows));
    int64_t block_rows = hk_round_up(hk_ceil_div(pixels, blocks), conv->tile.rows);

    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_streaming_conv);
    bool quantized = hk_cpu_declare_blocks(builder, job->node->inputs[1]);
    int64_t chunk = hk_cpu_block(pass->inputs, hk_max(CHUNK_STEPS / taps, LEAST_CHUNK),
                                 quantized ? HK_BLOCK_ELEMENTS : 1);
    hk_cl_index(builder, "BLOCK_ROWS", block_rows);
    hk_cl_size(builder, "CHUNK", chunk);
    hk_cl_counters(builder, "zeros", (int)chunk);
    hk_cpu_request_results(job, builder);
    /* A place may be as wide as two floats. */
    int64_t scratch =
        (block_rows + quantized * taps * chunk) * hk_cpu_panel_floats(conv->tile) + 2 * taps * block_rows;
    return hk_cpu_launch(job, builder, panels * hk_ceil_div(pixels, block_rows), scratch);
}

static const hk_cl_kernel kernels[] = {
    {.name = "cpu_streaming_conv",
     .op = &conv_op,
     .family = HK_CL_CPU,
     .tuned = true,
     .traits = HK_CPU_CONV_TRAITS,
     .accepts = accepts_streaming,
     .emit = emit_streaming},
    {.name = "cpu_pointwise",
     .op = &conv_op,
     .family = HK_CL_CPU,
     .tuned = true,
     .traits = HK_CPU_CONV_TRAITS,
     .accepts = accepts_pointwise,
     .emit = emit_pointwise},
    {.name = "cpu_conv",
     .op = &conv_op,
     .family = HK_CL_CPU,
     .tuned = true,
     .traits = HK_CPU_CONV_TRAITS,
     .emit = emit_conv},
    {0},
};

/* --- The rewrite ---------------------------------------------------------------------------------------- */

/* A tile's rows are pixels, or in a weight gradient pairs of a tap and a channel. Its vectors are channels.
 */
hk_cpu_extent hk_cpu_direct_extent(const hk_cl_hardware *hardware, const husk_tensor *node) {
    hk_cpu_conv conv = hk_cpu_at_nominal_size(hk_cpu_conv_of(node));
    int64_t rows = node->op == &hk_op_conv_weight_grad ? hk_cpu_taps(&conv.pass) * conv.pass.inputs
                                                       : hk_cpu_grid_pixels(&conv);
    return hk_cpu_extent_of(hardware, rows, conv.pass.outputs);
}

static husk_tensor *convolution(const hk_cl_target *target, const husk_tensor *node) {
    hk_cpu_conv conv = hk_cpu_tiled_conv(target, node, hk_cpu_direct_extent(target->hardware, node));
    husk_tensor *x = node->inputs[0], *blocks = hk_cpu_streamed_blocks(node);
    /* Testing each tap for padding would cost more than a padded copy. */
    if (!conv.pass.transposed && conv.pass.inputs < HK_CPU_FEW_CHANNELS) x = hk_cpu_pad_input(&conv.pass, x);
    return hk_cpu_node(&conv_op, &conv, node->shape, node->open_dims,
                       HK_CPU_INPUTS(x, blocks ? blocks : hk_cpu_pack_weights(&conv, node->inputs[1])));
}

/* Weights that do not change are worth keeping packed where few rows share the cost of packing them. The rows
 * are then images of one pixel. */
static husk_tensor *product_with_kept_weights(const hk_cl_target *target, husk_tensor *node) {
    hk_size rows = hk_dim(node, 0);
    int64_t inputs = node->inputs[0]->shape.dims[1], outputs = node->shape.dims[1];
    if (rows.nominal < LEAST_KEEPING_ROWS || rows.nominal > MOST_STREAMED_PIXELS ||
        inputs * outputs < LEAST_KEPT_WEIGHTS || inputs * outputs > HK_GEMM_LARGEST / 2 ||
        hk_cpu_tuned(target, node) || !hk_cpu_may_rewrite(target, node, kernels))
        return node;
    hk_cpu_conv conv = {
        .pass =
            {rows.real, {1, 1}, {1, 1}, 1, inputs, outputs, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {1, 1}, false},
        .images = rows,
        .out = {hk_fixed_size(1), hk_fixed_size(1)},
        .tile = hk_cpu_tile_for(target->hardware, hk_cpu_extent_of(target->hardware, rows.nominal, outputs),
                                NULL),
        .pool = 1,
        .flops = node->op->flops(node)};
    husk_tensor *filters = husk_transpose(node->inputs[1], 0, 1);
    if (!filters) return NULL;
    return hk_cpu_node(&conv_op, &conv, node->shape, node->open_dims,
                       HK_CPU_INPUTS(node->inputs[0], hk_cpu_pack_weights(&conv, filters)));
}

static husk_tensor *fold_pooling(husk_tensor *pooling) {
    const husk_tensor *y = pooling->inputs[0];
    if (y->op != &conv_op || y->inputs[1]->dtype != HUSK_F32) return pooling;
    hk_cpu_conv conv = *(const hk_cpu_conv *)y->attrs;
    if (conv.pool > 1 || !hk_cpu_pools_2x2(pooling, pooling, &conv.pass)) return pooling;
    conv.pool = 2;
    return hk_cpu_node(&conv_op, &conv, pooling->shape, pooling->open_dims, y->inputs);
}

/* Nodes arrive in order: first the convolution, then its pooling, and then the pooling's winning taps. */
static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (node->op == &hk_op_conv || node->op == &hk_op_conv_data_grad)
        return hk_cpu_may_rewrite(target, node, kernels) ? convolution(target, node) : node;
    if (node->op == &hk_op_matmul && node->shape.rank == 2 && hk_rewriter_is_fixed(rewriter, node->inputs[1]))
        return product_with_kept_weights(target, node);
    if (node->op == &hk_op_max_pool && target->fuse && hk_rewriter_uses(rewriter, original->inputs[0]) == 1)
        return fold_pooling(node);
    if (node->op == &hk_op_max_pool_tap && hk_kernel_of(node)->op == &conv_op)
        return hk_extra_output(hk_kernel_of(node),
                               (hk_node_spec){.op = &winners_op, .dtype = HUSK_U8, .shape = node->shape});
    return node;
}

const hk_cl_kernel_group hk_cpu_direct_group = {.kernels = kernels, .rewrite = rewrite};
