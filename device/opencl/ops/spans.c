#include "device/opencl/ops/spans.h"

#include "device/opencl/codegen/builder.h"

/* Long enough to pay for finding its row, and short enough for one row to keep all cores busy. */
#define CPU_SPAN 2048

static void add_axis(hk_cl_coordinates *coordinates, int coordinate, int axis) {
    coordinates->axes[coordinate][coordinates->lengths[coordinate]++] = axis;
}

hk_cl_coordinates hk_cl_coordinates_around(int rank, int64_t first, int count) {
    hk_cl_coordinates coordinates = {.count = 3};
    for (int axis = 0; axis < rank; axis++)
        add_axis(&coordinates, axis < first ? 0 : axis < first + count ? 1 : 2, axis);
    return coordinates;
}

hk_cl_coordinates hk_cl_rows_and_columns(hk_order order, int rank, int split) {
    hk_cl_coordinates coordinates = {.count = 2};
    for (int i = 0; i < rank; i++) add_axis(&coordinates, i < split ? 0 : 1, order.axes[i]);
    return coordinates;
}

int hk_cl_row_width(const hk_cl_job *job, int64_t columns) {
    const hk_cl_hardware *hardware = job->target->hardware;
    if (hardware->family == HK_CL_CPU && columns >= hardware->vector_width) return hardware->vector_width;
    if (hardware->family == HK_CL_CPU && columns >= 8) return 8;
    return columns >= 4 ? 4 : 1;
}

void hk_cl_transfers(hk_cl_builder *builder, const husk_tensor *source, const hk_cl_coordinates *from,
                     const hk_cl_coordinates *to, int width) {
    if (source) {
        hk_cl_loader(builder, "get", source, from, 1);
        hk_cl_loader(builder, "get_vector", source, from, width);
    }
    hk_cl_epilogue(builder, "put", to, 1);
    hk_cl_epilogue(builder, "put_vector", to, width);
}

husk_status hk_cl_launch_spans(const hk_cl_job *job, hk_cl_builder *builder, hk_cl_spans spans) {
    int64_t span = spans.single ? 1 : job->target->hardware->family == HK_CL_CPU ? CPU_SPAN : spans.width;
    hk_cl_define_text(builder, "VALUE", hk_cl_register_type(job->node->dtype));
    hk_cl_define(builder, "WIDTH", spans.width);
    hk_cl_define(builder, "SPAN", span);
    hk_cl_open_size(builder, "COLUMNS", spans.columns);
    return hk_cl_launch_items(builder, spans.rows * hk_ceil_div(spans.columns.real, span),
                              8 + hk_min(span, spans.columns.real));
}

/* Below this, narrower vectors cost less than a tail of scalars. */
#define SHORT_ROW 128
#define SUBGROUP_COLUMNS 1024
/* Shorter ones would leave most of a sub-group idle. */
#define WORK_ITEM_COLUMNS 16

static void declare_rows(const hk_cl_job *job, hk_cl_builder *builder, int axis) {
    const husk_tensor *node = job->node;
    hk_cl_coordinates rows = hk_cl_rows_and_columns(hk_order_row_major(), node->shape.rank, axis);
    hk_size columns = hk_dim(node, axis);
    int width = hk_cl_row_width(job, columns.nominal);
    if (width == 16 && columns.nominal < SHORT_ROW && columns.grain % 16 == 8) width = 8;
    hk_cl_tracks_open_sizes(builder);
    hk_cl_define(builder, "WIDTH", width);
    hk_cl_open_size(builder, "COLUMNS", columns);
    hk_cl_promise_aligned(builder);
    hk_cl_transfers(builder, node->inputs[0], &rows, &rows, width);
    if (job->target->hardware->nvidia_sm > 0) hk_cl_epilogue_prefetch(builder, "request_result", &rows);
    if (node->input_count > 1) {
        hk_cl_loader(builder, "second", node->inputs[1], &rows, 1);
        hk_cl_loader(builder, "second_vector", node->inputs[1], &rows, width);
    }
}

husk_status hk_cl_launch_row_groups(const hk_cl_job *job, hk_cl_builder *builder, int axis,
                                    int64_t rows_per_group, int group_size) {
    int64_t count = hk_count(job->node) / job->node->shape.dims[axis];
    declare_rows(job, builder, axis);
    hk_cl_define(builder, "ROW_PER_ITEM", false);
    hk_cl_define(builder, "ROWS_PER_GROUP", rows_per_group);
    hk_cl_index(builder, "ROWS", count);
    return hk_cl_launch(builder, (hk_cl_grid){{hk_ceil_div(count, rows_per_group)}, {group_size}});
}

husk_status hk_cl_launch_rows(const hk_cl_job *job, hk_cl_builder *builder, int axis) {
    const hk_cl_hardware *hardware = job->target->hardware;
    hk_size columns = hk_dim(job->node, axis);
    if (hardware->family == HK_CL_GPU && columns.nominal > WORK_ITEM_COLUMNS) {
        bool is_long = columns.nominal > SUBGROUP_COLUMNS;
        return hk_cl_launch_row_groups(job, builder, axis, is_long ? 1 : 4,
                                       (int)hk_min(is_long ? 256 : 128, hk_cl_group_size(hardware)));
    }
    declare_rows(job, builder, axis);
    hk_cl_define(builder, "ROW_PER_ITEM", true);
    return hk_cl_launch_items(builder, hk_count(job->node) / columns.real, 32 + 16 * columns.real);
}

void hk_cl_writes_if_used(const hk_cl_job *job, hk_cl_builder *builder, const char *flag, const char *name,
                          const hk_op *op) {
    const husk_tensor *output = hk_cl_extra_output(job, op);
    hk_cl_define(builder, flag, output != NULL);
    if (output) hk_cl_writes(builder, name, output);
}
