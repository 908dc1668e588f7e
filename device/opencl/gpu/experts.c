/* Turns the grouped products of experts into GEMMs whose batches are runs of slots. */
#include "core/ops/experts.h"

#include "core/ops/view.h"
#include "device/opencl/gpu/groups.h"
#include "device/opencl/gpu/narrow.h"
#include "device/opencl/gpu/tiling.h"
#include "husk/blas.h"
#include "husk/shape.h"
#include "kernels/gpu/expert_runs.cl.h"

#define SHORTEST_BLOCK 16
#define TALLEST_BLOCK 128

typedef struct runs_attrs {
    int64_t experts, block_tiles;
} runs_attrs;

/* (tiles) -> i32 [runs + 1], the slot at which each run starts; see kernels/gpu/expert_runs.cl. */
static const hk_op runs_op = {.name = "gpu_expert_runs",
                              .op_class = HK_KERNEL,
                              .input_count = 1,
                              .attr_bytes = sizeof(runs_attrs),
                              .given_type = true};

static husk_status emit_runs(const hk_cl_job *job) {
    const runs_attrs *attrs = job->node->attrs;
    const husk_tensor *tiles = job->node->inputs[0];
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_gpu_expert_runs);
    hk_cl_faults(builder);
    hk_cl_define(builder, "TILE", HUSK_EXPERT_TILE);
    hk_cl_index(builder, "TILES", hk_count(tiles));
    hk_cl_index(builder, "EXPERTS", attrs->experts);
    hk_cl_index(builder, "BLOCK_TILES", attrs->block_tiles);
    hk_cl_index(builder, "STARTS", hk_count(job->node));
    hk_cl_reads(builder, "tiles", tiles);
    hk_cl_writes(builder, "starts", job->node);
    return hk_cl_launch_items(builder, hk_max(hk_count(job->node), hk_count(tiles)), 32);
}

static const hk_cl_kernel kernels[] = {
    {.name = "gpu_expert_runs", .op = &runs_op, .family = HK_CL_GPU, .tuned = true, .emit = emit_runs}, {0}};

/* A run ends where its block does, so each expert wastes a block on average. */
static int64_t block_rows(int64_t slots, int64_t experts) {
    int64_t rows = SHORTEST_BLOCK;
    while (rows < TALLEST_BLOCK && 4 * rows <= slots / experts) rows *= 2;
    return rows;
}

/* A plain product with the same operands and strides. */
static const husk_tensor *like_one_expert(husk_tensor *a, husk_tensor *b) {
    if (a && b && b->shape.rank == 3) b = husk_squeeze(husk_slice(b, 0, 0, 1, 1), HUSK_AXES(0));
    return husk_matmul(a, b);
}

/* The problem has the runs that are likely, for the cost model. The sizes have those that are possible. */
static runs_attrs describe_runs(const husk_tensor *node, hk_gpu_attrs *attrs) {
    hk_gemm_problem *problem = &attrs->problem;
    int64_t tiles = hk_nominal_count(node->inputs[2]), slots = tiles * HUSK_EXPERT_TILE;
    if (node->op == &hk_op_grouped_outer) {
        attrs->experts = problem->batches = node->shape.dims[0];
        attrs->grouping = HK_GPU_GROUPED_DEPTH;
        problem->depth = hk_ceil_div(slots, attrs->experts);
        attrs->sizes.batches = hk_fixed_size(attrs->experts);
        return (runs_attrs){attrs->experts, tiles};
    }
    attrs->experts = node->inputs[1]->shape.dims[0];
    attrs->grouping = HK_GPU_GROUPED_ROWS;
    problem->rows = block_rows(slots, attrs->experts);
    attrs->sizes.rows = hk_fixed_size(problem->rows);
    attrs->sizes.batches = hk_fixed_size(hk_ceil_div(slots, problem->rows) + attrs->experts);
    problem->batches = hk_min(attrs->sizes.batches.real, tiles + 1);
    problem->operands[1].along_k = !hk_is_transposed(node->inputs[1]);
    return (runs_attrs){attrs->experts, problem->rows / HUSK_EXPERT_TILE};
}

static bool plan_in(const hk_cl_target *target, const husk_tensor *node, const husk_tensor *plain,
                    husk_precision precision, hk_gpu_attrs *attrs, runs_attrs *runs) {
    hk_gpu_limits limits;
    hk_gpu_candidate best;
    if (!hk_gpu_limits_for(target, precision, &limits) ||
        !hk_gemm_describe(plain, (hk_gemm_form){.precision = precision}, &attrs->problem))
        return false;
    attrs->sizes = hk_gemm_sizes_of(plain, false);
    *runs = describe_runs(node, attrs);
    limits.uneven_batches = true;
    if (!hk_gpu_best_tiling(&attrs->problem, &limits, attrs->grouping == HK_GPU_GROUPED_ROWS, &best))
        return false;
    attrs->tiling = best.tiling;
    return true;
}

husk_tensor *hk_gpu_grouped_gemm_for(const hk_cl_target *target, husk_tensor *node) {
    bool is_outer = node->op == &hk_op_grouped_outer;
    if ((!is_outer && node->op != &hk_op_grouped_linear) || !hk_cl_usable(target, kernels) ||
        hk_count(node->inputs[0]) == 0 || hk_count(node) == 0 || hk_nominal_count(node) >= HK_GEMM_LARGEST)
        return node;
    husk_tensor *a = is_outer ? husk_transpose(node->inputs[0], 0, 1) : node->inputs[0];
    husk_tensor *b = is_outer ? node->inputs[1] : husk_transpose(node->inputs[1], 1, 2);
    const husk_tensor *plain = like_one_expert(a, b);
    if (!plain) return NULL;
    hk_gpu_attrs attrs = {0};
    runs_attrs runs;
    if (!plan_in(target, node, plain, hk_gpu_arithmetic(target), &attrs, &runs) &&
        !plan_in(target, node, plain, HUSK_PRECISION_FP32, &attrs, &runs))
        return node;
    husk_tensor *starts = hk_node_new(&(hk_node_spec){.op = &runs_op,
                                                      .input_count = 1,
                                                      .inputs = &node->inputs[2],
                                                      .attrs = &runs,
                                                      .dtype = HUSK_I32,
                                                      .shape = HUSK_SHAPE(attrs.sizes.batches.real + 1)});
    return hk_gpu_multiply(&hk_gpu_op_gemm, &attrs, (husk_tensor *[]){a, b, starts}, node);
}

const hk_cl_kernel_group hk_gpu_experts_group = {.kernels = kernels};
