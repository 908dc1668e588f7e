#include "core/ops/suppress.h"

#include "device/opencl/codegen/builder.h"
#include "kernels/ops/suppress.cl.h"

static husk_status emit(const hk_cl_job *job) {
    static const char *const names[] = {"boxes", "scores", "classes", "iou_threshold", "score_threshold"};
    const husk_tensor *node = job->node, *scores = node->inputs[HK_SUPPRESS_SCORES];
    hk_cl_builder *builder = hk_cl_begin(job, "non_max_suppression", kernel_ops_suppress);
    for (int i = 0; i < HK_COUNT(names); i++) hk_cl_reads(builder, names[i], node->inputs[i]);
    hk_cl_writes(builder, "kept", node);
    hk_cl_uses(builder, "candidates", hk_cl_scratch_new(job, HUSK_I32, hk_count(scores)));
    hk_cl_define(builder, "HAS_CLASSES", node->inputs[HK_SUPPRESS_CLASSES]->shape.rank > 0);
    hk_cl_long(builder, "LISTS", node->shape.dims[1]);
    hk_cl_long(builder, "BOXES", scores->shape.dims[2]);
    hk_cl_long(builder, "CAPACITY", node->shape.dims[2]);
    const hk_cl_hardware *hardware = job->target->hardware;
    int group_size = hardware->family == HK_CL_CPU ? 1 : hk_cl_group_size(hardware);
    return hk_cl_launch(builder, (hk_cl_grid){{hk_shape_product(node->shape, 0, 2)}, {group_size}});
}

static const hk_cl_kernel kernels[] = {{.name = "non_max_suppression", .op = &hk_op_suppress, .emit = emit},
                                       {0}};

const hk_cl_kernel_group hk_cl_suppress_group = {.kernels = kernels};
