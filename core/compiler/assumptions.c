/* A plan's key: the shapes, symbols and shape-deciding values that its lowering relied on. */
#include <stdlib.h>
#include <string.h>

#include "core/compiler/interpreter.h"
#include "core/compiler/lowering.h"
#include "core/ops/leaf.h"

husk_status hk_assume(hk_lowering *lowering, hk_assumption assumption) {
    hk_program *program = lowering->program;
    if (!hk_reserve(&program->assumptions, &lowering->assumption_capacity, program->assumption_count + 1,
                    sizeof assumption))
        return HUSK_ERR_MEMORY;
    program->assumptions[program->assumption_count++] = assumption;
    return HUSK_OK;
}

static husk_status assume_value(hk_lowering *lowering, hk_variable *variable) {
    const hk_program *program = lowering->program;
    for (int i = 0; i < program->assumption_count; i++) {
        if (program->assumptions[i].variable == variable && program->assumptions[i].value) return HUSK_OK;
    }
    HK_TRY(hk_assume(
        lowering,
        (hk_assumption){.variable = variable, .shape = variable->shape, .version = variable->version}));
    char *value = hk_alloc(2, hk_variable_bytes(variable));
    program->assumptions[program->assumption_count - 1].value = value;
    return value ? hk_variable_read(variable, value) : HUSK_ERR_MEMORY;
}

static bool holds(hk_assumption *assumption, const husk_graph *graph) {
    hk_variable *variable = assumption->variable;
    if (!variable) return graph->symbols[assumption->symbol].size == assumption->size;
    if (!hk_shape_equal(variable->shape, assumption->shape)) return false;
    if (!assumption->value || assumption->version == variable->version) return true;

    size_t bytes = hk_variable_bytes(variable);
    char *now = assumption->value + bytes;
    if (hk_variable_read(variable, now) != HUSK_OK || memcmp(now, assumption->value, bytes) != 0)
        return false;
    assumption->version = variable->version;
    return true;
}

bool hk_program_still_holds(hk_program *program, husk_graph *graph) {
    for (int i = 0; i < program->assumption_count; i++) {
        if (!holds(&program->assumptions[i], graph)) return false;
    }
    return true;
}

static husk_status assume_leaves(hk_lowering *lowering, const husk_graph *graph) {
    for (int id = 0; id < graph->node_count; id++) {
        const husk_tensor *node = graph->nodes[id];
        if (node->op->random || node->op == &hk_op_run_scalar)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "a shape cannot depend on %s", node->op->name);
        if (node->variable && node->op != &hk_op_constant) HK_TRY(assume_value(lowering, node->variable));
    }
    return HUSK_OK;
}

husk_status hk_evaluate_for_shape(husk_tensor *tensor, hk_scalar *scalars) {
    if (tensor->op == &hk_op_fill || tensor->op == &hk_op_constant) return hk_known_scalars(tensor, scalars);
    hk_lowering *lowering = hk_lowering_of(tensor->graph);
    if (!lowering->program)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "a value can decide a shape only before differentiation");
    hk_program program;
    husk_status status = hk_program_extract(tensor, &program);
    if (status == HUSK_OK) status = assume_leaves(lowering, program.graph);
    if (status == HUSK_OK) status = hk_interpret(program.outputs[0].tensor, scalars);
    hk_program_free(&program);
    return status;
}
