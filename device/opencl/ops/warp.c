#include "core/ops/warp.h"

#include "device/opencl/codegen/kernel.h"
#include "kernels/ops/warp.cl.h"

#define CPU_RUN 32 /* pixels that share the work of finding their line */

static husk_status emit_warp(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *pictures = node->inputs[0], *maps = node->inputs[1];
    const hk_warp_attrs *attrs = node->attrs;
    hk_cl_builder *builder = hk_cl_begin(job, "warp", kernel_ops_warp);
    hk_cl_reads(builder, "pictures", pictures);
    hk_cl_reads(builder, "maps", maps);
    hk_cl_index(builder, "samples", node->shape.dims[0]);
    hk_cl_size(builder, "channels", node->shape.dims[1]);
    hk_cl_size(builder, "height", attrs->height);
    hk_cl_size(builder, "width", attrs->width);
    hk_cl_size(builder, "from_height", pictures->shape.dims[2]);
    hk_cl_size(builder, "from_width", pictures->shape.dims[3]);
    hk_cl_size(builder, "map_columns", maps->shape.dims[1]);
    hk_cl_float(builder, "fill", (float)attrs->fill);
    hk_cl_define(builder, "NEAREST", attrs->nearest != 0);
    hk_cl_epilogue(builder, "epilogue", &(hk_cl_coordinates){3, {1, 2, 1}, {{0}, {2, 3}, {1}}}, 1);
    int64_t run = job->target->hardware->family == HK_CL_CPU ? CPU_RUN : 1;
    hk_cl_define(builder, "RUN", run);
    return hk_cl_launch_items(builder, node->shape.dims[0] * attrs->height * hk_ceil_div(attrs->width, run),
                              run * (20 + 16 * node->shape.dims[1]));
}

static const hk_cl_kernel kernels[] = {
    {.name = "warp", .op = &hk_op_warp, .traits = {.epilogue = true}, .emit = emit_warp}, {.name = NULL}};

const hk_cl_kernel_group hk_cl_warp_group = {.kernels = kernels};
