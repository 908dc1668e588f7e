#include "test/support/training.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int new_reference_graph(void **state) {
    husk_device *device = open_reference_device();
    *state = husk_graph_new(device, NULL);
    husk_device_free(device);
    return *state ? 0 : -1;
}

int32_t toy_sample(int64_t index, uint8_t pixels[TOY_PIXELS]) {
    uint64_t state = (uint64_t)index + 1;
    int32_t label = (int32_t)(seeded_fraction(&state) * TOY_CLASSES);
    for (int i = 0; i < TOY_PIXELS; i++)
        pixels[i] = (uint8_t)(seeded_fraction(&state) * 150 + (i / TOY_SIDE == label ? 100 : 1));
    return label;
}

husk_dataset *toy_dataset(int64_t first, int64_t count) {
    uint8_t *pixels = test_calloc(count, sizeof(uint8_t[TOY_PIXELS]));
    int32_t *labels = test_calloc(count, sizeof *labels);
    for (int64_t i = 0; i < count; i++) labels[i] = toy_sample(first + i, pixels + i * TOY_PIXELS);
    husk_dataset *dataset =
        husk_dataset_new(&(husk_dataset_source){.count = count,
                                                .shape = HUSK_SHAPE(1, TOY_SIDE, TOY_SIDE),
                                                .dtype = HUSK_U8,
                                                .class_count = TOY_CLASSES,
                                                .samples = pixels,
                                                .labels = labels},
                         NULL);
    test_free(pixels);
    test_free(labels);
    assert_non_null(dataset);
    return dataset;
}

husk_graph *toy_model(husk_device *device, toy_kind kind, uint64_t seed) {
    husk_graph *model =
        husk_graph_new(device, &(husk_graph_opts){.seed = seed, .precision = HUSK_PRECISION_FP32});
    husk_tensor *x = husk_input(model, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, TOY_SIDE, TOY_SIDE));
    x = husk_dense(husk_flatten(x),
                   &(husk_dense_opts){.name = "hidden", .units = 8, .no_bias = kind == TOY_RICH});
    if (kind == TOY_RICH) x = husk_dropout(husk_batch_norm(x, &(husk_norm_opts){.name = "norm"}), 0.25);
    husk_output(husk_dense(husk_tanh(x), &(husk_dense_opts){.name = "fc", .units = TOY_CLASSES}), "logits");
    assert_ok(husk_graph_status(model));
    return model;
}

husk_tensor *toy_loss(husk_graph *model) {
    husk_tensor *labels = husk_input(model, "label", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    return husk_cross_entropy(husk_find(model, "logits"), labels, NULL);
}

void write_toy_batch(husk_graph *model, int64_t first, int64_t count) {
    float *images = test_calloc(count + 1, sizeof(float[TOY_PIXELS]));
    int32_t *labels = test_calloc(count + 1, sizeof *labels);
    for (int64_t i = 0; i < count; i++) {
        uint8_t pixels[TOY_PIXELS];
        labels[i] = toy_sample(first + i, pixels);
        for (int p = 0; p < TOY_PIXELS; p++) images[i * TOY_PIXELS + p] = (float)pixels[p] * (1.0f / 255);
    }
    assert_ok(husk_write(husk_find(model, "image"), images, count * sizeof(float[TOY_PIXELS])));
    assert_ok(husk_write(husk_find(model, "label"), labels, count * sizeof *labels));
    test_free(images);
    test_free(labels);
}

void assert_same_weights(husk_graph *got, husk_graph *want, double tolerance) {
    assert_true(husk_graph_count(want, HUSK_PARAMETERS) > 0);
    for (husk_role role = HUSK_PARAMETERS; role <= HUSK_VARIABLES; role++)
        for (int i = 0; i < husk_graph_count(want, role); i++)
            assert_agree(husk_find(got, husk_graph_tensor_name(want, role, i)),
                         husk_graph_tensor(want, role, i), tolerance);
}

bool weights_differ(husk_graph *a, husk_graph *b, const char *name) {
    int64_t count = 0;
    float *first = read_all(husk_find(a, name), &count), *second = read_all(husk_find(b, name), NULL);
    bool differ = largest_difference(first, second, HUSK_F32, count).error > 0;
    free(first);
    free(second);
    return differ;
}

static char folder[256], checkpoint[300];

const char *scratch_checkpoint(void) {
    if (*folder) return checkpoint;
    assert_true(make_scratch_folder(folder, sizeof folder));
    snprintf(checkpoint, sizeof checkpoint, "%s/run.husk", folder);
    return checkpoint;
}

int remove_scratch_folder(void **state) {
    (void)state;
    if (!*folder) return 0;
    remove(checkpoint);
    return rmdir(folder);
}

static void append_notice(const char *message, void *text) {
    size_t length = strlen(text);
    snprintf((char *)text + length, 4096 - length, "%s\n", message);
}

const char *collect_notices(void) {
    static char text[4096];
    text[0] = '\0';
    husk_set_notice_handler(append_notice, text);
    return text;
}
