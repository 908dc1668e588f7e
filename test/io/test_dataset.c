/* IDX, CIFAR and .npy datasets, those of the program's own, and splits. */
#include "core/base/shape.h"
#include "husk/npy.h"
#include "io/data/dataset.h"
#include "test/support/data_files.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static void assert_dataset(const husk_dataset *dataset, int64_t count, husk_shape shape, int classes) {
    husk_dataset_info info = info_of(dataset);
    assert_int_equal(info.count, count);
    assert_string_equal(hk_shape_text(info.shape).chars, hk_shape_text(shape).chars);
    assert_int_equal(info.class_count, classes);
}

/* Checks a generated dataset, from the back, and frees it. */
static void check_pattern(husk_dataset *dataset, int64_t count, husk_shape shape, int classes, int modulus) {
    assert_dataset(dataset, count, shape, classes);
    for (int64_t i = count - 1; i >= 0; i--) {
        uint8_t sample[3072];
        int32_t label;
        assert_ok(husk_dataset_gather(dataset, &i, 1, sample, &label));
        assert_int_equal(label, i % modulus);
        for (int64_t k = 0; k < husk_shape_count(shape); k++) assert_int_equal(sample[k], pattern_byte(i, k));
    }
    husk_dataset_free(dataset);
}

static void idx_reads_plain_gzipped_and_streamed(void **state) {
    (void)state;
    put_idx_split("d", "train", 30);
    put_idx_split("d", "t10k", 7);
    gzip_file("d/train-images-idx3-ubyte");
    gzip_file("d/t10k-labels-idx1-ubyte");
    put_idx_split("d", "t10k", 7); /* both forms, as torchvision leaves them */
    put_text("d/README", "words");
    for (uint64_t limit = 0; limit <= 100; limit += 100) {
        husk_dataset *train = must_open("d", OPTS(.memory_limit = limit));
        assert_int_equal(info_of(train).streamed, limit > 0);
        check_pattern(train, 30, HUSK_SHAPE(1, 5, 4), 3, 3);
        check_pattern(must_open("d/", OPTS(.split = HUSK_TEST, .memory_limit = limit)), 7,
                      HUSK_SHAPE(1, 5, 4), 3, 3);
    }
}

static void idx_faults_are_named(void **state) {
    (void)state;
    const char *images = "d/train-images-idx3-ubyte";
    assert_not_opened("d", NULL, HUSK_ERR_IO, "d: cannot open: no such file");
    assert_not_opened(".", NULL, HUSK_ERR_FORMAT, "holds no IDX files");
    put_idx_split("d", "t10k", 4);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "the training split is missing");
    put_idx_split("d", "train", 6);
    assert_not_opened(images, NULL, HUSK_ERR_FORMAT, "name their folder");
    cut_file(images, 1);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "d/train-images-idx3-ubyte: is cut off");
    put_idx(images, HUSK_SHAPE(2000000000, 28, 28), NULL);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "needs 1568000000016 bytes, but it has 16");
    put_text(images, "<html>Not found</html>");
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "does not start like an IDX file");
    put_idx(images, HUSK_SHAPE(2, 1, 1), (const uint8_t *)"ab");
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "has the shape [6], but there are 2 samples");
    put_idx("d/train-more", HUSK_SHAPE(2, 1, 1), (const uint8_t *)"ab");
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "cannot choose between");
    assert_int_equal(unlink("d/t10k-labels-idx1-ubyte"), 0);
    assert_not_opened("d", OPTS(.split = HUSK_TEST), HUSK_ERR_IO, "labels that goes with t10k-images");
}

static void cifar_reads_both_kinds(void **state) {
    (void)state;
    husk_shape picture = HUSK_SHAPE(3, 32, 32);
    put_cifar("ten/data_batch_1.bin", 1, 0, 3);
    put_cifar("ten/data_batch_3.bin", 1, 5, 7);
    assert_not_opened("ten", NULL, HUSK_ERR_IO, "data_batch_2.bin is missing");
    put_cifar("ten/data_batch_2.bin", 1, 3, 2);
    put_cifar("ten/test_batch.bin", 1, 0, 2);
    put_text("ten/batches.meta.txt", "a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nlast one \r\n\r\n");
    husk_dataset *train = must_open("ten", OPTS(.memory_limit = 1));
    assert_string_equal(husk_dataset_class_name(train, 9), "last one");
    check_pattern(train, 12, picture, 10, 10);
    check_pattern(must_open("ten", OPTS(.split = HUSK_TEST)), 2, picture, 10, 10);
    cut_file("ten/test_batch.bin", 5);
    assert_not_opened("ten", OPTS(.split = HUSK_TEST), HUSK_ERR_FORMAT, "test_batch.bin: is cut off");

    put_cifar("hundred/train.bin", 2, 0, 11);
    check_pattern(must_open("hundred", NULL), 11, picture, 100, 10);
    check_pattern(must_open("hundred", OPTS(.coarse_labels = true)), 11, picture, 20, 3);
    put_text("python/data_batch_1", "\x80\2}q");
    assert_not_opened("python", NULL, HUSK_ERR_UNSUPPORTED, "binary version");
}

static void put_array(const char *path, husk_dtype dtype, husk_shape shape, void *data) {
    put_text(path, "");
    size_t bytes = (size_t)husk_shape_count(shape) * husk_dtype_size(dtype);
    assert_ok(husk_array_save(&(husk_array){dtype, shape, data, bytes}, path));
}

static void npy_pictures_get_their_channels_first(void **state) {
    (void)state;
    uint8_t pixels[2][5][6][3];
    for (int i = 0; i < (int)sizeof pixels; i++)
        ((uint8_t *)pixels)[i] = pattern_byte(i / 90, i % 3 * 30 + i % 90 / 3);
    put_array("d/train/x.npy", HUSK_U8, HUSK_SHAPE(2, 5, 6, 3), pixels);
    assert_not_opened("d", NULL, HUSK_ERR_IO, "y.npy that goes with x.npy is missing");
    put_array("d/train/y.npy", HUSK_I64, HUSK_SHAPE(2, 1), (int64_t[]){0, 1});
    check_pattern(must_open("d", NULL), 2, HUSK_SHAPE(3, 5, 6), 2, 2);
    put_array("d/train/y.npy", HUSK_F32, HUSK_SHAPE(2, 3), (float[]){1, 0, 0, 0, 1, 0});
    check_pattern(must_open("d", OPTS(.memory_limit = 1)), 2, HUSK_SHAPE(3, 5, 6), 3, 2);

    husk_dataset *fitted = must_open("d", OPTS(.channels = 1, .height = 2, .width = 3));
    assert_dataset(fitted, 2, HUSK_SHAPE(1, 2, 3), 3);
    husk_dataset_free(fitted);
}

static void npy_floats_and_targets_are_checked(void **state) {
    (void)state;
    put_npy("d/x.npy", "{'descr': '|i1', 'fortran_order': True, 'shape': (2, 2)}", "\1\2\3\xfc", 4);
    put_array("d/y.npy", HUSK_F32, HUSK_SHAPE(2), (float[]){1, 0.5f});
    assert_not_opened("d", OPTS(.task = HUSK_TASK_CLASSIFY), HUSK_ERR_FORMAT,
                      "0.5 does not fit the type i64, so it is not a class label");
    husk_dataset *dataset = must_open("d", NULL);
    float samples[4], targets[2];
    assert_ok(husk_dataset_read(dataset, 0, 2, samples, targets));
    assert_close(samples, ((float[]){1, 3, 2, -4}), 4, 0);
    assert_close(targets, ((float[]){1, 0.5f}), 2, 0);
    assert_fails(husk_dataset_read(dataset, 1, 2, samples, NULL), HUSK_ERR_ARGUMENT, "the dataset has 2");
    assert_fails(husk_dataset_gather(dataset, (int64_t[]){2}, 1, samples, NULL), HUSK_ERR_ARGUMENT,
                 "no sample 2");
    husk_dataset_free(dataset);

    put_array("d/y.npy", HUSK_I32, HUSK_SHAPE(2), (int32_t[]){1, -1});
    dataset = must_open("d", NULL);
    assert_string_equal(husk_dataset_class_name(dataset, ((int32_t *)dataset->targets)[1]), "-1");
    husk_dataset_free(dataset);
    put_array("d/y.npy", HUSK_I32, HUSK_SHAPE(2), (int32_t[]){1, 0});
    assert_not_opened("d", OPTS(.height = 4, .width = 4), HUSK_ERR_SHAPE, "only pictures of bytes");
    put_array("d/x.npy", HUSK_F32, HUSK_SHAPE(2, 2), (float[]){0, 0, NAN, 0});
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "d/x.npy: sample 1 holds a NaN");
}

/* Adds `mark` to the entry of each generated sample that the split holds. */
static void mark_members(const husk_dataset_opts *opts, int64_t count, int mark, int marks[256]) {
    husk_dataset *dataset = must_open("d", opts);
    assert_int_equal(husk_dataset_count(dataset), count);
    assert_false(info_of(dataset).is_training_data);
    int per_class[3] = {0};
    for (int64_t i = 0; i < count; i++) {
        uint8_t sample[20];
        int32_t label;
        assert_ok(husk_dataset_read(dataset, i, 1, sample, &label));
        assert_int_equal(label, sample[0] % 3);
        marks[sample[0]] += mark;
        per_class[label]++;
    }
    for (int c = 0; c < 3; c++) assert_int_equal(per_class[c], count / 3);
    husk_dataset_free(dataset);
}

static void splits_are_seeded_stratified_and_disjoint(void **state) {
    (void)state;
    put_idx_split("d", "train", 150);
    husk_dataset *whole = must_open("d", OPTS(.split = HUSK_TEST));
    assert_true(info_of(whole).is_training_data);
    check_pattern(whole, 150, HUSK_SHAPE(1, 5, 4), 3, 3);

    int marks[256] = {0}, moved = 0;
    mark_members(OPTS(.val_split = 0.2f), 120, 1, marks);
    mark_members(OPTS(.val_split = 0.2f, .split = HUSK_TEST, .memory_limit = 1), 30, 1, marks);
    for (int i = 0; i < 150; i++) assert_int_equal(marks[i], 1);
    mark_members(OPTS(.val_split = 0.2f, .split = HUSK_VALIDATION), 30, 1, marks);
    mark_members(OPTS(.val_split = 0.2f, .split = HUSK_VALIDATION, .split_seed = 1), 30, -1, marks);
    for (int i = 0; i < 150; i++) moved += marks[i] != 1;
    assert_true(moved > 20);

    put_idx_split("d", "t10k", 9);
    mark_members(OPTS(.val_split = 0.2f, .split = HUSK_TEST), 9, 0, marks);
    mark_members(OPTS(.split = HUSK_VALIDATION), 9, 0, marks);
    assert_not_opened("d", OPTS(.val_split = 1), HUSK_ERR_ARGUMENT, "below 1");
}

static husk_status give_sample(void *user, int64_t index, void *sample, void *target) {
    ++*(int *)user;
    *(float *)sample = (float)index;
    *(int32_t *)target = index == 8 ? 5 : (int32_t)index % 2;
    return index == 9 ? HUSK_ERR_IO : HUSK_OK;
}

static void a_callback_is_asked_on_each_read(void **state) {
    (void)state;
    int calls = 0;
    husk_dataset *dataset = husk_dataset_new(
        &(husk_dataset_source){
            .count = 10, .shape = HUSK_SHAPE(1), .class_count = 2, .read = give_sample, .user = &calls},
        NULL);
    assert_int_equal(calls, 0);
    float samples[3];
    int32_t labels[3];
    assert_ok(husk_dataset_gather(dataset, (int64_t[]){7, 2, 3}, 3, samples, labels));
    assert_close(samples, ((float[]){7, 2, 3}), 3, 0);
    assert_memory_equal(labels, ((int32_t[]){1, 0, 1}), sizeof labels);
    assert_int_equal(calls, 3);
    assert_fails(husk_dataset_read(dataset, 8, 1, samples, NULL), HUSK_ERR_FORMAT,
                 "sample 8 has the label 5");
    assert_fails(husk_dataset_read(dataset, 9, 1, NULL, labels), HUSK_ERR_IO, "callback failed for sample 9");
    husk_dataset_free(dataset);
}

static void arrays_are_copied_and_follow_the_model(void **state) {
    husk_graph *model = *state;
    float values[] = {1, 2, 3, 4, 5, 6};
    husk_dataset_source source = {.count = 3,
                                  .shape = HUSK_SHAPE(2),
                                  .samples = values,
                                  .labels = (int32_t[]){0, 1, 0},
                                  .class_count = 3,
                                  .class_names = (const char *[]){"dog", "cat", "unused"}};
    husk_dataset *own = husk_dataset_new(&source, NULL);
    values[0] = 0;
    husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 2));
    assert_ok(husk_set_class_names(model, 4, (const char *[]){"ant", "cat", "cow", "dog"}));
    husk_dataset *matched = hk_dataset_for_model(own, model);
    husk_dataset_free(own);
    assert_dataset(matched, 3, HUSK_SHAPE(1, 2), 4);
    assert_memory_equal(matched->targets, ((int32_t[]){3, 1, 3}), 12);
    assert_close(matched->samples, ((float[]){1, 2, 3, 4, 5, 6}), 6, 0);
    husk_dataset_free(matched);

    source.labels = (int32_t[]){0, 1, 2};
    assert_fails(status_of(husk_dataset_new(&source, OPTS(.model = model))), HUSK_ERR_ARGUMENT,
                 "class \"unused\"");
    source.labels = (int32_t[]){0, 1, 3};
    assert_fails(status_of(husk_dataset_new(&source, NULL)), HUSK_ERR_FORMAT, "sample 2 has the label 3");
    source.class_count = 0;
    source.class_names = NULL;
    matched = husk_dataset_new(&source, OPTS(.model = model));
    assert_string_equal(husk_dataset_class_name(matched, ((int32_t *)matched->targets)[2]), "dog");
    husk_dataset_free(matched);
    assert_fails(status_of(husk_dataset_new(NULL, NULL)), HUSK_ERR_ARGUMENT, "samples or a callback");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(idx_reads_plain_gzipped_and_streamed),
        scratch_test(idx_faults_are_named),
        scratch_test(cifar_reads_both_kinds),
        scratch_test(npy_pictures_get_their_channels_first),
        scratch_test(npy_floats_and_targets_are_checked),
        scratch_test(splits_are_seeded_stratified_and_disjoint),
        cmocka_unit_test(a_callback_is_asked_on_each_read),
        cmocka_unit_test_setup_teardown(arrays_are_copied_and_follow_the_model, new_test_graph,
                                        free_test_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
