/* Every row of the case table: its gradient rules against finite differences, in double. */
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_finite_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
