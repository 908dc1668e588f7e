/* A run that is stopped, killed or broken loses nothing, and goes on bit for bit. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#ifndef _WIN32
#include <sys/wait.h>
#endif
#include <unistd.h>

#include "core/graph/device.h"
#include "test/support/training.h"

#define COUNT 43
#define BATCH 8
#define STEPS 18

typedef struct interrupter {
    int64_t step;
    enum { NOTHING, REQUEST_STOP, FINISH, DIE, SPOIL } action;
    husk_graph *model;
    int64_t first_step;
    husk_epoch history[3];
} interrupter;

static bool interrupt(const husk_progress *progress, void *user) {
    interrupter *own = user;
    if (progress->event == HUSK_FIT_BEGIN) own->first_step = progress->step;
    for (int i = 0; i < progress->history_count; i++) own->history[i] = progress->history[i];
    if (progress->event != HUSK_FIT_PROGRESS || progress->step != own->step) return true;
    if (own->action == REQUEST_STOP) husk_request_stop();
#ifndef _WIN32
    if (own->action == DIE) raise(SIGKILL);
#endif
    if (own->action == SPOIL)
        husk_write(husk_find(own->model, "fc.bias"), (float[]){NAN, 0, 0}, sizeof(float[3]));
    return own->action != FINISH;
}

static husk_fit_opts recipe(interrupter *own) {
    return (husk_fit_opts){.epochs = 3,
                           .batch = BATCH,
                           .optimizer = husk_adamw(0.05),
                           .flip = true,
                           .crop_padding = 1,
                           .checkpoint = scratch_checkpoint(),
                           .resume = true,
                           .callback = interrupt,
                           .user = own,
                           .progress_steps = 1};
}

static husk_graph *fitted(husk_device *device, uint64_t seed, husk_fit_opts opts, husk_status expected) {
    husk_graph *model = toy_model(device, TOY_RICH, seed);
    husk_dataset *data = toy_dataset(0, COUNT);
    ((interrupter *)opts.user)->model = model;
    assert_fails(husk_fit(model, data, &opts), expected, "");
    husk_clear_stop();
    husk_dataset_free(data);
    return model;
}

static void assert_same_history(const interrupter *got, const interrupter *want) {
    for (int i = 0; i < 3; i++) {
        assert_memory_equal(&got->history[i].train, &want->history[i].train, sizeof(husk_metrics));
        assert_memory_equal(&got->history[i].validation, &want->history[i].validation, sizeof(husk_metrics));
    }
}

/* Breaks the run at each listed step. The resumed graph starts from another seed, so it owes all to the file.
 */
static void check_breaks(husk_device *device, husk_fit_opts opts, const double *steps, int64_t count) {
    interrupter unbroken = {0};
    opts.user = &unbroken;
    remove(opts.checkpoint);
    husk_graph *want = fitted(device, 1, opts, HUSK_OK);
    for (int64_t i = 0; i < count; i++) {
        interrupter own = {.step = (int64_t)steps[i], .action = i % 2 ? FINISH : REQUEST_STOP};
        opts.user = &own;
        remove(opts.checkpoint);
        husk_graph_free(fitted(device, 1, opts, own.action == FINISH ? HUSK_OK : HUSK_STOPPED));

        own.action = NOTHING;
        const char *notices = collect_notices();
        husk_graph *got = fitted(device, 99, opts, HUSK_OK);
        assert_string_equal(notices, "");
        assert_in_range(own.first_step, own.step, own.step + opts.accumulate);
        assert_same_weights(got, want, 0);
        assert_same_history(&own, &unbroken);
        husk_graph_free(got);
    }
    husk_graph_free(want);
}

static void a_stopped_run_goes_on_exactly(void **state) {
    check_breaks(husk_graph_device(*state), recipe(NULL), VALUES(1, 4, 6, 12, 7, STEPS, STEPS));
}

static void so_does_one_that_streams_accumulates_and_keeps_the_best(void **state) {
    husk_fit_opts opts = recipe(NULL);
    opts.accumulate = 4;
    opts.clip_norm = 0.5;
    opts.resident_bytes = 600;
    opts.validation = toy_dataset(500, COUNT);
    opts.keep_best = true;
    opts.min_delta = 10;
    check_breaks(husk_graph_device(*state), opts, VALUES(3, 9, 12, 14));
    husk_dataset_free(opts.validation);
}

static void so_does_one_with_muon_groups_an_average_and_a_loss_scale(void **state) {
    husk_fit_opts opts = recipe(NULL);
    husk_optimizer sgd = husk_sgd(0.1, 0.9);
    opts.optimizer = husk_muon(0.05);
    opts.groups = &(husk_group){
        .pattern = "fc", .optimizer = &sgd, .schedule = &(husk_schedule){.kind = HUSK_SCHEDULE_LINEAR}};
    opts.group_count = 1;
    opts.ema = 0.9;
    opts.loss_scale = 64;
    opts.crop_padding = 0;
    opts.augment = "alternating-flip,reflect=1";
    opts.validation = toy_dataset(500, COUNT);
    check_breaks(husk_graph_device(*state), opts, VALUES(2, 6, 12, 7));
    opts.keep_best = true;
    opts.accumulate = 2;
    check_breaks(husk_graph_device(*state), opts, VALUES(9, 12));
    husk_dataset_free(opts.validation);
}

#ifndef _WIN32
/* On the reference device, since a child cannot use its parent's OpenCL driver. */
static void a_killed_run_goes_on_from_its_last_checkpoint(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    interrupter own = {.step = 11, .action = DIE};
    husk_fit_opts opts = recipe(&own);
    opts.checkpoint_steps = 4;
    opts.ema = 0.9;
    remove(opts.checkpoint);
    pid_t child = fork();
    if (child == 0) _exit(fitted(device, 1, opts, HUSK_OK) != NULL);
    int ending = 0;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);

    own.action = NOTHING;
    husk_graph *got = fitted(device, 1, opts, HUSK_OK);
    assert_int_equal(own.first_step, 8);
    remove(opts.checkpoint);
    husk_graph *want = fitted(device, 1, opts, HUSK_OK);
    assert_same_weights(got, want, 0);
    husk_graph_free(got);
    husk_graph_free(want);
    husk_device_free(device);
}
#endif

static void divergence_leaves_the_last_good_checkpoint(void **state) {
    husk_device *device = husk_graph_device(*state);
    interrupter own = {.step = 6, .action = FINISH};
    remove(scratch_checkpoint());
    husk_graph *good = fitted(device, 1, recipe(&own), HUSK_OK);
    /* After step 8 the next loss shows it. After step 12, the epoch's last, only the weights do. */
    for (own.step = 8, own.action = SPOIL; own.step <= 12; own.step += 4) {
        husk_graph_free(fitted(device, 1, recipe(&own), HUSK_ERR_FAULT));
        assert_non_null(strstr(husk_last_error(), own.step == 8 ? "step 9" : "'fc.bias' is not finite"));
        husk_graph *saved = husk_load(device, scratch_checkpoint(), NULL);
        assert_same_weights(saved, good, 0);
        husk_graph_free(saved);
    }
    husk_graph_free(good);
}

static void other_conditions_are_noticed_or_refused(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    interrupter own = {.step = 3, .action = FINISH};
    husk_fit_opts opts = recipe(&own);
    remove(opts.checkpoint);
    husk_graph *model = fitted(device, 1, opts, HUSK_OK);

    husk_dataset *fewer = toy_dataset(0, COUNT - 1), *other = toy_dataset(1, COUNT);
    assert_fails(husk_fit(model, fewer, &opts), HUSK_ERR_ARGUMENT, "on 43 samples and cannot go on with 42");
    assert_fails(husk_fit(model, other, &opts), HUSK_ERR_ARGUMENT, "trained on other data");
    opts.resume_anyway = true;
    snprintf(device->info.driver, sizeof device->info.driver, "newer");
    device->tuning = 5;
    device->info.tensor_cores = true;
    opts.epochs = 2;
    opts.flip = false;
    husk_graph *later = husk_load(device, opts.checkpoint, NULL);
    const char *notices = collect_notices();
    assert_ok(husk_fit(later, other, &opts));
    const char *expected[] = {"driver was", "tuning was '0'",   "precision was 'fp32'",
                              "other data", "another schedule", "augmentation"};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        if (!strstr(notices, expected[i])) fail_msg("no '%s' in: %s", expected[i], notices);

    FILE *file = fopen(opts.checkpoint, "w");
    assert_true(file && fputs("not a checkpoint", file) >= 0 && fclose(file) == 0);
    assert_fails(husk_fit(later, other, &opts), HUSK_ERR_FORMAT, "run.husk");
    husk_dataset_free(fewer);
    husk_dataset_free(other);
    husk_graph_free(later);
    husk_graph_free(model);
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        cmocka_unit_test(
            a_killed_run_goes_on_from_its_last_checkpoint), /* first: no driver has threads yet */
#endif
        device_test(a_stopped_run_goes_on_exactly),
        device_test(so_does_one_that_streams_accumulates_and_keeps_the_best),
        reference_test(so_does_one_with_muon_groups_an_average_and_a_loss_scale),
        device_test(divergence_leaves_the_last_good_checkpoint),
        cmocka_unit_test(other_conditions_are_noticed_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
