#include "core/runtime/single_op.h"

#include <stdio.h>

#include "core/ops/custom.h"
#include "core/runtime/plan.h"

/* `shape` as an input declares it. Random ops draw by the row if their result starts with the batch. */
static husk_shape declared_shape(const husk_tensor *kernel, husk_shape shape) {
    bool batched = kernel->op->custom && hk_custom_notes_of(kernel).batched;
    if (batched && shape.rank > 0 && shape.dims[0] == kernel->shape.dims[0]) shape.dims[0] = HUSK_ANY;
    return shape;
}

static husk_tensor *written_input(husk_graph *graph, const hk_evaluation *evaluation,
                                  const husk_tensor *kernel, int index) {
    const husk_tensor *operand = kernel->inputs[index];
    char name[24];
    (void)snprintf(name, sizeof name, "x%d", index);
    husk_tensor *input = husk_input(graph, name, operand->dtype, declared_shape(kernel, operand->shape));
    void *data = hk_pool_alloc(&graph->pool, hk_tensor_bytes(operand), 1);
    if (!input || !data) return NULL;
    hk_scalars_store(data, evaluation->inputs[index], operand->dtype, hk_units(operand));
    return husk_write_shaped(input, operand->shape, data, hk_tensor_bytes(operand)) == HUSK_OK ? input : NULL;
}

static husk_tensor *record(husk_graph *graph, const hk_evaluation *evaluation, const husk_tensor *kernel) {
    husk_tensor **inputs = hk_pool_alloc(&graph->pool, (size_t)kernel->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    for (int i = 0; i < kernel->input_count; i++) {
        inputs[i] = written_input(graph, evaluation, kernel, i);
        if (!inputs[i]) return NULL;
    }
    hk_node_spec spec = hk_spec_of(kernel);
    spec.graph = graph;
    spec.inputs = inputs;
    spec.open_dims = NULL;
    husk_tensor *twin = hk_node_new(&spec);
    return kernel == evaluation->node ? twin
                                      : hk_extra_output(twin, (hk_node_spec){.op = evaluation->node->op});
}

static husk_status evaluate_in(husk_graph *graph, const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    const husk_tensor *kernel = node->op->op_class == HK_EXTRA_OUTPUT ? hk_kernel_of(node) : node;
    hk_output output = {.tensor = record(graph, evaluation, kernel)};
    void *data = output.tensor ? hk_pool_alloc(&graph->pool, hk_tensor_bytes(node), 1) : NULL;
    if (!data) return hk_failure();

    bool trains = kernel->op->custom && hk_custom_notes_of(kernel).training;
    hk_request request = {
        .mode = trains ? HUSK_MODE_TRAIN : HUSK_MODE_EVAL, .outputs = &output, .output_count = 1};
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(graph, &request, &plan));
    HK_TRY(hk_plan_run(plan, &(hk_run_args){.first_row = evaluation->args->first_row, .is_probe = true}));
    HK_TRY(hk_plan_read(plan, 0, data, hk_tensor_bytes(node)));
    hk_scalars_load(evaluation->result, data, node->dtype, hk_units(node));
    return HUSK_OK;
}

husk_status hk_evaluate_on_device(const hk_evaluation *evaluation) {
    husk_graph *graph =
        husk_graph_new(evaluation->node->graph->device,
                       &(husk_graph_opts){.seed = evaluation->args->seed, .precision = HUSK_PRECISION_FP32});
    if (!graph) return hk_failure();
    graph->random_counter = evaluation->args->random_counter;
    husk_status status = evaluate_in(graph, evaluation);
    husk_graph_free(graph);
    return status;
}
