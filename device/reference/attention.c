#include "core/ops/attention.h"

#include <math.h>
#include <stdlib.h>

#include "device/reference/reference.h"

enum { BATCH, LENGTH, HEADS, WIDTH };

typedef struct query {
    int64_t sample, position, head;
} query;

/* Where the row of a tensor [n, length, heads, width] starts that goes with the query's head. */
static int64_t row_at(const husk_tensor *tensor, query at, int64_t position) {
    const int64_t *dims = tensor->shape.dims;
    return ((at.sample * dims[LENGTH] + position) * dims[HEADS] + at.head) * dims[WIDTH];
}

static const hk_scalar *row_of(const hk_evaluation *run, int input, query at, int64_t position) {
    return run->inputs[input] + row_at(run->node->inputs[input], at, position);
}

static double dot(const hk_evaluation *run, int input, query at, int keyed_input, int64_t key) {
    const hk_scalar *a = row_of(run, input, at, at.position), *b = row_of(run, keyed_input, at, key);
    double sum = 0;
    for (int64_t i = 0; i < run->node->inputs[input]->shape.dims[WIDTH]; i++) sum += a[i].f * b[i].f;
    return sum;
}

static double score(const hk_evaluation *run, query at, int64_t key) {
    const hk_attention_attrs *attrs = run->node->attrs;
    husk_shape mask = run->node->inputs[HK_ATTENTION_MASK]->shape;
    int64_t place[] = {at.sample, at.head, at.position, key}, offset = 0;
    for (int axis = 0; axis < mask.rank; axis++)
        offset = offset * mask.dims[axis] + place[axis] % mask.dims[axis];
    if (attrs->causal && key > at.position) return -INFINITY;
    double bias = run->inputs[HK_ATTENTION_MASK][offset].f,
           product = dot(run, HK_ATTENTION_QUERY, at, HK_ATTENTION_KEY, key) * attrs->scale;
    return product + bias;
}

static void add_row(const hk_evaluation *run, query at, int64_t to, double factor, int input, int64_t from) {
    hk_scalar *sum = run->result + row_at(run->node, at, to);
    const hk_scalar *row = row_of(run, input, at, from);
    for (int64_t i = 0; i < run->node->shape.dims[WIDTH]; i++) sum[i].f += factor * row[i].f;
}

/* Adds one query's part of whichever result is asked for. It trusts neither the statistics nor the result.
 */
static void attend(const hk_evaluation *run, query at, double *weights, int64_t keys) {
    const hk_attention_attrs *attrs = run->node->attrs;
    const hk_op *op = run->node->op;
    double largest = -INFINITY, total = 0, offset = 0;
    for (int64_t key = 0; key < keys; key++) largest = fmax(largest, weights[key] = score(run, at, key));
    if (largest == -INFINITY) largest = 0;
    for (int64_t key = 0; key < keys; key++) total += weights[key] = exp(weights[key] - largest);
    double inverse = total == 0 && attrs->zero_masked_rows ? 0 : 1 / total;
    for (int64_t key = 0; key < keys; key++) weights[key] *= inverse;
    if (op == &hk_op_attention_statistics) {
        run->result[row_at(run->node, at, at.position)].f = largest;
        run->result[row_at(run->node, at, at.position) + 1].f = inverse;
        return;
    }
    bool needs_slopes = op == &hk_op_attention_grad || op == &hk_op_attention_key_grad;
    for (int64_t key = 0; needs_slopes && key < keys; key++)
        offset += weights[key] * dot(run, HK_ATTENTION_DY, at, HK_ATTENTION_VALUE, key);
    for (int64_t key = 0; key < keys; key++) {
        double slope = needs_slopes ? weights[key] *
                                          (dot(run, HK_ATTENTION_DY, at, HK_ATTENTION_VALUE, key) - offset) *
                                          attrs->scale
                                    : 0;
        if (op == &hk_op_attention) add_row(run, at, at.position, weights[key], HK_ATTENTION_VALUE, key);
        if (op == &hk_op_attention_grad) add_row(run, at, at.position, slope, HK_ATTENTION_KEY, key);
        if (op == &hk_op_attention_key_grad) add_row(run, at, key, slope, HK_ATTENTION_QUERY, at.position);
        if (op == &hk_op_attention_value_grad)
            add_row(run, at, key, weights[key], HK_ATTENTION_DY, at.position);
    }
}

static husk_status attention(const hk_evaluation *run) {
    const int64_t *dims = run->node->inputs[HK_ATTENTION_QUERY]->shape.dims;
    int64_t keys = run->node->inputs[HK_ATTENTION_KEY]->shape.dims[LENGTH];
    double *weights = hk_alloc((size_t)keys, sizeof *weights);
    if (!weights) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < dims[BATCH] * dims[LENGTH] * dims[HEADS]; i++)
        attend(run, (query){i / dims[HEADS] / dims[LENGTH], i / dims[HEADS] % dims[LENGTH], i % dims[HEADS]},
               weights, keys);
    free(weights);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_attention[] = {{&hk_op_attention, attention},
                                                      {&hk_op_attention_statistics, attention},
                                                      {&hk_op_attention_grad, attention},
                                                      {&hk_op_attention_key_grad, attention},
                                                      {&hk_op_attention_value_grad, attention},
                                                      {0}};
