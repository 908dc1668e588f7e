/* Rows for recurrent layers, attention and the norms of rows. */
#include "husk/attention.h"
#include "husk/blas.h"
#include "husk/layers.h"
#include "husk/math.h"
#include "husk/recurrent.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "tool/cases/cases.h"

typedef struct recurrent_row {
    husk_tensor *(*layer)(husk_tensor *x, const husk_recurrent_opts *opts, size_t size);
    int64_t units;
    bool relu, has_all_options;
} recurrent_row;

static void recurrent(case_graph *c) {
    const recurrent_row *row = c->detail;
    int64_t n = case_size(c, 2, 9, 64), steps = case_size(c, 3, 7, 100),
            units = case_size(c, 3, row->units, 128);
    husk_tensor *x = case_input(c, HUSK_SHAPE(n, steps, case_size(c, 2, 5, 40))), *hidden = NULL,
                *cell = NULL;
    husk_recurrent_opts opts = {.units = units, .relu = row->relu};
    if (row->has_all_options) {
        opts.bidirectional = true;
        opts.lengths = case_values(c, HUSK_I32, HUSK_SHAPE(n), 0, (double)steps + 1);
        opts.first_hidden = case_input(c, HUSK_SHAPE(2, n, units));
        opts.last_hidden = &hidden;
    }
    if (row->has_all_options && row->layer == husk_lstm_sized) {
        opts.first_cell = case_input(c, HUSK_SHAPE(2, n, units));
        opts.last_cell = &cell;
    }
    case_output(c, row->layer(x, &opts, sizeof opts));
    if (hidden) case_output(c, hidden);
    if (cell) case_output(c, cell);
}

typedef enum mask_kind { NO_MASK, LEARNED_MASK, KEY_MASK } mask_kind;

typedef struct attention_row {
    int64_t key_width, value_width;
    mask_kind mask;
    bool causal, is_spelled_out;
} attention_row;

static husk_tensor *spelled_out(husk_tensor *q, husk_tensor *k, husk_tensor *v, husk_tensor *mask) {
    husk_tensor *scores = husk_matmul(husk_mul(q, husk_scalar(q, 0.5)), husk_transpose(k, 2, 3));
    scores = husk_add(husk_div(scores, husk_scalar(q, 2)), mask);
    return husk_matmul(husk_softmax(scores, -1), v);
}

/* The lengths pass a block of keys and a group of queries. */
static void attention(case_graph *c) {
    const attention_row *row = c->detail;
    int64_t n = case_size(c, 2, 2, 8), heads = case_size(c, 2, 2, 3), queries = case_size(c, 3, 109, 512),
            keys = case_size(c, 4, 101, 512);
    int64_t key_width = case_size(c, 2, row->key_width, 64),
            value_width = case_size(c, 3, row->value_width, 64);
    husk_tensor *q = case_input(c, HUSK_SHAPE(n, heads, queries, key_width));
    husk_tensor *k = husk_transpose(case_input(c, HUSK_SHAPE(n, keys, heads, key_width)), 1, 2);
    husk_tensor *v = case_input(c, HUSK_SHAPE(n, heads, keys, value_width)), *mask = NULL;
    if (row->mask == LEARNED_MASK) mask = case_input(c, HUSK_SHAPE(heads, queries, keys));
    if (row->mask == KEY_MASK) mask = case_values(c, HUSK_I32, HUSK_SHAPE(n, 1, 1, keys), 0, 2);
    case_output(c, row->is_spelled_out
                       ? spelled_out(q, k, v, mask)
                       : husk_attend(q, k, v, &(husk_attend_opts){.mask = mask, .causal = row->causal}));
}

/* As exporters write it. Planning has one kernel write the three gradients side by side. */
static void attention_of_one_projection(case_graph *c) {
    husk_shape shape = HUSK_SHAPE(2, case_size(c, 3, 133, 0), 3, 2, case_size(c, 2, 64, 0));
    husk_tensor *parts[3] = {0};
    husk_split(husk_permute(case_input(c, shape), HUSK_AXES(2, 0, 3, 1, 4)), 0, 3, NULL, parts);
    for (int i = 0; i < 3; i++) parts[i] = husk_squeeze(parts[i], HUSK_AXES(0));
    case_output(c, husk_attend(parts[0], parts[1], parts[2], NULL));
}

static void rms_norm(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(case_size(c, 2, 13, 0), case_size(c, 5, 1031, 0)));
    case_output(c,
                husk_rms_norm(x, &(husk_norm_opts){.weight_init = husk_init_of(HUSK_INIT_UNIFORM, 0.5f, 2)}));
}

static void norms_spelled_out(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(case_size(c, 2, 13, 0), case_size(c, 5, 37, 0)));
    husk_tensor *values[] = {x, husk_sub(x, husk_reduce(x, HUSK_MEAN, HUSK_AXES(1), true))};
    for (int i = 0; i < 2; i++) {
        husk_tensor *square = husk_reduce(husk_square(values[i]), HUSK_MEAN, HUSK_AXES(1), true);
        husk_tensor *root = husk_sqrt(husk_add(square, husk_scalar(x, 0.01)));
        case_output(c, i ? husk_div(values[i], root) : husk_mul(husk_reciprocal(root), x));
    }
}

/* Planning moves all but the last sum onto the matrices of the products. */
static void dense_over_tokens(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(2, case_size(c, 2, 13, 0), case_size(c, 3, 24, 0)));
    husk_tensor *y = husk_gelu(husk_dense(x, &(husk_dense_opts){.units = husk_tensor_shape(x).dims[2]}));
    y = husk_layer_norm(husk_add(y, x), NULL);
    case_output(c, husk_add(y, case_input(c, HUSK_SHAPE(2, 1, 1))));
}

#define RECURRENT(name, flags, ...)                                                                          \
    { (name), recurrent, &(const recurrent_row){__VA_ARGS__}, (flags), 0 }
#define ATTENTION(name, flags, tolerance, ...)                                                               \
    { (name), attention, &(const attention_row){__VA_ARGS__}, (flags), (tolerance) }

const op_case sequence_cases[] = {
    RECURRENT("recurrent_lstm", CASE_TIMED, husk_lstm_sized, .units = 72),
    RECURRENT("recurrent_lstm_both_ways", CASE_WIDE_ONLY, husk_lstm_sized, .units = 13,
              .has_all_options = true),
    RECURRENT("recurrent_gru_both_ways", 0, husk_gru_sized, .units = 22, .has_all_options = true),
    RECURRENT("recurrent_tanh", CASE_WIDE_ONLY, husk_rnn_sized, .units = 260),
    RECURRENT("recurrent_relu_both_ways", CASE_WIDE_ONLY, husk_rnn_sized, .units = 5, .relu = true,
              .has_all_options = true),
    ATTENTION("attention", CASE_WIDE_ONLY | CASE_TIMED, 0, 64, .value_width = 64),
    ATTENTION("attention_causal_masked", 0, 0, 12, 20, KEY_MASK, .causal = true),
    ATTENTION("attention_spelled_out", CASE_WIDE_ONLY, 0, 7, 5, LEARNED_MASK, .is_spelled_out = true),
    ATTENTION("attention_wide", CASE_WIDE_ONLY, 0, 130, 4, KEY_MASK, .causal = true),
    ATTENTION("attention_tf32", CASE_TF32 | CASE_WIDE_ONLY, 1e-2, 12, 20, KEY_MASK, .causal = true),
    ATTENTION("attention_fp16_causal", CASE_FP16 | CASE_WIDE_ONLY, 2e-2, 40, 24, KEY_MASK, .causal = true),
    ATTENTION("attention_fp16", CASE_FP16 | CASE_WIDE_ONLY, 5e-3, 7, .value_width = 5),
    {"attention_of_one_projection", attention_of_one_projection, NULL, CASE_WIDE_ONLY, 0},
    {"attention_of_one_projection_bf16", attention_of_one_projection, NULL, CASE_BF16 | CASE_WIDE_ONLY, 3e-2},
    {"dense_over_tokens", dense_over_tokens, NULL, 0, 0},
    {"rms_norm", rms_norm, NULL, CASE_WIDE_ONLY, 0},
    {"norms_spelled_out", norms_spelled_out, NULL, CASE_WIDE_ONLY, 0},
    {0},
};
