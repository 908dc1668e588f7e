/* What the linear algebra means, pinned by known values on the reference device. */
#include "husk/blas.h"
#include "test/support/reference_graph.h"

#define VECTOR(...) input_of(g, HUSK_F32, HUSK_SHAPE(HUSK_UNKNOWN), __VA_ARGS__)
#define MATRIX(rows, columns, ...) input_of(g, HUSK_F32, HUSK_SHAPE(rows, columns), __VA_ARGS__)

static void vectors_have_their_known_values(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = VECTOR(2, -4, 1, 4, -1), *y = VECTOR(1, 1, 2, 0, 3);
    assert_reads(husk_axpy(2, x, y), 0, 5, -7, 4, 8, 1);
    assert_reads(husk_scale(-0.5f, y), 0, -0.5, -0.5, -1, 0, -1.5);
    assert_reads(husk_dot(x, y), 0, -3);
    assert_reads(husk_asum(x), 0, 12);
    assert_reads(husk_nrm2(x), 1e-7, sqrt(38));
    assert_reads(husk_amax(x), 0, 1);
    assert_reads(husk_amin(x), 0, 2);
}

static void nrm2_spans_the_range_of_floats(void **state) {
    husk_graph *g = *state;
    const double scales[] = {1e-36, 1e-20, 1e-12, 1e-11, 1, 1e18, 1e20, 1e37};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++) {
        husk_tensor *x = VECTOR(3 * scales[i], -4 * scales[i]), *norm = husk_nrm2(x);
        assert_reads(norm, 1e-6, 5 * scales[i]);
        assert_reads(husk_grad(norm, x, HUSK_MODE_EVAL), 1e-6, 0.6, -0.8);
    }
}

static void products_have_their_known_values(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = MATRIX(2, 3, 1, 2, 3, 4, 5, 6), *two = VECTOR(1, -1), *three = VECTOR(1, 0, 2);
    assert_reads(husk_gemm(HUSK_AS_IS, HUSK_TRANSPOSED, 2, a, a, 10, two), 0, 38, 54, 74, 144);
    assert_reads(husk_gemv(HUSK_AS_IS, 1, a, three, 3, two), 0, 10, 13);
    assert_reads(husk_gemv(HUSK_TRANSPOSED, 2, a, two, 1, three), 0, -5, -6, -4);
    assert_reads(husk_matmul(two, a), 0, -3, -3, -3);
    assert_reads(husk_matmul(a, three), 0, 7, 16);
    assert_shape(husk_matmul(three, three), HUSK_SCALAR);
    assert_reads(husk_outer(two, three), 0, 1, 0, 2, -1, 0, -2);
    assert_reads(husk_diag(VECTOR(INFINITY, 2)), 0, INFINITY, 0, 0, 2);
    assert_reads(husk_scale_rows(a, two), 0, 1, 2, 3, -4, -5, -6);
    assert_reads(husk_scale_columns(a, three), 0, 1, 0, 6, 4, 0, 12);

    husk_tensor *rows = input_of(g, HUSK_F32, HUSK_SHAPE(2, 1, 1, 2), 1, 2, 3, 4);
    husk_tensor *columns = input_of(g, HUSK_F32, HUSK_SHAPE(3, 2, 1), 1, 0, 0, 1, 1, 1);
    assert_reads(husk_matmul(rows, columns), 0, 1, 2, 3, 3, 4, 7);
}

static void a_beta_of_zero_ignores_nan(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = MATRIX(1, 2, 1, 2), *nan = VECTOR(NAN);
    assert_reads(husk_gemv(HUSK_AS_IS, 1, a, VECTOR(3, 4), 0, nan), 0, 11);
    assert_reads(husk_gemm(HUSK_AS_IS, HUSK_TRANSPOSED, 1, a, a, 0, nan), 0, 5);
}

static void integer_products_are_exact(void **state) {
    husk_tensor *x = input_of(*state, HUSK_I64, HUSK_SHAPE(2), 16777217, 1);
    assert_reads(husk_matmul(x, x), 0, 16777217.0 * 16777217.0 + 1);
}

static void sizes_must_match_without_broadcasting(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = MATRIX(2, 3, 1, 2, 3, 4, 5, 6), *one = MATRIX(1, 1, 1);
    assert_refused(g, husk_matmul(a, a), HUSK_ERR_SHAPE, "3 columns do not match 2 rows");
    assert_refused(g, husk_dot(a, one), HUSK_ERR_SHAPE, "dot of [2, 3] and [1, 1]");
    assert_refused(g, husk_gemv(HUSK_AS_IS, 1, a, one, 0, one), HUSK_ERR_SHAPE, "gemv");
    assert_refused(g, husk_gemm(HUSK_AS_IS, HUSK_AS_IS, 1, one, one, 1, a), HUSK_ERR_SHAPE, "gemm");
    assert_refused(g, husk_kron_complex(a, a), HUSK_ERR_SHAPE, "complex matrix");
    float result[6];
    assert_fails(husk_read(husk_scale_rows(a, VECTOR(2)), result, sizeof result), HUSK_ERR_SHAPE,
                 "do not match");
}

static void kronecker_products_tile_the_right_factor(void **state) {
    husk_graph *g = *state;
    husk_tensor *a = MATRIX(1, 2, 1, 10);
    assert_reads(husk_kron(a, MATRIX(2, 2, 1, 2, 3, 4)), 0, 1, 2, 10, 20, 3, 4, 30, 40);
    assert_reads(husk_kron(a, MATRIX(3, 1, 1, 2, 3)), 0, 1, 10, 2, 20, 3, 30);
}

static void i_times_i_is_minus_one(void **state) {
    husk_graph *g = *state;
    husk_tensor *i = input_of(g, HUSK_F32, HUSK_SHAPE(1, 1, 2), 0, 1);
    husk_tensor *i_identity = input_of(g, HUSK_F32, HUSK_SHAPE(2, 2, 2), 0, 1, 0, 0, 0, 0, 0, 1);
    assert_reads(husk_kron_complex(i, i), 0, -1, 0);
    assert_reads(husk_kron_complex(i, i_identity), 0, -1, 0, 0, 0, 0, 0, -1, 0);
}

/* Y on each of four qubits flips all bits, with the sign of the parity: every qubit gives i or -i. */
static void pauli_gates_combine(void **state) {
    enum { STATES = 16 };
    float want[STATES][STATES][2] = {{{0}}};
    for (int from = 0; from < STATES; from++)
        want[STATES - 1 - from][from][0] = __builtin_parity((unsigned)from) ? -1.0f : 1.0f;

    husk_tensor *y = input_of(*state, HUSK_F32, HUSK_SHAPE(2, 2, 2), 0, 0, 0, -1, 0, 1, 0, 0);
    husk_tensor *pair = husk_kron_complex(y, y);
    husk_tensor *gates[] = {husk_kron_complex(husk_kron_complex(pair, y), y), husk_kron_complex(pair, pair)};
    for (int i = 0; i < 2; i++) {
        float got[STATES][STATES][2];
        assert_ok(husk_read(gates[i], got, sizeof got));
        assert_close(got, want, STATES * STATES * 2, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(vectors_have_their_known_values),
        reference_test(nrm2_spans_the_range_of_floats),
        reference_test(products_have_their_known_values),
        reference_test(a_beta_of_zero_ignores_nan),
        reference_test(integer_products_are_exact),
        reference_test(sizes_must_match_without_broadcasting),
        reference_test(kronecker_products_tile_the_right_factor),
        device_test(i_times_i_is_minus_one),
        device_test(pauli_gates_combine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
