/* The host's side of kernels/codegen/pixels.cl and window.cl. */
#include <stdio.h>

#include "device/opencl/codegen/window.h"

#define GPU_LANES 4

const hk_cl_coordinates hk_cl_image_pixel_channel = {3, {1, 2, 1}, {{0}, {2, 3}, {1}}};

int hk_cl_pixel_lanes(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t channels = job->node->shape.dims[1];
    bool cpu = hardware->family == HK_CL_CPU;
    int lanes = cpu ? hardware->vector_width : GPU_LANES;
    while (lanes > 1 && (cpu ? lanes > channels : channels % lanes != 0)) lanes /= 2;
    return lanes;
}

hk_cl_builder *hk_cl_begin_pixels(const hk_cl_job *job, const char *source) {
    const int64_t *dims = job->node->shape.dims;
    int lanes = hk_cl_pixel_lanes(job);
    hk_cl_builder *builder = hk_cl_begin(job, job->node->op->name, source);
    hk_cl_define(builder, "LANES", lanes);
    /* A CPU loops over the channels, and a GPU divides by them. */
    if (job->target->hardware->family == HK_CL_CPU) {
        hk_cl_take_any_strides(builder);
        hk_cl_index(builder, "CHANNELS", dims[1]);
    } else {
        hk_cl_size(builder, "CHANNELS", dims[1]);
        hk_cl_size(builder, "VECTORS", hk_ceil_div(dims[1], lanes));
    }
    hk_cl_size(builder, "ROWS", dims[2]);
    hk_cl_size(builder, "COLUMNS", dims[3]);
    hk_cl_reads(builder, "source", job->node->inputs[0]);
    hk_cl_promise_aligned(builder);
    hk_cl_epilogue(builder, "finish", &hk_cl_image_pixel_channel, lanes);
    return builder;
}

husk_status hk_cl_launch_pixels(const hk_cl_job *job, hk_cl_builder *builder, int64_t taps) {
    const int64_t *dims = job->node->shape.dims;
    int lanes = hk_cl_pixel_lanes(job);
    int64_t lines = dims[0] * dims[2], line_vectors = dims[3] * hk_ceil_div(dims[1], lanes);
    int64_t vector_cost = lanes * hk_min(taps, 1024);
    if (job->target->hardware->family == HK_CL_CPU)
        return hk_cl_launch_items(builder, lines, line_vectors * vector_cost);
    return hk_cl_launch_items(builder, lines * line_vectors, vector_cost);
}
