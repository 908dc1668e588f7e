/* The layers, losses and networks of sound, segmentation and detection. */
#include <math.h>
#include <stdlib.h>

#include "husk/husk.h"
#include "test/support/reference_graph.h"

static double mel_of(double hertz) {
    return 2595 * log10(1 + hertz / 700);
}

static double hertz_of(double mel) {
    return 700 * (pow(10, mel / 2595) - 1);
}

static double power_at(const float *frame, int window, int bin) {
    double real = 0, imaginary = 0;
    for (int i = 0; i < window; i++) {
        double value = frame[i] * pow(sin(M_PI * i / window), 2);
        real += value * cos(2 * M_PI * bin * i / window);
        imaginary += value * sin(2 * M_PI * bin * i / window);
    }
    return real * real + imaginary * imaginary;
}

/* The first length needs padding to whole hops, and the second is cut. */
static void log_mel_follows_its_definition(void **state) {
    enum { RATE = 1000, WINDOW = 25, HOP = 10, BANDS = 4, FRAMES = 3 };
    for (int length = 45; length <= 54; length += 9) {
        husk_tensor *x = seeded_input(*state, length == 45 ? "a" : "b", HUSK_F32, HUSK_SHAPE(1, length), 1);
        husk_tensor *y = husk_log_mel(x, &(husk_log_mel_opts){.rate = RATE, .bands = BANDS});
        assert_shape(y, HUSK_SHAPE(1, BANDS, FRAMES));
        float *samples = read_all(x, NULL), *got = read_all(y, NULL), want[BANDS * FRAMES];
        for (int i = 0; i < BANDS * FRAMES; i++) {
            int band = i / FRAMES;
            double step = mel_of(RATE / 2.0) / (BANDS + 1), sum = 1e-6;
            double left = hertz_of(band * step), peak = hertz_of((band + 1) * step),
                   right = hertz_of((band + 2) * step);
            for (int bin = 0; bin <= WINDOW / 2; bin++) {
                double hertz = (double)bin * RATE / WINDOW;
                double share =
                    hertz < peak ? (hertz - left) / (peak - left) : (right - hertz) / (right - peak);
                sum += fmax(share, 0) * power_at(samples + i % FRAMES * HOP, WINDOW, bin);
            }
            want[i] = (float)log(sum);
        }
        assert_close(got, want, BANDS * FRAMES, 1e-5);
        free(samples);
        free(got);
    }
    assert_refused(*state, husk_log_mel(husk_find(*state, "a"), NULL), HUSK_ERR_SHAPE,
                   "at least 400 samples");
}

/* The first class has the probabilities 1/2, 3/4, and something that is ignored. */
static void pixel_losses_ignore_what_is_no_class(void **state) {
    husk_tensor *logits = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 2, 1, 3), 0, log(3), 9, 0, 0, 0);
    husk_tensor *mask = input_of(*state, HUSK_U8, HUSK_SHAPE(1, 1, 3), 0, 1, 255);
    assert_reads(husk_pixel_cross_entropy(logits, mask), 1e-6, (log(2) + log(4)) / 2);
    assert_reads(husk_dice_loss(logits, mask), 1e-6, 1 - (2 / 3.25 + 1.5 / 2.75) / 2);
    assert_reads(husk_dice_loss(logits, input_of(*state, HUSK_I32, HUSK_SHAPE(1, 1, 3), -1, 2, 255)), 0, 0);
    assert_refused(*state, husk_dice_loss(logits, logits), HUSK_ERR_SHAPE, "need a mask [n, h, w]");
}

/* Of two cells, at x = 4 and 12, only the first is near the box. It predicts one with an IoU of 1/2 that
 * leaves no gap in the hull. A crowd lies on the second cell, and the last box is padding. */
static void the_detection_loss_has_its_worked_value(void **state) {
    husk_tensor *output =
        input_of(*state, HUSK_F32, HUSK_SHAPE(1, 5, 1, 2), 0, 8, 0, 0, 4, 16, 8, 8, log(3), 0);
    husk_tensor *boxes = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 3, 6), 8, 0, 16, 8, 0, 1, 0, 0, 8, 8, 0, 0,
                                  0, 0, 0, 0, 0, 0);
    double near = -(log(0.75) + log(0.25)) / 2 * 0.25 * 0.25, far = log(2) * 0.5 * 0.5;
    assert_reads(husk_detection_loss(output, boxes, 8, 16), 1e-5, (near + far + 2 * 0.5) / (1 + 1));
}

static void an_untrained_head_has_a_box_around_each_cell(void **state) {
    husk_tensor *head =
        husk_detection_head(input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 1, 2), 0, 0), 1, 4, 16);
    double x = 8 * expm1(1), y = 4 * expm1(1);
    assert_reads(head, 1e-6, 4 - x, 12 - x, 2 - y, 2 - y, 4 + x, 12 + x, 2 + y, 2 + y, -4, -4);
}

static void unet_takes_any_size(void **state) {
    husk_graph *graph = *state;
    husk_tensor *fixed = seeded_input(graph, "fixed", HUSK_F32, HUSK_SHAPE(1, 1, 5, 7), 1);
    husk_tensor *open =
        husk_input(graph, "open", HUSK_F32,
                   HUSK_SHAPE(HUSK_ANY, 1, husk_symbol(graph, "height"), husk_symbol(graph, "width")));
    float *pixels = read_all(fixed, NULL);
    assert_ok(husk_write_shaped(open, HUSK_SHAPE(1, 1, 5, 7), pixels, 35 * sizeof *pixels));
    free(pixels);
    husk_tensor *logits = husk_network(fixed, "unet", 3);
    assert_shape(logits, HUSK_SHAPE(1, 3, 5, 7));
    assert_agree(husk_network(open, "unet", 3), logits, 0);
}

static void the_detectors_have_a_cell_for_every_eight_pixels(void **state) {
    const char *const names[] = {"detector", "detector18"};
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = husk_graph_new(husk_graph_device(*state), NULL);
        assert_shape(husk_network(husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(2, 3, 72, 50)), names[i], 3),
                     HUSK_SHAPE(2, 7, 9, 7));
        husk_graph_free(graph);
    }
}

static void keywords_does_not_hear_the_volume(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(1, 800), 1);
    husk_tensor *logits = husk_network(x, "keywords", 3);
    assert_shape(logits, HUSK_SHAPE(1, 3));
    assert_agree(husk_network(husk_mul(x, husk_scalar(x, 0.01)), "keywords", 3), logits, 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(log_mel_follows_its_definition),
        reference_test(pixel_losses_ignore_what_is_no_class),
        reference_test(the_detection_loss_has_its_worked_value),
        reference_test(an_untrained_head_has_a_box_around_each_cell),
        reference_test(unet_takes_any_size),
        reference_test(the_detectors_have_a_cell_for_every_eight_pixels),
        reference_test(keywords_does_not_hear_the_volume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
