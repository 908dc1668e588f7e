/* Padding and concatenation, which keep the layout of their largest input, and the Kronecker product. */
#include <stdio.h>

#include "core/ops/join.h"
#include "core/ops/kron.h"
#include "core/ops/pad.h"
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/ops/spans.h"
#include "kernels/ops/concat.cl.h"
#include "kernels/ops/kron.cl.h"
#include "kernels/ops/pad.cl.h"

static void declare_row_axis(const hk_cl_job *job, hk_cl_builder *builder, int axis, hk_text *list) {
    const hk_pad_attrs *pad = job->node->attrs;
    const char *const names[] = {"PADDED", "LENGTH", "BEFORE", "SPACING"};
    const hk_size values[] = {hk_dim(job->node, axis), hk_dim(job->node->inputs[0], axis),
                              hk_fixed_size(pad->before[axis]), hk_fixed_size(pad->between[axis] + 1)};
    for (int i = 0; i < HK_COUNT(names); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%d", names[i], axis);
        hk_cl_open_size(builder, name, values[i]);
        hk_text_printf(list, "%s%s", i == 0 ? "AXIS(" : ", ", name);
    }
    hk_text_printf(list, ") ");
}

static husk_status emit_pad(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *x = node->inputs[0];
    const hk_pad_attrs *pad = node->attrs;
    hk_order order = job->fusion->order;
    int rank = node->shape.rank, last = order.axes[rank - 1];
    hk_size columns = hk_dim(node, last);
    hk_cl_spans spans = {.rows = hk_count(node) / columns.real,
                         .columns = columns,
                         .width = hk_cl_row_width(job, columns.nominal)};
    hk_cl_coordinates coordinates = hk_cl_rows_and_columns(order, rank, rank - 1);

    hk_cl_builder *builder = hk_cl_begin(job, "pad", kernel_ops_pad);
    hk_text row_axes = {0};
    for (int i = rank - 2; i >= 0; i--) {
        if (!hk_is_unit(hk_dim(node, order.axes[i])))
            declare_row_axis(job, builder, order.axes[i], &row_axes);
    }
    hk_cl_define_text(builder, "ROW_AXES", hk_text_chars(&row_axes));
    bool listed = !row_axes.failed;
    hk_text_free(&row_axes);

    hk_cl_define(builder, "NEGATES_VECTORS", node->dtype == HUSK_BOOL && spans.width > 1);
    hk_cl_define(builder, "BORDER", pad->border);
    hk_cl_open_size(builder, "LENGTH", hk_dim(x, last));
    hk_cl_size(builder, "BEFORE", pad->before[last]);
    hk_cl_size(builder, "SPACING", pad->between[last] + 1);
    if (hk_is_float(node->dtype))
        hk_cl_float(builder, "CONSTANT", (float)hk_pad_value(node).f);
    else
        hk_cl_long(builder, "CONSTANT", hk_pad_value(node).i);
    /* A span of the gpu family is one vector, which either starts at its first column or is not used. */
    if (job->target->hardware->family == HK_CL_GPU && pad->before[last] % spans.width == 0)
        hk_cl_promise_aligned(builder);
    hk_cl_transfers(builder, x, &coordinates, &coordinates, spans.width);
    HK_TRY(hk_cl_launch_spans(job, builder, spans));
    return listed ? HUSK_OK : hk_fail(HUSK_ERR_MEMORY, "out of memory");
}

/* A row holds the joined axis and those inside it in memory, so each part is a range of columns. */
static husk_status emit_concat(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    int64_t axis = ((const hk_concat_attrs *)node->attrs)->axis, rows = 1, start = 0, start_grain = 0;
    int split = 0;
    for (; job->fusion->order.axes[split] != axis; split++)
        rows *= node->shape.dims[job->fusion->order.axes[split]];
    hk_cl_coordinates coordinates = hk_cl_rows_and_columns(job->fusion->order, node->shape.rank, split);

    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *part = node->inputs[i];
        hk_size columns = hk_cl_extent(part, &coordinates, 1);
        hk_cl_spans spans = {
            .rows = rows, .columns = columns, .width = hk_cl_row_width(job, columns.nominal)};

        hk_cl_builder *builder = hk_cl_begin(job, "concat", kernel_ops_concat);
        hk_cl_index(builder, "START", start);
        if (start_grain % spans.width == 0) hk_cl_promise_aligned(builder);
        hk_cl_transfers(builder, part, &coordinates, &coordinates, spans.width);
        hk_cl_cost(builder, 0, 2.0 * (double)hk_count(part) * (double)husk_dtype_size(part->dtype));
        HK_TRY(hk_cl_launch_spans(job, builder, spans));
        start += columns.real;
        start_grain = hk_gcd(start_grain, columns.grain);
    }
    return HUSK_OK;
}

static husk_status emit_kron(const hk_cl_job *job) {
    const husk_tensor *a = job->node->inputs[0];
    hk_cl_builder *builder = hk_cl_begin(job, "kron_2x2", kernel_ops_kron);
    hk_cl_define(builder, "IS_COMPLEX", a->shape.rank == 3);
    hk_cl_reads(builder, "a", a);
    hk_cl_reads(builder, "b", job->node->inputs[1]);
    hk_cl_writes(builder, "y", job->node);
    hk_cl_spans spans = {.rows = a->shape.dims[0], .columns = hk_dims(a, 1, a->shape.rank), .width = 2};
    return hk_cl_launch_spans(job, builder, spans);
}

#define IN_ANY_LAYOUT                                                                                        \
    {                                                                                                        \
        .inputs = {HK_STRIDED, HK_STRIDED, HK_STRIDED, HK_STRIDED, HK_STRIDED, HK_STRIDED},                  \
        .result = HK_STRIDED, .epilogue = true                                                               \
    }

static const hk_cl_kernel kernels[] = {
    {.name = "pad", .op = &hk_op_pad, .traits = IN_ANY_LAYOUT, .emit = emit_pad},
    {.name = "concat", .op = &hk_op_concat, .traits = IN_ANY_LAYOUT, .emit = emit_concat},
    {.name = "kron_2x2", .op = &hk_op_kron, .emit = emit_kron},
    {0},
};

const hk_cl_kernel_group hk_cl_movement_group = {.kernels = kernels};
