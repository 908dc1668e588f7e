/* Choosing a kernel for an integer convolution, and packing the weights for it. */
#include "device/opencl/codegen/window.h"
#include "device/opencl/int8/int8.h"
#include "kernels/int8/pack.cl.h"

#define WORD_CODES 4

int64_t hk_int8_run_steps(const hk_int8_problem *problem) {
    return hk_ceil_div((problem->joins_taps ? problem->conv.window.kernel[1] : 1) * problem->inputs,
                       WORD_CODES);
}

int64_t hk_int8_steps(const hk_int8_problem *problem) {
    const int64_t *kernel = problem->conv.window.kernel;
    return kernel[0] * (problem->joins_taps ? 1 : kernel[1]) * hk_int8_run_steps(problem);
}

/* --- What all launches share -------------------------------------------------------------------------- */

static void declare_filters(const hk_cl_job *job, hk_cl_builder *builder, const hk_int8_problem *problem) {
    hk_cl_define(builder, "DOT", job->target->hardware->integer_dot);
    hk_cl_define(builder, "WIDTH", problem->width);
    hk_cl_define(builder, "SLOT", problem->slot);
    hk_cl_define(builder, "TILE_VECTORS", problem->vectors);
    hk_cl_define(builder, "DEPTHWISE", problem->is_depthwise);
    hk_cl_define(builder, "JOINS_TAPS", problem->joins_taps);
    hk_cl_size(builder, "GROUPS", problem->groups);
    hk_cl_size(builder, "INPUTS", problem->inputs);
    hk_cl_size(builder, "OUTPUTS", problem->outputs);
    hk_cl_size_pair(builder, "KERNEL", problem->conv.window.kernel);
    hk_cl_int(builder, "ZERO", (int32_t)problem->zero);
}

hk_cl_builder *hk_int8_begin_conv(const hk_cl_job *job, const hk_int8_problem *problem, const char *source,
                                  int64_t width) {
    static const hk_cl_coordinates matrix = {2, {1, 1}, {{0}, {1}}}, images = {2, {3, 1}, {{0, 2, 3}, {1}}};
    const hk_window *window = &problem->conv.window;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, source);
    hk_cl_tracks_open_sizes(builder);
    declare_filters(job, builder, problem);
    hk_cl_define(builder, "TILE_ROWS", problem->rows);
    hk_cl_size(builder, "CHANNELS", problem->conv.c);
    hk_cl_open_size(builder, "IMAGES", problem->images);
    hk_cl_open_size(builder, "IN_H", problem->in[0]);
    hk_cl_open_size(builder, "IN_W", problem->in[1]);
    hk_cl_open_size(builder, "OUT_H", problem->out[0]);
    hk_cl_open_size(builder, "OUT_W", problem->out[1]);
    hk_cl_size_pair(builder, "STRIDE", window->stride);
    hk_cl_size_pair(builder, "DILATION", window->dilation);
    hk_cl_size_pair(builder, "PAD", window->pad_before);
    hk_cl_reads(builder, "x", job->node->inputs[0]);
    hk_cl_reads(builder, "weights", job->node->inputs[1]);
    if (problem->width == 1 && problem->outputs % width == 0) hk_cl_promise_aligned(builder);
    hk_cl_epilogue(builder, "epilogue", job->node->shape.rank == 2 ? &matrix : &images, (int)width);
    return builder;
}

/* One program packs all layers that have the same kind of panel. */
static husk_status emit_pack(const hk_cl_job *job) {
    static const hk_cl_coordinates matrix = {3, {1, 0, 1}, {{0}, {0}, {1}}},
                                   filters = {3, {1, 2, 1}, {{0}, {2, 3}, {1}}};
    const hk_int8_problem *problem = job->node->attrs;
    const husk_tensor *weights = job->node->inputs[0];
    const int64_t *dims = job->node->shape.dims;
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_int8_pack);
    hk_cl_specialize(builder, false);
    declare_filters(job, builder, problem);
    hk_cl_int(builder, "WEIGHT_ZERO", weights->dtype == HUSK_U8 ? HK_INT8_SHIFT : 0);
    hk_cl_loader(builder, "load_weight", weights, weights->shape.rank == 2 ? &matrix : &filters, 1);
    hk_cl_writes(builder, "packed", job->node);
    return hk_cl_launch_items(builder, dims[0] * dims[2], dims[1] * WORD_CODES * 8);
}

/* --- The kernels -------------------------------------------------------------------------------------- */

static double flops(const husk_tensor *node) {
    const hk_int8_problem *problem = node->attrs;
    const int64_t *kernel = problem->conv.window.kernel;
    return 2.0 * (double)hk_count(node) * (double)(problem->inputs * kernel[0] * kernel[1]);
}

#define PROBLEM_OP(name_, inputs, ...)                                                                       \
    {                                                                                                        \
        .name = (name_), .op_class = HK_KERNEL, .input_count = (inputs),                                     \
        .attr_bytes = sizeof(hk_int8_problem), .given_type = true, __VA_ARGS__                               \
    }

/* Best first. The last two run on any device, and the very last takes every problem. */
enum { CPU_DEPTHWISE, CPU_CONV, GPU_GEMM, DIRECT_DEPTHWISE, DIRECT, METHODS };

/* (weights) -> i32 [panels of all groups, 1 + steps, filters of a panel] */
static const hk_op pack_op = PROBLEM_OP("int8_pack_weights", 1, .packs = true);

/* (x, packed weights) -> i32 */
static const hk_op conv_ops[METHODS] = {
    [CPU_DEPTHWISE] = PROBLEM_OP("cpu_int8_depthwise", 2, .flops = flops),
    [CPU_CONV] = PROBLEM_OP("cpu_int8_conv", 2, .flops = flops),
    [GPU_GEMM] = PROBLEM_OP("gpu_int8_gemm", 2, .flops = flops),
    [DIRECT_DEPTHWISE] = PROBLEM_OP("int8_depthwise", 2, .flops = flops),
    [DIRECT] = PROBLEM_OP("int8_direct", 2, .flops = flops),
};

static bool (*const plans[METHODS])(const hk_cl_hardware *, hk_int8_problem *) = {
    [CPU_DEPTHWISE] = hk_int8_plan_cpu_depthwise,
    [CPU_CONV] = hk_int8_plan_cpu_conv,
    [GPU_GEMM] = hk_int8_plan_gpu_gemm,
    [DIRECT_DEPTHWISE] = hk_int8_plan_depthwise,
    [DIRECT] = hk_int8_plan_direct,
};

static bool accepts_cpu_conv(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    if (hk_int8_reads_planes(node->attrs)) traits->inputs[0] = HK_ROW_MAJOR;
    return true;
}

#define CONV_KERNEL(method, name_, family_, accepts_, emit_)                                                 \
    [method] = {.name = (name_),                                                                             \
                .op = &conv_ops[method],                                                                     \
                .family = (family_),                                                                         \
                .tuned = (method) != DIRECT,                                                                 \
                .traits = {.inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .epilogue = true},      \
                .accepts = (accepts_),                                                                       \
                .emit = (emit_)}

static const hk_cl_kernel kernels[] = {
    CONV_KERNEL(CPU_DEPTHWISE, "cpu_int8_depthwise", HK_CL_CPU, NULL, hk_int8_emit_cpu_depthwise),
    CONV_KERNEL(CPU_CONV, "cpu_int8_conv", HK_CL_CPU, accepts_cpu_conv, hk_int8_emit_cpu_conv),
    CONV_KERNEL(GPU_GEMM, "gpu_int8_gemm", HK_CL_GPU, NULL, hk_int8_emit_gpu_gemm),
    CONV_KERNEL(DIRECT_DEPTHWISE, "int8_depthwise", HK_CL_ANY_FAMILY, NULL, hk_int8_emit_direct),
    CONV_KERNEL(DIRECT, "int8_direct", HK_CL_ANY_FAMILY, NULL, hk_int8_emit_direct),
    {.name = "int8_pack_weights", .op = &pack_op, .traits = {.inputs = {HK_LOADED}}, .emit = emit_pack},
    {0},
};

/* --- The rewrite -------------------------------------------------------------------------------------- */

static hk_int8_problem problem_of(const husk_tensor *node) {
    const husk_tensor *x = node->inputs[0];
    hk_conv_geometry conv = hk_int8_conv_geometry(node);
    hk_int8_problem problem = {.conv = conv,
                               .images = hk_either_size(hk_dim(x, 0), hk_dim(node, 0)),
                               .zero = ((const hk_int8_conv_attrs *)node->attrs)->zero,
                               .groups = conv.groups,
                               .inputs = conv.c / conv.groups,
                               .outputs = conv.k / conv.groups};
    for (int i = 0; i < 2; i++) {
        problem.in[i] = node->shape.rank == 2 ? hk_fixed_size(1) : hk_dim(x, 2 + i);
        problem.out[i] = node->shape.rank == 2 ? hk_fixed_size(1) : hk_dim(node, 2 + i);
    }
    return problem;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_int8_conv) return node;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    hk_int8_problem problem;
    int method = 0;
    for (;; method++) {
        problem = problem_of(node);
        bool usable = method == DIRECT || hk_cl_usable(target, &kernels[method]);
        if (usable && plans[method](target->hardware, &problem)) break;
    }
    husk_shape shape = HUSK_SHAPE(problem.groups * hk_int8_panels(&problem), 1 + hk_int8_steps(&problem),
                                  problem.vectors * problem.width);
    husk_tensor *packed = hk_node_new(&(hk_node_spec){.op = &pack_op,
                                                      .attrs = &problem,
                                                      .input_count = 1,
                                                      .inputs = &node->inputs[1],
                                                      .dtype = HUSK_I32,
                                                      .shape = shape});
    return hk_node_new(&(hk_node_spec){.op = &conv_ops[method],
                                       .attrs = &problem,
                                       .input_count = 2,
                                       .inputs = (husk_tensor *[]){node->inputs[0], packed},
                                       .dtype = HUSK_I32,
                                       .shape = node->shape,
                                       .open_dims = node->open_dims});
}

const hk_cl_kernel_group hk_cl_int8_conv_group = {
    .kernels = kernels, .rewrite = rewrite, .rewrites_only_with = &hk_op_int8_conv};
