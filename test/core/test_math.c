/* What the elementwise ops mean, pinned by known values on the reference device. */
#include "husk/math.h"
#include "husk/reduce.h"
#include "test/support/reference_graph.h"

#define F32(...) input_of(g, HUSK_F32, HUSK_SHAPE(HUSK_UNKNOWN), __VA_ARGS__)
#define I32(...) input_of(g, HUSK_I32, HUSK_SHAPE(HUSK_UNKNOWN), __VA_ARGS__)

static void functions_have_their_known_values(void **state) {
    husk_graph *g = *state;
    static const struct {
        husk_tensor *(*function)(husk_tensor *);
        double x, y;
    } known[] = {
        {husk_sqrt, 2, 1.41421356},
        {husk_rsqrt, 4, 0.5},
        {husk_reciprocal, -8, -0.125},
        {husk_exp, 1, 2.71828183},
        {husk_expm1, 1e-10, 1e-10},
        {husk_log, 10, 2.30258509},
        {husk_log1p, 1e-10, 1e-10},
        {husk_erf, 1, 0.84270079},
        {husk_sin, 1, 0.84147098},
        {husk_cos, 1, 0.54030231},
        {husk_tan, 1, 1.55740772},
        {husk_asin, 0.5, 0.52359878},
        {husk_acos, 0.5, 1.04719755},
        {husk_atan, 1, 0.78539816},
        {husk_sinh, 1, 1.17520119},
        {husk_cosh, 1, 1.54308063},
        {husk_tanh, 1, 0.76159416},
        {husk_asinh, 1, 0.88137359},
        {husk_acosh, 2, 1.31695790},
        {husk_atanh, 0.5, 0.54930614},
        {husk_sigmoid, 1, 0.73105858},
        {husk_softplus, 0, 0.69314718},
        {husk_softplus, 1000, 1000},
        {husk_softsign, -3, -0.75},
        {husk_square, -3, 9},
        {husk_abs, -3, 3},
        {husk_neg, -3, 3},
        {husk_sign, -3, -1},
        {husk_floor, -1.5, -2},
        {husk_ceil, -1.5, -1},
        {husk_round, 2.5, 2},
        {husk_round, -3.5, -4},
        {husk_log, -1, NAN},
        {husk_relu, NAN, NAN},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        assert_reads(known[i].function(F32(known[i].x)), 1e-7, known[i].y);
}

static void operands_broadcast(void **state) {
    husk_graph *g = *state;
    husk_tensor *column = input_of(g, HUSK_F32, HUSK_SHAPE(2, 1), 10, 20), *row = F32(1, 2, 3);
    assert_reads(husk_sub(column, row), 0, 9, 8, 7, 19, 18, 17);
    assert_reads(husk_div(husk_scalar(row, 6), row), 0, 6, 3, 2);
    assert_reads(husk_pow(husk_scalar(row, 2), row), 0, 2, 4, 8);
    assert_reads(husk_where(F32(0, 5, 0), column, row), 0, 1, 10, 3, 1, 20, 3);
    assert_refused(g, husk_add(column, input_of(g, HUSK_F32, HUSK_SHAPE(3, 1), 1, 2, 3)), HUSK_ERR_SHAPE,
                   "[2, 1] and [3, 1] do not broadcast");
}

static void nan_compares_unequal_and_wins_extremes(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = F32(1, 2, 3, NAN), *b = F32(2, 2, 2, 2);
    assert_reads(husk_eq(a, b), 0, 0, 1, 0, 0);
    assert_reads(husk_ne(a, b), 0, 1, 0, 1, 1);
    assert_reads(husk_lt(a, b), 0, 1, 0, 0, 0);
    assert_reads(husk_le(a, b), 0, 1, 1, 0, 0);
    assert_reads(husk_gt(a, b), 0, 0, 0, 1, 0);
    assert_reads(husk_ge(a, b), 0, 0, 1, 1, 0);
    assert_reads(husk_minimum(a, b), 0, 1, 2, 2, NAN);
    assert_reads(husk_maximum(b, a), 0, 2, 2, 3, NAN);
    assert_reads(husk_clamp(a, 1.5, 2.5), 0, 1.5, 2, 2.5, NAN);
}

static void logic_takes_any_type(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = F32(0, 0, 0.5, -1), *b = I32(0, 256, 0, 3);
    assert_reads(husk_and(a, b), 0, 0, 0, 0, 1);
    assert_reads(husk_or(a, b), 0, 0, 1, 1, 1);
    assert_reads(husk_not(b), 0, 1, 0, 1, 0);
}

static void types_promote(void **state) {
    husk_graph *g = *state;
    static const husk_dtype rules[][3] = {
        {HUSK_BOOL, HUSK_I8, HUSK_I8},   {HUSK_U8, HUSK_I8, HUSK_I32},    {HUSK_I32, HUSK_I64, HUSK_I64},
        {HUSK_I64, HUSK_F16, HUSK_F16},  {HUSK_F16, HUSK_BF16, HUSK_F32}, {HUSK_BF16, HUSK_F32, HUSK_F32},
        {HUSK_BOOL, HUSK_BOOL, HUSK_U8},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        husk_tensor *a = husk_full(g, rules[i][0], HUSK_SHAPE(2), 1),
                    *b = husk_full(g, rules[i][1], HUSK_SHAPE(2), 1);
        assert_int_equal(husk_tensor_dtype(husk_add(a, b)), rules[i][2]);
        assert_int_equal(husk_tensor_dtype(husk_add(b, a)), rules[i][2]);
    }
    husk_tensor *halves = husk_full(g, HUSK_F16, HUSK_SHAPE(2), 1), *whole = I32(1, 4);
    assert_int_equal(husk_tensor_dtype(husk_mul(halves, husk_full(g, HUSK_F32, HUSK_SCALAR, 2))), HUSK_F16);
    assert_reads(husk_mul(whole, husk_scalar(whole, 0.5)), 0, 0.5, 2);
    assert_int_equal(husk_tensor_dtype(husk_sqrt(whole)), HUSK_F32);
}

static void integers_truncate_and_wrap(void **state) {
    husk_graph *g = *state;
    assert_reads(husk_div(I32(7, -7, INT32_MIN), I32(2, 2, -1)), 0, 3, -3, INT32_MIN);
    assert_reads(husk_pow(I32(3, 2, -1, 1, 0), I32(4, -1, -3, -2, 0)), 0, 81, 0, -1, 1, 1);
    assert_reads(husk_add(I32(INT32_MAX), I32(1)), 0, INT32_MIN);
    assert_reads(husk_cast(F32(-2.9, 1e20, -1e20, NAN), HUSK_I32), 0, -2, INT32_MAX, INT32_MIN, 0);
    assert_reads(husk_cast(F32(257.5, -1), HUSK_U8), 0, 1, 255);
}

static void gradients_at_kinks_follow_pytorch(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = F32(-1, 0, 1);
    assert_reads(husk_grad(husk_relu(x), x, HUSK_MODE_EVAL), 0, 0, 0, 1);
    assert_reads(husk_grad(husk_abs(x), x, HUSK_MODE_EVAL), 0, -1, 0, 1);
    assert_reads(husk_grad(husk_maximum(x, husk_scalar(x, 0)), x, HUSK_MODE_EVAL), 0, 0, 0.5, 1);
    assert_reads(husk_grad(husk_clamp(x, 0, 1), x, HUSK_MODE_EVAL), 0, 0, 1, 1);
    assert_reads(husk_grad(husk_pow(x, husk_scalar(x, 0)), x, HUSK_MODE_EVAL), 0, 0, 0, 0);
    husk_tensor *exponent = F32(2);
    assert_reads(husk_grad(husk_pow(F32(0), exponent), exponent, HUSK_MODE_EVAL), 0, 0);
}

static void gradients_differentiate_again(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = F32(0.5, 2);
    husk_tensor *slope = husk_grad(husk_mul(husk_square(x), husk_log(x)), x, HUSK_MODE_EVAL);
    assert_reads(husk_grad(slope, x, HUSK_MODE_EVAL), 1e-6, 2 * log(0.5) + 3, 2 * log(2) + 3);
}

static void failures_pass_through(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = F32(1);
    assert_refused(g, husk_sum(husk_add(x, husk_exp(husk_cast(x, (husk_dtype)99))), HUSK_ALL_AXES),
                   HUSK_ERR_ARGUMENT, "99 is not a type");
    assert_refused(g, husk_clamp(x, NAN, 1), HUSK_ERR_ARGUMENT, "NaN");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(functions_have_their_known_values),
        reference_test(operands_broadcast),
        reference_test(nan_compares_unequal_and_wins_extremes),
        reference_test(logic_takes_any_type),
        reference_test(types_promote),
        reference_test(integers_truncate_and_wrap),
        reference_test(gradients_at_kinks_follow_pytorch),
        reference_test(gradients_differentiate_again),
        reference_test(failures_pass_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
