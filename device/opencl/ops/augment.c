#include "core/ops/augment.h"

#include "device/opencl/codegen/kernel.h"
#include "kernels/ops/draw_augmentation.cl.h"
#include "kernels/ops/move_boxes.cl.h"

static void declare_sizes(hk_cl_builder *builder, const hk_view_sizes *sizes) {
    hk_cl_float(builder, "width", (float)sizes->width);
    hk_cl_float(builder, "height", (float)sizes->height);
    hk_cl_float(builder, "from_width", (float)sizes->from_width);
    hk_cl_float(builder, "from_height", (float)sizes->from_height);
}

static husk_status emit_draws(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    const hk_draw_attrs *attrs = node->attrs;
    const hk_augment *how = &attrs->how;
    const struct {
        const char *name;
        double value;
    } amounts[] = {{"flip", how->flip},           {"vflip", how->vflip},   {"erase", how->erase},
                   {"mixup", how->mixup},         {"mosaic", how->mosaic}, {"crop", how->crop},
                   {"most_degrees", how->rotate}, {"zoom", how->zoom},     {"shift", how->shift},
                   {"colour", how->colour},       {"white", attrs->white}, {"most_stretch", HK_MOST_STRETCH}};
    hk_cl_builder *builder = hk_cl_begin(job, "draw_augmentation", kernel_ops_draw_augmentation);
    for (int i = 0; i < HK_COUNT(amounts); i++)
        hk_cl_float(builder, amounts[i].name, (float)amounts[i].value);
    declare_sizes(builder, &attrs->sizes);
    hk_cl_define(builder, "IS_SOUND", attrs->is_sound != 0);
    hk_cl_define(builder, "UNIFORMS", HK_DRAW_UNIFORMS);
    hk_cl_define(builder, "HAS_EXTENTS", node->input_count > 1);
    if (node->input_count > 1) hk_cl_reads(builder, "extents", node->inputs[1]);
    hk_cl_writes(builder, "result", node);
    hk_cl_promise_aligned(builder);
    hk_cl_loader(builder, "uniforms", node->inputs[0], &(hk_cl_coordinates){2, {1, 1}, {{0}, {1}}}, 4);
    return hk_cl_launch_items(builder, node->shape.dims[0], 1000);
}

static husk_status emit_moved_boxes(const hk_cl_job *job) {
    const husk_tensor *node = job->node, *boxes = node->inputs[0];
    const hk_move_boxes_attrs *attrs = node->attrs;
    hk_cl_builder *builder = hk_cl_begin(job, "move_boxes", kernel_ops_move_boxes);
    hk_cl_reads(builder, "boxes", boxes);
    hk_cl_reads(builder, "maps", node->inputs[1]);
    hk_cl_writes(builder, "result", node);
    hk_cl_define(builder, "MAP_COLUMNS", HK_DRAW_COLUMNS);
    hk_cl_index(builder, "samples", boxes->shape.dims[0]);
    hk_cl_index(builder, "count", boxes->shape.dims[1]);
    hk_cl_index(builder, "pictures", attrs->pictures);
    declare_sizes(builder, &attrs->sizes);
    hk_cl_float(builder, "least_visible", HK_LEAST_VISIBLE);
    hk_cl_float(builder, "smallest", HK_SMALLEST_BOX);
    return hk_cl_launch_items(builder, hk_count(node) / HK_BOX_COLUMNS, 60);
}

static const hk_cl_kernel kernels[] = {
    {.name = "draw_augmentation",
     .op = &hk_op_draw_augmentation,
     .traits = {.inputs = {HK_LOADED}},
     .emit = emit_draws},
    {.name = "move_boxes", .op = &hk_op_move_boxes, .emit = emit_moved_boxes},
    {.name = NULL}};

const hk_cl_kernel_group hk_cl_augment_group = {.kernels = kernels};
