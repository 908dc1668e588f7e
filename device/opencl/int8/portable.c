/* The integer convolutions of the gpu family, of which the direct ones run anywhere. */
#include "device/opencl/int8/int8.h"
#include "kernels/int8/direct.cl.h"
#include "kernels/int8/gpu_gemm.cl.h"

/* The filters of one work-item. */
#define QUAD 4
/* The GEMM's work-group covers a square of this side. */
#define GEMM_SIDE 64
#define GEMM_GROUP 256
/* A smaller result would leave most of that square empty. */
#define LEAST_GEMM_SIDE 16

static bool lay_out(hk_int8_problem *problem, int64_t rows, int64_t panel) {
    problem->width = problem->slot = 1;
    problem->rows = rows;
    problem->vectors = panel;
    return true;
}

bool hk_int8_plan_direct(const hk_cl_hardware *hardware, hk_int8_problem *problem) {
    (void)hardware;
    return lay_out(problem, 1, QUAD);
}

bool hk_int8_plan_depthwise(const hk_cl_hardware *hardware, hk_int8_problem *problem) {
    if (problem->inputs != 1 || problem->outputs != 1 || problem->groups % QUAD != 0) return false;
    problem->outputs = problem->groups;
    problem->groups = problem->is_depthwise = problem->joins_taps = 1;
    return hk_int8_plan_direct(hardware, problem);
}

bool hk_int8_plan_gpu_gemm(const hk_cl_hardware *hardware, hk_int8_problem *problem) {
    return hardware->max_group_size >= GEMM_GROUP && problem->outputs >= LEAST_GEMM_SIDE &&
           hk_int8_pixels(problem).nominal >= LEAST_GEMM_SIDE && lay_out(problem, GEMM_SIDE, GEMM_SIDE);
}

static hk_cl_builder *begin(const hk_cl_job *job, const char *source) {
    const hk_int8_problem *problem = job->node->attrs;
    int64_t width = problem->outputs % QUAD == 0 ? QUAD : 1;
    hk_cl_builder *builder = hk_int8_begin_conv(job, problem, source, width);
    hk_cl_define(builder, "WHOLE_QUADS", width == QUAD);
    hk_cl_define(builder, "WHOLE_WORDS", problem->inputs % QUAD == 0);
    return builder;
}

husk_status hk_int8_emit_direct(const hk_cl_job *job) {
    const hk_int8_problem *problem = job->node->attrs;
    int64_t items = hk_int8_pixels(problem).real * problem->groups * hk_int8_panels(problem);
    return hk_cl_launch_items(begin(job, kernel_int8_direct), items, hk_int8_steps(problem) * 8 * QUAD);
}

husk_status hk_int8_emit_gpu_gemm(const hk_cl_job *job) {
    const hk_int8_problem *problem = job->node->attrs;
    int64_t tiles =
        hk_ceil_div(hk_int8_pixels(problem).real, GEMM_SIDE) * problem->groups * hk_int8_panels(problem);
    return hk_cl_launch(begin(job, kernel_int8_gpu_gemm), (hk_cl_grid){{tiles}, {GEMM_GROUP}});
}
