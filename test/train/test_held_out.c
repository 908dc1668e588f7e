/* No sample that a model has trained on gets into its test figure, and no run costs the user a model. */
#include "io/data/dataset.h"
#include "test/support/data_files.h"
#include "test/support/training.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 1000 };

/* Picture i has the colour that tells its number. */
static void put_pictures(const char *folder, int first, int count) {
    for (int i = first; i < first + count; i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/%s/%d.png", folder, i % 2 ? "odd" : "even", i);
        put_plain_png(path, 1, 1, (uint32_t)(i % 2 * 255) << 16 | (uint32_t)i);
    }
}

/* Flags the pictures of a split by their numbers, and counts them. */
static int64_t members(const char *path, const husk_dataset_opts *opts, bool flags[MOST]) {
    husk_dataset *data = must_open(path, opts);
    memset(flags, 0, MOST * sizeof *flags);
    int64_t count = husk_dataset_count(data);
    for (const uint8_t *rgb = data->samples; rgb < (uint8_t *)data->samples + 3 * count; rgb += 3)
        flags[rgb[1] << 8 | rgb[2]] = true;
    husk_dataset_free(data);
    return count;
}

static husk_graph *new_model(void) {
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    husk_device_free(device);
    husk_tensor *x = husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 1, 1));
    husk_output(husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc", .units = 2}), "y");
    return model;
}

static husk_status train_on(husk_graph *model, const char *path, const husk_fit_opts *opts) {
    husk_dataset *data = must_open(path, OPTS(.model = model));
    husk_status status = husk_fit(model, data, opts);
    husk_dataset_free(data);
    return status;
}

static void new_data_is_scored_whole_and_old_data_by_what_was_held_out(void **state) {
    (void)state;
    put_pictures("d", 0, 200);
    put_pictures("fresh", 500, 200);
    bool held[MOST], now[MOST];
    assert_int_equal(members("d", OPTS(.split = HUSK_TEST), held), 20);
    husk_graph *trained = new_model();
    assert_ok(train_on(trained, "d", NULL));
    assert_ok(husk_save(trained, "m.husk", NULL));
    husk_graph *model = husk_load(husk_graph_device(trained), "m.husk", NULL);
    husk_dataset *fresh = must_open("fresh", OPTS(.split = HUSK_TEST, .model = model));
    assert_true(fresh->info.count == 200 && !fresh->info.is_training_data);
    husk_dataset_free(fresh);
    /* Collections of photos share the odd copy. */
    int a_held_one = 0;
    while (!held[a_held_one]) a_held_one++;
    put_pictures("fresh", a_held_one, 4);
    assert_int_equal(members("fresh", OPTS(.split = HUSK_TEST, .model = model), now), 204);

    put_pictures("d", 200, 50);
    for (int i = 0; i < 100; i += 2) {
        char path[32], renamed[32];
        snprintf(path, sizeof path, "d/even/%d.png", i);
        snprintf(renamed, sizeof renamed, "d/even/old-%d.png", i);
        assert_int_equal(held[i] ? rename(path, renamed) : unlink(path), 0);
    }
    for (int round = 0; round < 2; round++) {
        assert_int_equal(members("d", OPTS(.split = HUSK_TEST, .model = model), now), 20);
        assert_memory_equal(now, held, sizeof held);
        members("d", OPTS(.model = model), now);
        for (int i = 0; i < MOST; i++) assert_false(now[i] && held[i]);
        assert_ok(train_on(model, "d", NULL));
    }

    /* Opened without the model, the part is another one. Only what was held out of it counts. */
    members("d", OPTS(.split = HUSK_TEST), now);
    int64_t clean = 0;
    for (int i = 0; i < MOST; i++) clean += now[i] && held[i];
    husk_dataset *part = must_open("d", OPTS(.split = HUSK_TEST));
    husk_evaluation *result = husk_evaluate(model, part, NULL);
    assert_true(result && result->samples == clean && clean < part->info.count);
    husk_evaluation_free(result);
    husk_dataset_free(part);

    assert_ok(husk_save(model, "shared.husk", &(husk_save_opts){.for_sharing = true}));
    husk_graph *shared = husk_load(husk_graph_device(model), "shared.husk", NULL);
    assert_true(members("d", OPTS(.split = HUSK_TEST, .model = shared), now) > 200);
    assert_contains(notices(), "does not record which samples it was trained on");
    husk_graph_free(shared);
    husk_graph_free(model);
    husk_graph_free(trained);
}

static void a_file_that_moves_to_the_test_split_is_not_scored(void **state) {
    (void)state;
    put_pictures("d/training_set", 0, 20);
    put_pictures("d/TestSet", 100, 6);
    husk_graph *model = new_model();
    assert_ok(train_on(model, "d", NULL));
    assert_string_equal(husk_class_name(model, 0), "even");
    assert_int_equal(rename("d/training_set/odd/1.png", "d/TestSet/odd/1.png"), 0);
    bool scored[MOST];
    assert_int_equal(members("d", OPTS(.split = HUSK_TEST, .model = model), scored), 6);
    assert_false(scored[1]);
    husk_graph_free(model);
}

static void doubtful_layouts_are_unwrapped_or_refused(void **state) {
    (void)state;
    bool flags[MOST];
    put_pictures("zip/inner/pets", 0, 20);
    assert_int_equal(members("zip", NULL, flags), 18);
    put_pictures("years/2023", 0, 4);
    put_pictures("years/2024", 4, 4);
    assert_not_opened("years", NULL, HUSK_ERR_FORMAT,
                      "\"2023\", \"2024\" all hold the subfolders \"even\", \"odd\"");
    assert_int_equal(members("years", OPTS(.nested_classes = true), flags), 6);
}

static void classes_need_names_unless_they_are_as_many_as_the_outputs(void **state) {
    (void)state;
    put_plain_png("d/odd/1.png", 1, 1, 1);
    husk_graph *model = new_model();
    husk_dataset *data = must_open("d", OPTS(.val_split = -1, .model = model));
    assert_fails(status_of(husk_evaluate(model, data, NULL)), HUSK_ERR_ARGUMENT, "--class-names");
    husk_dataset_free(data);
    husk_graph_free(model);
}

static bool note_sizes(const husk_progress *progress, void *sizes) {
    if (progress->event == HUSK_FIT_EPOCH) ((int64_t *)sizes)[0] = progress->train.samples;
    if (progress->event == HUSK_FIT_EPOCH) ((int64_t *)sizes)[1] = progress->history[0].validation.samples;
    return true;
}

static void the_test_split_never_chooses_the_epoch(void **state) {
    (void)state;
    put_pictures("d", 0, 80);
    husk_dataset *train = must_open("d", OPTS(.val_split = 0.25f));
    husk_dataset *held = must_open("d", OPTS(.val_split = 0.25f, .split = HUSK_VALIDATION));
    const int64_t want[][2] = {{60, 20}, {54, 6}, {54, 6}};
    for (int i = 0; i < 3; i++) {
        husk_graph *model = new_model();
        int64_t sizes[2];
        assert_ok(husk_fit(model, train,
                           &(husk_fit_opts){.validation = i < 2 ? held : NULL,
                                            .keep_best = i == 1,
                                            .patience = i == 2,
                                            .callback = note_sizes,
                                            .user = sizes}));
        assert_memory_equal(sizes, want[i], sizeof sizes);
        husk_graph_free(model);
    }
    husk_dataset_free(train);
    husk_dataset_free(held);
}

static bool stop_after_epoch(const husk_progress *progress, void *epoch) {
    if (progress->event == HUSK_FIT_EPOCH && progress->epoch == *(int *)epoch) husk_request_stop();
    return true;
}

static void assert_holds(const char *path, husk_graph *want) {
    husk_graph *got = husk_load(husk_graph_device(want), path, NULL);
    assert_ok(status_of(got));
    assert_same_weights(got, want, 0);
    husk_graph_free(got);
}

static void a_run_that_is_cut_short_leaves_the_earlier_model(void **state) {
    (void)state;
    put_pictures("d", 0, 20);
    husk_graph *earlier = new_model(), *cut = new_model(), *resumed = new_model(), *whole = new_model();
    assert_ok(train_on(earlier, "d", &(husk_fit_opts){.checkpoint = "m.husk"}));
    const husk_preprocess centred = {.mean = {0.5f, 0.5f, 0.5f}};
    assert_ok(husk_set_preprocess(cut, &centred));
    husk_fit_opts opts = {
        .epochs = 4, .checkpoint = "m.husk", .callback = stop_after_epoch, .user = &(int){2}};
    assert_fails(train_on(cut, "d", &opts), HUSK_STOPPED, "m.unfinished.husk");
    husk_clear_stop();
    assert_holds("m.husk", earlier);

    opts = (husk_fit_opts){.epochs = 4, .checkpoint = "m.husk", .resume = true};
    assert_ok(husk_set_preprocess(resumed, &(husk_preprocess){.mean = {0.1f}}));
    assert_fails(train_on(resumed, "d", &opts), HUSK_ERR_ARGUMENT, "another scale, mean or deviation");
    assert_int_equal(husk_class_count(resumed), 0);
    assert_ok(husk_set_preprocess(resumed, NULL));
    put_pictures("other", 0, 19);
    put_pictures("other", 21, 1);
    assert_fails(train_on(resumed, "other", &opts), HUSK_ERR_ARGUMENT, "--resume-anyway");
    assert_holds("m.husk", earlier);

    assert_ok(train_on(resumed, "d", &opts));
    assert_ok(husk_set_preprocess(whole, &centred));
    assert_ok(train_on(whole, "d", &(husk_fit_opts){.epochs = 4}));
    assert_holds("m.husk", whole);
    assert_int_not_equal(access("m.unfinished.husk", F_OK), 0);
    husk_graph_free(earlier);
    husk_graph_free(cut);
    husk_graph_free(resumed);
    husk_graph_free(whole);
}

static void a_file_of_format_1_keeps_its_split_only_on_its_own_data(void **state) {
    (void)state;
    put_pictures("d", 0, 40);
    put_pictures("fresh", 500, 40);
    husk_device *device = open_reference_device();
    const char *const paths[] = {HUSK_TEST_DATA "/models/folders_version1.husk", "again.husk"};
    for (int i = 0; i < HK_COUNT(paths); i++) {
        husk_graph *model = husk_load(device, paths[i], NULL);
        assert_ok(husk_save(model, "again.husk", NULL));
        bool held[MOST];
        assert_int_equal(members("d", OPTS(.split = HUSK_TEST, .model = model), held), 4);
        assert_true(held[0] && held[22] && held[25] && held[27]);
        assert_int_equal(members("fresh", OPTS(.split = HUSK_TEST, .model = model), held), 40);
        assert_contains(notices(), "does not record which samples");
        husk_graph_free(model);
    }
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(new_data_is_scored_whole_and_old_data_by_what_was_held_out),
        scratch_test(a_file_of_format_1_keeps_its_split_only_on_its_own_data),
        scratch_test(a_file_that_moves_to_the_test_split_is_not_scored),
        scratch_test(doubtful_layouts_are_unwrapped_or_refused),
        scratch_test(classes_need_names_unless_they_are_as_many_as_the_outputs),
        scratch_test(the_test_split_never_chooses_the_epoch),
        scratch_test(a_run_that_is_cut_short_leaves_the_earlier_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
