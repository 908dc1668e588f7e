/* Grouped products, as blocks of the matrix product whose bounds are read from the sort. */
#include "core/ops/experts.h"

#include "core/ops/quantize.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/pass.h"
#include "device/opencl/cpu/product.h"
#include "kernels/cpu/grouped_linear.cl.h"
#include "kernels/cpu/grouped_outer.cl.h"

#define MOST_VECTOR_CHOICES 2 /* for each expert */

/* hk_op_grouped_linear on the blocks themselves. */
static const hk_op quantized_op = HK_CPU_OP("cpu_quantized_grouped_linear", .input_count = 3, .blocks = true,
                                            .flops = hk_grouped_linear_flops);

static void declare_tiles(const hk_cl_job *job, hk_cl_builder *builder) {
    hk_cl_define(builder, "SLOTS", HUSK_EXPERT_TILE);
    hk_cl_index(builder, "TILES", hk_count(job->node->inputs[2]));
    hk_cl_reads(builder, "tiles", job->node->inputs[2]);
}

static husk_status emit_linear(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *x = job->node->inputs[0], *weights = job->node->inputs[1];
    int64_t slots = hk_dim(x, 0).nominal, depth = x->shape.dims[1], experts = weights->shape.dims[0];
    hk_cpu_product p = {1,
                        slots,
                        weights->shape.dims[1],
                        depth,
                        hk_round_up(hk_ceil_div(slots, experts), HUSK_EXPERT_TILE),
                        .quantized = weights->dtype != HUSK_F32};
    /* Its rows divide a tile of the sort. */
    hk_cpu_tile tile = {hardware->vector_registers / 4, 3, hk_cpu_width(hardware, p.columns)};
    if (hk_ceil_div(p.columns, tile.width) % 3 == 1 && p.columns < 8 * tile.width) tile.vectors = 2;
    hk_cpu_blocking b = hk_cpu_blocking_for(hardware, p, tile);
    b.rows = hk_round_up(b.rows, HUSK_EXPERT_TILE);

    hk_cl_builder *builder = hk_cpu_begin_product(job, kernel_cpu_grouped_linear, p, b);
    hk_cl_faults(builder);
    declare_tiles(job, builder);
    hk_cl_index(builder, "EXPERTS", experts);
    hk_cl_index(builder, "DEPTH", depth);
    hk_cl_index(builder, "A_ROW", depth);
    hk_cl_define(builder, "A_STEP", 1);
    hk_cl_long(builder, "B_EXPERT",
               p.quantized ? (int64_t)hk_tensor_bytes(weights) / experts
                           : hk_cl_layout(job, weights)->strides[0]);
    hk_cpu_declare_transposed_weights(job, builder);
    return hk_cpu_launch_product(job, builder, b, hk_ceil_div(x->shape.dims[0], b.rows), depth);
}

static husk_status emit_outer(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const int64_t *dims = job->node->shape.dims;
    hk_size slots = hk_dim(job->node->inputs[0], 0);
    hk_cpu_product p = {dims[0], dims[1], dims[2], hk_ceil_div(slots.nominal, dims[0]), .copies_rows = true};
    hk_cpu_blocking b = hk_cpu_blocking_for(
        hardware, p, hk_cpu_tile_for(hardware, hk_cpu_extent_of(hardware, p.rows, p.columns), NULL));

    hk_cl_builder *builder = hk_cpu_begin_product(job, kernel_cpu_grouped_outer, p, b);
    declare_tiles(job, builder);
    hk_cl_index(builder, "ROWS", p.rows);
    hk_cl_define(builder, "A_ROW", 1);
    hk_cl_index(builder, "A_STEP", p.rows);
    hk_cpu_declare_columns(builder, p.columns, 1);
    return hk_cpu_launch_product(job, builder, b, p.matrices * hk_ceil_div(p.rows, b.rows), slots.real);
}

static bool has_terms(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    (void)traits;
    return hk_count(node->inputs[0]) > 0;
}

/* Then no expert is likely to have more than a few rows. */
static bool has_few_tiles(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    (void)traits;
    int64_t experts = node->inputs[1]->shape.dims[0];
    return hk_nominal_count(node->inputs[2]) <= hk_expert_tiles(MOST_VECTOR_CHOICES * experts, experts);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_grouped_linear",
     &hk_op_grouped_linear,
     HK_CL_CPU,
     true,
     {.inputs = {[1] = HK_STRIDED}, .epilogue = true},
     has_terms,
     emit_linear},
    {"cpu_quantized_grouped_matvec",
     &quantized_op,
     HK_CL_CPU,
     true,
     {.epilogue = true},
     has_few_tiles,
     hk_cpu_emit_quantized_matvec},
    {"cpu_quantized_grouped_linear", &quantized_op, HK_CL_CPU, true, {.epilogue = true}, NULL, emit_linear},
    {"cpu_grouped_outer", &hk_op_grouped_outer, HK_CL_CPU, true, {.epilogue = true}, has_terms, emit_outer},
    {0},
};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_grouped_linear || node->inputs[1]->op != &hk_op_dequantize ||
        hk_count(node->inputs[0]) == 0 || !hk_cpu_usable(hk_rewriter_context(rewriter), kernels))
        return node;
    husk_tensor *blocks = node->inputs[1]->inputs[0];
    return blocks->shape.rank == 3 ? hk_cpu_node(&quantized_op, NULL, node->shape, node->open_dims,
                                                 HK_CPU_INPUTS(node->inputs[0], blocks, node->inputs[2]))
                                   : node;
}

const hk_cl_kernel_group hk_cpu_experts_group = {.kernels = kernels, .rewrite = rewrite};
