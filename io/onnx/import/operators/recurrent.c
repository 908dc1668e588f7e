/* RNN, LSTM and GRU. The forms that PyTorch and Keras write are one op. The rarer ones are unrolled. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/recurrent.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"

#include <math.h>
#include <strings.h>

#define MAX_UNROLLED_STEPS 4096
#define NODES_IN_STEP 64

enum { X, WEIGHT, HIDDEN_WEIGHT, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static hk_cell cell_of(hk_onnx_node *node) {
    static const char *const usual[][3] = {[HK_CELL_TANH] = {"Tanh"},
                                           [HK_CELL_RELU] = {"Relu"},
                                           [HK_CELL_LSTM] = {"Sigmoid", "Tanh", "Tanh"},
                                           [HK_CELL_GRU] = {"Sigmoid", "Tanh"}};
    const Hk__Onnx__Attribute *given = hk_onnx_typed(node, "activations", HK_ONNX_STRINGS);
    size_t count = given ? given->n_strings : 0;
    hk_cell cell = strcmp(node->entry->name, "LSTM") == 0                    ? HK_CELL_LSTM
                   : strcmp(node->entry->name, "GRU") == 0                   ? HK_CELL_GRU
                   : count > 0 && strcasecmp(given->strings[0], "Relu") == 0 ? HK_CELL_RELU
                                                                             : HK_CELL_TANH;
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(given->strings[i], usual[cell][i % (size_t)hk_max(hk_gate_count(cell) - 1, 1)]) != 0)
            hk_onnx_unsupported(node, "other activations than the usual ones");
    if (hk_onnx_int(node, "input_forget", 0)) hk_onnx_unsupported(node, "coupled input and forget gates");
    return cell;
}

static husk_tensor *in_husk_order(husk_tensor *by_gate, hk_cell cell) {
    int gates = hk_gate_count(cell);
    husk_tensor *parts[4], *ordered[4];
    if (gates == 1 || husk_split(by_gate, 0, gates, NULL, parts) != HUSK_OK) return by_gate;
    for (int i = 0; i < gates; i++) ordered[hk_onnx_gates[cell][i]] = parts[i];
    return husk_concat(gates, ordered, 0);
}

/* At a baked batch, exporters store the zeros that all sequences start from. */
static husk_tensor *first_state(hk_onnx_node *node, int input, int direction, int batch_axis) {
    husk_tensor *states = node->inputs[input];
    if (!states) return NULL;
    const hk_scalar *known = hk_onnx_scalars(node->importer, node->values[input]);
    int64_t zeros = 0;
    while (known && zeros < hk_count(states) && known[zeros].f == 0) zeros++;
    if (known && zeros == hk_count(states)) return NULL;
    if (states->shape.dims[batch_axis] >= 0) node->importer->needs_baked_batch = true;
    return hk_onnx_select(states, 1 - batch_axis, direction);
}

/* --- Unrolling, for peepholes, clipping, and a GRU that resets before its product ---------------------- */

static husk_tensor *gate(husk_tensor *all, int index, int64_t units) {
    return husk_slice(all, 0, index * units, (index + 1) * units, 1);
}

typedef struct stepper {
    husk_tensor *const *in; /* as for hk_recurrent() */
    husk_tensor *peepholes, *x, *hidden, *cell;
    int64_t units;
    double clip;
    bool resets_last;
} stepper;

static husk_tensor *from_hidden(const stepper *s, int index, husk_tensor *hidden) {
    husk_tensor *product = husk_linear(hidden, gate(s->in[HK_RECURRENT_HIDDEN_WEIGHT], index, s->units));
    return husk_add(product, gate(s->in[HK_RECURRENT_HIDDEN_BIAS], index, s->units));
}

/* What a gate's activation takes. */
static husk_tensor *with_input(const stepper *s, int index, husk_tensor *rest) {
    return husk_clamp(husk_add(husk_slice(s->x, 1, index * s->units, (index + 1) * s->units, 1), rest),
                      -s->clip, s->clip);
}

static husk_tensor *sigmoid_gate(const stepper *s, int index, int peephole) {
    husk_tensor *sum = from_hidden(s, index, s->hidden);
    if (s->peepholes) sum = husk_add(sum, husk_mul(s->cell, gate(s->peepholes, peephole, s->units)));
    return husk_sigmoid(with_input(s, index, sum));
}

static void advance(stepper *s, hk_cell cell) {
    if (cell == HK_CELL_LSTM) {
        husk_tensor *candidate = husk_tanh(with_input(s, 2, from_hidden(s, 2, s->hidden)));
        husk_tensor *added = husk_mul(sigmoid_gate(s, 0, 0), candidate);
        s->cell = husk_add(added, husk_mul(sigmoid_gate(s, 1, 2), s->cell));
        husk_tensor *output = sigmoid_gate(s, 3, 1);
        s->hidden = husk_mul(output, husk_tanh(s->cell));
    } else if (cell == HK_CELL_GRU) {
        husk_tensor *reset = sigmoid_gate(s, 0, 0), *update = sigmoid_gate(s, 1, 0);
        husk_tensor *own = s->resets_last ? husk_mul(reset, from_hidden(s, 2, s->hidden))
                                          : from_hidden(s, 2, husk_mul(reset, s->hidden));
        husk_tensor *candidate = husk_tanh(with_input(s, 2, own));
        s->hidden = husk_add(candidate, husk_mul(update, husk_sub(s->hidden, candidate)));
    } else {
        s->hidden =
            (cell == HK_CELL_RELU ? husk_relu : husk_tanh)(with_input(s, 0, from_hidden(s, 0, s->hidden)));
    }
}

static void unroll(hk_onnx_node *node, stepper *s, hk_cell cell, bool reverse, husk_tensor **results) {
    husk_tensor *const *in = s->in;
    int64_t steps = in[HK_RECURRENT_X]->shape.dims[1];
    node->importer->step_budget -= NODES_IN_STEP * steps;
    bool fits = steps >= 1 && steps <= MAX_UNROLLED_STEPS && node->importer->step_budget >= 0;
    husk_tensor **all = fits ? hk_pool_alloc(&node->importer->pool, (size_t)steps, sizeof *all) : NULL;
    if (!fits)
        hk_onnx_unsupported(
            node, "peepholes or clipping or a reset before the product over an open or long sequence");
    if (!all) return;
    husk_tensor *sums =
        husk_add(husk_linear(in[HK_RECURRENT_X], in[HK_RECURRENT_INPUT_WEIGHT]), in[HK_RECURRENT_INPUT_BIAS]);
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, sums, 0, 1);
    hk_onnx_add_dim(&dims, s->units);
    husk_tensor *zeros = hk_onnx_expanded(husk_scalar(sums, 0), &dims);
    s->hidden = in[HK_RECURRENT_HIDDEN] ? in[HK_RECURRENT_HIDDEN] : zeros;
    s->cell = in[HK_RECURRENT_CELL] ? in[HK_RECURRENT_CELL] : zeros;
    for (int64_t done = 0; done < steps; done++) {
        int64_t time = reverse ? steps - 1 - done : done;
        stepper before = *s;
        s->x = hk_onnx_select(sums, 1, time);
        advance(s, cell);
        all[time] = s->hidden;
        if (!in[HK_RECURRENT_LENGTHS]) continue;
        husk_tensor *lengths = husk_unsqueeze(in[HK_RECURRENT_LENGTHS], HUSK_AXES(1)),
                    *counts = husk_gt(lengths, husk_scalar(lengths, (double)time));
        all[time] = husk_where(counts, s->hidden, zeros);
        s->hidden = husk_where(counts, s->hidden, before.hidden);
        s->cell = husk_where(counts, s->cell, before.cell);
    }
    results[HK_ALL_HIDDEN] = husk_stack((int)steps, all, 1);
    results[HK_LAST_HIDDEN] = s->hidden;
    results[HK_LAST_CELL] = s->cell;
}

/* --- The operator -------------------------------------------------------------------------------------- */

static void build_direction(hk_onnx_node *node, hk_cell cell, int direction, bool reverse, int batch_axis,
                            husk_tensor **results) {
    husk_tensor *x = node->inputs[X],
                *in[HK_RECURRENT_INPUTS] = {[HK_RECURRENT_LENGTHS] = node->inputs[LENGTHS]};
    int64_t units = node->inputs[HIDDEN_WEIGHT]->shape.dims[2], sums = hk_gate_count(cell) * units;
    husk_tensor *biases = node->inputs[BIAS] ? hk_onnx_select(node->inputs[BIAS], 0, direction)
                                             : husk_full(node->graph, x->dtype, HUSK_SHAPE(2 * sums), 0);
    in[HK_RECURRENT_X] = batch_axis == 0 ? x : husk_transpose(x, 0, 1);
    in[HK_RECURRENT_INPUT_WEIGHT] = in_husk_order(hk_onnx_select(node->inputs[WEIGHT], 0, direction), cell);
    in[HK_RECURRENT_HIDDEN_WEIGHT] =
        in_husk_order(hk_onnx_select(node->inputs[HIDDEN_WEIGHT], 0, direction), cell);
    in[HK_RECURRENT_INPUT_BIAS] = in_husk_order(gate(biases, 0, sums), cell);
    in[HK_RECURRENT_HIDDEN_BIAS] = in_husk_order(gate(biases, 1, sums), cell);
    in[HK_RECURRENT_HIDDEN] = first_state(node, FIRST_HIDDEN, direction, batch_axis);
    in[HK_RECURRENT_CELL] = first_state(node, FIRST_CELL, direction, batch_axis);
    stepper s = {.in = in,
                 .peepholes =
                     node->inputs[PEEPHOLES] ? hk_onnx_select(node->inputs[PEEPHOLES], 0, direction) : NULL,
                 .units = units,
                 .clip = hk_onnx_float(node, "clip", INFINITY),
                 .resets_last = hk_onnx_int(node, "linear_before_reset", 0) != 0};
    if (node->graph->status != HUSK_OK) return;
    if (s.peepholes || s.clip != INFINITY || (cell == HK_CELL_GRU && !s.resets_last))
        unroll(node, &s, cell, reverse, results);
    else
        hk_recurrent(cell, reverse, in, results);
}

static husk_tensor *build_recurrent(hk_onnx_node *node) {
    static const char *const ways[] = {"forward", "reverse", "bidirectional", NULL};
    husk_tensor *x = node->inputs[X];
    husk_shape weight = node->inputs[HIDDEN_WEIGHT]->shape;
    int way = hk_onnx_choice(node, "direction", ways, FORWARD), directions = way == BIDIRECTIONAL ? 2 : 1,
        batch_axis = !hk_onnx_int(node, "layout", 0);
    if (x->shape.rank != 3 || weight.rank != 3 || weight.dims[0] != directions || weight.dims[2] < 1)
        return hk_onnx_fail(node,
                            "takes sequences and weights of 3 dimensions, with a weight for each direction");
    hk_onnx_works_along(node, x, 1 - batch_axis);
    hk_cell cell = cell_of(node);
    husk_tensor *results[2][HK_RECURRENT_RESULTS] = {{NULL}};
    for (int i = 0; i < directions; i++)
        build_direction(node, cell, i, way == REVERSE || i == 1, batch_axis, results[i]);
    for (int i = 0; i < HK_RECURRENT_RESULTS; i++) {
        husk_tensor *both =
            husk_cast(husk_stack(directions, (husk_tensor *[]){results[0][i], results[1][i]}, -2), x->dtype);
        node->outputs[i] = batch_axis == 0 ? both
                                           : husk_permute(both, i == HK_ALL_HIDDEN ? HUSK_AXES(1, 2, 0, 3)
                                                                                   : HUSK_AXES(1, 0, 2));
    }
    return node->outputs[0];
}

#define RECURRENT                                                                                            \
    "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence "
#define WEIGHTS (1u << WEIGHT | 1u << HIDDEN_WEIGHT | 1u << BIAS | 1u << PEEPHOLES)

const hk_onnx_operator hk_onnx_recurrent_operators[] = {
    {"GRU", 3, 6, WEIGHTS, RECURRENT "linear_before_reset", .build = build_recurrent},
    {"LSTM", 3, 8, WEIGHTS, RECURRENT "input_forget", .build = build_recurrent},
    {"RNN", 3, 6, WEIGHTS, RECURRENT, .build = build_recurrent},
    {0},
};
