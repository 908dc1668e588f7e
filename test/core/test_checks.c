/* The checks that all other tests rely on do notice what they are for. */
#include "test/support/support.h"

#include "core/base/memory.h"
#include "core/graph/device.h"
#include "husk/husk.h"

static double error_between(float got, float want) {
    return largest_difference((const float[]){1, got}, (const float[]){1, want}, HUSK_F32, 2).error;
}

static void the_comparator_rejects_what_the_reference_lacks(void **state) {
    (void)state;
    const float special[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < HK_COUNT(special); i++) {
        assert_true(isinf(error_between(special[i], 1)) && isinf(error_between(1, special[i])));
        for (int j = 0; j < HK_COUNT(special); j++)
            assert_true(error_between(special[i], special[j]) == (i == j ? 0 : INFINITY));
    }
    assert_true(error_between(1.5f, 1) == 0.25);
    const int64_t large = (int64_t)1 << 60;
    assert_true(isinf(largest_difference(&(int64_t){large + 1}, &large, HUSK_I64, 1).error));
}

static void the_guard_shows_stray_writes(void **state) {
    husk_graph *graph = *state;
    if (husk_graph_device(graph)->info.kind == HUSK_DEVICE_REFERENCE) skip();
    assert_ok(husk_op_register(
        &(husk_op_def){.name = "shifted",
                       .input_count = 1,
                       .attr_bytes = sizeof(int32_t),
                       .opencl = "void compute(long i, __global float *y, __global const float *x) {\n"
                                 "    y[i == 2 ? *ATTRS(int) : i] = x[i];\n"
                                 "}"}));
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(3), 1, 2, 1);
    assert_reads(husk_op_apply("shifted", 1, &x, &(int32_t){0}, sizeof(int32_t)), 0, 1, 2, 0);
    float y[3];
    assert_fails(husk_read(husk_op_apply("shifted", 1, &x, &(int32_t){3}, sizeof(int32_t)), y, sizeof y),
                 HUSK_ERR_FAULT, "past the result");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_comparator_rejects_what_the_reference_lacks),
        device_test(the_guard_shows_stray_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
