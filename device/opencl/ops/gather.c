/* Kernels that select by index, and the sum that is their gradient. */
#include "core/ops/gather.h"

#include "core/ops/axes.h"
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/ops/spans.h"
#include "kernels/ops/gather.cl.h"
#include "kernels/ops/one_hot.cl.h"
#include "kernels/ops/segment_sum.cl.h"

static const hk_gather_attrs *attrs_of(const hk_cl_job *job) {
    return job->node->attrs;
}

/* Indices that serve every lane have only the middle coordinate. */
static void load_indices(const hk_cl_job *job, hk_cl_builder *builder, const char *name, int input,
                         bool shared) {
    const husk_tensor *indices = job->node->inputs[input];
    int rank = indices->shape.rank;
    hk_cl_coordinates coordinates = shared ? hk_cl_coordinates_around(rank, 0, rank)
                                           : hk_cl_coordinates_around(rank, attrs_of(job)->axis, 1);
    hk_cl_loader(builder, name, indices, &coordinates, 1);
}

static husk_status launch_lanes(const hk_cl_job *job, hk_cl_builder *builder, int result_axes, bool shared) {
    const husk_tensor *x = job->node->inputs[0];
    int64_t axis = attrs_of(job)->axis;
    hk_size inner = hk_dims(x, (int)axis + 1, x->shape.rank);
    hk_cl_spans spans = {hk_count(job->node) / inner.real, inner,
                         shared ? hk_cl_row_width(job, inner.nominal) : 1, !shared};
    hk_cl_coordinates from = hk_cl_coordinates_around(x->shape.rank, axis, 1);
    hk_cl_coordinates to = hk_cl_coordinates_around(job->node->shape.rank, axis, result_axes);
    hk_cl_promise_aligned(builder);
    hk_cl_transfers(builder, x, &from, &to, spans.width);
    load_indices(job, builder, "load_index", 1, shared);
    return hk_cl_launch_spans(job, builder, spans);
}

/* How many picks ahead to prefetch, or 0. A row of several pages is long enough for the hardware to follow.
 */
static int picks_ahead(const hk_cl_job *job) {
    const husk_tensor *x = job->node->inputs[0];
    int64_t row_bytes = hk_lanes_of(x->shape, attrs_of(job)->axis).inner * (int64_t)husk_dtype_size(x->dtype);
    if (job->target->hardware->family != HK_CL_CPU || job->node->op != &hk_op_gather || row_bytes < 64 ||
        row_bytes > 8192 || !hk_layout_is_dense(hk_cl_layout(job, x), x->shape, hk_order_row_major()))
        return 0;
    return row_bytes < 1024 ? 8 : 2;
}

static husk_status emit_gather(const hk_cl_job *job) {
    const husk_tensor *x = job->node->inputs[0], *indices = job->node->inputs[1];
    int64_t axis = attrs_of(job)->axis;
    bool shared = job->node->op == &hk_op_gather;
    hk_cl_builder *builder = hk_cl_begin(job, job->node->op->name, kernel_ops_gather);
    hk_cl_tracks_open_sizes(builder);
    hk_cl_faults(builder);
    hk_cl_stream_results(builder);
    hk_cl_define(builder, "AHEAD", picks_ahead(job));
    if (picks_ahead(job) > 0) hk_cl_reads(builder, "table", x);
    hk_cl_define(builder, "FROM_END", attrs_of(job)->from_end != 0);
    hk_cl_index(builder, "LENGTH", x->shape.dims[axis]);
    hk_cl_open_size(builder, "PICKS",
                    shared ? hk_dims(indices, 0, indices->shape.rank) : hk_dim(indices, (int)axis));
    hk_cl_cost(builder, 0, 2.0 * (double)hk_count(job->node) * (double)husk_dtype_size(x->dtype));
    return launch_lanes(job, builder, shared ? indices->shape.rank : 1, shared);
}

static husk_status emit_segment_sum(const hk_cl_job *job) {
    bool shared = job->node->inputs[1]->shape.rank == 1;
    hk_cl_builder *builder = hk_cl_begin(job, "segment_sum", kernel_ops_segment_sum);
    hk_cl_index(builder, "LENGTH", attrs_of(job)->size);
    hk_cl_index(builder, "PICKS", job->node->inputs[0]->shape.dims[attrs_of(job)->axis]);
    load_indices(job, builder, "load_position", 2, shared);
    return launch_lanes(job, builder, 1, shared);
}

static husk_status emit_one_hot(const hk_cl_job *job) {
    const husk_tensor *indices = job->node->inputs[0];
    int rank = indices->shape.rank;
    int64_t classes = attrs_of(job)->size;
    hk_cl_spans spans = {
        .rows = hk_count(indices), .columns = hk_fixed_size(classes), .width = hk_cl_row_width(job, classes)};
    hk_cl_coordinates rows = hk_cl_rows_and_columns(hk_order_row_major(), rank + 1, rank), flat = rows;
    flat.count = 1;

    hk_cl_builder *builder = hk_cl_begin(job, "one_hot", kernel_ops_one_hot);
    hk_cl_faults(builder);
    hk_cl_loader(builder, "load_index", indices, &flat, 1);
    hk_cl_promise_aligned(builder);
    hk_cl_transfers(builder, NULL, NULL, &rows, spans.width);
    return hk_cl_launch_spans(job, builder, spans);
}

#define ANY_INPUT_LAYOUT                                                                                     \
    { .inputs = {HK_STRIDED, HK_STRIDED, HK_STRIDED}, .epilogue = true }

static const hk_cl_kernel kernels[] = {
    {.name = "gather", .op = &hk_op_gather, .traits = ANY_INPUT_LAYOUT, .emit = emit_gather},
    {.name = "take_along", .op = &hk_op_take_along, .traits = ANY_INPUT_LAYOUT, .emit = emit_gather},
    {.name = "segment_sum", .op = &hk_op_segment_sum, .traits = ANY_INPUT_LAYOUT, .emit = emit_segment_sum},
    {.name = "one_hot", .op = &hk_op_one_hot, .traits = ANY_INPUT_LAYOUT, .emit = emit_one_hot},
    {0},
};

const hk_cl_kernel_group hk_cl_gather_group = {.kernels = kernels};
