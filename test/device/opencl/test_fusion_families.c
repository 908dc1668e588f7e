/* Layouts, fusion and the generated kernels: results against the reference device, with and without fusion,
 * and the number of launches. */
#include "test/support/comparing.h"

#include <stdlib.h>

#include "core/runtime/plan.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"

#define MAX_RESULTS 6

typedef struct results {
    husk_tensor *tensors[MAX_RESULTS];
} results;

typedef results (*build_fn)(husk_graph *graph, husk_shape shape, husk_axes axes);

static int launches_of(husk_graph *graph, const results *built) {
    hk_output outputs[MAX_RESULTS];
    hk_request request = {.outputs = outputs};
    for (; request.output_count < MAX_RESULTS && built->tensors[request.output_count]; request.output_count++)
        outputs[request.output_count] = (hk_output){.tensor = built->tensors[request.output_count]};
    hk_plan *plan;
    assert_ok(hk_plan_get(graph, &request, &plan));
    return hk_plan_launch_count(plan);
}

/* Reads all results with one plan, compares them, and returns that plan's launches. */
static int compare(build_fn build, husk_shape shape, husk_axes axes, bool no_fusion) {
    husk_graph *graph = husk_graph_new(tested_device, &(husk_graph_opts){.no_fusion = no_fusion});
    husk_graph *oracle = husk_graph_new(reference_device, NULL);
    results got = build(graph, shape, axes), want = build(oracle, shape, axes);
    assert_ok(husk_graph_status(graph));
    int count = 0;
    while (count < MAX_RESULTS && got.tensors[count]) count++;
    assert_all_agree(count, got.tensors, want.tensors, 1e-5);
    int launches = launches_of(graph, &got);
    husk_graph_free(graph);
    husk_graph_free(oracle);
    return launches;
}

static husk_tensor *floats(husk_graph *graph, const char *name, husk_shape shape) {
    return seeded_input(graph, name, HUSK_F32, shape, (uint64_t)name[0]);
}

static results chain(husk_graph *graph, husk_shape shape, husk_axes axes) {
    (void)axes;
    husk_tensor *x = floats(graph, "x", shape),
                *row = floats(graph, "row", HUSK_SHAPE(shape.dims[shape.rank - 1]));
    husk_tensor *shared = husk_tanh(husk_add(x, row));
    husk_tensor *noisy = husk_mul(husk_relu(shared), husk_uniform(graph, shape, -1, 1));
    return (results){{husk_add(noisy, shared), husk_cast(shared, HUSK_BF16)}};
}

static void a_chain_of_maps_is_one_launch(void **state) {
    (void)state;
    husk_shape shapes[] = {HUSK_SHAPE(1), HUSK_SHAPE(3, 17), HUSK_SHAPE(5, 16), HUSK_SHAPE(40001),
                           HUSK_SHAPE(2100, 20)};
    for (int i = 0; i < HK_COUNT(shapes); i++)
        assert_int_equal(compare(chain, shapes[i], HUSK_ALL_AXES, false), 1);
    assert_true(compare(chain, shapes[1], HUSK_ALL_AXES, true) > 5);
}

static results many_operands(husk_graph *graph, husk_shape shape, husk_axes axes) {
    (void)axes;
    husk_tensor *table = floats(graph, "table", HUSK_SHAPE(100, shape.dims[0])),
                *sum = husk_scalar(table, 0.5);
    for (int i = 0; i < 100; i++) sum = husk_add(sum, husk_slice(table, 0, i, i + 1, 1));
    return (results){{sum}};
}

static void a_task_stays_within_the_room_for_arguments(void **state) {
    (void)state;
    assert_in_range(compare(many_operands, HUSK_SHAPE(3), HUSK_ALL_AXES, false), 2, 5);
}

static results turned(husk_graph *graph, husk_shape shape, husk_axes axes) {
    husk_tensor *x = husk_permute(floats(graph, "x", shape), axes);
    return (results){{husk_add(x, floats(graph, "y", husk_tensor_shape(x)))}};
}

static void a_transpose_fuses_with_maps(void **state) {
    (void)state;
    assert_int_equal(compare(turned, HUSK_SHAPE(67, 131), HUSK_AXES(1, 0), false), 1);
    assert_int_equal(compare(turned, HUSK_SHAPE(2, 17, 4, 5), HUSK_AXES(0, 2, 3, 1), false), 1);
    assert_int_equal(compare(turned, HUSK_SHAPE(2, 3, 4, 5), HUSK_AXES(3, 0, 2, 1), false), 1);
}

static results statistics(husk_graph *graph, husk_shape shape, husk_axes axes) {
    husk_tensor *x = floats(graph, "x", shape);
    husk_tensor *shifted = husk_add(x, husk_scalar(x, 1000));
    return (results){
        {husk_mean(shifted, axes), husk_sqrt(husk_variance(shifted, axes, 0)), husk_max(shifted, axes)}};
}

static void reductions_of_the_same_data_share_a_pass(void **state) {
    (void)state;
    assert_int_equal(compare(statistics, HUSK_SHAPE(70, 5, 12), HUSK_AXES(1), false), 1);
    assert_int_equal(compare(statistics, HUSK_SHAPE(131, 19), HUSK_AXES(0), false), 1);
    assert_int_equal(compare(statistics, HUSK_SHAPE(5, 7, 37), HUSK_AXES(0, 2), false), 1);
    assert_int_equal(compare(statistics, HUSK_SHAPE(9, 4), HUSK_AXES(1), false), 1);
    assert_true(compare(statistics, HUSK_SHAPE(9, 4), HUSK_AXES(1), true) > 3);
}

static void long_reductions_are_cut_into_parts(void **state) {
    (void)state;
    assert_in_range(compare(statistics, HUSK_SHAPE(9001, 20), HUSK_AXES(0), false), 1, 2);
    assert_in_range(compare(statistics, HUSK_SHAPE(3, 2, 33335), HUSK_AXES(0, 2), false), 1, 2);
}

/* The lengths leave a remainder after the parts, the interleaved streams and the vectors. */
static void very_long_reductions_lose_no_term(void **state) {
    (void)state;
    compare(statistics, HUSK_SHAPE(13111, 20), HUSK_AXES(0), false);
    compare(statistics, HUSK_SHAPE(2, 131101), HUSK_AXES(1), false);
}

static results gathered(husk_graph *graph, husk_shape shape, husk_axes axes) {
    (void)axes;
    husk_tensor *rows = seeded_input(graph, "rows", HUSK_I32, HUSK_SHAPE(7), 1);
    return (results){{husk_relu(husk_gather_rows(floats(graph, "table", shape), rows))}};
}

static void results_beyond_the_caches_are_stored_whole(void **state) {
    (void)state;
    int64_t *cache_bytes = &hk_cl_device_of(tested_device)->hardware.cache_bytes, real = *cache_bytes;
    *cache_bytes = 0;
    compare(chain, HUSK_SHAPE(40001), HUSK_ALL_AXES, false);
    compare(chain, HUSK_SHAPE(5, 48), HUSK_ALL_AXES, false);
    compare(chain, HUSK_SHAPE(3, 17), HUSK_ALL_AXES, false);
    compare(turned, HUSK_SHAPE(80, 131), HUSK_AXES(1, 0), false);
    compare(gathered, HUSK_SHAPE(100, 2064), HUSK_ALL_AXES, false);
    *cache_bytes = real;
}

static results noise(husk_graph *graph, husk_shape shape, husk_axes axes) {
    return (results){{husk_mean(husk_uniform(graph, shape, 0, 1), axes)}};
}

static void random_numbers_are_drawn_inside_a_reduction(void **state) {
    (void)state;
    assert_int_equal(compare(noise, HUSK_SHAPE(3, 36), HUSK_AXES(1), false), 1);
}

static results positions(husk_graph *graph, husk_shape shape, husk_axes axes) {
    /* Few distinct values, so that nearly every extreme is a tie. */
    husk_tensor *x = seeded_input(graph, "x", HUSK_I32, shape, 1);
    return (results){{husk_argmax(x, axes.axes[0]), husk_argmin(husk_cast(x, HUSK_F32), axes.axes[0])}};
}

static void ties_go_to_the_first_position_across_lanes_and_parts(void **state) {
    (void)state;
    compare(positions, HUSK_SHAPE(2, 70004), HUSK_AXES(1), false);
    compare(positions, HUSK_SHAPE(9001, 12), HUSK_AXES(0), false);
    compare(positions, HUSK_SHAPE(262147), HUSK_AXES(0), false);
    compare(positions, HUSK_SHAPE(22003, 12), HUSK_AXES(0), false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_maps_is_one_launch),
        cmocka_unit_test(a_task_stays_within_the_room_for_arguments),
        cmocka_unit_test(a_transpose_fuses_with_maps),
        cmocka_unit_test(reductions_of_the_same_data_share_a_pass),
        cmocka_unit_test(long_reductions_are_cut_into_parts),
        cmocka_unit_test(very_long_reductions_lose_no_term),
        cmocka_unit_test(results_beyond_the_caches_are_stored_whole),
        cmocka_unit_test(random_numbers_are_drawn_inside_a_reduction),
        cmocka_unit_test(ties_go_to_the_first_position_across_lanes_and_parts),
    };
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
