/* Assigning computed values to variables. */
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "core/runtime/plan.h"
#include "husk/weights.h"

/* Assignments to this many variables allocate nothing. */
#define FEW 16

static husk_status check(husk_tensor *const *variables, husk_tensor *const *values, int index) {
    const husk_tensor *variable = variables[index], *value = values[index];
    if (!variable || !value) return hk_null_handle("tensor");
    if (variable->op != &hk_op_parameter && variable->op != &hk_op_variable)
        return hk_fail(HUSK_ERR_ARGUMENT, "only a parameter or a variable can be assigned to, not %s",
                       variable->op->name);
    if (variable->graph != variables[0]->graph || value->graph != variable->graph)
        return hk_fail(HUSK_ERR_ARGUMENT, "the tensors belong to different graphs: see husk_borrow()");
    if (value->dtype != variable->dtype)
        return hk_fail(HUSK_ERR_ARGUMENT, "'%s' is %s, so it cannot be assigned %s",
                       husk_tensor_name(variable), husk_dtype_name(variable->dtype),
                       husk_dtype_name(value->dtype));
    for (int i = 0; i < index; i++)
        if (variables[i]->variable == variable->variable)
            return hk_fail(HUSK_ERR_ARGUMENT, "'%s' is assigned twice", husk_tensor_name(variable));
    return HUSK_OK;
}

/* Updates are for f32. Any other type is an output, which is then copied from the plan's memory. */
static bool is_updated(const husk_tensor *variable) {
    return variable->dtype == HUSK_F32;
}

static husk_status check_shapes(const hk_plan *plan, int count, husk_tensor *const *variables) {
    for (int i = 0, output = 0; i < count; i++) {
        if (is_updated(variables[i])) continue;
        husk_shape shape = hk_plan_output_shape(plan, output++);
        if (!hk_shape_equal(shape, variables[i]->shape))
            return hk_fail(HUSK_ERR_SHAPE, "%s cannot update '%s' of %s", hk_shape_text(shape).chars,
                           husk_tensor_name(variables[i]), hk_shape_text(variables[i]->shape).chars);
        HK_TRY(hk_variables_place(&variables[i]->variable, 1));
    }
    return HUSK_OK;
}

static husk_status copy_outputs(const hk_plan *plan, int count, husk_tensor *const *variables) {
    /* After a fault no variable may change, and a copy cannot look for one. */
    HK_TRY(hk_report_fault(variables[0]->graph));
    for (int i = 0, output = 0; i < count; i++) {
        if (is_updated(variables[i])) continue;
        hk_variable *to = variables[i]->variable;
        size_t offset, bytes = hk_variable_bytes(to);
        hk_buffer *from = hk_plan_output_memory(plan, output++, &offset);
        hk_variable_changed(to);
        if (bytes > 0) HK_TRY(to->device->backend->copy(to->buffer, to->offset, from, offset, bytes));
    }
    return HUSK_OK;
}

static husk_status assign(int count, husk_tensor *const *variables, husk_tensor *const *values,
                          hk_update *updates, hk_output *outputs) {
    hk_request request = {.mode = HUSK_MODE_EVAL, .updates = updates, .outputs = outputs};
    for (int i = 0; i < count; i++) {
        HK_TRY(check(variables, values, i));
        if (is_updated(variables[i]))
            updates[request.update_count++] =
                (hk_update){.rule = HK_UPDATE_ASSIGN, .target = variables[i]->variable, .value = values[i]};
        else
            outputs[request.output_count++] = (hk_output){.tensor = values[i]};
    }
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(variables[0]->graph, &request, &plan));
    HK_TRY(check_shapes(plan, count, variables));
    HK_TRY(hk_plan_run(plan, NULL));
    return request.output_count > 0 ? copy_outputs(plan, count, variables) : HUSK_OK;
}

husk_status husk_assign_many(int count, husk_tensor *const *variables, husk_tensor *const *values) {
    if (count < 0 || (count > 0 && (!variables || !values)))
        return hk_fail(HUSK_ERR_ARGUMENT, "an assignment needs a list of variables and one of values");
    if (count == 0) return HUSK_OK;
    if (count <= FEW) return assign(count, variables, values, (hk_update[FEW]){{0}}, (hk_output[FEW]){{0}});
    hk_update *updates = hk_alloc((size_t)count, sizeof *updates);
    hk_output *outputs = hk_alloc((size_t)count, sizeof *outputs);
    husk_status status =
        updates && outputs ? assign(count, variables, values, updates, outputs) : HUSK_ERR_MEMORY;
    free(updates);
    free(outputs);
    return status;
}

husk_status husk_assign(husk_tensor *variable, husk_tensor *value) {
    return husk_assign_many(1, &variable, &value);
}
