#include "husk/recurrent.h"

#include <math.h>
#include <stdio.h>

#include "core/ops/recurrent.h"
#include "husk/nn.h"
#include "husk/shape.h"
#include "layers/layer.h"

#define MAX_LAYERS 64

typedef struct stack {
    hk_layer layer;
    husk_recurrent_opts opts;
    hk_cell cell;
    int directions;
    husk_tensor *last[2][2 * MAX_LAYERS]; /* the hidden and the cell states, by layer and direction */
} stack;

static husk_tensor *parameter(stack *s, const char *kind, int index, husk_shape shape) {
    char member[32];
    (void)snprintf(member, sizeof member, "%s_l%d%s", kind, index / s->directions,
                   index % s->directions ? "_reverse" : "");
    float bound = (float)(1 / sqrt((double)s->opts.units));
    if (shape.rank == 1 && s->opts.no_bias) return husk_full(s->layer.graph, HUSK_F32, shape, 0);
    return hk_layer_parameter(&s->layer, member, shape,
                              shape.rank == 1 ? s->opts.bias_init : s->opts.weight_init,
                              husk_init_of(HUSK_INIT_UNIFORM, -bound, bound));
}

static husk_tensor *first_state(const stack *s, husk_tensor *states, int index) {
    if (!states) return NULL;
    int count = (int)s->opts.layers * s->directions;
    if (states->shape.rank != 3 || states->shape.dims[0] != count)
        return hk_graph_fail(states->graph, HUSK_ERR_SHAPE, "a first state must be [%d, n, units], not %s",
                             count, hk_shape_text(states->shape).chars);
    return husk_squeeze(husk_slice(states, 0, index, index + 1, 1), HUSK_AXES(0));
}

static husk_tensor *run_direction(stack *s, husk_tensor *x, int index) {
    int64_t sums = hk_gate_count(s->cell) * s->opts.units;
    husk_tensor *inputs[HK_RECURRENT_INPUTS] =
        {[HK_RECURRENT_X] = x, [HK_RECURRENT_LENGTHS] = s->opts.lengths},
                *results[HK_RECURRENT_RESULTS];
    inputs[HK_RECURRENT_INPUT_WEIGHT] = parameter(s, "weight_ih", index, HUSK_SHAPE(sums, x->shape.dims[2]));
    inputs[HK_RECURRENT_HIDDEN_WEIGHT] = parameter(s, "weight_hh", index, HUSK_SHAPE(sums, s->opts.units));
    inputs[HK_RECURRENT_INPUT_BIAS] = parameter(s, "bias_ih", index, HUSK_SHAPE(sums));
    inputs[HK_RECURRENT_HIDDEN_BIAS] = parameter(s, "bias_hh", index, HUSK_SHAPE(sums));
    inputs[HK_RECURRENT_HIDDEN] = first_state(s, s->opts.first_hidden, index);
    inputs[HK_RECURRENT_CELL] = first_state(s, s->opts.first_cell, index);
    hk_recurrent(s->cell, index % s->directions == 1, inputs, results);
    s->last[0][index] = results[HK_LAST_HIDDEN];
    s->last[1][index] = results[HK_LAST_CELL];
    return results[HK_ALL_HIDDEN];
}

static husk_status check_stack(const stack *s, const husk_tensor *x) {
    husk_shape features;
    HK_TRY(hk_check_positive("units", s->opts.units));
    if (s->opts.layers < 1 || s->opts.layers > MAX_LAYERS || s->opts.units > INT32_MAX)
        return hk_fail(HUSK_ERR_ARGUMENT, "there can be 1 to %d layers, of fewer than 2^31 units",
                       MAX_LAYERS);
    if (x->shape.rank != 3)
        return hk_fail(HUSK_ERR_SHAPE, "it takes sequences [n, steps, features], not %s",
                       hk_shape_text(x->shape).chars);
    if (s->opts.lengths && (s->opts.lengths->shape.rank != 1 || hk_is_float(s->opts.lengths->dtype)))
        return hk_fail(HUSK_ERR_ARGUMENT, "`lengths` must be integers [n]");
    if (s->cell != HK_CELL_LSTM && (s->opts.first_cell || s->opts.last_cell))
        return hk_fail(HUSK_ERR_ARGUMENT, "only an LSTM has a cell state");
    if (s->opts.relu && s->cell != HK_CELL_RELU)
        return hk_fail(HUSK_ERR_ARGUMENT, "only husk_rnn() takes `relu`");
    return hk_known_dims(x, 2, 1, &features);
}

static husk_tensor *run_stack(stack *s, husk_tensor *x) {
    int count = (int)s->opts.layers * s->directions;
    for (int index = 0; index < count && x; index += s->directions) {
        if (index > 0 && s->opts.dropout != 0) x = husk_dropout(x, s->opts.dropout);
        husk_tensor *halves[2] = {NULL};
        for (int i = 0; i < s->directions && x; i++) halves[i] = run_direction(s, x, index + i);
        x = s->directions == 1 ? halves[0] : husk_concat(2, halves, 2);
    }
    if (!x || s->layer.graph->status != HUSK_OK) return NULL;
    if (s->opts.last_hidden) *s->opts.last_hidden = husk_stack(count, s->last[0], 0);
    if (s->opts.last_cell) *s->opts.last_cell = husk_stack(count, s->last[1], 0);
    return s->opts.summarize ? husk_concat(s->directions, &s->last[0][count - s->directions], 1) : x;
}

static husk_tensor *recurrent(hk_cell cell, const char *kind, husk_tensor *x, const husk_recurrent_opts *opts,
                              size_t size) {
    stack s = {.cell = cell};
    if (hk_read_opts(&s.opts, sizeof s.opts, opts, size) != HUSK_OK)
        return x ? hk_graph_failed(x->graph) : NULL;
    if (s.opts.last_hidden) *s.opts.last_hidden = NULL;
    if (s.opts.last_cell) *s.opts.last_cell = NULL;
    if (!x) return NULL;
    if (s.opts.layers == 0) s.opts.layers = 1;
    if (s.opts.relu && cell == HK_CELL_TANH) s.cell = HK_CELL_RELU;
    s.directions = s.opts.bidirectional ? 2 : 1;
    s.layer = hk_layer_enter(x, s.opts.name, kind);
    return hk_layer_leave(&s.layer, hk_accepts(x, check_stack(&s, x)) ? run_stack(&s, x) : NULL);
}

husk_tensor *husk_rnn_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size) {
    return recurrent(HK_CELL_TANH, "rnn", x, opts, size);
}

husk_tensor *husk_lstm_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size) {
    return recurrent(HK_CELL_LSTM, "lstm", x, opts, size);
}

husk_tensor *husk_gru_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size) {
    return recurrent(HK_CELL_GRU, "gru", x, opts, size);
}
