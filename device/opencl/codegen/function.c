#include "device/opencl/codegen/function.h"

#include <stdio.h>

#include "core/ops/elementwise.h"
#include "device/opencl/codegen/custom_code.h"
#include "kernels/codegen/elementwise.cl.h"

#define MAX_MAP_INPUTS HUSK_OP_MAX_INPUTS

static hk_text *output(const hk_cl_function *function) {
    return &function->walk.builder->functions;
}

static hk_cl_word name_of(int value) {
    hk_cl_word word;
    snprintf(word.chars, sizeof word.chars, "v%d", value);
    return word;
}

static hk_cl_word new_value(hk_cl_function *function, const husk_tensor *node) {
    if (function->value_count == HK_CL_MAX_VALUES) {
        hk_cl_builder_fail(function->walk.builder,
                           hk_fail(HUSK_ERR_UNSUPPORTED, "a fused kernel is too long"));
        return name_of(0);
    }
    function->values[function->value_count] = node;
    return name_of(function->value_count++);
}

void hk_cl_function_begin(hk_cl_function *function, hk_cl_walk walk, const char *result, const char *name,
                          const char *more) {
    function->walk = walk;
    function->value_count = 0;
    hk_cl_include(walk.builder, kernel_codegen_elementwise);
    hk_text_printf(output(function), "INLINE %s %s(PARAMS", result, name);
    for (int i = 0; i < walk.coordinates.count; i++) hk_text_printf(output(function), ", const idx c%d", i);
    hk_text_printf(output(function), "%s) {\n", more);
}

void hk_cl_function_end(hk_cl_function *function) {
    hk_text_printf(output(function), "}\n");
}

static hk_cl_word compute_map(hk_cl_function *function, const husk_tensor *node);

hk_cl_word hk_cl_function_value(hk_cl_function *function, const husk_tensor *node) {
    for (int i = function->value_count - 1; i >= 0; i--) {
        if (function->values[i] == node) return name_of(i);
    }
    /* Only a loader gets here with a map, and hk_choose_prologues() keeps its chain short. */
    if (hk_cl_is_sunk(function->walk.builder, node)) return compute_map(function, node);
    hk_cl_word name = new_value(function, node);
    if (node->op->op_class == HK_SOURCE)
        hk_cl_emit_source(&function->walk, node, name.chars);
    else
        hk_cl_emit_load(&function->walk, node, name.chars);
    return name;
}

/* Defines the value from `<name>_exact`, rounded to the node's type. */
static void finish_value(hk_cl_function *function, const husk_tensor *node, hk_cl_word name, bool may_store) {
    int width = function->walk.width;
    hk_text_printf(output(function), "    ROUND_%s(%d, %s, %s_exact);\n", husk_dtype_name(node->dtype), width,
                   name.chars, name.chars);
    if (may_store && hk_value_of(function->walk.builder->job->schedule, node)->stored)
        hk_cl_emit_store(&function->walk, node, name.chars);
}

static void open_value(hk_cl_function *function, const husk_tensor *node, hk_cl_word name) {
    hk_text_printf(output(function), "    const %s%d %s_exact = ", hk_cl_register_type(node->dtype),
                   function->walk.width, name.chars);
}

void hk_cl_function_take(hk_cl_function *function, const husk_tensor *node, const char *expression,
                         bool may_store) {
    hk_cl_word name = new_value(function, node);
    open_value(function, node, name);
    hk_text_printf(output(function), "%s;\n", expression);
    finish_value(function, node, name, may_store);
}

static const char *class_of(husk_dtype dtype) {
    return hk_is_float(dtype) ? "FLOAT" : dtype == HUSK_BOOL ? "BOOL" : "INT";
}

static void write_call(hk_cl_function *function, const husk_tensor *node, const char *prefix,
                       const hk_cl_word *inputs) {
    husk_dtype operands = node->inputs[node->input_count - 1]->dtype;
    hk_text *out = output(function);
    if (node->op == &hk_op_cast)
        hk_text_printf(out, "%s_to_%s(%s", class_of(operands), class_of(node->dtype),
                       hk_cl_register_type(node->dtype));
    else
        hk_text_printf(out, "%s%s_%s(%s", prefix, class_of(operands), node->op->name,
                       hk_cl_register_type(operands));
    hk_text_printf(out, ", %d", function->walk.width);
    for (int i = 0; i < node->input_count; i++) hk_text_printf(out, ", %s", inputs[i].chars);
    hk_text_printf(out, ");\n");
}

static void write_custom_call(hk_cl_function *function, const husk_tensor *node, const hk_cl_word *inputs) {
    hk_cl_word name = hk_cl_custom_map(function->walk.builder, node->op->custom, function->walk.width);
    for (int i = 0; i < node->input_count; i++)
        hk_text_printf(output(function), "%s%s%s", i == 0 ? name.chars : "", i == 0 ? "(" : ", ",
                       inputs[i].chars);
    hk_text_printf(output(function), ");\n");
}

static hk_cl_word compute_map(hk_cl_function *function, const husk_tensor *node) {
    hk_cl_word inputs[MAX_MAP_INPUTS];
    for (int i = 0; i < node->input_count && i < MAX_MAP_INPUTS; i++)
        inputs[i] = hk_cl_function_value(function, node->inputs[i]);
    if (node->op == &hk_op_check_finite || (node->op == &hk_op_div && !hk_is_float(node->dtype))) {
        hk_cl_faults(function->walk.builder);
        write_call(function, node, "    CHECK_", inputs);
    }
    hk_cl_word name = new_value(function, node);
    open_value(function, node, name);
    if (node->op->custom)
        write_custom_call(function, node, inputs);
    else
        write_call(function, node, "", inputs);
    finish_value(function, node, name, true);
    return name;
}

void hk_cl_function_compute(hk_cl_function *function, const hk_node_list *maps) {
    for (int i = 0; i < maps->count; i++) compute_map(function, maps->nodes[i]);
}

void hk_cl_begin_epilogue(hk_cl_function *function, hk_cl_builder *builder, const char *name,
                          const hk_cl_coordinates *coordinates, int width, const char *more) {
    const hk_fusion_group *fusion = builder->job->fusion;
    char parameters[96], truth[32];
    snprintf(parameters, sizeof parameters, ", const %s%d result%s",
             hk_cl_register_type(fusion->kernel->dtype), width, more);
    hk_cl_function_begin(function, hk_cl_walk_of(builder, fusion->guide, coordinates, width), "void", name,
                         parameters);
    snprintf(truth, sizeof truth, "result != (int%d)(0)", width);
    hk_cl_function_take(function, fusion->kernel, fusion->kernel->dtype == HUSK_BOOL ? truth : "result",
                        true);
    hk_cl_function_compute(function, &fusion->maps);
}

void hk_cl_epilogue(hk_cl_builder *builder, const char *name, const hk_cl_coordinates *coordinates,
                    int width) {
    if (!builder) return;
    hk_cl_function function;
    hk_cl_begin_epilogue(&function, builder, name, coordinates, width, "");
    hk_cl_function_end(&function);
}

void hk_cl_loader(hk_cl_builder *builder, const char *name, const husk_tensor *tensor,
                  const hk_cl_coordinates *coordinates, int width) {
    if (!builder) return;
    char type[16];
    snprintf(type, sizeof type, "%s%d", hk_cl_register_type(tensor->dtype), width);
    hk_cl_function function;
    hk_cl_function_begin(&function, hk_cl_walk_of(builder, tensor, coordinates, width), type, name, "");
    hk_cl_word value = hk_cl_function_value(&function, tensor);
    hk_text_printf(output(&function),
                   tensor->dtype == HUSK_BOOL ? "    return %s & 1;\n" : "    return %s;\n", value.chars);
    hk_cl_function_end(&function);
}
