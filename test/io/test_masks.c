/* Pictures with masks: their values, their layouts and their tiles. */
#include "io/data/dataset.h"
#include "test/support/data_files.h"

#include <stdlib.h>
#include <string.h>

enum { GREY = 0, RGB = 2, PALETTE = 3, ALPHA = 4 };

static void put_mask(const char *path, int type, int bits, const char *rows, const char *palette) {
    put_png(path, (test_picture){.width = 2,
                                 .height = 2,
                                 .rows = rows,
                                 .type = type,
                                 .bits = bits,
                                 .palette = (const uint8_t *)palette});
}

static void assert_labels(husk_dataset *data, int64_t index, const char *want) {
    uint8_t labels[4];
    assert_ok(husk_dataset_read(data, index, 1, NULL, labels));
    assert_memory_equal(labels, want, 4);
}

/* A mask that is written from labels gives the same labels again. */
static void masks_are_read_and_written_as_people_save_them(void **state) {
    (void)state;
    static const struct {
        int type, bits;
        const char *rows, *palette, *ignored, *labels, *last_class;
    } cases[] = {{GREY, 8, "\0\xff\xff\0", NULL, NULL, "\0\1\1\0", "255"},
                 {GREY, 1, "\x40\x80", NULL, NULL, "\0\1\1\0", "255"},
                 {GREY, 8, "\2\0\1\xff", NULL, NULL, "\2\0\1\xff", "2"},
                 {GREY, 8, "\2\0\1\xff", NULL, "none", "\2\0\1\3", "255"},
                 {GREY, 8, "\2\0\1\1", NULL, "0", "\1\xff\0\0", "2"},
                 {GREY, 8, "\x80\0\xff\0", NULL, NULL, "\1\0\2\0", "255"},
                 {GREY, 16, "\0\0\0\1\1\0\0\0", NULL, NULL, "\0\1\2\0", "256"},
                 {PALETTE, 8, "\0\3\1\1", "zzzabc...\0\0\1", NULL, "\0\2\1\1", "3"},
                 {RGB, 8, "\0\0\0\xff\0\0\0\0\xff\0\0\0", NULL, NULL, "\0\2\1\0", "#ff0000"},
                 {GREY | ALPHA, 8, "\0\0\0\xff\7\0\0\xff", NULL, NULL, "\0\1\0\1", "255"}};
    put_plain_png("d/images/a.png", 2, 2, 0);
    for (int i = 0; i < HK_COUNT(cases); i++) {
        put_mask("d/masks/a.png", cases[i].type, cases[i].bits, cases[i].rows, cases[i].palette);
        husk_dataset *data = must_open("d", OPTS(.val_split = -1, .ignore_value = cases[i].ignored));
        assert_int_equal(data->info.task, HUSK_TASK_SEGMENT);
        assert_labels(data, 0, cases[i].labels);
        assert_string_equal(data->class_names[data->info.class_count - 1], cases[i].last_class);

        hk_text file = {0};
        assert_ok(hk_mask_encode((const uint8_t *)"\1\0\0\1", 2, 2, &data->legend, &file));
        put_file("written.png", file.chars, file.length);
        hk_decoded mask;
        uint8_t labels[4];
        assert_ok(hk_mask_load("written.png", &mask));
        assert_int_equal(mask.palette.count > 0, cases[i].type == PALETTE);
        assert_ok(hk_mask_labels(&mask, &data->legend, labels));
        assert_memory_equal(labels, "\1\0\0\1", 4);
        husk_image_free(mask.image);
        hk_text_free(&file);
        husk_dataset_free(data);
    }
}

static void palettes_that_differ_go_by_their_colours(void **state) {
    (void)state;
    put_plain_png("d/images/a.png", 2, 2, 0);
    put_plain_png("d/images/b.png", 2, 2, 1);
    put_mask("d/masks/a.png", PALETTE, 8, "\0\1\1\1", "aabbbc......");
    put_mask("d/masks/b_mask.png", PALETTE, 8, "\0\1\1\1", "bbcaab......");
    husk_dataset *data = must_open("d", OPTS(.val_split = -1));
    assert_labels(data, 0, "\0\1\1\1");
    assert_labels(data, 1, "\1\0\0\0");
    husk_dataset_free(data);
}

static void soft_masks_are_black_and_white(void **state) {
    (void)state;
    uint8_t greys[40], labels[40];
    for (int i = 0; i < 40; i++) greys[i] = (uint8_t)(i < 20 ? i : 216 + i);
    put_plain_png("d/images/a.png", 40, 1, 0);
    put_png("d/masks/a.png", (test_picture){.width = 40, .height = 1, .rows = greys, .bits = 8});
    husk_dataset *data = must_open("d", OPTS(.val_split = -1));
    assert_ok(husk_dataset_read(data, 0, 1, NULL, labels));
    for (int i = 0; i < 40; i++) assert_int_equal(labels[i], i >= 20);
    assert_contains(notices(), "soft edges");
    husk_dataset_free(data);
}

/* The test mask lacks the first value, and must keep its label all the same. */
static void splits_lie_above_or_below_the_kinds_of_file(void **state) {
    (void)state;
    static const char *const paths[][4] = {
        {"a/train/images/x.png", "a/train/masks/x.png", "a/test/images/x.png", "a/test/masks/x.png"},
        {"b/Images/training/x.png", "b/annotations/training/x.png", "b/Images/validation/y.png",
         "b/annotations/validation/y.png"},
        {"c/unpacked/train_images/x.png", "c/unpacked/train_masks/x.png", "c/unpacked/img-test/x.png",
         "c/unpacked/gt-test/x.png"}};
    for (int i = 0; i < HK_COUNT(paths); i++) {
        put_plain_png(paths[i][0], 2, 2, 0);
        put_mask(paths[i][1], GREY, 8, "\0\1\1\0", NULL);
        put_plain_png(paths[i][2], 2, 2, 1);
        put_mask(paths[i][3], GREY, 8, "\1\1\1\1", NULL);
        for (uint64_t limit = 0; limit <= 1; limit++) {
            husk_dataset *data =
                must_open((char[]){*paths[i][0], 0}, OPTS(.split = HUSK_TEST, .memory_limit = limit));
            assert_string_equal(husk_dataset_sample_name(data, 0), paths[i][2]);
            assert_int_equal(data->info.streamed, limit);
            assert_labels(data, 0, "\1\1\1\1");
            husk_dataset_free(data);
        }
    }
}

static void put_strip(const char *path, int width, int modulus) {
    uint8_t *greys = malloc((size_t)width);
    for (int x = 0; greys && x < width; x++) greys[x] = (uint8_t)(x % modulus);
    put_png(path, (test_picture){.width = width, .height = 1, .rows = greys, .bits = 8});
    free(greys);
}

static void large_pictures_are_cut_and_small_ones_padded(void **state) {
    (void)state;
    put_strip("d/images/large.png", 1030, 251);
    put_strip("d/masks/large.png", 1030, 3);
    put_strip("d/images/small.png", 4, 251);
    put_strip("d/masks/small.png", 4, 3);
    husk_dataset *data = must_open("d", OPTS(.val_split = -1));
    assert_int_equal(data->info.count, 3);
    uint8_t samples[3][515], labels[3][515];
    assert_int_equal(data->sample_bytes, 515);
    assert_ok(husk_dataset_read(data, 0, 3, samples, labels));
    assert_true(samples[1][7] == 522 % 251 && labels[1][7] == 522 % 3);
    assert_memory_equal(samples[2], "\0\1\2\3\0", 5);
    assert_memory_equal(labels[2], "\0\1\2\0\xff", 5);
    husk_dataset_free(data);

    data = must_open("d", OPTS(.val_split = -1, .height = 2, .width = 2));
    assert_labels(data, 1, "\1\0\1\0");
    husk_dataset_free(data);
}

static void what_does_not_pair_up_is_named(void **state) {
    (void)state;
    put_plain_png("d/images/a.png", 3, 2, 0);
    put_mask("d/masks/a.png", GREY, 8, "\0\0\0\0", NULL);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "all masks hold only the value 0");
    put_mask("d/masks/a.png", GREY, 8, "\0\1\0\0", NULL);
    assert_not_opened("d", OPTS(.val_split = -1), HUSK_ERR_FORMAT,
                      "is 3 x 2 pixels, but its mask d/masks/a.png is 2 x 2");
    assert_not_opened("d", OPTS(.ignore_value = "7"), HUSK_ERR_ARGUMENT, "no mask holds the value 7");
    put_plain_png("d/images/b.png", 2, 2, 0);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "d/images/b.png: has no mask");
    put_mask("d/masks/c.png", GREY, 8, "\0\1\0\0", NULL);
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "d/masks/c.png: has no picture");
    put_text("d/masks/b.gif", "GIF89a");
    assert_not_opened("d", NULL, HUSK_ERR_UNSUPPORTED, "d/masks/b.gif: its format cannot be read");
}

static void class_folders_with_notes_beside_them_stay_classes(void **state) {
    (void)state;
    const char *const pictures[] = {"d/mask/a.png", "d/no_mask/a.png", "d/sample.png"};
    for (int i = 0; i < HK_COUNT(pictures); i++) put_plain_png(pictures[i], 2, 2, (uint32_t)i);
    put_text("d/sample.txt", "an example");
    put_text("d/about.json", "{}");
    husk_dataset *data = must_open("d", OPTS(.val_split = -1));
    assert_int_equal(data->info.task, HUSK_TASK_CLASSIFY);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(masks_are_read_and_written_as_people_save_them),
        scratch_test(palettes_that_differ_go_by_their_colours),
        scratch_test(soft_masks_are_black_and_white),
        scratch_test(splits_lie_above_or_below_the_kinds_of_file),
        scratch_test(large_pictures_are_cut_and_small_ones_padded),
        scratch_test(class_folders_with_notes_beside_them_stay_classes),
        scratch_test(what_does_not_pair_up_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
