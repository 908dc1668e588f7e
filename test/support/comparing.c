#include "test/support/comparing.h"

#include <stdlib.h>

#include "core/graph/graph.h"

#define MAX_RESULTS 8

husk_device *tested_device, *reference_device;

static void fail_on_notice(const char *text, void *context) {
    (void)context;
    fail_msg("%s", text);
}

int open_both_devices(void **state) {
    (void)state;
    husk_set_notice_handler(fail_on_notice, NULL);
    tested_device = open_test_device();
    reference_device = open_reference_device();
    return 0;
}

int free_both_devices(void **state) {
    (void)state;
    husk_device_free(tested_device);
    husk_device_free(reference_device);
    return 0;
}

long sweep_count_or_skip(void) {
    const char *text = getenv("HUSK_SWEEP");
    long count = text ? strtol(text, NULL, 10) : 0;
    if (count <= 0) skip();
    return count;
}

void assert_all_agree(int count, husk_tensor *const *got, husk_tensor *const *want, double tolerance) {
    void *data[MAX_RESULTS] = {NULL};
    size_t bytes[MAX_RESULTS] = {0};
    assert_in_range(count, 1, MAX_RESULTS);
    for (int i = 0; i < count; i++) {
        assert_shape(got[i], want[i]->shape);
        bytes[i] = hk_tensor_bytes(got[i]);
        data[i] = malloc(bytes[i] + 1);
    }
    assert_ok(husk_read_many(count, got, data, bytes));
    for (int i = 0; i < count; i++) {
        int64_t elements;
        void *expected = read_all(want[i], &elements);
        check_close(data[i], expected, want[i]->dtype, elements, tolerance, __FILE__, __LINE__);
        free(expected);
        free(data[i]);
    }
}
