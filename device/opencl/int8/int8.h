/* Quantized models on a device. docs/int8.md gives the overview. */
#ifndef HK_CL_INT8_H
#define HK_CL_INT8_H

#include "core/ops/integer_conv.h"
#include "device/opencl/codegen/kernel.h"

/* The first turns float ops between dequantizing and quantizing into ops on codes, hk_op_int8_conv among
 * them. The second has the kernels for those convolutions that no family has taken in between. */
extern const hk_cl_kernel_group hk_cl_int8_codes_group, hk_cl_int8_conv_group;

/* The max pooling of u8 codes, with hk_pool_attrs; and hk_op_quantize_linear as a kernel whose result is
 * kept. */
extern const hk_op hk_cl_op_max_pool_codes, hk_cl_op_quantize_weights;
extern const hk_cl_kernel hk_cl_int8_code_kernels[];

/* A convolution with the layout of its packed weights, which kernels/int8/problem.cl describes. */
typedef struct hk_int8_problem {
    hk_conv_geometry conv;
    hk_size images, in[2], out[2];
    int64_t zero;
    int64_t groups, inputs, outputs; /* a depthwise convolution has one group, of filters with one input */
    int64_t is_depthwise, joins_taps;
    int64_t width, slot;   /* the lanes of a vector, and the filters in them */
    int64_t rows, vectors; /* of a tile, whose vectors make up a panel */
} hk_int8_problem;

/* The words of four weights that make up one run of a filter, and all of it. */
int64_t hk_int8_run_steps(const hk_int8_problem *problem);
int64_t hk_int8_steps(const hk_int8_problem *problem);

static inline int64_t hk_int8_panels(const hk_int8_problem *problem) {
    return hk_ceil_div(problem->outputs, problem->vectors * problem->slot);
}

static inline hk_size hk_int8_pixels(const hk_int8_problem *problem) {
    return hk_size_times(problem->images, hk_size_times(problem->out[0], problem->out[1]));
}

/* Begins a convolution's kernel, with what kernels/int8/problem.cl lists, `x`, `weights`, and
 * epilogue(pixel, filter) for `width` results. */
hk_cl_builder *hk_int8_begin_conv(const hk_cl_job *job, const hk_int8_problem *problem, const char *source,
                                  int64_t width);

/* Each `plan` says whether its kernel takes the problem, and then fills in the layout. */
bool hk_int8_plan_cpu_conv(const hk_cl_hardware *hardware, hk_int8_problem *problem);
bool hk_int8_plan_cpu_depthwise(const hk_cl_hardware *hardware, hk_int8_problem *problem);
bool hk_int8_plan_gpu_gemm(const hk_cl_hardware *hardware, hk_int8_problem *problem);
bool hk_int8_plan_depthwise(const hk_cl_hardware *hardware, hk_int8_problem *problem);
bool hk_int8_plan_direct(const hk_cl_hardware *hardware, hk_int8_problem *problem);

/* Whether the CPU's kernel reads its input as three planes, and not channels-last. */
bool hk_int8_reads_planes(const hk_int8_problem *problem);

husk_status hk_int8_emit_cpu_conv(const hk_cl_job *job);
husk_status hk_int8_emit_cpu_depthwise(const hk_cl_job *job);
husk_status hk_int8_emit_gpu_gemm(const hk_cl_job *job);
husk_status hk_int8_emit_direct(const hk_cl_job *job);

#endif
