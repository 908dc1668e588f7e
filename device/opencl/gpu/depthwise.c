/* The launch of a depthwise convolution or one of its gradients. */
#include "device/opencl/gpu/operands.h"
#include "kernels/gpu/depthwise.cl.h"

/* A work-item keeps a row of inputs, or a sum for each tap, in registers. */
#define MOST_TAPS 81
#define MOST_SPAN 40
#define GROUP_SIZE 128
#define BLOCK_SUMS 32
/* A weight's gradient is split so as to give each compute unit this many groups. */
#define GROUPS_A_UNIT 4

typedef struct arrangement {
    int64_t width, lanes, blocks_at_once, channel_groups;
    int64_t block[2];
} arrangement;

/* Of the sides from `least` to `most` that are multiples of `step`, the one that overhangs least. */
static int64_t block_side(int64_t size, int64_t least, int64_t most, int64_t step) {
    int64_t best = hk_round_up(least, step);
    for (int64_t side = best; side <= most; side += step) {
        if (hk_round_up(size, side) < hk_round_up(size, best)) best = side;
    }
    return best;
}

/* Larger blocks load less twice, and narrower vectors leave registers for them. A weight's gradient also
 * keeps a sum for each tap. */
static int64_t vector_width(const hk_gemm_problem *problem) {
    int64_t taps = problem->conv.window.kernel[0] * problem->conv.window.kernel[1];
    bool is_narrow = problem->operands[0].bytes == 2;
    bool needs_registers = taps > 49 || (problem->kind == HK_GEMM_WEIGHT_GRAD && !is_narrow);
    return hk_gcd(needs_registers ? 1 : 2, problem->conv.c);
}

static arrangement arrange(const hk_gemm_problem *problem, const hk_cl_hardware *hardware) {
    const hk_conv_geometry *g = &problem->conv;
    int64_t group_size = hk_min(hardware->max_group_size, GROUP_SIZE);
    arrangement a = {.width = vector_width(problem)};
    int64_t vectors = hk_max(g->c / a.width, 1);
    a.channel_groups = hk_ceil_div(vectors, hk_min(group_size, 32));
    a.lanes = hk_ceil_div(vectors, a.channel_groups);
    a.blocks_at_once = group_size / a.lanes;

    bool of_inputs = problem->kind == HK_GEMM_DATA_GRAD;
    const int64_t *step = of_inputs ? g->window.stride : (const int64_t[]){1, 1};
    int64_t pixels = BLOCK_SUMS / 2;
    a.block[1] = block_side(of_inputs ? g->w : g->q, 4, 7, step[1]);
    a.block[0] = hk_round_up(hk_max(pixels / a.block[1], 1), step[0]);
    return a;
}

static bool spans_fit(const hk_window *w) {
    for (int axis = 0; axis < 2; axis++) {
        if (3 * w->stride[axis] + (w->kernel[axis] - 1) * w->dilation[axis] >= MOST_SPAN) return false;
    }
    return w->kernel[0] * w->kernel[1] <= MOST_TAPS;
}

bool hk_gpu_plan_depthwise(const hk_gemm_problem *problem, const hk_cl_hardware *hardware,
                           hk_gpu_tiling *tiling) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    if (problem->kind == HK_GEMM_MATMUL || g->groups != g->c || g->groups != g->k) return false;
    if (!spans_fit(w)) return false;
    arrangement a = arrange(problem, hardware);
    if (a.lanes * a.width * 4 * w->kernel[1] * hk_max(w->kernel[0], a.blocks_at_once) > hardware->local_bytes)
        return false;
    *tiling = (hk_gpu_tiling){.splits = 1};
    if (problem->kind != HK_GEMM_WEIGHT_GRAD) return true;
    int64_t turns =
        hk_ceil_div(g->n * hk_ceil_div(g->p, a.block[0]) * hk_ceil_div(g->q, a.block[1]), a.blocks_at_once);
    int64_t most_splits = hk_max(GROUPS_A_UNIT * hk_cl_cores(hardware) / a.channel_groups, 1);
    tiling->splits = hk_ceil_div(turns, hk_ceil_div(turns, most_splits));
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
    hk_size blocks = sizes->images;
    for (int axis = 0; axis < 2; axis++)
        blocks = hk_size_times(blocks, hk_size_ceil_div(result[axis], a.block[axis]));
    hk_cl_tile_states tiles = {.count = hk_size_ceil_div(blocks, a.blocks_at_once),
                               .width = kind == HK_GEMM_WEIGHT_GRAD ? 1 : (int)a.width,
                               .lanes = (int)a.lanes,
                               .group_size = (int)(a.lanes * a.blocks_at_once),
                               .channel_tiles = a.channel_groups};

    hk_cl_builder *builder = hk_gpu_begin(job, names[kind], kernel_gpu_depthwise, &tiles);
    hk_cl_define(builder, "DATA_GRAD", kind == HK_GEMM_DATA_GRAD);
    hk_cl_define(builder, "WEIGHT_GRAD", kind == HK_GEMM_WEIGHT_GRAD);
    hk_cl_define(builder, "RESULT_WIDTH", a.width);
    hk_cl_define(builder, "LANES", a.lanes);
    hk_cl_define(builder, "BLOCK_H", a.block[0]);
    hk_cl_define(builder, "BLOCK_W", a.block[1]);
    int64_t shares = kind == HK_GEMM_WEIGHT_GRAD ? attrs->tiling.splits : tiles.count.real;
    HK_TRY(hk_cl_launch(builder, (hk_cl_grid){{shares * a.channel_groups}, {tiles.group_size}}));
    return hk_cl_merge_tile_states(job, &tiles);
}
