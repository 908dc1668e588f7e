/* Ops on blocks: the device against the host's bytes and the reference device's values. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/blocks.h"
#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "test/support/support.h"

static const husk_dtype block_types[] = {HUSK_Q8_0, HUSK_Q4_0};

/* Quantized on the host, so that it costs no program. */
static husk_tensor *seeded_blocks(husk_graph *graph, husk_dtype dtype, int64_t rows, int64_t length,
                                  uint64_t seed) {
    husk_shape shape = HUSK_SHAPE(rows, hk_round_up(length, HK_BLOCK_ELEMENTS));
    size_t bytes = husk_bytes_of(dtype, shape);
    float *values = malloc((size_t)length * sizeof *values);
    char *blocks = malloc(bytes);
    for (int64_t row = 0; row < rows; row++) {
        /* Some rows are so small that their scales are subnormal halves. */
        float size = row % 5 == 4 ? 1e-4f : 1;
        seeded_floats(values, length, seed + (uint64_t)row, -size, size);
        hk_quantize_row(dtype, values, length, blocks + (size_t)row * (bytes / (size_t)rows));
    }
    husk_tensor *weight = husk_variable(graph, "weight", dtype, shape, HUSK_ZEROS);
    assert_ok(husk_write(weight, blocks, bytes));
    free(values);
    free(blocks);
    return weight;
}

static void quantizing_gives_the_hosts_bytes(void **state) {
    enum { ROWS = 40, LENGTH = 70, BLOCKS = 3 };
    static float values[ROWS][LENGTH];
    seeded_floats(values[0], (int64_t)ROWS * LENGTH, 1, -3, 3);
    for (int i = 0; i < LENGTH; i++) {
        values[0][i] = 0;
        values[1][i] = i % 32 == 0 ? 127 : (float)i - 35.5f; /* halves */
        values[2][i] = i % 2 ? 2 : -2;                       /* the first extreme decides the sign */
        values[3][i] *= 1e-5f;
        values[4][i] *= 1e8f;
    }
    values[6][0] = 3;
    values[6][1] = 1.6875f; /* a fused multiply-add would give another code */
    values[5][3] = NAN;
    values[5][40] = -INFINITY;
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, LENGTH));
    assert_ok(husk_write(x, values, sizeof values));
    for (int t = 0; t < HK_COUNT(block_types); t++) {
        static uint8_t got[ROWS * BLOCKS * HK_MAX_BLOCK_BYTES], want[sizeof got];
        size_t row_bytes = BLOCKS * (size_t)hk_block_bytes(block_types[t]);
        for (size_t row = 0; row < ROWS; row++)
            hk_quantize_row(block_types[t], values[row], LENGTH, want + row * row_bytes);
        assert_ok(husk_read(husk_quantize(x, block_types[t]), got, ROWS * row_bytes));
        assert_memory_equal(got, want, ROWS * row_bytes);
    }
}

typedef struct problem {
    husk_dtype dtype;
    int64_t rows, outputs, depth;
} problem;

typedef husk_tensor *(*builder)(husk_graph *graph, problem p);

static void compare(void **state, builder build, problem p, double tolerance) {
    husk_device *reference = open_reference_device();
    husk_graph *tested = husk_graph_new(husk_graph_device(*state), NULL),
               *oracle = husk_graph_new(reference, NULL);
    assert_agree(build(tested, p), build(oracle, p), tolerance);
    /* What was repacked must follow a change of the weights. */
    seeded_blocks(tested, p.dtype, p.outputs, p.depth, 99);
    seeded_blocks(oracle, p.dtype, p.outputs, p.depth, 99);
    assert_agree(husk_find(tested, "y"), husk_find(oracle, "y"), tolerance);
    husk_graph_free(tested);
    husk_graph_free(oracle);
    husk_device_free(reference);
}

static husk_tensor *dense(husk_graph *graph, problem p) {
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(p.rows, p.depth), 1);
    husk_tensor *y = husk_quantized_linear(x, seeded_blocks(graph, p.dtype, p.outputs, p.depth, 2));
    return husk_name(husk_add(y, seeded_input(graph, "bias", HUSK_F32, HUSK_SHAPE(p.outputs), 3)), "y");
}

static void products_agree(void **state) {
    static const problem problems[] = {
        {HUSK_Q8_0, 1, 37, 96}, {HUSK_Q8_0, 1, 3, 2112}, {HUSK_Q4_0, 1, 37, 45},  {HUSK_Q8_0, 3, 18, 608},
        {HUSK_Q4_0, 7, 33, 64}, {HUSK_Q8_0, 40, 19, 45}, {HUSK_Q4_0, 9, 70, 557},
    };
    for (int i = 0; i < HK_COUNT(problems); i++) compare(state, dense, problems[i], 1e-5);
}

static husk_tensor *convolution(husk_graph *graph, problem p) {
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(p.rows, p.depth / 6, 5, 7), 1);
    husk_tensor *weight = seeded_blocks(graph, p.dtype, p.outputs, p.depth, 2);
    husk_shape shape = HUSK_SHAPE(p.outputs, p.depth / 6, 3, 2);
    return husk_name(
        husk_quantized_conv(
            x, weight, shape,
            &(husk_conv_opts){.stride = {1, 2}, .dilation = {2, 1}, .padding = {1, 0}, .pad_after = {0, 1}}),
        "y");
}

static void convolutions_agree(void **state) {
    compare(state, convolution, (problem){HUSK_Q4_0, 2, 9, 42}, 1e-5);
    compare(state, convolution, (problem){HUSK_Q8_0, 3, 37, 192}, 1e-5);
}

static husk_tensor *lookup(husk_graph *graph, problem p) {
    husk_tensor *indices = input_of(graph, HUSK_I32, HUSK_SHAPE(2, 2), 4, 0, 4, 6);
    return husk_name(
        husk_quantized_gather_rows(seeded_blocks(graph, p.dtype, p.outputs, p.depth, 2), indices), "y");
}

static void lookups_are_exact(void **state) {
    compare(state, lookup, (problem){HUSK_Q8_0, 0, 7, 1056}, 0);
    compare(state, lookup, (problem){HUSK_Q4_0, 0, 7, 64}, 0);

    float rows[4 * 64];
    assert_fails(husk_read(lookup(*state, (problem){HUSK_Q4_0, 0, 6, 64}), rows, sizeof rows), HUSK_ERR_FAULT,
                 "index 6 is out of range for a size of 6");
}

static void filters_are_not_expanded_on_each_run(void **state) {
    husk_graph *graph = *state;
    if (graph->device->info.kind == HUSK_DEVICE_REFERENCE) skip();
    hk_output output = {.tensor = convolution(graph, (problem){HUSK_Q8_0, 3, 37, 192})};
    hk_plan *plan;
    hk_launch_profile launches[8];
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    assert_in_range(hk_plan_launch_count(plan), 1, HK_COUNT(launches));
    assert_ok(hk_plan_profile(plan, NULL, launches));
    for (int i = 0; i < hk_plan_launch_count(plan); i++)
        assert_string_not_equal(launches[i].kernel, "dequantize");
}

static void one_row_is_one_launch(void **state) {
    husk_graph *graph = *state;
    if (graph->device->info.kind == HUSK_DEVICE_REFERENCE) skip();
    hk_output output = {.tensor = dense(graph, (problem){HUSK_Q8_0, 1, 37, 96})};
    hk_plan *plan;
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    assert_int_equal(hk_plan_launch_count(plan), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(quantizing_gives_the_hosts_bytes),
        device_test(products_agree),
        device_test(convolutions_agree),
        device_test(lookups_are_exact),
        device_test(one_row_is_one_launch),
        device_test(filters_are_not_expanded_on_each_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
