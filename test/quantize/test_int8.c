/* Calibrating and rebuilding a model for int8, on the reference device. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/int8.h"
#include "husk/husk.h"
#include "quantize/histogram.h"
#include "test/support/reference_graph.h"

enum { SAMPLES = 12, SAMPLE_VALUES = 2 * 4 * 4, CLASSES = 5 };

static float samples[SAMPLES * SAMPLE_VALUES];

static husk_dataset *seeded_data(void) {
    seeded_floats(samples, HK_COUNT(samples), 1, -1, 2);
    return husk_dataset_new(
        &(husk_dataset_source){.count = SAMPLES, .shape = HUSK_SHAPE(2, 4, 4), .samples = samples}, NULL);
}

/* `gain` goes to one channel of the first layer, and is taken out of the second's weights again. */
static void build_model(husk_graph *graph, float gain) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2, 4, 4));
    x = husk_conv2d(x,
                    &(husk_conv2d_opts){.name = "conv", .filters = 4, .kernel = {3, 3}, .padding = {1, 1}});
    x = husk_relu(husk_batch_norm(x, &(husk_norm_opts){.name = "norm"}));
    x = husk_flatten(husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}}));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = CLASSES}), "y");
    float weights[CLASSES * 16];
    assert_ok(husk_write(husk_find(graph, "norm.weight"), (float[]){gain, 2, 1, 0.5f}, sizeof(float[4])));
    assert_ok(husk_read(husk_find(graph, "fc.weight"), weights, sizeof weights));
    for (int i = 0; i < HK_COUNT(weights); i++) weights[i] /= i % 16 < 4 ? gain : 1;
    assert_ok(husk_write(husk_find(graph, "fc.weight"), weights, sizeof weights));
}

static husk_tensor *outputs_of(husk_graph *model) {
    assert_non_null(model);
    assert_ok(husk_write(husk_find(model, "x"), samples, sizeof samples));
    return husk_find(model, "y");
}

static double error_between(husk_graph *model, husk_graph *original) {
    float *got = read_all(outputs_of(model), NULL), *want = read_all(outputs_of(original), NULL);
    double errors = 0, sum = 0, squares = 0;
    for (int i = 0; i < SAMPLES * CLASSES; i++) {
        errors += pow(got[i] - want[i], 2);
        sum += want[i];
        squares += pow(want[i], 2);
    }
    free(got);
    free(want);
    return sqrt(errors / (squares - sum * sum / (SAMPLES * CLASSES)));
}

static void keep_report(const husk_quantized_weight *weight, void *reports) {
    ((husk_quantized_weight *)reports)[strcmp(weight->name, "fc.weight") == 0] = *weight;
}

static void the_reported_error_is_the_models(void **state) {
    build_model(*state, 1);
    husk_dataset *data = seeded_data();
    husk_quantized_weight reports[2];
    double error;
    husk_graph *small = husk_quantize_int8(
        *state, data, &(husk_int8_opts){.on_weight = keep_report, .user = reports, .output_error = &error});
    assert_true(error > 0 && error < 0.03 && fabs(error_between(small, *state) - error) < 1e-3);
    assert_true(reports[0].dtype == HUSK_I8 && reports[0].folded && reports[1].dtype == HUSK_I8);
    assert_int_equal(husk_tensor_dtype(husk_find(small, "conv.weight")), HUSK_I8);
    assert_null(husk_quantize_int8(small, data, NULL));
    assert_non_null(strstr(husk_last_error(), "f32 weights"));
    husk_graph_free(small);
    husk_dataset_free(data);
}

static void a_layer_that_loses_too_much_stays_in_floats(void **state) {
    build_model(*state, 1000);
    husk_dataset *data = seeded_data();
    husk_quantized_weight reports[2];
    husk_graph *small =
        husk_quantize_int8(*state, data, &(husk_int8_opts){.on_weight = keep_report, .user = reports});
    assert_true(reports[0].dtype == HUSK_I8 && reports[0].output_error == 0);
    assert_true(reports[1].dtype == HUSK_F32 && reports[1].output_error > 0.05);
    assert_true(error_between(small, *state) < 0.03);
    husk_graph_free(small);
    husk_dataset_free(data);
}

static void a_simulated_model_has_gradients_and_needs_no_data(void **state) {
    build_model(*state, 1);
    husk_dataset *data = seeded_data();
    husk_graph *direct = husk_quantize_int8(*state, data, NULL);
    husk_graph *simulated = husk_quantize_int8(*state, data, &(husk_int8_opts){.simulate = true});
    husk_graph *later = husk_quantize_int8(simulated, NULL, NULL);
    assert_agree(outputs_of(simulated), outputs_of(direct), 1e-5);
    assert_agree(outputs_of(later), outputs_of(direct), 1e-6);
    assert_agree(husk_grad(outputs_of(simulated), husk_find(simulated, "fc.weight"), HUSK_MODE_EVAL),
                 husk_grad(outputs_of(*state), husk_find(*state, "fc.weight"), HUSK_MODE_EVAL), 0.02);
    husk_graph_free(direct);
    husk_graph_free(simulated);
    husk_graph_free(later);
    husk_dataset_free(data);
}

static void a_depthwise_layer_gets_a_scale_for_each_channel(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2, 4, 4));
    x = husk_mul(x, husk_constant(*state, HUSK_F32, HUSK_SHAPE(2, 1, 1), (float[]){1, 50}, sizeof(float[2])));
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 2, .kernel = {1, 1}, .groups = 2});
    husk_output(x, "y");
    assert_ok(husk_write(husk_find(*state, "conv.weight"), (float[]){1, 0.02f}, sizeof(float[2])));
    husk_dataset *data = seeded_data();
    husk_graph *direct = husk_quantize_int8(*state, data, &(husk_int8_opts){.tolerance = 1});
    husk_graph *simulated =
        husk_quantize_int8(*state, data, &(husk_int8_opts){.tolerance = 1, .simulate = true});
    husk_graph *later = husk_quantize_int8(simulated, NULL, NULL);
    /* With one scale, the first channel would be off by up to 0.3. */
    assert_agree(outputs_of(direct), outputs_of(*state), 0.02);
    assert_agree(outputs_of(later), outputs_of(direct), 1e-6);
    husk_graph_free(direct);
    husk_graph_free(simulated);
    husk_graph_free(later);
    husk_dataset_free(data);
}

/* Each weight's nearest code is 0.4 too low, which an even input would add up. */
static void the_rounding_errors_of_a_filter_cancel(void **state) {
    float weights[SAMPLE_VALUES] = {127};
    for (int i = 1; i < SAMPLE_VALUES; i++) weights[i] = 10.4f;
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2, 4, 4));
    husk_output(husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 1, .kernel = {4, 4}}), "y");
    assert_ok(husk_write(husk_find(*state, "conv.weight"), weights, sizeof weights));
    husk_dataset *data = seeded_data();
    husk_graph *small = husk_quantize_int8(*state, data, &(husk_int8_opts){.tolerance = 1});
    int8_t codes[SAMPLE_VALUES];
    int sums[2] = {0};
    assert_ok(husk_read(husk_find(small, "conv.weight"), codes, sizeof codes));
    for (int i = 0; i < SAMPLE_VALUES; i++) {
        assert_true(fabsf((float)codes[i] - weights[i]) < 1);
        sums[i / 16] += codes[i];
    }
    assert_int_equal(sums[0], 127 + 156);
    assert_int_equal(sums[1], 166);
    husk_graph_free(small);
    husk_dataset_free(data);
}

static void clipping_stops_the_gradient(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(4), -9, -0.3, 100.6, 200);
    husk_tensor *y = hk_node(&hk_op_simulate_int8, NULL, x, husk_scalar(x, 0.5), husk_scalar(x, 4));
    assert_reads(y, 0, -2, -0.5, 100.5, 125.5);
    assert_reads(husk_grad(y, x, HUSK_MODE_TRAIN), 0, 0, 1, 1, 0);
}

static void ranges_hold_zero_and_drop_a_rare_outlier(void **state) {
    (void)state;
    hk_histogram *histogram = calloc(1, sizeof *histogram);
    assert_true(hk_histogram_coding(histogram).scale > 0);
    seeded_floats(samples, HK_COUNT(samples), 1, 1, 3);
    assert_true(hk_histogram_add(histogram, samples, HK_COUNT(samples)));
    hk_int8_coding coding = hk_histogram_coding(histogram);
    assert_true(coding.zero == 0 && fabsf(coding.scale * 255 - 3) < 0.1);

    for (int i = 0; i < 1 << HK_HISTOGRAM_BITS; i++) histogram->counts[i] *= 1000000;
    assert_true(hk_histogram_add(histogram, (float[]){30}, 1));
    assert_true(hk_histogram_coding(histogram).scale * 255 < 4);
    assert_false(hk_histogram_add(histogram, (float[]){NAN}, 1));
    free(histogram);
}

static void assert_not_quantized(husk_graph *model, husk_dataset *data, const char *cause) {
    assert_null(husk_quantize_int8(model, data, NULL));
    if (!strstr(husk_last_error(), cause)) fail_msg("%s", husk_last_error());
}

static void misuse_is_refused(void **state) {
    build_model(*state, 1);
    husk_dataset *data = seeded_data();
    husk_dataset *other = husk_dataset_new(
        &(husk_dataset_source){.count = 2, .shape = HUSK_SHAPE(7), .samples = samples}, NULL);
    assert_not_quantized(*state, NULL, "needs data");
    assert_not_quantized(*state, other, "does not fit");
    assert_ok(husk_write(husk_find(*state, "norm.bias"), (float[]){0, INFINITY, 0, 0}, sizeof(float[4])));
    assert_not_quantized(*state, data, "not finite");
    husk_dataset_free(data);
    husk_dataset_free(other);
}

static void each_allocation_may_fail(void **state) {
    build_model(*state, 1);
    husk_dataset *data = seeded_data();
    const husk_int8_opts opts = {.samples = 1, .tolerance = 1};
    int64_t first = hk_allocation_count();
    husk_graph_free(husk_quantize_int8(*state, data, &opts));
    for (int64_t i = 0, count = hk_allocation_count() - first; i < count; i++) {
        hk_fail_allocation(hk_allocation_count() + i);
        husk_graph *small = husk_quantize_int8(*state, data, &opts);
        hk_fail_allocation(-1);
        assert_null(small);
        assert_int_equal(husk_last_status(), HUSK_ERR_MEMORY);
    }
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(the_reported_error_is_the_models),
        reference_test(a_layer_that_loses_too_much_stays_in_floats),
        reference_test(a_simulated_model_has_gradients_and_needs_no_data),
        reference_test(a_depthwise_layer_gets_a_scale_for_each_channel),
        reference_test(the_rounding_errors_of_a_filter_cancel),
        reference_test(clipping_stops_the_gradient),
        cmocka_unit_test(ranges_hold_zero_and_drop_a_rare_outlier),
        reference_test(misuse_is_refused),
        reference_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
