/* Mixtures of experts against plain loops over the tokens. */
#include "husk/husk.h"
#include "test/support/models.h"
#include "test/support/reference_graph.h"

#include <math.h>
#include <stdlib.h>

/* Several chunks of choices, rows that end inside a block, and outputs that end inside a kernel's group. */
enum { TOKENS = 37, K = 2, CHOICES = TOKENS * K, EXPERTS = 5, IN = 44, OUT = 7 };

typedef struct mixture {
    husk_tensor *x, *weights, *gates, *choices, *y;
    husk_expert_order order;
} mixture;

static mixture mixture_of(husk_graph *graph, husk_tensor *weights) {
    mixture m = {.x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(TOKENS, IN), 1),
                 .weights = weights,
                 .gates = seeded_input(graph, "gates", HUSK_F32, HUSK_SHAPE(TOKENS, K), 2),
                 .choices = husk_input(graph, "choices", HUSK_I64, HUSK_SHAPE(TOKENS, K))};
    m.order = husk_sort_by_expert(m.choices, EXPERTS);
    m.y = husk_combine_tokens(husk_grouped_linear(husk_dispatch_tokens(m.x, m.order), weights, m.order),
                              m.gates, m.order);
    return m;
}

/* Pattern 0 uses every expert, 1 leaves the first, the last and one between empty, and 2 uses only one. */
static void choose(const mixture *m, int pattern, int64_t *choices) {
    for (int i = 0; i < CHOICES; i++)
        choices[i] = pattern == 0 ? (i * i / 3 + i) % EXPERTS : pattern == 1 ? 1 + 2 * (i % 5 == 0) : 4;
    assert_ok(husk_write(m->choices, choices, CHOICES * sizeof *choices));
}

static void assert_matches_loop(const mixture *m, const float *weights, int row_length) {
    float *x = read_all(m->x, NULL), *gates = read_all(m->gates, NULL);
    for (int pattern = 0; pattern < 3; pattern++) {
        int64_t choices[CHOICES];
        float want[TOKENS * OUT] = {0}, got[TOKENS * OUT];
        choose(m, pattern, choices);
        for (int64_t i = 0; i < CHOICES; i++)
            for (int64_t o = 0; o < OUT; o++)
                for (int64_t j = 0; j < IN; j++)
                    want[i / K * OUT + o] +=
                        gates[i] * x[i / K * IN + j] * weights[(choices[i] * OUT + o) * row_length + j];
        assert_ok(husk_read(m->y, got, sizeof got));
        assert_close(got, want, TOKENS * OUT, 1e-5);
    }
    free(x);
    free(gates);
}

static husk_tensor *float_weights(husk_graph *graph) {
    return seeded_input(graph, "weights", HUSK_F32, HUSK_SHAPE(EXPERTS, OUT, IN), 3);
}

static void the_sort_is_stable_and_padded(void **state) {
    husk_tensor *choices = input_of(*state, HUSK_I64, HUSK_SHAPE(3, 2), 2, 0, 0, 2, 2, 2);
    husk_expert_order order = husk_sort_by_expert(choices, 3);
    assert_reads(order.slots, 0, 8, 0, 1, 9, 10, 11);
    assert_reads(order.tokens, 0, 0, 1, -1, -1, -1, -1, -1, -1, 0, 1, 2, 2, -1, -1, -1, -1, -1, -1, -1, -1,
                 -1, -1, -1, -1);
    assert_reads(order.tiles, 0, 0, 2, -1);

    int32_t slots[6];
    assert_ok(husk_write(choices, (int64_t[]){0, 1, 3, 0, 1, 2}, 6 * sizeof(int64_t)));
    assert_fails(husk_read(order.slots, slots, sizeof slots), HUSK_ERR_FAULT, "3");
}

static void float_experts_match_a_loop(void **state) {
    mixture m = mixture_of(*state, float_weights(*state));
    float *weights = read_all(m.weights, NULL);
    assert_matches_loop(&m, weights, IN);
    free(weights);
}

static husk_graph *reference_graph(void) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_device_free(device);
    return graph;
}

static void check_quantized(husk_graph *graph, husk_dtype dtype) {
    husk_graph *host = reference_graph();
    husk_tensor *blocks = husk_quantize(float_weights(host), dtype);
    husk_shape shape = husk_tensor_shape(blocks);
    uint8_t bytes[EXPERTS * OUT * 68];
    assert_ok(husk_read(blocks, bytes, husk_bytes_of(dtype, shape)));
    mixture m = mixture_of(graph, husk_variable(graph, "blocks", dtype, shape, HUSK_ZEROS));
    assert_ok(husk_write(m.weights, bytes, husk_bytes_of(dtype, shape)));
    float *weights = read_all(husk_dequantize(blocks), NULL);
    assert_matches_loop(&m, weights, 64);
    free(weights);
    husk_graph_free(host);
}

static void q8_experts_match_a_loop(void **state) {
    check_quantized(*state, HUSK_Q8_0);
}

static void q4_experts_match_a_loop(void **state) {
    check_quantized(*state, HUSK_Q4_0);
}

/* Empty slots pass through the epilogue too. */
static husk_tensor *rows_of_few_tokens(husk_graph *graph, husk_dtype dtype) {
    husk_expert_order order =
        husk_sort_by_expert(input_of(graph, HUSK_I64, HUSK_SHAPE(3, K), 4, 1, 1, 3, 1, 4), EXPERTS);
    husk_tensor *rows = husk_dispatch_tokens(seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(3, IN), 1), order);
    husk_tensor *weights = seeded_input(graph, "weights", HUSK_F32, HUSK_SHAPE(EXPERTS, 37, IN), 3);
    return husk_sigmoid(husk_grouped_linear(rows, husk_quantize(weights, dtype), order));
}

static void check_few_tokens(husk_graph *graph, husk_dtype dtype) {
    husk_graph *host = reference_graph();
    assert_agree(rows_of_few_tokens(graph, dtype), rows_of_few_tokens(host, dtype), 1e-5);
    husk_graph_free(host);
}

static void few_tokens_match_the_reference_in_q8(void **state) {
    check_few_tokens(*state, HUSK_Q8_0);
}

static void few_tokens_match_the_reference_in_q4(void **state) {
    check_few_tokens(*state, HUSK_Q4_0);
}

static void weight_gradients_match_the_reference(void **state) {
    husk_graph *host = reference_graph();
    husk_tensor *gradients[2];
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = i ? host : *state;
        mixture m = mixture_of(graph, float_weights(graph));
        int64_t choices[CHOICES];
        choose(&m, 1, choices);
        husk_tensor *y = husk_grouped_linear(husk_dispatch_tokens(m.x, m.order), m.weights, m.order);
        gradients[i] = husk_grad(husk_square(y), m.weights, HUSK_MODE_EVAL);
    }
    assert_agree(gradients[0], gradients[1], 1e-5);
    husk_graph_free(host);
}

static double dot(const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static void the_layer_matches_a_loop_and_its_gradients_check(void **state) {
    (void)state;
    enum { COUNT = 6, WIDTH = 4 };
    husk_graph *graph = reference_graph();
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, WIDTH)), *logits = NULL;
    husk_tensor *y = husk_experts(
        x, &(husk_experts_opts){
               .name = "moe", .experts = 2, .hidden = 1, .top_k = 1, .gated = true, .logits = &logits});
    float in[COUNT][WIDTH], want[COUNT][WIDTH], got[COUNT][WIDTH], scores[COUNT][2], up[2][WIDTH],
        gate[2][WIDTH], down[2][WIDTH];
    seeded_floats((float *)in, (int64_t)COUNT * WIDTH, 1, -2, 2);
    assert_ok(husk_write(x, in, sizeof in));
    assert_ok(husk_read(logits, scores, sizeof scores));
    assert_ok(husk_read(husk_find(graph, "moe.up.weight"), up, sizeof up));
    assert_ok(husk_read(husk_find(graph, "moe.gate.weight"), gate, sizeof gate));
    assert_ok(husk_read(husk_find(graph, "moe.down.weight"), down, sizeof down));
    for (int t = 0; t < COUNT; t++) {
        int e = scores[t][1] > scores[t][0];
        double g = dot(in[t], gate[e], WIDTH), hidden = g / (1 + exp(-g)) * dot(in[t], up[e], WIDTH);
        double probability = 1 / (1 + exp((double)scores[t][1 - e] - scores[t][e]));
        for (int j = 0; j < WIDTH; j++) want[t][j] = (float)(probability * hidden * down[e][j]);
    }
    assert_ok(husk_read(y, got, sizeof got));
    assert_close(got, want, COUNT * WIDTH, 1e-5);

    assert_ok(husk_gradcheck(y, NULL, NULL));
    y = husk_experts(x, &(husk_experts_opts){.name = "wide", .experts = 4, .hidden = 3, .units = 2});
    assert_ok(husk_gradcheck(y, NULL, NULL));
    assert_ok(husk_gradcheck(husk_grad(husk_square(y), husk_find(graph, "wide.up.weight"), HUSK_MODE_EVAL),
                             NULL, NULL));
    husk_graph_free(graph);
}

static void a_quantized_layer_survives_a_file(void **state) {
    (void)state;
    husk_graph *graph = reference_graph();
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, IN));
    husk_output(husk_experts(x, &(husk_experts_opts){.name = "moe", .experts = 2, .hidden = 32}), "y");
    husk_graph *small = husk_quantize_model(graph, HUSK_Q8_0, NULL);
    assert_ok(husk_save(small, "moe.gguf", NULL));
    husk_graph *loaded = must_load("moe.gguf"), *all[] = {graph, small, loaded};
    assert_int_equal(husk_tensor_dtype(husk_find(loaded, "moe.up.weight")), HUSK_Q8_0);
    assert_shape(husk_find(loaded, "moe.up.weight"), HUSK_SHAPE(2, 32, 64));
    float in[3 * IN];
    seeded_floats(in, (int64_t)3 * IN, 1, -2, 2);
    for (int i = 0; i < 3; i++) assert_ok(husk_write(husk_find(all[i], "x"), in, sizeof in));
    assert_agree(husk_find(loaded, "y"), husk_find(small, "y"), 0);
    assert_agree(husk_find(loaded, "y"), husk_find(graph, "y"), 2e-2);
    for (int i = 0; i < 3; i++) husk_graph_free(all[i]);
}

static void one_token_or_none_will_do(void **state) {
    (void)state;
    husk_graph *graph = reference_graph();
    husk_experts_opts opts = {.name = "moe", .experts = 3, .hidden = 2};
    husk_tensor *token = seeded_input(graph, "token", HUSK_F32, HUSK_SHAPE(4), 1);
    husk_tensor *batch = husk_unsqueeze(token, HUSK_AXES(0));
    assert_agree(husk_experts(token, &opts), husk_squeeze(husk_experts(batch, &opts), HUSK_AXES(0)), 0);
    husk_tensor *none = husk_experts(husk_slice(batch, 0, 0, 0, 1), &opts);
    assert_shape(none, HUSK_SHAPE(0, 4));
    assert_reads(
        husk_l1_norm(husk_grad(none, husk_find(graph, "moe.up.weight"), HUSK_MODE_EVAL), HUSK_ALL_AXES), 0,
        0);
    husk_graph_free(graph);
}

static void misfits_are_refused(void **state) {
    husk_graph *graph = *state;
    mixture m = mixture_of(graph, float_weights(graph));
    assert_refused(graph, husk_sort_by_expert(m.x, 2).tiles, HUSK_ERR_ARGUMENT, "integers");
    assert_refused(graph, husk_sort_by_expert(m.choices, 0).slots, HUSK_ERR_ARGUMENT, "experts");
    assert_refused(graph, husk_dispatch_tokens(m.weights, m.order), HUSK_ERR_SHAPE, "other tokens");
    assert_refused(graph, husk_grouped_linear(m.x, m.weights, m.order), HUSK_ERR_SHAPE, "for each tile");
    assert_refused(graph, husk_experts(m.x, &(husk_experts_opts){.experts = 2}), HUSK_ERR_ARGUMENT, "hidden");
}

static void routing_gives_the_largest_probabilities(void **state) {
    husk_tensor *weights = input_of(*state, HUSK_F32, HUSK_SHAPE(2, 4), 1, 4, 2, 3, 5, 1, 1, 3), *choices;
    assert_reads(husk_route(husk_log(weights), 2, false, &choices), 1e-6, 0.4, 0.3, 0.5, 0.3);
    assert_reads(choices, 0, 1, 3, 0, 3);
    assert_reads(husk_route(husk_log(weights), 2, true, &choices), 1e-6, 4.0 / 7, 3.0 / 7, 5.0 / 8, 3.0 / 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(the_sort_is_stable_and_padded),
        device_test(float_experts_match_a_loop),
        device_test(q8_experts_match_a_loop),
        device_test(q4_experts_match_a_loop),
        device_test(few_tokens_match_the_reference_in_q8),
        device_test(few_tokens_match_the_reference_in_q4),
        device_test(weight_gradients_match_the_reference),
        cmocka_unit_test(the_layer_matches_a_loop_and_its_gradients_check),
        scratch_test(a_quantized_layer_survives_a_file),
        cmocka_unit_test(one_token_or_none_will_do),
        device_test(misfits_are_refused),
        reference_test(routing_gives_the_largest_probabilities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
