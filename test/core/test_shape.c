/* What the shape ops mean, pinned by known values on the reference device. */
#include "husk/math.h"
#include "husk/shape.h"
#include "test/support/reference_graph.h"

#define INDICES(shape, ...) input_of(g, HUSK_I64, shape, __VA_ARGS__)

static husk_tensor *example(husk_graph *g) {
    return input_of(g, HUSK_F32, HUSK_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
}

static void symbols_survive_reshaping(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = husk_input(g, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 4, 5));
    assert_shape(husk_flatten(x), HUSK_SHAPE(HUSK_ANY, 20));
    assert_shape(husk_reshape(x, HUSK_SHAPE(HUSK_ANY, HUSK_UNKNOWN, 2)), HUSK_SHAPE(HUSK_ANY, 10, 2));
    assert_shape(husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN, 20)), HUSK_SHAPE(HUSK_ANY, 20));
    assert_shape(husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN, 5)), HUSK_SHAPE(HUSK_UNKNOWN, 5));
    assert_shape(husk_flatten_axes(x, 0, 1), HUSK_SHAPE(HUSK_ANY, 4, 5));
    assert_shape(husk_squeeze(x, HUSK_ALL_AXES), HUSK_SHAPE(HUSK_ANY, 4, 5));
    assert_shape(husk_unsqueeze(x, HUSK_AXES(-1, 0)), HUSK_SHAPE(1, HUSK_ANY, 1, 4, 5, 1));
    assert_shape(husk_expand(x, HUSK_SHAPE(2, 1, 3, 1, 1)), HUSK_SHAPE(2, HUSK_ANY, 3, 4, 5));
    assert_shape(husk_flip(x, HUSK_AXES(0)), HUSK_SHAPE(HUSK_ANY, 1, 4, 5));
    assert_shape(husk_slice(x, 0, 1, HUSK_END, 1), HUSK_SHAPE(HUSK_UNKNOWN, 1, 4, 5));
}

static void bad_shapes_are_refused(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = example(g), *parts[2];
    assert_refused(g, husk_reshape(x, HUSK_SHAPE(4, HUSK_UNKNOWN)), HUSK_ERR_SHAPE,
                   "do not fill shape [4, ?]");
    assert_refused(g, husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN, HUSK_UNKNOWN)), HUSK_ERR_SHAPE, "only one");
    assert_refused(g, husk_squeeze(x, HUSK_AXES(0)), HUSK_ERR_SHAPE, "not 1");
    assert_refused(g, husk_unsqueeze(x, HUSK_AXES(0, 1, 2, 3, 4, 5, 6)), HUSK_ERR_SHAPE, "not 9");
    assert_refused(g, husk_permute(x, HUSK_AXES(0, 0)), HUSK_ERR_SHAPE, "twice");
    assert_refused(g, husk_slice(x, 0, 0, 1, 0), HUSK_ERR_ARGUMENT, "step is 0");
    assert_refused(g, husk_expand(x, HUSK_SHAPE(INT64_MAX, 1, 1)), HUSK_ERR_SHAPE, "2^48");
    assert_refused(g, husk_repeat(x, HUSK_SHAPE(1 << 30, 1 << 17)), HUSK_ERR_SHAPE, "2^48");
    assert_refused(g, husk_pad(x, &(husk_pad_opts){.before = {INT64_MAX}}), HUSK_ERR_SHAPE, "out of range");
    assert_refused(g, husk_pad(x, &(husk_pad_opts){.before = {-2}, .after = {-1}}), HUSK_ERR_SHAPE, "fewer");
    assert_refused(g, husk_pad(x, &(husk_pad_opts){.after = {0, 0, 1}}), HUSK_ERR_SHAPE, "no axis 2");
    assert_refused(g, husk_concat(2, (husk_tensor *[]){x, husk_transpose(x, 0, 1)}, 0), HUSK_ERR_SHAPE,
                   "dimension 1");
    assert_refused(g, husk_gather(x, x, 0), HUSK_ERR_ARGUMENT, "indices are integers");
    assert_refused(g, husk_arange(g, HUSK_F32, 0, 1, 0), HUSK_ERR_ARGUMENT, "step");
    assert_fails(husk_split(x, 1, 2, (const int64_t[]){1, 1}, parts), HUSK_ERR_SHAPE, "add up to 2, not 3");
    assert_null(parts[0]);
}

static void slices_are_pythons(void **state) {
    husk_tensor *x = husk_arange(*state, HUSK_F32, 0, 7, 1);
    assert_reads(husk_slice(x, 0, 1, -1, 2), 0, 1, 3, 5);
    assert_reads(husk_slice(x, 0, -3, HUSK_END, 1), 0, 4, 5, 6);
    assert_reads(husk_slice(x, 0, 100, -100, -3), 0, 6, 3, 0);
    assert_reads(husk_slice(x, 0, 5, 2, -1), 0, 5, 4, 3);
    assert_reads(husk_slice(x, 0, HUSK_END, HUSK_BEFORE_START, INT64_MIN), 0, 6);
    assert_reads(husk_slice(x, 0, HUSK_BEFORE_START, HUSK_END, INT64_MAX), 0, 0);
    assert_shape(husk_slice(x, 0, 2, 5, -1), HUSK_SHAPE(0));
}

static void elements_move_where_they_should(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = example(g), *pair[] = {x, husk_neg(x)};
    assert_reads(husk_transpose(x, 0, -1), 0, 1, 4, 2, 5, 3, 6);
    assert_reads(husk_flip(x, HUSK_ALL_AXES), 0, 6, 5, 4, 3, 2, 1);
    assert_reads(husk_concat(2, pair, 1), 0, 1, 2, 3, -1, -2, -3, 4, 5, 6, -4, -5, -6);
    assert_reads(husk_permute(husk_stack(2, pair, 0), HUSK_AXES(2, 0, 1)), 0, 1, 4, -1, -4, 2, 5, -2, -5, 3,
                 6, -3, -6);
    assert_reads(husk_repeat(husk_slice(x, 1, 0, 2, 1), HUSK_SHAPE(2, 2)), 0, 1, 2, 1, 2, 4, 5, 4, 5, 1, 2, 1,
                 2, 4, 5, 4, 5);
    assert_reads(husk_arange(g, HUSK_I32, 10, 3, -3), 0, 10, 7, 4);
    assert_reads(husk_arange(g, HUSK_F32, 0.5, 1.3, 0.25), 0, 0.5, 0.75, 1, 1.25);
}

static void borders_are_numpys(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(3), 1, 2, 3);
    husk_pad_opts opts = {.before = {5}, .after = {2}, .value = 9};
    assert_reads(husk_pad(x, &opts), 0, 9, 9, 9, 9, 9, 1, 2, 3, 9, 9);
    opts.border = HUSK_BORDER_REFLECT;
    assert_reads(husk_pad(x, &opts), 0, 2, 1, 2, 3, 2, 1, 2, 3, 2, 1);
    opts.border = HUSK_BORDER_EDGE;
    assert_reads(husk_pad(x, &opts), 0, 1, 1, 1, 1, 1, 1, 2, 3, 3, 3);
    opts.border = HUSK_BORDER_WRAP;
    assert_reads(husk_pad(x, &opts), 0, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2);
    opts.before[0] = -1;
    assert_reads(husk_pad(x, &opts), 0, 2, 3, 2, 3);
}

static void splits_follow_an_open_size(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_I32, HUSK_SHAPE(HUSK_ANY)), *even[3], *sized[2];
    assert_ok(husk_split(x, 0, 3, NULL, even));
    assert_ok(husk_split(x, 0, 2, (const int64_t[]){1, 4}, sized));
    int32_t values[] = {1, 2, 3, 4, 5};
    assert_ok(husk_write(x, values, sizeof values));
    assert_reads(even[1], 0, 3, 4);
    assert_reads(even[2], 0, 5);
    assert_reads(sized[1], 0, 2, 3, 4, 5);
    assert_reads(husk_axis_size(x, 0), 0, 5);
    assert_ok(husk_write(x, values, 3 * sizeof *values));
    assert_reads(even[1], 0, 2);
    assert_fails(husk_read(sized[0], values, sizeof *values), HUSK_ERR_SHAPE, "add up to 5, not 3");
}

static void indices_select(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = example(g), *picked = husk_gather(x, INDICES(HUSK_SHAPE(2, 2), 2, -3, 2, 2), 1);
    assert_shape(picked, HUSK_SHAPE(2, 2, 2));
    assert_reads(picked, 0, 3, 1, 3, 3, 6, 4, 6, 6);
    assert_reads(husk_grad(picked, x, HUSK_MODE_EVAL), 0, 1, 0, 3, 1, 0, 3);
    assert_reads(husk_gather_rows(x, INDICES(HUSK_SCALAR, 1)), 0, 4, 5, 6);
    assert_reads(husk_take_along(x, INDICES(HUSK_SHAPE(2, 1), -1, 0), 1), 0, 3, 4);
    assert_reads(husk_one_hot(INDICES(HUSK_SHAPE(2), 0, 2), 3), 0, 1, 0, 0, 0, 0, 1);

    /* The gradient of the sum of squares is 2 x times the number of picks, whose own gradient is twice that.
     */
    husk_tensor *slope = husk_grad(husk_square(picked), x, HUSK_MODE_EVAL);
    assert_reads(husk_grad(slope, x, HUSK_MODE_EVAL), 0, 2, 0, 6, 2, 0, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(symbols_survive_reshaping),
        reference_test(bad_shapes_are_refused),
        reference_test(slices_are_pythons),
        reference_test(elements_move_where_they_should),
        reference_test(borders_are_numpys),
        reference_test(splits_follow_an_open_size),
        reference_test(indices_select),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
