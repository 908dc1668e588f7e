/* Cutting a mobile network's block into tasks. */
#include "device/opencl/cpu/bottleneck.h"

#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/pack.h"
#include "kernels/cpu/bottleneck.cl.h"

#define PHASES 4
#define TASKS_PER_CORE 8
/* A band is at least so many times as high as the input rows that it shares with the next. */
#define BAND_OVER_HALO 6
/* The weights that stay in the first-level cache while all tiles pass over them. */
#define CHUNK_FLOATS 4096
#define MOST_PROJECTED_PIXELS 256
/* A dense layer with fewer weights for each part is not worth sharing. */
#define LEAST_PART_WEIGHTS 2048
/* More floats in a step of the expansion would make that wait for memory. */
#define MOST_EARLY_STEP 8

typedef struct sizes {
    int64_t images; /* nominal */
    int64_t slots, pixels, outputs;
} sizes;

typedef struct cuts {
    bool one_pass;
    int64_t band_rows, task_panels, projected_pixels, chunk_slots, parts;
} cuts;

static double flops_of(const husk_tensor *node) {
    return ((const hk_cpu_bottleneck *)node->attrs)->flops;
}

const hk_op hk_cpu_bottleneck_op = HK_CPU_OP("cpu_bottleneck", .input_count = HK_ANY_INPUTS,
                                             .attr_bytes = sizeof(hk_cpu_bottleneck), .flops = flops_of);

static int64_t window_of(const hk_cpu_pass *pass, int axis) {
    return (pass->kernel[axis] - 1) * pass->dilation[axis] + 1;
}

/* The rows that two bands share are expanded twice, or only copied twice. */
static int64_t most_bands(const hk_cpu_bottleneck *block) {
    const hk_cpu_pass *pass = &block->depthwise;
    int64_t halo = window_of(pass, 0) - pass->step[0],
            factor = block->weights[HK_CPU_EXPAND] ? BAND_OVER_HALO : 2;
    return hk_max(pass->out[0] / hk_max(hk_ceil_div(factor * halo, pass->step[0]), 1), 1);
}

static void cut_depthwise(const hk_cl_hardware *hardware, const hk_cpu_bottleneck *block, sizes s, cuts *c) {
    const hk_cpu_pass *pass = &block->depthwise;
    int64_t cores = hardware->compute_units, panels = hk_ceil_div(s.slots, block->expand.vectors);
    int64_t wanted = hk_max(TASKS_PER_CORE * cores,
                            s.images * hk_ceil_div(s.pixels * pass->groups, 2 * HK_CPU_BLOCK_FLOATS));
    int64_t bands = hk_cpu_balanced_parts(hardware, s.images, wanted, most_bands(block));
    c->one_pass = block->hidden == 0 && s.images * bands >= 2 * cores;
    if (!c->one_pass)
        bands = hk_cpu_balanced_parts(hardware, s.images * panels, TASKS_PER_CORE * cores, most_bands(block));
    c->band_rows = hk_ceil_div(pass->out[0], bands);
    c->task_panels = c->one_pass ? panels : hk_cpu_block(panels, s.images * bands * panels / (16 * cores), 1);
}

/* Each block of pixels reads the weights again, so there are few where those are the larger operand. */
static void cut_projection(const hk_cl_hardware *hardware, const hk_cpu_bottleneck *block, sizes s, cuts *c) {
    hk_cpu_tile tile = block->project;
    int64_t panels = hk_cpu_panels(tile, s.outputs), cores = hardware->compute_units;
    int64_t wanted = hk_max(s.outputs > s.pixels / 4 ? cores : 4 * cores,
                            s.images * panels * hk_ceil_div(s.pixels, MOST_PROJECTED_PIXELS));
    int64_t blocks =
        hk_cpu_balanced_parts(hardware, s.images * panels, wanted, hk_ceil_div(s.pixels, tile.rows));
    c->projected_pixels = hk_round_up(hk_ceil_div(s.pixels, blocks), tile.rows);
    c->chunk_slots = hk_cpu_block(s.slots, CHUNK_FLOATS / (tile.width * hk_cpu_panel_floats(tile)), 1);
    c->parts = hk_max(
        hk_min(hk_ceil_div(cores, s.images), block->hidden * block->depthwise.groups / LEAST_PART_WEIGHTS),
        1);
}

/* The pace at which a worker asks for both layers' weights of its part, while it expands one image. */
static int64_t early_step(const hk_cl_job *job, sizes s, const cuts *c) {
    const hk_cpu_bottleneck *block = job->node->attrs;
    const hk_cpu_pass *pass = &block->depthwise;
    int64_t floats = 2 * block->hidden * pass->groups / c->parts;
    if (s.images > 1 || !block->weights[HK_CPU_EXPAND] || floats < 4 * LEAST_PART_WEIGHTS) return 0;
    int64_t tiles = hk_ceil_div(s.slots, block->expand.vectors) * pass->in[0] *
                    hk_ceil_div(pass->in[1], block->expand.rows);
    int64_t steps =
        hk_ceil_div(tiles * job->node->inputs[0]->shape.dims[1], job->target->hardware->compute_units);
    return hk_min(hk_ceil_div(floats, steps), MOST_EARLY_STEP);
}

static void declare_stages(const hk_cl_job *job, hk_cl_builder *builder) {
    static const char *const weights[HK_CPU_STAGES] = {
        "expand_weights", "depthwise_weights", NULL, "squeeze_weights", "excite_weights", "project_weights"};
    static const char *const maps[] = {"after_expand", "after_depthwise", "after_sums", "after_squeeze",
                                       "after_excite"};
    const hk_cpu_bottleneck *block = job->node->attrs;
    hk_cl_reads(builder, "x", job->node->inputs[0]);
    for (int stage = 0; stage < HK_CPU_STAGES; stage++) {
        if (block->weights[stage])
            hk_cl_reads(builder, weights[stage], job->node->inputs[block->weights[stage]]);
        if (stage < HK_CPU_PROJECT && block->after[stage].count > 0)
            hk_cpu_declare_chain(builder, maps[stage], &block->after[stage],
                                 stage == HK_CPU_SQUEEZE ? 1 : block->project.width);
    }
    hk_cl_epilogue(builder, "epilogue", hk_cpu_pixel_and_channel(job), (int)block->project.width);
    hk_cpu_request_results(job, builder);
}

/* Returns the floats of the ring. */
static int64_t declare_depthwise(const hk_cl_job *job, hk_cl_builder *builder) {
    const hk_cpu_bottleneck *block = job->node->attrs;
    const hk_cpu_pass *pass = &block->depthwise;
    int64_t ring_pixels =
        hk_max(pass->in[1] - pass->origin[1], (pass->out[1] - 1) * pass->step[1] + window_of(pass, 1));
    hk_cpu_declare_window(builder, pass);
    hk_cl_size(builder, "KERNEL_H", pass->kernel[0]);
    hk_cl_size(builder, "KERNEL_W", pass->kernel[1]);
    hk_cl_define(builder, "EXPANDS", block->weights[HK_CPU_EXPAND] != 0);
    hk_cl_define(builder, "INPUTS", job->node->inputs[0]->shape.dims[1]);
    hk_cl_define(builder, "CHANNELS", pass->groups);
    hk_cl_define(builder, "MEMBERS", pass->inputs);
    hk_cl_define(builder, "EXPAND_ROWS", block->expand.rows);
    hk_cl_define(builder, "EXPAND_VECTORS", block->expand.vectors);
    hk_cl_define(builder, "RUN",
                 hk_cpu_block(pass->out[1], job->target->hardware->vector_registers / 2 - 1, 1));
    hk_cl_define(builder, "RING_PIXELS", ring_pixels);
    return window_of(pass, 0) * ring_pixels * hk_cpu_panel_floats(block->expand);
}

static husk_status emit(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const hk_cpu_bottleneck *block = job->node->attrs;
    const hk_cpu_pass *pass = &block->depthwise;
    hk_cpu_tile tile = block->project;
    sizes s = {hk_dim(job->node, 0).nominal, hk_ceil_div(pass->groups, tile.width),
               pass->out[0] * pass->out[1], job->node->shape.dims[1]};
    cuts c;
    cut_depthwise(hardware, block, s, &c);
    cut_projection(hardware, block, s, &c);

    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, kernel_cpu_bottleneck, tile);
    hk_cl_specialize(builder, true);
    hk_cl_index(builder, "BATCH", pass->batch);
    hk_cl_define(builder, "OUTPUTS", s.outputs);
    hk_cl_define(builder, "EXCITES", block->hidden > 0);
    hk_cl_define(builder, "HIDDEN", block->hidden);
    hk_cl_define(builder, "ONE_PASS", c.one_pass);
    hk_cl_define(builder, "BAND_ROWS", c.band_rows);
    hk_cl_define(builder, "TASK_PANELS", c.task_panels);
    hk_cl_define(builder, "PROJECTED_PIXELS", c.projected_pixels);
    hk_cl_define(builder, "CHUNK_SLOTS", c.chunk_slots);
    hk_cl_define(builder, "PARTS", c.parts);
    hk_cl_define(builder, "EARLY_STEP", early_step(job, s, &c));
    declare_stages(job, builder);

    /* Memory, as the template lays it out. */
    int64_t bands = hk_ceil_div(pass->out[0], c.band_rows), channels = s.slots * tile.width;
    int64_t middle = channels * ((c.one_pass ? c.band_rows * pass->out[1] : s.pixels) | 1),
            spare = tile.rows * tile.width;
    int64_t own = declare_depthwise(job, builder) + hk_max(c.chunk_slots * spare, channels) +
                  c.projected_pixels * hk_cpu_panel_floats(tile) + (c.one_pass ? middle + spare : 0);
    int64_t shared = pass->batch * (middle + (bands + 1) * channels + block->hidden) + spare;
    if (!c.one_pass) hk_cl_uses(builder, "shared", hk_cl_scratch_new(job, HUSK_F32, shared));
    int64_t tasks = pass->batch * bands * hk_ceil_div(s.slots, c.task_panels * block->expand.vectors);
    return hk_cpu_launch_phases(job, builder, PHASES, tasks, own);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_bottleneck", &hk_cpu_bottleneck_op, HK_CL_CPU, true, HK_CPU_CONV_TRAITS, NULL, emit},
    {0},
};

/* Only on a real CPU can one work-group count on seeing what another wrote. */
static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    bool may_fuse = node->op == &hk_op_conv && target->fuse && target->hardware->is_cpu &&
                    hk_cpu_may_rewrite(target, node, kernels);
    return may_fuse ? hk_cpu_fuse_bottleneck(rewriter, node, original) : node;
}

const hk_cl_kernel_group hk_cpu_bottleneck_group = {.kernels = kernels, .rewrite = rewrite};
