/* Data sets and arrays in .npz files, and arrays of pictures with alpha. */
#include "husk/npy.h"
#include "io/file.h"
#include "test/support/data_files.h"

#ifdef HUSK_HAVE_ZIP
#include <zip.h>
#endif

/* Adds `count` rows of the `shape` "" or "2," from `values`. */
static void add_array(const char *path, const char *name, int count, const char *shape, const char *values) {
#ifdef HUSK_HAVE_ZIP
    char header[100];
    snprintf(header, sizeof header, "{'descr': '|u1', 'fortran_order': False, 'shape': (%d,%s)}", count,
             shape);
    put_npy("data/member", header, values, (size_t)count * (*shape ? 2 : 1));
    zip_t *archive = zip_open(path, ZIP_CREATE, NULL);
    assert_true(zip_file_add(archive, name, zip_source_file(archive, "data/member", 0, -1), 0) >= 0);
    assert_int_equal(zip_close(archive), 0);
    remove("data/member");
#else
    (void)path, (void)name, (void)count, (void)shape, (void)values;
    skip();
#endif
}

static void assert_last(const char *path, husk_data_split split, int count, const char *want, int label) {
    for (uint64_t limit = 0; limit <= 1; limit++) {
        husk_dataset *data = must_open(path, OPTS(.split = split, .memory_limit = limit));
        assert_int_equal(husk_dataset_count(data), count);
        uint8_t sample[2];
        int32_t got;
        assert_ok(husk_dataset_read(data, count - 1, 1, sample, &got));
        assert_memory_equal(sample, want, 2);
        assert_int_equal(got, label);
        husk_dataset_free(data);
    }
}

static void one_archive_holds_all_splits(void **state) {
    (void)state;
    add_array("data/all.npz", "x_train.npy", 3, "2,", "abcdef");
    add_array("data/all.npz", "y_train.npy", 3, "", "\0\0\1");
    add_array("data/all.npz", "test_images.npy", 2, "2,", "ghij");
    add_array("data/all.npz", "test_labels.npy", 2, "", "\1\0");
    put_text("data/README.txt", "");
    for (int i = 0; i < 2; i++) {
        assert_last(i ? "data" : "data/all.npz", HUSK_TRAIN, 3, "ef", 1);
        assert_last(i ? "data" : "data/all.npz", HUSK_TEST, 2, "ij", 0);
    }
    assert_fails(status_of(husk_array_load("data/all.npz")), HUSK_ERR_FORMAT,
                 "name one, as in data/all.npz/x_train.npy");
    cut_file("data/all.npz", 30);
    assert_not_opened("data/all.npz", NULL, HUSK_ERR_FORMAT, "all.npz: cannot be unpacked");
}

static void each_split_may_have_its_archive(void **state) {
    (void)state;
    add_array("data/train.npz", "arr_0.npy", 3, "2,", "abcdef");
    add_array("data/train.npz", "arr_1.npy", 3, "", "\0\0\1");
    add_array("data/test.npz", "data.npy", 2, "2,", "ghij");
    husk_array *array = husk_array_load("data/test.npz");
    assert_ok(status_of(array));
    assert_memory_equal(array->data, "ghij", 4);
    husk_array_free(array);
    add_array("data/test.npz", "target.npy", 2, "", "\1\0");
    assert_last("data", HUSK_TRAIN, 3, "ef", 1);
    assert_last("data", HUSK_TEST, 2, "ij", 0);
}

static void a_last_axis_of_four_holds_the_channels(void **state) {
    (void)state;
    uint8_t stored[2][5][6][4], sample[4][5][6];
    for (size_t i = 0; i < sizeof stored; i++) ((uint8_t *)stored)[i] = (uint8_t)i;
    put_npy("data/x.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,5,6,4)}", stored,
            sizeof stored);
    put_npy("data/y.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}", "\0\1", 2);
    husk_dataset *data = must_open("data", NULL);
    assert_int_equal(info_of(data).shape.dims[0], 4);
    assert_ok(husk_dataset_read(data, 1, 1, sample, NULL));
    assert_int_equal(sample[3][1][2], stored[1][1][2][3]);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(one_archive_holds_all_splits),
        scratch_test(each_split_may_have_its_archive),
        scratch_test(a_last_axis_of_four_holds_the_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
