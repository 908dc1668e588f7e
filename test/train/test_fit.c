/* husk_fit and husk_evaluate: batches, metrics, validation and callbacks. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/memory.h"
#include "test/support/training.h"

#define COUNT 43 /* five batches and a short one */
#define BATCH 8

typedef struct observer {
    int events[4];
    int64_t finish_at_step;
    husk_progress last;
    husk_epoch history[32];
} observer;

static bool observe(const husk_progress *progress, void *user) {
    observer *seen = user;
    seen->events[progress->event]++;
    seen->last = *progress;
    for (int i = 0; i < progress->history_count; i++) seen->history[i] = progress->history[i];
    return seen->finish_at_step == 0 || progress->step < seen->finish_at_step;
}

static husk_graph *new_toy(void **state, toy_kind kind) {
    return toy_model(husk_graph_device(*state), kind, 1);
}

static void assert_near(double got, double want, double tolerance) {
    assert_close(&(float){(float)got}, &(float){(float)want}, 1, tolerance);
}

static void an_epoch_is_the_steps_of_a_trainer(void **state) {
    husk_graph *fitted = new_toy(state, TOY_RICH), *stepped = new_toy(state, TOY_RICH);
    husk_dataset *data = toy_dataset(0, COUNT);
    observer seen = {0};
    int names = husk_graph_count(fitted, HUSK_NAMED);
    husk_optimizer sgd = husk_sgd(0.1, 0.9);
    assert_ok(husk_fit(fitted, data,
                       &(husk_fit_opts){.batch = BATCH,
                                        .optimizer = sgd,
                                        .no_shuffle = true,
                                        .callback = observe,
                                        .user = &seen,
                                        .progress_steps = 2}));
    assert_int_equal(husk_graph_count(fitted, HUSK_NAMED), names);
    assert_int_equal(husk_class_count(fitted), TOY_CLASSES);

    husk_tensor *loss = toy_loss(stepped);
    husk_trainer *trainer = husk_trainer_new(
        loss, &(husk_trainer_opts){.optimizer = sgd,
                                   .schedule = {.kind = HUSK_SCHEDULE_ONE_CYCLE, .updates = 6},
                                   .scores = husk_find(stepped, "logits"),
                                   .labels = husk_find(stepped, "label")});
    for (int first = 0; first < COUNT; first += BATCH) {
        write_toy_batch(stepped, first, hk_min(BATCH, COUNT - first));
        assert_ok(husk_trainer_step(trainer));
    }
    assert_same_weights(fitted, stepped, 1e-5);
    husk_metrics metrics;
    assert_ok(husk_trainer_metrics(trainer, &metrics));
    assert_int_equal(seen.history[0].train.samples, COUNT);
    assert_near(seen.history[0].train.loss, metrics.loss, 1e-5);
    assert_near(seen.history[0].train.accuracy, metrics.accuracy, 0);
    assert_memory_equal(seen.events, ((int[]){1, 3, 1, 1}), sizeof seen.events);
    assert_true(seen.last.step == 6 && seen.last.steps == 6 && seen.last.epoch == 1 &&
                seen.last.best_epoch == 1);
    husk_trainer_free(trainer);
    husk_dataset_free(data);
    husk_graph_free(fitted);
    husk_graph_free(stepped);
}

static void it_learns_and_the_seed_decides_the_bits(void **state) {
    husk_dataset *data = toy_dataset(0, COUNT), *unseen = toy_dataset(1000, COUNT);
    husk_graph *models[3];
    for (int i = 0; i < 3; i++) {
        models[i] = new_toy(state, TOY_RICH);
        assert_ok(husk_fit(
            models[i], data,
            &(husk_fit_opts){
                .epochs = 12, .batch = BATCH, .optimizer = husk_adamw(0.05), .seed = i == 2 ? 7 : 0}));
    }
    assert_same_weights(models[1], models[0], 0);
    assert_true(weights_differ(models[2], models[0], "fc.weight"));
    husk_evaluation *result = husk_evaluate(models[0], unseen, &(husk_evaluate_opts){.batch = BATCH});
    assert_true(result && result->accuracy > 0.9);
    husk_evaluation_free(result);
    for (int i = 0; i < 3; i++) husk_graph_free(models[i]);
    husk_dataset_free(data);
    husk_dataset_free(unseen);
}

/* A model whose logits are its input. */
static void evaluation_counts_every_sample(void **state) {
    husk_tensor *logits = husk_output(husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3)), "logits");
    husk_name(husk_softmax(logits, -1), "probabilities");
    const float l = logf(2), samples[] = {l, 0, 0, /**/ 0, l, 0, /**/ -l, 0, l, /**/ 0, 0, 0, /**/ -l, 0, l};
    const int32_t labels[] = {0, 1, 1, 1, 0};
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){
            .count = 5, .shape = HUSK_SHAPE(3), .class_count = 3, .samples = samples, .labels = labels},
        NULL);
    for (int i = 0; i < 2; i++) {
        husk_evaluation *result = husk_evaluate(
            *state, data,
            &(husk_evaluate_opts){
                .batch = 3, .top_k = 2, .per_sample = true, .output = i ? "probabilities" : NULL});
        assert_non_null(result);
        assert_true(result->samples == 5 && result->classes == 3);
        assert_near(result->accuracy, 0.4, 0);
        assert_near(result->top_k_accuracy, 0.8, 0);
        assert_near(result->loss, log(2 * 2 * 3.5 * 3 * 7) / 5, 1e-6);
        assert_memory_equal(result->confusion, ((int64_t[]){1, 0, 1, 1, 1, 1, 0, 0, 0}), sizeof(int64_t[9]));
        husk_prediction last = result->predictions[4];
        assert_true(last.label == 0 && last.predicted == 2);
        assert_near(last.label_probability, 1.0 / 7, 1e-6);
        assert_near(last.predicted_probability, 4.0 / 7, 1e-6);
        husk_evaluation_free(result);
    }
    husk_dataset_free(data);
}

/* The toy pictures with every label moved on by one: the better the training, the worse these do. */
static husk_status read_mislabelled(void *user, int64_t index, void *sample, void *target) {
    (void)user;
    *(int32_t *)target = (toy_sample(index, sample) + 1) % TOY_CLASSES;
    return HUSK_OK;
}

static void early_stopping_returns_to_the_best_epoch(void **state) {
    husk_dataset *data = toy_dataset(0, COUNT);
    husk_dataset *contrary =
        husk_dataset_new(&(husk_dataset_source){.count = COUNT,
                                                .shape = HUSK_SHAPE(1, TOY_SIDE, TOY_SIDE),
                                                .dtype = HUSK_U8,
                                                .class_count = TOY_CLASSES,
                                                .read = read_mislabelled},
                         NULL);
    husk_graph *model = new_toy(state, TOY_RICH), *best = new_toy(state, TOY_RICH);
    observer seen = {0};
    husk_fit_opts opts = {
        .batch = BATCH, .optimizer = husk_adamw(0.05), .schedule.kind = HUSK_SCHEDULE_CONSTANT};
    assert_ok(husk_fit(best, data, &opts));

    opts.epochs = 20;
    opts.validation = contrary;
    opts.patience = 3;
    opts.keep_best = true;
    opts.checkpoint = scratch_checkpoint();
    opts.callback = observe;
    opts.user = &seen;
    assert_ok(husk_fit(model, data, &opts));
    assert_true(seen.last.best_epoch == 1 && seen.last.history_count == 4);
    assert_true(seen.history[3].validation.loss > seen.history[0].validation.loss);
    assert_same_weights(model, best, 0);
    husk_graph *saved = husk_load(husk_graph_device(model), scratch_checkpoint(), NULL);
    assert_same_weights(saved, best, 0);

    husk_evaluation *result = husk_evaluate(saved, contrary, &(husk_evaluate_opts){.batch = BATCH});
    assert_non_null(result);
    assert_near(seen.history[0].validation.loss, result->loss, 1e-6);
    assert_near(seen.history[0].validation.accuracy, result->accuracy, 0);
    husk_evaluation_free(result);
    husk_graph_free(saved);
    husk_graph_free(model);
    husk_graph_free(best);
    husk_dataset_free(data);
    husk_dataset_free(contrary);
}

static void patience_can_watch_the_accuracy(void **state) {
    husk_dataset *data = toy_dataset(0, COUNT);
    husk_graph *model = new_toy(state, TOY_RICH);
    observer seen = {0};
    assert_ok(husk_fit(model, data,
                       &(husk_fit_opts){.epochs = 30,
                                        .batch = BATCH,
                                        .optimizer = husk_adamw(0.05),
                                        .validation = data,
                                        .monitor = HUSK_MONITOR_ACCURACY,
                                        .patience = 4,
                                        .callback = observe,
                                        .user = &seen}));
    int best = seen.last.best_epoch;
    assert_true(best > 1 && seen.last.history_count == best + 4);
    for (int i = 0; i < seen.last.history_count; i++) {
        double lead = seen.history[best - 1].validation.accuracy - seen.history[i].validation.accuracy;
        assert_true(i < best - 1 ? lead > 0 : lead >= 0);
    }
    husk_graph_free(model);
    husk_dataset_free(data);
}

static void a_callback_can_end_the_run(void **state) {
    husk_dataset *data = toy_dataset(0, COUNT);
    husk_graph *model = new_toy(state, TOY_RICH);
    observer seen = {.finish_at_step = 8};
    assert_ok(
        husk_fit(model, data,
                 &(husk_fit_opts){
                     .epochs = 5, .batch = BATCH, .callback = observe, .user = &seen, .progress_steps = 1}));
    assert_true(seen.last.event == HUSK_FIT_END && seen.last.step == 8 && seen.last.epoch == 2);
    assert_int_equal(seen.last.train.samples, 2 * BATCH);
    husk_graph_free(model);
    husk_dataset_free(data);
}

static husk_tensor *absolute_error(husk_tensor *output, husk_tensor *target, void *calls) {
    ++*(int *)calls;
    return husk_l1_loss(output, target, NULL);
}

static void float_targets_and_other_losses_are_fitted(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "line", .units = 1}), "y");
    const float samples[] = {-1, 0, 1, 2}, targets[] = {-1, 1, 3, 5};
    husk_dataset_source source = {.count = 4,
                                  .shape = HUSK_SHAPE(1),
                                  .samples = samples,
                                  .target_shape = HUSK_SHAPE(1),
                                  .targets = targets};
    husk_dataset *line = husk_dataset_new(&source, NULL);
    assert_ok(husk_fit(*state, line, &(husk_fit_opts){.epochs = 80, .optimizer = husk_sgd(0.3, 0)}));
    assert_reads(husk_find(*state, "line.weight"), 1e-3, 2);
    assert_reads(husk_find(*state, "line.bias"), 1e-3, 1);

    /* Without targets the samples are their own, so the line misses by |x + 1|. */
    int calls = 0;
    husk_dataset *bare = husk_dataset_new(
        &(husk_dataset_source){.count = 4, .shape = HUSK_SHAPE(1), .samples = samples}, NULL);
    husk_evaluation *result =
        husk_evaluate(*state, bare, &(husk_evaluate_opts){.loss = absolute_error, .loss_user = &calls});
    assert_true(result && calls == 1 && isnan(result->accuracy) && !result->confusion);
    assert_near(result->loss, 1.5, 1e-3);
    husk_evaluation_free(result);
    assert_fails(husk_fit(*state, line, &(husk_fit_opts){.monitor = HUSK_MONITOR_ACCURACY}),
                 HUSK_ERR_ARGUMENT, "no accuracy");
    assert_fails(husk_fit(*state, line, &(husk_fit_opts){.flip = true}), HUSK_ERR_SHAPE, "only pictures");
    husk_dataset_free(bare);
    husk_dataset_free(line);
}

static void what_does_not_fit_is_named(void **state) {
    husk_dataset *data = toy_dataset(0, COUNT);
    husk_graph *model = new_toy(state, TOY_SMOOTH), *graph = *state;
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.epochs = -1}), HUSK_ERR_ARGUMENT, "epochs");
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.resume = true}), HUSK_ERR_ARGUMENT,
                 "needs a `checkpoint`");
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.freeze = "head"}), HUSK_ERR_ARGUMENT,
                 "'head' matches no");
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.checkpoint = "/no/such/folder/x.husk"}), HUSK_ERR_IO,
                 "/no/such/folder");
    assert_ok(husk_graph_status(model));
    assert_fails(husk_fit(graph, data, NULL), HUSK_ERR_ARGUMENT, "no output");

    husk_tensor *last = husk_input(graph, "other", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2, 4, 2));
    husk_tensor *flat = husk_input(graph, "flat", HUSK_F32, HUSK_SHAPE(HUSK_ANY, TOY_PIXELS));
    husk_name(husk_dense(flat, &(husk_dense_opts){.units = 2}), "narrow");
    husk_name(husk_add(husk_flatten(last), flat), "both");
    husk_input(graph, "fixed", HUSK_F32, HUSK_SHAPE(BATCH, TOY_PIXELS));
    assert_fails(husk_fit(graph, data, &(husk_fit_opts){.output = "narrow"}), HUSK_ERR_SHAPE,
                 "has 3 classes");
    assert_fails(husk_fit(graph, data, &(husk_fit_opts){.output = "other"}), HUSK_ERR_SHAPE, "are [1, 4, 4]");
    assert_fails(husk_fit(graph, data, &(husk_fit_opts){.output = "both"}), HUSK_ERR_ARGUMENT, "needs 2");
    assert_fails(husk_fit(graph, data, &(husk_fit_opts){.output = "fixed"}), HUSK_ERR_SHAPE, "HUSK_ANY");
    assert_int_not_equal(husk_fit(model, NULL, NULL), HUSK_OK);
    assert_null(husk_evaluate(NULL, data, NULL));
    husk_graph_free(model);
    husk_dataset_free(data);
}

/* Under the sanitizers this also shows that no failure leaks. */
static void running_out_of_memory_anywhere_is_reported(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_dataset *data = toy_dataset(0, 4);
    husk_fit_opts opts = {.batch = 2,
                          .accumulate = 2,
                          .clip_norm = 1,
                          .freeze = "norm",
                          .validation = data,
                          .keep_best = true,
                          .resident_bytes = 1,
                          .checkpoint = scratch_checkpoint(),
                          .resume = true};
    int failures = 0;
    for (bool reached = true; reached; failures++) {
        husk_graph *model = toy_model(device, TOY_RICH, 1);
        int64_t doomed = hk_allocation_count() + failures;
        remove(opts.checkpoint);
        hk_fail_allocation(doomed);
        husk_status status = husk_fit(model, data, &opts);
        if (status == HUSK_OK) status = husk_fit(model, data, &opts);
        reached = hk_allocation_count() > doomed;
        hk_fail_allocation(-1);
        if (status != HUSK_ERR_MEMORY && status != HUSK_OK)
            fail_msg("allocation %d: %s", failures, husk_last_error());
        husk_graph_free(model);
    }
    assert_true(failures > 100);
    husk_dataset_free(data);
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(an_epoch_is_the_steps_of_a_trainer),
        device_test(it_learns_and_the_seed_decides_the_bits),
        reference_test(evaluation_counts_every_sample),
        device_test(early_stopping_returns_to_the_best_epoch),
        reference_test(patience_can_watch_the_accuracy),
        device_test(a_callback_can_end_the_run),
        reference_test(float_targets_and_other_losses_are_fitted),
        reference_test(what_does_not_fit_is_named),
        reference_test(running_out_of_memory_anywhere_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
