/* Rows for linear algebra. */
#include "husk/blas.h"

#include "tool/cases/cases.h"

/* Off centre, so that a lone sum does not cancel to rounding noise. */
static husk_tensor *values(case_graph *c, husk_shape shape) {
    return case_values(c, HUSK_F32, shape, -0.5, 1);
}

static husk_tensor *vector(case_graph *c) {
    return values(c, HUSK_SHAPE(case_size(c, 11, 10007, 1 << 26)));
}

static husk_tensor *another(case_graph *c, const husk_tensor *like) {
    return values(c, husk_tensor_shape(like));
}

static void axpy(case_graph *c) {
    husk_tensor *x = vector(c);
    case_output(c, husk_axpy(-1.5f, x, another(c, x)));
}

static void dot(case_graph *c) {
    husk_tensor *x = vector(c);
    case_output(c, husk_dot(x, another(c, x)));
}

static void of_vector(case_graph *c) {
    husk_tensor *(*const *function)(husk_tensor *) = c->detail;
    case_output(c, (*function)(vector(c)));
}

static void vectors(case_graph *c) {
    husk_tensor *x = vector(c), *y = another(c, x);
    case_output(c, husk_axpy(2, husk_scale(-0.75f, x), y));
    case_output(c, husk_dot(x, y));
    case_output(c, husk_nrm2(x));
    case_output(c, husk_asum(x));
    case_output(c, husk_amax(x));
    case_output(c, husk_amin(x));
}

static husk_tensor *operand(case_graph *c, husk_transposition op, int64_t rows, int64_t columns) {
    return values(c, op == HUSK_TRANSPOSED ? HUSK_SHAPE(columns, rows) : HUSK_SHAPE(rows, columns));
}

static void gemv(case_graph *c) {
    husk_transposition op = *(const husk_transposition *)c->detail;
    int64_t m = case_size(c, 3, 67, 8192), n = case_size(c, 5, 131, 8192);
    husk_tensor *a = operand(c, op, m, n), *x = values(c, HUSK_SHAPE(n));
    case_output(c, husk_gemv(op, 0.5f, a, x, -2, values(c, HUSK_SHAPE(m))));
}

static void gemm(case_graph *c) {
    const husk_transposition *ops = c->detail;
    int64_t m = case_size(c, 3, 37, 0), k = case_size(c, 5, 67, 0), n = case_size(c, 4, 33, 0);
    husk_tensor *a = operand(c, ops[0], m, k), *b = operand(c, ops[1], k, n);
    case_output(c, husk_gemm(ops[0], ops[1], 1.5f, a, b, 0.5f, values(c, HUSK_SHAPE(m, n))));
}

/* The detail lists two batch dimensions for each operand. */
static void batched(case_graph *c) {
    const int64_t *batch = c->detail;
    int64_t m = case_size(c, 2, 9, 0), k = case_size(c, 3, 17, 0), n = case_size(c, 2, 13, 0);
    husk_tensor *a = values(c, HUSK_SHAPE(batch[0], batch[1], m, k));
    case_output(c, husk_matmul(a, values(c, HUSK_SHAPE(batch[2], batch[3], k, n))));
}

static void matmul_of_vectors(case_graph *c) {
    int64_t m = case_size(c, 3, 19, 0), n = case_size(c, 4, 35, 0);
    husk_tensor *row = values(c, HUSK_SHAPE(m)), *a = values(c, HUSK_SHAPE(m, n));
    case_output(c, husk_matmul(husk_matmul(row, a), values(c, HUSK_SHAPE(n))));
}

static void typed_matmul(case_graph *c) {
    husk_dtype dtype = *(const husk_dtype *)c->detail;
    int64_t m = case_size(c, 2, 9, 0), k = case_size(c, 3, 17, 0), n = case_size(c, 2, 13, 0);
    double high = dtype == HUSK_I32 ? 1e5 : 1;
    husk_tensor *a = case_values(c, dtype, HUSK_SHAPE(2, m, k), -high, high);
    case_output(c, husk_matmul(a, case_values(c, dtype, HUSK_SHAPE(k, n), -high, high)));
}

static void empty_matmul(case_graph *c) {
    husk_tensor *a = values(c, HUSK_SHAPE(3, 0));
    case_output(c, husk_matmul(a, values(c, HUSK_SHAPE(0, 4))));
}

static void outer(case_graph *c) {
    husk_tensor *x = values(c, HUSK_SHAPE(case_size(c, 3, 37, 8192)));
    case_output(c, husk_outer(x, values(c, HUSK_SHAPE(case_size(c, 4, 67, 8192)))));
}

static void diagonals(case_graph *c) {
    int64_t n = case_size(c, 3, 37, 0);
    husk_tensor *a = values(c, HUSK_SHAPE(2, n, n)), *d = values(c, HUSK_SHAPE(2, n));
    case_output(c, husk_diag(d));
    case_output(c, husk_scale_rows(a, d));
    case_output(c, husk_scale_columns(a, d));
}

typedef struct factor {
    int64_t rows, columns;
    bool is_complex;
} factor;

static void kron(case_graph *c) {
    const factor *right = c->detail;
    int64_t rows = case_size(c, 2, 13, right->is_complex ? 2048 : 4096), columns = case_size(c, 3, 37, 4096);
    int rank = right->is_complex ? 3 : 2;
    husk_tensor *a = values(c, husk_shape_of(rank, (const int64_t[]){rows, columns, 2}));
    husk_tensor *b = case_values(
        c, HUSK_F32, husk_shape_of(rank, (const int64_t[]){right->rows, right->columns, 2}), 0.25, 1);
    case_output(c, right->is_complex ? husk_kron_complex(a, b) : husk_kron(a, b));
}

#define BENCHMARK (CASE_TIMED | CASE_WIDE_ONLY)
#define OF_VECTOR(name, function)                                                                            \
    { name, of_vector, &(husk_tensor * (*const)(husk_tensor *)){function}, BENCHMARK, 0 }
#define GEMM(name, op_a, op_b, flags)                                                                        \
    { name, gemm, (const husk_transposition[]){op_a, op_b}, flags, 0 }

const op_case blas_cases[] = {
    {"axpy", axpy, NULL, BENCHMARK, 0},
    {"dot", dot, NULL, BENCHMARK, 0},
    OF_VECTOR("nrm2", husk_nrm2),
    OF_VECTOR("asum", husk_asum),
    OF_VECTOR("amax", husk_amax),
    {"vectors", vectors, NULL, 0, 0},
    {"gemv", gemv, &(const husk_transposition){HUSK_AS_IS}, CASE_TIMED, 0},
    {"gemv_transposed", gemv, &(const husk_transposition){HUSK_TRANSPOSED}, BENCHMARK, 0},
    GEMM("gemm", HUSK_AS_IS, HUSK_AS_IS, CASE_ESSENTIAL),
    GEMM("gemm_at", HUSK_TRANSPOSED, HUSK_AS_IS, CASE_WIDE_ONLY),
    GEMM("gemm_bt", HUSK_AS_IS, HUSK_TRANSPOSED, CASE_WIDE_ONLY),
    GEMM("gemm_at_bt", HUSK_TRANSPOSED, HUSK_TRANSPOSED, 0),
    {"batched", batched, (const int64_t[]){2, 3, 2, 3}, CASE_WIDE_ONLY, 0},
    {"batched_broadcast", batched, (const int64_t[]){2, 1, 1, 3}, 0, 0},
    {"batched_left", batched, (const int64_t[]){2, 3, 1, 1}, CASE_WIDE_ONLY, 0},
    {"matmul_of_vectors", matmul_of_vectors, NULL, CASE_WIDE_ONLY, 0},
    {"matmul_i32", typed_matmul, &(const husk_dtype){HUSK_I32}, CASE_NO_GRADIENT, 0},
    {"matmul_f16", typed_matmul, &(const husk_dtype){HUSK_F16}, CASE_NO_GRADIENT | CASE_WIDE_ONLY, 0},
    {"matmul_empty", empty_matmul, NULL, 0, 0},
    {"outer", outer, NULL, BENCHMARK, 0},
    {"diagonals", diagonals, NULL, 0, 0},
    {"kron", kron, &(const factor){3, 5, false}, 0, 0},
    {"kron_complex", kron, &(const factor){3, 2, true}, 0, 0},
    {"kron_2x2", kron, &(const factor){2, 2, false}, CASE_TIMED, 0},
    {"kron_complex_2x2", kron, &(const factor){2, 2, true}, CASE_TIMED, 0},
    {0},
};
