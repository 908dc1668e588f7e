#include "train/gradcheck_probe.h"

#include <stdlib.h>

#include "husk/math.h"

#define WEIGHTS_NAME "husk_gradcheck weights"

husk_tensor *hk_probe_leaf(const hk_probe *probe, const husk_tensor *original) {
    return original->variable && original->name ? hk_lookup(probe->graph, original->name) : NULL;
}

static husk_status copy_input(const hk_probe *probe, const husk_tensor *input) {
    husk_tensor *twin = hk_probe_leaf(probe, input);
    if (!twin || input->variable->shape.rank < 0) return HUSK_OK; /* planning names an unwritten input */
    HK_TRY(hk_input_resize(twin, input->variable->shape));
    return hk_variable_copy_value(twin->variable, input->variable);
}

/* The copy has the same seed, counter and streams, and so draws what the original would. */
static husk_status copy_graph(hk_probe *probe, husk_tensor *y, husk_mode mode) {
    const husk_graph *source = y->graph;
    husk_graph_opts opts = source->opts;
    opts.precision = HUSK_PRECISION_FP32;
    probe->graph = husk_graph_new(source->device, &opts);
    if (!probe->graph) return hk_failure();
    probe->graph->random_counter = source->random_counter;
    husk_tensor *twin = husk_copy_subgraph(probe->graph, y, &(husk_copy_opts){.own_variables = true});
    probe->y = husk_in_mode(husk_cast(twin, HUSK_F32), mode);
    if (!probe->y) return hk_failure();

    for (int i = 0; i < source->symbol_count; i++) {
        const hk_symbol *symbol = &source->symbols[i];
        if (symbol->size >= 0)
            HK_TRY(husk_set_symbol(probe->graph, husk_symbol(probe->graph, symbol->name), symbol->size));
    }
    for (int i = 0; i < source->roles[HUSK_INPUTS].count; i++)
        HK_TRY(copy_input(probe, source->roles[HUSK_INPUTS].items[i].tensor));
    return HUSK_OK;
}

/* Even weights would hide every fault of a result whose sum is constant, such as a softmax. */
static husk_status weigh(hk_probe *probe, uint64_t seed) {
    husk_shape shape;
    HK_TRY(husk_resolve_shape(probe->y, &shape));
    probe->count = husk_shape_count(shape);
    probe->weights = hk_alloc(probe->count, 2 * sizeof(float));
    if (!probe->weights) return hk_failure();
    probe->floats = probe->weights + probe->count;
    for (int64_t i = 0; i < probe->count; i++) {
        uint32_t bits = hk_stream_bits((hk_stream){.seed = seed}, i);
        float weight = 0.5f + hk_unit_uniform(bits);
        probe->weights[i] = probe->count == 1 ? 1 : bits & 1 ? weight : -weight;
    }
    husk_tensor *weights = husk_input(probe->graph, WEIGHTS_NAME, HUSK_F32, shape);
    probe->weighted = husk_mul(probe->y, weights);
    if (!probe->weighted) return hk_failure();
    return husk_write(weights, probe->weights, probe->count * sizeof(float));
}

/* Lowers `tensors` and loads their leaves. The caller frees both results, whatever the status. */
static husk_status interpret(husk_tensor *const *tensors, int count, hk_program *program,
                             hk_interpreter **interpreter) {
    hk_output *outputs = hk_alloc(count, sizeof *outputs);
    if (!outputs) return hk_failure();
    for (int i = 0; i < count; i++) outputs[i].tensor = tensors[i];
    husk_status status = hk_program_lower(tensors[0]->graph,
                                          &(hk_request){.outputs = outputs, .output_count = count}, program);
    free(outputs);
    HK_TRY(status);

    husk_tensor **targets = hk_alloc(count, sizeof *targets);
    if (!targets) return hk_failure();
    for (int i = 0; i < count; i++) targets[i] = program->outputs[i].tensor;
    *interpreter = hk_interpreter_new(program->graph, targets, count, true);
    free(targets);
    return *interpreter ? hk_interpreter_load(*interpreter) : hk_failure();
}

/* Runs, and lays the program's outputs side by side. */
static husk_status run(const hk_probe *probe, const hk_program *program, hk_interpreter *interpreter,
                       double *values) {
    hk_run_args args = {.seed = probe->graph->opts.seed, .random_counter = probe->graph->random_counter};
    hk_fault fault = {0};
    HK_TRY(hk_interpreter_run(interpreter, &args, &fault));
    for (int i = 0; i < program->output_count; i++) {
        const husk_tensor *output = program->outputs[i].tensor;
        const hk_scalar *scalars = hk_interpreter_scalars(interpreter, output);
        for (int64_t k = 0, count = hk_count(output); k < count; k++) *values++ = scalars[k].f;
    }
    return hk_fault_report(&fault);
}

husk_status hk_probe_open(hk_probe *probe, husk_tensor *y, husk_mode mode, uint64_t seed) {
    *probe = (hk_probe){.in_double = y->graph->device->info.kind == HUSK_DEVICE_REFERENCE};
    HK_TRY(copy_graph(probe, y, mode));
    HK_TRY(weigh(probe, seed));
    return probe->in_double ? interpret(&probe->y, 1, &probe->program, &probe->interpreter) : HUSK_OK;
}

void hk_probe_free(hk_probe *probe) {
    hk_interpreter_free(probe->interpreter);
    hk_program_free(&probe->program);
    husk_graph_free(probe->graph);
    free(probe->weights);
}

/* --- Gradients ----------------------------------------------------------------------------------------- */

static husk_status interpret_gradients(const hk_probe *probe, husk_tensor *const *tensors, int count,
                                       double *gradients) {
    hk_program program = {0};
    hk_interpreter *interpreter = NULL;
    husk_status status = interpret(tensors, count, &program, &interpreter);
    if (status == HUSK_OK) status = run(probe, &program, interpreter, gradients);
    hk_interpreter_free(interpreter);
    hk_program_free(&program);
    return status;
}

static husk_status read_gradients(hk_pool *pool, husk_tensor *const *leaves, husk_tensor *const *tensors,
                                  int count, double *gradients) {
    void **data = hk_pool_alloc(pool, count, sizeof *data);
    size_t *bytes = hk_pool_alloc(pool, count, sizeof *bytes);
    if (!data || !bytes) return hk_failure();
    for (int i = 0; i < count; i++) {
        bytes[i] = hk_variable_bytes(leaves[i]->variable);
        data[i] = hk_pool_alloc(pool, bytes[i], 1);
        if (!data[i]) return hk_failure();
    }
    HK_TRY(husk_read_many(count, tensors, data, bytes));
    for (int i = 0; i < count; i++)
        for (size_t k = 0; k < bytes[i] / sizeof(float); k++) *gradients++ = ((const float *)data[i])[k];
    return HUSK_OK;
}

husk_status hk_probe_gradients(hk_probe *probe, husk_tensor *const *leaves, int count, double *gradients) {
    hk_pool pool = {0};
    husk_tensor **tensors = hk_pool_alloc(&pool, count, sizeof *tensors);
    if (!tensors) return hk_failure();
    for (int i = 0; i < count; i++) tensors[i] = husk_grad(probe->weighted, leaves[i], HUSK_MODE_EVAL);
    husk_status status = husk_graph_status(probe->graph);
    if (status == HUSK_OK)
        status = probe->in_double ? interpret_gradients(probe, tensors, count, gradients)
                                  : read_gradients(&pool, leaves, tensors, count, gradients);
    hk_pool_free(&pool);
    return status;
}

/* --- Moving one element -------------------------------------------------------------------------------- */

husk_status hk_probe_value(hk_probe *probe, double *y) {
    if (probe->in_double) return run(probe, &probe->program, probe->interpreter, y);
    HK_TRY(husk_read(probe->y, probe->floats, probe->count * sizeof(float)));
    for (int64_t i = 0; i < probe->count; i++) y[i] = probe->floats[i];
    return HUSK_OK;
}

static husk_status interpret_at(hk_probe *probe, const husk_tensor *leaf, int64_t index, double value,
                                double *y) {
    const husk_graph *lowered = probe->program.graph;
    hk_scalar unused = {0}, *scalar = &unused;
    for (int id = 0; id < lowered->node_count; id++)
        if (lowered->nodes[id]->variable == leaf->variable)
            scalar = hk_interpreter_scalars(probe->interpreter, lowered->nodes[id]) + index;
    double before = scalar->f;
    scalar->f = value;
    husk_status status = hk_probe_value(probe, y);
    scalar->f = before;
    return status;
}

husk_status hk_probe_at(hk_probe *probe, husk_tensor *leaf, float *values, int64_t index, double value,
                        double *y) {
    if (probe->in_double) return interpret_at(probe, leaf, index, value, y);
    float before = values[index];
    values[index] = (float)value;
    husk_status status = hk_variable_write(leaf->variable, values);
    values[index] = before;
    HK_TRY(status);
    HK_TRY(hk_probe_value(probe, y));
    return hk_variable_write(leaf->variable, values);
}
