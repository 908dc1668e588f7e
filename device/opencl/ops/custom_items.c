/* Launching a program's `compute` function for each item. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "device/opencl/ops/custom.h"
#include "kernels/ops/custom_items.cl.h"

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

static void declare_inputs(hk_cl_builder *builder, const husk_tensor *node, const hk_cl_operand *inputs) {
    char parameters[HUSK_OP_MAX_INPUTS * 48] = "", arguments[HUSK_OP_MAX_INPUTS * 24] = "";
    for (int i = 0; i < node->input_count; i++) {
        char name[24];
        (void)snprintf(name, sizeof name, "husk_input%c", '0' + i);
        hk_cl_declare_operand(builder, name, inputs[i], false);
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

static husk_status launch(const hk_cl_job *job, const char *source, int64_t items) {
    hk_cl_operand inputs[HUSK_OP_MAX_INPUTS];
    HK_TRY(hk_cl_input_operands(job, inputs));
    /* The result arrives zeroed, as it does on the reference device. */
    HK_TRY(hk_cl_zero_operand(job, hk_cl_tensor_operand(job->node)));
    hk_cl_builder *builder = hk_cl_begin(job, "custom", source);
    if (!builder) return HUSK_ERR_MEMORY;
    builder->custom_op = job->node->op->custom->name;
    hk_cl_specialize(builder, false); /* sizes as macros could collide with the program's own names */
    declare_inputs(builder, job->node, inputs);
    hk_cl_writes(builder, "husk_result", job->node);
    return hk_cl_launch_items(builder, items, ITEM_COST * hk_ceil_div(hk_count(job->node), items));
}

husk_status hk_cl_emit_custom_items(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    const hk_custom *custom = node->op->custom;
    husk_op_call call = hk_custom_call(node);
    int64_t items = custom->items.items ? custom->items.items(&call) : hk_count(node);
    if (items < 1 || items > hk_max(hk_count(node), (int64_t)1 << 30))
        return hk_fail(HUSK_ERR_ARGUMENT, "it cannot run as %" PRId64 " items", items);

    hk_text source = {0};
    hk_text_printf(&source, "%s", kernel_ops_custom_items);
    append_shapes(&source, node);
    append_attrs(&source, node);
    hk_cl_start_custom_source(&source, custom);
    hk_text_printf(&source, "%s\n", custom->opencl);
    husk_status status = source.failed ? HUSK_ERR_MEMORY : launch(job, hk_text_chars(&source), items);
    hk_text_free(&source);
    return status;
}
