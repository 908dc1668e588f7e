/* Rows for elementwise ops and random tensors.
 *
 * Each function has a row of its own, for the benchmark and the wide sweep. The other rows put many into one
 * graph, where they fuse: that builds a few programs instead of a hundred. */
#include "husk/math.h"
#include "husk/random.h"
#include "husk/shape.h"
#include "tool/cases/cases.h"

typedef husk_tensor *(*unary_function)(husk_tensor *x);
typedef husk_tensor *(*binary_function)(husk_tensor *a, husk_tensor *b);

typedef struct function {
    unary_function unary;
    binary_function binary;
    double low, high;
} function;

extern const op_case elementwise_cases[];

static husk_shape matrix_shape(case_graph *c) {
    int64_t rows = case_size(c, 2, 37, 8192);
    return HUSK_SHAPE(rows, case_size(c, 9, 67, 8192));
}

static void apply(case_graph *c, const function *f, husk_shape shape) {
    husk_tensor *x = case_values(c, HUSK_F32, shape, f->low, f->high);
    case_output(c, f->unary ? f->unary(x) : f->binary(x, case_values(c, HUSK_F32, shape, f->low, f->high)));
}

static void one_function(case_graph *c) {
    apply(c, c->detail, matrix_shape(c));
}

/* Every fourth of the rows above, from the one that the detail names. */
static void many_functions(case_graph *c) {
    husk_shape shape = matrix_shape(c);
    for (int i = 0; elementwise_cases[i].build == one_function; i++) {
        if (i % 4 == *(const int *)c->detail) apply(c, elementwise_cases[i].detail, shape);
    }
}

static husk_tensor *clamped(husk_tensor *x) {
    return husk_clamp(x, -0.5, 0.25);
}

static husk_tensor *selected(husk_tensor *a, husk_tensor *b) {
    return husk_where(husk_gt(a, b), husk_neg(a), b);
}

static husk_tensor *chain(husk_tensor *a, husk_tensor *b) {
    return husk_relu(husk_add(husk_mul(a, b), husk_mul(a, husk_scalar(a, 0.5))));
}

static const binary_function arithmetic[] = {husk_add, husk_sub,     husk_mul,     husk_div,
                                             husk_pow, husk_minimum, husk_maximum, NULL};
static const binary_function predicates[] = {husk_eq, husk_ne,  husk_lt, husk_le, husk_gt,
                                             husk_ge, husk_and, husk_or, NULL};

static void apply_all(case_graph *c, const binary_function *functions, husk_tensor *a, husk_tensor *b) {
    for (; *functions; functions++) case_output(c, (*functions)(a, b));
}

static void with_scalars(case_graph *c) {
    husk_tensor *x = case_values(c, HUSK_F32, matrix_shape(c), 0.5, 2);
    apply_all(c, arithmetic, x, husk_scalar(x, 1.25));
    apply_all(c, arithmetic, husk_scalar(x, 1.25), x);
    const double shortcuts[] = {2, 3, -1, 0.5, -0.5, 1};
    for (size_t i = 0; i < sizeof shortcuts / sizeof *shortcuts; i++)
        case_output(c, husk_pow(x, husk_scalar(x, shortcuts[i])));
}

static void broadcasting(case_graph *c) {
    int64_t n = case_size(c, 2, 5, 0), channels = case_size(c, 3, 19, 0), width = case_size(c, 5, 33, 0);
    husk_tensor *a = case_values(c, HUSK_F32, HUSK_SHAPE(n, 1, width), 0.5, 2);
    apply_all(c, arithmetic, a, case_values(c, HUSK_F32, HUSK_SHAPE(channels, 1), 0.5, 2));
}

static void eight_dimensions(case_graph *c) {
    int64_t last = case_size(c, 2, 5, 0);
    husk_tensor *a = case_input(c, HUSK_SHAPE(2, 1, 3, 1, 2, 1, 2, last));
    case_output(c, husk_mul(a, case_input(c, HUSK_SHAPE(2, 1, 2, 1, 3, 2, 1))));
}

static void strided_operands(case_graph *c) {
    husk_shape shape = matrix_shape(c);
    husk_tensor *a = husk_transpose(case_input(c, HUSK_SHAPE(shape.dims[1], shape.dims[0])), 0, 1);
    husk_tensor *b = case_input(c, HUSK_SHAPE(shape.dims[0], 2 * shape.dims[1]));
    case_output(c, husk_mul(a, husk_slice(b, 1, -1, HUSK_BEFORE_START, -2)));
}

static void scalars_and_empty(case_graph *c) {
    husk_tensor *scalar = case_input(c, HUSK_SCALAR);
    case_output(c, husk_exp(scalar));
    case_output(c, husk_mul(case_input(c, HUSK_SHAPE(3, 0, 2)), scalar));
}

/* Few distinct values, so that some are equal. */
static void comparisons(case_graph *c) {
    husk_shape shape = matrix_shape(c);
    husk_tensor *a = husk_round(case_values(c, HUSK_F32, shape, -2, 2));
    apply_all(c, predicates, a, husk_round(case_values(c, HUSK_F32, shape, -2, 2)));
    case_output(c, husk_not(a));
}

/* Products and powers overflow, and must wrap alike. */
static void integers(case_graph *c) {
    husk_dtype dtype = *(const husk_dtype *)c->detail;
    husk_shape shape = matrix_shape(c);
    double limit = dtype == HUSK_I64 ? 0x1p62 : dtype == HUSK_I32 ? 0x1p31 : 128;
    husk_tensor *a = case_values(c, dtype, shape, -limit, limit), *b = case_values(c, dtype, shape, 1, 12);
    apply_all(c, arithmetic, a, b);
    apply_all(c, predicates, husk_div(a, b), husk_sub(a, b));
    const unary_function unary[] = {husk_abs, husk_neg, husk_sign, husk_relu, husk_square};
    for (size_t i = 0; i < sizeof unary / sizeof *unary; i++) case_output(c, unary[i](a));
}

static void casts(case_graph *c) {
    husk_shape shape = matrix_shape(c);
    husk_dtype first = *(const husk_dtype *)c->detail;
    for (husk_dtype from = first; from < first + 4; from++) {
        husk_tensor *x =
            case_values(c, from, shape, from == HUSK_BOOL ? 0 : -300, from == HUSK_BOOL ? 2 : 300);
        for (husk_dtype to = HUSK_F32; to <= HUSK_BF16; to++) {
            if (to != from) case_output(c, husk_cast(x, to));
        }
    }
}

static void half_storage(case_graph *c) {
    husk_dtype dtype = *(const husk_dtype *)c->detail;
    husk_shape shape = matrix_shape(c);
    husk_tensor *a = case_values(c, dtype, shape, -2, 2), *b = case_values(c, dtype, shape, -2, 2);
    case_output(c, chain(a, b));
    case_output(c, husk_exp(a));
}

static void fill(case_graph *c) {
    case_output(c, husk_full(c->graph, HUSK_F32, matrix_shape(c), 1.5));
}

static void ranges(case_graph *c) {
    double count = (double)case_size(c, 5, 1031, 0);
    case_output(c, husk_arange(c->graph, HUSK_F32, -1, count / 8 - 1, 0.125));
    case_output(c, husk_arange(c->graph, HUSK_I64, 0x1p40, 0x1p40 - 3 * count, -3));
}

static void uniforms(case_graph *c) {
    case_output(c, husk_uniform(c->graph, matrix_shape(c), -0.3f, 1.7f));
}

static void gaussians(case_graph *c) {
    case_output(c, husk_normal(c->graph, matrix_shape(c), 0.5f, 2));
}

static void random_integers(case_graph *c) {
    husk_shape shape = matrix_shape(c);
    case_output(c, husk_random_bits(c->graph, shape));
    case_output(c, husk_bernoulli(c->graph, shape, 0.3f));
    case_output(c, husk_random_int(c->graph, shape, -5, 1000));
    /* Nearly half of these draws are rejected and repeated. */
    case_output(c, husk_random_int(c->graph, shape, -3, INT64_MAX));
}

static void permutation(case_graph *c) {
    case_output(c, husk_permutation(c->graph, case_size(c, 19, 1031, 0)));
}

#define UNARY(name, f, low, high)                                                                            \
    { name, one_function, &(const function){f, NULL, low, high}, CASE_TIMED | CASE_WIDE_ONLY, 0 }
#define BINARY(name, f, low, high)                                                                           \
    { name, one_function, &(const function){NULL, f, low, high}, CASE_TIMED | CASE_WIDE_ONLY, 0 }
#define TYPED(name, build, dtype)                                                                            \
    { name, build, &(const husk_dtype){dtype}, CASE_NO_GRADIENT, 0 }

const op_case elementwise_cases[] = {
    BINARY("add", husk_add, -1, 1),
    BINARY("sub", husk_sub, -1, 1),
    BINARY("mul", husk_mul, -1, 1),
    BINARY("div", husk_div, 0.5, 4),
    BINARY("pow", husk_pow, 0.2, 3),
    BINARY("minimum", husk_minimum, -1, 1),
    BINARY("maximum", husk_maximum, -1, 1),
    BINARY("where", selected, -1, 1),
    BINARY("chain", chain, -1, 1),
    UNARY("clamp", clamped, -1, 1),
    UNARY("relu", husk_relu, -1, 1),
    UNARY("abs", husk_abs, -1, 1),
    UNARY("neg", husk_neg, -1, 1),
    UNARY("sign", husk_sign, -1, 1),
    UNARY("square", husk_square, -3, 3),
    UNARY("floor", husk_floor, -5, 5),
    UNARY("ceil", husk_ceil, -5, 5),
    UNARY("round", husk_round, -5, 5),
    UNARY("sqrt", husk_sqrt, 0.01, 9),
    UNARY("rsqrt", husk_rsqrt, 0.1, 9),
    UNARY("reciprocal", husk_reciprocal, 0.1, 9),
    UNARY("exp", husk_exp, -4, 4),
    UNARY("expm1", husk_expm1, -1, 1),
    UNARY("log", husk_log, 0.05, 20),
    UNARY("log1p", husk_log1p, -0.9, 2),
    UNARY("erf", husk_erf, -3, 3),
    UNARY("sigmoid", husk_sigmoid, -8, 8),
    UNARY("softplus", husk_softplus, -8, 8),
    UNARY("softsign", husk_softsign, -4, 4),
    UNARY("sin", husk_sin, -10, 10),
    UNARY("cos", husk_cos, -10, 10),
    UNARY("tan", husk_tan, -1.4, 1.4),
    UNARY("asin", husk_asin, -0.95, 0.95),
    UNARY("acos", husk_acos, -0.95, 0.95),
    UNARY("atan", husk_atan, -5, 5),
    UNARY("sinh", husk_sinh, -4, 4),
    UNARY("cosh", husk_cosh, -4, 4),
    UNARY("tanh", husk_tanh, -4, 4),
    UNARY("asinh", husk_asinh, -5, 5),
    UNARY("acosh", husk_acosh, 1.05, 6),
    UNARY("atanh", husk_atanh, -0.95, 0.95),
    {"functions_0", many_functions, &(const int){0}, 0, 0},
    {"functions_1", many_functions, &(const int){1}, 0, 0},
    {"functions_2", many_functions, &(const int){2}, 0, 0},
    {"functions_3", many_functions, &(const int){3}, 0, 0},
    {"with_scalars", with_scalars, NULL, 0, 0},
    {"broadcasting", broadcasting, NULL, 0, 0},
    {"eight_dimensions", eight_dimensions, NULL, 0, 0},
    {"strided_operands", strided_operands, NULL, 0, 0},
    {"scalars_and_empty", scalars_and_empty, NULL, 0, 0},
    {"comparisons", comparisons, NULL, CASE_NO_GRADIENT, 0},
    TYPED("i32_arithmetic", integers, HUSK_I32),
    TYPED("i64_arithmetic", integers, HUSK_I64),
    TYPED("u8_arithmetic", integers, HUSK_U8),
    TYPED("i8_arithmetic", integers, HUSK_I8),
    TYPED("casts_0", casts, HUSK_F32),
    TYPED("casts_1", casts, HUSK_I8),
    TYPED("f16_storage", half_storage, HUSK_F16),
    TYPED("bf16_storage", half_storage, HUSK_BF16),
    {"fill", fill, NULL, CASE_NO_GRADIENT | CASE_TIMED, CASE_EXACT},
    {"arange", ranges, NULL, CASE_NO_GRADIENT, CASE_EXACT},
    {"uniform", uniforms, NULL, CASE_NO_GRADIENT | CASE_TIMED, CASE_EXACT},
    {"normal", gaussians, NULL, CASE_NO_GRADIENT | CASE_TIMED, 0},
    {"random_integers", random_integers, NULL, CASE_NO_GRADIENT, 0},
    {"permutation", permutation, NULL, CASE_NO_GRADIENT, 0},
    {0},
};
