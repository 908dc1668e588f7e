/* Max pooling of codes. */
#include "core/ops/pool.h"

#include "device/opencl/codegen/window.h"
#include "device/opencl/int8/int8.h"
#include "kernels/int8/max_pool.cl.h"

const hk_op hk_cl_op_max_pool_codes = {.name = "int8_max_pool",
                                       .op_class = HK_KERNEL,
                                       .input_count = 1,
                                       .attr_bytes = sizeof(hk_pool_attrs),
                                       .given_type = true};

#define MOST_LANES 16
#define LINE_CODES 64

static husk_status emit(const hk_cl_job *job) {
    static const hk_cl_coordinates pixel_and_channel = {2, {3, 1}, {{0, 2, 3}, {1}}};
    const hk_pool_attrs *attrs = job->node->attrs;
    const int64_t *dims = job->node->shape.dims;
    bool cpu = job->target->hardware->family == HK_CL_CPU;
    int64_t lanes = MOST_LANES, taps = hk_min(attrs->window.kernel[0] * attrs->window.kernel[1], 1024);
    while (cpu ? lanes > dims[1] : dims[1] % lanes != 0) lanes /= 2;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_int8_max_pool);
    hk_cl_define(builder, "LANES", lanes);
    hk_cl_define(builder, "VECTORS", cpu && dims[1] % LINE_CODES == 0 ? LINE_CODES / lanes : 1);
    hk_cl_size(builder, "CHANNELS", dims[1]);
    hk_cl_window(builder, &attrs->window, attrs->input_size, dims + 2);
    hk_cl_reads(builder, "x", job->node->inputs[0]);
    hk_cl_promise_aligned(builder);
    hk_cl_epilogue(builder, "epilogue", &pixel_and_channel, (int)lanes);
    int64_t lines = dims[0] * dims[2], line_vectors = dims[3] * hk_ceil_div(dims[1], lanes);
    return cpu ? hk_cl_launch_items(builder, lines, line_vectors * taps)
               : hk_cl_launch_items(builder, lines * line_vectors, lanes * taps);
}

const hk_cl_kernel hk_cl_int8_pool_kernels[] = {
    {.name = "int8_max_pool",
     .op = &hk_cl_op_max_pool_codes,
     .traits = {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true},
     .emit = emit},
    {0},
};
