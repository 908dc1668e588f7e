/* Positions beyond what a float holds exactly, and sizes beyond 32 bits. The largest tensors are views or are
 * computed where they are used, so they take no memory. */
#include "test/support/support.h"

#include "core/graph/device.h"
#include "husk/husk.h"

#define PAST_FLOAT ((1 << 24) + 1)

static void skip_on_the_reference(const husk_graph *graph) {
    if (husk_graph_device(graph)->info.kind == HUSK_DEVICE_REFERENCE) skip();
}

static void indices_are_exact_beyond_a_float(void **state) {
    husk_graph *g = *state;
    skip_on_the_reference(g);
    husk_tensor *index = input_of(g, HUSK_I32, HUSK_SHAPE(1), PAST_FLOAT);
    husk_tensor *marks = husk_cast(husk_eq(husk_arange(g, HUSK_I32, 0, PAST_FLOAT + 2, 1), index), HUSK_U8);
    assert_reads(husk_argmax(marks, 0), 0, PAST_FLOAT);
    assert_reads(husk_gather(marks, input_of(g, HUSK_I64, HUSK_SHAPE(2), PAST_FLOAT - 1, PAST_FLOAT), 0), 0,
                 0, 1);
}

static void a_sum_may_have_more_terms_than_an_int_counts(void **state) {
    husk_graph *g = *state;
    skip_on_the_reference(g);
    const int64_t rows = (1 << 15) + 1, columns = 1 << 16;
    husk_tensor *row = husk_variable(g, "row", HUSK_F32, HUSK_SHAPE(1, columns), HUSK_ONES);
    assert_reads(husk_l1_norm(husk_expand(row, HUSK_SHAPE(rows, 1)), HUSK_ALL_AXES), 1e-6,
                 (double)(rows * columns));
}

/* With this many rows, and this long a running sum, a GPU cuts the work in another way. */
static void many_rows_and_long_scans_are_exact(void **state) {
    husk_graph *g = *state;
    skip_on_the_reference(g);
    const int64_t rows = 270001, columns = 5;
    husk_tensor *ones = husk_variable(g, "ones", HUSK_F32, HUSK_SHAPE(rows * columns), HUSK_ONES);
    husk_tensor *counts = husk_cumsum(ones, 0);
    husk_tensor *wrong = husk_ne(counts, husk_arange(g, HUSK_F32, 1, (double)(rows * columns + 1), 1));
    assert_reads(husk_sum(husk_cast(wrong, HUSK_I32), HUSK_ALL_AXES), 0, 0);
    husk_tensor *sums = husk_sum(husk_reshape(counts, HUSK_SHAPE(rows, columns)), HUSK_AXES(1));
    wrong = husk_ne(sums, husk_arange(g, HUSK_F32, 15, (double)(15 + 25 * rows), 25));
    assert_reads(husk_sum(husk_cast(wrong, HUSK_I32), HUSK_ALL_AXES), 0, 0);
}

/* 2^36 floats, which 32-bit arithmetic would take for none. */
static void columns_too_large_for_memory_say_their_size(void **state) {
    husk_graph *g = *state;
    skip_on_the_reference(g);
    husk_tensor *x = husk_variable(g, "x", HUSK_F32, HUSK_SHAPE(1, 1, 1023, 1023), HUSK_ONES);
    husk_tensor *columns = husk_im2col(x, &(husk_im2col_opts){.kernel = {512, 512}});
    assert_shape(columns, HUSK_SHAPE(1, 1 << 18, 1 << 18));
    float sum;
    assert_fails(husk_read(husk_sum(columns, HUSK_ALL_AXES), &sum, sizeof sum), HUSK_ERR_MEMORY, "2621");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(indices_are_exact_beyond_a_float),
        device_test(a_sum_may_have_more_terms_than_an_int_counts),
        device_test(many_rows_and_long_scans_are_exact),
        device_test(columns_too_large_for_memory_say_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
