/* A program's own ops, through the references that it gave. */
#include "core/ops/custom.h"

#include "device/reference/cursor.h"
#include "device/reference/reference.h"

static void evaluate_map(const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    const hk_custom *custom = node->op->custom;
    hk_cursor cursors[HUSK_OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        cursors[i] = hk_cursor_over(node->shape, node->inputs[i]->shape);
    for (int64_t k = 0, count = hk_count(node); k < count; k++) {
        double x[HUSK_OP_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++)
            x[i] = evaluation->inputs[i][hk_cursor_next(&cursors[i])].f;
        evaluation->result[k].f = custom->map.reference(x, custom->user);
    }
}

/* Computes all results of `kernel`, and keeps the one that is being evaluated. */
static husk_status evaluate_whole(const hk_evaluation *evaluation, const husk_tensor *kernel, hk_pool *pool) {
    const hk_custom *custom = kernel->op->custom;
    const double *inputs[HUSK_OP_MAX_INPUTS] = {0};
    for (int i = 0; i < kernel->input_count; i++) {
        int64_t count = hk_count(kernel->inputs[i]);
        double *values = hk_pool_alloc(pool, count, sizeof *values);
        if (!values) return hk_failure();
        for (int64_t k = 0; k < count; k++)
            values[k] = hk_scalar_to_double(evaluation->inputs[i][k], kernel->inputs[i]->dtype);
        inputs[i] = values;
    }
    husk_op_type types[HUSK_OP_MAX_RESULTS] = {{kernel->dtype, kernel->shape}};
    if (custom->form == HK_CUSTOM_KERNELS) HK_TRY(hk_custom_types(kernel, types));
    double *results[HUSK_OP_MAX_RESULTS] = {0};
    for (int i = 0; i < custom->result_count; i++) {
        results[i] = hk_pool_alloc(pool, husk_shape_count(types[i].shape), sizeof(double));
        if (!results[i]) return hk_failure();
    }

    const hk_run_args *args = evaluation->args;
    struct husk_op_draws draws = {{args->seed, args->random_counter, kernel->stream},
                                  (uint64_t)args->first_row * (uint64_t)hk_custom_draws_per_row(kernel)};
    husk_op_call call = hk_custom_call(kernel);
    call.draws = kernel->op->random ? &draws : NULL;
    if (custom->form == HK_CUSTOM_KERNELS)
        custom->kernels.reference(&call, inputs, results);
    else
        custom->items.reference(&call, inputs, results[0]);

    const husk_tensor *node = evaluation->node;
    const double *values = results[node->op->output_index];
    for (int64_t k = 0, count = values ? hk_count(node) : 0; k < count; k++)
        evaluation->result[k] = hk_scalar_from_double(values[k], node->dtype);
    return HUSK_OK;
}

static husk_status evaluate(const hk_evaluation *evaluation) {
    const husk_tensor *kernel = hk_custom_kernel_of(evaluation->node);
    const hk_custom *custom = kernel->op->custom;
    if (!custom->has_reference)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "op \"%s\" has no reference, so it runs only on OpenCL devices",
                       custom->name);
    if (custom->form == HK_CUSTOM_MAP) {
        evaluate_map(evaluation);
        return HUSK_OK;
    }
    hk_pool pool = {0};
    husk_status status = evaluate_whole(evaluation, kernel, &pool);
    hk_pool_free(&pool);
    return status;
}

const hk_reference_kernel hk_reference_custom[] = {{&hk_op_custom, evaluate},
                                                   {hk_op_custom_results, evaluate},
                                                   {hk_op_custom_results + 1, evaluate},
                                                   {hk_op_custom_results + 2, evaluate},
                                                   {hk_op_custom_results + 3, evaluate},
                                                   {hk_op_custom_results + 4, evaluate},
                                                   {hk_op_custom_results + 5, evaluate},
                                                   {hk_op_custom_results + 6, evaluate},
                                                   {0}};
