/* The kernels that the rewrite in codes.c needs beside convolutions. */
#include "core/ops/pool.h"

#include "device/opencl/codegen/window.h"
#include "device/opencl/int8/int8.h"
#include "kernels/int8/max_pool.cl.h"
#include "kernels/int8/quantize_weights.cl.h"

const hk_op hk_cl_op_max_pool_codes = {.name = "int8_max_pool",
                                       .op_class = HK_KERNEL,
                                       .input_count = 1,
                                       .attr_bytes = sizeof(hk_pool_attrs),
                                       .given_type = true};

const hk_op hk_cl_op_quantize_weights = {.name = "int8_quantize_weights",
                                         .op_class = HK_KERNEL,
                                         .input_count = 3,
                                         .attr_bytes = sizeof(hk_code_attrs),
                                         .given_type = true,
                                         .packs = true};

#define MOST_LANES 16
#define LINE_CODES 64

static husk_status emit_max_pool(const hk_cl_job *job) {
    static const hk_cl_coordinates pixel_and_channel = {2, {3, 1}, {{0, 2, 3}, {1}}};
    const hk_pool_attrs *attrs = job->node->attrs;
    const int64_t *dims = job->node->shape.dims;
    bool cpu = job->target->hardware->family == HK_CL_CPU;
    int64_t lanes = MOST_LANES, taps = hk_min(attrs->window.kernel[0] * attrs->window.kernel[1], 1024);
    while (cpu ? lanes > dims[1] : dims[1] % lanes != 0) lanes /= 2;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_int8_max_pool);
    hk_cl_ask_to_join(builder);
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

static husk_status emit_quantize_weights(const hk_cl_job *job) {
    static const char *const loaders[] = {"load_weight", "load_scale", "load_zero"};
    const husk_tensor *node = job->node;
    bool has_axis = node->inputs[1]->shape.rank + node->inputs[2]->shape.rank > 0;
    int axis = has_axis ? (int)((const hk_code_attrs *)node->attrs)->axis : 0;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_int8_quantize_weights);
    hk_cl_specialize(builder, false);
    hk_cl_define(builder, "LOWEST", node->dtype == HUSK_I8 ? INT8_MIN : 0);
    hk_cl_size(builder, "POSITIONS", node->shape.dims[axis]);
    hk_cl_size(builder, "INNER", hk_shape_product(node->shape, axis + 1, node->shape.rank));
    for (int i = 0; i < HK_COUNT(loaders); i++) {
        hk_cl_coordinates flat = {1, {node->inputs[i]->shape.rank}, {{0}}};
        for (int j = 0; j < flat.lengths[0]; j++) flat.axes[0][j] = j;
        hk_cl_loader(builder, loaders[i], node->inputs[i], &flat, 1);
    }
    hk_cl_writes(builder, "codes", node);
    return hk_cl_launch_items(builder, hk_count(node), 30);
}

const hk_cl_kernel hk_cl_int8_code_kernels[] = {
    {.name = "int8_max_pool",
     .op = &hk_cl_op_max_pool_codes,
     .traits = {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true},
     .emit = emit_max_pool},
    {.name = "int8_quantize_weights",
     .op = &hk_cl_op_quantize_weights,
     .traits = {.inputs = {HK_LOADED, HK_LOADED, HK_LOADED}},
     .emit = emit_quantize_weights},
    {0},
};
