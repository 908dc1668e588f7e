/* Class folders of pictures. */
#include "io/data/dataset.h"
#include "io/model_info.h"
#include "test/support/data_files.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Pictures of 4 x 6, whose red is `red` and whose green is their number. */
static void put_class(const char *folder, int count, uint32_t red) {
    for (int i = 0; i < count; i++) {
        char path[128];
        snprintf(path, sizeof path, "%s/%02d.png", folder, i);
        put_plain_png(path, 6, 4, red << 16 | (uint32_t)i << 8);
    }
}

/* Checks that each sample's red is the first letter of its class, and frees the dataset. */
static void check_classes(husk_dataset *dataset, int64_t count, int classes, int64_t height) {
    assert_int_equal(husk_dataset_count(dataset), count);
    assert_int_equal(husk_dataset_class_count(dataset), classes);
    assert_int_equal(info_of(dataset).shape.dims[1], height);
    static uint8_t samples[64 * 3 * 64 * 64];
    int32_t labels[64];
    assert_ok(husk_dataset_read(dataset, 0, count, samples, labels));
    for (int64_t i = 0; i < count; i++) {
        const char *name = husk_dataset_class_name(dataset, labels[i]);
        assert_int_equal(samples[(size_t)i * dataset->sample_bytes], name[0]);
        assert_contains(husk_dataset_sample_name(dataset, i), name);
    }
    husk_dataset_free(dataset);
}

static void a_tenth_is_held_out_and_clutter_is_ignored(void **state) {
    (void)state;
    put_class("d/bus", 20, 'b');
    put_class("d/train", 27, 't'); /* a class, not a split */
    put_plain_png("d/train/UPPER.PNG", 6, 4, 't' << 16);
    put_plain_png("d/train/no-ending", 6, 4, 't' << 16);
    put_plain_png("d/train/more/below.png", 6, 4, 't' << 16);
#ifndef _WIN32
    assert_int_equal(symlink("..", "d/train/more/loop"), 0);
#endif
    const char *const clutter[] = {"d/bus/._00.png",   "d/bus/notes.txt", "d/bus/old.gif", "d/.git/a.png",
                                   "d/__MACOSX/a.png", "d/docs/a.txt",    "d/labels.csv"};
    for (int i = 0; i < HK_COUNT(clutter); i++) put_text(clutter[i], "x");

    check_classes(must_open("d", NULL), 45, 2, 4);
    check_classes(must_open("d", OPTS(.split = HUSK_TEST)), 5, 2, 4);
    check_classes(must_open("d", OPTS(.val_split = -1, .memory_limit = 1, .height = 9, .width = 9)), 50, 2,
                  9);
    assert_contains(notices(), "d/docs: is not a class");
    assert_contains(notices(), "such as d/bus/old.gif");
    assert_not_opened("d/bus", NULL, HUSK_ERR_FORMAT, "without classes");
}

static void splits_share_the_classes_and_size_of_training(void **state) {
    (void)state;
    put_class("d/train/ant", 3, 'a');
    put_class("d/train/bee", 3, 'b');
    put_plain_png("d/train/cow/odd.png", 5, 5, 'c' << 16);
    put_class("d/val/cow", 2, 'c');
    put_plain_png("d/test/unlabelled.png", 5, 5, 0);
    check_classes(must_open("d", NULL), 7, 3, 64);
    check_classes(must_open("d", OPTS(.split = HUSK_TEST)), 2, 3, 64);
    assert_contains(notices(), "d/test: is left out");
    put_class("d/val/dog", 1, 'd');
    assert_not_opened("d", OPTS(.split = HUSK_VALIDATION), HUSK_ERR_ARGUMENT,
                      "d/val: the data has the class \"dog\"");
}

static void evaluation_follows_what_the_model_was_trained_with(void **state) {
    (void)state;
    put_class("d/bee", 8, 'b');
    put_class("d/cow", 8, 'c');
    husk_dataset_opts opts = {.split = HUSK_TEST,
                              .val_split = 0.5f,
                              .split_seed = 7,
                              .height = 3,
                              .width = 3,
                              .fit = HUSK_IMAGE_CROP};
    husk_dataset *first = must_open("d", &opts);
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    assert_ok(hk_model_info_adopt(model, first));
    assert_ok(husk_set_class_names(model, 3, (const char *[]){"cow", "ant", "bee"}));

    husk_dataset *again = must_open("d", OPTS(.split = HUSK_TEST, .model = model));
    assert_int_equal(again->fitted.fit, HUSK_IMAGE_CROP);
    assert_memory_equal(again->samples, first->samples, 8 * 3 * 3 * 3);
    assert_int_equal(((int32_t *)again->targets)[0], 2);
    check_classes(again, 8, 3, 3);
    husk_dataset_free(first);
    husk_graph_free(model);
    husk_device_free(device);
}

static void broken_pictures_are_named_and_can_be_skipped(void **state) {
    (void)state;
    put_class("d/ant", 12, 'a');
    put_class("d/bee", 12, 'b');
    cut_file("d/ant/03.png", 20);
    put_text("d/bee/11.png", "");
    assert_not_opened("d", OPTS(.val_split = -1), HUSK_ERR_FORMAT,
                      "d/ant/03.png: the PNG data is cut off (2 of 24 pictures are broken");
    assert_contains(notices(), "d/bee/11.png: is empty");
    for (uint64_t limit = 0; limit < 2; limit++) {
        husk_dataset *dataset =
            must_open("d", OPTS(.val_split = -1, .skip_broken = true, .memory_limit = limit));
        assert_int_equal(info_of(dataset).skipped, 2);
        uint8_t sample[3][24];
        assert_ok(husk_dataset_read(dataset, 3, 1, sample, NULL));
        assert_int_equal(sample[1][0], 4);
        check_classes(dataset, 22, 2, 4);
    }
    assert_contains(notices(), "skipped d/ant/03.png");

    husk_dataset *streamed = must_open("d", OPTS(.val_split = -1, .memory_limit = 1));
    uint8_t samples[20][3 * 24];
    assert_fails(husk_dataset_read(streamed, 4, 20, samples, NULL), HUSK_ERR_FORMAT, "d/bee/11.png");
    husk_dataset_free(streamed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_tenth_is_held_out_and_clutter_is_ignored),
        scratch_test(splits_share_the_classes_and_size_of_training),
        scratch_test(evaluation_follows_what_the_model_was_trained_with),
        scratch_test(broken_pictures_are_named_and_can_be_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
