/* How the gpu family chooses a tiling: by its model within a device's limits, or by the tuner. */
#include "device/opencl/compile.h"
#include "device/opencl/gemm/tuner.h"
#include "test/device/opencl/support/gpu_products.h"
#include "test/support/data_files.h"

static void small_devices_get_tilings_that_fit(void **state) {
    (void)state;
    const hk_gpu_limits tiny = {
        .group_size = 32, .local_bytes = 8192, .compute_units = 1, .unit_local_bytes = 8192};
    for (hk_gemm_kind kind = HK_GEMM_CONV; kind <= HK_GEMM_WEIGHT_GRAD; kind++) {
        pair p = new_pair(FP32);
        variant v = {.precision = FP32};
        husk_tensor *node = conv_node(p.graphs[0], &awkward, kind);
        hk_gemm_problem problem = problem_of(node, &v);
        hk_gpu_candidate best;
        assert_int_equal(hk_gpu_rank_tilings(&problem, &tiny, 0, &best, 1), 1);
        v.tiling = best.tiling;
        assert_agree(tiled(node, &v, &tiny), conv_node(p.graphs[1], &awkward, kind), 0);
        free_pair(p);
    }
}

static void count_result(const hk_tuning_result *result, void *context) {
    assert_int_equal(result->tried, 2);
    assert_int_equal(result->failed, 0);
    assert_true(result->best_time > 0 && result->best_time <= result->default_time);
    ++*(int *)context;
}

static void tunings_are_checked_stored_and_used(void **state) {
    (void)state;
    use_scratch_as_cache();
    husk_device *device = open_test_device();
    assert_int_equal(device->tuning, 0);
    husk_graph *graph = husk_graph_new(device, NULL), *reference = husk_graph_new(devices[1], NULL);
    husk_tensor *gradient = conv_node(graph, &common, HK_GEMM_WEIGHT_GRAD);

    hk_output output = {.tensor = gradient};
    hk_program program;
    hk_executable *executable = NULL;
    int results = 0;
    assert_ok(hk_program_lower(graph, &(hk_request){.outputs = &output, .output_count = 1}, &program));
    assert_ok(device->executor->compile(device, &program, &executable));
    assert_ok(hk_cl_tune(executable,
                         &(hk_tuning_opts){.candidates = 2, .report = count_result, .context = &results}));
    device->executor->destroy(executable);
    hk_program_free(&program);
    assert_int_equal(results, 1);
    assert_agree(gradient, conv_node(reference, &common, HK_GEMM_WEIGHT_GRAD), 0);

    husk_device *reopened = open_test_device();
    hk_gemm_problem problem = problem_of(gradient, &(variant){.precision = FP32});
    assert_true(reopened->tuning != 0 && reopened->tuning == device->tuning);
    assert_non_null(hk_cl_tuned((struct hk_cl_device *)reopened, &problem));

    free_pair((pair){{graph, reference}});
    husk_device_free(device);
    husk_device_free(reopened);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_devices_get_tilings_that_fit),
        scratch_test(tunings_are_checked_stored_and_used),
    };
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
