/* Each layer's gradient norm and weight histogram, in the log and in the report. */
#include "test/support/reference_graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "husk/husk.h"
#include "train/report/page.h"

static double norm_of_gradients(husk_tensor *loss, const char *weight, const char *bias) {
    double squares = 0;
    for (int i = 0; i < 2; i++) {
        int64_t count;
        float *gradient = read_all(
            husk_grad(loss, husk_find(husk_tensor_graph(loss), i ? bias : weight), HUSK_MODE_TRAIN), &count);
        for (int64_t k = 0; k < count; k++) squares += (double)gradient[k] * gradient[k];
        free(gradient);
    }
    return sqrt(squares);
}

static void norms_are_those_of_the_last_update(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(64, 2, 6, 6), 1);
    x = husk_tanh(husk_conv2d(x, &(husk_conv2d_opts){.name = "<conv>", .filters = 4, .kernel = {3, 3}}));
    husk_tensor *y = husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "head.fc", .units = 1});
    husk_tensor *loss = husk_mean(husk_square(y), HUSK_ALL_AXES);
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        float want[] = {(float)norm_of_gradients(loss, "<conv>.weight", "<conv>.bias"),
                        (float)norm_of_gradients(loss, "head.fc.weight", "head.fc.bias")};
        husk_trainer *trainer = husk_trainer_new(
            loss, &(husk_trainer_opts){.accumulate = accumulate, .clip_norm = (accumulate - 1) * 1e-3});
        husk_logger *log = husk_logger_open(NULL);
        for (int step = 0; step < accumulate; step++) {
            assert_fails(husk_log_layers(log, trainer), HUSK_ERR_ARGUMENT, "right after an update");
            assert_ok(husk_trainer_step(trainer));
        }
        assert_ok(husk_log_layers(log, trainer));
        assert_true(log->layers.count == 2 && log->layers.point_count == 1);
        const hk_logged_layer *layers = log->layers.layers;
        assert_close(((float[]){layers[0].norms[0], layers[1].norms[0]}), want, 2, 1e-3);
        assert_true(layers[0].parameters == 76 && layers[0].weights.count == 72);
        assert_string_equal(layers[1].name, "head.fc");

        hk_text page = {0};
        hk_html_layers(&page, &log->layers);
        assert_non_null(strstr(hk_text_chars(&page), "<tr><td>&lt;conv&gt;<td>76<td>"));
        hk_text_free(&page);
        free(read_all(y, NULL));
        assert_fails(husk_log_layers(log, trainer), HUSK_ERR_ARGUMENT, "before the graph runs again");
        assert_ok(husk_logger_close(log));
        husk_trainer_free(trainer);
    }
}

static void histograms_count_every_weight_in_bounded_memory(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SHAPE(5), HUSK_ZEROS);
    assert_ok(husk_write(w, (float[]){-1, 2, 0.55f, 0.56f, 2}, 5 * sizeof(float)));
    husk_trainer *trainer =
        husk_trainer_new(husk_sum(w, HUSK_ALL_AXES), &(husk_trainer_opts){.optimizer = husk_sgd(1e-12, 0)});
    husk_logger *log = husk_logger_open(NULL);
    for (int step = 0; step < 3 * HK_LAYER_POINTS; step++) {
        assert_ok(husk_trainer_step(trainer));
        assert_ok(husk_log_layers(log, trainer));
    }
    const hk_logged_layer *layer = log->layers.layers;
    const hk_histogram *got = &layer->weights;
    assert_true(got->least == -1 && got->most == 2 && got->bins[0] == 1 && got->bins[15] == 2 &&
                got->bins[29] == 2);
    assert_true(log->layers.steps[0] == 1 &&
                log->layers.steps[log->layers.point_count - 1] == 3 * HK_LAYER_POINTS);
    for (int i = 0; i < log->layers.point_count; i++) assert_true(layer->norms[i] == sqrtf(5));
    assert_ok(husk_logger_close(log));
    husk_trainer_free(trainer);
}

static void a_fit_logs_its_last_step(void **state) {
    const float samples[] = {0, 1, 2, 3, 4}, targets[] = {1, 3, 5, 7, 9};
    husk_dataset *data = husk_dataset_new(&(husk_dataset_source){.count = 5,
                                                                 .shape = HUSK_SHAPE(1),
                                                                 .samples = samples,
                                                                 .targets = targets,
                                                                 .target_shape = HUSK_SHAPE(1)},
                                          NULL);
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 1}), "y");
    husk_logger *log = husk_logger_open(NULL);
    assert_ok(husk_fit(*state, data,
                       &(husk_fit_opts){.epochs = 3,
                                        .batch = 2,
                                        .accumulate = 2,
                                        .progress_steps = 1,
                                        .validation = data,
                                        .callback = husk_log_progress,
                                        .user = log}));
    assert_int_equal(log->layers.count, 1);
    assert_true(log->layers.steps[0] == 2 && log->layers.steps[log->layers.point_count - 1] == 9);
    assert_ok(husk_logger_close(log));
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(norms_are_those_of_the_last_update),
        device_test(norms_are_those_of_the_last_update),
        reference_test(histograms_count_every_weight_in_bounded_memory),
        reference_test(a_fit_logs_its_last_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
