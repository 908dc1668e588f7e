#include "core/ops/recurrent.h"

#include <math.h>
#include <stdlib.h>

#include "device/reference/reference.h"

#define MAX_SAVED 5

/* One sequence on its way through time, in either direction. */
typedef struct sequence {
    const hk_evaluation *run;
    int64_t cell_kind, units, gates, sample;
    double *hidden, *cell, *sums; /* the states, or their gradients */
} sequence;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* An element of an input that may be one scalar for all. */
static hk_scalar element(const sequence *s, int input, int64_t index) {
    return s->run->inputs[input][s->run->node->inputs[input]->shape.rank ? index : 0];
}

/* Keeps the value if it belongs to the result that is asked for. */
static void give(const sequence *s, const hk_op *op, int64_t index, double value) {
    if (s->run->node->op == op) s->run->result[index].f = value;
}

static void step_forward(const sequence *s, int64_t step) {
    int64_t units = s->units, saved_count = hk_saved_count(s->cell_kind);
    for (int64_t c = 0; c < s->gates * units; c++) {
        s->sums[c] = element(s, HK_RECURRENT_HIDDEN_BIAS, c).f;
        for (int64_t k = 0; k < units; k++)
            s->sums[c] += s->run->inputs[HK_RECURRENT_HIDDEN_WEIGHT][c * units + k].f * s->hidden[k];
    }
    for (int64_t j = 0; j < units; j++) {
        double x[MAX_SAVED] = {0}, h[MAX_SAVED] = {0}, v[MAX_SAVED] = {0};
        for (int64_t g = 0; g < s->gates; g++) {
            x[g] = element(s, HK_RECURRENT_X, (step * s->gates + g) * units + j).f;
            h[g] = s->sums[g * units + j];
            v[g] = sigmoid(x[g] + h[g]);
        }
        give(s, &hk_op_previous_hidden, step * units + j, s->hidden[j]);
        if (s->cell_kind == HK_CELL_LSTM) {
            v[2] = tanh(x[2] + h[2]);
            v[4] = s->cell[j];
            s->cell[j] = v[1] * v[4] + v[0] * v[2];
            s->hidden[j] = v[3] * tanh(s->cell[j]);
        } else if (s->cell_kind == HK_CELL_GRU) {
            v[2] = tanh(x[2] + v[0] * h[2]);
            v[3] = h[2];
            s->hidden[j] = (1 - v[1]) * v[2] + v[1] * s->hidden[j];
        } else {
            double sum = x[0] + h[0];
            s->hidden[j] = v[0] = s->cell_kind == HK_CELL_TANH ? tanh(sum) : sum < 0 ? 0 : sum;
        }
        give(s, &hk_op_time_loop, step * units + j, s->hidden[j]);
        for (int64_t g = 0; g < saved_count; g++)
            give(s, &hk_op_saved_gates, (step * saved_count + g) * units + j, v[g]);
    }
}

static void step_backward(const sequence *s, int64_t step) {
    int64_t units = s->units, saved_count = hk_saved_count(s->cell_kind);
    for (int64_t j = 0; j < units; j++) {
        double v[MAX_SAVED] = {0}, d[MAX_SAVED] = {0},
               dh = s->hidden[j] + element(s, HK_BACKWARD_DY, step * units + j).f;
        for (int64_t g = 0; g < saved_count; g++)
            v[g] = element(s, HK_BACKWARD_SAVED, (step * saved_count + g) * units + j).f;
        s->hidden[j] = 0;
        if (s->cell_kind == HK_CELL_LSTM) {
            double squashed = tanh(v[1] * v[4] + v[0] * v[2]),
                   dc = s->cell[j] + dh * v[3] * (1 - squashed * squashed);
            d[0] = dc * v[2] * v[0] * (1 - v[0]);
            d[1] = dc * v[4] * v[1] * (1 - v[1]);
            d[2] = dc * v[0] * (1 - v[2] * v[2]);
            d[3] = dh * squashed * v[3] * (1 - v[3]);
            s->cell[j] = dc * v[1];
        } else if (s->cell_kind == HK_CELL_GRU) {
            d[2] = dh * (1 - v[1]) * (1 - v[2] * v[2]);
            d[0] = d[2] * v[3] * v[0] * (1 - v[0]);
            d[1] = dh * (element(s, HK_BACKWARD_PREVIOUS, step * units + j).f - v[2]) * v[1] * (1 - v[1]);
            s->hidden[j] = dh * v[1];
        } else {
            d[0] = s->cell_kind == HK_CELL_TANH ? dh * (1 - v[0] * v[0]) : v[0] > 0 ? dh : 0;
        }
        for (int64_t g = 0; g < s->gates; g++) {
            s->sums[g * units + j] = s->cell_kind == HK_CELL_GRU && g == 2 ? d[g] * v[0] : d[g];
            give(s, &hk_op_time_loop_grad, (step * s->gates + g) * units + j, d[g]);
            give(s, &hk_op_hidden_sums_grad, (step * s->gates + g) * units + j, s->sums[g * units + j]);
        }
    }
    for (int64_t c = 0; c < s->gates * units; c++)
        for (int64_t k = 0; k < units; k++)
            s->hidden[k] += s->run->inputs[HK_BACKWARD_WEIGHT][c * units + k].f * s->sums[c];
}

/* Both loops have their weight, their two states and the lengths at the same places. */
static void run_sequence(const sequence *s, bool is_backward) {
    const husk_tensor *node = s->run->node;
    int64_t steps = node->inputs[0]->shape.dims[1], first = s->sample * s->units;
    int64_t length = node->inputs[HK_RECURRENT_LENGTHS]->shape.rank
                         ? element(s, HK_RECURRENT_LENGTHS, s->sample).i
                         : steps;
    if (length < 0 || length > steps) {
        hk_raise_fault(s->run, HK_FAULT_INDEX, length, steps + 1);
        return;
    }
    for (int64_t j = 0; j < s->units; j++) {
        s->hidden[j] = element(s, HK_RECURRENT_HIDDEN, first + j).f;
        s->cell[j] = element(s, HK_RECURRENT_CELL, first + j).f;
    }
    bool descends = (((const hk_recurrent_attrs *)node->attrs)->reverse != 0) != is_backward;
    for (int64_t i = 0; i < length; i++)
        (is_backward ? step_backward : step_forward)(s, s->sample * steps + (descends ? length - 1 - i : i));
    for (int64_t j = 0; j < s->units; j++) {
        give(s, is_backward ? &hk_op_first_hidden_grad : &hk_op_last_hidden, first + j, s->hidden[j]);
        give(s, is_backward ? &hk_op_first_cell_grad : &hk_op_last_cell, first + j, s->cell[j]);
    }
}

static husk_status run_loop(const hk_evaluation *run, bool is_backward) {
    int64_t cell = ((const hk_recurrent_attrs *)run->node->attrs)->cell,
            units = run->node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.dims[1];
    double *memory = hk_alloc((size_t)units * (2 + (size_t)hk_gate_count(cell)), sizeof *memory);
    if (!memory) return HUSK_ERR_MEMORY;
    for (int64_t sample = 0; sample < run->node->shape.dims[0]; sample++)
        run_sequence(&(sequence){run, cell, units, hk_gate_count(cell), sample, memory, memory + units,
                                 memory + 2 * units},
                     is_backward);
    free(memory);
    return HUSK_OK;
}

static husk_status forward(const hk_evaluation *run) {
    return run_loop(run, false);
}

static husk_status backward(const hk_evaluation *run) {
    return run_loop(run, true);
}

const hk_reference_kernel hk_reference_recurrent[] = {
    {&hk_op_time_loop, forward},          {&hk_op_last_hidden, forward},
    {&hk_op_last_cell, forward},          {&hk_op_previous_hidden, forward},
    {&hk_op_saved_gates, forward},        {&hk_op_time_loop_grad, backward},
    {&hk_op_first_hidden_grad, backward}, {&hk_op_first_cell_grad, backward},
    {&hk_op_hidden_sums_grad, backward},  {0}};
