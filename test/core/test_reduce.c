/* What reductions and the ops along an axis mean, pinned by known values on the reference device. */
#include "husk/math.h"
#include "husk/reduce.h"
#include "test/support/reference_graph.h"

static husk_tensor *example(husk_graph *g) {
    return input_of(g, HUSK_F32, HUSK_SHAPE(2, 3), 3, -4, 0, 1, 5, 5);
}

static void reductions_have_their_known_values(void **state) {
    husk_tensor *x = example(*state);
    assert_reads(husk_sum(x, HUSK_AXES(0)), 0, 4, 1, 5);
    assert_reads(husk_sum(x, HUSK_ALL_AXES), 0, 10);
    assert_reads(husk_mean(x, HUSK_AXES(-2)), 0, 2, 0.5, 2.5);
    assert_reads(husk_max(x, HUSK_AXES(1)), 0, 3, 5);
    assert_reads(husk_min(x, HUSK_AXES(1)), 0, -4, 1);
    assert_reads(husk_argmax(x, 1), 0, 0, 1);
    assert_reads(husk_argmin(x, 0), 0, 1, 0, 0);
    assert_reads(husk_reduce(x, HUSK_ARGMAX, HUSK_ALL_AXES, true), 0, 4);
    assert_reads(husk_variance(x, HUSK_AXES(0), 0), 0, 1, 20.25, 6.25);
    assert_reads(husk_variance(x, HUSK_AXES(0), 1), 0, 2, 40.5, 12.5);
    assert_reads(husk_l1_norm(x, HUSK_AXES(1)), 0, 7, 11);
    assert_reads(husk_l2_norm(x, HUSK_AXES(1)), 1e-7, 5, sqrt(51));
    assert_reads(husk_logsumexp(x, HUSK_AXES(1)), 1e-7, log(exp(3) + exp(-4) + 1), log(exp(1) + 2 * exp(5)));
    assert_reads(husk_cumsum(x, 1), 0, 3, -1, -1, 1, 6, 11);
    assert_reads(husk_cumsum(x, 0), 0, 3, -4, 0, 4, 1, 5);
}

static void shapes_and_types_follow_the_contract(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = husk_input(g, "x", HUSK_U8, HUSK_SHAPE(HUSK_ANY, 3, 4));
    for (husk_reducer reducer = HUSK_SUM; reducer <= HUSK_LOGSUMEXP; reducer++) {
        assert_shape(husk_reduce(x, reducer, HUSK_AXES(2, 1), true), HUSK_SHAPE(HUSK_ANY, 1, 1));
        assert_shape(husk_reduce(x, reducer, HUSK_AXES(0, -1), false), HUSK_SHAPE(3));
    }
    husk_tensor *bytes = input_of(g, HUSK_U8, HUSK_SHAPE(2), 200, 101);
    assert_reads(husk_cast(husk_sum(bytes, HUSK_ALL_AXES), HUSK_F32), 0, 301);
    assert_reads(husk_mean(bytes, HUSK_ALL_AXES), 0, 150.5);
    assert_reads(husk_mean(input_of(g, HUSK_F16, HUSK_SHAPE(2), 60000, 60000), HUSK_ALL_AXES), 0, 60000);
    assert_refused(g, husk_sum(x, HUSK_AXES(3)), HUSK_ERR_SHAPE, "axis 3 is out of range");
    assert_refused(g, husk_sum(x, HUSK_AXES(1, -2)), HUSK_ERR_SHAPE, "listed twice");
}

static void a_mean_over_the_batch_follows_its_size(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY));
    husk_tensor *mean = husk_mean(x, HUSK_AXES(0)), *variance = husk_variance(x, HUSK_AXES(0), 1);
    const float values[] = {1, 3, 8};
    assert_ok(husk_write(x, values, 2 * sizeof *values));
    assert_reads(mean, 0, 2);
    assert_reads(variance, 0, 2);
    assert_ok(husk_write(x, values, sizeof values));
    assert_reads(mean, 0, 4);
    assert_reads(variance, 1e-7, 13);
}

static void nothing_and_scalars_reduce(void **state) {
    husk_graph *g = *state;
    husk_tensor *empty = seeded_input(g, "empty", HUSK_F32, HUSK_SHAPE(2, 0), 1);
    assert_reads(husk_sum(empty, HUSK_AXES(1)), 0, 0, 0);
    assert_reads(husk_mean(empty, HUSK_AXES(1)), 0, NAN, NAN);
    assert_reads(husk_logsumexp(empty, HUSK_AXES(1)), 0, -INFINITY, -INFINITY);
    assert_refused(g, husk_max(empty, HUSK_AXES(1)), HUSK_ERR_SHAPE, "empty axis");
    husk_tensor *scalar = input_of(g, HUSK_F32, HUSK_SCALAR, -2);
    assert_reads(husk_max(scalar, HUSK_ALL_AXES), 0, -2);
    assert_reads(husk_variance(scalar, HUSK_ALL_AXES, 0), 0, 0);
}

static void large_values_do_not_overflow(void **state) {
    husk_tensor *x =
        input_of(*state, HUSK_F32, HUSK_SHAPE(3, 2), 1000, 1000, -INFINITY, 0, -INFINITY, -INFINITY);
    assert_reads(husk_logsumexp(x, HUSK_AXES(1)), 1e-7, 1000 + log(2), 0, -INFINITY);
    assert_reads(husk_softmax(x, 1), 0, 0.5, 0.5, 0, 1, NAN, NAN);
    assert_reads(husk_log_softmax(x, -1), 1e-7, -log(2), -log(2), -INFINITY, 0, NAN, NAN);
}

static void normalization_stops_at_epsilon(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(3, 2), 3, 4, 0, 0, 0.25, 0);
    husk_tensor *y = husk_l2_normalize(x, 1, 0.5f);
    assert_reads(y, 1e-7, 0.6, 0.8, 0, 0, 0.5, 0);
    assert_reads(husk_grad(y, x, HUSK_MODE_EVAL), 1e-6, 0.032, -0.024, 2, 2, 2, 2);
    assert_reads(husk_grad(husk_l2_norm(x, HUSK_AXES(1)), x, HUSK_MODE_EVAL), 1e-7, 0.6, 0.8, 0, 0, 1, 0);
}

static void ties_share_the_gradient(void **state) {
    husk_tensor *x = example(*state);
    assert_reads(husk_grad(husk_max(x, HUSK_AXES(1)), x, HUSK_MODE_EVAL), 0, 1, 0, 0, 0, 0.5, 0.5);
}

static void top_k_is_stable_with_nan_largest(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = input_of(g, HUSK_F32, HUSK_SHAPE(6), 2, 7, NAN, 7, -1, 2), *indices = NULL;
    assert_reads(husk_top_k(x, 4, 0, &indices), 0, NAN, 7, 7, 2);
    assert_reads(indices, 0, 2, 1, 3, 0);
    assert_reads(husk_bottom_k(x, 3, -1, &indices), 0, -1, 2, 2);
    assert_reads(indices, 0, 4, 0, 5);
    assert_shape(husk_top_k(x, 0, 0, NULL), HUSK_SHAPE(0));
    assert_refused(g, husk_top_k(x, 7, 0, &indices), HUSK_ERR_SHAPE, "does not have 7 elements");
    assert_null(indices);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(reductions_have_their_known_values),
        reference_test(shapes_and_types_follow_the_contract),
        reference_test(a_mean_over_the_batch_follows_its_size),
        reference_test(nothing_and_scalars_reduce),
        reference_test(large_values_do_not_overflow),
        reference_test(normalization_stops_at_epsilon),
        reference_test(ties_share_the_gradient),
        reference_test(top_k_is_stable_with_nan_largest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
