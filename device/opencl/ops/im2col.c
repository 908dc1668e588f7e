#include "core/ops/im2col.h"

#include "device/opencl/codegen/window.h"
#include "kernels/ops/im2col.cl.h"

static husk_status emit(const hk_cl_job *job) {
    hk_im2col_geometry g = hk_im2col_geometry_of(job->node);
    bool sums = job->node->op == &hk_op_col2im;
    int64_t row = sums ? g.w : g.q, span = job->target->hardware->family == HK_CL_CPU ? row : 1;
    hk_cl_builder *builder = hk_cl_begin(job, job->node->op->name, kernel_ops_im2col);
    if (sums) hk_cl_define(builder, "COL2IM", 1);
    hk_cl_window(builder, &g.window, (int64_t[]){g.h, g.w}, (int64_t[]){g.p, g.q});
    hk_cl_size(builder, "SPAN", span);
    hk_cl_size(builder, "SPANS", row / span);
    hk_cl_reads(builder, "source", job->node->inputs[0]);
    hk_cl_writes(builder, "result", job->node);
    int64_t element_cost = sums ? hk_min(g.window.kernel[0] * g.window.kernel[1], 1024) : 1;
    return hk_cl_launch_items(builder, hk_count(job->node) / span, span * element_cost);
}

static const hk_cl_kernel kernels[] = {{.name = "im2col", .op = &hk_op_im2col, .emit = emit},
                                       {.name = "col2im", .op = &hk_op_col2im, .emit = emit},
                                       {0}};

const hk_cl_kernel_group hk_cl_im2col_group = {.kernels = kernels};
