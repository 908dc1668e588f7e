/* Operands are small integers, so every correct way of running a GEMM gives exactly the same result. The
 * reference device is too slow for all of a large one: it computes the last image, filter or row. */
#include "device/opencl/gemm/trial.h"

#include <math.h>
#include <stdlib.h>

#include "core/compiler/interpreter.h"
#include "core/ops/matmul.h"
#include "core/ops/pool.h"
#include "core/runtime/plan.h"
#include "husk/math.h"
#include "husk/shape.h"

#define RUNS 7

static husk_shape channels_last(int64_t n, int64_t c, int64_t h, int64_t w) {
    return HUSK_SHAPE(n, h, w, c);
}

/* An operand's shape in memory order. */
static husk_shape stored_shape(const hk_gemm_problem *p, int side) {
    const hk_conv_geometry *g = &p->conv;
    if (p->kind == HK_GEMM_MATMUL) {
        int64_t extent = side == 0 ? p->rows : p->columns;
        return p->operands[side].along_k ? HUSK_SHAPE(p->batches, extent, p->depth)
                                         : HUSK_SHAPE(p->batches, p->depth, extent);
    }
    if (side == 0 && p->kind != HK_GEMM_CONV) return channels_last(g->n, g->k, g->p, g->q);
    if (side == 0 || p->kind == HK_GEMM_WEIGHT_GRAD) return channels_last(g->n, g->c, g->h, g->w);
    return channels_last(g->k, g->c / g->groups, g->window.kernel[0], g->window.kernel[1]);
}

/* An input with the same numbers in any graph, viewed as the original op wants it. */
static husk_tensor *new_operand(husk_graph *graph, const hk_gemm_problem *p, int side) {
    husk_shape shape = stored_shape(p, side);
    size_t count = (size_t)husk_shape_count(shape), bytes = (size_t)p->operands[side].bytes;
    husk_dtype dtype = bytes == 2 ? hk_gemm_narrow_type(p) : HUSK_F32;
    void *data = hk_alloc(count, bytes);
    if (!data) return NULL;
    uint32_t state = (uint32_t)side;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525u + 1013904223u;
        hk_scalar value = {.f = (double)((state >> 16) % 7) - 3};
        hk_scalars_store((char *)data + i * bytes, &value, dtype, 1);
    }
    husk_tensor *input = husk_input(graph, side == 0 ? "a" : "b", dtype, shape);
    husk_status status = husk_write(input, data, count * bytes);
    free(data);
    if (status != HUSK_OK) return NULL;
    if (p->kind != HK_GEMM_MATMUL) return husk_permute(input, HUSK_AXES(0, 3, 1, 2));
    return p->operands[side].along_k == side ? husk_transpose(input, 1, 2) : input;
}

static husk_tensor *original_op(const hk_gemm_problem *p, int64_t groups, husk_tensor *a, husk_tensor *b) {
    hk_conv_attrs attrs = {.window = p->conv.window, .groups = groups};
    a = husk_cast(a, HUSK_F32);
    b = husk_cast(b, HUSK_F32);
    if (p->kind == HK_GEMM_MATMUL) return hk_node(&hk_op_matmul, NULL, a, b);
    if (p->kind == HK_GEMM_CONV) return hk_node(&hk_op_conv, &attrs, a, b);
    if (p->kind == HK_GEMM_WEIGHT_GRAD) return hk_node(&hk_op_conv_weight_grad, &attrs, b, a);
    attrs.input_size[0] = p->conv.h;
    attrs.input_size[1] = p->conv.w;
    return hk_node(&hk_op_conv_data_grad, &attrs, a, b);
}

static husk_tensor *pooled_if_asked(const hk_gemm_problem *p, husk_tensor *result) {
    hk_pool_attrs attrs = {.window = {.kernel = {2, 2}, .stride = {2, 2}, .dilation = {1, 1}}};
    return p->pooled ? hk_node(&hk_op_max_pool, &attrs, result) : result;
}

static husk_tensor *in_memory_order(const hk_gemm_problem *p, husk_tensor *result) {
    return p->kind == HK_GEMM_MATMUL ? result : husk_permute(result, HUSK_AXES(0, 2, 3, 1));
}

static husk_tensor *last(husk_tensor *x, int axis, int64_t count) {
    return husk_slice(x, axis, -count, INT64_MAX, 1);
}

static husk_tensor *end_of_result(husk_graph *graph, const hk_gemm_problem *p) {
    husk_tensor *a = new_operand(graph, p, 0), *b = new_operand(graph, p, 1);
    if (p->kind == HK_GEMM_MATMUL) return original_op(p, 1, last(last(a, 0, 1), 1, 1), last(b, 0, 1));
    if (p->kind == HK_GEMM_WEIGHT_GRAD)
        return original_op(p, 1, last(a, 1, 1), last(b, 1, p->conv.c / p->conv.groups));
    return pooled_if_asked(p, original_op(p, p->conv.groups, last(a, 0, 1), b));
}

static husk_status read_new(husk_tensor *tensor, float **values) {
    if (!tensor) return hk_failure();
    if (!*values) *values = hk_alloc((size_t)hk_count(tensor), sizeof(float));
    return *values ? husk_read(tensor, *values, (size_t)hk_count(tensor) * sizeof(float)) : HUSK_ERR_MEMORY;
}

static husk_status interpret_sample(husk_tensor *sample, hk_cl_trial *trial) {
    if (!sample) return hk_failure();
    hk_program program;
    HK_TRY(hk_program_lower(sample->graph,
                            &(hk_request){.outputs = &(hk_output){.tensor = sample}, .output_count = 1},
                            &program));
    trial->sample_count = hk_count(sample);
    trial->sample = hk_alloc((size_t)trial->sample_count, sizeof(float));
    hk_scalar *scalars = hk_alloc((size_t)trial->sample_count, sizeof *scalars);
    husk_status status =
        trial->sample && scalars ? hk_interpret(program.outputs[0].tensor, scalars) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) hk_scalars_store(trial->sample, scalars, HUSK_F32, trial->sample_count);
    free(scalars);
    hk_program_free(&program);
    return status;
}

husk_status hk_cl_trial_begin(husk_device *device, const hk_gemm_problem *problem, hk_cl_trial *trial) {
    *trial = (hk_cl_trial){.problem = *problem};
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.no_fusion = true});
    husk_status status =
        graph ? interpret_sample(in_memory_order(problem, end_of_result(graph, problem)), trial)
              : hk_failure();
    husk_graph_free(graph);
    HK_TRY(status);

    trial->graph =
        husk_graph_new(device, &(husk_graph_opts){.precision = (husk_precision)problem->precision});
    if (!trial->graph) return hk_failure();
    for (int side = 0; side < 2; side++) trial->operands[side] = new_operand(trial->graph, problem, side);
    trial->plain = pooled_if_asked(
        problem, original_op(problem, problem->conv.groups, trial->operands[0], trial->operands[1]));
    return trial->plain ? HUSK_OK : hk_failure();
}

static bool equal(const float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (a[i] != b[i]) return false;
    return true;
}

husk_status hk_cl_trial_check(hk_cl_trial *trial, husk_tensor *result, bool inexact) {
    result = in_memory_order(&trial->problem, result);
    HK_TRY(read_new(result, &trial->result));
    int64_t count = hk_count(result);
    for (int64_t i = 0; i < count && inexact; i++) trial->result[i] = rintf(trial->result[i]);
    if (!equal(trial->result + count - trial->sample_count, trial->sample, trial->sample_count) ||
        (trial->accepted && !equal(trial->result, trial->accepted, count)))
        return hk_fail(HUSK_ERR_DEVICE, "its result differs from the reference");
    if (!trial->accepted) {
        trial->accepted = trial->result;
        trial->result = NULL;
    }
    return HUSK_OK;
}

husk_status hk_cl_trial_time(const hk_cl_trial *trial, husk_tensor *result, int64_t launch, double *time) {
    hk_output output = {.tensor = in_memory_order(&trial->problem, result)};
    if (!output.tensor) return hk_failure();
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(trial->graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    int count = hk_plan_launch_count(plan);
    hk_launch_profile *launches = hk_alloc((size_t)count, sizeof *launches);
    husk_status status = launches ? HUSK_OK : HUSK_ERR_MEMORY;
    *time = INFINITY;
    for (int run = 0; run < RUNS && status == HUSK_OK; run++) {
        status = hk_plan_profile(plan, NULL, launches);
        double seconds = 0;
        for (int i = 0; i < count; i++)
            seconds += launch == i || launch == HK_ALL_LAUNCHES ? launches[i].seconds : 0;
        *time = fmin(*time, seconds * 1e6);
    }
    free(launches);
    return status;
}

void hk_cl_trial_free(hk_cl_trial *trial) {
    husk_graph_free(trial->graph);
    free(trial->sample);
    free(trial->accepted);
    free(trial->result);
    *trial = (hk_cl_trial){0};
}
