#include "device/opencl/gpu/subgroups.h"

#include <math.h>

#define MOST_REPEATS 16 /* of the kernel's REPEAT */

/* The model's constants are estimates for Intel's GPUs, in cycles of a core with 128 lanes at 1 GHz. Nothing
 * was timed for them, so they only serve to order this engine's tilings. */
#define CORE_LANES 128
#define LINE_BYTES 64
#define LINES_A_CYCLE 1.5
#define BLOCK_READ_INSTRUCTIONS 4
#define GATHER_INSTRUCTIONS 12
#define PANEL_INSTRUCTIONS 15
#define RESULT_INSTRUCTIONS 6
#define LOAD_LATENCY 300

/* A sub-group's share of a step. */
typedef struct share {
    int64_t rows, columns, k;
} share;

static share share_of(const hk_gpu_tiling *t) {
    return (share){t->m / t->warps_m, t->n / t->warps_n, t->k / t->warps_k};
}

/* A line of a fills the lanes, and a panel has no more lines than there are lanes. */
bool hk_gpu_subgroups_divide(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    int64_t width = t->subgroups;
    if (width < 8 || width > 64 || hk_gpu_uses_tensor_cores(problem) || t->halo || t->wgmma || t->packed ||
        t->persistent)
        return false;
    const int64_t sizes[] = {width, t->m, t->n, t->k, t->warps_m, t->warps_n, t->warps_k};
    for (int i = 0; i < HK_COUNT(sizes); i++)
        if (sizes[i] & (sizes[i] - 1)) return false;
    share own = share_of(t);
    if (own.columns < width || own.columns > MOST_REPEATS * width || own.rows > MOST_REPEATS * width)
        return false;
    if (problem->operands[0].along_k) return own.rows >= 4 && own.k == width;
    return own.rows >= width && own.k >= 4 && own.k <= hk_min(width, MOST_REPEATS);
}

bool hk_gpu_subgroup_footprint(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                               const hk_gpu_limits *limits, hk_gpu_footprint *f) {
    share own = share_of(t);
    int64_t tiles = problem->batches * hk_ceil_div(problem->rows, t->m) * hk_ceil_div(problem->columns, t->n);
    *f = (hk_gpu_footprint){.group_size = t->warps_m * t->warps_n * t->warps_k * t->subgroups,
                            .groups = tiles * t->splits,
                            .steps = hk_ceil_div(hk_ceil_div(problem->depth, t->k), t->splits),
                            .stages = 1,
                            .sums = own.rows * own.columns / t->subgroups,
                            .slab_rows = t->warps_m * hk_min(own.rows, t->subgroups)};
    f->local_bytes = t->warps_k * f->slab_rows * t->n * 4;
    /* A lane holds its sums and its columns of b. The rest of its registers go to lines of a and addresses.
     */
    int64_t held = f->sums + own.k * own.columns / t->subgroups;
    return t->subgroups == limits->subgroup_width && f->group_size <= limits->group_size &&
           16 * held <= 9 * (int64_t)hk_gpu_architecture(problem, limits)->registers &&
           f->local_bytes <= limits->local_bytes && t->n / problem->result_width <= f->group_size &&
           (t->splits == 1 || f->groups * t->m * t->n <= INT32_MAX);
}

/* Whether runs of `width` elements lie in one aligned piece. For a matmul, the run's size must also divide.
 */
static bool has_runs(const hk_gemm_problem *problem, int side, int64_t width) {
    const hk_gemm_operand *operand = &problem->operands[side];
    const hk_conv_geometry *g = &problem->conv;
    if (operand->width * operand->bytes != 16) return false;
    if (problem->kind == HK_GEMM_MATMUL)
        return (operand->along_k ? problem->depth
                : side == 0      ? problem->rows
                                 : problem->columns) %
                   width ==
               0;
    bool of_filters = side == 0 && problem->kind != HK_GEMM_CONV;
    return (of_filters ? g->k : g->c) / g->groups % width == 0;
}

/* Without runs, every lane works out an address for each element, and that takes more instructions than the
 * products do. The plain engine shares this work among a whole group. */
bool hk_gpu_takes_subgroups(const hk_gemm_problem *problem, const hk_gpu_limits *limits) {
    if (limits->subgroup_use != HK_GPU_SUBGROUPS_WHERE_SUITED)
        return limits->subgroup_use == HK_GPU_SUBGROUPS_FIRST;
    const hk_gemm_operand *b = &problem->operands[1];
    return has_runs(problem, 0, limits->subgroup_width) &&
           (b->along_k ? b->width >= 4 : has_runs(problem, 1, limits->subgroup_width));
}

/* Whether some window leaves its images, or some pixel of a data gradient lacks one of its taps. */
static bool has_padding(const hk_gemm_problem *problem) {
    const hk_window *w = &problem->conv.window;
    bool found = false;
    for (int axis = 0; axis < 2; axis++) {
        found |= w->pad_before[axis] != 0 || w->pad_after[axis] != 0;
        found |= problem->kind == HK_GEMM_DATA_GRAD && (w->kernel[axis] > 1 || w->stride[axis] > 1);
    }
    return found;
}

void hk_gpu_declare_subgroups(hk_cl_builder *builder, const hk_gemm_problem *problem,
                              const hk_gemm_sizes *sizes, const hk_gpu_tiling *t) {
    const hk_conv_geometry *g = &problem->conv;
    /* The phases of a data gradient differ in their depth. */
    bool has_phases = problem->kind == HK_GEMM_DATA_GRAD && problem->batches > g->groups;
    bool overhangs = (has_phases ? g->k / g->groups : sizes->depth.grain) % t->k != 0;
    hk_cl_define(builder, "SUBGROUP_WIDTH", t->subgroups);
    for (int side = 0; side < 2; side++) {
        hk_size run = problem->operands[side].along_k ? sizes->depth
                      : side == 0                     ? sizes->rows
                                                      : sizes->columns;
        hk_cl_define(builder, side == 0 ? "A_CONTIGUOUS" : "B_CONTIGUOUS",
                     has_runs(problem, side, t->subgroups) && run.grain % t->subgroups == 0);
        hk_cl_define(builder, side == 0 ? "A_MASKED" : "B_MASKED",
                     overhangs || (side == hk_gpu_halo_side(problem) && has_padding(problem)));
    }
}

/* What a sub-group does in a step. */
typedef struct effort {
    double instructions, cache_lines;
} effort;

static void add_loads(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side, effort *step) {
    const hk_gemm_operand *operand = &problem->operands[side];
    share own = share_of(t);
    bool is_scattered = side == 1 && operand->along_k;
    double lanes = (double)t->subgroups,
           loads = (double)((side == 0 ? own.rows : own.columns) * own.k) / lanes;
    if (is_scattered) loads /= (double)hk_min(operand->width, 4);
    bool in_blocks = !is_scattered && has_runs(problem, side, t->subgroups);
    double panels = ceil((double)(side == 0 ? own.rows : own.columns) / lanes);
    step->instructions +=
        panels * PANEL_INSTRUCTIONS + loads * (in_blocks ? BLOCK_READ_INSTRUCTIONS : GATHER_INSTRUCTIONS);
    step->cache_lines +=
        loads * (is_scattered ? lanes : ceil(lanes * (double)operand->bytes / LINE_BYTES) + !in_blocks);
}

double hk_gpu_subgroup_time(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                            const hk_gpu_limits *limits, const hk_gpu_footprint *f) {
    const hk_cl_core *core = &hk_gpu_architecture(problem, limits)->core;
    effort step = {.instructions = (double)(f->sums * share_of(t).k)};
    for (int side = 0; side < 2; side++) add_loads(problem, t, side, &step);
    double instructions = (double)f->steps * step.instructions + (double)f->sums * RESULT_INSTRUCTIONS;
    double cache_lines = (double)f->steps * step.cache_lines, lanes = (double)t->subgroups;

    double groups = (double)hk_ceil_div(f->groups, limits->compute_units);
    double room =
        (double)hk_max(hk_min(limits->unit_local_bytes / f->local_bytes, core->items / f->group_size), 1);
    double throughput = groups * (double)f->group_size / lanes *
                        hypot(instructions * lanes / CORE_LANES, cache_lines / LINES_A_CYCLE);
    double latency = ceil(groups / room) * (instructions * lanes * core->simds / CORE_LANES +
                                            (double)(f->steps + 2) * LOAD_LATENCY);
    return hypot(throughput, latency) / 1000;
}
