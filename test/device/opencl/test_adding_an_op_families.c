/* Runs the example of docs/adding-an-op.md, which the build adds to the library for this program alone. */
#include "core/ops/op_table.h"
#include "core/runtime/plan.h"
#include "test/support/support.h"
#include "tool/cases/cases.h"

extern const op_case polar_cases[];

static void agrees_with_the_reference_and_with_finite_differences(void **state) {
    (void)state;
    husk_device *device = husk_device_open(NULL), *reference = husk_device_open("reference");
    assert_ok(case_compare(&polar_cases[0], device, reference, CASE_USUAL, 1));
    assert_ok(case_check_gradients(&polar_cases[0], reference, 1));
    husk_device_free(reference);
    husk_device_free(device);
}

static void three_results_take_one_launch(void **state) {
    (void)state;
    husk_device *device = husk_device_open(NULL);
    case_graph c;
    assert_ok(case_build(&c, &polar_cases[0], device, CASE_USUAL, 1));
    hk_output outputs[] = {{.tensor = c.outputs[0]}, {.tensor = c.outputs[1]}, {.tensor = c.outputs[2]}};
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(c.graph, &(hk_request){.outputs = outputs, .output_count = 3}, &plan));
    assert_int_equal(hk_plan_launch_count(plan), 1);
    husk_graph_free(c.graph);
    husk_device_free(device);
}

static void model_files_can_name_it(void **state) {
    (void)state;
    assert_non_null(hk_op_find("polar_sine"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_reference_and_with_finite_differences),
        cmocka_unit_test(three_results_take_one_launch),
        cmocka_unit_test(model_files_can_name_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
