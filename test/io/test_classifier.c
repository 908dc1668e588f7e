/* Classifying pixels in memory. */
#include "core/base/memory.h"
#include "husk/husk.h"
#include "test/support/data_files.h"

#include <math.h>
#include <string.h>

static const char *const colours[] = {"red", "green", "blue"};

/* A model whose scores are the means of its input's channels. */
static husk_graph *colour_model(husk_device *device, husk_dtype dtype, husk_shape shape, bool softmax) {
    husk_graph *model = husk_graph_new(device, NULL);
    husk_tensor *x = husk_cast(husk_input(model, "image", dtype, shape), HUSK_F32);
    x = husk_mean(x, shape.dims[1] == 3 ? HUSK_AXES(2, 3) : HUSK_AXES(1, 2));
    husk_output(softmax ? husk_softmax(x, 1) : x, "scores");
    assert_ok(husk_set_class_names(model, 3, colours));
    return model;
}

static void assert_scores(const husk_classification *result, double red, double green, double blue) {
    assert_ok(status_of(result));
    double total = exp(red) + exp(green) + exp(blue);
    float want[] = {(float)(exp(red) / total), (float)(exp(green) / total), (float)(exp(blue) / total)};
    assert_int_equal(result->class_count, 3);
    assert_close(result->probabilities, want, 3, 1e-5);
    for (int i = 1; i < 3; i++) assert_true(want[result->ranking[i - 1]] >= want[result->ranking[i]]);
    assert_int_equal(result->label, result->ranking[0]);
    assert_string_equal(result->name, colours[result->label]);
    assert_close(&result->probability, &want[result->label], 1, 1e-5);
}

static void a_loaded_model_preprocesses_and_then_allocates_nothing(void **state) {
    (void)state;
    husk_device *device = open_test_device();
    husk_graph *model = colour_model(device, HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 6, 6), false);
    assert_ok(husk_set_preprocess(
        model, &(husk_preprocess){.fit = HUSK_IMAGE_CROP, .mean = {0.2f}, .std = {0, 0.5f}}));
    assert_ok(husk_save(model, "model.husk", NULL));
    husk_graph_free(model);
    husk_classifier *classifier =
        husk_classifier_load("model.husk", &(husk_classifier_opts){.device = device});
    husk_device_free(device);
    assert_scores(husk_classify(classifier, &(husk_image){"\xff\x33\0", 1, 1, 0, HUSK_PIXELS_RGB}), 0.8, 0.4,
                  0);

    /* The crop leaves out the white margins. */
    static uint8_t frame[300][700][4];
    memset(frame, 255, sizeof frame);
    for (int i = 0; i < 300 * 400; i++) memcpy(frame[i / 400][120 + i % 400], "\x66\x33\x33\x07", 4);
    int64_t before = hk_allocation_count();
    assert_scores(
        husk_classify(classifier, &(husk_image){frame, 640, 300, sizeof frame[0], HUSK_PIXELS_BGRA}), 0, 0.4,
        0.4);
    assert_scores(
        husk_classify(classifier, &(husk_image){frame, 640, 300, sizeof frame[0], HUSK_PIXELS_RGBA}), 0.2,
        0.4, 0.2);
    assert_scores(husk_classify(classifier, &(husk_image){"\0\x33\xff", 1, 1, 0, HUSK_PIXELS_BGR}), 0.8, 0.4,
                  0);
    assert_scores(husk_classify(classifier, &(husk_image){"\x33\x33", 1, 2, 0, HUSK_PIXELS_GREY}), 0, 0.4,
                  0.2);
    assert_int_equal(hk_allocation_count(), before);
    assert_fails(status_of(husk_classify(classifier, &(husk_image){0})), HUSK_ERR_ARGUMENT,
                 "pixels are NULL");
    husk_classifier_free(classifier);
}

static void models_of_other_makers_work_too(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *models[] = {colour_model(device, HUSK_F32, HUSK_SHAPE(4, 3, 2, 2), true),
                            colour_model(device, HUSK_F32, HUSK_SHAPE(1, 5, 6, 3), false),
                            colour_model(device, HUSK_U8, HUSK_SHAPE(HUSK_ANY, 5, 5, 3), false)};
    for (int i = 0; i < HK_COUNT(models); i++) {
        assert_ok(husk_set_preprocess(models[i], &(husk_preprocess){.scale = 1}));
        husk_classifier *classifier = husk_classifier_new(models[i], NULL);
        husk_graph_free(models[i]);
        assert_scores(husk_classify(classifier, &(husk_image){"\2\1\3", 1, 1, 0, HUSK_PIXELS_RGB}), 2, 1, 3);
        husk_classifier_free(classifier);
    }
    husk_device_free(device);
}

static void an_onnx_softmax_is_not_applied_twice(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *model = colour_model(device, HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 2, 2), true);
    assert_ok(husk_save(model, "model.onnx", NULL));
    husk_graph_free(model);
    husk_classifier *classifier =
        husk_classifier_load("model.onnx", &(husk_classifier_opts){.device = device});
    const husk_classification *result =
        husk_classify(classifier, &(husk_image){"\xff\0\0", 1, 1, 0, HUSK_PIXELS_RGB});
    assert_ok(status_of(result));
    assert_close(&result->probability, &(float){expf(1) / (expf(1) + 2)}, 1, 1e-5);
    husk_classifier_free(classifier);
    husk_device_free(device);
}

static void other_models_are_refused(void **state) {
    husk_graph *model = *state;
    assert_fails(status_of(husk_classifier_new(model, NULL)), HUSK_ERR_ARGUMENT, "one input, not 0");
    husk_tensor *x = husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, HUSK_UNKNOWN, HUSK_UNKNOWN));
    assert_fails(status_of(husk_classifier_new(model, NULL)), HUSK_ERR_SHAPE, "does not tell the size");
    assert_ok(husk_set_preprocess(model, &(husk_preprocess){.channels = 1, .height = 2, .width = 2}));
    assert_fails(status_of(husk_classifier_new(model, NULL)), HUSK_ERR_SHAPE, "do not fit the model's input");
    assert_ok(husk_set_preprocess(model, &(husk_preprocess){.height = 2, .width = 2}));
    husk_output(x, "same");
    assert_fails(status_of(husk_classifier_new(model, NULL)), HUSK_ERR_SHAPE, "score for each");
    assert_fails(status_of(husk_classifier_load("none.husk", NULL)), HUSK_ERR_IO, "none.husk");
}

static void a_lone_sigmoid_is_the_probability_of_the_second_class(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    husk_output(husk_sigmoid(husk_flatten(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 1, 1)))),
                "y");
    husk_classifier *classifier = husk_classifier_new(model, NULL);
    const husk_classification *result =
        husk_classify(classifier, &(husk_image){(uint8_t[]){255}, 1, 1, 0, HUSK_PIXELS_GREY});
    assert_ok(status_of(result));
    assert_int_equal(result->label, 1);
    assert_close(result->probabilities, ((float[]){0.26894142f, 0.73105858f}), 2, 1e-6);
    husk_classifier_free(classifier);
    husk_graph_free(model);
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_sigmoid_is_the_probability_of_the_second_class),
        scratch_test(a_loaded_model_preprocesses_and_then_allocates_nothing),
        cmocka_unit_test(models_of_other_makers_work_too),
        scratch_test(an_onnx_softmax_is_not_applied_twice),
        cmocka_unit_test_setup_teardown(other_models_are_refused, new_test_graph, free_test_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
