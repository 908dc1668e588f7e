/* Forecasts the next value of a series from the values before it, with an LSTM. The rows of the CSV file must
 * be in the order of time. The last fifth is kept for the test, so the model never learns from the future.
 * Usage: forecast FILE.csv COLUMN [STEPS] */
#include <husk/husk.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define WINDOW 24
#define BATCH 64

/* [n, WINDOW + 1]: the values from each of `starts` on. */
static husk_tensor *windows(husk_tensor *series, husk_tensor *starts) {
    husk_tensor *offsets = husk_arange(husk_tensor_graph(series), HUSK_I64, 0, WINDOW + 1, 1);
    return husk_gather_rows(series, husk_add(husk_unsqueeze(starts, HUSK_AXES(1)), offsets));
}

/* The error of each forecast. The model sees values as distances from the newest, in units of `scale`, so it
 * also works where a trend has carried the series beyond all that it was trained on. */
static husk_tensor *errors(husk_tensor *values, husk_tensor *scale) {
    husk_tensor *relative = husk_div(husk_sub(values, husk_slice(values, 1, WINDOW - 1, WINDOW, 1)), scale);
    husk_tensor *past = husk_unsqueeze(husk_slice(relative, 1, 0, WINDOW, 1), HUSK_AXES(2));
    husk_tensor *state =
        husk_lstm(past, &(husk_recurrent_opts){.name = "lstm", .units = 32, .summarize = true});
    husk_tensor *forecast = husk_dense(state, &(husk_dense_opts){.name = "fc", .units = 1});
    return husk_sub(forecast, husk_slice(relative, 1, WINDOW, HUSK_END, 1));
}

static husk_tensor *mean_magnitude(husk_tensor *x) {
    return husk_mean(husk_abs(x), HUSK_ALL_AXES);
}

/* How much the series moves from one of the rows [first, end) to the next. */
static husk_tensor *mean_change(husk_tensor *series, int64_t first, int64_t end) {
    return mean_magnitude(
        husk_sub(husk_slice(series, 0, first + 1, end, 1), husk_slice(series, 0, first, end - 1, 1)));
}

static bool train_and_test(husk_graph *g, const float *values, int64_t count, int64_t steps) {
    int64_t split = count - count / 5;
    husk_tensor *series =
        husk_constant(g, HUSK_F32, HUSK_SHAPE(count), values, (size_t)count * sizeof *values);
    husk_tensor *scale = husk_maximum(mean_change(series, 0, split), husk_scalar(series, 1e-30));
    husk_tensor *batch = windows(series, husk_random_int(g, HUSK_SHAPE(BATCH), 0, split - WINDOW));
    husk_trainer *trainer = husk_trainer_new(mean_magnitude(errors(batch, scale)),
                                             &(husk_trainer_opts){.optimizer = husk_adam(3e-3)});
    bool ok = trainer != NULL;
    for (int64_t i = 0; ok && i < steps; i++) ok = husk_trainer_step(trainer) == HUSK_OK;

    /* Layers of the same names share the weights that were trained. */
    husk_tensor *later =
        windows(series, husk_arange(g, HUSK_I64, (double)(split - WINDOW), (double)(count - WINDOW), 1));
    float error = NAN, naive = NAN;
    ok = ok &&
         husk_read(husk_mul(mean_magnitude(errors(later, scale)), scale), &error, sizeof error) == HUSK_OK &&
         husk_read(mean_change(series, split - 1, count), &naive, sizeof naive) == HUSK_OK;
    if (ok)
        printf("mean absolute error on the last %lld rows: %.4g; repeating the value before: %.4g\n",
               (long long)(count - split), error, naive);
    husk_trainer_free(trainer);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: forecast FILE.csv COLUMN [STEPS]\n");
        return EXIT_FAILURE;
    }
    husk_dataset *table = husk_dataset_open(
        argv[1], &(husk_dataset_opts){.label_column = argv[2], .regression = true, .val_split = -1});
    int64_t count = husk_dataset_count(table);
    bool is_long_enough = count >= (int64_t)2 * WINDOW;
    float *values = is_long_enough ? malloc((size_t)count * sizeof *values) : NULL;
    bool ok = values && husk_dataset_read(table, 0, count, NULL, values) == HUSK_OK;
    husk_device *device = ok ? husk_device_open(NULL) : NULL;
    husk_graph *g = ok ? husk_graph_new(device, &(husk_graph_opts){.seed = 1}) : NULL;
    ok = g && train_and_test(g, values, count, argc > 3 ? strtol(argv[3], NULL, 10) : 1000);
    if (!ok)
        fprintf(stderr, "forecast: %s\n",
                table && !is_long_enough ? "the series is too short" : husk_last_error());

    husk_graph_free(g);
    husk_device_free(device);
    husk_dataset_free(table);
    free(values);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
