/* Every row of the case table: its gradient rules against finite differences, in double. */
#include <string.h>

#include "core/base/memory.h"
#include "test/support/support.h"
#include "tool/cases/cases.h"

static void gradients_match_finite_differences(void **state) {
    (void)state;
    husk_device *reference = open_reference_device();
    int failures = 0;
    for (int index = 0; index < case_count(); index++) {
        if (case_check_gradients(case_at(index), reference, 1) == HUSK_OK) continue;
        print_error("%s\n", husk_last_error());
        failures++;
    }
    husk_device_free(reference);
    assert_int_equal(failures, 0);
}

/* Whichever allocation fails, the run ends with that cause; the sanitizers see to crashes and leaks. */
static void running_out_of_memory_is_reported(void **state) {
    (void)state;
    const char *const names[] = {"concat",        "split",       "top_5",
                                 "gather_middle", "pad_reflect", "offset_variance"};
    husk_device *reference = open_reference_device();
    int tried = 0;
    for (int index = 0; index < case_count(); index++) {
        const op_case *row = case_at(index);
        for (int i = 0; i < HK_COUNT(names); i++) {
            if (strcmp(row->name, names[i]) != 0) continue;
            int64_t before = hk_allocation_count();
            assert_ok(case_compare(row, reference, reference, CASE_TINY, 1));
            for (int64_t left = hk_allocation_count() - before; left > 0; left--) {
                hk_fail_allocation(hk_allocation_count() + left - 1);
                husk_status status = case_compare(row, reference, reference, CASE_TINY, 1);
                hk_fail_allocation(-1);
                assert_fails(status, HUSK_ERR_MEMORY, "memory");
            }
            tried++;
        }
    }
    husk_device_free(reference);
    assert_int_equal(tried, HK_COUNT(names));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_finite_differences),
                                       cmocka_unit_test(running_out_of_memory_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
