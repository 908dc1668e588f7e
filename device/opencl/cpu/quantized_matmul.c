/* Products with quantized weights, which are read as they are stored. */
#include "core/base/blocks.h"
#include "core/ops/experts.h"
#include "core/ops/matmul.h"
#include "core/ops/quantize.h"
#include "core/ops/view.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/pack.h"
#include "device/opencl/cpu/product.h"
#include "kernels/cpu/matmul.cl.h"
#include "kernels/cpu/quantized_matvec.cl.h"

/* More rows repay expanding the blocks into panels. */
#define MOST_VECTOR_ROWS 4
#define MOST_STREAMS 4

static double flops_of(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node) * (double)node->inputs[0]->shape.dims[1];
}

/* (x [rows, n], blocks [outputs, n rounded up]) -> [rows, outputs] */
static const hk_op product_op =
    HK_CPU_OP("cpu_quantized_matmul", .input_count = 2, .blocks = true, .flops = flops_of);

static bool has_few_rows(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    (void)traits;
    return hk_dim(node, 0).nominal <= MOST_VECTOR_ROWS;
}

husk_status hk_cpu_emit_quantized_matvec(const hk_cl_job *job) {
    static const hk_cl_coordinates row_and_output = {2, {1, 1}, {{0}, {1}}};
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *x = job->node->inputs[0], *blocks = job->node->inputs[1];
    const husk_tensor *tiles = job->node->input_count > 2 ? job->node->inputs[2] : NULL;
    int64_t rows = tiles ? 1 : hk_dim(x, 0).nominal, outputs = job->node->shape.dims[1],
            per_row = hk_blocks_per_row(blocks);
    int64_t columns = hk_min(hardware->vector_registers / (2 * rows), MOST_STREAMS),
            parts = tiles ? hk_count(tiles) : 1;
    int64_t tasks = hk_ceil_div(hk_cpu_tasks_wanted(hardware, flops_of(job->node), 8), parts);
    int64_t task_outputs = hk_round_up(hk_ceil_div(outputs, tasks), tiles ? hardware->vector_width : columns);

    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, kernel_cpu_quantized_matvec,
                                          (hk_cpu_tile){rows, 1, hardware->vector_width});
    hk_cpu_declare_blocks(builder, blocks);
    hk_cl_define(builder, "COLUMNS", columns);
    hk_cl_index(builder, "ROWS", tiles ? 1 : x->shape.dims[0]);
    hk_cl_index(builder, "DEPTH", x->shape.dims[1]);
    hk_cl_index(builder, "OUTPUTS", outputs);
    hk_cl_index(builder, "TASK_OUTPUTS", task_outputs);
    hk_cl_reads(builder, "x", x);
    hk_cl_reads(builder, "weights", blocks);
    hk_cl_epilogue(builder, "put", &row_and_output, 1);
    if (tiles) {
        hk_cl_faults(builder);
        hk_cl_define(builder, "SLOTS", HUSK_EXPERT_TILE);
        hk_cl_index(builder, "EXPERTS", blocks->shape.dims[0]);
        hk_cl_reads(builder, "tiles", tiles);
        hk_cl_epilogue(builder, "put_vector", &row_and_output, hardware->vector_width);
    }
    int64_t scales = hk_round_up(per_row * columns, hardware->vector_width);
    return hk_cpu_launch(job, builder, parts * hk_ceil_div(outputs, task_outputs),
                         rows * per_row * HK_BLOCK_ELEMENTS + 2 * scales);
}

static husk_status emit_matmul(const hk_cl_job *job) {
    static const char *const no_batch[] = {"A_OUTER", "A_INNER", "B_OUTER", "B_INNER"};
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *x = job->node->inputs[0];
    int64_t rows = x->shape.dims[0], depth = x->shape.dims[1];
    hk_cpu_product p = {1, hk_dim(x, 0).nominal, job->node->shape.dims[1], depth, .quantized = true};
    hk_cpu_blocking b = hk_cpu_blocking_for(
        hardware, p, hk_cpu_tile_for(hardware, hk_cpu_extent_of(hardware, p.rows, p.columns), NULL));

    hk_cl_builder *builder = hk_cpu_begin_product(job, kernel_cpu_matmul, p, b);
    hk_cl_index(builder, "ROWS", rows);
    hk_cl_index(builder, "DEPTH", depth);
    hk_cl_index(builder, "A_ROW", depth);
    hk_cl_define(builder, "A_STEP", 1);
    hk_cl_define(builder, "INNER_BATCH", 1);
    for (int i = 0; i < HK_COUNT(no_batch); i++) hk_cl_define(builder, no_batch[i], 0);
    hk_cpu_declare_transposed_weights(job, builder);
    return hk_cpu_launch_product(job, builder, b, hk_ceil_div(rows, b.rows), depth);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_quantized_matvec",
     &product_op,
     HK_CL_CPU,
     true,
     {.epilogue = true},
     has_few_rows,
     hk_cpu_emit_quantized_matvec},
    {"cpu_quantized_matmul", &product_op, HK_CL_CPU, true, {.epilogue = true}, NULL, emit_matmul},
    {0},
};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_matmul || node->shape.rank != 2 || !hk_is_transposed(node->inputs[1]) ||
        !hk_cpu_usable(hk_rewriter_context(rewriter), kernels))
        return node;
    husk_tensor *blocks = hk_cpu_blocks_behind(node->inputs[1]->inputs[0]);
    return blocks ? hk_cpu_node(&product_op, NULL, node->shape, node->open_dims,
                                HK_CPU_INPUTS(node->inputs[0], blocks))
                  : node;
}

const hk_cl_kernel_group hk_cpu_quantized_matmul_group = {.kernels = kernels, .rewrite = rewrite};
