/* Winograd convolution, for filters of 3 to 7 taps a side with no stride, dilation or groups.
 * kernels/cpu/winograd_points.cl has the mathematics. */
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/methods.h"
#include "device/opencl/cpu/pack.h"
#include "kernels/cpu/winograd.cl.h"
#include "kernels/cpu/winograd_weight_grad.cl.h"
#include "kernels/cpu/winograd_weights.cl.h"

/* The most output channels, and in a weight gradient input channels, that one task takes. */
#define BLOCK_OUTPUTS 128
#define BLOCK_INPUTS 64
/* Transformed weights up to this many stay in the cache. */
#define MOST_CACHED_WEIGHTS (4 * HK_CPU_BLOCK_FLOATS)
/* Beyond this many, it is faster to transform them again for up to so many image tiles than to fetch them. */
#define MOST_FETCHED_WEIGHTS (16 * HK_CPU_BLOCK_FLOATS)
#define MOST_TILES_IN_CHUNKS 24

static const hk_op weights_op = HK_CPU_PACK_OP("cpu_winograd_weights");
/* Its inputs are x, the weights as the kernel reads them, and the plain ones. */
static const hk_op conv_op = HK_CPU_CONV_OP("cpu_winograd", 3);
static const hk_op weight_grad_op = HK_CPU_CONV_OP("cpu_winograd_weight_grad", 2);

static int64_t points(const hk_cpu_conv *conv) {
    return conv->side * conv->side;
}

static int64_t image_tiles(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    return pass->batch * hk_ceil_div(pass->out[0], conv->side + 1 - pass->kernel[0]) *
           hk_ceil_div(pass->out[1], conv->side + 1 - pass->kernel[1]);
}

/* Eight points lose more digits than six, so they are kept for the filters that gain much by them. */
static bool applies(const hk_cpu_pass *pass, int64_t side) {
    for (int i = 0; i < 2; i++) {
        if (pass->kernel[i] < side - 3 || pass->kernel[i] >= side || pass->step[i] != 1 ||
            pass->phases[i] != 1 || pass->dilation[i] != (pass->transposed ? -1 : 1))
            return false;
    }
    return pass->groups == 1;
}

bool hk_cpu_winograd_applies(const husk_tensor *node, int64_t side) {
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    return (side == 6 || side == 8) && applies(&conv.pass, side);
}

static int64_t width_of(const hk_cl_hardware *hardware, const hk_cpu_pass *pass) {
    return hk_cpu_width(hardware, hk_min(pass->inputs, pass->outputs));
}

hk_cpu_extent hk_cpu_winograd_extent(const hk_cl_hardware *hardware, const husk_tensor *node, int64_t side) {
    hk_cpu_conv conv = hk_cpu_at_nominal_size(hk_cpu_conv_of(node));
    conv.side = side;
    int64_t width = width_of(hardware, &conv.pass);
    if (node->op != &hk_op_conv_weight_grad)
        return (hk_cpu_extent){image_tiles(&conv), conv.pass.outputs, width};
    return (hk_cpu_extent){hk_cpu_block(conv.pass.outputs, BLOCK_OUTPUTS, width), conv.pass.inputs, width};
}

/* Costs are in multiply-adds of a vector. */
int64_t hk_cpu_winograd_side(const hk_cl_hardware *hardware, const husk_tensor *node) {
    hk_cpu_conv conv = hk_cpu_at_nominal_size(hk_cpu_conv_of(node));
    int64_t width = width_of(hardware, &conv.pass);
    const hk_cpu_pass *pass = &conv.pass;
    /* Cores cannot share out a single panel of weights, so each fetches all of it. */
    bool is_one_panel = pass->outputs <= width * hardware->vector_registers / 8;
    /* For one point of one vector, and to fetch one weight. */
    const double transform_cost = 10, weight_cost = is_one_panel && hardware->compute_units > 1 ? 4 : 2;
    double weights = (double)(pass->inputs * pass->outputs);
    int64_t direct_slots = hk_ceil_div(pass->outputs, hk_cpu_width(hardware, pass->outputs));
    double per_tap = (double)hk_cpu_out_pixels(pass) * (double)(pass->inputs * direct_slots);
    double best_cost = (double)hk_cpu_taps(pass) * (per_tap + weights * weight_cost);
    int64_t input_slots = hk_ceil_div(pass->inputs, width), output_slots = hk_ceil_div(pass->outputs, width);
    double per_image_tile =
        (double)(pass->inputs * output_slots) + transform_cost * (double)(input_slots + output_slots);
    int64_t best = 0;
    for (conv.side = 6; conv.side <= 8; conv.side += 2) {
        if (!applies(pass, conv.side)) continue;
        double cost =
            (double)points(&conv) * ((double)image_tiles(&conv) * per_image_tile + weights * weight_cost);
        if (cost >= best_cost) continue;
        best = conv.side;
        best_cost = cost;
    }
    return best;
}

static void define_points(hk_cl_builder *builder, const hk_cpu_conv *conv) {
    hk_cl_define(builder, "POINTS", conv->side);
    hk_cl_define(builder, "TAPS_H", conv->pass.kernel[0]);
    hk_cl_define(builder, "TAPS_W", conv->pass.kernel[1]);
}

/* Declares what winograd_tiles.cl needs, and scratch for `count` image tiles with rows of the given lengths.
 * Returns its size. */
static int64_t declare_image_tiles(hk_cl_builder *builder, const hk_cpu_conv *conv, int64_t count,
                                   int64_t input_row, int64_t output_row) {
    int64_t inputs_stride = hk_cpu_spread_stride(count * input_row);
    int64_t outputs_stride = hk_cpu_spread_stride(count * output_row);
    define_points(builder, conv);
    hk_cl_counters(builder, "zeros", (int)(conv->side * conv->pass.inputs));
    hk_cl_size(builder, "INPUTS_STRIDE", inputs_stride);
    hk_cl_size(builder, "OUTPUTS_STRIDE", outputs_stride);
    return points(conv) * (inputs_stride + outputs_stride);
}

static husk_status emit_weights(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    hk_cl_builder *builder = hk_cpu_begin_pack(job, kernel_cpu_winograd_weights);
    define_points(builder, conv);
    hk_cl_size(builder, "FLIPPED", pass->transposed);
    hk_cl_size(builder, "WEIGHTS_STRIDE", job->node->shape.dims[1]);
    return hk_cl_launch_items(builder, hk_cpu_panels(conv->tile, pass->outputs) * pass->inputs,
                              points(conv) * hk_cpu_panel_floats(conv->tile));
}

static int64_t transformed_weights(const hk_cpu_conv *conv) {
    return points(conv) * conv->pass.inputs * conv->pass.outputs;
}

/* The outputs for which a worker can keep all transformed weights. */
static int64_t kept_outputs(const hk_cpu_conv *conv) {
    return MOST_CACHED_WEIGHTS / (points(conv) * hk_round_up(conv->pass.inputs, HK_BLOCK_ELEMENTS));
}

/* Returns the scratch that they need, for a task's `outputs`. */
static int64_t declare_weights(const hk_cl_job *job, hk_cl_builder *builder, int64_t outputs) {
    const hk_cpu_conv *conv = job->node->attrs;
    const husk_tensor *weights = job->node->inputs[1], *plain = job->node->inputs[2];
    bool in_chunks = weights->op != &weights_op;
    hk_cl_define(builder, "IN_CHUNKS", in_chunks);
    hk_cl_define(builder, "STREAMS_WEIGHTS", !in_chunks && transformed_weights(conv) > MOST_CACHED_WEIGHTS);
    if (!hk_cpu_declare_blocks(builder, weights)) {
        hk_cl_reads(builder, "plain_weights", plain);
        hk_cpu_declare_weight_strides(job, builder, plain);
        hk_cl_size(builder, "FLIPPED", conv->pass.transposed);
    }
    if (!in_chunks) {
        hk_cl_size(builder, "WEIGHTS_STRIDE", weights->shape.dims[1]);
        return 0;
    }
    int64_t chunk = hk_round_up(outputs <= kept_outputs(conv) ? conv->pass.inputs : 1, HK_BLOCK_ELEMENTS);
    int64_t stride = hk_cpu_spread_stride(chunk * outputs);
    hk_cl_size(builder, "CHUNK", chunk);
    hk_cl_size(builder, "WEIGHTS_STRIDE", stride);
    return points(conv) * stride + hk_cpu_taps(&conv->pass) * HK_BLOCK_ELEMENTS * conv->tile.width;
}

static husk_status emit_conv(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t count = image_tiles(conv), panels = hk_cpu_panels(conv->tile, pass->outputs);
    int64_t panel_floats = hk_cpu_panel_floats(conv->tile);

    /* Few image tiles at a time keep the scratch close; weights beyond the cache need many, to repay each
     * visit. */
    int64_t weights = transformed_weights(conv);
    int64_t limit = weights <= MOST_CACHED_WEIGHTS ? 12 : weights <= MOST_FETCHED_WEIGHTS ? 30 : 48;
    hk_cpu_conv nominal = hk_cpu_at_nominal_size(*conv);
    int64_t block_rows = hk_cpu_block(image_tiles(&nominal), limit, conv->tile.rows);
    int64_t blocks = hk_ceil_div(count, block_rows);

    /* Each cut of the output channels transforms the inputs again, so it is the last way to find tasks. */
    int64_t cuts = hk_ceil_div(hk_cpu_tasks_wanted(hardware, nominal.flops, 2),
                               hk_ceil_div(image_tiles(&nominal), block_rows));
    int64_t most_outputs =
        job->node->inputs[1]->op == &weights_op ? BLOCK_OUTPUTS : hk_min(kept_outputs(conv), BLOCK_OUTPUTS);
    int64_t block_panels =
        hk_cpu_block(panels, hk_min(hk_ceil_div(panels, cuts), most_outputs / panel_floats), 1);
    int64_t run_size = block_rows * hk_ceil_div(blocks, hk_cpu_tasks_wanted(hardware, conv->flops, 16));

    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_winograd);
    int64_t scratch = declare_image_tiles(
        builder, conv, block_rows, hk_round_up(pass->inputs, conv->tile.width), block_panels * panel_floats);
    scratch += declare_weights(job, builder, block_panels * panel_floats);
    hk_cl_size(builder, "BLOCK_ROWS", block_rows);
    hk_cl_size(builder, "BLOCK_PANELS", block_panels);
    hk_cl_index(builder, "RUN_SIZE", run_size);
    hk_cpu_request_results(job, builder);
    return hk_cpu_launch(job, builder, hk_ceil_div(count, run_size) * hk_ceil_div(panels, block_panels),
                         scratch);
}

/* The piece of the weights that one task sums, how many such there are, and the image tiles it takes at a
 * time.
 */
typedef struct weight_block {
    int64_t panels, slots, count, image_tiles;
} weight_block;

static weight_block weight_block_of(const hk_cpu_conv *conv) {
    int64_t panels = hk_cpu_panels(conv->tile, conv->pass.inputs);
    int64_t slots = hk_ceil_div(conv->pass.outputs, conv->tile.width);
    weight_block block = {.panels = hk_cpu_block(panels, BLOCK_INPUTS / hk_cpu_panel_floats(conv->tile), 1),
                          .slots = hk_cpu_block(slots, BLOCK_OUTPUTS / conv->tile.width, 1)};
    /* Totals that do not stay in the cache must be visited less often. */
    int64_t totals =
        points(conv) * block.panels * hk_cpu_panel_floats(conv->tile) * block.slots * conv->tile.width;
    block.image_tiles = totals <= HK_CPU_BLOCK_FLOATS ? 16 : 48;
    block.count = hk_ceil_div(panels, block.panels) * hk_ceil_div(slots, block.slots);
    return block;
}

static husk_status emit_weight_grad(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    weight_block block = weight_block_of(conv);
    int64_t input_row = block.panels * hk_cpu_panel_floats(conv->tile),
            output_row = block.slots * conv->tile.width;
    int64_t totals_stride = hk_cpu_spread_stride(hk_round_up(output_row, conv->tile.rows) * input_row);

    hk_cl_builder *builder = hk_cpu_begin_weight_grad(job, kernel_cpu_winograd_weight_grad, conv->tile.width);
    int64_t scratch = declare_image_tiles(builder, conv, block.image_tiles, input_row, output_row);
    hk_cl_size(builder, "TOTALS_STRIDE", totals_stride);
    hk_cl_size(builder, "IMAGE_TILE_BLOCK", block.image_tiles);
    hk_cl_size(builder, "BLOCK_PANELS", block.panels);
    hk_cl_size(builder, "BLOCK_SLOTS", block.slots);
    return hk_cpu_launch(job, builder, job->node->shape.dims[0] * block.count,
                         scratch + points(conv) * totals_stride);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_winograd_weights", &weights_op, HK_CL_CPU, true, HK_CPU_PACK_TRAITS, NULL, emit_weights},
    {"cpu_winograd",
     &conv_op,
     HK_CL_CPU,
     true,
     {.inputs = {HK_CHANNELS_LAST, [2] = HK_STRIDED},
      .result = HK_CHANNELS_LAST,
      .extra_outputs = HK_CHANNELS_LAST,
      .epilogue = true},
     NULL,
     emit_conv},
    {"cpu_winograd_weight_grad", &weight_grad_op, HK_CL_CPU, true, HK_CPU_WEIGHT_GRAD_TRAITS, NULL,
     emit_weight_grad},
    {0},
};

static husk_tensor *arranged_weights(const hk_cpu_conv *conv, husk_tensor *plain) {
    const hk_cpu_pass *pass = &conv->pass;
    hk_cpu_conv nominal = hk_cpu_at_nominal_size(*conv);
    if (!pass->transposed && transformed_weights(conv) > MOST_FETCHED_WEIGHTS &&
        image_tiles(&nominal) <= MOST_TILES_IN_CHUNKS)
        return hk_cpu_pack_weights(conv, plain);
    int64_t point_floats = hk_round_up(pass->outputs, hk_cpu_panel_floats(conv->tile)) * pass->inputs;
    return hk_cpu_node(&weights_op, conv, HUSK_SHAPE(points(conv), hk_cpu_spread_stride(point_floats)), NULL,
                       &plain);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!hk_cpu_is_conv(node) || !hk_cpu_may_rewrite(target, node, kernels)) return node;
    const hk_cpu_choice *tuned = hk_cpu_tuned(target, node);
    int64_t side = tuned ? tuned->side : hk_cpu_winograd_side(target->hardware, node);
    if (!hk_cpu_winograd_applies(node, side)) return node;
    hk_cpu_conv conv = hk_cpu_tiled_conv(target, node, hk_cpu_winograd_extent(target->hardware, node, side));
    hk_cpu_pass *pass = &conv.pass;
    conv.side = side;

    if (node->op == &hk_op_conv_weight_grad) {
        return hk_cpu_weight_grad(target, &weight_grad_op, conv, node->inputs, image_tiles(&conv), 1,
                                  weight_block_of(&conv).count);
    }
    /* A data gradient is a convolution with the taps in reverse order. */
    for (int i = 0; i < 2 && pass->transposed; i++) pass->origin[i] -= pass->kernel[i] - 1;
    husk_tensor *blocks = hk_cpu_streamed_blocks(node), *plain = blocks ? blocks : node->inputs[1];
    return hk_cpu_node(
        &conv_op, &conv, node->shape, node->open_dims,
        HK_CPU_INPUTS(node->inputs[0], blocks ? blocks : arranged_weights(&conv, plain), plain));
}

const hk_cl_kernel_group hk_cpu_winograd_group = {.kernels = kernels, .rewrite = rewrite};
