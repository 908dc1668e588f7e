/* Recurrent layers, attention and the norms of rows: their values, their files, and what they refuse. */
#include <math.h>

#include "husk/husk.h"
#include "test/support/onnx_models.h"
#include "test/support/reference_graph.h"

static husk_init constant(float value) {
    return husk_init_of(HUSK_INIT_CONSTANT, value, 0);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* With one unit, weights of 1 and no bias, every gate sees x + h. */
static void cells_follow_their_equations(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 2, 1), 1, -2);
    husk_recurrent_opts opts = {.units = 1, .no_bias = true, .weight_init = constant(1)};
    assert_reads(husk_rnn(x, &opts), 1e-6, tanh(1), tanh(tanh(1) - 2));

    double c = sigmoid(1) * tanh(1), h = sigmoid(1) * tanh(c), gate = sigmoid(h - 2);
    assert_reads(husk_lstm(x, &opts), 1e-6, h, gate * tanh(gate * c + gate * tanh(h - 2)));

    h = (1 - sigmoid(1)) * tanh(1);
    gate = sigmoid(h - 2);
    assert_reads(husk_gru(x, &opts), 1e-6, h, (1 - gate) * tanh(gate * h - 2) + gate * h);
}

static void a_reverse_direction_starts_at_the_length(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(2, 3, 1), 1, 2, 3, 10, 20, NAN), *last;
    husk_recurrent_opts opts = {.units = 1,
                                .relu = true,
                                .bidirectional = true,
                                .no_bias = true,
                                .weight_init = constant(1),
                                .lengths = input_of(*state, HUSK_I64, HUSK_SHAPE(2), 3, 2),
                                .last_hidden = &last};
    assert_reads(husk_rnn(x, &opts), 0, 1, 6, 3, 5, 6, 3, 10, 30, 30, 20, 0, 0);
    assert_reads(last, 0, 6, 30, 6, 30);
    opts.lengths = input_of(*state, HUSK_I64, HUSK_SHAPE(2), 4, 2);
    assert_fails(husk_read(husk_rnn(x, &opts), (float[12]){0}, 12 * sizeof(float)), HUSK_ERR_FAULT, "4");
    opts.last_cell = &last;
    assert_refused(*state, husk_rnn(x, &opts), HUSK_ERR_ARGUMENT, "only an LSTM");
}

static void attention_averages_what_it_may_see(void **state) {
    husk_tensor *zeros = husk_full(*state, HUSK_F32, HUSK_SHAPE(1, 1, 3, 1), 0);
    husk_tensor *values = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 3, 1), 3, 6, 12);
    assert_reads(husk_attend(zeros, zeros, values, &(husk_attend_opts){.causal = true}), 1e-6, 3, 4.5, 7);
    husk_tensor *mask = input_of(*state, HUSK_BOOL, HUSK_SHAPE(3), 0, 1, 1);
    assert_reads(husk_attend(zeros, zeros, values, &(husk_attend_opts){.causal = true, .mask = mask}), 1e-6,
                 0, 6, 9);
    husk_tensor *keys = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 3, 1), 0, 0, log(2));
    husk_tensor *query = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 1, 1), 1);
    assert_reads(husk_attend(query, keys, values, NULL), 1e-6, (3 + 6 + 2 * 12) / 4.0);
    assert_refused(*state, husk_attend(query, keys, query, NULL), HUSK_ERR_SHAPE, "the keys must match");
}

static void rms_norm_leaves_the_mean(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 2), 1, 7);
    assert_reads(husk_rms_norm(x, &(husk_norm_opts){.weight_init = constant(10)}), 1e-5, 2, 14);
}

static husk_tensor *transformer(husk_tensor *x) {
    x = husk_attention(husk_layer_norm(x, NULL), &(husk_attention_opts){.heads = 2, .causal = true});
    return husk_rms_norm(x, NULL);
}

static void fused_gradients_can_be_differentiated_again(void **state) {
    husk_tensor *x = husk_parameter(*state, "x", HUSK_SHAPE(1, 3, 4), husk_init_of(HUSK_INIT_NORMAL, 0, 1));
    husk_tensor *slope = husk_grad(husk_sum(husk_sin(transformer(x)), HUSK_ALL_AXES), x, HUSK_MODE_EVAL);
    assert_ok(husk_gradcheck(husk_sum(husk_square(slope), HUSK_ALL_AXES), NULL, NULL));
}

static husk_graph *every_layer(void) {
    husk_device *device = open_reference_device();
    husk_graph *g = husk_graph_new(device, NULL);
    husk_device_free(device);
    husk_tensor *x = husk_input(g, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, husk_symbol(g, "steps"), 4)), *cell;
    husk_tensor *lengths = husk_input(g, "lengths", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    x = husk_lstm(
        x, &(husk_recurrent_opts){
               .units = 3, .layers = 2, .bidirectional = true, .lengths = lengths, .last_cell = &cell});
    x = husk_gru(x, &(husk_recurrent_opts){.units = 3, .first_hidden = husk_slice(cell, 0, 3, 4, 1)});
    x = husk_rnn(x, &(husk_recurrent_opts){.units = 4, .relu = true});
    x = husk_attention(
        transformer(x),
        &(husk_attention_opts){
            .heads = 1, .memory = x, .key_mask = husk_gt(husk_sum(x, HUSK_AXES(2)), husk_scalar(x, 0.1))});
    husk_output(x, "y");
    return g;
}

static husk_tensor *result_of(husk_graph *graph) {
    float x[2 * 5 * 4];
    seeded_floats(x, sizeof x / sizeof *x, 1, -3, 3);
    assert_ok(husk_write_shaped(husk_find(graph, "x"), HUSK_SHAPE(2, 5, 4), x, sizeof x));
    assert_ok(husk_write(husk_find(graph, "lengths"), (int32_t[]){5, 3}, 2 * sizeof(int32_t)));
    return husk_find(graph, "y");
}

static void models_with_them_are_saved_and_exported(void **state) {
    (void)state;
    husk_graph *graph = every_layer();
    for (int i = 0; i < 2; i++) {
        const char *path = i ? "copy.onnx" : "copy.husk";
        assert_ok(husk_save(graph, path, NULL));
        husk_graph *copy = must_load(path);
        assert_int_equal(husk_graph_count(copy, HUSK_PARAMETERS), husk_graph_count(graph, HUSK_PARAMETERS));
        assert_agree(result_of(copy), result_of(graph), 1e-5);
        husk_graph_free(copy);
    }
    husk_graph_free(graph);
}

#define WEIGHTS(gates, biases)                                                                               \
    "in x 3,1,2; float w 2," #gates ",2; float r 2," #gates ",2; float b 2," #biases ";"
#define BOTH_WAYS(name, more) name " x,w,r,b > y direction=bidirectional" more "; out y"

/* A bound that is never reached has the importer unroll the layer, from other code than the fused op's. */
static void unrolled_layers_agree_with_fused_ones(void **state) {
    (void)state;
    static const char *const texts[][2] = {
        {WEIGHTS(8, 16) BOTH_WAYS("LSTM", ""), WEIGHTS(8, 16) BOTH_WAYS("LSTM", " clip=1000.0")},
        {WEIGHTS(6, 12) BOTH_WAYS("GRU", " linear_before_reset=1"),
         WEIGHTS(6, 12) BOTH_WAYS("GRU", " linear_before_reset=1 clip=1000.0")}};
    for (int i = 0; i < 2; i++) {
        husk_graph *graphs[] = {import(14, texts[i][0]), import(14, texts[i][1])};
        for (int j = 0; j < 2; j++) write_floats(graphs[j], "x", 1, -2, 0.5f, 3, -1, 0);
        assert_agree(husk_find(graphs[0], "y"), husk_find(graphs[1], "y"), 1e-6);
        for (int j = 0; j < 2; j++) husk_graph_free(graphs[j]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(cells_follow_their_equations),
        reference_test(a_reverse_direction_starts_at_the_length),
        reference_test(attention_averages_what_it_may_see),
        reference_test(rms_norm_leaves_the_mean),
        reference_test(fused_gradients_can_be_differentiated_again),
        scratch_test(models_with_them_are_saved_and_exported),
        scratch_test(unrolled_layers_agree_with_fused_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
