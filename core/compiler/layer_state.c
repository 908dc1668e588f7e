/* The updates that layers add to a run, such as a batch norm's running statistics. */
#include "core/compiler/lowering.h"
#include "core/ops/autodiff.h"
#include "core/ops/view.h"

static hk_variable *variable_behind(const husk_tensor *state) {
    while (state->op == &hk_op_tap) state = state->inputs[0];
    return state->variable;
}

static hk_update *assignment_to(const husk_tensor *state) {
    hk_program *program = hk_lowering_of(state->graph)->program;
    for (int i = 0; program && i < program->update_count; i++) {
        hk_update *update = &program->updates[i];
        if (update->target == variable_behind(state) && update->value->graph == state->graph) return update;
    }
    return NULL;
}

husk_tensor *hk_current_state(husk_tensor *state) {
    const hk_update *update = assignment_to(state);
    return update ? update->value : state;
}

static husk_tensor *in_shape(husk_tensor *value, husk_shape shape) {
    return hk_node_new(&(hk_node_spec){
        .op = &hk_op_reshape, .input_count = 1, .inputs = &value, .dtype = value->dtype, .shape = shape});
}

husk_tensor *hk_assign_state(husk_tensor *state, husk_tensor *value) {
    hk_lowering *lowering = hk_lowering_of(state->graph);
    if (!lowering->updates_state) return value;
    hk_program *program = lowering->program;
    hk_variable *target = variable_behind(state);
    if (!target) return hk_graph_fail(state->graph, HUSK_ERR_ARGUMENT, "a layer's state must be a variable");
    husk_tensor *shaped = in_shape(value, state->shape);
    if (!shaped) return NULL;

    hk_update *update = assignment_to(state);
    if (!update) {
        if (!hk_reserve(&program->updates, &lowering->update_capacity, program->update_count + 1,
                        sizeof *update))
            return hk_graph_failed(state->graph);
        update = &program->updates[program->update_count++];
    }
    *update = (hk_update){.rule = HK_UPDATE_ASSIGN, .target = target, .value = shaped};
    return value;
}
