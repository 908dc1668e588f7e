/* What the functions of nn.h and loss.h mean, on values worked out by hand. They run on the reference device;
 * the case table holds the other devices to it. */
#include <math.h>
#include <stdlib.h>

#include "husk/husk.h"
#include "test/support/reference_graph.h"

static husk_tensor *counting(husk_graph *graph, husk_shape shape) {
    return husk_reshape(husk_arange(graph, HUSK_F32, 1, (double)husk_shape_count(shape) + 1, 1), shape);
}

static void convolution_correlates_and_pads(void **state) {
    husk_tensor *x = counting(*state, HUSK_SHAPE(1, 1, 3, 3));
    husk_tensor *weight = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 2, 2), 1, 0, 0, 10);
    assert_reads(husk_conv(x, weight, NULL), 0, 51, 62, 84, 95);
    assert_reads(husk_conv(x, weight, &(husk_conv_opts){.dilation = {2, 2}}), 0, 91);
    assert_reads(husk_conv(x, weight, &(husk_conv_opts){.stride = {2, 2}, .pad = HUSK_PAD_SAME}), 0, 51, 3, 7,
                 9);
    assert_reads(husk_conv(x, weight, &(husk_conv_opts){.stride = {2, 2}, .pad = HUSK_PAD_SAME_LOWER}), 0, 10,
                 30, 70, 95);
    assert_reads(husk_conv(x, weight, &(husk_conv_opts){.pad_before = {0, 1}}), 0, 40, 51, 62, 70, 84, 95);

    husk_tensor *sequence = counting(*state, HUSK_SHAPE(1, 2, 3));
    husk_tensor *filters = input_of(*state, HUSK_F16, HUSK_SHAPE(2, 1, 2), 1, 1, 1, -1);
    assert_reads(husk_conv(sequence, filters, &(husk_conv_opts){.groups = 2}), 0, 3, 5, -1, -1);
}

static void transposed_convolution_spreads_and_cuts(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 2), 1, 10);
    husk_tensor *weight = counting(*state, HUSK_SHAPE(1, 1, 3));
    husk_conv_opts opts = {.stride = {2}};
    assert_reads(husk_conv_transpose(x, weight, &opts), 0, 1, 2, 13, 20, 30);
    opts.pad = HUSK_PAD_SAME;
    assert_reads(husk_conv_transpose(x, weight, &opts), 0, 1, 2, 13, 20);
    opts.pad = HUSK_PAD_SAME_LOWER;
    assert_reads(husk_conv_transpose(x, weight, &opts), 0, 2, 13, 20, 30);
    opts = (husk_conv_opts){.stride = {2}, .padding = {1}, .output_padding = {1}};
    assert_reads(husk_conv_transpose(x, weight, &opts), 0, 2, 13, 20, 30);
    opts = (husk_conv_opts){.stride = {2}, .output_size = {8}};
    assert_reads(husk_conv_transpose(x, weight, &opts), 0, 1, 2, 13, 20, 30, 0, 0, 0);
}

static void col2im_is_the_adjoint_of_im2col(void **state) {
    assert_reads(husk_im2col(counting(*state, HUSK_SHAPE(1, 1, 2, 3)), &(husk_im2col_opts){.kernel = {2, 2}}),
                 0, 1, 2, 2, 3, 4, 5, 5, 6);

    husk_im2col_opts opts = {.kernel = {3, 2}, .stride = {2, 3}, .dilation = {2, 1}, .padding = {1, 2}};
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2, 3, 7, 8), 1);
    husk_tensor *columns = husk_im2col(x, &opts);
    assert_shape(columns, HUSK_SHAPE(2, 18, 12));
    husk_tensor *y = seeded_input(*state, "y", HUSK_F32, HUSK_SHAPE(2, 18, 12), 2);
    assert_agree(husk_dot(x, husk_col2im(y, 7, 8, &opts)), husk_dot(columns, y), 1e-6);
}

static void pooling_windows_follow_the_options(void **state) {
    husk_tensor *x = counting(*state, HUSK_SHAPE(1, 1, 5));
    husk_pool1d_opts opts = {.kernel = {2}};
    assert_reads(husk_max_pool1d(x, &opts), 0, 2, 4);
    assert_reads(husk_max_pool1d(husk_cast(x, HUSK_U8), &opts), 0, 2, 4);
    opts.ceil_mode = true;
    assert_reads(husk_max_pool1d(husk_neg(x), &opts), 0, -1, -3, -5);
    assert_reads(husk_avg_pool1d(x, &opts), 0, 1.5, 3.5, 5);
    opts.padding[0] = 1; /* a fourth window would start in the padding */
    assert_reads(husk_avg_pool1d(x, &opts), 0, 0.5, 2.5, 4.5);
    opts.exclude_padding = true;
    assert_reads(husk_avg_pool1d(x, &opts), 0, 1, 2.5, 4.5);
    assert_reads(husk_max_pool1d(x, &(husk_pool1d_opts){.kernel = {2}, .stride = {1}, .dilation = {3}}), 0, 4,
                 5);

    husk_tensor *image = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 2, 4), 0, 7, 1, 1, 7, 2, 1, 3);
    assert_reads(husk_max_pool_indices(image, &(husk_pool2d_opts){.kernel = {2, 2}}), 0, 1, 7);
    assert_reads(husk_global_avg_pool(image), 0, 2.75);
    assert_reads(husk_global_max_pool(image), 0, 7);
}

static void stochastic_pooling_samples_in_proportion(void **state) {
    enum { DRAWS = 20000 };
    husk_tensor *window = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 2, 2), 1, -5, 2, 5);
    husk_pool2d_opts opts = {.kernel = {2, 2}};
    assert_reads(husk_stochastic_pool2d(window, &opts), 1e-6, 30.0 / 8);
    husk_tensor *nothing = husk_stochastic_pool2d(husk_neg(husk_abs(window)), &opts);
    assert_reads(nothing, 0, 0);
    assert_reads(husk_in_mode(nothing, HUSK_MODE_TRAIN), 0, 0);

    husk_tensor *y = husk_stochastic_pool2d(husk_expand(window, HUSK_SHAPE(DRAWS, 1, 2, 2)), &opts);
    float *drawn = read_all(husk_in_mode(y, HUSK_MODE_TRAIN), NULL);
    int counts[6] = {0};
    for (int i = 0; i < DRAWS; i++) {
        assert_true(drawn[i] == 1 || drawn[i] == 2 || drawn[i] == 5);
        counts[(int)drawn[i]]++;
    }
    free(drawn);
    for (int value = 1; value <= 5; value += value == 1 ? 1 : 3) {
        double p = value / 8.0;
        assert_true(fabs(counts[value] - DRAWS * p) < 4 * sqrt(DRAWS * p * (1 - p)));
    }
}

static void resizing_places_its_results(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 1, 4), 0, 12, 24, 36);
    assert_reads(husk_resize(x, &(husk_resize_opts){.scale = {1.5}}), 0, 0, 0, 12, 24, 24, 36);
    husk_resize_opts opts = {.size = {2}, .coordinates = HUSK_COORDINATES_HALF_PIXEL}; /* at 0.5 and 2.5 */
    for (int nearest = HUSK_NEAREST_FLOOR; nearest <= HUSK_NEAREST_HALF_UP; nearest++) {
        opts.nearest = (husk_nearest)nearest;
        double up = nearest == HUSK_NEAREST_CEIL || nearest == HUSK_NEAREST_HALF_UP ? 12 : 0;
        assert_reads(husk_resize(x, &opts), 0, up, 24 + up);
    }
    static const double results[][2] = {[HUSK_COORDINATES_DEFAULT] = {4, 24},
                                        [HUSK_COORDINATES_ASYMMETRIC] = {0, 20},
                                        [HUSK_COORDINATES_HALF_PIXEL] = {4, 24},
                                        [HUSK_COORDINATES_ALIGN_CORNERS] = {0, 36},
                                        [HUSK_COORDINATES_ALIGN_CORNERS_SCALED] = {0, 36 / 1.4},
                                        [HUSK_COORDINATES_HALF_PIXEL_SYMMETRIC] = {8, 28},
                                        [HUSK_COORDINATES_PYTORCH_HALF_PIXEL] = {4, 24}};
    for (int rule = 0; rule <= HUSK_COORDINATES_PYTORCH_HALF_PIXEL; rule++) {
        opts = (husk_resize_opts){.scale = {0.6}, .method = HUSK_RESIZE_LINEAR, .coordinates = rule};
        assert_reads(husk_resize(x, &opts), 1e-6, results[rule][0], results[rule][1]);
    }
    opts = (husk_resize_opts){
        .size = {3, 3}, .method = HUSK_RESIZE_LINEAR, .coordinates = HUSK_COORDINATES_ALIGN_CORNERS};
    assert_reads(husk_resize(counting(*state, HUSK_SHAPE(1, 1, 2, 2)), &opts), 0, 1, 1.5, 2, 2, 2.5, 3, 3,
                 3.5, 4);
}

static void norms_cover_their_axes(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(1, 2, 2), 0, 6, 8, 14); /* 7 -+ 1 and 7 -+ 7 */
    husk_tensor *one = husk_scalar(x, 1), *zero = husk_scalar(x, 0);
    husk_tensor *weight = input_of(*state, HUSK_F32, HUSK_SHAPE(2), 1, 10);
    assert_reads(husk_instance_normalize(x, weight, one, NULL), 1e-5, 0, 2, -9, 11);
    assert_reads(husk_layer_normalize(x, 1, weight, zero, NULL), 1e-5, -1, 10, -1, 10);
    assert_reads(husk_group_normalize(x, 1, weight, zero, NULL), 1e-5, -1.4, -0.2, 2, 14);
    assert_reads(husk_layer_normalize(x, 2, one, zero, &(husk_normalize_opts){.epsilon = 75}), 1e-6, -0.7,
                 -0.1, 0.1, 0.7);

    husk_tensor *y = husk_batch_normalize(x, one, weight, weight, husk_square(weight), NULL);
    assert_reads(y, 1e-5, 0, 6, 9.8, 10.4);
    assert_reads(husk_in_mode(y, HUSK_MODE_TRAIN), 1e-5, 0, 2, 9, 11);

    husk_tensor *channels = counting(*state, HUSK_SHAPE(1, 3, 1));
    husk_lrn_opts lrn = {.size = 2, .alpha = 2, .beta = 1};
    assert_reads(husk_lrn(channels, &lrn), 1e-6, 1.0 / 2, 2.0 / 6, 3.0 / 14);
    lrn.extra_after = true;
    assert_reads(husk_lrn(channels, &lrn), 1e-6, 1.0 / 6, 2.0 / 14, 3.0 / 10);
}

static void activations_have_their_values(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(4), -4, -1, 1, 7);
    assert_reads(husk_relu6(x), 0, 0, 0, 1, 6);
    assert_reads(husk_leaky_relu(x, 0.25), 0, -1, -0.25, 1, 7);
    husk_tensor *slopes = input_of(*state, HUSK_F32, HUSK_SHAPE(2), 0.5, 3);
    husk_tensor *sloped = husk_leaky_relu_by(husk_reshape(x, HUSK_SHAPE(2, 2)), slopes);
    assert_reads(sloped, 0, -2, -3, 1, 7);
    assert_reads(husk_grad(sloped, slopes, HUSK_MODE_EVAL), 0, -4, -1);
    assert_reads(husk_elu(x, 2), 1e-6, 2 * expm1(-4), 2 * expm1(-1), 1, 7);
    assert_reads(husk_gelu(x), 1e-6, -0.000126685, -0.158655254, 0.841344746, 7);
    assert_reads(husk_gelu_tanh(x), 1e-6, -0.000070246, -0.158808009, 0.841191991, 7);
    assert_reads(husk_silu(x), 1e-6, -4 / (1 + exp(4)), -1 / (1 + exp(1)), 1 / (1 + exp(-1)),
                 7 / (1 + exp(-7)));
    assert_reads(husk_hard_sigmoid(x), 1e-6, 0, 1.0 / 3, 2.0 / 3, 1);
    assert_reads(husk_hard_swish(x), 1e-6, 0, -1.0 / 3, 2.0 / 3, 7);

    husk_tensor *extremes = input_of(*state, HUSK_F32, HUSK_SHAPE(3), -200, 0, 200);
    assert_reads(husk_grad(husk_elu(extremes, 1), extremes, HUSK_MODE_EVAL), 1e-6, 0, 1, 1);
    assert_reads(husk_grad(husk_relu6(extremes), extremes, HUSK_MODE_EVAL), 0, 0, 0, 0);
}

static void dropout_follows_the_mode(void **state) {
    husk_tensor *x = husk_full(*state, HUSK_F32, HUSK_SHAPE(40000), 3), *y = husk_dropout(x, 0.25);
    assert_agree(y, x, 0);
    husk_tensor *dropped = husk_in_mode(y, HUSK_MODE_TRAIN);
    assert_reads(husk_max(dropped, HUSK_ALL_AXES), 1e-6, 4);
    assert_reads(husk_mean(dropped, HUSK_ALL_AXES), 0.005, 3);
    /* Two layers drop different elements: with equal masks the mean would be 12. */
    husk_tensor *other = husk_in_mode(husk_dropout(x, 0.25), HUSK_MODE_TRAIN);
    assert_reads(husk_mean(husk_mul(dropped, other), HUSK_ALL_AXES), 0.01, 9);
    assert_reads(husk_max(husk_in_mode(husk_dropout(x, 1), HUSK_MODE_TRAIN), HUSK_ALL_AXES), 0, 0);
}

static void cross_entropy_takes_every_kind_of_target(void **state) {
    husk_tensor *logits = husk_log(input_of(*state, HUSK_F32, HUSK_SHAPE(2, 2), 1, 3, 1, 1));
    husk_tensor *labels = input_of(*state, HUSK_I32, HUSK_SHAPE(2), 0, 1);
    double first = log(4), other = log(4.0 / 3), second = log(2);
    assert_reads(husk_cross_entropy(logits, labels, NULL), 1e-6, (first + second) / 2);
    husk_cross_entropy_opts opts = {.reduction = HUSK_REDUCTION_NONE, .label_smoothing = 0.5f};
    assert_reads(husk_cross_entropy(logits, labels, &opts), 1e-6, 0.75 * first + 0.25 * other, second);
    assert_reads(husk_cross_entropy(logits, husk_one_hot(labels, 2), &opts), 1e-6,
                 0.75 * first + 0.25 * other, second);

    opts = (husk_cross_entropy_opts){.class_weights = (float[]){3, 1}, .class_weight_count = 2};
    assert_reads(husk_cross_entropy(logits, labels, &opts), 1e-6, (3 * first + second) / 4);
    assert_reads(husk_cross_entropy(logits, husk_one_hot(labels, 2), &opts), 1e-6, (3 * first + second) / 2);
    float loss;
    husk_tensor *wrong = input_of(*state, HUSK_I32, HUSK_SHAPE(2), 0, -1);
    assert_fails(husk_read(husk_cross_entropy(logits, wrong, &opts), &loss, sizeof loss), HUSK_ERR_FAULT,
                 "label -1");
}

static void other_losses_have_their_values(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(3), 0, 4, -200);
    husk_tensor *target = input_of(*state, HUSK_U8, HUSK_SHAPE(3), 1, 0, 1);
    assert_reads(husk_mse_loss(x, target, &(husk_loss_opts){.reduction = HUSK_REDUCTION_SUM}), 0, 40418);
    assert_reads(husk_l1_loss(x, husk_scalar(x, 0), NULL), 1e-6, 68);
    assert_reads(husk_huber_loss(x, target, &(husk_loss_opts){HUSK_REDUCTION_NONE, 2}), 0, 0.5, 6, 400);
    husk_bce_opts opts = {.reduction = HUSK_REDUCTION_NONE, .positive_weight = 2};
    assert_reads(husk_bce_with_logits(x, target, &opts), 1e-6, 2 * log(2), log1p(exp(4)), 400);

    husk_tensor *p = input_of(*state, HUSK_F32, HUSK_SHAPE(3), 0.5, 0, 0),
                *losses = husk_bce(p, target, &opts);
    assert_reads(losses, 1e-6, 2 * log(2), 0, 200);
    assert_reads(husk_grad(losses, p, HUSK_MODE_EVAL), 1e-6, -4, 1, 0);
}

static void empty_batches_work(void **state) {
    husk_tensor *x = husk_full(*state, HUSK_F32, HUSK_SHAPE(0, 1, 8, 8), 1);
    husk_tensor *logits = husk_network(x, "resnet20", 3),
                *labels = husk_full(*state, HUSK_I32, HUSK_SHAPE(0), 0);
    husk_tensor *loss =
        husk_cross_entropy(logits, labels, &(husk_cross_entropy_opts){.reduction = HUSK_REDUCTION_SUM});
    assert_reads(loss, 0, 0);
    assert_reads(husk_asum(husk_grad(logits, husk_find(*state, "conv1.weight"), HUSK_MODE_TRAIN)), 0, 0);
}

static void mistakes_are_named(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = counting(g, HUSK_SHAPE(2, 3, 4, 4)), *weight = counting(g, HUSK_SHAPE(4, 2, 1, 1));
    assert_refused(g, husk_conv(x, weight, NULL), HUSK_ERR_SHAPE, "3 channels, but the weight takes 2");
    assert_refused(g, husk_conv(x, x, &(husk_conv_opts){.stride = {2}}), HUSK_ERR_ARGUMENT,
                   "stride is {2, 0}");
    assert_refused(g, husk_conv(x, x, &(husk_conv_opts){.pad = HUSK_PAD_SAME, .padding = {1, 1}}),
                   HUSK_ERR_ARGUMENT, "not both");
    assert_refused(g, husk_conv(x, x, &(husk_conv_opts){.padding = {INT64_MAX, 0}}), HUSK_ERR_ARGUMENT,
                   "padding");
    assert_refused(g, husk_conv(husk_cast(x, HUSK_U8), x, NULL), HUSK_ERR_ARGUMENT, "floating-point, not u8");
    assert_refused(g, husk_max_pool2d(x, NULL), HUSK_ERR_ARGUMENT, "kernel");
    assert_refused(g, husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {5, 5}}), HUSK_ERR_SHAPE,
                   "does not fit");
    assert_refused(g, husk_max_pool1d(x, &(husk_pool1d_opts){.kernel = {2}}), HUSK_ERR_SHAPE, "sequences");
    assert_refused(g, husk_avg_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}, .padding = {2, 0}}),
                   HUSK_ERR_SHAPE, "nothing but padding");
    assert_refused(g, husk_col2im(husk_flatten_axes(x, 2, 3), 4, 4, &(husk_im2col_opts){.kernel = {2, 2}}),
                   HUSK_ERR_SHAPE, "[n, c * 4, 9]");
    assert_refused(g, husk_resize(x, &(husk_resize_opts){.scale = {2}}), HUSK_ERR_ARGUMENT,
                   "size or a scale");
    assert_refused(g, husk_add_bias(x, counting(g, HUSK_SHAPE(4))), HUSK_ERR_SHAPE, "channels");
    assert_refused(g, husk_dropout(x, NAN), HUSK_ERR_ARGUMENT, "rate");

    husk_tensor *column = counting(g, HUSK_SHAPE(3, 1)), *vector = counting(g, HUSK_SHAPE(3));
    assert_refused(g, husk_mse_loss(column, vector, NULL), HUSK_ERR_SHAPE, "[3, 1], but the target is [3]");
    assert_refused(g, husk_cross_entropy(column, vector, NULL), HUSK_ERR_SHAPE, "labels must be integers");
    assert_refused(g, husk_cross_entropy(column, husk_cast(column, HUSK_I32), NULL), HUSK_ERR_SHAPE,
                   "labels");
    assert_null(husk_conv(x, NULL, NULL));
    assert_null(husk_hard_swish(NULL));
    assert_null(husk_cross_entropy(NULL, vector, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(convolution_correlates_and_pads),
        reference_test(transposed_convolution_spreads_and_cuts),
        reference_test(col2im_is_the_adjoint_of_im2col),
        reference_test(pooling_windows_follow_the_options),
        reference_test(stochastic_pooling_samples_in_proportion),
        reference_test(resizing_places_its_results),
        reference_test(norms_cover_their_axes),
        reference_test(activations_have_their_values),
        reference_test(dropout_follows_the_mode),
        reference_test(cross_entropy_takes_every_kind_of_target),
        reference_test(other_losses_have_their_values),
        reference_test(empty_batches_work),
        reference_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
