/* While one thread waits for its kernels to be built, another plans and runs graphs on the same device. */
#include "test/support/data_files.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/graph/device.h"
#include "device/opencl/runtime/helper.h"
#include "device/opencl/runtime/pocl.h"
#include "husk/husk.h"

typedef struct slow_read {
    husk_tensor *y;
    float value;
    husk_status status;
    atomic_bool is_done;
} slow_read;

static void *read_slowly(void *argument) {
    slow_read *slow = argument;
    slow->status = husk_read(slow->y, &slow->value, sizeof slow->value);
    slow->is_done = true;
    return NULL;
}

/* The real helper, which starts only once the test has opened the pipe "gate" and closed it again. */
static void put_helper_behind_gate(void) {
    char real[HK_PATH_BYTES];
    assert_true(hk_cl_find_helper(real));
    static const char script[] = "#!/bin/sh\ncat gate >/dev/null\nexec \"$REAL_HELPER\" \"$@\"\n";
    put_file("gated", script, strlen(script));
    assert_true(chmod("gated", 0700) == 0 && mkfifo("gate", 0600) == 0);
    assert_true(setenv("REAL_HELPER", real, 1) == 0 && setenv("HUSK_BUILD_HELPER", "./gated", 1) == 0);
}

static void infer(husk_device *device) {
    husk_graph *graph = husk_graph_new(device, NULL);
    assert_reads(husk_neg(input_of(graph, HUSK_F32, HUSK_SHAPE(2), 3, 1)), 0, -3, -1);
    husk_graph_free(graph);
}

static void a_build_holds_up_only_its_own_thread(void **state) {
    (void)state;
    char cache[4096];
    assert_non_null(getcwd(cache, sizeof cache));
    assert_true(setenv("XDG_CACHE_HOME", cache, 1) == 0 && setenv("HUSK_DISK_CACHE", "1", 1) == 0);
    husk_device *device = husk_device_open(NULL);
    infer(device);
    /* Other drivers build a lone program in the calling thread, where the gate cannot hold it. */
    bool uses_helpers = hk_pocl_is_known(&device->info);
    husk_device_free(device);
    if (!uses_helpers) skip();

    put_helper_behind_gate();
    device = husk_device_open(NULL);
    husk_graph *graph = husk_graph_new(device, NULL);
    slow_read slow = {.y = husk_square(input_of(graph, HUSK_F32, HUSK_SHAPE(1), 3))};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_slowly, &slow), 0);
    FILE *gate = fopen("gate", "w"); /* returns once the build is waiting there */
    assert_non_null(gate);
    infer(device);
    assert_false(slow.is_done);
    assert_int_equal(fclose(gate), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(slow.status == HUSK_OK && slow.value == 9);
    husk_graph_free(graph);
    husk_device_free(device);
}

int main(void) {
    alarm(300); /* a stall would otherwise last for ever */
    const struct CMUnitTest tests[] = {scratch_test(a_build_holds_up_only_its_own_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
