/* Values at which the kernels of layers tend to go wrong, on the device under test. */
#include <math.h>
#include <stdlib.h>

#include "husk/husk.h"
#include "test/support/support.h"

static void max_pooling_takes_infinities_ties_and_nan(void **state) {
    /* The windows are (pad, -inf), (-inf, -inf), (3, 3), (NaN, 9) and (9, NaN), in each of nine channels. */
    husk_tensor *row = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 9), -INFINITY, -INFINITY, -INFINITY, 3, 3,
                                NAN, 9, 9, NAN);
    husk_tensor *x = husk_expand(row, HUSK_SHAPE(1, 9, 9));
    husk_tensor *y = husk_max_pool1d(x, &(husk_pool1d_opts){.kernel = {2}, .pad_before = {1}});
    float values[9][5], gradient[9][9];
    assert_ok(husk_read_many(2, (husk_tensor *[]){y, husk_grad(y, x, HUSK_MODE_EVAL)},
                             (void *[]){values, gradient}, (size_t[]){sizeof values, sizeof gradient}));
    static const float maxima[] = {-INFINITY, -INFINITY, 3, NAN, NAN},
                       winners[] = {1, 1, 0, 1, 0, 1, 0, 0, 1};
    for (int channel = 0; channel < 9; channel++) {
        assert_close(values[channel], maxima, 5, 0);
        assert_close(gradient[channel], winners, 9, 0);
    }
}

/* Plans move a ReLU behind the pooling, but not when its own gradient is wanted. */
static void a_relu_before_pooling_keeps_its_gradient(void **state) {
    husk_tensor *active = husk_relu(input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 2, 2), -2, -1, 1, 2));
    husk_tensor *y = husk_max_pool2d(active, &(husk_pool2d_opts){.kernel = {1, 2}});
    assert_reads(husk_grad(y, active, HUSK_MODE_EVAL), 0, 1, 0, 0, 1);
}

static void cross_entropy_takes_extremes_and_refuses_bad_labels(void **state) {
    husk_tensor *logits =
        input_of(*state, HUSK_F32, HUSK_SHAPE(3, 3), 1e30, 1e30, -1e30, 0, -INFINITY, 0, -1000, 0, 1000);
    husk_tensor *labels = input_of(*state, HUSK_I64, HUSK_SHAPE(3), 0, 2, 0);
    husk_tensor *loss =
        husk_cross_entropy(logits, labels, &(husk_cross_entropy_opts){.reduction = HUSK_REDUCTION_SUM});
    husk_tensor *gradient = husk_grad(loss, logits, HUSK_MODE_EVAL);
    assert_reads(loss, 1e-6, 2 * log(2) + 2000);
    assert_reads(gradient, 1e-6, -0.5, 0.5, 0, 0.5, 0, -0.5, -1, 0, 1);

    static const int64_t bad[] = {3, -1, (int64_t)1 << 32};
    for (int i = 0; i < 3; i++) {
        float values[9];
        assert_ok(husk_write(labels, (int64_t[]){0, bad[i], 0}, 3 * sizeof(int64_t)));
        assert_fails(husk_read(gradient, values, sizeof values), HUSK_ERR_FAULT,
                     "out of range for 3 classes");
    }
}

/* Walking the two thousand million taps of each window would take hours. */
static void a_window_that_is_mostly_padding_costs_only_its_inputs(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2, 3, 9, 11), 1);
    husk_pool2d_opts opts = {.kernel = {46000, 46001}, .stride = {1, 1}, .pad = HUSK_PAD_SAME};
    husk_tensor *largest = husk_max_pool2d(x, &opts), *spread = husk_global_max_pool(x);
    assert_agree(largest, husk_expand(spread, husk_tensor_shape(x)), 0);
    assert_agree(husk_grad(largest, x, HUSK_MODE_EVAL), husk_scale(99, husk_grad(spread, x, HUSK_MODE_EVAL)),
                 0);
    opts.exclude_padding = true;
    husk_tensor *mean = husk_avg_pool2d(x, &opts);
    assert_agree(mean, husk_expand(husk_global_avg_pool(x), husk_tensor_shape(x)), 1e-5);
    assert_agree(husk_grad(mean, x, HUSK_MODE_EVAL), husk_full(*state, HUSK_F32, husk_tensor_shape(x), 1),
                 1e-5);
}

static void batch_norm_survives_a_large_mean(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(4, 1), 99999, 100001, 99999, 100001);
    assert_reads(husk_in_mode(husk_batch_norm(x, NULL), HUSK_MODE_TRAIN), 1e-3, -1, 1, -1, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(max_pooling_takes_infinities_ties_and_nan, new_test_graph,
                                        free_test_graph),
        cmocka_unit_test_setup_teardown(a_relu_before_pooling_keeps_its_gradient, new_test_graph,
                                        free_test_graph),
        cmocka_unit_test_setup_teardown(cross_entropy_takes_extremes_and_refuses_bad_labels, new_test_graph,
                                        free_test_graph),
        cmocka_unit_test_setup_teardown(a_window_that_is_mostly_padding_costs_only_its_inputs, new_test_graph,
                                        free_test_graph),
        cmocka_unit_test_setup_teardown(batch_norm_survives_a_large_mean, new_test_graph, free_test_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
