/* One direction of one recurrent layer, with PyTorch's equations and order of gates. What does not depend on
 * the step before is left to ordinary products over all steps at once. The rest is one kernel, which loops
 * over time. */
#ifndef HK_OPS_RECURRENT_H
#define HK_OPS_RECURRENT_H

#include "core/graph/graph.h"

/* Stored in files; kernels/ops/recurrent_cell.cl has the same numbers. */
typedef enum hk_cell { HK_CELL_TANH = 0, HK_CELL_RELU = 1, HK_CELL_LSTM = 2, HK_CELL_GRU = 3 } hk_cell;

/* LSTM: input, forget, candidate, output. GRU: reset, update, candidate. */
static inline int hk_gate_count(int64_t cell) {
    return cell == HK_CELL_LSTM ? 4 : cell == HK_CELL_GRU ? 3 : 1;
}

/* What a step saves for the gradient: its gates, and then the cell that an LSTM started with, or what a GRU's
 * reset gate multiplied. */
static inline int hk_saved_count(int64_t cell) {
    return hk_gate_count(cell) + (cell == HK_CELL_LSTM || cell == HK_CELL_GRU);
}

typedef enum hk_recurrent_result {
    HK_ALL_HIDDEN,
    HK_LAST_HIDDEN,
    HK_LAST_CELL,
    HK_RECURRENT_RESULTS
} hk_recurrent_result;

typedef struct hk_recurrent_attrs {
    int64_t cell;
    int64_t reverse;
    int64_t result; /* which one hk_op_recurrent stands for */
} hk_recurrent_attrs;

/* The inputs of hk_op_recurrent, with g gates of h units. hk_op_time_loop has the first six. */
enum {
    HK_RECURRENT_X, /* [n, steps, in]; for the loop, [n, steps, g h] after the input's weight and bias */
    HK_RECURRENT_HIDDEN_WEIGHT, /* [g h, h] */
    HK_RECURRENT_HIDDEN_BIAS,   /* [g h] */
    HK_RECURRENT_HIDDEN,        /* at the start: [n, h], or a scalar for all */
    HK_RECURRENT_CELL,          /* the same */
    HK_RECURRENT_LENGTHS,       /* i32 [n], or any i32 scalar if all steps count */
    HK_RECURRENT_INPUT_WEIGHT,  /* [g h, in] */
    HK_RECURRENT_INPUT_BIAS,    /* [g h] */
    HK_RECURRENT_INPUTS
};

/* A composite that gives one result: [n, steps, h], which is zero past a sequence's length, or a last state
 * [n, h]. Those of one layer lower to one loop. */
extern const hk_op hk_op_recurrent;

/* The loop gives all hidden states. Its extra outputs are the last states, the hidden state that each step
 * started with, and what it saved, [n, steps, hk_saved_count() h]. A length out of range raises
 * HK_FAULT_INDEX. */
extern const hk_op hk_op_time_loop, hk_op_last_hidden, hk_op_last_cell, hk_op_previous_hidden,
    hk_op_saved_gates;

/* The loop backwards. The gradients of the last states may be scalars. */
enum {
    HK_BACKWARD_SAVED,
    HK_BACKWARD_WEIGHT,
    HK_BACKWARD_PREVIOUS,
    HK_BACKWARD_HIDDEN,
    HK_BACKWARD_CELL,
    HK_BACKWARD_LENGTHS,
    HK_BACKWARD_DY
};
/* It gives the gradient of the loop's input. Its extra outputs are those of the first states, and that of the
 * hidden state's product, which differs from the input's only in a GRU. */
extern const hk_op hk_op_time_loop_grad, hk_op_first_hidden_grad, hk_op_first_cell_grad,
    hk_op_hidden_sums_grad;

/* Records all three results. The cell state, the hidden state and the lengths may be NULL; the types are
 * cast. */
void hk_recurrent(hk_cell cell, bool reverse, husk_tensor *const inputs[HK_RECURRENT_INPUTS],
                  husk_tensor *results[HK_RECURRENT_RESULTS]);

#endif
