#include "core/ops/custom.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "device/opencl/codegen/commands.h"
#include "kernels/ops/custom.cl.h"

/* Nothing is known about a program's code; this keeps runs of items short enough to spread over cores. */
#define ITEM_COST 16

/* For each operand, the result last: its rank, its count and its dimensions. */
static void append_shapes(hk_text *source, const husk_tensor *node) {
    hk_text_printf(source, "\n__constant long husk_shapes[][%d] = {", 2 + HUSK_MAX_RANK);
    for (int i = 0; i <= node->input_count; i++) {
        const husk_tensor *operand = i < node->input_count ? node->inputs[i] : node;
        hk_text_printf(source, "{%d, %" PRId64, operand->shape.rank, hk_count(operand));
        for (int axis = 0; axis < operand->shape.rank; axis++)
            hk_text_printf(source, ", %" PRId64, operand->shape.dims[axis]);
        hk_text_printf(source, "}, ");
    }
    hk_text_printf(source, "};\n");
}

static void append_attrs(hk_text *source, const husk_tensor *node) {
    hk_text_printf(source, "__constant uchar husk_attrs[] __attribute__((aligned(8))) = {");
    for (size_t i = 0; i < node->op->attr_bytes; i++)
        hk_text_printf(source, "%d, ", ((const unsigned char *)node->attrs)[i]);
    hk_text_printf(source, "0};\n");
}

/* After a #line directive, so that the compiler's messages point into the program's own text. */
static void append_own_source(hk_text *source, const husk_op_def *def) {
    hk_text_printf(source, "#line %d \"", def->line > 0 ? def->line : 1);
    for (const char *c = def->file ? def->file : def->name; *c; c++)
        hk_text_append(source, *c == '"' || *c == '\\' || (unsigned char)*c < ' ' ? "_" : c, 1);
    hk_text_printf(source, "\"\n%s\n", def->opencl);
}

static void declare_inputs(hk_cl_builder *builder, const husk_tensor *node) {
    char parameters[HUSK_OP_MAX_INPUTS * 48] = "", arguments[HUSK_OP_MAX_INPUTS * 24] = "";
    for (int i = 0; i < node->input_count; i++) {
        char name[24];
        (void)snprintf(name, sizeof name, "husk_input%c", '0' + i);
        hk_cl_reads(builder, name, node->inputs[i]);
        const char *comma = i > 0 ? ", " : "";
        size_t used = strlen(parameters);
        (void)snprintf(parameters + used, sizeof parameters - used, "%s__global const %s_type *", comma,
                       name);
        used = strlen(arguments);
        (void)snprintf(arguments + used, sizeof arguments - used, "%s%s", comma, name);
    }
    hk_cl_define_text(builder, "INPUT_PARAMETERS", parameters);
    hk_cl_define_text(builder, "INPUT_ARGUMENTS", arguments);
}

static husk_status enqueue_zeros(const hk_cl_call *call, const hk_cl_command *command) {
    const husk_tensor *node = command->context;
    hk_cl_memory result = hk_cl_tensor_memory(call->executable, node);
    cl_int code = clEnqueueFillBuffer(call->queue, result.buffer->handle, &(cl_float){0}, sizeof(cl_float),
                                      result.offset, hk_tensor_bytes(node), 0, NULL, call->event);
    return hk_cl_check(call->executable->device, code, command->name);
}

/* The result arrives zeroed, as it does on the reference device. */
static husk_status zero_result(const hk_cl_job *job) {
    hk_cl_command command = {.name = "custom_zeros", .enqueue = enqueue_zeros, .context = (void *)job->node};
    hk_cl_default_costs(job, &command);
    return hk_cl_append(job, command);
}

static husk_status launch(const hk_cl_job *job, const char *source, int64_t items) {
    hk_cl_builder *builder = hk_cl_begin(job, "custom", source);
    hk_cl_specialize(builder, false); /* sizes as macros could collide with the program's own names */
    declare_inputs(builder, job->node);
    hk_cl_writes(builder, "husk_result", job->node);
    return hk_cl_launch_items(builder, items, ITEM_COST * hk_ceil_div(hk_count(job->node), items));
}

static husk_status emit(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    const husk_op_def *def = &node->op->custom->def;
    if (!def->opencl)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "op \"%s\" has no OpenCL source, so it runs only on the reference device", def->name);
    husk_op_call call = hk_custom_call(node);
    int64_t items = def->items ? def->items(&call) : hk_count(node);
    if (items < 1 || items > hk_max(hk_count(node), (int64_t)1 << 30))
        return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" cannot run as %" PRId64 " items", def->name, items);

    HK_TRY(zero_result(job));
    hk_text source = {0};
    hk_text_printf(&source, "%s", kernel_ops_custom);
    append_shapes(&source, node);
    append_attrs(&source, node);
    append_own_source(&source, def);
    husk_status status = source.failed ? HUSK_ERR_MEMORY : launch(job, hk_text_chars(&source), items);
    hk_text_free(&source);
    if (status != HUSK_OK) hk_add_context("op \"%s\"", def->name);
    return status;
}

static const hk_cl_kernel kernels[] = {{.name = "custom", .op = &hk_op_custom, .emit = emit}, {0}};

const hk_cl_kernel_group hk_cl_custom_group = {.kernels = kernels};
