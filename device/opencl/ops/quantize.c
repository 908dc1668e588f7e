/* Quantizing, dequantizing, and looking rows up in a quantized table. */
#include "core/base/blocks.h"

#include "core/ops/gather.h"
#include "device/opencl/ops/blocks.h"
#include "device/opencl/runtime/context.h"
#include "kernels/ops/dequantize.cl.h"
#include "kernels/ops/quantize.cl.h"

#define CPU_PIECE 1024
#define KEPT_SHARE_OF_MEMORY 16

static husk_status infer_lookup(husk_tensor *node) {
    return hk_shape_check(node->shape);
}

/* (blocks [rows, n], indices) -> f32 [indices..., n less its padding] */
static const hk_op lookup_op = {.name = "quantized_gather",
                                .op_class = HK_KERNEL,
                                .input_count = 2,
                                .attr_bytes = sizeof(hk_gather_attrs),
                                .given_type = true,
                                .blocks = true,
                                .infer = infer_lookup};

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)rewriter;
    (void)original;
    if (node->op != &hk_op_gather || ((const hk_gather_attrs *)node->attrs)->axis != 0 ||
        !hk_is_dequantized_matrix(node->inputs[0]))
        return node;
    return hk_node_new(
        &(hk_node_spec){.op = &lookup_op,
                        .input_count = 2,
                        .inputs = (husk_tensor *[]){node->inputs[0]->inputs[0], node->inputs[1]},
                        .attrs = node->attrs,
                        .dtype = HUSK_F32,
                        .shape = node->shape});
}

static husk_status emit_quantize(const hk_cl_job *job) {
    const husk_tensor *blocks = job->node, *x = blocks->inputs[0];
    hk_cl_builder *builder =
        hk_cl_begin_blocks(job, kernel_ops_quantize, blocks->dtype, hk_blocks_per_row(blocks));
    hk_cl_size(builder, "LENGTH", x->shape.dims[x->shape.rank - 1]);
    hk_cl_reads(builder, "x", x);
    hk_cl_writes(builder, "blocks", blocks);
    return hk_cl_launch_items(builder, hk_count(blocks) / HK_BLOCK_ELEMENTS, (int64_t)8 * HK_BLOCK_ELEMENTS);
}

/* (row, column), where the first `row_axes` dimensions count the rows. */
static hk_cl_coordinates split_at(int rank, int row_axes) {
    hk_cl_coordinates coordinates = {.count = 2};
    for (int axis = 0; axis < rank; axis++) {
        int which = axis >= row_axes;
        coordinates.axes[which][coordinates.lengths[which]++] = axis;
    }
    return coordinates;
}

static void declare_indices(const hk_cl_job *job, hk_cl_builder *builder, hk_cl_coordinates coordinates) {
    const husk_tensor *table = job->node->inputs[0];
    coordinates.count = 1;
    hk_cl_faults(builder);
    hk_cl_define(builder, "FROM_END", ((const hk_gather_attrs *)job->node->attrs)->from_end != 0);
    hk_cl_size(builder, "TABLE_ROWS", table->shape.dims[0]);
    hk_cl_loader(builder, "load_index", job->node->inputs[1], &coordinates, 1);
    hk_cl_cost(builder, 0,
               (double)(hk_tensor_bytes(job->node) + husk_bytes_of(table->dtype, job->node->shape)));
}

static husk_status emit_dequantize(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *blocks = node->inputs[0];
    bool gathers = node->op == &lookup_op, is_cpu = job->target->hardware->family == HK_CL_CPU;
    int row_axes = (gathers ? node : blocks)->shape.rank - 1, width = is_cpu ? 16 : 4;
    int64_t length = hk_shape_product(node->shape, row_axes, node->shape.rank);
    int64_t piece = is_cpu ? CPU_PIECE : width;
    hk_cl_coordinates coordinates = split_at(node->shape.rank, row_axes);

    hk_cl_builder *builder =
        hk_cl_begin_blocks(job, kernel_ops_dequantize, blocks->dtype, hk_blocks_per_row(blocks));
    hk_cl_define(builder, "GATHERS", gathers);
    hk_cl_define(builder, "WIDTH", width);
    hk_cl_define(builder, "PIECE", piece);
    hk_cl_size(builder, "LENGTH", length);
    hk_cl_reads(builder, "blocks", blocks);
    if (gathers) declare_indices(job, builder, coordinates);
    hk_cl_promise_aligned(builder);
    hk_cl_epilogue(builder, "put_vector", &coordinates, width);
    hk_cl_epilogue(builder, "put", &coordinates, 1);
    return hk_cl_launch_items(builder, hk_count(node) / length * hk_ceil_div(length, piece),
                              hk_min(length, piece));
}

/* A GPU's GEMMs cannot read blocks, and a launch for each weight would cost a small model a third of its
 * time. So the floats are kept, unless the model is large enough to have been quantized for its memory. */
static bool accepts_dequantize(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    if (target->hardware->family != HK_CL_GPU) return true;
    uint64_t bytes = 0;
    for (int id = 0; id < node->graph->node_count; id++) {
        if (node->graph->nodes[id]->op == &hk_op_dequantize) bytes += hk_tensor_bytes(node->graph->nodes[id]);
    }
    traits->keeps_result = bytes <= target->device->base.info.memory_bytes / KEPT_SHARE_OF_MEMORY;
    return true;
}

static const hk_cl_kernel kernels[] = {
    {.name = "quantize", .op = &hk_op_quantize, .emit = emit_quantize},
    {.name = "dequantize",
     .op = &hk_op_dequantize,
     .traits = {.epilogue = true},
     .accepts = accepts_dequantize,
     .emit = emit_dequantize},
    {.name = "quantized_gather",
     .op = &lookup_op,
     .traits = {.inputs = {HK_ROW_MAJOR, HK_STRIDED}, .epilogue = true},
     .emit = emit_dequantize},
    {0},
};

const hk_cl_kernel_group hk_cl_blocks_group = {.kernels = kernels, .rewrite = rewrite};
