/* Products on a GPU of a few rows with quantized weights, where dequantizing them first would cost more than
 * the arithmetic. */
#include "core/base/blocks.h"
#include "core/ops/matmul.h"
#include "core/ops/view.h"
#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/workers.h"
#include "device/opencl/ops/blocks.h"
#include "husk/shape.h"
#include "kernels/gpu/quantized_lanes.cl.h"
#include "kernels/gpu/quantized_matvec.cl.h"
#include "kernels/ops/repack_blocks.cl.h"

#define GPU_SMALL_GROUP 32
#define GPU_LARGE_GROUP 128
#define GPU_LOADS_IN_FLIGHT 4

/* kernels/ops/repack_blocks.cl explains `panel` and `run`. More than `most_rows` share the cost of
 * dequantizing well enough for the float kernels to take over. */
typedef struct scheme {
    int64_t panel, run, tile_rows, most_rows;
} scheme;

static scheme scheme_for(const hk_cl_target *target) {
    return target->hardware->prefers_lanes ? (scheme){16, 4, 2, 8} : (scheme){4, 4, 2, 8};
}

typedef struct matvec_attrs {
    int64_t dtype;
} matvec_attrs;

static husk_status infer_given(husk_tensor *node) {
    return hk_shape_check(node->shape);
}

static double matvec_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node) * (double)node->inputs[1]->shape.dims[1] * HK_BLOCK_ELEMENTS;
}

/* (blocks [outputs, n]) -> u8 [panels, blocks in a row, bytes of a panel's block] */
static const hk_op repack_op = {.name = "repack_blocks",
                                .op_class = HK_KERNEL,
                                .input_count = 1,
                                .given_type = true,
                                .blocks = true,
                                .packs = true,
                                .infer = infer_given};

/* (x [rows, n], repacked) -> [rows, outputs] */
static const hk_op matvec_op = {.name = "quantized_matvec",
                                .op_class = HK_KERNEL,
                                .input_count = 2,
                                .attr_bytes = sizeof(matvec_attrs),
                                .given_type = true,
                                .infer = infer_given,
                                .flops = matvec_flops};

static husk_status emit_repack(const hk_cl_job *job) {
    const husk_tensor *blocks = job->node->inputs[0];
    const int64_t *dims = job->node->shape.dims;
    hk_cl_builder *builder = hk_cl_begin_blocks(job, kernel_ops_repack_blocks, blocks->dtype, dims[1]);
    hk_cl_define(builder, "PANEL", scheme_for(job->target).panel);
    hk_cl_define(builder, "RUN", scheme_for(job->target).run);
    hk_cl_size(builder, "OUTPUTS", blocks->shape.dims[0]);
    hk_cl_reads(builder, "blocks", blocks);
    hk_cl_writes(builder, "packed", job->node);
    return hk_cl_launch_items(builder, dims[0] * dims[1], dims[2]);
}

static const hk_cl_coordinates row_and_output = {2, {1, 1}, {{0}, {1}}};

static int64_t nominal_rows_of(const husk_tensor *node) {
    return hk_nominal_count(node) / node->shape.dims[1];
}

static husk_dtype type_of(const hk_cl_job *job) {
    return (husk_dtype)((const matvec_attrs *)job->node->attrs)->dtype;
}

static int64_t tile_rows_of(const hk_cl_job *job) {
    return hk_cpu_block(nominal_rows_of(job->node), scheme_for(job->target).tile_rows, 1);
}

static hk_cl_builder *begin_matvec(const hk_cl_job *job, const char *source) {
    const husk_tensor *node = job->node, *packed = node->inputs[1];
    hk_cl_builder *builder = hk_cl_begin_blocks(job, source, type_of(job), packed->shape.dims[1]);
    hk_cl_define(builder, "PANEL", scheme_for(job->target).panel);
    hk_cl_define(builder, "TILE_ROWS", tile_rows_of(job));
    hk_cl_open_size(builder, "ROWS", hk_cl_extent(node, &row_and_output, 0));
    hk_cl_size(builder, "OUTPUTS", node->shape.dims[1]);
    hk_cl_reads(builder, "x", node->inputs[0]);
    hk_cl_reads(builder, "packed", packed);
    hk_cl_epilogue(builder, "put", &row_and_output, 1);
    return builder;
}

static husk_status emit_gpu(const hk_cl_job *job) {
    const int64_t *packed = job->node->inputs[1]->shape.dims;
    int64_t loads =
        packed[1] * (hk_block_bytes(type_of(job)) - HK_BLOCK_SCALE_BYTES) / scheme_for(job->target).run;
    /* On lanes, a whole sub-group takes a load. */
    if (job->target->hardware->prefers_lanes) loads *= scheme_for(job->target).panel / 4;
    bool large = loads >= (int64_t)GPU_LARGE_GROUP * GPU_LOADS_IN_FLIGHT &&
                 job->target->hardware->max_group_size >= GPU_LARGE_GROUP;
    const hk_cl_hardware *hardware = job->target->hardware;
    int small_group = (int)hk_max(GPU_SMALL_GROUP,
                                  hk_min(hk_cl_architecture_of(hardware)->wave, hk_cl_group_size(hardware)));
    hk_cl_grid grid = {.groups = {packed[0], hk_ceil_div(job->node->shape.dims[0], tile_rows_of(job))},
                       .group_size = {large ? GPU_LARGE_GROUP : small_group}};
    hk_cl_builder *builder = begin_matvec(
        job, job->target->hardware->prefers_lanes ? kernel_gpu_quantized_lanes : kernel_gpu_quantized_matvec);
    hk_cl_size(builder, "PANELS", packed[0]);
    hk_cl_define(builder, "IN_FLIGHT", GPU_LOADS_IN_FLIGHT);
    return hk_cl_launch(builder, grid);
}

static const hk_cl_kernel kernels[] = {
    {"gpu_quantized_matvec", &matvec_op, HK_CL_GPU, true, {.epilogue = true}, NULL, emit_gpu},
    {.name = "repack_blocks", .op = &repack_op, .emit = emit_repack},
    {0},
};

static husk_tensor *multiply(scheme how, husk_tensor *x, husk_tensor *blocks, const husk_tensor *result) {
    husk_shape shape = HUSK_SHAPE(hk_ceil_div(blocks->shape.dims[0], how.panel), hk_blocks_per_row(blocks),
                                  how.panel * hk_block_bytes(blocks->dtype));
    husk_tensor *packed = hk_node_new(&(hk_node_spec){
        .op = &repack_op, .input_count = 1, .inputs = &blocks, .dtype = HUSK_U8, .shape = shape});
    return hk_node_new(&(hk_node_spec){.op = &matvec_op,
                                       .input_count = 2,
                                       .inputs = (husk_tensor *[]){x, packed},
                                       .attrs = &(matvec_attrs){blocks->dtype},
                                       .dtype = HUSK_F32,
                                       .shape = result->shape,
                                       .open_dims = result->open_dims});
}

static husk_tensor *rewrite_matmul(scheme how, husk_tensor *node) {
    if (node->shape.rank != 2 || nominal_rows_of(node) > how.most_rows ||
        !hk_is_transposed(node->inputs[1]) || !hk_is_dequantized_matrix(node->inputs[1]->inputs[0]))
        return node;
    husk_tensor *x = node->inputs[0], *blocks = node->inputs[1]->inputs[0]->inputs[0];
    int64_t padding = blocks->shape.dims[1] - x->shape.dims[1];
    if (padding > 0) x = husk_pad(x, &(husk_pad_opts){.after = {0, padding}});
    return multiply(how, x, blocks, node);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    return node->op == &hk_op_matmul && hk_cl_usable(target, kernels)
               ? rewrite_matmul(scheme_for(target), node)
               : node;
}

const hk_cl_kernel_group hk_cl_quantized_matvec_group = {.kernels = kernels, .rewrite = rewrite};
