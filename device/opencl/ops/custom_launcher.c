/* Launching a program's whole kernels.
 *
 * A tensor is a buffer and an offset, which a plain pointer cannot take. So the kernel that is launched gets
 * Husk's signature, and its own parameters become its first variables:
 *
 *     __kernel void scale(__global float *y, int n) {
 * becomes
 *     KERNEL { BIND_ARGS; __global float *y = (__global void *)husk_arg0; int n = husk_arg1;
 *
 * Its body stays that of a kernel, as local arrays require, and every line keeps its number. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/ops/custom_launcher.h"
#include "device/opencl/ops/custom.h"
#include "device/opencl/ops/custom_signature.h"
#include "kernels/ops/custom_kernels.cl.h"

#define MAX_SCRATCHES 32
#define LOCAL_UNIT_BYTES 64 /* a uint16, which is aligned for any vector of floats */

typedef struct launch_list {
    hk_launcher launcher; /* first, so that the program's pointer leads here */
    const hk_cl_job *job;
    const hk_custom *custom;
    husk_status status;
    hk_saved_error cause;
    hk_cl_operand inputs[HUSK_OP_MAX_INPUTS], results[HUSK_OP_MAX_RESULTS], scratches[MAX_SCRATCHES];
    int scratch_count;
    unsigned used_results; /* a bit for each that a launch was given */
    hk_text macros;
} launch_list;

/* Keeps the first failure, whose cause the program's further calls could replace. */
static void note(launch_list *list, husk_status status) {
    if (list->status != HUSK_OK || status == HUSK_OK) return;
    list->status = status;
    hk_save_error(&list->cause);
}

static bool can_go_on(const husk_launcher *launcher) {
    return ((const launch_list *)launcher)->status == HUSK_OK;
}

/* --- Arguments ----------------------------------------------------------------------------------------- */

static bool is_memory(husk_arg arg) {
    return arg.kind == HUSK_ARG_INPUT || arg.kind == HUSK_ARG_RESULT || arg.kind == HUSK_ARG_SCRATCH;
}

static husk_status find_memory(launch_list *list, husk_arg arg, hk_cl_operand *operand) {
    bool is_input = arg.kind == HUSK_ARG_INPUT, is_result = arg.kind == HUSK_ARG_RESULT;
    int count = is_input    ? list->job->node->input_count
                : is_result ? list->custom->result_count
                            : list->scratch_count;
    if (arg.integer < 0 || arg.integer >= count)
        return hk_fail(HUSK_ERR_ARGUMENT, "the op has no %s %" PRId64,
                       is_input    ? "input"
                       : is_result ? "result"
                                   : "scratch memory",
                       arg.integer);
    if (is_result) list->used_results |= 1u << arg.integer;
    *operand = (is_input ? list->inputs : is_result ? list->results : list->scratches)[arg.integer];
    return HUSK_OK;
}

/* OpenCL has no pointer type for bf16, and programs often take f16 as ushort too. */
static bool points_to(const hk_cl_parameter *parameter, husk_dtype dtype) {
    if (parameter->size == 0) return true;
    if (parameter->size != husk_dtype_size(dtype)) return false;
    if (dtype == HUSK_F16 || dtype == HUSK_BF16) return !parameter->is_float || dtype == HUSK_F16;
    return parameter->is_float == hk_is_float(dtype);
}

static husk_status check_number(const hk_cl_parameter *parameter, husk_arg arg) {
    if (parameter->size == 0 || parameter->is_float) return HUSK_OK;
    if (arg.kind == HUSK_ARG_FLOAT) return hk_fail(HUSK_ERR_ARGUMENT, "it is an integer, but gets a float");
    int bits = 8 * (int)parameter->size - !parameter->is_unsigned;
    bool fits =
        bits >= 63 || (arg.integer >> bits == 0 || (!parameter->is_unsigned && arg.integer >> bits == -1));
    return fits ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "its type cannot hold %" PRId64, arg.integer);
}

static husk_status check_arg(launch_list *list, const hk_cl_parameter *parameter, husk_arg arg) {
    switch (parameter->kind) {
    case HK_CL_PARAMETER_GLOBAL: {
        hk_cl_operand memory;
        if (!is_memory(arg))
            return hk_fail(HUSK_ERR_ARGUMENT, "it takes an input, a result or scratch memory");
        HK_TRY(find_memory(list, arg, &memory));
        if (points_to(parameter, memory.scratch.dtype)) return HUSK_OK;
        return hk_fail(HUSK_ERR_ARGUMENT, "it gets %s, so it must point to %s",
                       husk_dtype_name(memory.scratch.dtype), hk_cl_storage_type(memory.scratch.dtype));
    }
    case HK_CL_PARAMETER_LOCAL:
        if (arg.kind == HUSK_ARG_LOCAL && arg.integer > 0 && arg.integer <= list->launcher.limits.local_bytes)
            return HUSK_OK;
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes husk_local_arg() of 1 to %" PRId64 " bytes",
                       list->launcher.limits.local_bytes);
    case HK_CL_PARAMETER_RANDOM:
        if (arg.kind == HUSK_ARG_RANDOM && list->custom->op.random) return HUSK_OK;
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes husk_random_arg(), in an op that is `random`");
    case HK_CL_PARAMETER_NUMBER:
        if (arg.kind == HUSK_ARG_INT || arg.kind == HUSK_ARG_FLOAT) return check_number(parameter, arg);
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "it takes a number, since it is not written as a __global or __local pointer");
    default: return hk_fail(HUSK_ERR_UNSUPPORTED, "a pointer must be __global or __local");
    }
}

static int arg_count(const husk_launch_opts *launch) {
    int count = HUSK_LAUNCH_MAX_ARGS;
    while (count > 0 && launch->args[count - 1].kind == HUSK_ARG_NONE) count--;
    return count;
}

static husk_status check_args(launch_list *list, const hk_cl_own_kernel *kernel,
                              const husk_launch_opts *launch) {
    if (kernel->parameter_count != arg_count(launch))
        return hk_fail(HUSK_ERR_ARGUMENT, "it has %d parameters, but gets %d arguments",
                       kernel->parameter_count, arg_count(launch));
    for (int i = 0; i < kernel->parameter_count; i++) {
        const hk_cl_parameter *parameter = &kernel->parameters[i];
        if (check_arg(list, parameter, launch->args[i]) == HUSK_OK) continue;
        hk_add_context("parameter '%.*s'", (int)parameter->name.length, parameter->name.start);
        return hk_failure();
    }
    return HUSK_OK;
}

static hk_cl_word arg_name(int index) {
    hk_cl_word name;
    (void)snprintf(name.chars, sizeof name.chars, "husk_arg%d", index);
    return name;
}

static void declare_args(launch_list *list, hk_cl_builder *builder, const husk_launch_opts *launch) {
    for (int i = 0; i < arg_count(launch); i++) {
        husk_arg arg = launch->args[i];
        hk_cl_operand memory;
        if (is_memory(arg) && find_memory(list, arg, &memory) == HUSK_OK)
            hk_cl_declare_operand(builder, arg_name(i).chars, memory, arg.kind != HUSK_ARG_INPUT);
        if (arg.kind == HUSK_ARG_INT) hk_cl_long(builder, arg_name(i).chars, arg.integer);
        if (arg.kind == HUSK_ARG_FLOAT) hk_cl_float(builder, arg_name(i).chars, arg.real);
    }
    if (!list->custom->op.random) return;
    hk_cl_run_args(builder);
    hk_cl_long(builder, "husk_stream", list->job->node->stream);
    hk_cl_long(builder, "husk_draws_per_row", hk_custom_draws_per_row(list->job->node));
}

/* --- The source ---------------------------------------------------------------------------------------- */

static void append_variable(hk_text *source, const hk_cl_parameter *parameter, husk_arg arg,
                            const char *name) {
    if (arg.kind == HUSK_ARG_LOCAL)
        hk_text_printf(source, " __local uint16 %s[%" PRId64 "];", name,
                       hk_ceil_div(arg.integer, LOCAL_UNIT_BYTES));
    hk_cl_append_parameter(source, parameter);
    if (arg.kind == HUSK_ARG_RANDOM) {
        hk_text_printf(source, " = {run, (uint)husk_stream, run.s4 * husk_draws_per_row};");
        return;
    }
    const char *cast = is_memory(arg)               ? "(__global void *)"
                       : arg.kind == HUSK_ARG_LOCAL ? "(__local void *)"
                                                    : "";
    hk_text_printf(source, " = %s%s;", cast, name);
}

static void append_new_head(hk_text *source, const hk_cl_own_kernel *kernel, const husk_launch_opts *launch) {
    hk_text_printf(source, "KERNEL { BIND_ARGS;");
    for (int i = 0; i < kernel->parameter_count; i++)
        append_variable(source, &kernel->parameters[i], launch->args[i], arg_name(i).chars);
    for (const char *c = kernel->keyword.start; c < kernel->body.start; c++)
        if (*c == '\n') hk_text_append(source, c, 1);
}

/* The kernel may have several definitions, of which the preprocessor keeps one. */
static husk_status write_source(launch_list *list, const husk_launch_opts *launch, hk_text *source) {
    hk_text_printf(source, "%s\n%s", kernel_ops_custom_kernels, hk_text_chars(&list->macros));
    hk_cl_start_custom_source(source, list->custom);
    const char *rest = list->custom->opencl;
    for (;;) {
        hk_cl_own_kernel kernel;
        HK_TRY(hk_cl_find_own_kernel(rest, launch->kernel, &kernel));
        if (kernel.body.length == 0) break;
        HK_TRY(check_args(list, &kernel, launch));
        hk_text_append(source, rest, (size_t)(kernel.keyword.start - rest));
        append_new_head(source, &kernel, launch);
        rest = kernel.body.start + 1;
    }
    if (rest == list->custom->opencl)
        return hk_fail(HUSK_ERR_ARGUMENT, "the source has no `__kernel void` of that name");
    hk_text_printf(source, "%s\n", rest);
    return source->failed || list->macros.failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

/* --- Launches ------------------------------------------------------------------------------------------ */

static husk_status read_grid(const launch_list *list, const husk_launch_opts *launch, hk_cl_grid *grid) {
    double size = 1;
    for (int i = 0; i < 3; i++) {
        if (launch->groups[i] < 0 || launch->groups[i] > INT32_MAX || launch->group_size[i] < 0)
            return hk_fail(HUSK_ERR_ARGUMENT, "it cannot run as %" PRId64 " groups of %d", launch->groups[i],
                           launch->group_size[i]);
        grid->groups[i] = hk_max(launch->groups[i], 1);
        size *= grid->group_size[i] = (int)hk_max(launch->group_size[i], 1);
    }
    if (size > 1 && list->job->target->hardware->barriers_fail)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "this driver gets barriers wrong, so a work-group must be one work-item");
    if (size <= list->launcher.limits.max_group_size) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "its work-group is larger than the %d that the device allows",
                   list->launcher.limits.max_group_size);
}

static husk_status launch_source(launch_list *list, const husk_launch_opts *launch, hk_cl_grid grid,
                                 const char *source) {
    char name[160];
    (void)snprintf(name, sizeof name, "%s.%.40s", list->custom->op.name, launch->kernel);
    hk_cl_builder *builder = hk_cl_begin(list->job, name, source);
    if (!builder) return HUSK_ERR_MEMORY;
    builder->custom_op = list->custom->name;
    builder->unsliced = true; /* the kernel may ask for its group and for the size of the grid */
    int first = grid.group_size[0];
    hk_cl_define(builder, "GROUP_IS_ROW",
                 grid.group_size[1] * grid.group_size[2] == 1 && (first & (first - 1)) == 0);
    declare_args(list, builder, launch);
    return hk_cl_launch(builder, grid);
}

static husk_status add_launch(launch_list *list, const husk_launch_opts *given, size_t size) {
    husk_launch_opts launch;
    HK_TRY(hk_read_opts(&launch, sizeof launch, given, size));
    if (!hk_is_identifier(launch.kernel))
        return hk_fail(HUSK_ERR_ARGUMENT, "a launch needs the name of a kernel");
    hk_cl_grid grid;
    hk_text source = {0};
    husk_status status = read_grid(list, &launch, &grid);
    if (status == HUSK_OK) status = write_source(list, &launch, &source);
    if (status == HUSK_OK) status = launch_source(list, &launch, grid, source.chars);
    hk_text_free(&source);
    if (status != HUSK_OK) hk_add_context("kernel '%s'", launch.kernel);
    return status;
}

static void launch_kernel(husk_launcher *launcher, const husk_launch_opts *opts, size_t size) {
    if (can_go_on(launcher)) note((launch_list *)launcher, add_launch((launch_list *)launcher, opts, size));
}

static husk_status add_zeros(launch_list *list, husk_arg arg) {
    hk_cl_operand memory;
    if (arg.kind != HUSK_ARG_RESULT && arg.kind != HUSK_ARG_SCRATCH)
        return hk_fail(HUSK_ERR_ARGUMENT, "only a result or scratch memory can be filled with zeros");
    HK_TRY(find_memory(list, arg, &memory));
    return hk_cl_zero_operand(list->job, memory);
}

static void launch_zero(husk_launcher *launcher, husk_arg memory) {
    if (can_go_on(launcher)) note((launch_list *)launcher, add_zeros((launch_list *)launcher, memory));
}

static husk_status add_scratch(launch_list *list, husk_dtype dtype, int64_t count) {
    if (husk_dtype_size(dtype) == 0 || count < 0 || count > HK_MAX_ELEMENTS)
        return hk_fail(HUSK_ERR_ARGUMENT, "scratch memory cannot be %" PRId64 " of %s", count,
                       husk_dtype_name(dtype));
    if (list->scratch_count == MAX_SCRATCHES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "an op can have at most %d pieces of scratch memory",
                       MAX_SCRATCHES);
    list->scratches[list->scratch_count++] = hk_cl_scratch_operand(list->job, dtype, count);
    return HUSK_OK;
}

static husk_arg scratch_arg(husk_launcher *launcher, husk_dtype dtype, int64_t count) {
    launch_list *list = (launch_list *)launcher;
    if (can_go_on(launcher)) note(list, add_scratch(list, dtype, count));
    return husk_arg_of(HUSK_ARG_SCRATCH, 0, list->scratch_count - 1);
}

static void define_macro(husk_launcher *launcher, const char *name, int64_t value) {
    launch_list *list = (launch_list *)launcher;
    if (!can_go_on(launcher)) return;
    if (hk_is_identifier(name))
        hk_text_printf(&list->macros,
                       value < 0 ? "#undef %s\n#define %s (%" PRId64 ")\n"
                                 : "#undef %s\n#define %s %" PRId64 "\n",
                       name, name, value);
    else
        note(list, hk_fail(HUSK_ERR_ARGUMENT, "\"%s\" cannot be the name of a macro", name ? name : ""));
}

/* A kernel writes all its results, so scratch memory stands in for those that the plan does not use. */
static husk_status list_results(launch_list *list) {
    const hk_cl_job *job = list->job;
    husk_op_type types[HUSK_OP_MAX_RESULTS];
    HK_TRY(hk_custom_types(job->node, types));
    for (int i = 0; i < list->custom->result_count; i++) {
        const husk_tensor *result = i == 0 ? job->node : job->fusion->extra_outputs[i];
        int64_t count = husk_shape_count(types[i].shape);
        if (count < 0) return hk_fail(HUSK_ERR_SHAPE, "the shape of result %d is still open", i);
        list->results[i] =
            result ? hk_cl_tensor_operand(result) : hk_cl_scratch_operand(job, types[i].dtype, count);
    }
    return HUSK_OK;
}

husk_status hk_cl_emit_custom_kernels(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    bool cpu = hardware->family == HK_CL_CPU;
    husk_launcher limits = {cpu, cpu ? hardware->vector_width : 4, hardware->compute_units,
                            hardware->max_group_size, hardware->local_bytes};
    launch_list list = {.launcher = {limits, launch_kernel, launch_zero, scratch_arg, define_macro},
                        .job = job,
                        .custom = job->node->op->custom};
    HK_TRY(hk_cl_input_operands(job, list.inputs));
    HK_TRY(list_results(&list));
    husk_op_call call = hk_custom_call(job->node);
    list.custom->kernels.launch(&call, &list.launcher.limits);
    hk_text_free(&list.macros);
    if (list.status != HUSK_OK) {
        hk_restore_error(&list.cause);
        return list.status;
    }
    for (int i = 0; i < list.custom->result_count; i++) {
        if (list.results[i].tensor && list.results[i].count > 0 && !(list.used_results >> i & 1))
            return hk_fail(HUSK_ERR_ARGUMENT, "no launch writes result %d", i);
    }
    return HUSK_OK;
}
