/* Display drivers kill long kernels, so the gpu family cuts them into slices. Here every launch counts as
 * long. */
#include "test/support/comparing.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/plan.h"
#include "device/opencl/compile.h"
#include "device/opencl/gpu/tiling.h"
#include "device/opencl/runtime/executable.h"
#include "husk/husk.h"

typedef husk_tensor *(*build_fn)(husk_graph *graph);

static husk_tensor *floats(husk_graph *graph, const char *name, husk_shape shape) {
    return seeded_input(graph, name, HUSK_F32, shape, (uint64_t)name[0]);
}

/* The slices of the launch that has `kernel` in its name. */
static int64_t slices_of(husk_tensor *tensor, const char *kernel) {
    hk_program program;
    hk_executable *executable = NULL;
    hk_request request = {.outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    assert_ok(hk_program_lower(tensor->graph, &request, &program));
    assert_ok(hk_cl_compile(tested_device, &program, &executable));
    const hk_cl_executable *compiled = (const hk_cl_executable *)executable;
    int64_t slices = 0;
    for (int i = 0; compiled && i < compiled->command_count; i++) {
        if (strstr(compiled->commands[i].name, kernel)) slices = hk_max(slices, compiled->commands[i].slices);
    }
    hk_cl_destroy(executable);
    hk_program_free(&program);
    return slices;
}

static void assert_timed_whole(husk_tensor *tensor) {
    hk_plan *plan;
    hk_launch_profile launches[16];
    hk_request request = {.outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    assert_ok(hk_plan_get(tensor->graph, &request, &plan));
    assert_in_range(hk_plan_launch_count(plan), 1, HK_COUNT(launches));
    assert_ok(hk_plan_profile(plan, NULL, launches));
    for (int i = 1; i < hk_plan_launch_count(plan); i++)
        assert_true(launches[i].start_seconds >= launches[i - 1].start_seconds);
}

static void check(build_fn build, const char *kernel) {
    husk_graph *graph = husk_graph_new(tested_device, &(husk_graph_opts){.precision = HUSK_PRECISION_FP32});
    husk_graph *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got = build(graph);
    assert_agree(got, build(oracle), 1e-5);
    assert_true(slices_of(got, kernel) > 1);
    assert_timed_whole(got);
    husk_graph_free(graph);
    husk_graph_free(oracle);
}

static husk_tensor *product(husk_graph *graph) {
    return husk_matmul(floats(graph, "a", HUSK_SHAPE(301, 67)), floats(graph, "b", HUSK_SHAPE(67, 263)));
}

static husk_tensor *turned_products(husk_graph *graph) {
    return husk_matmul(husk_transpose(floats(graph, "a", HUSK_SHAPE(2, 67, 31)), 1, 2),
                       husk_transpose(floats(graph, "b", HUSK_SHAPE(2, 23, 67)), 1, 2));
}

static husk_tensor *depthwise(husk_graph *graph) {
    return husk_conv(floats(graph, "x", HUSK_SHAPE(5, 8, 19, 23)), floats(graph, "w", HUSK_SHAPE(8, 1, 3, 3)),
                     &(husk_conv_opts){.groups = 8});
}

static husk_tensor *map(husk_graph *graph) {
    return husk_relu(floats(graph, "x", HUSK_SHAPE(20011)));
}

static husk_tensor *transposed(husk_graph *graph) {
    return husk_transpose(floats(graph, "x", HUSK_SHAPE(131, 67)), 0, 1);
}

static husk_tensor *sum(husk_graph *graph) {
    return husk_sum(husk_abs(floats(graph, "x", HUSK_SHAPE(301, 1003))), HUSK_AXES(1));
}

static husk_tensor *softmax(husk_graph *graph) {
    return husk_softmax(floats(graph, "x", HUSK_SHAPE(53, 101)), 1);
}

static husk_tensor *loss(husk_graph *graph) {
    husk_tensor *labels = seeded_input(graph, "labels", HUSK_I32, HUSK_SHAPE(1031), 1);
    return husk_cross_entropy(floats(graph, "x", HUSK_SHAPE(1031, 101)), labels, NULL);
}

static void sliced_kernels_give_the_same_results(void **state) {
    (void)state;
    check(product, "gpu_matmul");
    check(depthwise, "gpu_depthwise");
    check(map, "map");
    check(transposed, "map_transposed");
    check(sum, "reduce");
    check(softmax, "softmax");
    check(loss, "softmax_loss");
}

static void the_fallback_adds_up_slices_of_its_sum(void **state) {
    (void)state;
    hk_cl_device_of(tested_device)->baseline_only = true;
    check(product, "clblast");
    check(turned_products, "clblast");
    hk_cl_device_of(tested_device)->baseline_only = false;
}

static void no_group_has_a_long_sum(void **state) {
    (void)state;
    husk_graph *graph = husk_graph_new(reference_device, NULL);
    husk_tensor *a = husk_input(graph, "a", HUSK_F32, HUSK_SHAPE(512, 1 << 20));
    hk_gemm_problem problem;
    assert_true(hk_gemm_describe(husk_matmul(a, husk_transpose(a, 0, 1)),
                                 (hk_gemm_form){.precision = HUSK_PRECISION_FP32}, &problem));
    hk_gpu_limits limits = {.group_size = 256,
                            .local_bytes = 32768,
                            .compute_units = 4,
                            .unit_local_bytes = 65536,
                            .group_work = 1e9};
    hk_gpu_candidate best;
    assert_int_equal(hk_gpu_rank_tilings(&problem, &limits, 0, &best, 1), 1);
    assert_true(2 * best.tiling.m * best.tiling.n * problem.depth / best.tiling.splits <= 1000000000);
    husk_graph_free(graph);
}

static int open_devices(void **state) {
    setenv("HUSK_KERNELS", "gpu", 1);
    open_both_devices(state);
    hk_cl_hardware *hardware = &hk_cl_device_of(tested_device)->hardware;
    hardware->compute_units = 2;
    hardware->unit_work = 50000;
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sliced_kernels_give_the_same_results),
        cmocka_unit_test(the_fallback_adds_up_slices_of_its_sum),
        cmocka_unit_test(no_group_has_a_long_sum),
    };
    return cmocka_run_group_tests(tests, open_devices, free_both_devices);
}
