#include "train/gradcheck_kernels.h"

#include <float.h>
#include <math.h>

#include "core/compiler/interpreter.h"
#include "core/compiler/program.h"
#include "core/ops/custom.h"

/* A result may be off by this many roundings of its operands, however small it is itself. */
#define ROUNDINGS 4

typedef struct comparison {
    hk_program program;
    hk_interpreter *interpreter;
    hk_pool pool;
    husk_tensor **nodes; /* the custom ops to compare */
    int node_count;
    double tolerance;
} comparison;

static husk_status lower(comparison *self, husk_tensor *const *tensors, int count) {
    hk_output *outputs = hk_pool_alloc(&self->pool, count, sizeof *outputs);
    if (!outputs) return hk_failure();
    for (int i = 0; i < count; i++) outputs[i].tensor = tensors[i];
    return hk_program_lower(tensors[0]->graph, &(hk_request){.outputs = outputs, .output_count = count},
                            &self->program);
}

static husk_status find_custom_ops(comparison *self) {
    const husk_graph *lowered = self->program.graph;
    bool *needs_device = hk_pool_alloc(&self->pool, lowered->node_count, sizeof *needs_device);
    self->nodes = hk_pool_alloc(&self->pool, lowered->node_count, sizeof *self->nodes);
    if (!needs_device || !self->nodes) return hk_failure();
    for (int id = 0; id < lowered->node_count; id++) {
        husk_tensor *node = lowered->nodes[id];
        const hk_custom *custom = node->op->custom;
        needs_device[id] = custom && !custom->def.reference;
        for (int i = 0; i < node->input_count; i++) needs_device[id] |= needs_device[node->inputs[i]->id];
        if (custom && custom->def.opencl && !needs_device[id] && hk_count(node) > 0)
            self->nodes[self->node_count++] = node;
    }
    return HUSK_OK;
}

/* Computes the ops and their operands on the host, and keeps all of those. */
static husk_status interpret(comparison *self, const husk_graph *source) {
    husk_tensor **kept =
        hk_pool_alloc(&self->pool, self->node_count, (HUSK_OP_MAX_INPUTS + 1) * sizeof *kept);
    if (!kept) return hk_failure();
    int count = 0;
    for (int n = 0; n < self->node_count; n++) {
        kept[count++] = self->nodes[n];
        for (int i = 0; i < self->nodes[n]->input_count; i++) kept[count++] = self->nodes[n]->inputs[i];
    }
    self->interpreter = hk_interpreter_new(self->program.graph, kept, count, false);
    if (!self->interpreter) return hk_failure();
    HK_TRY(hk_interpreter_load(self->interpreter));
    hk_fault fault = {0};
    HK_TRY(hk_interpreter_run(
        self->interpreter,
        &(hk_run_args){.seed = source->opts.seed, .random_counter = source->random_counter}, &fault));
    return hk_fault_report(&fault);
}

/* Applies the op of `node` to new inputs of `graph`, which hold the host's operands. */
static husk_status run_kernel(comparison *self, husk_graph *graph, const husk_tensor *node, float *values) {
    husk_tensor *inputs[HUSK_OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *operand = node->inputs[i];
        void *data = hk_pool_alloc(&self->pool, hk_tensor_bytes(operand), 1);
        if (!data) return hk_failure();
        hk_scalars_store(data, hk_interpreter_scalars(self->interpreter, operand), operand->dtype,
                         hk_units(operand));
        inputs[i] = husk_input(graph, (char[]){'x', (char)('0' + i), '\0'}, operand->dtype, operand->shape);
        HK_TRY(husk_write(inputs[i], data, hk_tensor_bytes(operand)));
    }
    const husk_op_def *def = &node->op->custom->def;
    return husk_read(husk_op_apply(def->name, node->input_count, inputs, node->attrs, def->attr_bytes),
                     values, hk_tensor_bytes(node));
}

/* The root mean square of the finite elements. */
static double typical_size(const comparison *self, const husk_tensor *node) {
    const hk_scalar *scalars = hk_interpreter_scalars(self->interpreter, node);
    double sum = 0;
    for (int64_t i = 0, count = hk_count(node); i < count && hk_is_float(node->dtype); i++)
        if (isfinite(scalars[i].f)) sum += scalars[i].f * scalars[i].f / (double)count;
    return sqrt(sum);
}

static hk_kernel_mismatch first_mismatch(const comparison *self, const husk_tensor *node,
                                         const float *values) {
    double typical = typical_size(self, node), noise = 0;
    for (int i = 0; i < node->input_count; i++)
        noise = fmax(noise, ROUNDINGS * FLT_EPSILON * typical_size(self, node->inputs[i]));
    const hk_scalar *references = hk_interpreter_scalars(self->interpreter, node);
    for (int64_t i = 0, count = hk_count(node); i < count; i++) {
        double kernel = values[i], reference = references[i].f;
        if (kernel == reference || (isnan(kernel) && isnan(reference))) continue;
        double error =
            isfinite(kernel) && isfinite(reference)
                ? (fabs(kernel - reference) - noise) / fmax(fmax(fabs(reference), typical), FLT_MIN)
                : INFINITY;
        if (error > self->tolerance)
            return (hk_kernel_mismatch){node->op->custom->def.name, node->shape, i, kernel, reference, error};
    }
    return (hk_kernel_mismatch){0};
}

static husk_status compare(comparison *self, husk_tensor *const *tensors, int count,
                           hk_kernel_mismatch *mismatch) {
    const husk_graph *source = tensors[0]->graph;
    HK_TRY(lower(self, tensors, count));
    HK_TRY(find_custom_ops(self));
    if (self->node_count > 0) HK_TRY(interpret(self, source));
    for (int n = 0; n < self->node_count && !mismatch->op; n++) {
        float *values = hk_pool_alloc(&self->pool, hk_count(self->nodes[n]), sizeof *values);
        husk_graph *graph = values ? husk_graph_new(source->device, &source->opts) : NULL;
        if (!graph) return hk_failure();
        husk_status status = run_kernel(self, graph, self->nodes[n], values);
        husk_graph_free(graph);
        HK_TRY(status);
        *mismatch = first_mismatch(self, self->nodes[n], values);
    }
    return HUSK_OK;
}

husk_status hk_compare_custom_kernels(husk_tensor *const *tensors, int count, double tolerance,
                                      hk_kernel_mismatch *mismatch) {
    *mismatch = (hk_kernel_mismatch){0};
    comparison self = {.tolerance = tolerance};
    husk_status status = compare(&self, tensors, count, mismatch);
    hk_interpreter_free(self.interpreter);
    hk_program_free(&self.program);
    hk_pool_free(&self.pool);
    return status;
}
