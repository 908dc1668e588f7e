/* What seeded values never reach: NaN, infinities, extremes and bad indices, on the device under test. */
#include <float.h>
#include <stdlib.h>

#include "core/runtime/plan.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "test/support/reference_graph.h"

#define MAX_RESULTS 32

static const double specials[] = {0,      -0.0, 1,     -1,   0.5,   -0.5,    2,        -3,        2.5, 1e-30,
                                  -1e-30, 1e-4, -1e-4, 9.5,  -20,   80,      -80,      88.5,      200, -200,
                                  1e5,    3e9,  -1e19, 1e30, -1e30, FLT_MAX, INFINITY, -INFINITY, NAN};
enum { SPECIALS = sizeof specials / sizeof *specials };

typedef int (*recorder)(husk_graph *g, husk_tensor **results);

/* Reads all results with one plan on each device. Each element is judged alone, so that a huge neighbour
 * excuses nothing; values below the normal floats may be flushed to zero. */
static void compare_each_element(husk_graph *g, recorder record, double tolerance) {
    void *reference = NULL, *data[2][MAX_RESULTS];
    husk_tensor *results[MAX_RESULTS];
    size_t bytes[MAX_RESULTS];
    int count = 0, failures = 0;
    assert_int_equal(open_reference_graph(&reference), 0);
    for (int side = 0; side < 2; side++) {
        count = record(side == 0 ? reference : g, results);
        for (int i = 0; i < count; i++) {
            assert_non_null(results[i]);
            bytes[i] = (size_t)husk_shape_count(husk_tensor_shape(results[i])) *
                       husk_dtype_size(husk_tensor_dtype(results[i]));
            data[side][i] = test_malloc(bytes[i]);
        }
        assert_ok(husk_read_many(count, results, data[side], bytes));
    }
    for (int i = 0; i < count; i++) {
        husk_dtype dtype = husk_tensor_dtype(results[i]);
        for (int64_t at = 0; at < husk_shape_count(husk_tensor_shape(results[i])); at++) {
            hk_scalar want = element_of(data[0][i], dtype, at), got = element_of(data[1][i], dtype, at);
            if (error_of(got, want, dtype, FLT_MIN / tolerance) <= tolerance) continue;
            print_error("result %d, element %d: %.9g instead of %.9g\n", i, (int)at,
                        hk_scalar_to_double(got, dtype), hk_scalar_to_double(want, dtype));
            failures++;
        }
        test_free(data[0][i]);
        test_free(data[1][i]);
    }
    husk_graph_free(reference);
    assert_int_equal(failures, 0);
}

static husk_tensor *special_values(husk_graph *g) {
    return input_from(g, HUSK_F32, HUSK_SHAPE(SPECIALS), specials, SPECIALS);
}

static int record_functions(husk_graph *g, husk_tensor **results) {
    husk_tensor *(*const functions[])(husk_tensor *) = {
        husk_abs,   husk_sign,  husk_relu,  husk_floor, husk_ceil,    husk_round,    husk_sqrt,
        husk_rsqrt, husk_exp,   husk_expm1, husk_log,   husk_log1p,   husk_erf,      husk_sin,
        husk_cos,   husk_tan,   husk_asin,  husk_acos,  husk_atan,    husk_sinh,     husk_cosh,
        husk_tanh,  husk_asinh, husk_acosh, husk_atanh, husk_sigmoid, husk_softplus, NULL};
    husk_tensor *x = special_values(g);
    int count = 0;
    for (; functions[count]; count++) results[count] = functions[count](x);
    return count;
}

static int record_casts(husk_graph *g, husk_tensor **results) {
    husk_tensor *x = special_values(g);
    for (husk_dtype dtype = HUSK_I32; dtype <= HUSK_BF16; dtype++)
        results[dtype - HUSK_I32] = husk_cast(x, dtype);
    return HUSK_BF16;
}

static int record_pairs(husk_graph *g, husk_tensor **results) {
    husk_tensor *(*const functions[])(husk_tensor *, husk_tensor *) = {
        husk_minimum, husk_maximum, husk_pow, husk_eq, husk_ne, husk_lt, husk_ge, NULL};
    husk_tensor *b = special_values(g), *a = husk_unsqueeze(b, HUSK_AXES(1));
    int count = 0;
    for (; functions[count]; count++) results[count] = functions[count](a, b);
    return count;
}

/* Rows that hold -inf only, zeros of both signs, +inf twice, NaN twice, and -inf among numbers. */
static int record_rows(husk_graph *g, husk_tensor **results) {
    enum { ROWS = 5, COLUMNS = 75 };
    double values[ROWS][COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        values[0][i] = -INFINITY;
        values[1][i] = i % 2 ? 0.0 : -0.0;
        values[2][i] = i == 9 || i == 73 ? INFINITY : i;
        values[3][i] = i == 38 || i == 67 ? NAN : i;
        values[4][i] = i % 3 ? -INFINITY : 1000 + i % 4;
    }
    husk_tensor *x =
        input_from(g, HUSK_F32, HUSK_SHAPE(ROWS, COLUMNS), (const double *)values, (int64_t)ROWS * COLUMNS);
    const husk_reducer reducers[] = {HUSK_SUM, HUSK_MAX, HUSK_MIN, HUSK_ARGMAX, HUSK_ARGMIN};
    int count = 0;
    for (size_t i = 0; i < sizeof reducers / sizeof *reducers; i++) {
        results[count++] = husk_reduce(x, reducers[i], HUSK_AXES(1), false);
        results[count++] = husk_reduce(x, reducers[i], HUSK_AXES(0), false);
    }
    results[count++] = husk_softmax(x, 1);
    results[count++] = husk_l2_normalize(x, 1, 1e-6f);
    results[count++] = husk_cumsum(x, 1);
    husk_top_k(x, 20, 1, &results[count++]);
    return count;
}

static void functions_of_special_values(void **state) {
    compare_each_element(*state, record_functions, 2e-6);
}

static void casts_of_special_values(void **state) {
    compare_each_element(*state, record_casts, 1e-9);
}

static void pairs_of_special_values(void **state) {
    compare_each_element(*state, record_pairs, 2e-6);
}

static void rows_of_special_values(void **state) {
    compare_each_element(*state, record_rows, 2e-6);
}

static void bad_indices_are_faults(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = input_of(g, HUSK_F32, HUSK_SHAPE(3), 10, 20, 30);
    husk_tensor *indices = husk_input(g, "indices", HUSK_I64, HUSK_SHAPE(2));
    const struct {
        husk_tensor *result;
        int64_t lowest;
    } ops[] = {{husk_gather(x, indices, 0), -3},
               {husk_gather_rows(x, indices), 0},
               {husk_take_along(x, indices, 0), -3},
               {husk_one_hot(indices, 3), 0}};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        float result[6];
        size_t bytes = (size_t)husk_shape_count(husk_tensor_shape(ops[i].result)) * sizeof *result;
        const int64_t bad[] = {3, ops[i].lowest - 1, (int64_t)1 << 32, INT64_MIN, INT64_MAX};
        for (size_t j = 0; j < sizeof bad / sizeof *bad; j++) {
            assert_ok(husk_write(indices, (const int64_t[]){1, bad[j]}, 2 * sizeof(int64_t)));
            assert_fails(husk_read(ops[i].result, result, bytes), HUSK_ERR_FAULT, "index");
        }
        assert_ok(husk_write(indices, (const int64_t[]){2, ops[i].lowest}, 2 * sizeof(int64_t)));
        assert_ok(husk_read(ops[i].result, result, bytes));
    }
}

static void integer_division_by_zero_is_a_fault(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = input_of(g, HUSK_I32, HUSK_SHAPE(2), 7, INT32_MIN),
                *b = input_of(g, HUSK_I32, HUSK_SHAPE(2), 0, 1);
    husk_tensor *quotient = husk_div(a, b);
    int32_t result[2];
    assert_fails(husk_read(quotient, result, sizeof result), HUSK_ERR_FAULT, "zero");
    assert_ok(husk_write(b, (const int32_t[]){-2, -1}, sizeof result));
    assert_reads(quotient, 0, -3, INT32_MIN);
}

static bool is_reference(const husk_graph *g) {
    return g->device->info.kind == HUSK_DEVICE_REFERENCE;
}

/* A running sum in fp32 would stop growing at about two million. The tensor is a view, and takes no memory.
 */
static void sums_of_a_hundred_million_are_accurate(void **state) {
    husk_graph *g = *state;
    if (is_reference(g)) skip(); /* it would take 800 MB */
    husk_tensor *row = seeded_input(g, "row", HUSK_F32, HUSK_SHAPE(10000), 1);
    float *values = read_all(row, NULL);
    double sum = 0;
    for (int i = 0; i < 10000; i++) sum += fabsf(values[i]);
    free(values);
    assert_reads(husk_l1_norm(husk_expand(row, HUSK_SHAPE(10000, 1)), HUSK_ALL_AXES), 1e-6, sum * 10000);
}

static void a_gather_and_a_chain_of_maps_are_one_launch(void **state) {
    husk_graph *g = *state;
    if (is_reference(g)) skip();
    husk_tensor *table = seeded_input(g, "table", HUSK_U8, HUSK_SHAPE(5, 19), 1);
    husk_tensor *x = husk_gather_rows(table, input_of(g, HUSK_I32, HUSK_SHAPE(2), 4, 0));
    x = husk_mul(x, husk_scalar(x, 1.0 / 255));
    x = husk_where(husk_gt(x, husk_scalar(x, 0.5)), husk_exp(x), husk_clamp(husk_neg(x), -0.25, 0));
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(g, &(hk_request){.outputs = &(hk_output){.tensor = x}, .output_count = 1}, &plan));
    assert_int_equal(hk_plan_launch_count(plan), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(functions_of_special_values),
        device_test(casts_of_special_values),
        device_test(pairs_of_special_values),
        device_test(rows_of_special_values),
        device_test(bad_indices_are_faults),
        device_test(integer_division_by_zero_is_a_fault),
        device_test(sums_of_a_hundred_million_are_accurate),
        device_test(a_gather_and_a_chain_of_maps_are_one_launch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
