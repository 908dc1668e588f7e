/* The gradient of max pooling with a small stride, a block of pixels at a time. */
#include "core/ops/pool.h"
#include "device/opencl/codegen/window.h"
#include "device/opencl/gpu/groups.h"
#include "kernels/gpu/unpool.cl.h"

/* The kernel holds a block in registers, and unrolls its loops over the windows. */
#define LARGEST_STRIDE 3
#define LONGEST_REACH 2

static bool accepts(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    const hk_window *window = &((const hk_pool_attrs *)node->attrs)->window;
    bool overlaps = false;
    for (int axis = 0; axis < 2; axis++) {
        if (window->dilation[axis] != 1 || window->stride[axis] > LARGEST_STRIDE ||
            window->kernel[axis] > LONGEST_REACH * window->stride[axis] || window->pad_before[axis] < 0)
            return false;
        overlaps |= window->kernel[axis] > window->stride[axis];
    }
    traits->prologue[0] = traits->loads_once = !overlaps;
    return hk_count(node->inputs[0]) > 0;
}

static husk_status emit(const hk_cl_job *job) {
    const hk_window *window = &((const hk_pool_attrs *)job->node->attrs)->window;
    const husk_tensor *pooled = job->node->inputs[0], *taps = job->node->inputs[1];
    const int64_t *dims = job->node->shape.dims;
    int lanes = hk_cl_pixel_lanes(job);
    int64_t blocks[2];
    for (int axis = 0; axis < 2; axis++)
        blocks[axis] = hk_ceil_div(window->pad_before[axis] + dims[2 + axis], window->stride[axis]);

    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_gpu_unpool);
    hk_cl_define(builder, "LANES", lanes);
    hk_cl_define_text(builder, "TAP", taps->dtype == HUSK_U8 ? "uchar" : "int");
    hk_cl_define(builder, "KERNEL_H", window->kernel[0]);
    hk_cl_define(builder, "KERNEL_W", window->kernel[1]);
    hk_cl_define(builder, "STRIDE_H", window->stride[0]);
    hk_cl_define(builder, "STRIDE_W", window->stride[1]);
    hk_cl_size_pair(builder, "PAD", window->pad_before);
    hk_cl_size_pair(builder, "INPUT", dims + 2);
    hk_cl_size_pair(builder, "OUTPUT", pooled->shape.dims + 2);
    hk_cl_size_pair(builder, "BLOCKS", blocks);
    hk_cl_size(builder, "VECTORS", dims[1] / lanes);
    hk_cl_reads(builder, "taps", taps);
    hk_cl_promise_aligned(builder);
    hk_cl_loader(builder, "load", pooled, &hk_cl_image_pixel_channel, lanes);
    hk_cl_epilogue(builder, "finish", &hk_cl_image_pixel_channel, lanes);
    return hk_cl_launch_items(builder, dims[0] * blocks[0] * blocks[1] * (dims[1] / lanes),
                              lanes * window->stride[0] * window->stride[1]);
}

static const hk_cl_kernel kernels[] = {
    {.name = "gpu_unpool",
     .op = &hk_op_unpool,
     .family = HK_CL_GPU,
     .tuned = true,
     .accepts = accepts,
     .emit = emit,
     .traits = {.inputs = {HK_LOADED, HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true}},
    {0}};

const hk_cl_kernel_group hk_gpu_unpool_group = {.kernels = kernels};
