#include "core/ops/pool.h"

#include "device/opencl/codegen/window.h"
#include "kernels/ops/pool.cl.h"

static bool spreads(const husk_tensor *node) {
    return node->op == &hk_op_unpool || node->op == &hk_op_avg_unpool;
}

static hk_cl_builder *begin(const hk_cl_job *job, const char *variant) {
    const hk_pool_attrs *attrs = job->node->attrs;
    const husk_tensor *pooled = spreads(job->node) ? job->node->inputs[0] : job->node;
    hk_cl_builder *builder = hk_cl_begin_pixels(job, kernel_ops_pool);
    hk_cl_define(builder, variant, 1);
    hk_cl_window(builder, &attrs->window, attrs->input_size, pooled->shape.dims + 2);
    return builder;
}

static husk_status launch(const hk_cl_job *job, hk_cl_builder *builder) {
    const hk_window *window = &((const hk_pool_attrs *)job->node->attrs)->window;
    int64_t taps = window->kernel[0] * window->kernel[1];
    if (spreads(job->node)) taps = hk_ceil_div(taps, window->stride[0] * window->stride[1]);
    return hk_cl_launch_pixels(job, builder, taps);
}

static void define_tap(hk_cl_builder *builder, const husk_tensor *taps) {
    hk_cl_define_text(builder, "TAP", taps->dtype == HUSK_U8 ? "uchar" : "int");
}

static husk_status emit_max_pool(const hk_cl_job *job) {
    hk_cl_builder *builder = begin(job, "MAX_POOL");
    if (hk_cl_extra_output(job, &hk_op_max_pool_tap)) {
        define_tap(builder, hk_cl_extra_output(job, &hk_op_max_pool_tap));
        hk_cl_writes(builder, "taps", hk_cl_extra_output(job, &hk_op_max_pool_tap));
    }
    return launch(job, builder);
}

static husk_status emit_tapped(const hk_cl_job *job) {
    hk_cl_builder *builder = begin(job, spreads(job->node) ? "UNPOOL" : "PICK");
    define_tap(builder, job->node->inputs[1]);
    hk_cl_reads(builder, "taps", job->node->inputs[1]);
    return launch(job, builder);
}

static husk_status emit_average(const hk_cl_job *job) {
    const hk_pool_attrs *attrs = job->node->attrs;
    int64_t first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = attrs->count_padding ? -attrs->window.pad_before[axis] : 0;
        end[axis] = attrs->input_size[axis] + (attrs->count_padding ? attrs->window.pad_after[axis] : 0);
    }
    hk_cl_builder *builder = begin(job, spreads(job->node) ? "AVG_UNPOOL" : "AVG_POOL");
    hk_cl_size_pair(builder, "FIRST", first);
    hk_cl_size_pair(builder, "END", end);
    return launch(job, builder);
}

static husk_status emit_sample_tap(const hk_cl_job *job) {
    hk_cl_builder *builder = begin(job, "SAMPLE_TAP");
    hk_cl_reads(builder, "uniforms", job->node->inputs[1]);
    return launch(job, builder);
}

#define POOL_KERNEL(op_, emit_)                                                                              \
    {                                                                                                        \
        .name = #op_, .op = &hk_op_##op_, .emit = (emit_),                                                   \
        .traits = {.inputs = {HK_CHANNELS_LAST, HK_CHANNELS_LAST},                                           \
                   .result = HK_CHANNELS_LAST,                                                               \
                   .extra_outputs = HK_CHANNELS_LAST,                                                        \
                   .epilogue = true},                                                                        \
    }

static const hk_cl_kernel kernels[] = {POOL_KERNEL(max_pool, emit_max_pool),
                                       POOL_KERNEL(pick, emit_tapped),
                                       POOL_KERNEL(unpool, emit_tapped),
                                       POOL_KERNEL(avg_pool, emit_average),
                                       POOL_KERNEL(avg_unpool, emit_average),
                                       POOL_KERNEL(sample_tap, emit_sample_tap),
                                       {0}};

const hk_cl_kernel_group hk_cl_pool_group = {.kernels = kernels};
