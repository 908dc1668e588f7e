/* The tasks' metrics, and samples of several named arrays. */
#include "test/support/data_files.h"
#include "test/support/training.h"

#include <math.h>

/* A model whose output is its input, or a function of it. */
static husk_graph *passing_model(husk_graph *graph, int64_t width, husk_tensor *(*last)(husk_tensor *)) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, width));
    husk_output(last ? last(x) : husk_mul(x, husk_scalar(x, 1)), "y");
    return graph;
}

static void assert_metric(const husk_evaluation *result, const char *name, double want) {
    assert_close(&(float){(float)husk_evaluation_metric(result, name)}, &(float){(float)want}, 1, 1e-5);
}

static void regression_has_rmse_mae_and_r2(void **state) {
    const float predicted[] = {1, 2, 4, 9}, actual[] = {2, 2, 6, 6};
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){.count = 4, .shape = HUSK_SHAPE(1), .samples = predicted, .targets = actual},
        NULL);
    husk_graph *model = passing_model(*state, 1, NULL);
    husk_evaluation *result =
        husk_evaluate(model, data, &(husk_evaluate_opts){.batch = 3, .per_sample = true});
    assert_ok(status_of(result));
    assert_string_equal(husk_task_name(result->task), "regress");
    assert_metric(result, "loss", 14.0 / 4);
    assert_metric(result, "RMSE", sqrt(14.0 / 4));
    assert_metric(result, "mae", 6.0 / 4);
    assert_metric(result, "r2", 1 - 14.0 / 16);
    assert_true(isnan(husk_evaluation_metric(result, "accuracy")));
    assert_close(result->predicted, predicted, 4, 0);
    assert_close(result->actual, actual, 4, 0);
    husk_evaluation_free(result);
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.monitor_metric = "f1"}), HUSK_ERR_ARGUMENT,
                 "loss, rmse, mae, r2");
    husk_dataset_free(data);
}

static const float two_scores[][2] = {{2, 0}, {1, 0}, {0, 1}, {3, 1}, {0, 2}};
static const int32_t two_labels[] = {0, 0, 0, 1, 1};

static husk_dataset *scored_data(void) {
    return husk_dataset_new(
        &(husk_dataset_source){
            .count = 5, .shape = HUSK_SHAPE(2), .samples = two_scores, .labels = two_labels},
        NULL);
}

static husk_tensor *weighted_loss(husk_tensor *output, husk_tensor *target, void *user) {
    return husk_cross_entropy(output, target,
                              &(husk_cross_entropy_opts){.class_weights = user, .class_weight_count = 2});
}

static void classification_has_f1_and_a_loss_that_ignores_the_batch(void **state) {
    husk_dataset *data = scored_data();
    husk_graph *model = passing_model(*state, 2, NULL);
    float weights[] = {1, 5};
    double sum = 0;
    for (int i = 0; i < 5; i++)
        sum += weights[two_labels[i]] *
               log1p(exp((double)two_scores[i][!two_labels[i]] - two_scores[i][two_labels[i]]));
    for (int batch = 1; batch <= 5; batch += 2) {
        husk_evaluation *result = husk_evaluate(
            model, data, &(husk_evaluate_opts){.batch = batch, .loss = weighted_loss, .loss_user = weights});
        assert_ok(status_of(result));
        assert_metric(result, "loss", sum / 13);
        assert_metric(result, "accuracy", 0.6);
        assert_metric(result, "f1", (2.0 / 3 + 0.5) / 2);
        assert_true(result->no_better_than_guessing);
        husk_evaluation_free(result);
    }
    husk_dataset_free(data);
}

static void sigmoids_give_their_own_probabilities(void **state) {
    husk_dataset *data = scored_data();
    husk_evaluation *result = husk_evaluate(passing_model(*state, 2, husk_sigmoid), data,
                                            &(husk_evaluate_opts){.per_sample = true});
    assert_ok(status_of(result));
    const husk_prediction *got = &result->predictions[3];
    assert_close(((float[]){got->label_probability, got->predicted_probability}),
                 ((float[]){1 / (1 + expf(-1)), 1 / (1 + expf(-3))}), 2, 1e-6);
    husk_evaluation_free(result);
    husk_dataset_free(data);
}

/* Zero only where both inputs, the target and the array "twice" are of the same sample. */
static husk_tensor *mismatch(husk_tensor *output, husk_tensor *target, void *user) {
    (void)user;
    husk_tensor *twice = husk_cast(husk_find(husk_tensor_graph(output), "twice"), HUSK_F32);
    return husk_add(husk_mse_loss(output, target, NULL),
                    husk_mse_loss(twice, husk_add(target, target), NULL));
}

static bool expect_no_loss(const husk_progress *progress, void *user) {
    (void)user;
    if (progress->event == HUSK_FIT_EPOCH) assert_true(progress->train.loss == 0);
    return true;
}

static void named_arrays_stay_with_their_samples(void **state) {
    enum { COUNT = 40 };
    float first[COUNT], second[COUNT], sums[COUNT];
    int32_t twice[COUNT];
    for (int i = 0; i < COUNT; i++) {
        sums[i] = (first[i] = (float)i) + (second[i] = (float)(100 * i));
        twice[i] = 202 * i;
    }
    const husk_named_array arrays[] = {
        {.name = "twice", .dtype = HUSK_I32, .shape = HUSK_SHAPE(1), .values = twice},
        {.name = "b", .dtype = HUSK_F32, .shape = HUSK_SHAPE(1), .values = second}};
    husk_dataset_source source = {.count = COUNT,
                                  .shape = HUSK_SHAPE(1),
                                  .samples = first,
                                  .targets = sums,
                                  .arrays = arrays,
                                  .array_count = 2};
    husk_dataset *data = husk_dataset_new(&source, OPTS(.val_split = 0.25f));
    husk_graph *model = *state;
    husk_tensor *b = husk_input(model, "b", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1));
    husk_tensor *sum = husk_add(husk_input(model, "a", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1)), b);
    husk_output(husk_add(sum, husk_mul(husk_dense(b, &(husk_dense_opts){.units = 1}), husk_scalar(b, 0))),
                "sum");
    for (uint64_t room = 0; room <= 100; room += 100) {
        assert_ok(husk_fit(model, data,
                           &(husk_fit_opts){.epochs = 2,
                                            .batch = 4,
                                            .loss = mismatch,
                                            .resident_bytes = room,
                                            .callback = expect_no_loss}));
    }
    husk_dataset_free(data);
    source.array_count = 1;
    data = husk_dataset_new(&source, NULL);
    assert_fails(husk_fit(model, data, NULL), HUSK_ERR_ARGUMENT, "named array");
    husk_dataset_free(data);
}

static void options_without_effect_are_refused(void **state) {
    husk_graph *model = toy_model(husk_graph_device(*state), TOY_SMOOTH, 1);
    husk_dataset *data = toy_dataset(0, 6);
    const husk_group group = {.pattern = "fc", .rate = 0.1};
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.groups = &group}), HUSK_ERR_ARGUMENT, "group_count");
    assert_fails(husk_fit(model, data, &(husk_fit_opts){.class_weights = (float[]){1, 2, 3}}),
                 HUSK_ERR_ARGUMENT, "class_weight_count");
    husk_dataset_free(data);
    husk_graph_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(regression_has_rmse_mae_and_r2),
        reference_test(classification_has_f1_and_a_loss_that_ignores_the_batch),
        reference_test(sigmoids_give_their_own_probabilities),
        device_test(named_arrays_stay_with_their_samples),
        reference_test(options_without_effect_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
