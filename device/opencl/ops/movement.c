/* Padding and concatenation, which keep the layout of their largest input, and the Kronecker product. */
#include <stdio.h>

#include "core/ops/join.h"
#include "core/ops/kron.h"
#include "core/ops/pad.h"
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/ops/spans.h"
#include "device/opencl/runtime/context.h"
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
#define PARTS_AT_ONCE 8
/* OpenCL promises that many bytes for a kernel's arguments, except in its embedded profile. */
#define USUAL_ARGUMENT_BYTES 1024

typedef struct concatenation {
    const hk_cl_job *job;
    hk_cl_coordinates coordinates;
    int64_t rows;
    hk_size start; /* the column at which the next part goes */
} concatenation;

static hk_size sum_of_sizes(hk_size a, hk_size b) {
    if (!hk_is_open(a) && !hk_is_open(b)) return hk_fixed_size(a.real + b.real);
    return (hk_size){a.real + b.real, a.nominal + b.nominal, hk_gcd(a.grain, b.grain), HK_IRREGULAR};
}

static void declare_part(hk_cl_builder *builder, const concatenation *c, const husk_tensor *part, int number,
                         int width, int64_t end) {
    char name[32];
    snprintf(name, sizeof name, "END_%d", number);
    hk_cl_index(builder, name, end);
    snprintf(name, sizeof name, "get_%d", number);
    hk_cl_loader(builder, name, part, &c->coordinates, 1);
    snprintf(name, sizeof name, "get_vector_%d", number);
    hk_cl_loader(builder, name, part, &c->coordinates, width);
}

static husk_status launch_parts(concatenation *c, husk_tensor *const *parts, int count) {
    hk_size ends[PARTS_AT_ONCE], columns = hk_fixed_size(0);
    int64_t widest = 0, grain = c->start.grain;
    hk_text numbers = {0};
    for (int i = 0; i < count; i++) {
        hk_size own = hk_cl_extent(parts[i], &c->coordinates, 1);
        ends[i] = columns = sum_of_sizes(columns, own);
        widest = hk_max(widest, own.nominal);
        grain = hk_gcd(grain, own.grain);
        hk_text_printf(&numbers, " macro(%d)", i);
    }
    hk_cl_spans spans = {.rows = c->rows, .columns = columns, .width = hk_cl_row_width(c->job, widest)};
    hk_cl_builder *builder = hk_cl_begin(c->job, "concat", kernel_ops_concat);
    hk_cl_define(builder, "PARTS", count);
    hk_cl_define_text(builder, "EACH_PART(macro)", hk_text_chars(&numbers));
    hk_text_free(&numbers);
    hk_cl_index(builder, "START", c->start.real);
    if (grain % spans.width == 0) hk_cl_promise_aligned(builder);
    for (int i = 0; i < count; i++) declare_part(builder, c, parts[i], i, spans.width, ends[i].real);
    hk_cl_transfers(builder, NULL, NULL, &c->coordinates, spans.width);
    hk_cl_cost(builder, 0, 2.0 * (double)(c->rows * columns.real) * (double)husk_dtype_size(parts[0]->dtype));
    c->start = sum_of_sizes(c->start, columns);
    return hk_cl_launch_spans(c->job, builder, spans);
}

static husk_status emit_concat(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    int64_t axis = ((const hk_concat_attrs *)node->attrs)->axis;
    concatenation c = {.job = job, .rows = 1, .start = hk_fixed_size(0)};
    int split = 0;
    for (; job->fusion->order.axes[split] != axis; split++)
        c.rows *= node->shape.dims[job->fusion->order.axes[split]];
    c.coordinates = hk_cl_rows_and_columns(job->fusion->order, node->shape.rank, split);
    int at_once = job->target->device->max_argument_bytes >= USUAL_ARGUMENT_BYTES ? PARTS_AT_ONCE : 1;
    for (int first = 0; first < node->input_count; first += at_once)
        HK_TRY(launch_parts(&c, node->inputs + first, (int)hk_min(at_once, node->input_count - first)));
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
