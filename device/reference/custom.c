#include "core/ops/custom.h"

#include <stdlib.h>

#include "device/reference/reference.h"

static husk_status evaluate(const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    const husk_op_def *def = &node->op->custom->def;
    if (!def->reference)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "op \"%s\" has no reference, so it runs only on OpenCL devices",
                       def->name);
    int64_t results = hk_count(node), total = results;
    for (int i = 0; i < node->input_count; i++) total += hk_count(node->inputs[i]);
    double *values = hk_alloc(total, sizeof *values);
    if (!values) return hk_failure();

    const double *inputs[HUSK_OP_MAX_INPUTS] = {0};
    double *next = values + results;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = next;
        for (int64_t k = 0, count = hk_count(node->inputs[i]); k < count; k++)
            *next++ = hk_scalar_to_double(evaluation->inputs[i][k], node->inputs[i]->dtype);
    }
    husk_op_call call = hk_custom_call(node);
    def->reference(&call, inputs, values);
    for (int64_t k = 0; k < results; k++) evaluation->result[k].f = values[k];
    free(values);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_custom[] = {{&hk_op_custom, evaluate}, {0}};
