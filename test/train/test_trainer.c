/* Trainers that a program steps itself. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "test/support/training.h"
#include "train/pattern.h"

#define WIDTH 5
static const float start[WIDTH] = {1, -2, 0.5f, 3, -0.25f};

/* A quarter of the sum of w^4 over a parameter, whose gradient is w^3. */
static husk_tensor *quartic(husk_graph *graph, const char *name) {
    husk_tensor *w = husk_parameter(graph, name, HUSK_SHAPE(WIDTH), HUSK_ZEROS);
    assert_ok(husk_write(w, start, sizeof start));
    return husk_mul(husk_sum(husk_square(husk_square(w)), HUSK_ALL_AXES), husk_scalar(w, 0.25));
}

/* One weight under the formulas in PyTorch's manual. */
static float expected_weight(husk_optimizer o, double w, int steps) {
    double first = 0, second = 0;
    for (int t = 1; t <= steps; t++) {
        double g = w * w * w + (o.kind == HUSK_OPTIMIZER_ADAMW ? 0 : o.weight_decay * w);
        if (o.kind == HUSK_OPTIMIZER_SGD) {
            first = o.momentum * first + g;
            w -= o.rate * (o.nesterov ? g + o.momentum * first : first);
        } else if (o.kind == HUSK_OPTIMIZER_ADAGRAD) {
            second += g * g;
            w -= o.rate * g / (sqrt(second) + 1e-10);
        } else if (o.kind == HUSK_OPTIMIZER_RMSPROP) {
            second = 0.99 * second + 0.01 * g * g;
            first = o.momentum * first + g / (sqrt(second) + 1e-8);
            w -= o.rate * first;
        } else {
            if (o.kind == HUSK_OPTIMIZER_ADAMW) w *= 1 - o.rate * o.weight_decay;
            first = 0.9 * first + 0.1 * g;
            second = 0.999 * second + 0.001 * g * g;
            w -= o.rate * first / (1 - pow(0.9, t)) / (sqrt(second / (1 - pow(0.999, t))) + 1e-8);
        }
    }
    return (float)w;
}

static void assert_trained(husk_graph *graph, const char *name, husk_optimizer optimizer, int steps) {
    float got[WIDTH], want[WIDTH];
    for (int i = 0; i < WIDTH; i++) want[i] = expected_weight(optimizer, start[i], steps);
    assert_ok(husk_read(husk_find(graph, name), got, sizeof got));
    assert_close(got, want, WIDTH, 2e-6);
}

static void train(husk_tensor *loss, husk_trainer_opts opts, int steps) {
    husk_trainer *trainer = husk_trainer_new(loss, &opts);
    for (int i = 0; i < steps; i++) assert_ok(husk_trainer_step(trainer));
    assert_int_equal(husk_trainer_steps(trainer), steps);
    husk_trainer_free(trainer);
}

static void each_optimizer_follows_its_formula(void **state) {
    husk_optimizer all[] = {husk_sgd(0.01, 0),  husk_sgd(0.01, 0.9), husk_sgd(0.01, 0.9), husk_adagrad(0.1),
                            husk_rmsprop(0.01), husk_rmsprop(0.01),  husk_adam(0.05),     husk_adamw(0.05)};
    all[2].nesterov = true;
    all[5].momentum = 0.5;
    for (int i = 0; i < 2 * HK_COUNT(all); i++) {
        husk_optimizer optimizer = all[i / 2];
        optimizer.weight_decay = i % 2 ? 0.3 : 0;
        train(quartic(*state, "w"), (husk_trainer_opts){.optimizer = optimizer}, 6);
        assert_trained(*state, "w", optimizer, 6);
    }
    train(quartic(*state, "w"), (husk_trainer_opts){0}, 3);
    assert_trained(*state, "w", husk_adamw(3e-3), 3);
}

static void assert_factors(husk_schedule schedule, const double *pairs, int64_t count) {
    for (int64_t i = 0; i < count; i += 2) {
        float got = (float)husk_schedule_factor(schedule, (int64_t)pairs[i]), want = (float)pairs[i + 1];
        assert_close(&got, &want, 1, 1e-6);
    }
}

static void schedules_have_their_shapes(void **state) {
    (void)state;
    assert_factors((husk_schedule){0}, VALUES(0, 1, 1000, 1));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_STEP, .updates = 9}, VALUES(2, 1, 3, 0.1, 8, 0.01));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_EXPONENTIAL, .period = 2, .gamma = 0.25},
                   VALUES(0, 1, 1, 0.5, 4, 0.0625));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_COSINE, .updates = 20, .warmup = 0.2, .end = 0.5},
                   VALUES(0, 0.25, 3, 1, 4, 1, 12, 0.75, 20, 0.5, 99, 0.5));
    /* The rates of PyTorch's OneCycleLR(max_lr=1, total_steps=25). */
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_ONE_CYCLE, .updates = 25},
                   VALUES(0, 0.04, 3, 0.46214239, 6, 0.98605207, 7, 0.99798716, 15, 0.52243433, 24, 4e-6));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_ONE_CYCLE, .updates = 1}, VALUES(0, 1, 1, 4e-6));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_LINEAR, .updates = 10},
                   VALUES(0, 1, 1, 0.9, 9, 0.1, 10, 0, 99, 0));
    assert_factors((husk_schedule){.kind = HUSK_SCHEDULE_LINEAR, .updates = 10, .warmup = 0.2, .end = 0.2},
                   VALUES(0, 0.5, 2, 1, 6, 0.6, 10, 0.2));
    assert_true(isnan(husk_schedule_factor((husk_schedule){.kind = HUSK_SCHEDULE_COSINE}, 0)));
    assert_non_null(strstr(husk_last_error(), "needs its length"));
}

static void the_rate_follows_the_schedule_and_the_program(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SHAPE(WIDTH), HUSK_ZEROS);
    husk_trainer_opts opts = {.optimizer = husk_sgd(1, 0),
                              .schedule = {.kind = HUSK_SCHEDULE_STEP, .period = 1, .gamma = 0.5}};
    husk_trainer *trainer = husk_trainer_new(husk_sum(w, HUSK_ALL_AXES), &opts);
    assert_ok(husk_trainer_step(trainer));
    assert_ok(husk_trainer_step(trainer));
    assert_true(husk_trainer_rate(trainer) == 0.25);
    assert_ok(husk_trainer_set_rate(trainer, 8));
    assert_ok(husk_trainer_step(trainer));
    assert_reads(w, 0, -3.5, -3.5, -3.5, -3.5, -3.5);
    assert_fails(husk_trainer_set_rate(trainer, NAN), HUSK_ERR_ARGUMENT, "learning rate");
    husk_trainer_free(trainer);
}

static void patterns_match_names_and_layers(void **state) {
    (void)state;
    const struct {
        const char *pattern, *name;
        bool matches;
    } cases[] = {{"fc", "fc.weight", true},        {"fc", "fc1.weight", false},
                 {"fc?", "fc1.weight", true},      {"*.bias", "layer1.0.bn.bias", true},
                 {"*.bias", "fc.weight", false},   {"conv*, bn1", "bn1.bias", true},
                 {"*,!fc", "fc.bias", false},      {"!fc", "conv.bias", true},
                 {"!fc,fc.bias", "fc.bias", true}, {"l*r*1", "layer21.x", true},
                 {"weight", "fc.weight", false}};
    for (int i = 0; i < HK_COUNT(cases); i++)
        if (hk_pattern_matches(cases[i].pattern, cases[i].name) != cases[i].matches)
            fail_msg("'%s' on '%s'", cases[i].pattern, cases[i].name);
}

static void groups_and_subsets_choose_what_changes(void **state) {
    husk_graph *graph = *state;
    const char *names[] = {"plain.w", "fast.w", "bare.w", "frozen.w", "other.w"};
    husk_tensor *loss = husk_stop_gradient(quartic(graph, "stopped.w"));
    for (int i = 0; i < HK_COUNT(names); i++) loss = husk_add(loss, quartic(graph, names[i]));
    quartic(graph, "unused.w");

    husk_optimizer plain = husk_adamw(0.01), fast = husk_adamw(0.05), bare = husk_adam(0.01);
    fast.weight_decay = 0.5;
    husk_group groups[] = {{.pattern = "fast", .rate = 0.05, .weight_decay = 0.5},
                           {.pattern = "bare,fast", .no_decay = true}};
    train(loss,
          (husk_trainer_opts){
              .optimizer = plain, .only = "!other", .freeze = "frozen", .groups = groups, .group_count = 2},
          4);
    assert_trained(graph, "plain.w", plain, 4);
    assert_trained(graph, "fast.w", fast, 4);
    assert_trained(graph, "bare.w", bare, 4);
    const char *untouched[] = {"frozen.w", "other.w", "stopped.w", "unused.w"};
    for (int i = 0; i < HK_COUNT(untouched); i++) assert_trained(graph, untouched[i], plain, 0);
}

static void clipping_bounds_the_joint_norm(void **state) {
    husk_tensor *a = husk_parameter(*state, "a", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *b = husk_parameter(*state, "b", HUSK_SHAPE(1), HUSK_ZEROS);
    husk_tensor *loss = husk_add(husk_mul(a, husk_scalar(a, 3)), husk_mul(b, husk_scalar(b, 4)));
    train(loss, (husk_trainer_opts){.optimizer = husk_sgd(1, 0), .clip_norm = 1}, 2);
    assert_reads(a, 1e-6, -1.2);
    assert_reads(b, 1e-6, -1.6);
    train(loss, (husk_trainer_opts){.optimizer = husk_sgd(1, 0), .clip_norm = 6}, 1);
    assert_reads(a, 1e-6, -4.2);
}

static void accumulated_steps_equal_one_large_batch(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_graph *whole = toy_model(device, TOY_SMOOTH, 1), *parts = toy_model(device, TOY_SMOOTH, 1);
    husk_trainer *plain =
        husk_trainer_new(toy_loss(whole), &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0.9)});
    husk_trainer *summing = husk_trainer_new(
        toy_loss(parts), &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0.9), .accumulate = 3});
    const int64_t sizes[] = {3, 8, 0, 8, 0, 3, 3, 8};
    for (int64_t i = 0, first = 0; i < HK_COUNT(sizes); first += sizes[i++]) {
        write_toy_batch(parts, first, sizes[i]);
        assert_ok(husk_trainer_step(summing));
    }
    assert_ok(husk_trainer_flush(summing));
    assert_ok(husk_trainer_flush(summing));
    for (int first = 0; first < 33; first += 11) {
        write_toy_batch(whole, first, 11);
        assert_ok(husk_trainer_step(plain));
    }
    assert_same_weights(parts, whole, 1e-5);
    /* Trainers keep their graphs alive. */
    husk_graph_free(whole);
    husk_graph_free(parts);
    husk_trainer_free(plain);
    husk_trainer_free(summing);
}

static void a_frozen_batch_norm_keeps_its_statistics(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_graph *first = toy_model(device, TOY_RICH, 1), *model = toy_model(device, TOY_RICH, 1);
    husk_tensor *loss = toy_loss(model);
    write_toy_batch(model, 0, 8);
    train(loss, (husk_trainer_opts){.freeze = "norm"}, 2);
    assert_true(weights_differ(model, first, "hidden.weight"));
    assert_false(weights_differ(model, first, "norm.weight") ||
                 weights_differ(model, first, "norm.running_mean"));

    train(loss, (husk_trainer_opts){.only = "!norm"}, 2);
    assert_false(weights_differ(model, first, "norm.weight"));
    assert_true(weights_differ(model, first, "norm.running_mean"));
    husk_graph_free(first);
    husk_graph_free(model);
}

static int count_right(const float *logits, int64_t first, int count) {
    int right = 0;
    for (int i = 0; i < count; i++, logits += TOY_CLASSES) {
        uint8_t pixels[TOY_PIXELS];
        int best = 0;
        for (int c = 1; c < TOY_CLASSES; c++) best = logits[c] > logits[best] ? c : best;
        right += best == toy_sample(first + i, pixels);
    }
    return right;
}

static void steps_keep_their_loss_outputs_and_metrics(void **state) {
    husk_graph *model = toy_model(husk_graph_device(*state), TOY_SMOOTH, 2);
    husk_tensor *loss = toy_loss(model), *logits = husk_find(model, "logits");
    husk_trainer *trainer = husk_trainer_new(loss, &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0),
                                                                        .scores = logits,
                                                                        .labels = husk_find(model, "label"),
                                                                        .keep = &logits,
                                                                        .keep_count = 1});
    float kept_loss, before_loss, kept[8 * TOY_CLASSES], before[8 * TOY_CLASSES], sums[2] = {0};
    assert_fails(husk_trainer_loss(trainer, &kept_loss), HUSK_ERR_ARGUMENT, "not taken a step");
    assert_fails(husk_trainer_step(trainer), HUSK_ERR_ARGUMENT, "has not been written");
    for (int first = 0, count = 8; first < 11; first += count, count = 3) {
        size_t bytes = sizeof(float[TOY_CLASSES]) * count;
        write_toy_batch(model, first, count);
        assert_ok(husk_read(loss, &before_loss, sizeof before_loss));
        assert_ok(husk_read(logits, before, bytes));
        assert_ok(husk_trainer_step(trainer));
        assert_ok(husk_trainer_loss(trainer, &kept_loss));
        assert_ok(husk_trainer_read(trainer, logits, kept, bytes));
        assert_close(&kept_loss, &before_loss, 1, 1e-6);
        assert_close(kept, before, count * TOY_CLASSES, 1e-5);
        sums[0] += kept_loss * (float)count / 11;
        sums[1] += (float)count_right(kept, first, count) / 11;
    }
    assert_fails(husk_trainer_read(trainer, logits, kept, sizeof kept), HUSK_ERR_SHAPE, "[3, 3]");
    assert_fails(husk_trainer_read(trainer, husk_find(model, "label"), kept, 4), HUSK_ERR_ARGUMENT, "keep");

    husk_metrics metrics;
    assert_ok(husk_trainer_metrics(trainer, &metrics));
    assert_int_equal(metrics.samples, 11);
    assert_close(((float[]){(float)metrics.loss, (float)metrics.accuracy}), sums, 2, 1e-6);
    assert_ok(husk_trainer_reset_metrics(trainer));
    assert_ok(husk_trainer_metrics(trainer, &metrics));
    assert_true(metrics.samples == 0 && isnan(metrics.loss));
    husk_trainer_free(trainer);
    husk_graph_free(model);
}

/* With a penalty on the weights. Class 0 weighs nothing, so some steps of one sample have no weight at all.
 */
static husk_trainer *class_weighted_trainer(husk_graph *model, int accumulate) {
    husk_tensor *labels = husk_input(model, "label", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    husk_cross_entropy_opts opts = {.class_weights = (float[]){0, 1, 9}, .class_weight_count = TOY_CLASSES};
    husk_tensor *penalty = husk_mean(husk_square(husk_find(model, "fc.weight")), HUSK_ALL_AXES);
    return husk_trainer_new(husk_add(husk_cross_entropy(husk_find(model, "logits"), labels, &opts), penalty),
                            &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0), .accumulate = accumulate});
}

static void class_weights_give_one_result_however_a_batch_is_cut(void **state) {
    enum { ROWS = 12 };
    husk_graph *whole = toy_model(husk_graph_device(*state), TOY_SMOOTH, 1);
    husk_trainer *plain = class_weighted_trainer(whole, 1);
    float want = 0;
    write_toy_batch(whole, 0, ROWS);
    assert_ok(husk_trainer_step(plain));
    assert_ok(husk_trainer_loss(plain, &want));
    for (int rows = 1; rows <= 4; rows += 3) {
        husk_graph *parts = toy_model(husk_graph_device(*state), TOY_SMOOTH, 1);
        husk_trainer *summing = class_weighted_trainer(parts, ROWS / rows);
        for (int first = 0; first < ROWS; first += rows) {
            write_toy_batch(parts, first, rows);
            if (first == 8) { /* a checkpoint between two updates holds the weight so far */
                assert_ok(husk_trainer_save(summing, scratch_checkpoint()));
                assert_ok(husk_trainer_step(summing));
                assert_ok(husk_trainer_load(summing, scratch_checkpoint()));
            }
            assert_ok(husk_trainer_step(summing));
        }
        assert_same_weights(parts, whole, 1e-5);
        husk_metrics metrics;
        assert_ok(husk_trainer_metrics(summing, &metrics));
        assert_close(&(float){(float)metrics.loss}, &want, 1, 1e-6);
        husk_trainer_free(summing);
        husk_graph_free(parts);
    }
    husk_trainer_free(plain);
    husk_graph_free(whole);
}

static husk_trainer *accumulating_trainer(husk_graph *model, husk_optimizer optimizer) {
    return husk_trainer_new(toy_loss(model),
                            &(husk_trainer_opts){.optimizer = optimizer,
                                                 .accumulate = 2,
                                                 .schedule = {.kind = HUSK_SCHEDULE_COSINE, .updates = 4}});
}

static void take_steps(husk_trainer *trainer, husk_graph *model, int64_t end) {
    while (husk_trainer_steps(trainer) < end) {
        write_toy_batch(model, 8 * husk_trainer_steps(trainer), 8);
        assert_ok(husk_trainer_step(trainer));
    }
}

static void a_saved_trainer_goes_on_exactly(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_graph *models[] = {toy_model(device, TOY_RICH, 1), toy_model(device, TOY_RICH, 2),
                            toy_model(device, TOY_RICH, 1)};
    husk_trainer *trainers[] = {accumulating_trainer(models[0], husk_adamw(0.05)),
                                accumulating_trainer(models[1], husk_adamw(0.05)),
                                accumulating_trainer(models[2], husk_sgd(0.05, 0))};
    take_steps(trainers[0], models[0], 3);
    assert_ok(husk_trainer_save(trainers[0], scratch_checkpoint()));
    take_steps(trainers[0], models[0], 8);

    const char *notices = collect_notices();
    assert_ok(husk_trainer_load(trainers[1], scratch_checkpoint()));
    assert_string_equal(notices, "");
    take_steps(trainers[1], models[1], 8);
    assert_same_weights(models[1], models[0], 0);
    assert_fails(husk_trainer_load(trainers[2], scratch_checkpoint()), HUSK_ERR_ARGUMENT,
                 "with AdamW and cannot go on with SGD");

    assert_ok(husk_write(husk_find(models[0], "fc.bias"), (float[]){0, INFINITY, 0}, sizeof(float[3])));
    assert_fails(husk_trainer_save(trainers[0], scratch_checkpoint()), HUSK_ERR_FAULT,
                 "'fc.bias' is not finite");
    assert_ok(husk_save(models[1], scratch_checkpoint(), NULL));
    assert_fails(husk_trainer_load(trainers[1], scratch_checkpoint()), HUSK_ERR_FORMAT,
                 "no training to resume");
    for (int i = 0; i < HK_COUNT(models); i++) {
        husk_trainer_free(trainers[i]);
        husk_graph_free(models[i]);
    }
}

static void assert_no_trainer(husk_tensor *loss, husk_trainer_opts opts, const char *text) {
    assert_null(husk_trainer_new(loss, &opts));
    if (!strstr(husk_last_error(), text)) fail_msg("'%s' lacks '%s'", husk_last_error(), text);
    assert_ok(husk_graph_status(husk_tensor_graph(loss)));
}

static void bad_options_are_named(void **state) {
    husk_tensor *loss = quartic(*state, "fc.weight"), *w = husk_find(*state, "fc.weight");
    husk_optimizer nesterov = husk_adam(0.1);
    nesterov.nesterov = true;
    assert_no_trainer(w, (husk_trainer_opts){0}, "one f32, not f32 [5]");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer = husk_sgd(-1, 0)}, "learning rate");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer = husk_sgd(1, 1)}, "momentum");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer.rate = 0.1}, "no kind");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer = nesterov}, "Nesterov");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer.reserved[1] = 1}, "does not know");
    assert_no_trainer(loss, (husk_trainer_opts){.schedule.kind = HUSK_SCHEDULE_ONE_CYCLE}, "length");
    assert_no_trainer(loss, (husk_trainer_opts){.freeze = "fc,cnov1"}, "'cnov1' matches no parameter");
    assert_no_trainer(loss, (husk_trainer_opts){.freeze = "*"}, "nothing to train");
    assert_no_trainer(loss, (husk_trainer_opts){.group_count = 1}, "groups");
    assert_no_trainer(loss, (husk_trainer_opts){.clip_norm = -1}, "clip");
    assert_no_trainer(loss, (husk_trainer_opts){.scores = w}, "both");
    assert_no_trainer(loss, (husk_trainer_opts){.scores = w, .labels = w}, "integer labels");
    assert_no_trainer(loss, (husk_trainer_opts){.collective = &(husk_collective){.rank = 2, .size = 2}},
                      "no rank 2");
    assert_null(husk_trainer_new(NULL, NULL));
    assert_int_not_equal(husk_trainer_step(NULL), HUSK_OK);
}

/* Past 2^24 an fp32 total would stop counting single samples. */
static void many_steps_allocate_nothing_and_count_exactly(void **state) {
    enum { STEPS = 3000, ROWS = 8191 };
    husk_tensor *loss =
        husk_add(quartic(*state, "w"),
                 husk_mean(husk_full(*state, HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1), 0), HUSK_ALL_AXES));
    assert_ok(husk_set_symbol(*state, HUSK_ANY, ROWS));
    husk_trainer *trainer = husk_trainer_new(loss, NULL);
    assert_ok(husk_trainer_step(trainer));
    int64_t allocations = hk_allocation_count();
    for (int i = 1; i < STEPS; i++) assert_ok(husk_trainer_step(trainer));
    assert_int_equal(hk_allocation_count(), allocations);
    husk_metrics metrics;
    assert_ok(husk_trainer_metrics(trainer, &metrics));
    assert_int_equal(metrics.samples, (int64_t)STEPS * ROWS);
    husk_trainer_free(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(each_optimizer_follows_its_formula),
        reference_test(schedules_have_their_shapes),
        reference_test(the_rate_follows_the_schedule_and_the_program),
        reference_test(patterns_match_names_and_layers),
        reference_test(groups_and_subsets_choose_what_changes),
        device_test(clipping_bounds_the_joint_norm),
        device_test(accumulated_steps_equal_one_large_batch),
        reference_test(a_frozen_batch_norm_keeps_its_statistics),
        device_test(steps_keep_their_loss_outputs_and_metrics),
        reference_test(class_weights_give_one_result_however_a_batch_is_cut),
        reference_test(a_saved_trainer_goes_on_exactly),
        reference_test(bad_options_are_named),
        device_test(many_steps_allocate_nothing_and_count_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
