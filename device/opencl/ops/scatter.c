#include "core/ops/scatter.h"

#include "device/opencl/ops/spans.h"
#include "kernels/ops/scatter.cl.h"

static husk_status emit(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    hk_size columns = hk_dim(node, 1);
    hk_cl_spans spans = {
        .rows = node->shape.dims[0], .columns = columns, .width = hk_cl_row_width(job, columns.nominal)};
    hk_cl_coordinates rows = hk_cl_rows_and_columns(hk_order_row_major(), 2, 1);
    hk_cl_builder *builder = hk_cl_begin(job, "scatter", kernel_ops_scatter);
    hk_cl_define(builder, "KIND", ((const hk_scatter_attrs *)node->attrs)->kind);
    hk_cl_index(builder, "UPDATES", hk_count(node->inputs[2]));
    hk_cl_reads(builder, "sorted", node->inputs[2]);
    hk_cl_reads(builder, "positions", node->inputs[3]);
    hk_cl_promise_aligned(builder);
    hk_cl_transfers(builder, node->inputs[0], &rows, &rows, spans.width);
    hk_cl_loader(builder, "update", node->inputs[1], &rows, 1);
    hk_cl_loader(builder, "update_vector", node->inputs[1], &rows, spans.width);
    return hk_cl_launch_spans(job, builder, spans);
}

static const hk_cl_kernel kernels[] = {{.name = "scatter",
                                        .op = &hk_op_scatter_sorted,
                                        .traits = {.inputs = {HK_STRIDED, HK_STRIDED}, .epilogue = true},
                                        .emit = emit},
                                       {0}};

const hk_cl_kernel_group hk_cl_scatter_group = {.kernels = kernels};
