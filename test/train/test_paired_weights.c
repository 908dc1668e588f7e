/* Assigning to variables, and copying and averaging weights between networks. */
#include "test/support/reference_graph.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/memory.h"
#include "husk/husk.h"

static void values_are_computed_before_any_is_assigned(void **state) {
    husk_tensor *a = husk_parameter(*state, "a", HUSK_SHAPE(1, 2, 1, 2), HUSK_ONES);
    husk_tensor *b = husk_variable(*state, "b", HUSK_F32, HUSK_SHAPE(1, 2, 1, 2), HUSK_ZEROS);
    husk_tensor *count = husk_variable(*state, "count", HUSK_I64, HUSK_SCALAR, HUSK_ZEROS);
    assert_ok(husk_write(b, (float[]){1, 2, 3, 4}, 4 * sizeof(float)));
    husk_tensor *variables[] = {a, b, count},
                *values[] = {b, husk_add(a, b), husk_add(count, husk_scalar(count, 1))};
    assert_ok(husk_assign_many(3, variables, values));
    int64_t allocations = hk_allocation_count();
    for (int i = 0; i < 2; i++) assert_ok(husk_assign_many(3, variables, values));
    assert_int_equal(hk_allocation_count(), allocations);
    assert_reads(a, 0, 3, 5, 7, 9);
    assert_reads(b, 0, 5, 8, 11, 14);
    assert_reads(count, 0, 3);
}

static void mistaken_assignments_change_nothing(void **state) {
    husk_tensor *a = husk_parameter(*state, "a", HUSK_SHAPE(2), HUSK_ONES),
                *x = input_of(*state, HUSK_F32, HUSK_SHAPE(3), 1, 2, 3);
    husk_tensor *n = husk_variable(*state, "n", HUSK_I32, HUSK_SHAPE(2), HUSK_ZEROS),
                *twice = husk_scale(2, a);
    assert_fails(husk_assign(a, x), HUSK_ERR_SHAPE, "[3]");
    assert_fails(husk_assign(a, n), HUSK_ERR_ARGUMENT, "cannot be assigned i32");
    assert_fails(husk_assign(x, x), HUSK_ERR_ARGUMENT, "not input");
    assert_fails(husk_assign_many(2, (husk_tensor *[]){a, a}, (husk_tensor *[]){twice, twice}),
                 HUSK_ERR_ARGUMENT, "twice");
    assert_fails(
        husk_assign_many(2, (husk_tensor *[]){a, n}, (husk_tensor *[]){twice, husk_cast(x, HUSK_I32)}),
        HUSK_ERR_SHAPE, "'n' of [2]");
    assert_fails(husk_assign_many(2, (husk_tensor *[]){a, n},
                                  (husk_tensor *[]){twice, husk_add(husk_div(n, n), husk_scalar(n, 5))}),
                 HUSK_ERR_FAULT, "divided by zero");
    assert_reads(a, 0, 1, 1);
    assert_reads(n, 0, 0, 0);
}

static husk_tensor *network(husk_graph *graph) {
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(1, 2, 3, 3), 1);
    husk_variable(graph, "seen", HUSK_I32, HUSK_SCALAR, HUSK_ZEROS);
    return husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 2, .kernel = {2, 2}});
}

static void an_average_moves_by_its_share(void **state) {
    husk_graph *online = husk_graph_new(husk_graph_device(*state), &(husk_graph_opts){.seed = 9});
    husk_tensor *target = network(*state), *y = network(online);
    assert_ok(husk_write(husk_find(online, "seen"), &(int32_t){7}, sizeof(int32_t)));
    int64_t count;
    float *want = read_all(target, &count), *goal = read_all(y, NULL);

    /* The layer is linear in its weights, so its result is the same average. */
    husk_average *average = husk_average_new(*state, online, NULL);
    for (int i = 1; i <= 3; i++) {
        assert_ok(husk_average_update(average, 0.1 * i));
        for (int64_t k = 0; k < count; k++) want[k] += 0.1f * (float)i * (goal[k] - want[k]);
        float *got = read_all(target, NULL);
        assert_close(got, want, count, 1e-5);
        free(got);
    }
    assert_reads(husk_find(*state, "seen"), 0, 7);
    assert_fails(husk_average_update(average, NAN), HUSK_ERR_ARGUMENT, "from 0 to 1");
    husk_graph_free(online);
    assert_ok(husk_average_update(average, 1));
    husk_average_free(average);
    float *got = read_all(target, NULL);
    assert_close(got, goal, count, 0);
    free(got), free(want), free(goal);
}

static void copies_go_by_prefix_and_across_devices(void **state) {
    husk_tensor *y = network(*state), *weight = husk_find(*state, "conv.weight");
    husk_tensor *twin =
        husk_copy_subgraph(*state, y, &(husk_copy_opts){.own_variables = true, .prefix = "target"});
    assert_ok(husk_assign(weight, husk_neg(weight)));
    assert_ok(husk_copy_weights(*state, *state, &(husk_pairing){.to_prefix = "target"}));
    assert_agree(twin, y, 0);
    assert_fails(husk_copy_weights(*state, *state, &(husk_pairing){.from_prefix = "target."}),
                 HUSK_ERR_ARGUMENT, "no weight 'target.seen'");
    assert_fails(husk_copy_weights(*state, *state, &(husk_pairing){.to_prefix = "targ"}), HUSK_ERR_ARGUMENT,
                 "no weights under 'targ'");
    assert_fails(husk_copy_weights(*state, *state, NULL), HUSK_ERR_ARGUMENT, "`own_variables`");

    husk_device *reference = open_reference_device();
    husk_graph *other = husk_graph_new(reference, NULL), *wider = husk_graph_new(reference, NULL);
    husk_tensor *there = network(other);
    assert_ok(husk_copy_weights(other, *state, NULL));
    assert_agree(there, y, 1e-5);
    assert_null(husk_average_new(other, *state, NULL));
    husk_tensor *bias = husk_parameter(wider, "conv.bias", HUSK_SHAPE(2), HUSK_ONES);
    husk_parameter(wider, "conv.weight", HUSK_SHAPE(3), HUSK_ONES);
    assert_fails(husk_copy_weights(wider, other, NULL), HUSK_ERR_SHAPE,
                 "its partner 'conv.weight' is f32 [2, 2, 2, 2]");
    assert_reads(bias, 0, 1, 1);
    husk_graph_free(other);
    husk_graph_free(wider);
    husk_device_free(reference);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(values_are_computed_before_any_is_assigned),
        device_test(values_are_computed_before_any_is_assigned),
        reference_test(mistaken_assignments_change_nothing),
        reference_test(an_average_moves_by_its_share),
        device_test(an_average_moves_by_its_share),
        device_test(copies_go_by_prefix_and_across_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
