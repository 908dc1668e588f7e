/* The integer kernels against the reference device, bit for bit, and what planning makes of the QDQ form. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/integer_conv.h"
#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "test/support/comparing.h"
#include "test/support/support.h"

/* --- Exact sums --------------------------------------------------------------------------------------- */

/* A height of 0 is a product of matrices. */
typedef struct problem {
    int64_t images, channels, height, width, filters;
    int64_t kernel, stride, dilation, padding, groups;
    int zero;
} problem;

/* Half of the codes are the type's extremes, at which a saturating instruction would go wrong. */
static husk_tensor *seeded_codes(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                                 uint64_t seed) {
    size_t count = (size_t)husk_shape_count(shape);
    uint8_t *codes = malloc(count);
    for (size_t i = 0; i < count; i++) {
        int64_t code = hk_min(hk_max(draw(&seed, -128, 383), 0), UINT8_MAX);
        codes[i] = (uint8_t)(dtype == HUSK_I8 ? code - HK_INT8_SHIFT : code);
    }
    husk_tensor *tensor = strcmp(name, "x") == 0 ? husk_input(graph, name, dtype, shape)
                                                 : husk_variable(graph, name, dtype, shape, HUSK_ZEROS);
    assert_ok(husk_write(tensor, codes, count));
    free(codes);
    return tensor;
}

static husk_shape input_shape(problem p) {
    return p.height ? HUSK_SHAPE(p.images, p.channels, p.height, p.width) : HUSK_SHAPE(p.images, p.channels);
}

static husk_shape weight_shape(problem p) {
    return p.height ? HUSK_SHAPE(p.filters, p.channels / p.groups, p.kernel, p.kernel)
                    : HUSK_SHAPE(p.filters, p.channels);
}

static hk_conv_attrs attrs_of(problem p) {
    return (hk_conv_attrs){.window = {.stride = {p.stride, p.stride},
                                      .dilation = {p.dilation, p.dilation},
                                      .pad_before = {p.padding, p.padding},
                                      .pad_after = {p.padding, p.padding}},
                           .groups = p.groups};
}

static husk_tensor *sums(husk_graph *graph, problem p) {
    hk_conv_attrs attrs = attrs_of(p);
    return hk_node(&hk_op_integer_conv, &attrs, seeded_codes(graph, "x", HUSK_U8, input_shape(p), 1),
                   seeded_codes(graph, "w", HUSK_I8, weight_shape(p), 2),
                   husk_full(graph, HUSK_U8, HUSK_SCALAR, p.zero), husk_full(graph, HUSK_I8, HUSK_SCALAR, 0));
}

static void compare(husk_tensor *(*build)(husk_graph *, problem), problem p, double tolerance) {
    husk_graph *tested = husk_graph_new(tested_device, NULL),
               *oracle = husk_graph_new(reference_device, NULL);
    assert_agree(build(tested, p), build(oracle, p), tolerance);
    husk_graph_free(tested);
    husk_graph_free(oracle);
}

static void sums_are_exact(void **state) {
    (void)state;
    static const problem problems[] = {
        {2, 20, 9, 31, 37, 3, 1, 1, 1, 1, 131}, /* tiles, words and vectors that are not whole */
        {2, 3, 21, 39, 20, 5, 2, 1, 2, 1, 7},   /* a picture's planes */
        {1, 24, 9, 9, 32, 1, 2, 1, 0, 1, 255},  /* a stride that steps over rows */
        {1, 10, 8, 7, 6, 3, 1, 2, 3, 2, 100},   /* groups, dilation, and windows of nothing but padding */
        {1, 192, 7, 5, 64, 3, 1, 1, 1, 1, 0},   /* runs cut into passes, and skipped rows of padding */
        {1, 40, 2, 300, 8, 3, 1, 1, 1, 1, 0},   /* rows that are cut into blocks */
        {2, 20, 11, 37, 20, 5, 2, 1, 2, 20, 9}, /* depthwise */
        {19, 70, 0, 0, 33, 1, 1, 1, 0, 1, 128}, /* a product */
    };
    for (int i = 0; i < HK_COUNT(problems); i++) compare(sums, problems[i], 0);
}

/* The device's own instruction has run above. These are the other ones that an x86 has, and the plain twins.
 */
static void every_dot_product_gives_the_same_bits(void **state) {
    (void)state;
    if (strcmp(tested_device->info.kernels, "cpu") != 0) skip();
    static const char *const settings[][2] = {{"pairs", "8"}, {"plain", "4"}, {"signed", "4"}};
    husk_device *own = tested_device;
    for (int i = 0; i < HK_COUNT(settings); i++) {
        setenv("HUSK_INT8_DOT", settings[i][0], 1);
        setenv("HUSK_VECTOR_WIDTH", settings[i][1], 1);
        tested_device = open_test_device();
        compare(sums, (problem){1, 7, 5, 19, 21, 3, 1, 1, 1, 1, 200}, 0);
        if (strcmp(settings[i][0], "plain") != 0)
            compare(sums, (problem){1, 9, 5, 7, 9, 3, 1, 1, 1, 9, 200}, 0);
        husk_device_free(tested_device);
    }
    tested_device = own;
}

static void seeded_shapes_are_exact(void **state) {
    (void)state;
    uint64_t seed = 20;
    for (long i = sweep_count_or_skip(); i > 0; i--) {
        problem p = {.images = draw(&seed, 1, 3), .kernel = draw(&seed, 1, 5), .stride = draw(&seed, 1, 3)};
        bool is_depthwise = i % 3 == 0;
        p.groups = is_depthwise ? draw(&seed, 1, 70) : i % 4 == 0 ? 3 : 1;
        p.channels = p.groups * (is_depthwise ? 1 : draw(&seed, 1, 40));
        p.filters = p.groups * (is_depthwise ? 1 : draw(&seed, 1, 70));
        p.dilation = i % 5 == 0 || i % 9 == 0 ? 2 : 1;
        p.padding = draw(&seed, 0, p.kernel);
        p.height = (p.kernel - 1) * p.dilation + draw(&seed, 1, 20);
        p.width = (p.kernel - 1) * p.dilation + draw(&seed, 1, 60);
        p.zero = (int)draw(&seed, 0, UINT8_MAX);
        compare(sums, p, 0);
    }
}

/* --- The QDQ form ------------------------------------------------------------------------------------- */

/* Scales are powers of two and sums are short, so the float form is exact too. */
static husk_tensor *scalar(husk_graph *graph, husk_dtype dtype, double value) {
    return husk_full(graph, dtype, HUSK_SCALAR, value);
}

static husk_tensor *through_codes(husk_tensor *x, husk_dtype dtype, double scale, int zero) {
    husk_tensor *step = scalar(x->graph, HUSK_F32, scale), *origin = scalar(x->graph, dtype, zero);
    return hk_dequantize_linear(hk_quantize_linear(x, step, origin, 0), step, origin, 0);
}

static husk_tensor *seeded_scales(husk_graph *graph, int64_t count, float least) {
    float scales[32];
    for (int i = 0; i < HK_COUNT(scales); i++) scales[i] = least * (float)(1 + i % 2);
    return husk_constant(graph, HUSK_F32, HUSK_SHAPE(count), scales, (size_t)count * sizeof *scales);
}

static husk_tensor *seeded_weights(husk_graph *graph, const char *name, husk_shape shape, int axis) {
    husk_tensor *scale = seeded_scales(graph, shape.dims[axis], 0x1p-10f);
    return hk_dequantize_linear(seeded_codes(graph, name, HUSK_I8, shape, (uint64_t)name[0]), scale,
                                scalar(graph, HUSK_I8, 0), axis);
}

/* A convolution, a pooling, a residual block with signed codes, a concatenation and a dense layer. */
static husk_tensor *network(husk_graph *graph, problem p) {
    const husk_conv_opts same = {.padding = {1, 1}}, depthwise = {.padding = {1, 1}, .groups = 16};
    husk_tensor *x = hk_dequantize_linear(seeded_codes(graph, "x", HUSK_U8, input_shape(p), 1),
                                          scalar(graph, HUSK_F32, 0x1p-6), scalar(graph, HUSK_U8, p.zero), 0);
    x = husk_relu(husk_conv(x, seeded_weights(graph, "a", HUSK_SHAPE(16, p.channels, 3, 3), 0), &same));
    x = husk_max_pool2d(through_codes(x, HUSK_U8, 0x1p-5, 0), &(husk_pool2d_opts){.kernel = {2, 2}});
    x = through_codes(x, HUSK_U8, 0x1p-5, 0);
    husk_tensor *scales = seeded_scales(graph, 16, 0x1p-5f), *zero = scalar(graph, HUSK_U8, 3);
    husk_tensor *y = hk_dequantize_linear(hk_quantize_linear(x, scales, zero, 1), scales, zero, 1);
    y = husk_conv(y, seeded_weights(graph, "b", HUSK_SHAPE(16, 1, 3, 3), 0), &depthwise);
    y = husk_concat(2, (husk_tensor *[]){husk_add(x, y), x}, 1);
    y = husk_flatten(through_codes(y, HUSK_I8, 0x1p-4, -27));
    return husk_matmul(y, seeded_weights(graph, "c", HUSK_SHAPE(32 * p.height * p.width / 4, 5), 1));
}

static const problem small_images = {.images = 2, .channels = 8, .height = 4, .width = 4, .zero = 120};

static void a_network_passes_bytes(void **state) {
    (void)state;
    compare(network, small_images, 0);
    if (tested_device->info.kind == HUSK_DEVICE_REFERENCE) return;
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    hk_output output = {.tensor = network(graph, small_images)};
    hk_plan *plan;
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    hk_launch_profile launches[16];
    assert_in_range(hk_plan_launch_count(plan), 4, 7);
    assert_ok(hk_plan_profile(plan, NULL, launches));
    int integer_kernels = 0;
    for (int i = 0; i < hk_plan_launch_count(plan); i++)
        integer_kernels += strstr(launches[i].kernel, "int8") != NULL;
    assert_int_equal(integer_kernels, 4);
    husk_graph_free(graph);
}

/* Unsigned weights with a zero point for each filter, and signed inputs whose zero point only a run knows.
 * The reference device computes this one in floats. */
static husk_tensor *with_all_zero_points(husk_graph *graph, problem p) {
    husk_tensor *one = scalar(graph, HUSK_F32, 1);
    husk_tensor *x = hk_dequantize_linear(seeded_codes(graph, "x", HUSK_I8, input_shape(p), 1), one,
                                          input_of(graph, HUSK_I8, HUSK_SCALAR, p.zero), 0);
    husk_tensor *w = hk_dequantize_linear(seeded_codes(graph, "w", HUSK_U8, weight_shape(p), 2), one,
                                          seeded_codes(graph, "z", HUSK_U8, HUSK_SHAPE(p.filters), 3), 0);
    return husk_conv(x, w, &(husk_conv_opts){.padding = {p.padding, p.padding}});
}

static void zero_points_of_any_kind_are_taken_out(void **state) {
    (void)state;
    compare(with_all_zero_points, (problem){2, 5, 4, 6, 8, 3, 1, 1, 1, 1, -3}, 0);
}

static husk_tensor *with_float_weights(husk_graph *graph, problem p) {
    husk_tensor *zero = scalar(graph, HUSK_I8, 0);
    husk_tensor *scales =
        husk_constant(graph, HUSK_F32, HUSK_SHAPE(3), (float[]){0.25f, 0.5f, 0x1p-7f}, sizeof(float[3]));
    husk_tensor *w = husk_parameter(graph, "w", weight_shape(p), husk_init_of(HUSK_INIT_UNIFORM, -2, 2));
    husk_tensor *x = hk_dequantize_linear(seeded_codes(graph, "x", HUSK_U8, input_shape(p), 1),
                                          scalar(graph, HUSK_F32, 1), scalar(graph, HUSK_U8, p.zero), 0);
    return husk_conv(x, hk_dequantize_linear(hk_quantize_linear(w, scales, zero, 0), scales, zero, 0), NULL);
}

static void float_weights_are_quantized_once(void **state) {
    (void)state;
    const problem p = {1, 4, 2, 2, 3, 2, 1, 1, 0, 1, 9};
    compare(with_float_weights, p, 0);
    if (tested_device->info.kind == HUSK_DEVICE_REFERENCE) return;
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    hk_output output = {.tensor = with_float_weights(graph, p)};
    hk_plan *plan;
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    assert_in_range(hk_plan_launch_count(plan), 1, 2); /* the input may need another layout */
    husk_graph_free(graph);
}

static void halves_round_to_even_and_the_rest_saturates(void **state) {
    (void)state;
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(8), 1, 3, 5, -1, -3, 1e30, -INFINITY, NAN);
    husk_tensor *codes = hk_quantize_linear(x, scalar(graph, HUSK_F32, 2), scalar(graph, HUSK_I8, 3), 0);
    assert_reads(codes, 0, 3, 5, 5, 3, 1, 127, -128, -128);
    husk_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_exact),
        cmocka_unit_test(seeded_shapes_are_exact),
        cmocka_unit_test(a_network_passes_bytes),
        cmocka_unit_test(zero_points_of_any_kind_are_taken_out),
        cmocka_unit_test(float_weights_are_quantized_once),
        cmocka_unit_test(halves_round_to_even_and_the_rest_saturates),
        cmocka_unit_test(every_dot_product_gives_the_same_bits),
    };
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
