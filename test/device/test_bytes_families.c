/* Fills and copies at any byte offset and length. */
#include "test/support/support.h"

#include <string.h>

#include "core/base/memory.h"

#define SIZE 300000

static unsigned char want[SIZE], got[SIZE];

static const size_t offsets[] = {0, 1, 15, 16, 131};
static const size_t lengths[] = {0, 1, 14, 16, 33, 4096, SIZE - 131};

static husk_tensor *numbered_bytes(husk_graph *graph, const char *name, size_t step) {
    for (size_t i = 0; i < SIZE; i++) want[i] = (unsigned char)(i * step % 251);
    husk_tensor *bytes = husk_variable(graph, name, HUSK_U8, HUSK_SHAPE(SIZE), HUSK_ZEROS);
    assert_ok(husk_write(bytes, want, SIZE));
    return bytes;
}

static void assert_as_wanted(husk_tensor *bytes) {
    assert_ok(husk_read(bytes, got, SIZE));
    assert_true(memcmp(got, want, SIZE) == 0);
}

static void a_fill_repeats_its_pattern_and_touches_nothing_else(void **state) {
    husk_tensor *bytes = numbered_bytes(*state, "bytes", 1);
    static const size_t pattern_sizes[] = {1, 2, 3, 4, 7, 16, 32, 127, 128};
    unsigned char pattern[128];
    size_t round = 0;
    for (int p = 0; p < HK_COUNT(pattern_sizes); p++) {
        for (int range = 0; range < HK_COUNT(offsets) * HK_COUNT(lengths); range++, round++) {
            size_t offset = offsets[range % HK_COUNT(offsets)], length = lengths[range / HK_COUNT(offsets)];
            for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = (unsigned char)(i + 3 * round);
            for (size_t i = 0; i < length; i++) want[offset + i] = pattern[i % pattern_sizes[p]];
            assert_ok(husk_fill_bytes(bytes, offset, length, pattern, pattern_sizes[p]));
            assert_as_wanted(bytes);
        }
    }
}

static void a_copy_takes_any_two_offsets(void **state) {
    husk_tensor *from = numbered_bytes(*state, "from", 7), *to = numbered_bytes(*state, "to", 1);
    for (int range = 0; range < HK_COUNT(offsets) * HK_COUNT(lengths); range++) {
        size_t offset = offsets[range % HK_COUNT(offsets)], length = lengths[range / HK_COUNT(offsets)];
        size_t from_offset = (size_t)range * 3;
        for (size_t i = 0; i < length; i++) want[offset + i] = (unsigned char)((from_offset + i) * 7 % 251);
        assert_ok(husk_copy_bytes(to, offset, from, from_offset, length));
        assert_as_wanted(to);
    }
}

static void bad_ranges_change_nothing(void **state) {
    husk_tensor *bytes = numbered_bytes(*state, "bytes", 1);
    assert_fails(husk_fill_bytes(bytes, SIZE, 1, "x", 1), HUSK_ERR_SHAPE, "reach past");
    assert_fails(husk_fill_bytes(bytes, 2, SIZE_MAX, "x", 1), HUSK_ERR_SHAPE, "reach past");
    assert_fails(husk_fill_bytes(bytes, 0, 1, got, 129), HUSK_ERR_ARGUMENT, "1 to 128");
    assert_fails(husk_copy_bytes(bytes, 0, bytes, 5, 6), HUSK_ERR_ARGUMENT, "overlap");
    assert_as_wanted(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_fill_repeats_its_pattern_and_touches_nothing_else, new_test_graph,
                                        free_test_graph),
        cmocka_unit_test_setup_teardown(a_copy_takes_any_two_offsets, new_test_graph, free_test_graph),
        cmocka_unit_test_setup_teardown(bad_ranges_change_nothing, new_test_graph, free_test_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
