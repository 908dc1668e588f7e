/* Each host allocation of a training run fails in turn. The sanitizers' build also shows that none leaks. */
#include "test/support/support.h"

#include "core/base/memory.h"
#include "core/graph/device.h"
#include "test/support/small_run.h"

static void each_allocation_may_fail_on(husk_device *device) {
    float want[SMALL_RUN_RESULTS], got[SMALL_RUN_RESULTS];
    assert_ok(small_run(device, want));
    int64_t first = hk_allocation_count();
    assert_ok(small_run(device, got));
    int64_t count = hk_allocation_count() - first;
    assert_true(count > 50);
    for (int64_t i = 0; i < count; i++) {
        hk_fail_allocation(hk_allocation_count() + i);
        husk_status status = small_run(device, got);
        hk_fail_allocation(-1);
        if (status == HUSK_OK)
            assert_close(got, want, SMALL_RUN_RESULTS, 0);
        else
            assert_fails(status, HUSK_ERR_MEMORY, "memory");
        assert_int_equal(atomic_load(&device->held_bytes), 0);
        assert_int_equal(atomic_load(&device->references), 1);
    }
    husk_device_free(device);
}

static void on_the_default_device(void **state) {
    (void)state;
    each_allocation_may_fail_on(husk_device_open(NULL));
}

static void on_the_reference_device(void **state) {
    (void)state;
    each_allocation_may_fail_on(open_reference_device());
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_the_default_device),
                                       cmocka_unit_test(on_the_reference_device)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
