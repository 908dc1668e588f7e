/* Building a row, and comparing what two devices make of it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/base/shape.h"
#include "core/graph/graph.h"
#include "husk/gradcheck.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "tool/cases/cases.h"
#include "tool/cases/compare.h"

#define MAX_RESULTS (3 * CASE_MAX_TENSORS)
/* The benchmark's values repeat after this prime, since drawing them all would take longer than timing. */
#define LARGE_PERIOD 1000003

/* --- Building ----------------------------------------------------------------------------------------- */

int64_t case_size(case_graph *c, int64_t tiny, int64_t usual, int64_t large) {
    if (c->scale == CASE_RANDOM)
        return 1 + (int64_t)(seeded_fraction(&c->random_state) * 2.0 * (double)usual);
    return c->scale == CASE_TINY ? tiny : c->scale == CASE_USUAL ? usual : large;
}

static void keep(const case_graph *c, husk_tensor **list, int *count, husk_tensor *tensor) {
    if (!tensor)
        hk_graph_failed(c->graph);
    else if (*count == CASE_MAX_TENSORS)
        hk_graph_fail(c->graph, HUSK_ERR_ARGUMENT, "a row has at most %d inputs and as many outputs",
                      CASE_MAX_TENSORS);
    else
        list[(*count)++] = tensor;
}

static husk_tensor *seeded_tensor(case_graph *c, husk_dtype dtype, husk_shape shape, double low,
                                  double high) {
    char name[32];
    snprintf(name, sizeof name, "input%d", husk_graph_count(c->graph, HUSK_INPUTS));
    husk_tensor *input = husk_input(c->graph, name, dtype, shape);
    int64_t count = husk_shape_count(shape);
    void *data = input ? hk_alloc((size_t)count, husk_dtype_size(dtype)) : NULL;
    if (!data) return hk_graph_failed(c->graph);
    size_t size = husk_dtype_size(dtype);
    int64_t drawn = c->scale == CASE_LARGE ? hk_min(count, LARGE_PERIOD) : count;
    seeded_values(data, dtype, drawn, (uint64_t)(seeded_fraction(&c->random_state) * 0x1p53), low, high);
    for (int64_t at = drawn; at < count; at += drawn)
        memcpy((char *)data + (size_t)at * size, data, (size_t)hk_min(drawn, count - at) * size);
    husk_status status = husk_write(input, data, (size_t)count * size);
    free(data);
    return status == HUSK_OK ? input : hk_graph_failed(c->graph);
}

husk_tensor *case_values(case_graph *c, husk_dtype dtype, husk_shape shape, double low, double high) {
    husk_tensor *input = seeded_tensor(c, dtype, shape, low, high);
    keep(c, c->inputs, &c->input_count, input);
    return input;
}

husk_tensor *case_input(case_graph *c, husk_shape shape) {
    return case_values(c, HUSK_F32, shape, -1, 1);
}

void case_output(case_graph *c, husk_tensor *tensor) {
    keep(c, c->outputs, &c->output_count, tensor);
}

static husk_mode mode_of(const op_case *row) {
    return row->flags & CASE_TRAINS ? HUSK_MODE_TRAIN : HUSK_MODE_EVAL;
}

static husk_precision precision_of(const op_case *row) {
    return row->flags & CASE_TF32   ? HUSK_PRECISION_TF32
           : row->flags & CASE_BF16 ? HUSK_PRECISION_BF16
           : row->flags & CASE_FP16 ? HUSK_PRECISION_FP16
                                    : HUSK_PRECISION_AUTO;
}

husk_status case_build(case_graph *c, const op_case *row, husk_device *device, case_scale scale,
                       uint64_t seed) {
    *c = (case_graph){
        .graph = husk_graph_new(device, &(husk_graph_opts){.seed = seed, .precision = precision_of(row)}),
        .scale = scale,
        .detail = row->detail,
        .random_state = seed};
    if (!c->graph) return hk_failure();
    row->build(c);
    for (int i = 0; i < c->output_count && mode_of(row) == HUSK_MODE_TRAIN; i++)
        c->outputs[i] = husk_in_mode(c->outputs[i], HUSK_MODE_TRAIN);
    HK_TRY(husk_graph_status(c->graph));
    return c->output_count > 0 ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "it has no output");
}

static husk_status name_the_row(husk_status status, const op_case *row, case_scale scale, uint64_t seed) {
    static const char *const scales[] = {"tiny", "usual", "random", "large"};
    if (status != HUSK_OK) hk_add_context("%s (%s sizes, seed %" PRIu64 ")", row->name, scales[scale], seed);
    return status;
}

/* --- Comparing ---------------------------------------------------------------------------------------- */

/* The outputs of a row, then its gradients. */
typedef struct results {
    case_graph row;
    int count;
    husk_tensor *tensors[MAX_RESULTS];
    const char *sources[MAX_RESULTS]; /* what a gradient is for */
    void *data[MAX_RESULTS];
    size_t bytes[MAX_RESULTS];
} results;

/* The weights are positive, so that gradients which are sums of them do not cancel. */
static husk_tensor *weighted_sum(case_graph *c) {
    husk_tensor *total = husk_full(c->graph, HUSK_F32, HUSK_SCALAR, 0);
    for (int i = 0; i < c->output_count; i++) {
        husk_shape shape;
        if (!hk_is_float(husk_tensor_dtype(c->outputs[i]))) continue;
        if (husk_resolve_shape(c->outputs[i], &shape) != HUSK_OK) return NULL;
        husk_tensor *weights = seeded_tensor(c, HUSK_F32, shape, 0.1, 2);
        total = husk_add(total, husk_sum(husk_mul(c->outputs[i], weights), HUSK_ALL_AXES));
    }
    return total;
}

static void add_gradient(results *found, husk_tensor *loss, husk_tensor *x, husk_mode mode) {
    if (!hk_is_float(husk_tensor_dtype(x)) || found->count == MAX_RESULTS) return;
    found->sources[found->count] = husk_tensor_name(x);
    found->tensors[found->count++] = husk_grad(loss, x, mode);
}

static husk_status compute(results *found, const op_case *row, husk_device *device, case_scale scale,
                           uint64_t seed) {
    case_graph *c = &found->row;
    HK_TRY(case_build(c, row, device, scale, seed));
    for (int i = 0; i < c->output_count; i++) found->tensors[found->count++] = c->outputs[i];
    if (!(row->flags & CASE_NO_GRADIENT)) {
        husk_tensor *loss = weighted_sum(c);
        for (int i = 0; i < c->input_count; i++) add_gradient(found, loss, c->inputs[i], mode_of(row));
        for (int i = 0; i < husk_graph_count(c->graph, HUSK_PARAMETERS); i++)
            add_gradient(found, loss, husk_graph_tensor(c->graph, HUSK_PARAMETERS, i), mode_of(row));
    }
    for (int i = 0; i < found->count; i++) {
        husk_shape shape;
        HK_TRY(husk_resolve_shape(found->tensors[i], &shape));
        found->bytes[i] =
            (size_t)husk_shape_count(shape) * husk_dtype_size(husk_tensor_dtype(found->tensors[i]));
        found->data[i] = hk_alloc(found->bytes[i], 1);
        if (!found->data[i]) return hk_failure();
    }
    return husk_read_many(found->count, found->tensors, found->data, found->bytes);
}

static void free_results(results *found) {
    for (int i = 0; i < found->count; i++) free(found->data[i]);
    husk_graph_free(found->row.graph);
}

static double tolerance_of(const op_case *row, husk_dtype dtype) {
    double rounding = dtype == HUSK_F16 ? 0x1p-10 : dtype == HUSK_BF16 ? 0x1p-7 : 0;
    return fmax(row->tolerance > 0 ? row->tolerance : 1e-5, rounding);
}

static husk_status compare_results(const op_case *row, const results *got, const results *want) {
    for (int i = 0; i < want->count; i++) {
        husk_dtype dtype = husk_tensor_dtype(want->tensors[i]);
        if (got->bytes[i] != want->bytes[i]) return hk_fail(HUSK_ERR_SHAPE, "result %d has another size", i);
        difference found = largest_difference(got->data[i], want->data[i], dtype,
                                              (int64_t)(want->bytes[i] / husk_dtype_size(dtype)));
        if (found.error <= tolerance_of(row, dtype)) continue;
        hk_set_error(HUSK_ERR_FAULT, "element %" PRId64 " is %.9g instead of %.9g, an error of %.2g",
                     found.index, found.got, found.want, found.error);
        if (want->sources[i])
            hk_add_context("the gradient of %s", want->sources[i]);
        else
            hk_add_context("output %d", i);
        return HUSK_ERR_FAULT;
    }
    return HUSK_OK;
}

husk_status case_compare(const op_case *row, husk_device *device, husk_device *reference, case_scale scale,
                         uint64_t seed) {
    results got = {0}, want = {0};
    husk_status status = compute(&want, row, reference, scale, seed);
    if (status == HUSK_OK) status = compute(&got, row, device, scale, seed);
    if (status == HUSK_OK) status = compare_results(row, &got, &want);
    free_results(&got);
    free_results(&want);
    return name_the_row(status, row, scale, seed);
}

husk_status case_check_gradients(const op_case *row, husk_device *reference, uint64_t seed) {
    if (row->flags & CASE_NO_GRADIENT) return HUSK_OK;
    case_graph c;
    husk_status status = case_build(&c, row, reference, CASE_TINY, seed);
    for (int i = 0; status == HUSK_OK && i < c.output_count; i++) {
        if (husk_tensor_dtype(c.outputs[i]) != HUSK_F32) continue;
        status =
            husk_gradcheck(c.outputs[i], &(husk_gradcheck_opts){.mode = mode_of(row), .seed = seed}, NULL);
        if (status != HUSK_OK) hk_add_context("output %d", i);
    }
    husk_graph_free(c.graph);
    return name_the_row(status, row, CASE_TINY, seed);
}
