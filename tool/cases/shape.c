/* Rows for ops that move elements. Their values must agree exactly; only gradients that add may round. */
#include "husk/shape.h"

#include "core/base/memory.h"
#include "husk/math.h"
#include "tool/cases/cases.h"

typedef struct movement {
    husk_dtype dtype;
    int option; /* an axis or a border */
} movement;

static int option_of(const case_graph *c) {
    return ((const movement *)c->detail)->option;
}

static husk_tensor *values(case_graph *c, husk_shape shape) {
    husk_dtype dtype = ((const movement *)c->detail)->dtype;
    return dtype == HUSK_BOOL ? case_values(c, dtype, shape, 0, 2) : case_values(c, dtype, shape, -100, 100);
}

static husk_shape block_shape(case_graph *c) {
    int64_t first = case_size(c, 2, 5, 256), second = case_size(c, 3, 11, 256);
    return HUSK_SHAPE(first, second, case_size(c, 9, 37, 512));
}

/* --- Views -------------------------------------------------------------------------------------------- */

static void transpose(case_graph *c) {
    int64_t rows = case_size(c, 5, 131, 8192);
    case_output(c, husk_transpose(values(c, HUSK_SHAPE(rows, case_size(c, 7, 67, 8192))), 0, 1));
}

static void to_channels_last(case_graph *c) {
    int64_t n = case_size(c, 2, 3, 256), channels = case_size(c, 3, 35, 64), side = case_size(c, 2, 9, 64);
    case_output(c, husk_permute(values(c, HUSK_SHAPE(n, channels, side, side)), HUSK_AXES(0, 2, 3, 1)));
}

static void reversed_axes(case_graph *c) {
    case_output(
        c, husk_permute(values(c, HUSK_SHAPE(2, 3, 1, 2, case_size(c, 1, 5, 0), 2, 3, 2)), HUSK_ALL_AXES));
}

static void reshaped_views(case_graph *c) {
    husk_tensor *x = husk_transpose(values(c, block_shape(c)), 0, 1);
    case_output(c, husk_flatten(x));
    case_output(c, husk_squeeze(husk_expand(husk_unsqueeze(x, HUSK_AXES(1, -1)), HUSK_SHAPE(2, 1, 1, 1)),
                                HUSK_AXES(-1)));
}

static void slices(case_graph *c) {
    husk_tensor *x = values(c, block_shape(c));
    case_output(c, husk_slice(husk_slice(x, 2, 1, HUSK_END, 3), 1, -1, 0, -2));
    case_output(c, husk_slice(x, 0, 5, 2, 1));
}

/* The gradients of those that touch are joined; the others leave a gap or overlap. */
static void neighbouring_slices(case_graph *c) {
    static const int64_t ranges[][2] = {{1, 4}, {8, 9}, {0, 2}, {5, 7}, {2, 3}, {3, 5}};
    husk_tensor *x = values(c, HUSK_SHAPE(case_size(c, 2, 5, 0), 9, case_size(c, 1, 12, 0)));
    for (int i = 0; i < HK_COUNT(ranges); i++)
        case_output(c, husk_slice(x, 1, ranges[i][0], ranges[i][1], 1));
}

static void split(case_graph *c) {
    husk_tensor *parts[3];
    (void)husk_split(values(c, block_shape(c)), -1, 3, NULL, parts);
    for (int i = 0; i < 3; i++) case_output(c, parts[i]);
}

/* --- Joining and extending ---------------------------------------------------------------------------- */

static void concat(case_graph *c) {
    husk_shape shape = block_shape(c);
    husk_tensor *parts[3] = {values(c, shape)};
    shape.dims[option_of(c)] = 0;
    parts[1] = values(c, shape);
    shape.dims[option_of(c)] = case_size(c, 1, 18, 256);
    parts[2] = values(c, shape);
    case_output(c, husk_concat(3, parts, option_of(c)));
}

/* Parts in different layouts, under an epilogue. */
static void concat_mixed(case_graph *c) {
    husk_shape shape = block_shape(c);
    husk_tensor *first = husk_transpose(values(c, HUSK_SHAPE(shape.dims[0], shape.dims[2], 5)), 1, 2);
    husk_tensor *joined = husk_concat(2, (husk_tensor *[]){first, values(c, shape)}, 1);
    case_output(c, husk_relu(husk_add(joined, values(c, HUSK_SHAPE(shape.dims[1] + 5, 1)))));
}

/* More parts than one launch takes, of widths below, at and between those of vectors. */
static void concat_many(case_graph *c) {
    static const int64_t widths[] = {16, 20, 3, 32, 1, 17, 4, 8, 36, 5};
    husk_tensor *parts[HK_COUNT(widths)];
    int64_t rows = case_size(c, 1, 3, 64);
    for (int i = 0; i < HK_COUNT(widths); i++) parts[i] = values(c, HUSK_SHAPE(rows, widths[i]));
    case_output(c, husk_neg(husk_concat(HK_COUNT(parts), parts, 1)));
}

static void stack(case_graph *c) {
    husk_shape shape = block_shape(c);
    husk_tensor *first = values(c, shape);
    case_output(c, husk_stack(2, (husk_tensor *[]){first, values(c, shape)}, -1));
}

static void repeat(case_graph *c) {
    case_output(c, husk_repeat(case_values(c, HUSK_F32, block_shape(c), 0, 1), HUSK_SHAPE(2, 1, 1, 3)));
}

/* Padding of axis 0 is longer than the axis. */
static void pad(case_graph *c) {
    husk_shape shape = block_shape(c);
    shape.dims[1]++;
    husk_pad_opts opts = {.before = {c->scale == CASE_LARGE ? 0 : 7, -1, 3},
                          .after = {0, 2, 5},
                          .border = (husk_border)option_of(c),
                          .value = 7};
    case_output(c, husk_pad(values(c, shape), &opts));
}

/* Sizes that are multiples of every vector width, with offsets that are not. */
static void misaligned(case_graph *c) {
    husk_tensor *x = values(c, HUSK_SHAPE(3, 32));
    husk_tensor *padded = husk_pad(x, &(husk_pad_opts){.before = {1, 3}, .after = {0, 13}, .value = 1});
    case_output(c, husk_where(padded, husk_full(c->graph, HUSK_F32, HUSK_SCALAR, 2), husk_not(padded)));
    case_output(
        c, husk_concat(3, (husk_tensor *[]){husk_slice(x, 1, 1, 4, 1), x, husk_slice(x, 1, 2, 15, 1)}, 1));
}

static void pad_transposed(case_graph *c) {
    husk_tensor *x = husk_transpose(values(c, block_shape(c)), 1, 2);
    case_output(c, husk_pad(x, &(husk_pad_opts){.before = {0, 0, 2}, .after = {1}, .value = -1}));
}

/* --- Indexing ----------------------------------------------------------------------------------------- */

static void gather_rows(case_graph *c) {
    int64_t rows = case_size(c, 4, 13, 1 << 16), columns = case_size(c, 9, 2053, 1 << 10);
    int64_t picks = case_size(c, 3, 21, 1 << 16);
    husk_tensor *table = values(c, HUSK_SHAPE(rows, columns));
    case_output(c, husk_gather_rows(table, case_values(c, HUSK_I32, HUSK_SHAPE(picks), 0, (double)rows)));
    c->bytes = 2.0 * (double)picks * (double)columns * (double)husk_dtype_size(husk_tensor_dtype(table));
}

/* A batch of pictures from a dataset. */
static void gather_and_scale(case_graph *c) {
    int64_t rows = case_size(c, 4, 50, 0), side = case_size(c, 3, 7, 0);
    husk_tensor *pictures = values(c, HUSK_SHAPE(rows, 3, side, side));
    husk_tensor *batch =
        husk_gather_rows(pictures, case_values(c, HUSK_I64, HUSK_SHAPE(2, 5), 0, (double)rows));
    case_output(c, husk_mul(batch, case_input(c, HUSK_SHAPE(3, 1, 1))));
}

static void gather(case_graph *c) {
    husk_shape shape = block_shape(c);
    double size = (double)shape.dims[option_of(c)];
    husk_tensor *x = values(c, shape);
    husk_tensor *indices = case_values(c, HUSK_I64, HUSK_SHAPE(2, case_size(c, 2, 150, 0)), -size, size);
    case_output(c, husk_gather(x, indices, option_of(c)));
}

static void take_along(case_graph *c) {
    husk_shape shape = block_shape(c);
    double size = (double)shape.dims[option_of(c)];
    husk_tensor *x = values(c, shape);
    shape.dims[option_of(c)] = case_size(c, 4, 23, 0);
    case_output(c, husk_take_along(x, case_values(c, HUSK_I32, shape, -size, size), option_of(c)));
}

static void one_hot(case_graph *c) {
    int64_t classes = case_size(c, 5, 2053, 0);
    husk_shape shape = HUSK_SHAPE(3, case_size(c, 2, 7, 0));
    case_output(c, husk_one_hot(case_values(c, HUSK_I32, shape, 0, (double)classes), classes));
}

#define FLOATS(name, build, option, flags)                                                                   \
    { name, build, &(const movement){HUSK_F32, option}, flags, 0 }
#define TYPED(name, build, dtype, option, flags)                                                             \
    { name, build, &(const movement){dtype, option}, (flags) | CASE_NO_GRADIENT, CASE_EXACT }

const op_case shape_cases[] = {
    FLOATS("transpose", transpose, 0, CASE_TIMED),
    TYPED("transpose_u8", transpose, HUSK_U8, 0, 0),
    TYPED("transpose_i64", transpose, HUSK_I64, 0, CASE_WIDE_ONLY),
    TYPED("transpose_f16", transpose, HUSK_F16, 0, CASE_WIDE_ONLY),
    FLOATS("to_channels_last", to_channels_last, 0, CASE_TIMED),
    FLOATS("reversed_axes", reversed_axes, 0, 0),
    FLOATS("reshaped_views", reshaped_views, 0, 0),
    FLOATS("slices", slices, 0, 0),
    FLOATS("slices_side_by_side", neighbouring_slices, 0, 0),
    FLOATS("split", split, 0, 0),
    FLOATS("concat", concat, 1, CASE_TIMED),
    TYPED("concat_first_i64", concat, HUSK_I64, 0, 0),
    TYPED("concat_last_bf16", concat, HUSK_BF16, 2, 0),
    FLOATS("concat_mixed", concat_mixed, 0, 0),
    FLOATS("concat_many", concat_many, 0, 0),
    FLOATS("stack", stack, 0, CASE_WIDE_ONLY),
    FLOATS("repeat", repeat, 0, 0),
    FLOATS("pad_constant", pad, HUSK_BORDER_CONSTANT, CASE_TIMED),
    FLOATS("pad_reflect", pad, HUSK_BORDER_REFLECT, 0),
    FLOATS("pad_edge", pad, HUSK_BORDER_EDGE, CASE_WIDE_ONLY),
    FLOATS("pad_wrap", pad, HUSK_BORDER_WRAP, CASE_WIDE_ONLY),
    TYPED("pad_edge_u8", pad, HUSK_U8, HUSK_BORDER_EDGE, 0),
    TYPED("pad_wrap_f16", pad, HUSK_F16, HUSK_BORDER_WRAP, 0),
    TYPED("pad_transposed_i64", pad_transposed, HUSK_I64, 0, 0),
    TYPED("misaligned", misaligned, HUSK_F32, 0, 0),
    TYPED("misaligned_bool", misaligned, HUSK_BOOL, 0, CASE_WIDE_ONLY),
    FLOATS("gather_rows", gather_rows, 0, CASE_TIMED),
    TYPED("gather_and_scale", gather_and_scale, HUSK_U8, 0, 0),
    FLOATS("gather_middle", gather, 1, 0),
    FLOATS("gather_last", gather, 2, CASE_WIDE_ONLY),
    TYPED("gather_last_i64", gather, HUSK_I64, 2, 0),
    FLOATS("take_along", take_along, 1, 0),
    TYPED("take_along_last_bool", take_along, HUSK_BOOL, 2, CASE_WIDE_ONLY),
    TYPED("one_hot", one_hot, HUSK_F32, 0, 0),
    {0},
};
