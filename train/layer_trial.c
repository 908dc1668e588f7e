#include "train/layer_trial.h"

#include <math.h>
#include <stdlib.h>

#include "core/graph/graph.h"
#include "husk/gradcheck.h"
#include "husk/math.h"
#include "husk/model.h"
#include "io/file.h"

#define RESULT_NAME "husk_test_layer result"
#define WEIGHTS_NAME "husk_test_layer weights"
#define PARAMETER_NUDGE 0.25f /* weights of one and biases of zero hide mistakes */
#define DIFFERENCED_ELEMENTS 16

typedef struct trial {
    const hk_layer_subject *subject;
    husk_shape shape;
    hk_pool pool;
    husk_graph *tested, *reference, *loaded;
    uint32_t streams;
} trial;

/* --- Values -------------------------------------------------------------------------------------------- */

/* Writes random values to an input, or adds them to a parameter's. */
static husk_status scatter_values(trial *self, husk_tensor *leaf, husk_shape shape, double low, double high) {
    int64_t count = husk_shape_count(shape);
    if (count < 0 || hk_is_quantized(leaf->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "the layer must write its input '%s' itself",
                       husk_tensor_name(leaf));
    size_t bytes = husk_bytes_of(leaf->dtype, shape);
    hk_scalar *values = hk_pool_alloc(&self->pool, (size_t)count, sizeof *values);
    void *data = hk_pool_alloc(&self->pool, bytes, 1);
    if (!values || !data) return hk_failure();
    if (leaf->variable->shape.rank >= 0) HK_TRY(hk_variable_read_scalars(leaf->variable, values, data));
    hk_stream stream = {.seed = self->subject->test.seed, .counter = 1, .id = self->streams++};
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = hk_stream_bits(stream, (uint64_t)i);
        if (hk_is_float(leaf->dtype))
            values[i].f += low + (high - low) * hk_unit_uniform(bits);
        else
            values[i].i = bits & 1;
    }
    hk_scalars_store(data, values, leaf->dtype, count);
    return husk_write_shaped(leaf, shape, data, bytes);
}

static husk_shape with_sizes(const husk_graph *graph, husk_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        int symbol = hk_symbol_index(graph, shape.dims[axis]);
        if (symbol >= 0) shape.dims[axis] = graph->symbols[symbol].size;
    }
    return shape;
}

static husk_status fill_leaves(trial *self) {
    const husk_layer_test *test = &self->subject->test;
    const hk_named_list *inputs = &self->tested->roles[HUSK_INPUTS],
                        *parameters = &self->tested->roles[HUSK_PARAMETERS];
    for (int i = 0; i < inputs->count; i++) {
        husk_tensor *input = inputs->items[i].tensor;
        if (input->variable->shape.rank < 0)
            HK_TRY(
                scatter_values(self, input, with_sizes(self->tested, input->shape), test->low, test->high));
    }
    for (int i = 0; i < parameters->count; i++) {
        husk_tensor *parameter = parameters->items[i].tensor;
        HK_TRY(scatter_values(self, parameter, parameter->shape, -PARAMETER_NUDGE, PARAMETER_NUDGE));
    }
    return HUSK_OK;
}

/* Gives the leaves of `graph` with a role the values of their namesakes in the tested graph. */
static husk_status copy_leaves(const trial *self, husk_graph *graph, husk_role role) {
    for (int i = 0; i < graph->roles[role].count; i++) {
        hk_named named = graph->roles[role].items[i];
        const husk_tensor *original = hk_lookup(self->tested, named.name);
        if (!original || !original->variable || original->dtype != named.tensor->dtype)
            return hk_fail(HUSK_ERR_ARGUMENT, "the layer has no '%s' like that of its reference", named.name);
        HK_TRY(hk_input_resize(named.tensor, original->variable->shape));
        HK_TRY(hk_variable_copy_value(named.tensor->variable, original->variable));
    }
    return HUSK_OK;
}

/* --- The two graphs ------------------------------------------------------------------------------------ */

static husk_status record(trial *self, husk_device *device, husk_layer_fn layer, husk_graph **graph) {
    const husk_layer_test *test = &self->subject->test;
    *graph = husk_graph_new(device, &(husk_graph_opts){.seed = test->seed, .precision = HUSK_PRECISION_FP32});
    if (!*graph) return hk_failure();
    husk_shape declared = self->shape;
    if (declared.rank > 0 && test->smallest.dims[0] < test->largest.dims[0]) declared.dims[0] = HUSK_ANY;
    husk_tensor *x = husk_input(*graph, "x", HUSK_F32, declared);
    if (!x) return hk_failure();
    self->streams = 0;
    HK_TRY(scatter_values(self, x, self->shape, test->low, test->high));
    husk_tensor *y = layer(x, test->user);
    HK_TRY(husk_graph_status(*graph));
    if (!y || y->graph != *graph)
        return hk_fail(HUSK_ERR_ARGUMENT, "the layer must return a tensor of the graph of x");
    return husk_output(husk_in_mode(y, test->mode), RESULT_NAME) ? HUSK_OK : hk_failure();
}

static husk_status set_up(trial *self) {
    const hk_layer_subject *subject = self->subject;
    HK_TRY(record(self, subject->device, subject->layer, &self->tested));
    HK_TRY(record(self, subject->reference, subject->test.like ? subject->test.like : subject->layer,
                  &self->reference));
    HK_TRY(fill_leaves(self));
    HK_TRY(copy_leaves(self, self->reference, HUSK_INPUTS));
    HK_TRY(copy_leaves(self, self->reference, HUSK_PARAMETERS));
    return copy_leaves(self, self->reference, HUSK_VARIABLES);
}

static husk_tensor *result_of(const husk_graph *graph) {
    return hk_lookup(graph, RESULT_NAME);
}

/* --- Comparing ----------------------------------------------------------------------------------------- */

typedef struct values {
    husk_dtype dtype;
    husk_shape shape;
    hk_scalar *scalars;
} values;

/* With one plan, so that the backward pass runs as it does in training. */
static husk_status read_values(trial *self, husk_tensor *const *tensors, int count, values *read) {
    void **data = hk_pool_alloc(&self->pool, (size_t)count, sizeof *data);
    size_t *bytes = hk_pool_alloc(&self->pool, (size_t)count, sizeof *bytes);
    if (!data || !bytes) return hk_failure();
    for (int i = 0; i < count; i++) {
        HK_TRY(husk_resolve_shape(tensors[i], &read[i].shape));
        read[i].dtype = tensors[i]->dtype;
        bytes[i] = husk_bytes_of(read[i].dtype, read[i].shape);
        data[i] = hk_pool_alloc(&self->pool, bytes[i], 1);
        read[i].scalars =
            hk_pool_alloc(&self->pool, (size_t)husk_shape_count(read[i].shape), sizeof(hk_scalar));
        if (!data[i] || !read[i].scalars) return hk_failure();
    }
    HK_TRY(husk_read_many(count, tensors, data, bytes));
    for (int i = 0; i < count; i++)
        hk_scalars_load(read[i].scalars, data[i], read[i].dtype, hk_unit_count(read[i].dtype, read[i].shape));
    return HUSK_OK;
}

/* The first element that differs, or -1. A tolerance of 0 asks for the same bits. */
static int64_t first_difference(values got, values want, double tolerance) {
    int64_t count = hk_unit_count(want.dtype, want.shape);
    bool exact = tolerance == 0 || !hk_is_float(want.dtype);
    double typical = exact ? 0 : hk_typical_size(want.scalars, count);
    tolerance = fmax(tolerance, 2 * hk_dtype_epsilon(want.dtype));
    for (int64_t i = 0; i < count; i++) {
        if (got.scalars[i].i == want.scalars[i].i) continue;
        double a = got.scalars[i].f, b = want.scalars[i].f;
        if (exact) return i;
        if (isnan(a) && isnan(b)) continue;
        if (!isfinite(b) || !(fabs(a - b) <= tolerance * (fmax(fabs(b), typical) + 0.1))) return i;
    }
    return -1;
}

static husk_status compare(values got, values want, double tolerance, const char *name, const char *other) {
    const char *what = name ? "the gradient for " : "y";
    name = name ? name : "";
    if (got.dtype != want.dtype || !hk_shape_equal(got.shape, want.shape))
        return hk_fail(HUSK_ERR_FAULT, "%s%s is %s %s, but %s gives %s %s", what, name,
                       husk_dtype_name(got.dtype), hk_shape_text(got.shape).chars, other,
                       husk_dtype_name(want.dtype), hk_shape_text(want.shape).chars);
    int64_t at = first_difference(got, want, tolerance);
    if (at < 0) return HUSK_OK;
    double value = hk_scalar_to_double(got.scalars[at], got.dtype);
    return hk_fail(HUSK_ERR_FAULT, "%s%s%s is %s, but %s gives %s%s", what, name,
                   hk_shape_text(hk_shape_place(got.shape, at)).chars,
                   isnan(value) ? "NaN" : hk_number_text(value, 7).chars, other,
                   hk_number_text(hk_scalar_to_double(want.scalars[at], want.dtype), 7).chars,
                   isnan(value)
                       ? "; memory that nothing wrote, or that lies past a tensor, holds NaN in this test"
                       : "");
}

static husk_status compare_results(trial *self, husk_graph *other, double tolerance, const char *other_name) {
    values got, want;
    HK_TRY(read_values(self, (husk_tensor *[]){result_of(self->tested)}, 1, &got));
    HK_TRY(read_values(self, (husk_tensor *[]){result_of(other)}, 1, &want));
    return compare(got, want, tolerance, NULL, other_name);
}

/* Of a randomly weighted sum of the result, for the leaves called `names`. */
static husk_status read_gradients(trial *self, husk_graph *graph, const char *const *names, int count,
                                  values *read) {
    husk_tensor *y = husk_cast(result_of(graph), HUSK_F32);
    husk_shape shape;
    HK_TRY(husk_resolve_shape(y, &shape));
    husk_tensor *weights = husk_input(graph, WEIGHTS_NAME, HUSK_F32, y->shape);
    husk_tensor **gradients = hk_pool_alloc(&self->pool, (size_t)count, sizeof *gradients);
    if (!weights || !gradients) return hk_failure();
    self->streams = UINT16_MAX;
    HK_TRY(scatter_values(self, weights, shape, -1, 1));
    husk_tensor *weighted = husk_mul(y, weights);
    for (int i = 0; i < count; i++)
        gradients[i] = husk_grad(weighted, husk_find(graph, names[i]), HUSK_MODE_EVAL);
    HK_TRY(husk_graph_status(graph));
    return read_values(self, gradients, count, read);
}

static husk_status compare_gradients(trial *self) {
    size_t room = (size_t)self->tested->roles[HUSK_NAMED].count;
    const char **names = hk_pool_alloc(&self->pool, room, sizeof *names);
    values *got = hk_pool_alloc(&self->pool, 2 * room, sizeof *got), *want = got ? got + room : NULL;
    if (!names || !got) return hk_failure();
    int count = 0;
    const hk_named_list *lists[] = {&self->tested->roles[HUSK_INPUTS], &self->tested->roles[HUSK_PARAMETERS]};
    for (int list = 0; list < HK_COUNT(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++)
            if (lists[list]->items[i].tensor->dtype == HUSK_F32) names[count++] = lists[list]->items[i].name;
    }
    HK_TRY(read_gradients(self, self->tested, names, count, got));
    HK_TRY(read_gradients(self, self->reference, names, count, want));
    for (int i = 0; i < count; i++)
        HK_TRY(compare(got[i], want[i], self->subject->test.tolerance, names[i], "the reference"));
    return HUSK_OK;
}

static husk_status compare_after_loading(trial *self) {
    void *file;
    size_t bytes;
    HK_TRY(husk_save_memory(self->tested, ".husk", &file, &bytes, NULL));
    self->loaded = husk_load_memory(self->subject->device, file, bytes,
                                    &(husk_load_opts){.precision = HUSK_PRECISION_FP32});
    free(file);
    if (!self->loaded) return hk_failure();
    HK_TRY(copy_leaves(self, self->loaded, HUSK_INPUTS));
    return compare_results(self, self->loaded, 0, "a saved and loaded copy");
}

static husk_status run_checks(trial *self) {
    const husk_layer_test *test = &self->subject->test;
    HK_TRY(set_up(self));
    HK_TRY(compare_results(self, self->reference, test->tolerance, "the reference"));
    HK_TRY(compare_after_loading(self));
    husk_tensor *y = result_of(self->reference);
    if (test->forward_only || !hk_is_float(y->dtype)) return HUSK_OK;
    HK_TRY(husk_gradcheck(y, &(husk_gradcheck_opts){.max_elements = DIFFERENCED_ELEMENTS, .seed = test->seed},
                          NULL));
    return compare_gradients(self);
}

husk_status hk_try_layer(const hk_layer_subject *subject, husk_shape shape) {
    trial self = {.subject = subject, .shape = shape};
    husk_status status = run_checks(&self);
    husk_graph_free(self.tested);
    husk_graph_free(self.reference);
    husk_graph_free(self.loaded);
    hk_pool_free(&self.pool);
    return status;
}
