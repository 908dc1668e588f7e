/* The list of devices, and what a device tells of itself. */
#include "test/support/support.h"

#include <stdio.h>
#include <string.h>

#include "husk/husk.h"

static void the_list_describes_what_an_index_opens(void **state) {
    (void)state;
    int count = husk_device_count();
    husk_device_info listed, opened;
    for (int i = 0; i < count; i++) {
        char selector[16];
        snprintf(selector, sizeof selector, "%d", i);
        assert_ok(husk_device_describe(i, &listed));
        assert_int_equal(listed.kind == HUSK_DEVICE_REFERENCE, i == count - 1);
        husk_device *device = husk_device_open(selector);
        if (!device) {
            assert_fails(husk_last_status(), HUSK_ERR_UNSUPPORTED, listed.name);
            continue;
        }
        assert_ok(husk_device_get_info(device, &opened));
        assert_string_equal(listed.name, husk_device_name(device));
        assert_string_equal(listed.driver, opened.driver);
        assert_string_equal(listed.kernels, opened.kernels);
        assert_int_equal(listed.max_buffer_bytes, opened.max_buffer_bytes);
        husk_device_free(device);
    }
    assert_fails(husk_device_describe(count, &listed), HUSK_ERR_DEVICE, "there is no device");
    assert_fails(husk_device_describe(-1, &listed), HUSK_ERR_DEVICE, "there is no device");
    assert_fails(husk_device_describe(0, NULL), HUSK_ERR_ARGUMENT, "nowhere");
    if (count == 1) assert_non_null(husk_device_advice());
}

static void hold_for_a_moment(husk_device *device, int64_t floats) {
    husk_graph *graph = husk_graph_new(device, NULL);
    assert_non_null(seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(floats), 1));
    husk_graph_free(graph);
}

static void the_peak_is_the_most_held_at_one_time(void **state) {
    (void)state;
    const uint64_t mebibyte = 1 << 20;
    husk_device *device = open_reference_device();
    assert_int_equal(husk_device_peak_bytes(device), 0);
    hold_for_a_moment(device, 1 << 18);
    assert_in_range(husk_device_peak_bytes(device), mebibyte, mebibyte + 4096);
    hold_for_a_moment(device, 1 << 17);
    assert_in_range(husk_device_peak_bytes(device), mebibyte, mebibyte + 4096);
    hold_for_a_moment(device, 1 << 19);
    assert_in_range(husk_device_peak_bytes(device), 2 * mebibyte, 2 * mebibyte + 4096);
    husk_device_free(device);
}

static void precisions_have_the_names_that_the_command_takes(void **state) {
    (void)state;
    assert_string_equal(husk_precision_name(HUSK_PRECISION_AUTO), "auto");
    assert_string_equal(husk_precision_name(HUSK_PRECISION_FP32), "fp32");
    assert_string_equal(husk_precision_name(HUSK_PRECISION_TF32), "tf32");
    assert_string_equal(husk_precision_name(HUSK_PRECISION_BF16), "bf16");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_list_describes_what_an_index_opens),
        cmocka_unit_test(the_peak_is_the_most_held_at_one_time),
        cmocka_unit_test(precisions_have_the_names_that_the_command_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
