/* What husk_fit costs beyond its steps, and how it scales, on random data.
 *   fit epoch NETWORK [STEPS]   an epoch (shuffle, batches, AdamW, metrics) against as many bare AdamW steps
 *   fit scale                   epochs of 60,000 and 600,000 pictures, on the device and streamed
 *   fit memory                  the peak resident memory of the process over 100,000 steps */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "core/base/clock.h"
#include "tool/cases/compare.h"

#define CLASSES 10
#define EPOCHS 6 /* the first builds the kernels */

static void require(bool ok) {
    if (ok) return;
    fprintf(stderr, "fit: %s\n", husk_last_error());
    exit(EXIT_FAILURE);
}

static husk_dataset *noise(int64_t count, husk_shape sample) {
    size_t bytes = count * husk_shape_count(sample);
    uint8_t *pixels = malloc(bytes);
    int32_t *labels = malloc(count * sizeof *labels);
    require(pixels && labels);
    for (size_t i = 0; i < bytes; i++) pixels[i] = (uint8_t)((uint32_t)i * 2654435761u >> 24);
    seeded_values(labels, HUSK_I32, count, 1, 0, CLASSES);
    husk_dataset *data = husk_dataset_new(&(husk_dataset_source){.count = count,
                                                                 .shape = sample,
                                                                 .dtype = HUSK_U8,
                                                                 .class_count = CLASSES,
                                                                 .samples = pixels,
                                                                 .labels = labels},
                                          NULL);
    require(data);
    free(pixels);
    free(labels);
    return data;
}

/* A built-in network, or for NULL one dense layer. */
static husk_graph *new_model(husk_device *device, const char *network, husk_shape sample) {
    husk_graph *model = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(model, "image", HUSK_F32,
                                HUSK_SHAPE(HUSK_ANY, sample.dims[0], sample.dims[1], sample.dims[2]));
    x = network ? husk_network(x, network, CLASSES)
                : husk_dense(husk_flatten(x), &(husk_dense_opts){.units = CLASSES});
    require(husk_output(x, "logits"));
    return model;
}

static bool keep_fastest(const husk_progress *progress, void *fastest) {
    for (int i = 1; i < progress->history_count; i++)
        *(double *)fastest = fmin(*(double *)fastest, progress->history[i].seconds);
    return true;
}

static double fastest_epoch(husk_graph *model, husk_dataset *data, husk_fit_opts opts) {
    double seconds = INFINITY;
    opts.callback = keep_fastest;
    opts.user = &seconds;
    require(husk_fit(model, data, &opts) == HUSK_OK);
    return seconds;
}

static double fastest_steps(husk_graph *model, husk_shape sample, int64_t batch, int64_t steps) {
    int64_t count = batch * husk_shape_count(sample);
    void *values = malloc(count * sizeof(float));
    require(values);
    husk_tensor *labels = husk_input(model, "label", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    husk_trainer *trainer =
        husk_trainer_new(husk_cross_entropy(husk_find(model, "logits"), labels, NULL), NULL);
    seeded_values(values, HUSK_F32, count, 1, 0, 1);
    require(trainer && husk_write(husk_find(model, "image"), values, count * sizeof(float)) == HUSK_OK);
    seeded_values(values, HUSK_I32, batch, 2, 0, CLASSES);
    require(husk_write(labels, values, batch * sizeof(int32_t)) == HUSK_OK);
    free(values);

    double seconds = INFINITY;
    for (int run = 0; run < EPOCHS; run++) {
        double start = hk_seconds();
        for (int64_t i = 0; i < steps; i++) require(husk_trainer_step(trainer) == HUSK_OK);
        require(husk_graph_wait(model) == HUSK_OK);
        if (run > 0) seconds = fmin(seconds, hk_seconds() - start);
    }
    husk_trainer_free(trainer);
    return seconds;
}

static void measure_epoch(husk_device *device, const char *network, int64_t steps) {
    husk_network_info info;
    require(husk_network_describe(network, &info) == HUSK_OK);
    husk_shape sample = husk_shape_of(3, info.input.dims + 1);
    if (steps <= 0) steps = 60000 / info.batch;
    husk_dataset *data = noise(steps * info.batch, sample);
    husk_graph *fitted = new_model(device, network, sample), *stepped = new_model(device, network, sample);
    double epoch = fastest_epoch(fitted, data, (husk_fit_opts){.epochs = EPOCHS, .batch = (int)info.batch});
    double bare = fastest_steps(stepped, sample, info.batch, steps);
    printf("%s: %.4f ms a step in an epoch, %.4f ms alone: %+.1f%%\n", network, 1e3 * epoch / (double)steps,
           1e3 * bare / (double)steps, 100 * (epoch / bare - 1));
    husk_graph_free(fitted);
    husk_graph_free(stepped);
    husk_dataset_free(data);
}

static void measure_scale(husk_device *device) {
    husk_shape sample = HUSK_SHAPE(1, 28, 28);
    for (int64_t count = 60000; count <= 600000; count *= 10) {
        husk_dataset *data = noise(count, sample);
        husk_graph *model = new_model(device, NULL, sample);
        double resident =
            fastest_epoch(model, data, (husk_fit_opts){.epochs = 2, .resident_bytes = UINT64_MAX});
        double streamed = fastest_epoch(model, data, (husk_fit_opts){.epochs = 2, .resident_bytes = 8 << 20});
        printf("%7d pictures: %.3f s on the device, %.3f s streamed\n", (int)count, resident, streamed);
        husk_graph_free(model);
        husk_dataset_free(data);
    }
}

static bool print_memory(const husk_progress *progress, void *device) {
    struct rusage usage;
    if (progress->event != HUSK_FIT_PROGRESS || getrusage(RUSAGE_SELF, &usage) != 0) return true;
    printf("step %6d: ru_maxrss %ld, %llu bytes on the device\n", (int)progress->step, usage.ru_maxrss,
           (unsigned long long)husk_device_peak_bytes(device));
    return true;
}

static void measure_memory(husk_device *device) {
    husk_shape sample = HUSK_SHAPE(1, 4, 4);
    husk_dataset *data = noise(40000, sample);
    husk_graph *model = new_model(device, NULL, sample);
    husk_fit_opts opts = {
        .epochs = 10, .batch = 4, .callback = print_memory, .user = device, .progress_steps = 10000};
    require(husk_fit(model, data, &opts) == HUSK_OK);
    husk_graph_free(model);
    husk_dataset_free(data);
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    bool epoch = strcmp(what, "epoch") == 0 && argc > 2, scale = strcmp(what, "scale") == 0;
    if (!epoch && !scale && strcmp(what, "memory") != 0) {
        fputs("usage: fit epoch NETWORK [STEPS] | fit scale | fit memory\n", stderr);
        return 2;
    }
    setenv("HUSK_STRICT", "1", 0);
    husk_device *device = husk_device_open(NULL);
    require(device);
    printf("%s\n", husk_device_name(device));
    if (epoch)
        measure_epoch(device, argv[2], argc > 3 ? strtol(argv[3], NULL, 10) : 0);
    else if (scale)
        measure_scale(device);
    else
        measure_memory(device);
    husk_device_free(device);
    return EXIT_SUCCESS;
}
