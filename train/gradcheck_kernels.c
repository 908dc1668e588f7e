#include "train/gradcheck_kernels.h"

#include <float.h>
#include <math.h>

#include "core/compiler/interpreter.h"
#include "core/compiler/program.h"
#include "core/ops/custom.h"
#include "core/runtime/single_op.h"

/* A result may be off by this many roundings of its operands, however small it is itself. */
#define ROUNDINGS 4

typedef struct comparison {
    hk_program program;
    hk_interpreter *interpreter;
    hk_pool pool;
    husk_tensor **nodes; /* the custom ops to compare */
    int node_count;
    hk_run_args args;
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
        const husk_tensor *kernel = hk_custom_kernel_of(node);
        const hk_custom *custom = kernel ? kernel->op->custom : NULL;
        needs_device[id] = custom && !custom->has_reference;
        for (int i = 0; i < node->input_count; i++) needs_device[id] |= needs_device[node->inputs[i]->id];
        if (custom && custom->opencl && !needs_device[id] && hk_count(node) > 0)
            self->nodes[self->node_count++] = node;
    }
    return HUSK_OK;
}

/* Computes the ops and their operands on the host, and keeps all of those. */
static husk_status interpret(comparison *self) {
    husk_tensor **kept =
        hk_pool_alloc(&self->pool, self->node_count, (HUSK_OP_MAX_INPUTS + 2) * sizeof *kept);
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
    HK_TRY(hk_interpreter_run(self->interpreter, &self->args, &fault));
    return hk_fault_report(&fault);
}

static husk_status run_kernel(const comparison *self, const husk_tensor *node, hk_scalar *values) {
    const hk_scalar *operands[HUSK_OP_MAX_INPUTS + 1];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = hk_interpreter_scalars(self->interpreter, node->inputs[i]);
    return hk_evaluate_on_device(
        &(hk_evaluation){.node = node, .inputs = operands, .result = values, .args = &self->args});
}

static double typical_size(const comparison *self, const husk_tensor *node) {
    if (!hk_is_float(node->dtype)) return 0;
    return hk_typical_size(hk_interpreter_scalars(self->interpreter, node), hk_count(node));
}

static hk_kernel_mismatch first_mismatch(const comparison *self, const husk_tensor *node,
                                         const hk_scalar *values) {
    double typical = typical_size(self, node), noise = 0;
    for (int i = 0; i < node->input_count; i++)
        noise = fmax(noise, ROUNDINGS * FLT_EPSILON * typical_size(self, node->inputs[i]));
    const hk_scalar *references = hk_interpreter_scalars(self->interpreter, node);
    for (int64_t i = 0, count = hk_count(node); i < count; i++) {
        double kernel = hk_scalar_to_double(values[i], node->dtype);
        double reference = hk_scalar_to_double(references[i], node->dtype);
        if (kernel == reference || (isnan(kernel) && isnan(reference))) continue;
        double error =
            isfinite(kernel) && isfinite(reference)
                ? (fabs(kernel - reference) - noise) / fmax(fmax(fabs(reference), typical), FLT_MIN)
                : INFINITY;
        if (!hk_is_float(node->dtype)) error = INFINITY;
        if (error <= fmax(self->tolerance, hk_dtype_epsilon(node->dtype))) continue;
        return (hk_kernel_mismatch){hk_custom_kernel_of(node)->op->custom->name,
                                    node->op->output_index,
                                    node->shape,
                                    i,
                                    kernel,
                                    reference,
                                    error};
    }
    return (hk_kernel_mismatch){0};
}

static husk_status compare(comparison *self, husk_tensor *const *tensors, int count,
                           hk_kernel_mismatch *mismatch) {
    const husk_graph *source = tensors[0]->graph;
    self->args = (hk_run_args){.seed = source->opts.seed, .random_counter = source->random_counter};
    HK_TRY(lower(self, tensors, count));
    HK_TRY(find_custom_ops(self));
    if (self->node_count > 0) HK_TRY(interpret(self));
    for (int n = 0; n < self->node_count && !mismatch->op; n++) {
        hk_scalar *values = hk_pool_alloc(&self->pool, hk_count(self->nodes[n]), sizeof *values);
        if (!values) return hk_failure();
        HK_TRY(run_kernel(self, self->nodes[n], values));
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
