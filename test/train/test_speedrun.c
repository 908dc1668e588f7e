/* The parts of speedrun's recipe that are not updates: its initializers, standardized pixels, and views. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "test/support/training.h"

static void dirac_filters_pass_their_channels_on(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2, 4, 5, 5), 1);
    husk_conv2d_opts opts = {.filters = 6,
                             .kernel = {3, 5},
                             .pad = HUSK_PAD_SAME,
                             .no_bias = true,
                             .weight_init = {HUSK_INIT_DIRAC, 0, 0}};
    husk_tensor *y = husk_conv2d(x, &opts);
    assert_agree(husk_slice(y, 1, 0, 4, 1), x, 0);
    assert_reads(husk_gt(husk_min(husk_abs(husk_slice(y, 1, 4, 6, 1)), HUSK_ALL_AXES), husk_scalar(x, 0)), 0,
                 1);
    opts.filters = 4;
    opts.groups = 2;
    opts.weight_init.a = 2;
    assert_agree(husk_conv2d(x, &opts), x, 0);
    opts.weight_init.a = 3;
    assert_refused(*state, husk_conv2d(x, &opts), HUSK_ERR_ARGUMENT, "groups must divide");
}

/* The mean over pictures and places of the product of each two channels. */
static husk_tensor *moments_of(husk_tensor *y) {
    y = husk_flatten_axes(y, 2, 3);
    return husk_mean(husk_mul(husk_unsqueeze(y, HUSK_AXES(1)), husk_unsqueeze(y, HUSK_AXES(2))),
                     HUSK_AXES(0, 3));
}

static void whitened_patches_are_uncorrelated(void **state) {
    husk_tensor *noise = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(8, 1, 6, 6), 1);
    husk_tensor *grey = husk_cumsum(husk_cumsum(noise, 2), 3);
    husk_tensor *x = husk_concat(2, (husk_tensor *[]){grey, grey}, 1);
    husk_tensor *filters =
        husk_parameter(*state, "w", HUSK_SHAPE(10, 2, 2, 2), husk_init_of(HUSK_INIT_WHITENING, 1e-9f, 0));
    float *before = read_all(filters, NULL);
    assert_ok(husk_whiten(filters, x));
    husk_tensor *y = husk_conv(x, filters, NULL);
    assert_reads(moments_of(husk_slice(y, 1, 0, 4, 1)), 1e-4, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1);
    assert_agree(husk_slice(y, 1, 8, 10, 1), husk_neg(husk_slice(y, 1, 0, 2, 1)), 0);
    /* The two channels are equal, so four directions are empty. */
    float *after = read_all(filters, NULL);
    assert_memory_equal(after + 4 * 8, before + 4 * 8, sizeof(float[4 * 8]));
    assert_fails(husk_whiten(filters, grey), HUSK_ERR_SHAPE, "cannot whiten");
    free(before);
    free(after);
}

#define COUNT 24

static husk_graph *small_network(husk_device *device) {
    husk_graph *model = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(model, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, TOY_SIDE, TOY_SIDE));
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = "whiten",
                                           .filters = 4,
                                           .kernel = {2, 2},
                                           .no_bias = true,
                                           .weight_init = {HUSK_INIT_WHITENING, 0, 0}});
    x = husk_dense(husk_flatten(husk_name(x, "white")),
                   &(husk_dense_opts){.name = "fc", .units = TOY_CLASSES});
    husk_output(husk_softmax(x, 1), "probabilities");
    return model;
}

static void the_first_fit_standardizes_and_whitens(void **state) {
    husk_graph *model = small_network(husk_graph_device(*state));
    husk_dataset *data = toy_dataset(0, COUNT), *other = toy_dataset(100, COUNT);
    husk_fit_opts opts = {.freeze = "whiten", .standardize_pixels = true};
    assert_ok(husk_fit(model, data, &opts));
    assert_ok(husk_fit(model, other, &opts));

    husk_preprocess how;
    assert_ok(husk_get_preprocess(model, &how));
    float pixels[COUNT][TOY_PIXELS];
    for (int i = 0; i < COUNT; i++) {
        uint8_t bytes[TOY_PIXELS];
        toy_sample(i, bytes);
        for (int p = 0; p < TOY_PIXELS; p++)
            pixels[i][p] = ((float)bytes[p] / 255 - how.mean[0]) / how.std[0];
    }
    husk_tensor *x = husk_find(model, "image");
    assert_ok(husk_write(x, pixels, sizeof pixels));
    assert_reads(husk_variance(x, HUSK_ALL_AXES, 0), 1e-5, 1);
    assert_reads(husk_mean(husk_square(x), HUSK_ALL_AXES), 1e-5, 1);
    assert_reads(moments_of(husk_find(model, "white")), 2e-3, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1);
    husk_dataset_free(other);
    husk_dataset_free(data);
    husk_graph_free(model);
}

static void assert_views_give(husk_graph *model, const char *views, double logit) {
    husk_graph *averaging = husk_average_views(model, views);
    assert_non_null(averaging);
    const float pixels[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};
    assert_ok(husk_write(husk_find(averaging, "image"), pixels, sizeof pixels));
    assert_reads(husk_find(averaging, "chance"), 1e-6, 1 / (1 + exp(-logit / 100)));
    husk_graph_free(averaging);
}

/* The model looks at the top left pixel. Shifted, that shows the centre: itself, or its reflection. */
static void views_are_averaged_before_the_sigmoid(void **state) {
    husk_tensor *x = husk_input(*state, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 3, 3));
    x = husk_name(husk_slice(husk_flatten(x), 1, 0, 1, 1), "features");
    husk_output(husk_sigmoid(husk_div(x, husk_scalar(x, 100))), "chance");
    assert_views_give(*state, "flip", (1 + 4) / 2.0);
    assert_views_give(*state, "shift", 1 / 2.0 + (16 + 16) / 4.0);
    assert_views_give(*state, "shift,flip", (1 + 4) / 4.0 + (16 + 16 + 16 + 16) / 8.0);
    assert_null(husk_average_views(*state, "flip,rotate"));
    assert_non_null(strstr(husk_last_error(), "flip, shift or flip,shift"));
}

static void the_recipe_leaves_no_short_batch(void **state) {
    (void)state;
    husk_dataset *data = toy_dataset(0, 301);
    husk_group groups[HUSK_SPEEDRUN_GROUPS];
    husk_fit_opts opts = {.seed = 7};
    assert_ok(husk_speedrun_recipe(data, groups, &opts));
    assert_true(opts.seed == 7 && opts.groups == groups && opts.optimizer.kind == HUSK_OPTIMIZER_MUON);
    assert_true(301 % opts.batch > 0.9 * opts.batch && opts.epochs * 301 / opts.batch >= 190);
    opts = (husk_fit_opts){.epochs = 2, .batch = 10, .augment = "none"};
    assert_ok(husk_speedrun_recipe(data, groups, &opts));
    assert_true(opts.epochs == 2 && opts.batch == 10 && strcmp(opts.augment, "none") == 0);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(dirac_filters_pass_their_channels_on),
        reference_test(whitened_patches_are_uncorrelated),
        reference_test(the_first_fit_standardizes_and_whitens),
        reference_test(views_are_averaged_before_the_sigmoid),
        cmocka_unit_test(the_recipe_leaves_no_short_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
