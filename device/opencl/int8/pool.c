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

static husk_status emit(const hk_cl_job *job) {
    const hk_pool_attrs *attrs = job->node->attrs;
    hk_cl_builder *builder = hk_cl_begin_pixels(job, kernel_int8_max_pool);
    hk_cl_window(builder, &attrs->window, attrs->input_size, job->node->shape.dims + 2);
    return hk_cl_launch_pixels(job, builder, attrs->window.kernel[0] * attrs->window.kernel[1]);
}

const hk_cl_kernel hk_cl_int8_pool_kernels[] = {
    {.name = "int8_max_pool",
     .op = &hk_cl_op_max_pool_codes,
     .traits = {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true},
     .emit = emit},
    {0},
};
