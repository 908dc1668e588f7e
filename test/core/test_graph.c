/* The rules of graphs: errors, options, ownership, names, symbols, state and gradients. */
#include "test/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "husk/husk.h"

static void the_first_failure_sticks_until_it_is_cleared(void **state) {
    husk_graph *graph = *state;
    husk_tensor *a = input_of(graph, HUSK_F32, HUSK_SHAPE(2), 1, 2);
    husk_tensor *b = input_of(graph, HUSK_F32, HUSK_SHAPE(3), 1, 2, 3);
    husk_tensor *bad = husk_tanh(husk_mul(husk_add(a, b), a));
    assert_null(bad);
    assert_null(husk_reshape(a, HUSK_SHAPE(5)));
    assert_fails(husk_graph_status(graph), HUSK_ERR_SHAPE, "[2] and [3]");
    float out[2];
    assert_fails(husk_read(bad, out, sizeof out), HUSK_ERR_SHAPE, "[2] and [3]");
    assert_fails(husk_read(a, out, sizeof out), HUSK_ERR_SHAPE, "[2] and [3]");
    husk_graph_clear_error(graph);
    assert_reads(a, 0, 1, 2);
}

static void a_failure_names_its_layer(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 3, 3));
    assert_refused(graph, husk_conv2d(x, &(husk_conv2d_opts){.name = "wide", .filters = 2, .kernel = {5, 5}}),
                   HUSK_ERR_SHAPE, "layer 'wide'");
}

static void bad_arguments_are_refused(void **state) {
    husk_graph *graph = *state;
    assert_refused(graph, husk_input(graph, "x", (husk_dtype)99, HUSK_SHAPE(1)), HUSK_ERR_ARGUMENT,
                   "type 99");
    assert_refused(graph, husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)),
                   HUSK_ERR_SHAPE, "not 9");
    assert_refused(graph, husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(-7)), HUSK_ERR_SHAPE, "-7");
    assert_refused(graph, husk_input(graph, NULL, HUSK_F32, HUSK_SHAPE(1)), HUSK_ERR_ARGUMENT, "name");
    assert_refused(graph, husk_full(graph, HUSK_F32, HUSK_SHAPE(1 << 30, 1 << 30, 1 << 30), 0),
                   HUSK_ERR_SHAPE, "2^48");
    assert_refused(graph, husk_constant(graph, HUSK_F32, HUSK_SHAPE(2), "abc", 3), HUSK_ERR_SHAPE,
                   "8 bytes, not 3");
    assert_refused(graph, husk_parameter(graph, "w", HUSK_SHAPE(HUSK_ANY), HUSK_ZEROS), HUSK_ERR_SHAPE,
                   "open shape");

    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3)), *y = husk_neg(x);
    assert_refused(graph, husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(1)), HUSK_ERR_ARGUMENT,
                   "another tensor");
    float data[6] = {0};
    assert_fails(husk_read(y, data, sizeof data), HUSK_ERR_ARGUMENT, "'x' has not been written");
    assert_fails(husk_write(x, data, 16), HUSK_ERR_SHAPE, "multiple of 12");
    assert_fails(husk_write(y, data, sizeof data), HUSK_ERR_ARGUMENT, "only inputs and variables");
    assert_fails(husk_write_shaped(x, HUSK_SHAPE(3, 2), data, sizeof data), HUSK_ERR_SHAPE,
                 "[batch, 3], not [3, 2]");
    assert_ok(husk_write(x, data, sizeof data));
    assert_fails(husk_read(y, data, 4), HUSK_ERR_SHAPE, "24 bytes, not 4");

    husk_graph *other = husk_graph_new(husk_graph_device(graph), NULL);
    assert_refused(graph, husk_add(x, husk_full(other, HUSK_F32, HUSK_SCALAR, 1)), HUSK_ERR_ARGUMENT,
                   "different graphs");
    husk_graph_free(other);
    assert_null(husk_device_open("no such device"));
    assert_non_null(strstr(husk_last_error(), "reference"));
}

static void options_of_other_releases_are_understood(void **state) {
    husk_device *device = husk_graph_device(*state);
    struct {
        husk_graph_opts known;
        int64_t added;
    } newer = {{.seed = 1}, 0};
    husk_graph *graph = husk_graph_new_sized(device, &newer.known, sizeof newer);
    assert_non_null(graph);
    husk_graph_free(graph);
    newer.added = 1;
    assert_null(husk_graph_new_sized(device, &newer.known, sizeof newer));
    assert_int_equal(husk_last_status(), HUSK_ERR_UNSUPPORTED);

    newer.known.precision = (husk_precision)77; /* lies beyond an older program's struct */
    graph = husk_graph_new_sized(device, &newer.known, sizeof newer.known.seed);
    assert_non_null(graph);
    husk_graph_free(graph);
}

static void handles_are_freed_in_any_order(void **state) {
    (void)state;
    husk_device *device = open_test_device();
    husk_graph *owner = husk_graph_new(device, NULL), *borrower = husk_graph_new(device, NULL);
    husk_device_free(device);
    husk_tensor *w = husk_parameter(owner, "w", HUSK_SHAPE(2), HUSK_ONES),
                *same = husk_borrow(borrower, NULL, w);
    assert_reads(husk_neg(same), 0, -1, -1);
    assert_ok(husk_write(w, (float[]){3, 4}, 2 * sizeof(float)));
    husk_graph_free(owner);
    assert_reads(husk_neg(husk_find(borrower, "w")), 0, -3, -4);
    husk_graph_free(borrower);
}

static void shapes_follow_the_inputs(void **state) {
    husk_graph *graph = *state;
    int64_t length = husk_symbol(graph, "length");
    husk_tensor *a = husk_input(graph, "a", HUSK_F32, HUSK_SHAPE(length));
    husk_tensor *b = husk_input(graph, "b", HUSK_F32, HUSK_SHAPE(length)), *sum = husk_add(a, b);
    husk_tensor *ones = husk_full(graph, HUSK_F32, HUSK_SHAPE(length), 1);
    float data[300];
    assert_fails(husk_read(ones, data, 4), HUSK_ERR_SHAPE, "'length' has no size yet");

    /* More sizes than the cache holds plans, growing and then shrinking. */
    for (int round = 0; round < 80; round++) {
        size_t count = (size_t)(round < 40 ? 16 + 7 * round : 300 - round);
        for (size_t i = 0; i < count; i++) data[i] = (float)(i + (size_t)round);
        assert_ok(husk_write(a, data, count * sizeof *data));
        assert_ok(husk_write(b, data, count * sizeof *data));
        assert_ok(husk_read(sum, data, count * sizeof *data));
        for (size_t i = 0; i < count; i++) assert_true(data[i] == (float)(2 * (i + (size_t)round)));
    }
    assert_ok(husk_write(a, data, 2 * sizeof *data));
    assert_fails(husk_read(sum, data, 8), HUSK_ERR_SHAPE, "'length' is 2 in input 'a' but 221 in input 'b'");
    assert_reads(ones, 0, 1, 1);
    assert_ok(husk_set_symbol(graph, length, 3));
    assert_reads(ones, 0, 1, 1, 1);
}

static void a_write_and_read_loop_allocates_nothing(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY)), *y = husk_neg(x);
    int64_t allocations = 0;
    for (int round = 0; round < 200; round++) {
        float data[20] = {(float)round}, out[20];
        assert_ok(husk_write(x, data, sizeof data));
        data[0] = NAN; /* the write is done with this memory */
        assert_ok(husk_read(y, out, sizeof out));
        assert_true(out[0] == (float)-round);
        if (round == 0) allocations = hk_allocation_count();
    }
    assert_int_equal(hk_allocation_count(), allocations);
}

static void a_write_refreshes_what_was_derived_from_a_variable(void **state) {
    husk_graph *graph = *state;
    husk_tensor *scale = husk_variable(graph, "scale", HUSK_F32, HUSK_SHAPE(2), HUSK_ONES);
    husk_tensor *y = husk_mul(input_of(graph, HUSK_F32, HUSK_SHAPE(2, 2), 1, 2, 3, 4), husk_sqrt(scale));
    assert_reads(y, 0, 1, 2, 3, 4);
    assert_ok(husk_write(scale, (float[]){4, 9}, 2 * sizeof(float)));
    assert_reads(y, 0, 2, 6, 6, 12);
}

static void a_filter_reads_in_logical_order(void **state) {
    husk_graph *graph = *state;
    husk_tensor *w = husk_parameter(graph, "w", HUSK_SHAPE(1, 2, 1, 3), HUSK_ZEROS), *negated = husk_neg(w);
    assert_ptr_equal(husk_parameter(graph, "w", HUSK_SHAPE(1, 2, 1, 3), HUSK_ONES), w);
    assert_refused(graph, husk_parameter(graph, "w", HUSK_SHAPE(6), HUSK_ONES), HUSK_ERR_SHAPE,
                   "cannot be reused");
    assert_reads(negated, 0, 0, 0, 0, 0, 0, 0);
    assert_ok(husk_write(w, (float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(float)));
    assert_ok(husk_fill_bytes(w, 4, 8, &(float){9}, sizeof(float)));
    assert_reads(w, 0, 1, 9, 9, 4, 5, 6);
    assert_reads(negated, 0, -1, -9, -9, -4, -5, -6);
}

static void initializers_have_their_variance(void **state) {
    const struct {
        husk_init init;
        double mean, variance;
    } cases[] = {
        {{HUSK_INIT_UNIFORM, 1, 4}, 2.5, 0.75},
        {{HUSK_INIT_NORMAL, -1, 2}, -1, 4},
        {{HUSK_INIT_XAVIER_UNIFORM, 0, 0}, 0, 2.0 / 1200},
        {{HUSK_INIT_XAVIER_NORMAL, 2, 0}, 0, 8.0 / 1200},
        {{HUSK_INIT_HE_UNIFORM, 0, 0}, 0, 2.0 / 400},
        {{HUSK_INIT_HE_NORMAL, 1, 0}, 0, 1.0 / 400},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        char name[] = {(char)('a' + i), '\0'};
        int64_t count;
        float *values =
            read_all(husk_parameter(*state, name, HUSK_SHAPE(200, 100, 2, 2), cases[i].init), &count);
        double sum = 0, squares = 0;
        for (int64_t j = 0; j < count; j++) {
            sum += values[j] - cases[i].mean;
            squares += (values[j] - cases[i].mean) * (values[j] - cases[i].mean);
        }
        assert_true(fabs(sum / (double)count) < 0.02 * sqrt(cases[i].variance));
        assert_true(fabs(squares / (double)count / cases[i].variance - 1) < 0.02);
        free(values);
    }
}

static void gradients_reach_exactly_the_tensor_asked_for(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(2), 2, 3);
    husk_tensor *square = husk_mul(x, x), *twin = husk_mul(x, x), *three = husk_scalar(x, 3);
    husk_tensor *y = husk_add(husk_mul(square, three), husk_mul(twin, husk_stop_gradient(x)));
    assert_reads(husk_grad(y, square, HUSK_MODE_EVAL), 0, 3, 3); /* though `twin` computes the same */
    assert_reads(husk_grad(y, three, HUSK_MODE_EVAL), 0, 13);    /* though it is a constant */
    assert_reads(husk_grad(y, x, HUSK_MODE_EVAL), 0, 20, 36);
    assert_reads(husk_grad(square, twin, HUSK_MODE_EVAL), 0, 0, 0);
    husk_tensor *slope = husk_grad(husk_mul(square, x), x, HUSK_MODE_EVAL);
    assert_reads(husk_grad(slope, x, HUSK_MODE_EVAL), 0, 12, 18);
    assert_refused(graph, husk_grad(husk_cast(x, HUSK_I32), x, HUSK_MODE_EVAL), HUSK_ERR_ARGUMENT,
                   "floating-point");
}

static void the_mode_belongs_to_the_run(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_variable(graph, "x", HUSK_F32, HUSK_SHAPE(64), HUSK_ONES),
                *y = husk_dropout(x, 0.5F);
    assert_agree(y, x, 0);
    assert_agree(husk_grad(y, x, HUSK_MODE_EVAL), x, 0);
    husk_tensor *dropped = husk_in_mode(y, HUSK_MODE_TRAIN);
    assert_agree(husk_grad(y, x, HUSK_MODE_TRAIN), dropped, 0);
    float first[64], again[64];
    assert_ok(husk_read(dropped, first, sizeof first));
    assert_ok(husk_read(dropped, again, sizeof again));
    assert_close(again, first, 64, 0);
    husk_graph_advance_random(graph);
    assert_ok(husk_read(dropped, again, sizeof again));
    assert_memory_not_equal(again, first, sizeof first);
}

static void a_subgraph_is_copied_with_shared_or_own_variables(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY));
    husk_tensor *w = husk_parameter(graph, "w", HUSK_SHAPE(1), HUSK_ONES), *y = husk_mul(x, w);
    husk_tensor *other = input_of(graph, HUSK_F32, HUSK_SHAPE(2), 5, 6);
    husk_tensor *again =
        husk_copy_subgraph(graph, y, &(husk_copy_opts){.replace_count = 1, .replace = &x, .with = &other});

    husk_graph *sharing = husk_graph_new(husk_graph_device(graph), NULL),
               *owning = husk_graph_new(husk_graph_device(graph), NULL);
    husk_tensor *shared = husk_copy_subgraph(sharing, y, NULL);
    husk_tensor *owned = husk_copy_subgraph(owning, y, &(husk_copy_opts){.own_variables = true});
    assert_ok(husk_write(w, &(float){2}, sizeof(float)));
    assert_ok(husk_write(husk_find(sharing, "x"), (float[]){1, 2}, 2 * sizeof(float)));
    assert_ok(husk_write(husk_graph_tensor(owning, HUSK_INPUTS, 0), (float[]){1, 2}, 2 * sizeof(float)));
    assert_reads(again, 0, 10, 12);
    assert_reads(shared, 0, 2, 4);
    assert_reads(owned, 0, 1, 2);
    assert_string_equal(husk_graph_tensor_name(owning, HUSK_PARAMETERS, 0), "w");
    husk_graph_free(sharing);
    husk_graph_free(owning);
}

static void too_little_memory_is_an_error_with_advice(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(1), 1);
    float out;
    assert_fails(husk_read(husk_exp(husk_expand(x, HUSK_SHAPE((int64_t)1 << 38))), &out, sizeof out),
                 HUSK_ERR_MEMORY, "MiB are needed");
    assert_non_null(strstr(husk_last_error(), "smaller batch"));
    assert_reads(husk_neg(x), 0, -1);
}

#define GRAPH_TEST(name) cmocka_unit_test_setup_teardown(name, new_test_graph, free_test_graph)

int main(void) {
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(the_first_failure_sticks_until_it_is_cleared),
        GRAPH_TEST(a_failure_names_its_layer),
        GRAPH_TEST(bad_arguments_are_refused),
        GRAPH_TEST(options_of_other_releases_are_understood),
        cmocka_unit_test(handles_are_freed_in_any_order),
        GRAPH_TEST(shapes_follow_the_inputs),
        GRAPH_TEST(a_write_and_read_loop_allocates_nothing),
        GRAPH_TEST(a_write_refreshes_what_was_derived_from_a_variable),
        GRAPH_TEST(a_filter_reads_in_logical_order),
        GRAPH_TEST(initializers_have_their_variance),
        GRAPH_TEST(gradients_reach_exactly_the_tensor_asked_for),
        GRAPH_TEST(the_mode_belongs_to_the_run),
        GRAPH_TEST(a_subgraph_is_copied_with_shared_or_own_variables),
        GRAPH_TEST(too_little_memory_is_an_error_with_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
