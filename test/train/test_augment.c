/* Augmentation moves masks and boxes with their pictures. */
#include <math.h>
#include <stdlib.h>

#include "layers/detection.h"
#include "test/support/training.h"
#include "train/augment.h"

enum { COUNT = 6, HEIGHT = 24, WIDTH = 32, AREA = HEIGHT * WIDTH };

/* Picture i is black, with the value i + 1 in its box, whose class is i. */
typedef struct scene {
    husk_tensor *pictures, *boxes;
} scene;

static scene make_scene(husk_graph *graph) {
    static float pixels[COUNT][HEIGHT][WIDTH], boxes[COUNT][HK_BOX_COLUMNS];
    for (int i = 0; i < COUNT; i++) {
        const int box[] = {8 + i, 6, 16 + i, 12 + i, i, 0};
        for (int k = 0; k < HK_BOX_COLUMNS; k++) boxes[i][k] = (float)box[k];
        for (int y = box[HK_TOP]; y < box[HK_BOTTOM]; y++) {
            for (int x = box[HK_LEFT]; x < box[HK_RIGHT]; x++) pixels[i][y][x] = (float)i + 1;
        }
    }
    scene made = {husk_input(graph, "pictures", HUSK_F32, HUSK_SHAPE(HUSK_ANY, HEIGHT, WIDTH)),
                  husk_input(graph, "boxes", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, HK_BOX_COLUMNS))};
    assert_ok(husk_write(made.pictures, pixels, sizeof pixels));
    assert_ok(husk_write(made.boxes, boxes, sizeof boxes));
    return made;
}

static husk_tensor *augment(husk_tensor *batch, const char *list, hk_augment_frame frame, hk_moves *moves) {
    hk_augment_list how;
    assert_ok(hk_augment_parse(list, &how));
    return hk_augment_batch(batch, &how.ops, frame, moves);
}

/* The box around the pixels of one value. */
static void find_hull(const float *mask, float value, float hull[HK_BOX_SIDES]) {
    hull[HK_LEFT] = hull[HK_TOP] = INFINITY;
    hull[HK_RIGHT] = hull[HK_BOTTOM] = -INFINITY;
    for (int i = 0; i < AREA; i++) {
        const int place[] = {i % WIDTH, i / WIDTH};
        for (int axis = 0; mask[i] == value && axis < 2; axis++) {
            hull[HK_LEFT + axis] = fminf(hull[HK_LEFT + axis], (float)place[axis]);
            hull[HK_RIGHT + axis] = fmaxf(hull[HK_RIGHT + axis], (float)place[axis] + 1);
        }
    }
}

static void boxes_stay_around_their_objects(void **state) {
    static const struct {
        const char *list;
        float tolerance;
    } cases[] = {
        {"flip vflip shift=0.2", 0}, {"crop,zoom=0.3", 0.51f}, {"rotate=180", 1.5f}, {"Flip,mosaic=0.7", 0}};
    scene given = make_scene(*state);
    for (int c = 0; c < HK_COUNT(cases); c++) {
        hk_moves moves;
        husk_tensor *pictures = augment(given.pictures, cases[c].list, (hk_augment_frame){0}, &moves);
        husk_tensor *moved_masks = hk_move_masks(given.pictures, &moves, 0);
        if (cases[c].tolerance == 0) assert_agree(pictures, moved_masks, 0);
        int64_t numbers, found = 0, foreign = 0, unmoved = 0;
        float *masks = read_all(moved_masks, NULL),
              *boxes = read_all(hk_move_boxes(given.boxes, &moves), &numbers);
        for (int64_t i = 0, each = numbers / HK_BOX_COLUMNS / COUNT; i < COUNT * each; i++) {
            const float *box = boxes + i * HK_BOX_COLUMNS;
            if (box[HK_RIGHT] == 0) continue;
            float hull[HK_BOX_SIDES];
            find_hull(masks + i / each * AREA, box[HK_BOX_CLASS] + 1, hull);
            for (int k = 0; k < HK_BOX_SIDES; k++) assert_true(fabsf(hull[k] - box[k]) <= cases[c].tolerance);
            found++;
            foreign += (int64_t)box[HK_BOX_CLASS] != i / each;
            unmoved += box[HK_LEFT] == 8 + box[HK_BOX_CLASS] && box[HK_TOP] == 6;
        }
        assert_true(found >= COUNT - 1 && unmoved <= COUNT / 2 && (foreign > 0) == moves.has_mosaics);
        free(masks);
        free(boxes);
    }
}

static void a_certain_flip_is_a_mirror(void **state) {
    husk_tensor *pictures = make_scene(*state).pictures;
    hk_moves moves;
    assert_agree(augment(pictures, "flip=1", (hk_augment_frame){0}, &moves),
                 husk_flip(pictures, HUSK_AXES(2)), 0);
}

static void mixup_mixes_samples_and_labels_alike(void **state) {
    husk_tensor *pictures = make_scene(*state).pictures;
    hk_moves moves;
    husk_tensor *mixed =
        husk_sum(augment(pictures, "mixup=1", (hk_augment_frame){0}, &moves), HUSK_AXES(1, 2));
    husk_tensor *sums = husk_sum(pictures, HUSK_AXES(1, 2));
    assert_agree(mixed, hk_mix_rows(sums, &moves), 1e-5);
    float *before = read_all(sums, NULL), *after = read_all(mixed, NULL);
    assert_true(after[0] > before[0] && after[0] <= (before[0] + before[COUNT - 1]) / 2);
    free(before);
    free(after);
}

static void sound_is_shifted_and_masked_along_time(void **state) {
    enum { LENGTH = 400 };
    husk_tensor *sound = husk_input(*state, "sound", HUSK_F32, HUSK_SHAPE(HUSK_ANY, LENGTH));
    float ramp[LENGTH];
    for (int i = 0; i < LENGTH; i++) ramp[i] = (float)i + 1;
    assert_ok(husk_write(sound, ramp, sizeof ramp));
    hk_moves moves;
    float *heard =
        read_all(augment(sound, "shift=0.1,mask=1", (hk_augment_frame){.is_sound = true}, &moves), NULL);
    int silent = 0;
    float shift = NAN;
    for (int i = 0; i < LENGTH; i++) {
        silent += heard[i] == 0;
        if (heard[i] != 0 && isnan(shift)) shift = heard[i] - ramp[i];
        assert_true(heard[i] == 0 || heard[i] == ramp[i] + shift);
    }
    assert_true(shift != 0 && fabsf(shift) <= 40 && silent > fabsf(shift) && silent <= 40 + LENGTH / 8);
    free(heard);
    assert_refused(*state, augment(sound, "flip", (hk_augment_frame){.is_sound = true}, &moves),
                   HUSK_ERR_ARGUMENT, "sound can be");
}

static void wrong_lists_are_refused(void **state) {
    (void)state;
    hk_augment_list how;
    assert_fails(hk_augment_parse("flip,blur", &how), HUSK_ERR_ARGUMENT, "no augmentation \"blur\"");
    assert_fails(hk_augment_parse("rotate=ten", &how), HUSK_ERR_ARGUMENT, "from 0 to 180");
    assert_ok(hk_augment_parse("none", &how));
    assert_false(hk_augments(&how.ops));
}

static bool stop_in_second_epoch(const husk_progress *progress, void *user) {
    (void)user;
    return progress->step < 5;
}

static void a_resumed_run_draws_the_same(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_dataset *data = toy_dataset(0, 12);
    husk_fit_opts opts = {
        .epochs = 3, .batch = 4, .augment = "flip,vflip,crop,rotate,zoom,shift,colour,erase,mixup"};
    husk_graph *whole = toy_model(device, TOY_RICH, 1), *plain = toy_model(device, TOY_RICH, 1);
    assert_ok(husk_fit(whole, data, &opts));
    assert_ok(husk_fit(plain, data, &(husk_fit_opts){.epochs = 3, .batch = 4}));
    assert_true(weights_differ(whole, plain, "fc.weight"));
    opts.checkpoint = scratch_checkpoint();
    opts.resume = true;
    opts.progress_steps = 1;
    for (int part = 0; part < 2; part++) {
        husk_graph *model = toy_model(device, TOY_RICH, 1);
        opts.callback = part == 0 ? stop_in_second_epoch : NULL;
        assert_ok(husk_fit(model, data, &opts));
        if (part == 0) assert_true(weights_differ(model, whole, "fc.weight"));
        if (part == 1) assert_same_weights(model, whole, 0);
        husk_graph_free(model);
    }
    husk_graph_free(whole);
    husk_graph_free(plain);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(boxes_stay_around_their_objects),
        reference_test(a_certain_flip_is_a_mirror),
        reference_test(mixup_mixes_samples_and_labels_alike),
        reference_test(sound_is_shifted_and_masked_along_time),
        cmocka_unit_test(wrong_lists_are_refused),
        reference_test(a_resumed_run_draws_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
