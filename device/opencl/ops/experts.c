/* Kernels that sort tokens by expert, and grouped products. */
#include "core/ops/experts.h"

#include "core/ops/quantize.h"
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/ops/spans.h"
#include "kernels/ops/expert_sort.cl.h"
#include "kernels/ops/grouped_linear.cl.h"
#include "kernels/ops/grouped_outer.cl.h"

#define LEAST_CHUNK 64
#define OUTER_ROWS 8

enum { COUNT_PASS, SCAN_PASS, SCATTER_PASS };

static husk_status emit_sort(const hk_cl_job *job) {
    const husk_tensor *choices = job->node->inputs[0];
    int rank = choices->shape.rank;
    int64_t count = hk_count(choices), experts = hk_experts_of(job->node);
    /* The scan walks the chunks, and the other passes a chunk and the experts: balance the three. */
    int64_t chunk = hk_max(LEAST_CHUNK, experts);
    while (chunk * chunk < count) chunk *= 2;
    int64_t chunks = hk_ceil_div(count, chunk);
    hk_cl_scratch counts = hk_cl_scratch_new(job, HUSK_I32, (chunks + 1) * experts);
    hk_cl_coordinates flat = hk_cl_rows_and_columns(hk_order_row_major(), rank + 1, rank);
    flat.count = 1;

    for (int pass = COUNT_PASS; pass <= SCATTER_PASS; pass++) {
        hk_cl_builder *builder = hk_cl_begin(job, "expert_sort", kernel_ops_expert_sort);
        hk_cl_specialize(builder, false);
        hk_cl_faults(builder);
        hk_cl_long(builder, "pass", pass);
        hk_cl_define(builder, "TILE", HUSK_EXPERT_TILE);
        hk_cl_index(builder, "COUNT", count);
        hk_cl_size(builder, "K", choices->shape.dims[rank - 1]);
        hk_cl_size(builder, "EXPERTS", experts);
        hk_cl_index(builder, "TILES", hk_expert_tiles(count, experts));
        hk_cl_index(builder, "CHUNK", chunk);
        hk_cl_index(builder, "CHUNKS", chunks);
        hk_cl_loader(builder, "load_choice", choices, &flat, 1);
        hk_cl_uses(builder, "counts", counts);
        hk_cl_writes(builder, "order", job->node);
        HK_TRY(hk_cl_launch_items(builder, pass == SCAN_PASS ? experts : experts * chunks, chunk));
    }
    return HUSK_OK;
}

static int vector_width(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    return hardware->family == HK_CL_CPU && hardware->vector_width >= 8 ? 8 : 4;
}

static husk_status emit_linear(const hk_cl_job *job) {
    static const hk_cl_coordinates row_and_output = {2, {1, 1}, {{0}, {1}}};
    const husk_tensor *x = job->node->inputs[0], *weights = job->node->inputs[1],
                      *tiles = job->node->inputs[2];
    int64_t outputs = job->node->shape.dims[1], length = x->shape.dims[1];
    /* 4 x 3 sums and their operands fill 16 registers. Blocks are better unpacked once for the whole tile. */
    bool squarish = job->target->hardware->family == HK_CL_CPU && !hk_is_quantized(weights->dtype);
    int64_t rows = squarish ? 4 : HUSK_EXPERT_TILE, columns = squarish ? 3 : 1;

    hk_cl_builder *builder = hk_cl_begin(job, job->node->op->name, kernel_ops_grouped_linear);
    hk_cl_faults(builder);
    hk_cl_define(builder, "QUANTIZED", hk_is_quantized(weights->dtype));
    hk_cl_define(builder, "Q4", weights->dtype == HUSK_Q4_0);
    hk_cl_define(builder, "TILE", HUSK_EXPERT_TILE);
    hk_cl_define(builder, "ROWS", rows);
    hk_cl_define(builder, "COLUMNS", columns);
    hk_cl_define(builder, "WIDTH", vector_width(job));
    hk_cl_size(builder, "EXPERTS", weights->shape.dims[0]);
    hk_cl_size(builder, "OUTPUTS", outputs);
    hk_cl_size(builder, "LENGTH", length);
    hk_cl_reads(builder, "x", x);
    hk_cl_reads(builder, "weights", weights);
    hk_cl_reads(builder, "tiles", tiles);
    hk_cl_epilogue(builder, "put", &row_and_output, 1);
    return hk_cl_launch_items(builder, hk_count(tiles) * hk_ceil_div(outputs, columns), length * columns);
}

static husk_status emit_outer(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *tiles = node->inputs[2];
    const int64_t *dims = node->shape.dims;
    int width = vector_width(job);
    while (dims[2] % width != 0) width /= 2;

    hk_cl_builder *builder = hk_cl_begin(job, "grouped_outer", kernel_ops_grouped_outer);
    hk_cl_define(builder, "TILE", HUSK_EXPERT_TILE);
    hk_cl_define(builder, "ROWS", OUTER_ROWS);
    hk_cl_define(builder, "WIDTH", width);
    hk_cl_index(builder, "TILES", hk_count(tiles));
    hk_cl_size(builder, "M", dims[1]);
    hk_cl_size(builder, "N", dims[2]);
    hk_cl_reads(builder, "a", node->inputs[0]);
    hk_cl_reads(builder, "b", node->inputs[1]);
    hk_cl_reads(builder, "tiles", tiles);
    hk_cl_writes(builder, "result", node);
    return hk_cl_launch_items(builder, dims[0] * hk_ceil_div(dims[1], OUTER_ROWS) * (dims[2] / width),
                              OUTER_ROWS * node->inputs[0]->shape.dims[0] / dims[0]);
}

static husk_status infer_quantized(husk_tensor *node) {
    node->shape.dims[1] = node->inputs[1]->shape.dims[1];
    return HUSK_OK;
}

/* hk_op_grouped_linear on the blocks themselves. */
static const hk_op quantized_op = {.name = "quantized_grouped_linear",
                                   .op_class = HK_KERNEL,
                                   .input_count = 3,
                                   .blocks = true,
                                   .infer = infer_quantized,
                                   .flops = hk_grouped_linear_flops};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)rewriter;
    (void)original;
    if (node->op != &hk_op_grouped_linear || node->inputs[1]->op != &hk_op_dequantize) return node;
    husk_tensor *blocks = node->inputs[1]->inputs[0];
    return blocks->shape.rank == 3 ? hk_node(&quantized_op, NULL, node->inputs[0], blocks, node->inputs[2])
                                   : node;
}

static const hk_cl_kernel kernels[] = {
    {.name = "expert_sort", .op = &hk_op_expert_sort, .traits = {.inputs = {HK_STRIDED}}, .emit = emit_sort},
    {.name = "grouped_linear",
     .op = &hk_op_grouped_linear,
     .traits = {.epilogue = true},
     .emit = emit_linear},
    {.name = "quantized_grouped_linear",
     .op = &quantized_op,
     .traits = {.epilogue = true},
     .emit = emit_linear},
    {.name = "grouped_outer", .op = &hk_op_grouped_outer, .emit = emit_outer},
    {0},
};

const hk_cl_kernel_group hk_cl_experts_group = {.kernels = kernels, .rewrite = rewrite};
