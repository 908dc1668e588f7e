/* Sound, segmentation and detection, from a folder to the calls that use a saved model. The networks are
 * tiny. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "husk/husk.h"
#include "io/file.h"
#include "test/support/data_files.h"

#ifdef HUSK_HAVE_SOUND
#include <sndfile.h>
#endif

static const char *const model_files[] = {"model.husk", "model.gguf", "model.onnx"};

static husk_graph *new_graph(void) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_device_free(device);
    return graph;
}

/* Trains, evaluates, writes a report and saves. Returns the metric. */
static double learn(husk_graph *model, const husk_fit_opts *opts, const char *metric, const char *in_report) {
    husk_dataset *data = must_open("data", OPTS(.val_split = -1, .model = model));
    assert_ok(husk_fit(model, data, opts));
    husk_evaluation *result =
        husk_evaluate(model, data, &(husk_evaluate_opts){.per_sample = true, .batch = 3});
    husk_evaluation *at_once = husk_evaluate(model, data, NULL);
    assert_true(result && at_once && fabs(result->loss - at_once->loss) < 1e-5 &&
                !result->no_better_than_guessing);
    assert_ok(husk_write_report("report.html",
                                &(husk_report_opts){.evaluation = result, .data = data, .model = model}));
    hk_bytes page;
    assert_ok(hk_file_map("report.html", &page));
    ((char *)page.data)[page.size - 1] = '\0';
    assert_contains((const char *)page.data, in_report);
    hk_bytes_free(&page);
    for (int i = 0; i < HK_COUNT(model_files); i++) assert_ok(husk_save(model, model_files[i], NULL));
    double value = husk_evaluation_metric(result, metric);
    husk_evaluation_free(result);
    husk_evaluation_free(at_once);
    husk_dataset_free(data);
    return value;
}

/* --- Sound ------------------------------------------------------------------------------------------- */

static void fill_tone(float *samples, int frames, int channels, double cycles_a_frame) {
    for (int i = 0; i < frames * channels; i++) {
        int frame = i / channels;
        samples[i] = (float)(0.5 * sin(2 * M_PI * cycles_a_frame * frame));
    }
}

static void put_tone(const char *path, int rate, int channels, double hertz) {
#ifdef HUSK_HAVE_SOUND
    float samples[2 * 1000];
    fill_tone(samples, rate / 4, channels, hertz / rate);
    put_text(path, "");
    SF_INFO info = {.samplerate = rate,
                    .channels = channels,
                    .format = (strstr(path, "flac") ? SF_FORMAT_FLAC : SF_FORMAT_WAV) | SF_FORMAT_PCM_16};
    SNDFILE *file = sf_open(path, SFM_WRITE, &info);
    assert_int_equal(sf_writef_float(file, samples, rate / 4), rate / 4);
    sf_close(file);
#else
    (void)path, (void)rate, (void)channels, (void)hertz;
    skip();
#endif
}

static void sounds_are_fitted(void **state) {
    (void)state;
    float got[250], want[250];
    assert_ok(
        husk_sound_fit(&(husk_sound){(int16_t[]){16384, 0, -8192, -8192}, 2, 1000, 2, true}, 1000, got, 4));
    assert_close(got, ((float[]){0, 0.25f, -0.25f, 0}), 4, 0);
    assert_ok(husk_sound_fit(
        &(husk_sound){.samples = (float[12]){0.01f, [7] = 1, 1}, .frames = 12, .rate = 1000}, 1000, got, 4));
    assert_close(got, ((float[]){0, 1, 1, 0}), 4, 0);
    assert_fails(
        husk_sound_fit(&(husk_sound){.samples = (float[]){NAN}, .frames = 1, .rate = 1000}, 1000, got, 4),
        HUSK_ERR_FORMAT, "not finite");

    put_tone("a.flac", 4000, 2, 50);
    husk_sound *sound = husk_sound_load("a.flac");
    assert_ok(husk_sound_fit(sound, 1000, got, 250));
    fill_tone(want, 250, 1, 0.05);
    assert_close(got + 100, want + 100, 50, 1e-3);
    husk_sound_free(sound);
    put_text("a.wav", "RIFF");
    assert_fails(status_of(husk_sound_load("a.wav")), HUSK_ERR_FORMAT, "a.wav: is not a sound file");
}

static void tones_are_told_apart_at_any_rate(void **state) {
    (void)state;
    put_tone("data/high/a.wav", 1000, 1, 350);
    put_tone("data/high/b.flac", 4000, 2, 330);
    put_tone("data/low/a.wav", 1000, 1, 100);
    put_tone("data/low/b.WAV", 1000, 2, 120);
    husk_graph *model = new_graph();
    husk_tensor *x = husk_log_mel(husk_input(model, "sound", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 250)),
                                  &(husk_log_mel_opts){.rate = 1000, .bands = 4});
    husk_output(husk_dense(husk_mean(x, HUSK_AXES(2)), &(husk_dense_opts){.units = 2}), "logits");
    assert_true(learn(model, &(husk_fit_opts){.epochs = 30, .optimizer = husk_adamw(0.1)}, "accuracy",
                      "Confusion matrix") == 1);

    float samples[1100];
    husk_sound heard = {.samples = samples, .frames = HK_COUNT(samples), .rate = 2200};
    for (int i = 0; i < HK_COUNT(model_files); i++) {
        husk_classifier *classifier =
            husk_classifier_load(model_files[i], &(husk_classifier_opts){.device = husk_graph_device(model)});
        for (int high = 0; high < 2; high++) {
            fill_tone(samples, HK_COUNT(samples), 1, (high ? 340.0 : 110.0) / heard.rate);
            const husk_classification *result = husk_classify_sound(classifier, &heard);
            assert_ok(status_of(result));
            assert_string_equal(result->name, high ? "high" : "low");
        }
        assert_fails(status_of(husk_classify(classifier, NULL)), HUSK_ERR_ARGUMENT, "takes sounds");
        husk_classifier_free(classifier);
    }
    husk_graph_free(model);
}

/* --- Pictures ---------------------------------------------------------------------------------------- */

enum { SIDE = 16 };

/* A white square of 8 on black. */
static void fill_square(uint8_t *pixels, int side, int left, int top) {
    memset(pixels, 0, (size_t)side * (size_t)side);
    for (int y = top; y < top + side / 2; y++) memset(pixels + y * side + left, UINT8_MAX, (size_t)side / 2);
}

static void put_squares(bool has_masks) {
    for (int i = 0; i < 4; i++) {
        uint8_t pixels[SIDE * SIDE];
        int left = i % 2 * 8, top = i / 2 * 8;
        fill_square(pixels, SIDE, left, top);
        char path[64], box[64];
        for (int kind = 0; kind <= has_masks; kind++) {
            snprintf(path, sizeof path, "data/%s/%d.png", kind ? "masks" : "images", i);
            put_png(path, (test_picture){.width = SIDE, .height = SIDE, .rows = pixels, .bits = 8});
        }
        snprintf(path, sizeof path, "data/labels/%d.txt", i);
        snprintf(box, sizeof box, "0 .%d .%d .5 .5", left ? 75 : 25, top ? 75 : 25);
        if (!has_masks) put_text(path, box);
    }
    if (!has_masks) put_text("data/classes.txt", "<square>");
}

/* The large picture takes several tiles. */
static void squares_are_outlined(void **state) {
    (void)state;
    enum { LARGE = 300 };
    put_squares(true);
    husk_graph *model = new_graph();
    husk_tensor *x =
        husk_input(model, "image", HUSK_F32,
                   HUSK_SHAPE(HUSK_ANY, 1, husk_symbol(model, "height"), husk_symbol(model, "width")));
    husk_output(husk_conv2d(x, &(husk_conv2d_opts){.filters = 2, .kernel = {1, 1}}), "logits");
    assert_true(learn(model, &(husk_fit_opts){.epochs = 30, .optimizer = husk_adamw(0.3), .flip = true},
                      "miou", "alt=\"mask\"") == 1);

    static uint8_t pixels[LARGE * LARGE];
    fill_square(pixels, LARGE, 130, 40);
    for (int i = 0; i < HK_COUNT(model_files); i++) {
        husk_segmenter *segmenter = husk_segmenter_load(
            model_files[i], &(husk_segmenter_opts){.device = husk_graph_device(model), .tile = 256});
        const husk_segmentation *result =
            husk_segment(segmenter, &(husk_image){pixels, LARGE, LARGE, 0, HUSK_PIXELS_GREY});
        assert_ok(husk_segmentation_save(result, "mask.png"));
        assert_int_equal(result->pixel_counts[1], LARGE * LARGE / 4);
        husk_image *mask = husk_image_load("mask.png");
        assert_memory_equal(mask->pixels, pixels, sizeof pixels);
        husk_image_free(mask);
        husk_segmenter_free(segmenter);
    }
    assert_fails(status_of(husk_detector_new(model, NULL)), HUSK_ERR_ARGUMENT, "trained to segment");
    husk_graph_free(model);
}

static void squares_are_found_in_their_own_pixels(void **state) {
    (void)state;
    put_squares(false);
    husk_graph *model = new_graph();
    husk_tensor *x =
        husk_avg_pool2d(husk_input(model, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, SIDE, SIDE)),
                        &(husk_pool2d_opts){.kernel = {8, 8}});
    husk_output(husk_detection_head(x, 1, SIDE, SIDE), "boxes");
    assert_true(learn(model,
                      &(husk_fit_opts){.epochs = 100, .optimizer = husk_adamw(0.1), .augment = "flip,vflip"},
                      "map50", "&lt;square&gt; ") == 1);

    uint8_t pixels[80 * 80];
    fill_square(pixels, 80, 40, 0);
    husk_image image = {pixels, 80, 80, 0, HUSK_PIXELS_GREY};
    for (int i = 0; i < HK_COUNT(model_files); i++) {
        husk_detector *detector =
            husk_detector_load(model_files[i], &(husk_detector_opts){.device = husk_graph_device(model)});
        const husk_detections *found = husk_detect(detector, &image);
        assert_ok(husk_detections_draw(found, &image, "drawn.png"));
        assert_int_equal(found->count, 1);
        const husk_box *box = found->boxes;
        assert_string_equal(box->name, "<square>");
        assert_true(fabsf(box->x - 40) < 4 && box->y < 4 && fabsf(box->width - 40) < 4 &&
                    fabsf(box->height - 40) < 4);
        husk_image *drawn = husk_image_load("drawn.png");
        assert_memory_equal((const uint8_t *)drawn->pixels + 3 * (20 * 80 + lroundf(box->x)), "\x40\xc4\xff",
                            3);
        husk_image_free(drawn);
        husk_detector_free(detector);
    }
    husk_graph_free(model);
}

/* --- Losses and metrics ------------------------------------------------------------------------------ */

static bool note_loss(const husk_progress *progress, void *loss) {
    if (progress->event == HUSK_FIT_EPOCH) *(double *)loss = progress->history[0].train.loss;
    return true;
}

/* The model gives 0, and the targets are 0 and 1. */
static void losses_are_chosen_by_name(void **state) {
    (void)state;
    const struct {
        const char *name;
        double value;
    } losses[] = {{"MSE", 0.5}, {"l1", 0.5}, {"huber", 0.25}, {"bce", log(2)}};
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){.count = 2, .samples = (float[]){1, 2}, .targets = (float[]){0, 1}}, NULL);
    for (int i = 0; i < HK_COUNT(losses); i++) {
        husk_graph *model = new_graph();
        husk_tensor *y =
            husk_dense(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1)),
                       &(husk_dense_opts){.units = 1, .no_bias = true, .weight_init = HUSK_ZEROS});
        husk_output(i == 3 ? husk_sigmoid(y) : y, "y");
        double loss = NAN;
        assert_fails(husk_fit(model, data, &(husk_fit_opts){.loss_name = "dice"}), HUSK_ERR_ARGUMENT,
                     "the task regress has mse, l1, huber, bce");
        assert_ok(
            husk_fit(model, data,
                     &(husk_fit_opts){.loss_name = losses[i].name, .callback = note_loss, .user = &loss}));
        assert_true(fabs(loss - losses[i].value) < 1e-6);
        husk_graph_free(model);
    }
    husk_dataset_free(data);
}

/* The nearer the prediction is to 1, the better, although the loss wants 10. */
static double nearness_to_one(const husk_evaluation *evaluation, void *calls) {
    ++*(int *)calls;
    return -fabs(evaluation->predicted[0] - 1.0);
}

/* After each epoch the prediction is 0.5, 0.975 and 1.43. */
static void a_metric_of_ones_own_stops_the_run(void **state) {
    (void)state;
    husk_dataset_source source = {.count = 1, .samples = (float[]){1}, .targets = (float[]){10}};
    husk_dataset *data = husk_dataset_new(&source, NULL), *validation = husk_dataset_new(&source, NULL);
    husk_graph *model = new_graph();
    husk_output(
        husk_dense(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1)),
                   &(husk_dense_opts){.name = "fc", .units = 1, .no_bias = true, .weight_init = HUSK_ZEROS}),
        "y");
    int calls = 0;
    assert_ok(husk_fit(model, data,
                       &(husk_fit_opts){.epochs = 9,
                                        .optimizer = husk_sgd(0.025, 0),
                                        .schedule.kind = HUSK_SCHEDULE_CONSTANT,
                                        .validation = validation,
                                        .patience = 1,
                                        .keep_best = true,
                                        .metric = nearness_to_one,
                                        .metric_user = &calls}));
    assert_int_equal(calls, 3);
    assert_reads(husk_find(model, "fc.weight"), 1e-6, 0.975);
    husk_graph_free(model);
    husk_dataset_free(data);
    husk_dataset_free(validation);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(sounds_are_fitted),
        scratch_test(tones_are_told_apart_at_any_rate),
        scratch_test(squares_are_outlined),
        scratch_test(squares_are_found_in_their_own_pixels),
        cmocka_unit_test(a_metric_of_ones_own_stops_the_run),
        cmocka_unit_test(losses_are_chosen_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
