#include "core/ops/loss.h"

#include "device/opencl/ops/spans.h"
#include "kernels/ops/softmax_loss.cl.h"

#define MAX_GROUP_SIZE 256
#define CLASSES_PER_LANE 16
#define CPU_GROUP_LOGITS 4096

static husk_status emit(const hk_cl_job *job) {
    const hk_softmax_loss_attrs *attrs = job->node->attrs;
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *logits = job->node->inputs[0];
    int64_t rows = logits->shape.dims[0], classes = logits->shape.dims[1];
    int group_size = hardware->family == HK_CL_CPU ? 1 : MAX_GROUP_SIZE, lanes = 1;
    while (group_size > hardware->max_group_size) group_size /= 2;
    while (lanes < group_size && lanes * CLASSES_PER_LANE < classes) lanes *= 2;
    int64_t group_rows = attrs->part_rows;
    if (group_rows == 1)
        group_rows = group_size > 1 ? group_size / lanes : hk_ceil_div(CPU_GROUP_LOGITS, classes);

    hk_cl_builder *builder = hk_cl_begin(job, job->node->op->name, kernel_ops_softmax_loss);
    hk_cl_define(builder, "LANES", lanes);
    hk_cl_define(builder, "PER_ROW", attrs->part_rows == 1);
    hk_cl_index(builder, "ROWS", rows);
    hk_cl_size(builder, "CLASSES", classes);
    hk_cl_size(builder, "GROUP_ROWS", group_rows);
    hk_cl_float(builder, "scale", (float)attrs->scale);
    hk_cl_float(builder, "smoothing", (float)attrs->smoothing);
    hk_cl_reads(builder, "logits", logits);
    hk_cl_reads(builder, "labels", job->node->inputs[1]);
    hk_cl_writes_if_used(job, builder, "SLOPE", "slope", &hk_op_softmax_loss_slope);
    hk_cl_writes_if_used(job, builder, "CORRECT", "correct", &hk_op_softmax_loss_correct);
    hk_cl_faults(builder);
    hk_cl_epilogue(builder, "put", &(hk_cl_coordinates){1, {job->node->shape.rank}, {{0}}}, 1);
    return hk_cl_launch(builder, (hk_cl_grid){{hk_ceil_div(rows, group_rows)}, {group_size}});
}

static const hk_cl_kernel kernels[] = {
    {.name = "softmax_loss", .op = &hk_op_softmax_loss, .traits = {.epilogue = true}, .emit = emit}, {0}};

const hk_cl_kernel_group hk_cl_loss_group = {.kernels = kernels};
