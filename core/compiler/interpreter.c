#include "core/compiler/interpreter.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/compiler/placement.h"

struct hk_interpreter {
    husk_graph *graph;
    int node_count;
    bool wide;
    hk_pool pool;
    bool *needed;
    hk_block *blocks; /* by node id, into `memory` */
    char *memory;
    size_t scratch_offset, bytes; /* the scratch memory after the values is as large as the largest leaf */
    const hk_scalar **operands;
};

/* Leaves and targets live throughout; other values until their last use. */
static int list_blocks(hk_interpreter *self, husk_tensor *const *targets, int target_count, hk_block **list) {
    int count = 0;
    for (int id = 0; id < self->node_count; id++) {
        const husk_tensor *node = self->graph->nodes[id];
        if (!self->needed[id]) continue;
        self->blocks[id] = (hk_block){.bytes = (size_t)hk_units(node) * sizeof(hk_scalar),
                                      .first = node->variable ? 0 : id,
                                      .last = node->variable ? INT_MAX : id};
        list[count++] = &self->blocks[id];
        for (int i = 0; i < node->input_count; i++) {
            hk_block *input = &self->blocks[node->inputs[i]->id];
            input->last = (int)hk_max(input->last, id);
        }
    }
    for (int i = 0; i < target_count; i++) self->blocks[targets[i]->id].last = INT_MAX;
    return count;
}

static husk_status plan_memory(hk_interpreter *self, husk_tensor *const *targets, int target_count) {
    size_t count = (size_t)self->node_count;
    self->needed = hk_pool_alloc(&self->pool, count, sizeof *self->needed);
    self->blocks = hk_pool_alloc(&self->pool, count, sizeof *self->blocks);
    hk_block **list = hk_pool_alloc(&self->pool, count, sizeof *list);
    if (!self->needed || !self->blocks || !list) return HUSK_ERR_MEMORY;
    for (int i = 0; i < target_count; i++) self->needed[targets[i]->id] = true;
    hk_mark_ancestors(self->graph, self->needed);

    hk_arena_sizes sizes;
    HK_TRY(hk_place_blocks(list, list_blocks(self, targets, target_count, list), SIZE_MAX / 2, &sizes));
    if (sizes.bytes[1] > 0 || sizes.bytes[0] > hk_host_memory_bytes())
        return hk_fail(HUSK_ERR_MEMORY, "out of host memory: %zu MiB are needed; try a smaller batch",
                       sizes.bytes[0] >> 20);
    int64_t most_inputs = 0, largest_leaf = 0;
    for (int id = 0; id < self->node_count; id++) {
        const husk_tensor *node = self->graph->nodes[id];
        most_inputs = hk_max(most_inputs, node->input_count);
        if (self->needed[id] && node->variable)
            largest_leaf = hk_max(largest_leaf, (int64_t)hk_tensor_bytes(node));
    }
    self->operands = hk_pool_alloc(&self->pool, (size_t)most_inputs, sizeof *self->operands);
    self->scratch_offset = sizes.bytes[0];
    self->bytes = sizes.bytes[0] + (size_t)largest_leaf;
    return self->operands ? HUSK_OK : HUSK_ERR_MEMORY;
}

hk_interpreter *hk_interpreter_plan(husk_graph *graph, husk_tensor *const *targets, int target_count,
                                    size_t *bytes) {
    hk_interpreter *self = hk_alloc(1, sizeof *self);
    if (!self) return NULL;
    *self = (hk_interpreter){.graph = graph, .node_count = graph->node_count};
    husk_status status = plan_memory(self, targets, target_count);
    *bytes = self->bytes;
    if (status == HUSK_OK) return self;
    hk_interpreter_free(self);
    return NULL;
}

void hk_interpreter_bind(hk_interpreter *interpreter, void *memory) {
    interpreter->memory = memory;
}

hk_interpreter *hk_interpreter_new(husk_graph *graph, husk_tensor *const *targets, int target_count,
                                   bool wide) {
    size_t bytes = 0;
    hk_interpreter *self = hk_interpreter_plan(graph, targets, target_count, &bytes);
    if (!self) return NULL;
    self->wide = wide;
    self->memory = hk_pool_alloc(&self->pool, bytes, 1);
    if (self->memory) return self;
    hk_interpreter_free(self);
    return NULL;
}

void hk_interpreter_free(hk_interpreter *interpreter) {
    if (!interpreter) return;
    hk_pool_free(&interpreter->pool);
    free(interpreter);
}

hk_scalar *hk_interpreter_scalars(hk_interpreter *interpreter, const husk_tensor *node) {
    if (node->id >= interpreter->node_count || !interpreter->needed[node->id]) return NULL;
    return (hk_scalar *)(void *)(interpreter->memory + interpreter->blocks[node->id].location.offset);
}

husk_status hk_interpreter_load(hk_interpreter *interpreter) {
    for (int id = 0; id < interpreter->node_count; id++) {
        const husk_tensor *node = interpreter->graph->nodes[id];
        if (!interpreter->needed[id] || !node->variable) continue;
        if (!hk_shape_equal(node->shape, node->variable->shape))
            return hk_fail(HUSK_ERR_SHAPE, "an input changed its shape after planning");
        HK_TRY(hk_variable_read_scalars(node->variable, hk_interpreter_scalars(interpreter, node),
                                        interpreter->memory + interpreter->scratch_offset));
    }
    return HUSK_OK;
}

husk_status hk_interpreter_run(hk_interpreter *interpreter, const hk_run_args *args, hk_fault *fault) {
    static const hk_run_args no_args;
    hk_fault ignored = {0};
    hk_evaluation evaluation = {.inputs = interpreter->operands,
                                .args = args ? args : &no_args,
                                .fault = fault ? fault : &ignored,
                                .wide = interpreter->wide};
    for (int id = 0; id < interpreter->node_count; id++) {
        const husk_tensor *node = interpreter->graph->nodes[id];
        if (!interpreter->needed[id] || node->variable || hk_count(node) == 0) continue;
        for (int i = 0; i < node->input_count; i++)
            interpreter->operands[i] = hk_interpreter_scalars(interpreter, node->inputs[i]);
        evaluation.node = node;
        evaluation.result = hk_interpreter_scalars(interpreter, node);
        memset(evaluation.result, 0, interpreter->blocks[id].bytes);
        HK_TRY(interpreter->graph->device->evaluate(&evaluation));
        if (!interpreter->wide || !hk_is_float(node->dtype))
            hk_scalars_round(evaluation.result, node->dtype, hk_units(node));
    }
    return HUSK_OK;
}

husk_status hk_interpret(husk_tensor *target, hk_scalar *scalars) {
    hk_interpreter *interpreter = hk_interpreter_new(target->graph, &target, 1, false);
    if (!interpreter) return hk_failure();
    hk_fault fault = {0};
    husk_status status = hk_interpreter_load(interpreter);
    if (status == HUSK_OK) status = hk_interpreter_run(interpreter, NULL, &fault);
    if (status == HUSK_OK) status = hk_fault_report(&fault);
    if (status == HUSK_OK && hk_count(target) > 0)
        memcpy(scalars, hk_interpreter_scalars(interpreter, target),
               (size_t)hk_count(target) * sizeof *scalars);
    hk_interpreter_free(interpreter);
    return status;
}

husk_status hk_fault_report(const hk_fault *fault) {
    char when[32] = "";
    if (fault->step > 0) snprintf(when, sizeof when, " in step %d", (int)fault->step);
    switch (fault->kind & HK_FAULT_KIND_MASK) {
    case HK_FAULT_NONE: return HUSK_OK;
    case HK_FAULT_INDEX:
        return hk_fail(HUSK_ERR_FAULT, "index %d is out of range for a size of %d%s", (int)fault->value,
                       (int)fault->limit, when);
    case HK_FAULT_LABEL:
        return hk_fail(HUSK_ERR_FAULT, "label %d is out of range for %d classes%s", (int)fault->value,
                       (int)fault->limit, when);
    case HK_FAULT_LOSS: return hk_fail(HUSK_ERR_FAULT, "the loss is NaN or infinite%s", when);
    case HK_FAULT_GRADIENT:
        return hk_fail(HUSK_ERR_FAULT, "a gradient is NaN or infinite%s, so the update was skipped", when);
    case HK_FAULT_WEIGHT:
        return hk_fail(HUSK_ERR_FAULT,
                       "the update%s left out weights that would have become NaN or infinite: check that the "
                       "inputs are finite, or try a lower learning rate",
                       when);
    case HK_FAULT_OVERFLOW:
        return hk_fail(
            HUSK_ERR_FAULT,
            "a gradient is NaN or infinite%s even at the lowest loss scale, so updates are skipped: "
            "try fp32 or bf16, or a lower learning rate",
            when);
    default: return hk_fail(HUSK_ERR_FAULT, "an integer was divided by zero%s", when);
    }
}
