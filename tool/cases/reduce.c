/* Rows for reductions and the other ops along an axis. */
#include "husk/reduce.h"

#include "husk/math.h"
#include "husk/shape.h"
#include "tool/cases/cases.h"

/* Which way the reduced axes lie in memory decides the kernel. */
typedef enum arrangement { ALL, ROWS, SHORT_ROWS, LONG_ROWS, COLUMNS, MIDDLE, CHANNELS } arrangement;

typedef struct reduction {
    arrangement arrangement;
    husk_dtype dtype;
    int kind; /* a husk_reducer, or what the row's function makes of it */
} reduction;

typedef struct operand {
    husk_tensor *x;
    husk_axes axes;
} operand;

static operand arranged(case_graph *c) {
    static const struct {
        int rank;
        int64_t sizes[4][3];
        husk_axes axes;
    } arrangements[] = {
        [ALL] = {1, {{37, 100003, 1 << 26}}, {1, {0}}},
        [ROWS] = {2, {{3, 37, 1 << 16}, {19, 259, 1 << 10}}, {1, {1}}},
        [SHORT_ROWS] = {2, {{5, 1031, 1 << 22}, {3, 10, 10}}, {1, {1}}},
        [LONG_ROWS] = {2, {{2, 3, 1 << 13}, {33, 5003, 1 << 13}}, {1, {1}}},
        [COLUMNS] = {2, {{5, 1031, 1 << 14}, {9, 67, 1 << 12}}, {1, {0}}},
        [MIDDLE] = {3, {{2, 5, 64}, {3, 131, 1 << 10}, {5, 19, 1 << 10}}, {1, {1}}},
        [CHANNELS] = {4, {{2, 7, 256}, {3, 19, 64}, {2, 9, 64}, {3, 11, 64}}, {3, {0, 2, 3}}},
    };
    const reduction *detail = c->detail;
    husk_shape shape = {.rank = arrangements[detail->arrangement].rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t *sizes = arrangements[detail->arrangement].sizes[axis];
        shape.dims[axis] = case_size(c, sizes[0], sizes[1], sizes[2]);
    }
    /* Off centre, so that a sum does not cancel to rounding noise. */
    double high =
        detail->dtype == HUSK_BOOL || detail->dtype == HUSK_F32 || detail->dtype == HUSK_F16 ? 2 : 100;
    husk_tensor *x = case_values(c, detail->dtype, shape, detail->dtype == HUSK_BOOL ? 0 : -high / 4, high);
    return (operand){x, arrangements[detail->arrangement].axes};
}

static int kind_of(const case_graph *c) {
    return ((const reduction *)c->detail)->kind;
}

static void one_reducer(case_graph *c) {
    operand in = arranged(c);
    case_output(c, husk_reduce(in.x, (husk_reducer)kind_of(c), in.axes, false));
}

static void every_reducer(case_graph *c) {
    operand in = arranged(c);
    for (husk_reducer reducer = HUSK_SUM; reducer <= HUSK_LOGSUMEXP; reducer++)
        case_output(c, husk_reduce(in.x, reducer, in.axes, kind_of(c) != 0));
}

static void exact_reducers(case_graph *c) {
    operand in = arranged(c);
    for (husk_reducer reducer = HUSK_SUM; reducer <= HUSK_ARGMIN; reducer++) {
        if (reducer != HUSK_MEAN) case_output(c, husk_reduce(in.x, reducer, in.axes, false));
    }
}

/* Around a mean of 1000, where E[x^2] - E[x]^2 would be all noise. */
static void offset_variance(case_graph *c) {
    operand in = arranged(c);
    case_output(c, husk_variance(husk_add(in.x, husk_scalar(in.x, 1000)), in.axes, 1));
}

static void strided_sum(case_graph *c) {
    operand in = arranged(c);
    husk_tensor *view = husk_flip(husk_permute(in.x, HUSK_AXES(2, 0, 1)), HUSK_AXES(0));
    case_output(c, husk_sum(husk_square(view), HUSK_AXES(0, 1)));
}

static void empty_sums(case_graph *c) {
    husk_tensor *x = case_input(c, HUSK_SHAPE(3, 0));
    case_output(c, husk_sum(x, HUSK_AXES(1)));
    case_output(c, husk_mean(x, HUSK_AXES(1)));
    case_output(c, husk_max(x, HUSK_AXES(0)));
    case_output(c, husk_logsumexp(x, HUSK_AXES(1)));
    case_output(c, husk_softmax(x, 1));
    case_output(c, husk_cumsum(x, 1));
}

enum { SOFTMAX, LOG_SOFTMAX, L2_NORMALIZE, BELOW_EPSILON };

static void along_lanes(case_graph *c) {
    operand in = arranged(c);
    int axis = in.axes.axes[0];
    if (kind_of(c) == SOFTMAX)
        case_output(c, husk_softmax(in.x, axis));
    else if (kind_of(c) == LOG_SOFTMAX)
        case_output(c, husk_log_softmax(in.x, axis));
    else
        case_output(c, husk_l2_normalize(in.x, axis, kind_of(c) == BELOW_EPSILON ? 3 : 1e-12f));
}

static void running_sums(case_graph *c) {
    operand in = arranged(c);
    case_output(c, husk_cumsum(in.x, in.axes.axes[0]));
}

/* The kind is k: negative for the smallest, and 0 for all. */
static void top_k(case_graph *c) {
    operand in = arranged(c);
    int axis = in.axes.axes[0];
    int64_t size = husk_tensor_shape(in.x).dims[axis], k = kind_of(c) < 0 ? -kind_of(c) : kind_of(c);
    husk_tensor *indices = NULL;
    case_output(c, (kind_of(c) < 0 ? husk_bottom_k : husk_top_k)(in.x, k == 0 || k > size ? size : k, axis,
                                                                 &indices));
    case_output(c, indices);
}

#define ROW(name, build, arrangement, dtype, kind, flags)                                                    \
    { name, build, &(const reduction){arrangement, dtype, kind}, flags, 0 }
#define BENCHMARK(name, arrangement, kind)                                                                   \
    ROW(name, one_reducer, arrangement, HUSK_F32, kind, CASE_TIMED | CASE_WIDE_ONLY)

const op_case reduce_cases[] = {
    BENCHMARK("sum", ALL, HUSK_SUM),
    BENCHMARK("sum_rows", ROWS, HUSK_SUM),
    BENCHMARK("sum_short_rows", SHORT_ROWS, HUSK_SUM),
    BENCHMARK("sum_columns", COLUMNS, HUSK_SUM),
    BENCHMARK("sum_channels", CHANNELS, HUSK_SUM),
    BENCHMARK("max", ALL, HUSK_MAX),
    BENCHMARK("max_rows", ROWS, HUSK_MAX),
    BENCHMARK("argmax_rows", ROWS, HUSK_ARGMAX),
    BENCHMARK("mean_rows", ROWS, HUSK_MEAN),
    BENCHMARK("variance_channels", CHANNELS, HUSK_VARIANCE),
    ROW("reduce_all", every_reducer, ALL, HUSK_F32, false, CASE_NO_GRADIENT),
    ROW("reduce_rows", every_reducer, ROWS, HUSK_F32, false, 0),
    ROW("reduce_short_rows", every_reducer, SHORT_ROWS, HUSK_F32, true, CASE_NO_GRADIENT),
    ROW("reduce_long_rows", every_reducer, LONG_ROWS, HUSK_F32, false, CASE_WIDE_ONLY),
    ROW("reduce_columns", every_reducer, COLUMNS, HUSK_F32, false, CASE_NO_GRADIENT),
    ROW("reduce_middle", every_reducer, MIDDLE, HUSK_F32, true, CASE_WIDE_ONLY),
    ROW("reduce_channels", every_reducer, CHANNELS, HUSK_F32, true, CASE_NO_GRADIENT),
    ROW("reduce_channels_gradient", every_reducer, CHANNELS, HUSK_F32, false, CASE_WIDE_ONLY),
    ROW("reduce_f16", every_reducer, ROWS, HUSK_F16, false, CASE_NO_GRADIENT | CASE_WIDE_ONLY),
    ROW("reduce_i32", exact_reducers, ROWS, HUSK_I32, 0, CASE_NO_GRADIENT),
    ROW("reduce_i64", exact_reducers, ALL, HUSK_I64, 0, CASE_NO_GRADIENT),
    ROW("reduce_u8", exact_reducers, COLUMNS, HUSK_U8, 0, CASE_NO_GRADIENT),
    ROW("reduce_bool", exact_reducers, SHORT_ROWS, HUSK_BOOL, 0, CASE_NO_GRADIENT | CASE_WIDE_ONLY),
    ROW("offset_variance", offset_variance, LONG_ROWS, HUSK_F32, 0, CASE_NO_GRADIENT),
    ROW("strided_sum", strided_sum, MIDDLE, HUSK_F32, 0, 0),
    {"empty_sums", empty_sums, NULL, CASE_NO_GRADIENT, 0},
    ROW("softmax", along_lanes, ROWS, HUSK_F32, SOFTMAX, CASE_TIMED),
    ROW("softmax_short", along_lanes, SHORT_ROWS, HUSK_F32, SOFTMAX, CASE_TIMED | CASE_NO_GRADIENT),
    ROW("softmax_middle", along_lanes, MIDDLE, HUSK_F32, SOFTMAX, CASE_NO_GRADIENT),
    ROW("log_softmax", along_lanes, LONG_ROWS, HUSK_F32, LOG_SOFTMAX, CASE_TIMED),
    ROW("log_softmax_all", along_lanes, ALL, HUSK_F32, LOG_SOFTMAX, CASE_WIDE_ONLY),
    ROW("l2_normalize", along_lanes, ROWS, HUSK_F32, L2_NORMALIZE, CASE_TIMED),
    ROW("l2_normalize_columns", along_lanes, COLUMNS, HUSK_F32, L2_NORMALIZE, CASE_NO_GRADIENT),
    ROW("l2_below_epsilon", along_lanes, SHORT_ROWS, HUSK_F32, BELOW_EPSILON, 0),
    ROW("cumsum", running_sums, ALL, HUSK_F32, 0, CASE_TIMED),
    ROW("cumsum_middle", running_sums, MIDDLE, HUSK_F32, 0, CASE_NO_GRADIENT),
    ROW("cumsum_i32", running_sums, ROWS, HUSK_I32, 0, CASE_NO_GRADIENT),
    ROW("top_5", top_k, ROWS, HUSK_F32, 5, CASE_TIMED),
    ROW("bottom_40_ties", top_k, MIDDLE, HUSK_I8, -40, CASE_NO_GRADIENT),
    ROW("bottom_16_ties", top_k, MIDDLE, HUSK_I8, -16, CASE_NO_GRADIENT),
    ROW("top_3_long_rows", top_k, LONG_ROWS, HUSK_F32, 3, CASE_NO_GRADIENT),
    ROW("sort", top_k, LONG_ROWS, HUSK_F32, 0, CASE_NO_GRADIENT),
    {0},
};
