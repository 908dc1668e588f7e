/* The launch of a depthwise convolution or one of its gradients. */
#include "device/opencl/gpu/operands.h"
#include "kernels/gpu/depthwise.cl.h"

/* A work-item keeps a row of inputs, or a sum for each tap, in registers. */
#define MOST_TAPS 81
#define MOST_SPAN 40
#define GROUP_SIZE 128
/* A work-item takes several runs where that leaves enough groups for each compute unit. */
#define MOST_TURNS 8
#define ENOUGH_GROUPS 10

typedef struct arrangement {
    int64_t width, lanes, runs_at_once, run;
    int64_t channel_groups;
} arrangement;

static arrangement arrange(const hk_gemm_problem *problem, const hk_cl_hardware *hardware) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    int64_t taps = w->kernel[0] * w->kernel[1], group_size = hk_min(hardware->max_group_size, GROUP_SIZE);
    arrangement a = {.width = 4, .run = 4};
    while (g->c % a.width != 0 || (a.width > 1 && (a.width * taps > 100 || a.width * w->kernel[1] > 28)))
        a.width /= 2;
    int64_t vectors = g->c / a.width;
    a.channel_groups = hk_ceil_div(vectors, hk_min(group_size, 64 / a.width / (a.width == 1 ? 2 : 1)));
    a.lanes = hk_ceil_div(vectors, a.channel_groups);
    a.runs_at_once = group_size / a.lanes;
    bool of_inputs = problem->kind == HK_GEMM_DATA_GRAD;
    if (of_inputs) a.run = hk_round_up(a.run, w->stride[1]);
    return a;
}

bool hk_gpu_plan_depthwise(const hk_gemm_problem *problem, const hk_cl_hardware *hardware,
                           hk_gpu_tiling *tiling) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    if (problem->kind == HK_GEMM_MATMUL || g->groups != g->c || g->groups != g->k) return false;
    if (w->kernel[0] * w->kernel[1] > MOST_TAPS ||
        3 * w->stride[1] + (w->kernel[1] - 1) * w->dilation[1] >= MOST_SPAN)
        return false;
    arrangement a = arrange(problem, hardware);
    if (a.lanes * a.width * 4 * w->kernel[1] * hk_max(w->kernel[0], a.runs_at_once) > hardware->local_bytes)
        return false;
    *tiling = (hk_gpu_tiling){.splits = 1};
    if (problem->kind == HK_GEMM_WEIGHT_GRAD)
        tiling->splits = hk_min(hk_ceil_div(g->n * g->p * hk_ceil_div(g->q, a.run), 2 * a.runs_at_once),
                                hk_ceil_div(4 * hardware->compute_units, a.channel_groups));
    return true;
}

int hk_gpu_depthwise_reductions(const husk_tensor *node, const hk_cl_hardware *hardware) {
    return hk_cl_room_for_reductions(node, hardware->local_bytes, GROUP_SIZE);
}

husk_status hk_gpu_emit_depthwise(const hk_cl_job *job) {
    static const char *const names[] = {[HK_GEMM_CONV] = "gpu_depthwise",
                                        [HK_GEMM_DATA_GRAD] = "gpu_depthwise_data_grad",
                                        [HK_GEMM_WEIGHT_GRAD] = "gpu_depthwise_weight_grad"};
    const hk_gpu_attrs *attrs = job->node->attrs;
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t kind = attrs->problem.kind;
    arrangement a = arrange(&attrs->problem, hardware);
    const hk_conv_sizes *sizes = &attrs->sizes.conv;
    const hk_size *result = kind == HK_GEMM_DATA_GRAD ? sizes->in : sizes->out;
    hk_size rows = hk_size_times(sizes->images, result[0]);
    hk_size runs = hk_size_times(rows, hk_size_ceil_div(result[1], a.run));
    int64_t turns =
        runs.nominal / a.runs_at_once * a.channel_groups / ENOUGH_GROUPS / hardware->compute_units;
    turns = kind == HK_GEMM_WEIGHT_GRAD ? 1 : hk_max(hk_min(turns, MOST_TURNS), 1);
    hk_cl_tile_states tiles = {.count = hk_size_ceil_div(runs, turns * a.runs_at_once),
                               .width = kind == HK_GEMM_WEIGHT_GRAD ? 1 : (int)a.width,
                               .lanes = (int)a.lanes,
                               .group_size = (int)(a.lanes * a.runs_at_once),
                               .channel_tiles = a.channel_groups};

    hk_cl_builder *builder = hk_gpu_begin(job, names[kind], kernel_gpu_depthwise, &tiles);
    hk_cl_define(builder, "DATA_GRAD", kind == HK_GEMM_DATA_GRAD);
    hk_cl_define(builder, "WEIGHT_GRAD", kind == HK_GEMM_WEIGHT_GRAD);
    hk_cl_define(builder, "RESULT_WIDTH", a.width);
    hk_cl_define(builder, "LANES", a.lanes);
    hk_cl_define(builder, "RUN", a.run);
    hk_cl_define(builder, "TURNS", turns);
    int64_t shares = kind == HK_GEMM_WEIGHT_GRAD ? attrs->tiling.splits : tiles.count.real;
    HK_TRY(hk_cl_launch(builder, (hk_cl_grid){{shares * a.channel_groups}, {tiles.group_size}}));
    return hk_cl_merge_tile_states(job, &tiles);
}
