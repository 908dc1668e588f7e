#include "core/ops/batch.h"
#include "device/opencl/codegen/kernel.h"
#include "kernels/ops/batch.cl.h"

static husk_status emit_batch(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *targets = hk_cl_extra_output(job, &hk_op_batch_targets);
    husk_shape shape = node->shape;
    int64_t pick_columns = node->inputs[1]->shape.dims[1];

    hk_cl_builder *builder = hk_cl_begin(job, "batch", kernel_ops_batch);
    hk_cl_run_args(builder);
    hk_cl_reads(builder, "samples", node->inputs[0]);
    hk_cl_reads(builder, "picks", node->inputs[1]);
    hk_cl_size(builder, "sample_size", hk_shape_product(shape, 1, shape.rank));
    hk_cl_define(builder, "PICK_COLUMNS", pick_columns);
    if (pick_columns == HK_PICK_COLUMNS) {
        const hk_batch_attrs *attrs = node->attrs;
        hk_batch_pictures pictures = hk_pictures_of(shape, *attrs);
        hk_cl_size(builder, "height", pictures.height);
        hk_cl_size(builder, "width", pictures.width);
        hk_cl_define(builder, "PIXEL_SIZE", pictures.pixel_size);
        hk_cl_define(builder, "REFLECTS", attrs->reflects);
    }
    hk_cl_define(builder, "HAS_TARGETS", targets != NULL);
    if (targets) {
        hk_cl_reads(builder, "targets", node->inputs[2]);
        hk_cl_writes(builder, "batch_targets", targets);
        hk_cl_size(builder, "target_size", hk_shape_product(targets->shape, 1, targets->shape.rank));
    }

    hk_cl_coordinates row_and_element = {2, {1, shape.rank - 1}, {{0}}};
    for (int axis = 1; axis < shape.rank; axis++) row_and_element.axes[1][axis - 1] = axis;
    hk_cl_epilogue(builder, "epilogue", &row_and_element, 1);
    hk_cl_cost(builder, 0,
               (double)hk_count(node) * (sizeof(float) + husk_dtype_size(node->inputs[0]->dtype)));
    return hk_cl_launch_items(builder, hk_count(node), 16);
}

static const hk_cl_kernel kernels[] = {
    {.name = "batch", .op = &hk_op_batch, .traits = {.epilogue = true}, .emit = emit_batch}, {.name = NULL}};

const hk_cl_kernel_group hk_cl_batch_group = {.kernels = kernels};
