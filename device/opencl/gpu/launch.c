/* The launch of a GEMM. Planning has chosen its tiling already. What remains is to declare three groups of
 * macros, which the head of kernels/gpu/gemm.cl explains: the problem, the tiling, and where a matmul's
 * operands lie. */
#include <stdio.h>

#include "device/opencl/codegen/builder.h"
#include "device/opencl/gpu/operands.h"
#include "device/opencl/gpu/subgroups.h"
#include "device/opencl/gpu/tiling.h"
#include "kernels/gpu/conv.cl.h"
#include "kernels/gpu/conv_data_grad.cl.h"
#include "kernels/gpu/conv_weight_grad.cl.h"
#include "kernels/gpu/grouped.cl.h"
#include "kernels/gpu/matmul.cl.h"

/* A launch that fetches more than this is long enough for the L1 cache to get in its way. */
#define LONG_LAUNCH_BYTES 128e6

/* All that a launch is made from. */
typedef struct gemm_launch {
    hk_gemm_problem problem; /* with the operands as they really lie */
    const hk_gemm_sizes *sizes;
    hk_gpu_tiling tiling;
    hk_gpu_footprint footprint;
    hk_cl_scratch packed;
} gemm_launch;

const char *hk_gpu_kernel_name(const hk_gemm_problem *problem) {
    static const char *const names[] = {"gpu_matmul", "gpu_conv", "gpu_conv_data_grad",
                                        "gpu_conv_weight_grad"};
    return problem->pooled ? "gpu_conv_pool" : problem->of_bytes ? "gpu_int8_conv" : names[problem->kind];
}

/* About how many instructions a map takes. */
static int64_t operations_of(const husk_tensor *map) {
    return map->op->cheap ? 1 : 10;
}

static hk_gemm_epilogue epilogue_of(const hk_cl_job *job) {
    const hk_fusion_group *fusion = job->fusion;
    hk_gemm_epilogue epilogue = {.reductions = fusion->reductions.count};
    for (int i = -1; i < fusion->maps.count; i++) {
        const husk_tensor *node = i < 0 ? job->node : fusion->maps.nodes[i];
        epilogue.operations += i < 0 ? 0 : operations_of(node);
        epilogue.bytes +=
            hk_value_of(job->schedule, node)->stored ? (int64_t)husk_dtype_size(node->dtype) : 0;
    }
    for (int i = 0; i < fusion->operands.count; i++) {
        const husk_tensor *operand = fusion->operands.nodes[i];
        if (operand != job->node->inputs[0] && operand != job->node->inputs[1] &&
            hk_shapes_always_equal(operand, job->node))
            epilogue.bytes += (int64_t)husk_dtype_size(operand->dtype);
    }
    return epilogue;
}

/* An epilogue with much to do wants several groups on a compute unit, so that one's products hide another's.
 */
static void suit_epilogue(const hk_cl_job *job, hk_gpu_limits limits, gemm_launch *launch) {
    hk_gemm_problem problem = launch->problem;
    problem.epilogue = epilogue_of(job);
    limits.no_halo = hk_gemm_has_open_pixels(launch->sizes);
    hk_gpu_candidate best;
    hk_gpu_footprint footprint;
    if (hk_gpu_best_tiling(&problem, &limits, 1, &best) &&
        hk_gpu_footprint_of(&problem, &best.tiling, &limits, &footprint) &&
        (problem.epilogue.reductions == 0 ||
         problem.epilogue.reductions <=
             hk_cl_room_for_reductions(job->node, limits.local_bytes, footprint.group_size)))
        launch->tiling = best.tiling;
}

/* The tiling was chosen before the layouts were, and a matmul takes its operands in any layout. If they turn
 * out to need more room than was expected, the best tiling with the same number of splits takes its place. */
static husk_status settle_tiling(const hk_cl_job *job, const hk_gpu_limits *limits, gemm_launch *launch) {
    const hk_gpu_attrs *attrs = job->node->attrs;
    *launch = (gemm_launch){.problem = attrs->problem, .sizes = &attrs->sizes, .tiling = attrs->tiling};
    hk_gemm_problem *problem = &launch->problem;
    if (limits->no_persistence) launch->tiling.persistent = false;
    bool is_matmul = problem->kind == HK_GEMM_MATMUL;
    for (int side = 0; side < 2 && is_matmul; side++)
        problem->operands[side] =
            hk_gemm_strided_operand(problem, job->schedule, job->node->inputs[side], side);
    if (launch->tiling.packed && !is_matmul && !problem->of_bytes) {
        problem->operands[1].bytes = (int64_t)husk_dtype_size(job->node->inputs[1]->dtype);
        problem->operands[1].width = hk_gcd(problem->operands[1].width, 16 / problem->operands[1].bytes);
    }
    if (attrs->is_provisional && launch->tiling.splits == 1 &&
        job->fusion->maps.count + job->fusion->reductions.count > 0)
        suit_epilogue(job, *limits, launch);
    if (hk_gpu_footprint_of(problem, &launch->tiling, limits, &launch->footprint)) return HUSK_OK;

    hk_gpu_candidate best;
    if (is_matmul && hk_gpu_best_tiling(problem, limits, launch->tiling.splits, &best))
        launch->tiling = best.tiling;
    if (hk_gpu_footprint_of(problem, &launch->tiling, limits, &launch->footprint)) return HUSK_OK;
    return hk_fail(HUSK_ERR_DEVICE, "no tiling fits the device's work-groups and local memory");
}

/* --- The problem ---------------------------------------------------------------------------------------- */

static void declare_extent(hk_cl_builder *builder, const char *name, hk_size size) {
    char grain[32];
    snprintf(grain, sizeof grain, "%s_GRAIN", name);
    hk_gpu_size(builder, name, size);
    hk_cl_define(builder, grain, size.grain);
}

static void declare_problem(hk_cl_builder *builder, const gemm_launch *launch) {
    const hk_gemm_problem *problem = &launch->problem;
    hk_cl_define(builder, "TENSOR_CORES", problem->precision != HUSK_PRECISION_FP32);
    hk_cl_define(builder, "NARROW", hk_gpu_multiplies_narrow(problem));
    hk_cl_define(builder, "OF_BYTES", problem->of_bytes);
    hk_gpu_size(builder, "BATCHES", launch->sizes->batches);
    declare_extent(builder, "ROWS", launch->sizes->rows);
    declare_extent(builder, "COLUMNS", launch->sizes->columns);
    declare_extent(builder, "DEPTH", launch->sizes->depth);
    hk_cl_define(builder, "ONE_PLANE", problem->batches == 1 && launch->tiling.splits == 1);
    hk_cl_define(builder, "RESULT_WIDTH", problem->result_width);
    hk_cl_define(builder, "POOLED", problem->pooled);
    for (int side = 0; side < 2; side++) {
        const hk_gemm_operand *operand = &problem->operands[side];
        hk_cl_define(builder, side == 0 ? "A_BYTES" : "B_BYTES", operand->bytes);
        hk_cl_define(builder, side == 0 ? "A_ALONG_K" : "B_ALONG_K", operand->along_k);
        hk_cl_define(builder, side == 0 ? "A_WIDTH" : "B_WIDTH", operand->width);
    }
}

/* --- The tiling ----------------------------------------------------------------------------------------- */

/* The images are operand a of a convolution or its data gradient, and operand b of a weight gradient. */
static void declare_halo(hk_cl_builder *builder, const gemm_launch *launch) {
    const hk_gpu_footprint *footprint = &launch->footprint;
    bool of_b = launch->problem.kind == HK_GEMM_WEIGHT_GRAD;
    hk_cl_define(builder, "A_HALO", launch->tiling.halo && !of_b);
    hk_cl_define(builder, "B_HALO", launch->tiling.halo && of_b);
    hk_cl_define(builder, "HALO_PIXELS", footprint->halo_pixels);
    hk_cl_define(builder, "HALO_CHANNELS", footprint->halo_channels);

    /* The L1 cache serves overlapping windows, and weights that all groups read at once. Halo tiles read
     * nothing twice, and in a long launch the little cache that they leave only limits the copies in flight.
     * Beside wgmma, a copy that bypasses it is slow unless it writes whole lines.
     */
    double fetched = (double)footprint->groups * (double)(footprint->steps * footprint->fetched_bytes);
    hk_cl_define(builder, "BYPASS_L1",
                 !launch->tiling.wgmma && launch->tiling.halo && !of_b && fetched > LONG_LAUNCH_BYTES);

    hk_gpu_canvas canvas;
    if (!launch->tiling.halo || !hk_gpu_canvas_of(&launch->problem, &canvas)) return;
    hk_cl_define(builder, "WINDOWS", of_b ? launch->problem.depth : launch->problem.rows);
    hk_cl_define(builder, "SOURCE_CHANNELS", canvas.channels);
    for (int axis = 0; axis < 2; axis++) {
        hk_cl_define(builder, axis == 0 ? "SOURCE_H" : "SOURCE_W", canvas.source[axis]);
        hk_cl_define(builder, axis == 0 ? "SOURCE_PAD_H" : "SOURCE_PAD_W", canvas.pad_before[axis]);
        hk_cl_define(builder, axis == 0 ? "CANVAS_H" : "CANVAS_W", canvas.size[axis]);
    }
}

static void declare_tiling(hk_cl_builder *builder, const gemm_launch *launch) {
    const hk_gpu_tiling *tiling = &launch->tiling;
    hk_cl_define(builder, "TILE_M", tiling->m);
    hk_cl_define(builder, "TILE_N", tiling->n);
    hk_cl_define(builder, "TILE_K", tiling->k);
    hk_cl_define(builder, "WARPS_M", tiling->warps_m);
    hk_cl_define(builder, "WARPS_N", tiling->warps_n);
    hk_cl_define(builder, "WARPS_K", tiling->warps_k);
    hk_cl_define(builder, "STAGES", launch->footprint.stages);
    hk_cl_define(builder, "RESIDENT_GROUPS", launch->footprint.resident);
    hk_cl_define(builder, "PERSISTENT_GROUPS", launch->footprint.persistent_groups);
    hk_cl_define(builder, "PACKED", tiling->packed);
    hk_cl_define(builder, "SLAB_ROWS", launch->footprint.slab_rows);
    declare_halo(builder, launch);
}

/* --- Where a matmul's operands lie ---------------------------------------------------------------------- */

static void declare_stride(hk_cl_builder *builder, const hk_cl_job *job, int side, int axis,
                           const char *name) {
    const husk_tensor *operand = job->node->inputs[side];
    hk_gpu_size(builder, name,
                hk_stride_size(job->schedule, operand, hk_cl_layout(job, operand)->strides[axis]));
}

/* Defines A_BATCH_OFFSET or B_BATCH_OFFSET: where matrix number `batch` starts, with a term for each
 * dimension. */
static void declare_batch_offset(hk_cl_builder *builder, const hk_cl_job *job, int side) {
    const husk_tensor *operand = job->node->inputs[side];
    int batch_rank = operand->shape.rank - 2;
    char offset[HUSK_MAX_RANK * 64] = "(0", name[32], letter = side == 0 ? 'A' : 'B';
    size_t length = 2;
    for (int axis = 0; axis < batch_rank; axis++) {
        snprintf(name, sizeof name, "%c_INNER_%d", letter, axis);
        hk_gpu_size(builder, name, hk_dims(operand, axis + 1, batch_rank));
        snprintf(name, sizeof name, "%c_SIZE_%d", letter, axis);
        hk_gpu_size(builder, name, hk_dim(operand, axis));
        snprintf(name, sizeof name, "%c_STRIDE_%d", letter, axis);
        declare_stride(builder, job, side, axis, name);
        length +=
            (size_t)snprintf(offset + length, sizeof offset - length,
                             " + batch / %c_INNER_%d %% %c_SIZE_%d * %s", letter, axis, letter, axis, name);
    }
    snprintf(offset + length, sizeof offset - length, ")");
    hk_cl_define_text(builder, side == 0 ? "A_BATCH_OFFSET" : "B_BATCH_OFFSET", offset);
}

/* a is [..., row, k], and b is [..., k, column]. */
static void declare_matmul_operands(hk_cl_builder *builder, const hk_cl_job *job) {
    int last = job->node->inputs[0]->shape.rank - 1, last_of_b = job->node->inputs[1]->shape.rank - 1;
    declare_stride(builder, job, 0, last - 1, "A_INDEX_STRIDE");
    declare_stride(builder, job, 0, last, "A_K_STRIDE");
    declare_stride(builder, job, 1, last_of_b - 1, "B_K_STRIDE");
    declare_stride(builder, job, 1, last_of_b, "B_INDEX_STRIDE");
    for (int side = 0; side < 2; side++) declare_batch_offset(builder, job, side);
}

/* --- The launch ----------------------------------------------------------------------------------------- */

static const char *source_of(const hk_gemm_problem *problem) {
    const char *sources[] = {kernel_gpu_matmul, kernel_gpu_conv, kernel_gpu_conv_data_grad,
                             kernel_gpu_conv_weight_grad};
    return sources[problem->kind];
}

static hk_cl_builder *begin_grouped(const hk_cl_job *job, hk_cl_tile_states *states) {
    const hk_gpu_attrs *attrs = job->node->attrs;
    bool is_outer = attrs->grouping == HK_GPU_GROUPED_DEPTH;
    hk_cl_builder *builder =
        hk_gpu_begin(job, is_outer ? "gpu_grouped_outer" : "gpu_grouped_linear", kernel_gpu_grouped, states);
    hk_cl_define(builder, "OUTER", is_outer);
    hk_cl_define(builder, "EXPERTS", attrs->experts);
    hk_cl_reads(builder, "starts", job->node->inputs[2]);
    return builder;
}

static void declare_all(hk_cl_builder *builder, const hk_cl_job *job, const gemm_launch *launch) {
    declare_problem(builder, launch);
    declare_tiling(builder, launch);
    if (launch->tiling.subgroups)
        hk_gpu_declare_subgroups(builder, &launch->problem, launch->sizes, &launch->tiling);
    if (launch->problem.kind == HK_GEMM_MATMUL) declare_matmul_operands(builder, job);
    if (launch->tiling.packed) hk_cl_uses(builder, "packed", launch->packed);
}

/* A launch before the GEMM's own: kernels/gpu/pack.cl. */
static husk_status pack_shared_operand(const hk_cl_job *job, gemm_launch *launch) {
    const hk_gemm_sizes *sizes = launch->sizes;
    const hk_gpu_tiling *t = &launch->tiling;
    bool of_a = hk_gpu_shared_side(&launch->problem, t) == 0;
    int64_t extent = of_a ? hk_round_up(sizes->rows.real, t->m) : hk_round_up(sizes->columns.real, t->n);
    int64_t lines = sizes->batches.real * extent * hk_round_up(sizes->depth.real, t->k) /
                    (hk_gpu_block_k(&launch->problem) / 2);
    launch->packed = hk_cl_scratch_new(job, HUSK_U8, lines * 16);
    hk_cl_builder *builder = hk_gpu_begin_operands(job, "gpu_pack", source_of(&launch->problem));
    hk_cl_define(builder, "PACKS", 1);
    hk_cl_packs(builder, job->node->inputs[!of_a], launch->packed, 32.0 * (double)lines);
    declare_all(builder, job, launch);
    return hk_cl_launch_items(builder, lines, 32);
}

static hk_cl_tile_states tiles_of(const gemm_launch *launch) {
    const hk_gemm_problem *p = &launch->problem;
    int64_t phases = p->kind == HK_GEMM_DATA_GRAD ? p->batches / p->conv.groups : 1;
    hk_size down = hk_size_ceil_div(launch->sizes->rows, launch->tiling.m);
    int64_t at_once = launch->footprint.persistent_groups / hk_ceil_div(p->columns, launch->tiling.n);
    if (at_once > 0)
        down = hk_is_open(down) ? hk_irregular_size(hk_min(down.real, at_once), at_once)
                                : hk_fixed_size(at_once);
    return (hk_cl_tile_states){.count = hk_size_times(down, hk_fixed_size(phases)),
                               .width = (int)p->result_width,
                               .lanes = (int)(launch->tiling.n / p->result_width),
                               .group_size = (int)launch->footprint.group_size,
                               .channel_tiles =
                                   p->batches / phases * hk_ceil_div(p->columns, launch->tiling.n)};
}

husk_status hk_gpu_emit_gemm(const hk_cl_job *job, const hk_gpu_limits *limits) {
    gemm_launch launch;
    const husk_tensor *sums = hk_cl_extra_output(job, &hk_gpu_op_operand_sums);
    const hk_gpu_attrs *attrs = job->node->attrs;
    hk_gpu_limits own_limits = *limits;
    own_limits.no_persistence = sums || hk_is_open(attrs->sizes.columns);
    own_limits.uneven_batches = attrs->grouping != HK_GPU_UNGROUPED;
    HK_TRY(settle_tiling(job, &own_limits, &launch));
    if (launch.tiling.packed) HK_TRY(pack_shared_operand(job, &launch));
    hk_cl_tile_states states = tiles_of(&launch);
    hk_cl_builder *builder = attrs->grouping ? begin_grouped(job, &states)
                                             : hk_gpu_begin(job, hk_gpu_kernel_name(&launch.problem),
                                                            source_of(&launch.problem), &states);
    const husk_tensor *taps = hk_cl_extra_output(job, &hk_gpu_op_pool_tap);
    hk_cl_define(builder, "KEEPS_TAPS", taps != NULL);
    if (taps) hk_cl_writes(builder, "winning_taps", taps);
    if (sums) hk_cl_define(builder, "SUMMED", *(const int64_t *)sums->attrs);
    if (sums) hk_cl_writes(builder, "operand_sums", sums);
    declare_all(builder, job, &launch);
    if (launch.tiling.wgmma) hk_cl_define(builder, "WGMMA_N", launch.footprint.wgmma_columns);
    if (builder && launch.tiling.wgmma)
        hk_gpu_define_wgmma(job->target->hardware, launch.footprint.wgmma_columns, &builder->macros);

    /* One work-group for each split of each tile of the real result. */
    const hk_gemm_sizes *sizes = launch.sizes;
    int64_t tiles = sizes->batches.real * hk_ceil_div(sizes->rows.real, launch.tiling.m) *
                    hk_ceil_div(sizes->columns.real, launch.tiling.n);
    if (launch.footprint.persistent_groups > 0) tiles = hk_min(tiles, launch.footprint.persistent_groups);
    HK_TRY(hk_cl_launch(builder, (hk_cl_grid){{tiles * launch.tiling.splits}, {states.group_size}}));
    return hk_cl_merge_tile_states(job, &states);
}
