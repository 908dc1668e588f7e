/* Recurrent layers over sequences [n, steps, features], with PyTorch's equations, initializers and names: a
 * layer called "lstm" owns "lstm.weight_ih_l0", "lstm.weight_hh_l0", "lstm.bias_ih_l0" and "lstm.bias_hh_l0",
 * and the same with
 * "_reverse" for a second direction. The number of steps may be a symbol. Results are f32. */
#ifndef HUSK_RECURRENT_H
#define HUSK_RECURRENT_H

#include "graph.h"

typedef struct husk_recurrent_opts {
    const char *name;
    int64_t units;
    int64_t layers;     /* 1 by default */
    bool bidirectional; /* doubles the width of the result: first the forward units, then the reverse ones */
    bool summarize; /* the result is only the top layer's last state, [n, width], after it has seen each whole
                       sequence */
    bool relu;      /* husk_rnn() only: in place of tanh */
    bool no_bias;
    float dropout; /* between layers, in training */
    husk_tensor
        *lengths; /* integers [n]. Later steps are skipped, and give zeros. All steps count by default. */

    /* States are [layers * directions, n, units], and only an LSTM has a cell state. */
    husk_tensor *first_hidden, *first_cell; /* zeros by default */
    husk_tensor **last_hidden, **last_cell; /* receive them, unless they are NULL */

    husk_init weight_init, bias_init; /* uniform within 1 / sqrt(units) by default */
} husk_recurrent_opts;

/* Each gives the top layer's hidden state at every step: [n, steps, width]. */
HUSK_API husk_tensor *husk_rnn_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size);
static inline husk_tensor *husk_rnn(husk_tensor *x, const husk_recurrent_opts *opts) {
    return husk_rnn_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_lstm_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size);
static inline husk_tensor *husk_lstm(husk_tensor *x, const husk_recurrent_opts *opts) {
    return husk_lstm_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_gru_sized(husk_tensor *x, const husk_recurrent_opts *opts, size_t size);
static inline husk_tensor *husk_gru(husk_tensor *x, const husk_recurrent_opts *opts) {
    return husk_gru_sized(x, opts, sizeof *opts);
}

#endif
