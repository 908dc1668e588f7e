/* The tuner in the cpu family. Times decide nothing here: they differ from run to run. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/ops/conv.h"
#include "core/ops/matmul.h"
#include "core/runtime/plan.h"
#include "device/opencl/compile.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "test/support/data_files.h"

static husk_device *open_family(const char *family) {
    use_scratch_as_cache();
    setenv("HUSK_KERNELS", family, 1);
    return open_test_device();
}

static husk_tensor *convolution(husk_graph *graph) {
    hk_conv_attrs attrs = {.window = {.kernel = {3, 3}, .stride = {1, 1}, .dilation = {1, 1}}, .groups = 1};
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(2, 10, 10, 16), 1);
    husk_tensor *weights = seeded_input(graph, "w", HUSK_F32, HUSK_SHAPE(16, 16, 3, 3), 2);
    return hk_node(&hk_op_conv, &attrs, husk_permute(x, HUSK_AXES(0, 3, 1, 2)), weights);
}

static husk_tensor *product(husk_graph *graph) {
    husk_tensor *a = seeded_input(graph, "a", HUSK_F32, HUSK_SHAPE(13, 9), 1);
    return hk_node(&hk_op_matmul, NULL, a, seeded_input(graph, "b", HUSK_F32, HUSK_SHAPE(9, 5), 2));
}

static hk_plan *plan_for(husk_tensor *result) {
    hk_output output = {.tensor = result};
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(result->graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    return plan;
}

static bool launches(husk_tensor *result, const char *kernel) {
    hk_plan *plan = plan_for(result);
    hk_launch_profile profile[8];
    int count = hk_plan_launch_count(plan);
    assert_in_range(count, 1, HK_COUNT(profile));
    assert_ok(hk_plan_profile(plan, NULL, profile));
    for (int i = 0; i < count; i++)
        if (strcmp(profile[i].kernel, kernel) == 0) return true;
    return false;
}

static void count_result(const hk_tuning_result *result, void *context) {
    assert_int_equal(result->tried, 2);
    assert_int_equal(result->failed, 0);
    assert_true(result->best_time > 0 && result->best_time <= result->default_time);
    ++*(int *)context;
}

static void tune(husk_tensor *result) {
    int results = 0;
    hk_tuning_opts opts = {.candidates = 2, .report = count_result, .context = &results};
    assert_ok(hk_plan_tune(plan_for(result), &opts));
    assert_int_equal(results, 1);
}

/* Whichever candidate has won, this puts `choice` in its place. */
static void overrule(husk_device *device, hk_cpu_choice choice) {
    hk_cl_tunings *tunings = &hk_cl_device_of(device)->tunings;
    assert_int_equal(tunings->count, 1);
    tunings->entries[0].choice.cpu = choice;
    device->tuning++;
}

static void a_convolution_follows_its_stored_method(void **state) {
    (void)state;
    husk_device *device = open_family("cpu"), *reference = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL), *plain = husk_graph_new(reference, NULL);
    husk_tensor *y = convolution(graph), *expected = convolution(plain);
    assert_int_equal(device->tuning, 0);
    tune(y);

    husk_device *reopened = open_family("cpu"), *other_family = open_family("gpu");
    assert_true(device->tuning != 0 && reopened->tuning == device->tuning);
    assert_int_equal(other_family->tuning, 0);

    const hk_cpu_choice choices[] = {{4, 3, 0}, {4, 3, 6}, {0}};
    const char *kernels[] = {"cpu_conv", "cpu_winograd", "cpu_matmul"};
    for (int i = 0; i < HK_COUNT(choices); i++) {
        overrule(device, choices[i]);
        assert_true(launches(y, kernels[i]));
        assert_agree(y, expected, 1e-4);
    }
    assert_string_equal(notices(), "");
    husk_graph_free(graph);
    husk_graph_free(plain);
    husk_device *devices[] = {device, reference, reopened, other_family};
    for (int i = 0; i < HK_COUNT(devices); i++) husk_device_free(devices[i]);
}

static void a_matmul_is_tuned_and_outlives_an_unknown_tile(void **state) {
    (void)state;
    husk_device *device = open_family("cpu"), *reference = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL), *plain = husk_graph_new(reference, NULL);
    husk_tensor *y = product(graph), *expected = product(plain);
    tune(y);
    assert_agree(y, expected, 1e-5);
    overrule(device, (hk_cpu_choice){1000, -1, 0});
    assert_agree(y, expected, 1e-5);
    assert_string_equal(notices(), "");
    husk_graph_free(graph);
    husk_graph_free(plain);
    husk_device_free(device);
    husk_device_free(reference);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_convolution_follows_its_stored_method),
        scratch_test(a_matmul_is_tuned_and_outlives_an_unknown_tile),
    };
    const int skipped = 77;
    husk_device *device = open_test_device();
    bool has_opencl = device && device->info.kind != HUSK_DEVICE_REFERENCE;
    husk_device_free(device);
    return has_opencl ? cmocka_run_group_tests(tests, NULL, NULL) : skipped;
}
