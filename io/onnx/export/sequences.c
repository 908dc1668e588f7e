/* Writers of recurrent layers, attention, and the norms that go with it. */
#include "io/onnx/export/export.h"

#include "core/ops/attention.h"
#include "core/ops/leaf.h"
#include "core/ops/normalize.h"
#include "core/ops/recurrent.h"

#include <math.h>

static const char *emit_transpose(hk_onnx_exporter *e, const char *x, int rank, const int64_t *order) {
    hk_emit(e, "Transpose", x);
    return hk_with_ints(e, "perm", rank, order);
}

/* --- Recurrent layers ---------------------------------------------------------------------------------- */

/* The values, with the gates in ONNX's order and an axis for the direction. Runtimes fold this when loading.
 */
static const char *emit_by_gate(hk_onnx_exporter *e, int count, const char *const *values, int64_t cell,
                                int64_t units) {
    const char *parts[8];
    int gates = hk_gate_count(cell);
    for (int i = 0; i < count * gates; i++) {
        int64_t start = hk_onnx_gates[cell][i % gates] * units;
        parts[i] = hk_emit_slice(e, values[i / gates], 0, start, start + units, 1);
    }
    hk_onnx_emit_list(e, "Concat", count * gates, parts);
    const char *joined = hk_with_int(e, "axis", 0);
    return hk_emit(e, "Unsqueeze", joined, hk_emit_list(e, 0));
}

static const char *emit_first_state(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in,
                                    int input, int64_t units) {
    if (hk_is_fill(node->inputs[input], 0)) return "";
    const char *dims[] = {hk_emit_list(e, 1), hk_emit_size(e, in[HK_RECURRENT_X], 0), hk_emit_list(e, units)};
    hk_onnx_emit_list(e, "Concat", HK_COUNT(dims), dims);
    return hk_emit(e, "Expand", in[input], hk_with_int(e, "axis", 0));
}

static void emit_recurrent(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in,
                           const char **results) {
    const hk_recurrent_attrs *attrs = node->attrs;
    int64_t cell = attrs->cell, units = node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.dims[1];
    const char *inputs[7] = {emit_transpose(e, in[HK_RECURRENT_X], 3, (int64_t[]){1, 0, 2})};
    inputs[1] = emit_by_gate(e, 1, &in[HK_RECURRENT_INPUT_WEIGHT], cell, units);
    inputs[2] = emit_by_gate(e, 1, &in[HK_RECURRENT_HIDDEN_WEIGHT], cell, units);
    inputs[3] = emit_by_gate(
        e, 2, (const char *[]){in[HK_RECURRENT_INPUT_BIAS], in[HK_RECURRENT_HIDDEN_BIAS]}, cell, units);
    inputs[4] = node->inputs[HK_RECURRENT_LENGTHS]->shape.rank > 0 ? in[HK_RECURRENT_LENGTHS] : "";
    inputs[5] = emit_first_state(e, node, in, HK_RECURRENT_HIDDEN, units);
    inputs[6] = emit_first_state(e, node, in, HK_RECURRENT_CELL, units);
    results[HK_ALL_HIDDEN] = hk_onnx_emit_list(e,
                                               cell == HK_CELL_LSTM  ? "LSTM"
                                               : cell == HK_CELL_GRU ? "GRU"
                                                                     : "RNN",
                                               cell == HK_CELL_LSTM ? 7 : 6, inputs);
    results[HK_LAST_HIDDEN] = hk_with_output(e);
    results[HK_LAST_CELL] = cell == HK_CELL_LSTM ? hk_with_output(e) : NULL;
    hk_with_int(e, "hidden_size", units);
    if (attrs->reverse) hk_with_string(e, "direction", "reverse");
    if (cell == HK_CELL_GRU) hk_with_int(e, "linear_before_reset", 1);
    if (cell == HK_CELL_RELU) hk_with_strings(e, "activations", "Relu");
}

static bool is_same_layer(const husk_tensor *a, const husk_tensor *b) {
    return a && memcmp(a->attrs, b->attrs, offsetof(hk_recurrent_attrs, result)) == 0 &&
           memcmp(a->inputs, b->inputs, HK_RECURRENT_INPUTS * sizeof *a->inputs) == 0;
}

/* The results of one layer follow each other in a graph, and share one node in the file. */
static const char *write_recurrent(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    int64_t result = ((const hk_recurrent_attrs *)node->attrs)->result;
    if (!is_same_layer(e->recurrent_layer, node)) emit_recurrent(e, node, in, e->recurrent_results);
    e->recurrent_layer = node;
    const char *value = e->recurrent_results[result];
    if (!value) return hk_onnx_inexpressible(e, "the cell state of a layer that has none");
    value = hk_emit(e, "Squeeze", value, hk_emit_list(e, result == HK_ALL_HIDDEN));
    return result == HK_ALL_HIDDEN ? emit_transpose(e, value, 3, (int64_t[]){1, 0, 2}) : value;
}

/* --- Attention and norms ------------------------------------------------------------------------------- */

/* Spelled as runtimes and planning know it. */
static const char *write_attention(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    static const int64_t swap_heads[] = {0, 2, 1, 3};
    const hk_attention_attrs *attrs = node->attrs;
    const char *q = emit_transpose(e, in[HK_ATTENTION_QUERY], 4, swap_heads),
               *k = emit_transpose(e, in[HK_ATTENTION_KEY], 4, (int64_t[]){0, 2, 3, 1});
    const char *scores = hk_emit(e, "MatMul", q, k);
    scores = hk_emit(e, "Mul", scores, hk_emit_scalar(e, HUSK_F32, attrs->scale));
    if (node->inputs[HK_ATTENTION_MASK]->shape.rank > 0)
        scores = hk_emit(e, "Add", scores, in[HK_ATTENTION_MASK]);
    if (attrs->causal) {
        const char *query = hk_emit_counting(e, hk_emit_size(e, q, 2)),
                   *key = hk_emit_counting(e, hk_emit_size(e, k, 3));
        const char *is_later = hk_emit(e, "Greater", key, hk_emit(e, "Unsqueeze", query, hk_emit_list(e, 1)));
        scores = hk_emit(e, "Where", is_later, hk_emit_scalar(e, HUSK_F32, -INFINITY), scores);
    }
    const char *weights = hk_emit(e, "Softmax", scores);
    if (attrs->zero_masked_rows) {
        const char *is_nan = hk_emit(e, "IsNaN", weights);
        weights = hk_emit(e, "Where", is_nan, hk_emit_scalar(e, HUSK_F32, 0), weights);
    }
    return emit_transpose(
        e, hk_emit(e, "MatMul", weights, emit_transpose(e, in[HK_ATTENTION_VALUE], 4, swap_heads)), 4,
        swap_heads);
}

static const char *write_normalize(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_normalize_attrs *attrs = node->attrs;
    int rank = node->shape.rank, first = rank - (int)attrs->dimensions;
    husk_shape covered = husk_shape_of(rank - first, node->shape.dims + first);
    const char *x = in[0];
    if (attrs->centres && husk_shape_count(covered) >= 0) {
        const char *one = hk_emit_scalar(e, HUSK_F32, 1);
        hk_emit(e, "LayerNormalization", x, hk_emit(e, "Expand", one, hk_emit_shape(e, covered)));
        hk_with_int(e, "axis", first);
        return hk_with_float(e, "epsilon", attrs->epsilon);
    }
    const char *axes = hk_emit_axes(e, (1 << rank) - (1 << first));
    if (attrs->centres) x = hk_emit(e, "Sub", x, hk_emit(e, "ReduceMean", x, axes));
    const char *square = hk_emit(e, "ReduceMean", hk_emit(e, "Mul", x, x), axes);
    return hk_emit(
        e, "Div", x,
        hk_emit(e, "Sqrt", hk_emit(e, "Add", square, hk_emit_scalar(e, HUSK_F32, attrs->epsilon))));
}

const hk_onnx_writer hk_onnx_sequence_writers[] = {
    {&hk_op_recurrent, .write = write_recurrent},
    {&hk_op_attention, .write = write_attention},
    {&hk_op_normalize, .write = write_normalize},
    {0},
};
