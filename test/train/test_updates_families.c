/* What an update does beyond one plain optimizer: Muon, groups, averages and loss scaling. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/support/training.h"
#include "train/trainer.h"

/* --- A loss whose gradients are inputs ---------------------------------------------------------------- */

#define MOST_ELEMENTS 40

/* Filters, a tall matrix, one that fits into the filters' batch, and a vector. */
static const struct {
    const char *name, *gradient;
    husk_shape shape;
} weights[] = {{"filters", "g0", {4, {5, 2, 2, 2}}},
               {"tall", "g1", {2, {9, 3}}},
               {"small", "g2", {2, {2, 3}}},
               {"bias", "g3", {1, {5}}}};
enum { FILTERS, TALL, SMALL, BIAS, WEIGHTS };

static husk_tensor *linear_loss(husk_graph *graph) {
    husk_tensor *loss = husk_full(graph, HUSK_F32, HUSK_SCALAR, 0);
    for (int i = 0; i < WEIGHTS; i++) {
        husk_tensor *weight =
            husk_parameter(graph, weights[i].name, weights[i].shape, husk_init_of(HUSK_INIT_NORMAL, 0, 1));
        husk_tensor *gradient = husk_input(graph, weights[i].gradient, HUSK_F32, weights[i].shape);
        loss = husk_add(loss, husk_sum(husk_mul(weight, gradient), HUSK_ALL_AXES));
    }
    return loss;
}

static void gradient_at(int step, int weight, float values[MOST_ELEMENTS]) {
    seeded_floats(values, MOST_ELEMENTS, 1 + (uint64_t)(step * WEIGHTS + weight), -1, 1);
}

static void write_gradients(husk_graph *graph, int step) {
    for (int i = 0; i < WEIGHTS; i++) {
        float values[MOST_ELEMENTS];
        gradient_at(step, i, values);
        assert_ok(husk_write(husk_find(graph, weights[i].gradient), values,
                             husk_bytes_of(HUSK_F32, weights[i].shape)));
    }
}

static husk_graph *trained(husk_device *device, husk_trainer_opts opts, int steps) {
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.precision = HUSK_PRECISION_FP32});
    husk_trainer *trainer = husk_trainer_new(linear_loss(graph), &opts);
    assert_non_null(trainer);
    for (int step = 0; step < steps; step++) {
        write_gradients(graph, step);
        assert_ok(husk_trainer_step(trainer));
    }
    if (opts.ema > 0) assert_ok(husk_trainer_use_ema(trainer, true));
    assert_ok(husk_graph_wait(graph));
    husk_trainer_free(trainer);
    return graph;
}

/* --- Muon --------------------------------------------------------------------------------------------- */

static double norm_of(const double *x, int count) {
    double squares = 0;
    for (int i = 0; i < count; i++) squares += x[i] * x[i];
    return sqrt(squares);
}

/* y becomes x x^T y. */
static void multiply_by_gram(const double *x, double *y, int rows, int columns) {
    double result[MOST_ELEMENTS] = {0};
    for (int i = 0; i < rows * columns; i++)
        for (int k = 0; k < rows * columns; k++)
            result[i] +=
                x[i / columns * columns + k % columns] * x[k] * y[k / columns * columns + i % columns];
    memcpy(y, result, sizeof result);
}

static void orthogonalize(double x[MOST_ELEMENTS], int rows, int columns, int steps) {
    double norm = norm_of(x, rows * columns), cubic[MOST_ELEMENTS], quintic[MOST_ELEMENTS];
    for (int i = 0; i < rows * columns; i++) x[i] /= norm;
    while (steps-- > 0) {
        multiply_by_gram(x, memcpy(cubic, x, sizeof cubic), rows, columns);
        multiply_by_gram(x, memcpy(quintic, cubic, sizeof cubic), rows, columns);
        for (int i = 0; i < rows * columns; i++)
            x[i] = 3.4445 * x[i] - 4.775 * cubic[i] + 2.0315 * quintic[i];
    }
}

static void assert_follows_muon(husk_graph *got, husk_graph *start, int weight, husk_optimizer how,
                                int steps) {
    int64_t count;
    float *values = read_all(husk_find(start, weights[weight].name), &count), g[MOST_ELEMENTS];
    int rows = (int)weights[weight].shape.dims[0], columns = (int)count / rows;
    double w[MOST_ELEMENTS] = {0}, momentum[MOST_ELEMENTS] = {0}, direction[MOST_ELEMENTS] = {0};
    for (int i = 0; i < count; i++) w[i] = values[i];
    for (int step = 0; step < steps; step++) {
        gradient_at(step, weight, g);
        for (int i = 0; i < count; i++) {
            momentum[i] = how.momentum * momentum[i] + g[i];
            direction[i] = how.nesterov ? g[i] + how.momentum * momentum[i] : momentum[i];
        }
        orthogonalize(direction, rows, columns, how.newton_schulz_steps ? how.newton_schulz_steps : 5);
        double factor = how.fixed_norm ? sqrt(rows) / norm_of(w, (int)count) : 1;
        double size = how.fixed_norm ? 1 : 0.2 * sqrt(fmax(rows, columns));
        for (int i = 0; i < count; i++)
            w[i] = w[i] * factor * (1 - how.rate * how.weight_decay) - how.rate * size * direction[i];
    }
    for (int i = 0; i < count; i++) g[i] = (float)w[i];
    assert_ok(husk_read(husk_find(got, weights[weight].name), values, (size_t)count * sizeof *values));
    assert_close(values, g, count, 1e-4);
    free(values);
}

static void muon_follows_its_formula(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_optimizer plain = husk_muon(0.1), fixed = husk_muon(0.2), adamw = husk_adamw(0.1);
    plain.weight_decay = 0.5;
    fixed.fixed_norm = true;
    fixed.nesterov = false;
    fixed.newton_schulz_steps = 3;
    adamw.weight_decay = 0;
    husk_graph *start = trained(device, (husk_trainer_opts){0}, 0);
    husk_graph *vectors = trained(device, (husk_trainer_opts){.optimizer = adamw}, 3);
    husk_group group = {.pattern = "tall", .optimizer = &fixed};
    /* With clipping that never bites, the update is a request of its own. */
    for (int clips = 0; clips < 2; clips++) {
        husk_trainer_opts opts = {.optimizer = plain,
                                  .groups = &group,
                                  .group_count = 1,
                                  .clip_norm = clips * 1e9,
                                  .loss_scale = clips * 8};
        husk_graph *got = trained(device, opts, 3);
        for (int i = 0; i < BIAS; i++) assert_follows_muon(got, start, i, i == TALL ? fixed : plain, 3);
        assert_agree(husk_find(got, "bias"), husk_find(vectors, "bias"), 1e-5);
        husk_graph_free(got);
    }
    husk_graph_free(vectors);
    husk_graph_free(start);
}

/* --- Groups and averages ------------------------------------------------------------------------------ */

static void a_group_trains_as_a_trainer_of_its_own_would(void **state) {
    husk_device *device = husk_graph_device(*state);
    husk_optimizer sgd = husk_sgd(0.3, 0.8), rmsprop = husk_rmsprop(0.02), faster = husk_sgd(0.7, 0.8);
    husk_schedule linear = {.kind = HUSK_SCHEDULE_LINEAR, .updates = 4},
                  cosine = {.kind = HUSK_SCHEDULE_COSINE, .updates = 4};
    const husk_group groups[] = {{.pattern = "tall", .optimizer = &sgd},
                                 {.pattern = "small",
                                  .optimizer = &rmsprop,
                                  .schedule = &(husk_schedule){.kind = HUSK_SCHEDULE_COSINE}},
                                 {.pattern = "bias", .optimizer = &sgd, .rate = 0.7}};
    const husk_trainer_opts alone[] = {{.schedule = linear},
                                       {.optimizer = sgd, .schedule = linear},
                                       {.optimizer = rmsprop, .schedule = cosine},
                                       {.optimizer = faster, .schedule = linear}};
    husk_graph *got =
        trained(device, (husk_trainer_opts){.schedule = linear, .groups = groups, .group_count = 3}, 4);
    for (int i = 0; i < WEIGHTS; i++) {
        husk_graph *want = trained(device, alone[i], 4);
        assert_agree(husk_find(got, weights[i].name), husk_find(want, weights[i].name), 1e-6);
        husk_graph_free(want);
    }
    husk_graph_free(got);
}

static void the_average_follows_weights_and_statistics(void **state) {
    const char *names[] = {"fc.bias", "norm.running_var"};
    const double decay = 0.2;
    husk_graph *model = toy_model(husk_graph_device(*state), TOY_RICH, 1);
    husk_trainer *trainer =
        husk_trainer_new(toy_loss(model), &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0), .ema = decay});
    float *want[] = {read_all(husk_find(model, names[0]), NULL), read_all(husk_find(model, names[1]), NULL)};
    int64_t count;
    for (int step = 0; step < 4; step++) {
        write_toy_batch(model, 8 * step, 8);
        assert_ok(husk_trainer_step(trainer));
        double share = 1 - fmin(decay, (1.0 + step) / (10 + step));
        for (int n = 0; n < 2; n++) {
            float *now = read_all(husk_find(model, names[n]), &count);
            for (int i = 0; i < count; i++) want[n][i] += (float)share * (now[i] - want[n][i]);
            free(now);
        }
        assert_ok(husk_trainer_use_ema(trainer, step % 2));
    }
    /* A step that fails leaves the average alone. */
    assert_ok(husk_write(husk_find(model, "label"), (int32_t[8]){TOY_CLASSES}, sizeof(int32_t[8])));
    assert_ok(husk_trainer_step(trainer));
    assert_fails(husk_graph_wait(model), HUSK_ERR_FAULT, "label");

    assert_ok(husk_trainer_save(trainer, scratch_checkpoint()));
    husk_graph *saved = husk_load(husk_graph_device(model), scratch_checkpoint(), NULL);
    assert_true(weights_differ(saved, model, "fc.bias"));
    assert_ok(husk_trainer_use_ema(trainer, true));
    assert_same_weights(saved, model, 0);
    for (int n = 0; n < 2; n++) {
        float *got = read_all(husk_find(model, names[n]), &count);
        assert_close(got, want[n], count, 1e-6);
        free(got);
        free(want[n]);
    }
    husk_trainer_free(trainer);
    husk_graph_free(saved);
    husk_graph_free(model);
}

/* --- Loss scaling ------------------------------------------------------------------------------------- */

/* The gradient, `slope` for each weight, passes through half precision. */
static husk_trainer *half_trainer(husk_graph *graph, float slope, husk_trainer_opts opts) {
    husk_tensor *weight = husk_parameter(graph, "weight", HUSK_SHAPE(3), HUSK_ZEROS);
    husk_tensor *narrowed = husk_cast(husk_cast(weight, HUSK_F16), HUSK_F32);
    husk_tensor *slopes = husk_input(graph, "slope", HUSK_F32, HUSK_SCALAR);
    assert_ok(husk_write(slopes, &slope, sizeof slope));
    husk_trainer *trainer = husk_trainer_new(husk_sum(husk_mul(narrowed, slopes), HUSK_ALL_AXES), &opts);
    assert_non_null(trainer);
    return trainer;
}

static void assert_scale(husk_trainer *trainer, double scale, int64_t skipped) {
    double got_scale = 0;
    int64_t got_skipped = 0;
    assert_ok(husk_trainer_loss_scale(trainer, &got_scale, &got_skipped));
    assert_true(got_scale == scale);
    assert_int_equal(got_skipped, skipped);
}

static void a_loss_scale_keeps_small_gradients(void **state) {
    husk_trainer *trainer = half_trainer(
        *state, 0x1p-30f, (husk_trainer_opts){.optimizer = husk_sgd(0x1p30, 0), .loss_scale = 65536});
    assert_ok(husk_trainer_step(trainer));
    double norm = 0;
    assert_ok(hk_trainer_gradient_norm(trainer, 0, &norm));
    assert_true(fabs(norm / (0x1p-30 * sqrt(3)) - 1) < 1e-6);
    assert_reads(husk_find(*state, "weight"), 0, -1, -1, -1);

    assert_ok(hk_variable_write(trainer->loss_scale.state, (float[]){65536, 65536, 1998, 0}));
    for (int step = 0; step < 3; step++) {
        assert_ok(husk_trainer_step(trainer));
        assert_scale(trainer, step == 0 ? 65536 : 2 * 65536, 0);
    }
    assert_reads(husk_find(*state, "weight"), 0, -4, -4, -4);
    husk_trainer_free(trainer);
}

static void an_overflow_skips_the_update_and_halves_the_scale(void **state) {
    const husk_trainer_opts ways[] = {{.ema = 0.5}, {.clip_norm = 100}, {.accumulate = 2}};
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        husk_graph *graph = husk_graph_new(husk_graph_device(*state), NULL);
        husk_trainer_opts opts = ways[way];
        opts.optimizer = husk_sgd(0.25, 0.5);
        opts.loss_scale = 65536;
        husk_trainer *trainer = half_trainer(graph, 4, opts);
        int steps = opts.accumulate ? opts.accumulate : 1;
        for (int step = 0; step < 3 * steps; step++) assert_ok(husk_trainer_step(trainer));
        assert_scale(trainer, 8192, 3);
        assert_reads(husk_find(graph, "weight"), 0, 0, 0, 0);

        assert_ok(husk_trainer_save(trainer, scratch_checkpoint()));
        for (int turn = 0; turn < 2; turn++) {
            for (int step = 0; step < 2 * steps; step++) assert_ok(husk_trainer_step(trainer));
            assert_scale(trainer, 8192, 3);
            assert_reads(husk_find(graph, "weight"), 0, -2.5, -2.5, -2.5);
            assert_ok(hk_variable_write(trainer->loss_scale.state, (float[]){1, 1, 0, 0}));
            assert_ok(husk_trainer_load(trainer, scratch_checkpoint()));
        }
        assert_int_equal(husk_trainer_steps(trainer), 3 * steps);
        husk_trainer_free(trainer);
        husk_graph_free(graph);
    }
}

static void an_overflow_at_every_scale_is_an_error(void **state) {
    husk_trainer *trainer = half_trainer(*state, 1e30f, (husk_trainer_opts){.loss_scale = 0x1p-12});
    for (int step = 0; step < 2; step++) assert_ok(husk_trainer_step(trainer));
    assert_scale(trainer, 0x1p-14, 2);
    for (int step = 0; step < 2; step++) assert_ok(husk_trainer_step(trainer));
    assert_fails(husk_graph_wait(*state), HUSK_ERR_FAULT, "in step 3 even at the lowest loss scale");
    assert_int_equal(husk_trainer_steps(trainer), 3);
    assert_reads(husk_find(*state, "weight"), 0, 0, 0, 0);
    husk_trainer_free(trainer);
}

static husk_tensor *loss_through_halves(husk_tensor *logits, husk_tensor *labels, void *user) {
    (void)user;
    return husk_cross_entropy(husk_cast(husk_cast(logits, HUSK_F16), HUSK_F32), labels, NULL);
}

static void a_run_that_skips_every_update_fails(void **state) {
    husk_graph *model = toy_model(husk_graph_device(*state), TOY_SMOOTH, 1);
    husk_dataset *data = toy_dataset(0, 16);
    husk_fit_opts opts = {.batch = 8, .epochs = 2, .loss = loss_through_halves, .loss_scale = 0x1p30};
    assert_fails(husk_fit(model, data, &opts), HUSK_ERR_FAULT, "all 4 updates were skipped");
    const char *notices = collect_notices();
    opts.epochs = 10;
    assert_ok(husk_fit(model, data, &opts));
    assert_non_null(strstr(notices, "of 20 updates were skipped"));
    husk_dataset_free(data);
    husk_graph_free(model);
}

/* --- Options ------------------------------------------------------------------------------------------ */

static void assert_no_trainer(husk_tensor *loss, husk_trainer_opts opts, const char *text) {
    assert_null(husk_trainer_new(loss, &opts));
    if (!strstr(husk_last_error(), text)) fail_msg("no '%s' in: %s", text, husk_last_error());
}

static void bad_options_are_refused(void **state) {
    husk_tensor *loss = linear_loss(*state);
    husk_optimizer fixed = husk_muon(0.1), sgd = husk_sgd(0.1, 0);
    fixed.fixed_norm = sgd.fixed_norm = true;
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer = fixed}, "give 'bias' a group");
    assert_no_trainer(loss, (husk_trainer_opts){.optimizer = sgd}, "are for Muon");
    assert_no_trainer(loss, (husk_trainer_opts){.ema = 1}, "decay of the average");
    assert_no_trainer(loss, (husk_trainer_opts){.loss_scale = -1}, "loss scale must be");
    husk_group group = {.pattern = "tall", .schedule = &(husk_schedule){.kind = HUSK_SCHEDULE_LINEAR}};
    assert_no_trainer(loss, (husk_trainer_opts){.groups = &group, .group_count = 1},
                      "group 'tall': the schedule needs its length");
    husk_trainer *trainer = husk_trainer_new(loss, NULL);
    assert_fails(husk_trainer_use_ema(trainer, true), HUSK_ERR_ARGUMENT, "keeps no average");
    assert_scale(trainer, 1, 0);
    husk_trainer_free(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(muon_follows_its_formula),
        reference_test(muon_follows_its_formula),
        device_test(a_group_trains_as_a_trainer_of_its_own_would),
        device_test(the_average_follows_weights_and_statistics),
        reference_test(the_average_follows_weights_and_statistics),
        device_test(a_loss_scale_keeps_small_gradients),
        reference_test(a_loss_scale_keeps_small_gradients),
        device_test(an_overflow_skips_the_update_and_halves_the_scale),
        reference_test(an_overflow_skips_the_update_and_halves_the_scale),
        device_test(an_overflow_at_every_scale_is_an_error),
        reference_test(an_overflow_at_every_scale_is_an_error),
        reference_test(a_run_that_skips_every_update_fails),
        reference_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
