/* A model and its kernels, shipped as bytes, run without building anything. */
#include "test/support/support.h"

#include <stdlib.h>
#include <string.h>

#include "husk/husk.h"

typedef struct bytes {
    void *data;
    size_t size;
} bytes;

static void run_model(husk_device *device, bytes model) {
    husk_graph *graph = husk_load_memory(device, model.data, model.size, NULL);
    assert_ok(husk_write(husk_find(graph, "x"), (float[]){1, 2, -3, -4}, 4 * sizeof(float)));
    assert_reads(husk_find(graph, "y"), 0, 3, 0);
    husk_graph_free(graph);
}

static int64_t programs_built(const husk_device *device) {
    husk_kernel_stats stats;
    assert_ok(husk_get_kernel_stats(device, &stats));
    return stats.programs_built;
}

static void shipped_kernels_spare_every_build(void **state) {
    husk_device_info info;
    husk_device *first = husk_graph_device(*state);
    assert_ok(husk_device_get_info(first, &info));
    if (info.kind == HUSK_DEVICE_REFERENCE) skip();
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2));
    husk_output(
        husk_relu(husk_dense(x, &(husk_dense_opts){.units = 1, .no_bias = true, .weight_init = HUSK_ONES})),
        "y");
    bytes model, kernels;
    assert_ok(husk_save_memory(*state, ".husk", &model.data, &model.size, NULL));
    run_model(first, model);
    assert_true(programs_built(first) > 0);
    assert_ok(husk_save_kernels_memory(first, &kernels.data, &kernels.size));

    assert_ok(husk_use_kernels_memory(kernels.data, kernels.size / 2));
    assert_null(husk_device_open(NULL));
    assert_non_null(strstr(husk_last_error(), "the kernels in memory: the file is damaged"));

    assert_ok(husk_use_kernels_memory(kernels.data, kernels.size));
    free(kernels.data);
    husk_device *second = husk_device_open(NULL);
    assert_ok(husk_use_kernels_memory(NULL, 0));
    run_model(second, model);
    assert_int_equal(programs_built(second), 0);
    husk_device_free(second);
    free(model.data);
}

int main(void) {
    setenv("HUSK_STRICT", "1", 1);
    setenv("HUSK_DISK_CACHE", "0", 1);
    const struct CMUnitTest tests[] = {device_test(shipped_kernels_spare_every_build)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
