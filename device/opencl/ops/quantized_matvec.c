/* Products on a GPU of a few rows with quantized weights, where dequantizing them first would cost more than
 * the arithmetic. */
#include "core/base/blocks.h"
#include "core/ops/experts.h"
#include "core/ops/matmul.h"
#include "core/ops/quantize.h"
#include "core/ops/view.h"
#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/workers.h"
#include "device/opencl/ops/blocks.h"
#include "husk/shape.h"
#include "kernels/gpu/quantized_lanes.cl.h"
#include "kernels/gpu/quantized_matvec.cl.h"
#include "kernels/ops/repack_blocks.cl.h"

#define SMALL_GROUP 32
#define LARGE_GROUP 128
#define LOADS_IN_FLIGHT 2
/* The outputs of a work-group. Q4_0 needs twice the floats for a byte, so twice the outputs share them. */
#define PANEL 4
#define LANES_PANEL 16
#define RUN 4 /* see kernels/ops/repack_blocks.cl */
#define TURN_BYTES 8
/* With so many groups for each core, small ones keep it busy, and have less to add up at their end. */
#define MANY_GROUPS 16
#define TILE_ROWS 2
/* More share the cost of dequantizing well enough for the float kernels to take over. */
#define MOST_ROWS 8
#define MOST_TILES_AN_EXPERT 2

typedef struct matvec_attrs {
    int64_t dtype;
} matvec_attrs;

static double matvec_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node) * (double)node->inputs[0]->shape.dims[1];
}

/* (blocks [outputs, n]) -> u8 [panels, blocks in a row, bytes of a panel's block] */
static const hk_op repack_op = {.name = "repack_blocks",
                                .op_class = HK_KERNEL,
                                .input_count = 1,
                                .given_type = true,
                                .blocks = true,
                                .packs = true};

/* (x [rows, n], blocks [outputs, n]) -> [rows, outputs]. The blocks are repacked where the kernel runs on
 * lanes. With tiles as a third input it is hk_op_grouped_linear. */
static const hk_op matvec_op = {.name = "quantized_matvec",
                                .op_class = HK_KERNEL,
                                .input_count = HK_ANY_INPUTS,
                                .attr_bytes = sizeof(matvec_attrs),
                                .given_type = true,
                                .blocks = true,
                                .flops = matvec_flops};

static husk_status emit_repack(const hk_cl_job *job) {
    const husk_tensor *blocks = job->node->inputs[0];
    const int64_t *dims = job->node->shape.dims;
    hk_cl_builder *builder = hk_cl_begin_blocks(job, kernel_ops_repack_blocks, blocks->dtype, dims[1]);
    hk_cl_define(builder, "PANEL", LANES_PANEL);
    hk_cl_define(builder, "RUN", RUN);
    hk_cl_size(builder, "OUTPUTS", blocks->shape.dims[0]);
    hk_cl_reads(builder, "blocks", blocks);
    hk_cl_writes(builder, "packed", job->node);
    return hk_cl_launch_items(builder, dims[0] * dims[1], dims[2]);
}

static int64_t nominal_rows_of(const husk_tensor *node) {
    return hk_nominal_count(node) / node->shape.dims[1];
}

/* `loads` are those that the work-items of a group share out. */
static int group_size_for(const hk_cl_hardware *hardware, int64_t groups, int64_t loads) {
    int64_t least_turns = groups >= MANY_GROUPS * hk_cl_cores(hardware) ? 8 : 2;
    if (loads >= LARGE_GROUP * least_turns && hardware->max_group_size >= LARGE_GROUP) return LARGE_GROUP;
    return (int)hk_max(SMALL_GROUP,
                       hk_min(hk_cl_architecture_of(hardware)->wave, hk_cl_group_size(hardware)));
}

static husk_status emit_matvec(const hk_cl_job *job) {
    static const hk_cl_coordinates row_and_output = {2, {1, 1}, {{0}, {1}}};
    const husk_tensor *node = job->node, *weights = node->inputs[1];
    husk_dtype dtype = (husk_dtype)((const matvec_attrs *)node->attrs)->dtype;
    bool on_lanes = weights->op == &repack_op, is_grouped = node->input_count == 3;
    int64_t per_row = node->inputs[0]->shape.dims[1] / HK_BLOCK_ELEMENTS,
            panel = on_lanes                            ? LANES_PANEL
                    : dtype == HUSK_Q4_0 && !is_grouped ? 2 * PANEL
                                                        : PANEL;
    int64_t panels = hk_ceil_div(node->shape.dims[1], panel);
    int64_t tile_rows = is_grouped ? HUSK_EXPERT_TILE : hk_cpu_block(nominal_rows_of(node), TILE_ROWS, 1);
    int64_t loads = per_row * (hk_block_bytes(dtype) - HK_BLOCK_SCALE_BYTES) / (on_lanes ? RUN : TURN_BYTES);

    hk_cl_builder *builder = hk_cl_begin_blocks(
        job, on_lanes ? kernel_gpu_quantized_lanes : kernel_gpu_quantized_matvec, dtype, per_row);
    hk_cl_define(builder, "PANEL", panel);
    hk_cl_define(builder, "TILE_ROWS", tile_rows);
    hk_cl_define(builder, "IN_FLIGHT", is_grouped ? 1 : LOADS_IN_FLIGHT);
    hk_cl_open_size(builder, "ROWS", hk_cl_extent(node, &row_and_output, 0));
    hk_cl_size(builder, "OUTPUTS", node->shape.dims[1]);
    hk_cl_size(builder, "PANELS", panels);
    hk_cl_reads(builder, "x", node->inputs[0]);
    hk_cl_reads(builder, "weights", weights);
    if (is_grouped) {
        hk_cl_faults(builder);
        hk_cl_define(builder, "EXPERTS", weights->shape.dims[0]);
        hk_cl_reads(builder, "tiles", node->inputs[2]);
    }
    hk_cl_epilogue(builder, "put", &row_and_output, 1);
    /* On lanes, a whole sub-group takes a load. */
    int group_size =
        group_size_for(job->target->hardware, panels, on_lanes ? loads * LANES_PANEL / 4 : loads);
    return hk_cl_launch(builder,
                        (hk_cl_grid){{panels, hk_ceil_div(node->shape.dims[0], tile_rows)}, {group_size}});
}

static const hk_cl_kernel kernels[] = {
    {"gpu_quantized_matvec", &matvec_op, HK_CL_GPU, true, {.epilogue = true}, NULL, emit_matvec},
    {.name = "repack_blocks", .op = &repack_op, .emit = emit_repack},
    {0},
};

static husk_tensor *repacked(husk_tensor *blocks) {
    husk_shape shape = HUSK_SHAPE(hk_ceil_div(blocks->shape.dims[0], LANES_PANEL), hk_blocks_per_row(blocks),
                                  LANES_PANEL * hk_block_bytes(blocks->dtype));
    return hk_node_new(&(hk_node_spec){
        .op = &repack_op, .input_count = 1, .inputs = &blocks, .dtype = HUSK_U8, .shape = shape});
}

/* What `node` computes from `blocks`, which the kernel reads as `weights`. */
static husk_tensor *multiply(const husk_tensor *node, const husk_tensor *blocks, husk_tensor *weights) {
    husk_tensor *x = node->inputs[0];
    int64_t padding = blocks->shape.dims[blocks->shape.rank - 1] - x->shape.dims[1];
    if (padding > 0) x = husk_pad(x, &(husk_pad_opts){.after = {0, padding}});
    return hk_node_new(
        &(hk_node_spec){.op = &matvec_op,
                        .input_count = node->input_count,
                        .inputs = (husk_tensor *[]){x, weights, node->inputs[node->input_count - 1]},
                        .attrs = &(matvec_attrs){blocks->dtype},
                        .dtype = HUSK_F32,
                        .shape = node->shape,
                        .open_dims = node->open_dims});
}

static husk_tensor *rewrite_matmul(const hk_cl_hardware *hardware, husk_tensor *node) {
    if (node->shape.rank != 2 || nominal_rows_of(node) > MOST_ROWS || !hk_is_transposed(node->inputs[1]) ||
        !hk_is_dequantized_matrix(node->inputs[1]->inputs[0]))
        return node;
    husk_tensor *blocks = node->inputs[1]->inputs[0]->inputs[0];
    return multiply(node, blocks, hardware->prefers_lanes ? repacked(blocks) : blocks);
}

static husk_tensor *rewrite_grouped(husk_tensor *node) {
    if (node->inputs[1]->op != &hk_op_dequantize) return node;
    husk_tensor *blocks = node->inputs[1]->inputs[0];
    int64_t most_tiles = hk_min(MOST_TILES_AN_EXPERT * blocks->shape.dims[0], UINT16_MAX);
    bool suits =
        blocks->shape.rank == 3 && hk_count(blocks) > 0 && hk_nominal_count(node->inputs[2]) <= most_tiles;
    return suits ? multiply(node, blocks, blocks) : node;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if ((node->op != &hk_op_matmul && node->op != &hk_op_grouped_linear) || !hk_cl_usable(target, kernels))
        return node;
    return node->op == &hk_op_matmul ? rewrite_matmul(target->hardware, node) : rewrite_grouped(node);
}

const hk_cl_kernel_group hk_cl_quantized_matvec_group = {.kernels = kernels, .rewrite = rewrite};
