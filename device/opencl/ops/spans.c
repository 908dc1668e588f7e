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
