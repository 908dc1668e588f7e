#include "device/opencl/gemm/last_resort.h"

#include "core/ops/matmul.h"
#include "core/ops/view.h"
#include "device/opencl/gemm/clblast.h"
#include "kernels/gemm/plain.cl.h"

/* Two row-major operands, each one matrix or one for each of the result's. */
static const hk_op gemm_op = {
    .name = "last_resort_gemm",
    .op_class = HK_KERNEL,
    .input_count = 2,
    .attr_bytes = sizeof(hk_cl_gemm_attrs),
    .given_type = true,
};

/* The matrices behind a broadcast of one matrix, and behind a transpose: the kernels do both themselves. */
static husk_tensor *stored_operand(husk_tensor *operand, int64_t *transposed) {
    if (operand->op == &hk_op_broadcast) {
        husk_shape all = operand->shape, one = operand->inputs[0]->shape;
        int64_t rows = all.dims[all.rank - 2], columns = all.dims[all.rank - 1];
        if (one.rank >= 2 && one.dims[one.rank - 2] == rows && one.dims[one.rank - 1] == columns &&
            husk_shape_count(one) == rows * columns)
            operand = operand->inputs[0];
    }
    if (operand->op != &hk_op_permute) return operand;
    const hk_permute_attrs *attrs = operand->attrs;
    int rank = operand->shape.rank;
    *transposed = attrs->order[rank - 1] == rank - 2;
    for (int i = 0; i < rank - 2; i++) *transposed = *transposed && attrs->order[i] == i;
    return *transposed ? operand->inputs[0] : operand;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_matmul || hk_cl_has_kernel(hk_rewriter_context(rewriter), node)) return node;
    int rank = node->shape.rank;
    hk_cl_gemm_attrs attrs = {.m = node->shape.dims[rank - 2],
                              .n = node->shape.dims[rank - 1],
                              .k = node->inputs[0]->shape.dims[rank - 1]};
    husk_tensor *operands[2];
    for (int i = 0; i < 2; i++) operands[i] = stored_operand(node->inputs[i], &attrs.transposed[i]);
    return hk_node_new(&(hk_node_spec){.op = &gemm_op,
                                       .input_count = 2,
                                       .inputs = operands,
                                       .attrs = &attrs,
                                       .dtype = HUSK_F32,
                                       .shape = node->shape});
}

static bool suits_clblast(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)node, (void)traits;
    return hk_cl_has_clblast(target->device);
}

static husk_status emit_plain(const hk_cl_job *job) {
    const hk_cl_gemm_attrs *attrs = job->node->attrs;
    hk_cl_gemm_operand a = hk_cl_gemm_operand_of(job->node, 0), b = hk_cl_gemm_operand_of(job->node, 1);
    hk_cl_builder *builder = hk_cl_begin(job, "plain_gemm", kernel_gemm_plain);
    hk_cl_reads(builder, "a", job->node->inputs[0]);
    hk_cl_reads(builder, "b", job->node->inputs[1]);
    hk_cl_writes(builder, "y", job->node);
    hk_cl_index(builder, "ROWS", attrs->m);
    hk_cl_index(builder, "COLUMNS", attrs->n);
    hk_cl_index(builder, "DEPTH", attrs->k);
    hk_cl_index(builder, "A_MATRIX", a.stride);
    hk_cl_index(builder, "A_ROW", a.is_transposed ? 1 : a.leading);
    hk_cl_index(builder, "A_STEP", a.is_transposed ? a.leading : 1);
    hk_cl_index(builder, "B_MATRIX", b.stride);
    hk_cl_index(builder, "B_COLUMN", b.is_transposed ? b.leading : 1);
    hk_cl_index(builder, "B_STEP", b.is_transposed ? 1 : b.leading);
    return hk_cl_launch_items(builder, hk_count(job->node), 2 * attrs->k);
}

static const hk_cl_kernel kernels[] = {
    {.name = "clblast_gemm", .op = &gemm_op, .accepts = suits_clblast, .emit = hk_cl_emit_clblast},
    {.name = "plain_gemm", .op = &gemm_op, .emit = emit_plain},
    {.name = NULL}};

const hk_cl_kernel_group hk_cl_last_resort_group = {.kernels = kernels, .rewrite = rewrite};
