/* The integer convolutions of the cpu family: their tiles, and how they are cut into tasks. */
#include "device/opencl/codegen/workers.h"
#include "device/opencl/int8/int8.h"
#include "kernels/int8/cpu_conv.cl.h"
#include "kernels/int8/cpu_depthwise.cl.h"

/* Each row of a tile needs an address register. */
#define MOST_ROWS 8
#define MOST_VECTORS 8
/* No dot product instruction has narrower vectors, and PoCL 7.1 gets wrong sums from the scalar form. */
#define LEAST_WIDTH 4
#define DEPTHWISE_ROWS 4
#define SHORT_RUN_STEPS 6
/* A panel of this size takes long to arrive, and a run of that many steps repays storing its sums. */
#define LARGE_PANEL_BYTES (96 << 10)
#define LONG_RUN_STEPS 64
/* Its sums may be floats, which must be exact, and its taps are unrolled. */
#define MOST_DEPTHWISE_TAPS 121
#define TASKS_PER_CORE 8
/* Bytes of a block's inputs and results: what fits the first-level cache, and half of the second. */
#define LEAST_BLOCK_BYTES (24 << 10)
#define MOST_BLOCK_BYTES (256 << 10)
/* A window that covers more than this, which takes a huge dilation, is left to the direct kernel. */
#define MOST_WINDOW_BYTES (16 << 20)
#define LINE_BYTES 64
#define LINE_INTS 16

/* The inputs along an axis that a run of outputs reads. */
static int64_t reach(const hk_int8_problem *problem, int axis, int64_t outputs) {
    const hk_window *window = &problem->conv.window;
    return (outputs - 1) * window->stride[axis] + hk_window_extent(window, axis);
}

static bool has_small_windows(const hk_int8_problem *problem, int64_t pixel_bytes) {
    return (double)reach(problem, 0, 1) * (double)reach(problem, 1, MOST_ROWS) * (double)pixel_bytes <=
           MOST_WINDOW_BYTES;
}

static int64_t widest_vector(const hk_cl_hardware *hardware, int64_t filters) {
    int64_t width = hardware->vector_width;
    while (width > filters) width /= 2;
    return width;
}

/* --- Tiles -------------------------------------------------------------------------------------------- */

bool hk_int8_reads_planes(const hk_int8_problem *problem) {
    return problem->conv.c == 3 && problem->conv.h * problem->conv.w > 1;
}

/* Where each result comes from the pixel at its own place, all images are one long row. */
static void join_rows(hk_int8_problem *problem) {
    const hk_conv_geometry *conv = &problem->conv;
    for (int axis = 0; axis < 2; axis++) {
        if (conv->window.kernel[axis] > 1 || conv->window.stride[axis] > 1 || conv->window.pad_before[axis] ||
            conv->window.pad_after[axis] || hk_int8_reads_planes(problem))
            return;
    }
    problem->in[1] = problem->out[1] = hk_int8_pixels(problem);
    problem->images = problem->in[0] = problem->out[0] = hk_fixed_size(1);
}

/* In half cycles. A core starts two dot products a cycle and one load beside them, takes a vector of weights
 * from its second-level cache every few cycles, and adds to one sum every fifth. */
static int64_t step_cost(int64_t rows, int64_t vectors) {
    return hk_max(hk_max(rows * vectors, 2 * (rows + vectors)), hk_max(5 * vectors, 10)) + 1;
}

bool hk_int8_plan_cpu_conv(const hk_cl_hardware *hardware, hk_int8_problem *problem) {
    if (!has_small_windows(problem, problem->conv.c)) return false;
    join_rows(problem);
    problem->joins_taps = problem->groups == 1 && problem->conv.window.dilation[1] == 1;
    problem->slot = widest_vector(hardware, problem->outputs);
    problem->width = hk_max(problem->slot, LEAST_WIDTH);
    int64_t pixels = problem->out[0].nominal * problem->out[1].nominal, best = INT64_MAX;
    int64_t slots = hk_ceil_div(problem->outputs, problem->slot);
    for (int64_t vectors = 1; vectors <= MOST_VECTORS; vectors++) {
        /* Beside the sums and the weights, one register holds four inputs and one a product. */
        int64_t most_rows = hk_min((hardware->vector_registers - 2 - vectors) / vectors, MOST_ROWS);
        for (int64_t rows = 1; rows <= most_rows; rows++) {
            int64_t cost = hk_ceil_div(pixels, rows) * hk_ceil_div(slots, vectors) * step_cost(rows, vectors);
            if (cost >= best) continue;
            best = cost;
            problem->rows = rows;
            problem->vectors = vectors;
        }
    }
    return true;
}

bool hk_int8_plan_cpu_depthwise(const hk_cl_hardware *hardware, hk_int8_problem *problem) {
    const int64_t *kernel = problem->conv.window.kernel;
    if (problem->inputs != 1 || problem->outputs != 1 || kernel[0] * kernel[1] > MOST_DEPTHWISE_TAPS ||
        !has_small_windows(problem, LINE_BYTES))
        return false;
    problem->outputs = problem->groups;
    problem->groups = problem->is_depthwise = problem->joins_taps = problem->vectors = 1;
    problem->width = problem->slot = widest_vector(hardware, problem->outputs);
    problem->rows = DEPTHWISE_ROWS;
    return true;
}

/* --- Tasks -------------------------------------------------------------------------------------------- */

/* A task computes a block of one image's results for some panels. */
typedef struct block {
    int64_t height, width;
} block;

/* What a block keeps in a cache, for each pixel of its inputs and of its results, and what it may. */
typedef struct footprint {
    int64_t input_bytes, result_bytes, limit;
} footprint;

static int64_t bytes_of(const hk_int8_problem *problem, footprint cost, block size) {
    return reach(problem, 0, size.height) * reach(problem, 1, size.width) * cost.input_bytes +
           size.height * size.width * cost.result_bytes;
}

static int64_t block_count(const hk_int8_problem *problem, block size) {
    return problem->images.real * hk_ceil_div(problem->out[0].real, size.height) *
           hk_ceil_div(problem->out[1].real, size.width);
}

/* The largest block within the limit, of which there are `least_count` if there can be. Rows are cut only
 * when `least_height` of them are too much. */
static block choose_block(const hk_int8_problem *problem, footprint cost, int64_t least_count,
                          int64_t least_height) {
    int64_t height = problem->out[0].real, width = problem->out[1].real, down = 1, across = 1;
    int64_t limit = hk_max(cost.limit, 4 * bytes_of(problem, cost, (block){1, 1}));
    for (;;) {
        block size = {hk_ceil_div(height, down), hk_round_up(hk_ceil_div(width, across), problem->rows)};
        bool fits = bytes_of(problem, cost, size) <= limit;
        if (fits && block_count(problem, size) >= least_count) return size;
        bool is_narrowest = size.width == problem->rows;
        if (size.height > 1 && (fits || is_narrowest || size.height > least_height))
            down += 1 + down / 16;
        else if (!is_narrowest)
            across += 1 + across / 16;
        else
            return size;
    }
}

static husk_status launch(const hk_cl_job *job, hk_cl_builder *builder, block size, int64_t wanted,
                          int64_t scratch_bytes) {
    const hk_int8_problem *problem = job->node->attrs;
    int64_t blocks = block_count(problem, size), panels = problem->groups * hk_int8_panels(problem);
    int64_t task_panels = hk_max(panels / hk_ceil_div(wanted, blocks), 1);
    int64_t tasks = blocks * hk_ceil_div(panels, task_panels);
    int64_t workers = hk_min(tasks, job->target->hardware->compute_units);
    /* A page apart, so that no core's prefetcher takes lines from another. */
    int64_t stride = hk_round_up(scratch_bytes + 4096, LINE_BYTES);
    hk_cl_ask_to_join(builder);
    hk_cl_index(builder, "BLOCK_H", size.height);
    hk_cl_index(builder, "BLOCK_W", size.width);
    hk_cl_index(builder, "TASK_PANELS", task_panels);
    hk_cl_index(builder, "TASKS", tasks);
    hk_cl_index(builder, "SCRATCH_BYTES", stride);
    hk_cl_counters(builder, "queue", (int)(workers + 1) * LINE_INTS);
    hk_cl_uses(builder, "scratch", hk_cl_scratch_new(job, HUSK_U8, workers * stride));
    return hk_cl_launch(builder, (hk_cl_grid){.groups = {workers}});
}

/* Each core reads all of one operand, so that had better be the smaller. Where that is the image, it is cut
 * only until the cores get even shares. */
static int64_t least_blocks_of(const hk_cl_job *job, int64_t wanted) {
    const hk_int8_problem *problem = job->node->attrs;
    const husk_tensor *node = job->node;
    int64_t panels = problem->groups * hk_int8_panels(problem), blocks = 1;
    int64_t cores = hk_min(wanted, job->target->hardware->compute_units);
    if ((int64_t)hk_tensor_bytes(node->inputs[1]) < hk_count(node->inputs[0]) + hk_count(node))
        return hk_round_up(hk_ceil_div(wanted, panels), cores);
    while (blocks * panels % cores != 0 && blocks * panels < 4 * cores) blocks++;
    return blocks;
}

/* The equal passes that each run of a large panel is cut into, or 0. */
static int64_t run_passes(int64_t steps, int64_t run_steps, int64_t step_bytes) {
    if (steps * step_bytes < LARGE_PANEL_BYTES || run_steps < LONG_RUN_STEPS) return 0;
    int64_t passes = hk_ceil_div(run_steps * step_bytes, LEAST_BLOCK_BYTES);
    while (run_steps % passes != 0) passes--;
    return passes;
}

husk_status hk_int8_emit_cpu_conv(const hk_cl_job *job) {
    const hk_int8_problem *problem = job->node->attrs;
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t weight_bytes = (int64_t)hk_tensor_bytes(job->node->inputs[1]);
    /* Four products of bytes take the time of one of floats. */
    double work = job->node->op->flops(job->node) / 4 + 8.0 * (double)hk_count(job->node);
    int64_t wanted = hk_cpu_tasks_wanted(hardware, work + 16.0 * (double)weight_bytes, TASKS_PER_CORE);
    int64_t least_blocks = least_blocks_of(job, wanted);
    footprint cost = {problem->conv.c, problem->conv.k,
                      hk_min(hk_max(2 * weight_bytes, LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)};
    block size = choose_block(problem, cost, least_blocks, 1);

    hk_cl_builder *builder = hk_int8_begin_conv(job, problem, kernel_int8_cpu_conv, problem->slot);
    int64_t pitch = hk_round_up(reach(problem, 1, size.width) * problem->conv.c, LINE_BYTES) + LINE_BYTES;
    hk_cl_define(builder, "PLANES", hk_int8_reads_planes(problem));
    hk_cl_index(builder, "PITCH", pitch);
    /* Some dot products take their inputs widened to 16 bits. */
    int64_t codes_bytes = 2 * pitch * reach(problem, 0, size.height);
    int64_t step_bytes = problem->vectors * problem->width * (int64_t)sizeof(int32_t);
    int64_t steps = hk_int8_steps(problem), run_steps = hk_int8_run_steps(problem);
    int64_t passes = run_passes(steps, run_steps, step_bytes);
    hk_cl_define(builder, "RUN_PASSES", passes);
    hk_cl_define(builder, "SHORT_RUNS", run_steps <= SHORT_RUN_STEPS ? run_steps : 0);
    hk_cl_define(builder, "ONE_ROW", hk_is_unit(problem->out[0]));
    hk_cl_index(builder, "SUMS_OFFSET", codes_bytes);
    int64_t kept_rows = passes > 0 ? hk_round_up(size.height * size.width, problem->rows) : problem->rows;
    return launch(job, builder, size, wanted, codes_bytes + kept_rows * step_bytes);
}

husk_status hk_int8_emit_cpu_depthwise(const hk_cl_job *job) {
    const hk_int8_problem *problem = job->node->attrs;
    const hk_cl_hardware *hardware = job->target->hardware;
    const hk_window *window = &problem->conv.window;
    int64_t wanted = hk_cpu_tasks_wanted(hardware, 2 * job->node->op->flops(job->node), TASKS_PER_CORE);
    /* Small images are shared out by channels, since the rows between two blocks are read by both. */
    int64_t least_blocks = problem->out[0].real >= 4 * window->kernel[0] ? hardware->compute_units : 1;
    footprint cost = {problem->width * (int64_t)sizeof(int32_t), 0, LEAST_BLOCK_BYTES};
    block size = choose_block(problem, cost, hk_min(least_blocks, wanted), 2 * window->kernel[0] + 1);

    hk_cl_builder *builder = hk_int8_begin_conv(job, problem, kernel_int8_cpu_depthwise, problem->width);
    hk_cl_define(builder, "TAPS_H", window->kernel[0]);
    hk_cl_define(builder, "TAPS_W", window->kernel[1]);
    hk_cl_define(builder, "DILATED", window->dilation[1] > 1);
    hk_cl_index(builder, "PITCH", reach(problem, 1, size.width));
    return launch(job, builder, size, wanted, bytes_of(problem, cost, size));
}
