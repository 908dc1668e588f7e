/* The cpu family's convolution and matmul kernels against the reference device.
 *
 * HUSK_SWEEP=N adds N seeded shapes of each kind; HUSK_VECTOR_WIDTH tries another processor's tiles. */
#include "test/support/comparing.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/plan.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"

/* Winograd's transforms cost about one digit on six points, and two on eight. */
#define DIRECT_TOLERANCE 5e-6
#define WINOGRAD_TOLERANCE 5e-5

typedef struct graphs {
    husk_graph *tested, *reference;
} graphs;

static graphs new_graphs(husk_device *device) {
    return (graphs){husk_graph_new(device, NULL), husk_graph_new(reference_device, NULL)};
}

static void free_graphs(graphs pair) {
    husk_graph_free(pair.tested);
    husk_graph_free(pair.reference);
}

/* Whether computing the tensor launches a kernel with `text` in its name, or as its whole name. */
static bool launches_like(husk_tensor *tensor, const char *text, bool whole) {
    assert_non_null(tensor);
    hk_plan *plan = NULL;
    hk_request request = {.outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    assert_ok(hk_plan_get(tensor->graph, &request, &plan));
    hk_launch_profile profile[32];
    int count = hk_plan_launch_count(plan);
    assert_in_range(count, 1, HK_COUNT(profile));
    assert_ok(hk_plan_profile(plan, NULL, profile));
    bool found = false;
    for (int i = 0; i < count && !found; i++)
        found = whole ? strcmp(profile[i].kernel, text) == 0 : strstr(profile[i].kernel, text) != NULL;
    return found;
}

static bool launches(husk_tensor *tensor, const char *kernel) {
    return launches_like(tensor, kernel, true);
}

/* --- Convolution -------------------------------------------------------------------------------------- */

typedef struct conv_case {
    int64_t batch, channels, height, width, filters, kernel[2];
    husk_conv_opts opts;
    bool fused; /* row-major operands and results, with a bias, a residual and a ReLU */
} conv_case;

/* Values of shape [n, c, h, w] that lie channels-last, as they do inside a network. */
static husk_tensor *images(husk_graph *graph, const char *name, husk_shape shape, bool row_major,
                           uint64_t seed) {
    if (row_major) return seeded_input(graph, name, HUSK_F32, shape, seed);
    const int64_t *dims = shape.dims;
    husk_shape stored = HUSK_SHAPE(dims[0], dims[2], dims[3], dims[1]);
    return husk_permute(seeded_input(graph, name, HUSK_F32, stored, seed), HUSK_AXES(0, 3, 1, 2));
}

enum { FORWARD, DATA_GRAD, WEIGHT_GRAD, PASSES };

static void build_conv(husk_graph *graph, const conv_case *c, husk_tensor *results[PASSES]) {
    int64_t group_channels = c->channels / hk_max(c->opts.groups, 1);
    husk_tensor *x = images(graph, "x", HUSK_SHAPE(c->batch, c->channels, c->height, c->width), c->fused, 1);
    husk_tensor *w =
        images(graph, "w", HUSK_SHAPE(c->filters, group_channels, c->kernel[0], c->kernel[1]), c->fused, 2);
    husk_tensor *y = husk_conv(x, w, &c->opts);
    assert_ok(husk_graph_status(graph));
    husk_tensor *dy = images(graph, "dy", y->shape, c->fused, 3);
    husk_tensor *weighted = husk_mul(y, dy);
    results[FORWARD] = y;
    results[DATA_GRAD] = husk_grad(weighted, x, HUSK_MODE_EVAL);
    results[WEIGHT_GRAD] = husk_grad(weighted, w, HUSK_MODE_EVAL);
    if (c->fused) {
        husk_tensor *bias = seeded_input(graph, "bias", HUSK_F32, HUSK_SHAPE(c->filters), 4);
        results[FORWARD] = husk_relu(husk_add(husk_add_bias(y, bias), dy));
        return;
    }
    for (int i = 0; i < PASSES; i++) results[i] = husk_permute(results[i], HUSK_AXES(0, 2, 3, 1));
}

/* `kernels` are those that the result and the weight gradient must come from, or NULL for any. */
static void check_conv_on(husk_device *device, const conv_case *c, const char *const kernels[2]) {
    graphs pair = new_graphs(device);
    husk_tensor *got[PASSES], *want[PASSES];
    build_conv(pair.tested, c, got);
    build_conv(pair.reference, c, want);
    for (int i = 0; i < PASSES; i++) {
        if (kernels) assert_true(launches(got[i], kernels[i == WEIGHT_GRAD]));
        bool winograd = launches(got[i], i == WEIGHT_GRAD ? "cpu_winograd_weight_grad" : "cpu_winograd");
        assert_agree(got[i], want[i], winograd ? WINOGRAD_TOLERANCE : DIRECT_TOLERANCE);
    }
    free_graphs(pair);
}

static void check_convs(const conv_case *cases, int count, const char *const kernels[2]) {
    for (int i = 0; i < count; i++) check_conv_on(tested_device, &cases[i], kernels);
}

static const char *const direct_kernels[] = {"cpu_conv", "cpu_conv_weight_grad"};
static const char *const pointwise_kernels[] = {"cpu_pointwise", "cpu_conv_weight_grad"};
static const char *const depthwise_kernels[] = {"cpu_depthwise", "cpu_depthwise_weight_grad"};
static const char *const winograd_kernels[] = {"cpu_winograd", "cpu_winograd_weight_grad"};

static void direct_convolution_agrees(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {1, 1, 1, 2, 1, {1, 2}, {.groups = 1}, false},
        /* First layers: a padded copy, taps joined, and several parts. */
        {3, 1, 19, 23, 17, {5, 5}, {.padding = {2, 2}}, false},
        {2, 3, 13, 11, 17, {7, 7}, {.stride = {2, 2}, .padding = {3, 3}}, true},
        /* Padding by the tap; phases of unequal size, and with no tap at all. */
        {2, 17, 7, 11, 17, {3, 2}, {.stride = {2, 3}, .pad_before = {2, 0}, .pad_after = {0, 3}}, false},
        {2, 17, 7, 5, 17, {1, 1}, {.stride = {2, 2}}, false},
        {1,
         34,
         11,
         13,
         34,
         {3, 3},
         {.stride = {2, 1}, .dilation = {2, 3}, .padding = {5, 1}, .groups = 2},
         false},
        /* A depthwise convolution with a multiplier. */
        {2, 3, 5, 7, 9, {3, 3}, {.padding = {1, 1}, .groups = 3}, false},
        /* Several blocks of panels and of weights, with too few pixels to stream them. */
        {1, 131, 3, 3, 137, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}}, false},
    };
    check_convs(cases, HK_COUNT(cases), direct_kernels);
}

static void pointwise_convolution_agrees(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {1, 1, 1, 1, 1, {1, 1}, {.groups = 1}, false},
        {1, 43, 1, 1, 70, {1, 1}, {.groups = 1}, false},
        {2, 17, 7, 5, 19, {1, 1}, {.groups = 1}, true},
    };
    check_convs(cases, HK_COUNT(cases), pointwise_kernels);
}

static void depthwise_convolution_agrees(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {3, 41, 17, 13, 41, {3, 3}, {.padding = {1, 1}, .groups = 41}, false},
        {2,
         41,
         7,
         11,
         41,
         {5, 2},
         {.stride = {2, 3}, .dilation = {1, 2}, .pad_before = {4, 3}, .groups = 41},
         false},
        {1, 3, 1, 5, 3, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}, .groups = 3}, true},
    };
    check_convs(cases, HK_COUNT(cases), depthwise_kernels);
    /* A stride too long for staged rows. */
    check_convs(
        &(conv_case){1, 3, 2, 5, 3, {1, 2}, {.stride = {1, 2000}, .padding = {0, 2000}, .groups = 3}, false},
        1, NULL);
}

static void narrow_groups_agree(void **state) {
    (void)state;
    const int64_t members = hk_cl_device_of(tested_device)->hardware.vector_width / 2, channels = 5 * members;
    const conv_case cases[] = {
        {2, channels, 9, 11, channels, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}, .groups = 5}, false},
        {1, 6, 5, 7, 6, {2, 4}, {.dilation = {2, 1}, .pad_before = {1, 2}, .groups = 3}, true},
    };
    check_convs(cases, HK_COUNT(cases), depthwise_kernels);
}

static void winograd_convolution_agrees(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {3, 17, 15, 19, 19, {3, 3}, {.padding = {1, 1}}, true},
        /* Padding wider than the filter, so that the data gradient starts inside dy. */
        {2, 33, 13, 11, 17, {3, 4}, {.pad_before = {3, 0}, .pad_after = {0, 4}}, false},
        /* Several blocks of weights. */
        {4, 67, 8, 7, 137, {3, 3}, {.padding = {1, 1}}, false},
        /* Eight points. */
        {3, 19, 15, 11, 17, {5, 5}, {.padding = {2, 2}}, false},
    };
    check_convs(cases, HK_COUNT(cases), winograd_kernels);
}

/* Only the forward pass has kernels of its own for such layers. */
static void check_forward(const conv_case *c, const char *kernel, double tolerance) {
    graphs pair = new_graphs(tested_device);
    husk_tensor *got[PASSES], *want[PASSES];
    build_conv(pair.tested, c, got);
    build_conv(pair.reference, c, want);
    assert_true(launches(got[FORWARD], kernel));
    assert_agree(got[FORWARD], want[FORWARD], tolerance);
    free_graphs(pair);
}

static void large_weights_are_streamed(void **state) {
    (void)state;
    check_forward(
        &(conv_case){
            2, 131, 7, 5, 67, {3, 3}, {.stride = {2, 1}, .dilation = {1, 2}, .padding = {1, 2}}, true},
        "cpu_streaming_conv", DIRECT_TOLERANCE);
    check_forward(&(conv_case){1, 517, 5, 7, 137, {1, 1}, {.groups = 1}, false}, "cpu_streaming_conv",
                  DIRECT_TOLERANCE);
    /* Transformed chunk by chunk; and with more image tiles, beforehand. */
    check_forward(&(conv_case){1, 163, 15, 14, 137, {3, 3}, {.padding = {1, 1}}, false}, "cpu_winograd",
                  WINOGRAD_TOLERANCE);
    check_forward(&(conv_case){1, 83, 15, 14, 71, {3, 3}, {.padding = {1, 1}}, false}, "cpu_winograd",
                  WINOGRAD_TOLERANCE);
}

static void overwrite(husk_tensor *input, int64_t index, float value) {
    size_t bytes = (size_t)husk_shape_count(input->shape) * sizeof(float);
    float *values = malloc(bytes);
    assert_non_null(values);
    assert_ok(husk_read(input, values, bytes));
    values[index] = value;
    assert_ok(husk_write(input, values, bytes));
    free(values);
}

static void winograd_keeps_nan_and_infinity_in_their_windows(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {3, 17, 15, 19, 19, {3, 3}, {.padding = {1, 1}}, false},
        {3, 19, 15, 11, 17, {5, 5}, {.padding = {2, 2}}, false},
    };
    for (int c = 0; c < HK_COUNT(cases); c++) {
        graphs pair = new_graphs(tested_device);
        husk_tensor *results[2][PASSES];
        for (int i = 0; i < 2; i++) {
            husk_graph *graph = i == 0 ? pair.tested : pair.reference;
            build_conv(graph, &cases[c], results[i]);
            husk_tensor *x = husk_find(graph, "x"), *dy = husk_find(graph, "dy");
            /* These lie far apart, and at many places of their image tiles. */
            for (int64_t at = 0; at < husk_shape_count(x->shape); at += 1201)
                overwrite(x, at, at % 2 ? INFINITY : NAN);
            overwrite(dy, husk_shape_count(dy->shape) / 2, -INFINITY);
            overwrite(dy, husk_shape_count(dy->shape) - 1, NAN);
        }
        for (int pass = 0; pass < PASSES; pass++) {
            assert_true(launches(results[0][pass], winograd_kernels[pass == WEIGHT_GRAD]));
            assert_agree(results[0][pass], results[1][pass], WINOGRAD_TOLERANCE);
        }
        free_graphs(pair);
    }
}

static void build_quantized(husk_graph *graph, const conv_case *c, husk_dtype dtype,
                            husk_tensor *results[2]) {
    husk_shape filters =
        HUSK_SHAPE(c->filters, c->channels / hk_max(c->opts.groups, 1), c->kernel[0], c->kernel[1]);
    husk_tensor *x = images(graph, "x", HUSK_SHAPE(c->batch, c->channels, c->height, c->width), false, 1);
    husk_tensor *rows =
        seeded_input(graph, "w", HUSK_F32, HUSK_SHAPE(c->filters, hk_shape_product(filters, 1, 4)), 2);
    results[FORWARD] = husk_quantized_conv(x, husk_quantize(rows, dtype), filters, &c->opts);
    assert_ok(husk_graph_status(graph));
    overwrite(husk_find(graph, "x"), 5, INFINITY);
    husk_tensor *dy = images(graph, "dy", results[FORWARD]->shape, false, 3);
    results[DATA_GRAD] = husk_grad(husk_mul(results[FORWARD], dy), x, HUSK_MODE_EVAL);
}

static void quantized_weights_are_read_from_their_blocks(void **state) {
    (void)state;
    static const struct {
        conv_case conv;
        husk_dtype dtype;
        const char *kernel;
    } cases[] = {
        {{1, 131, 7, 5, 37, {3, 2}, {.stride = {2, 1}, .padding = {1, 1}}, false},
         HUSK_Q8_0,
         "cpu_streaming_conv"},
        {{2, 19, 23, 13, 3, {1, 1}, {.groups = 1}, false}, HUSK_Q4_0, "cpu_streaming_conv"},
        {{2, 37, 15, 14, 21, {3, 3}, {.padding = {1, 1}}, false}, HUSK_Q8_0, "cpu_winograd"},
        {{1, 163, 15, 14, 67, {3, 3}, {.padding = {1, 1}}, false}, HUSK_Q4_0, "cpu_winograd"},
        {{1, 10, 7, 5, 34, {3, 3}, {.stride = {2, 2}, .groups = 2}, false}, HUSK_Q4_0, "cpu_conv"},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        graphs pair = new_graphs(tested_device);
        husk_tensor *got[2], *want[2];
        build_quantized(pair.tested, &cases[i].conv, cases[i].dtype, got);
        build_quantized(pair.reference, &cases[i].conv, cases[i].dtype, want);
        assert_true(launches(got[FORWARD], cases[i].kernel));
        assert_false(launches(got[FORWARD], "dequantize"));
        assert_agree(got[FORWARD], want[FORWARD], WINOGRAD_TOLERANCE);
        if (cases[i].conv.opts.groups > 1) assert_agree(got[DATA_GRAD], want[DATA_GRAD], DIRECT_TOLERANCE);
        free_graphs(pair);
    }
}

/* Small integers make the sums exact, so that both devices see the same ties. */
static husk_tensor *small_integers(husk_graph *graph, const char *name, husk_shape shape, uint64_t seed,
                                   bool with_nan) {
    int64_t count = husk_shape_count(shape);
    float *values = calloc((size_t)count, sizeof *values);
    assert_non_null(values);
    seeded_floats(values, count, seed, -2, 2);
    for (int64_t i = 0; i < count; i++) values[i] = roundf(values[i]);
    if (with_nan) values[count / 2] = NAN;
    husk_tensor *input = husk_input(graph, name, HUSK_F32, shape);
    assert_ok(husk_write(input, values, (size_t)count * sizeof *values));
    free(values);
    return input;
}

static void check_pooled(const conv_case *c, bool with_nan) {
    graphs pair = new_graphs(tested_device);
    husk_tensor *pooled[2], *gradient[2];
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = i == 0 ? pair.tested : pair.reference;
        husk_shape filters = HUSK_SHAPE(c->filters, c->channels / c->opts.groups, c->kernel[0], c->kernel[1]);
        husk_tensor *x =
            small_integers(graph, "x", HUSK_SHAPE(c->batch, c->channels, c->height, c->width), 1, with_nan);
        husk_tensor *w = small_integers(graph, "w", filters, 2, false);
        pooled[i] = husk_max_pool2d(husk_conv(x, w, &c->opts), &(husk_pool2d_opts){.kernel = {2, 2}});
        assert_ok(husk_graph_status(graph));
        husk_tensor *dy = small_integers(graph, "dy", pooled[i]->shape, 3, false);
        gradient[i] = husk_grad(husk_mul(pooled[i], dy), w, HUSK_MODE_EVAL);
    }
    assert_false(launches_like(pooled[0], "pool", false));
    assert_agree(pooled[0], pooled[1], 0);
    if (!with_nan) {
        assert_true(launches(gradient[0], "cpu_pooled_weight_grad"));
        assert_agree(gradient[0], gradient[1], 0);
    }
    free_graphs(pair);
}

static void pooling_fuses_with_its_convolution(void **state) {
    (void)state;
    static const conv_case first_layer = {3, 1, 23, 19, 17, {5, 5}, {.padding = {2, 2}, .groups = 1}, true};
    static const conv_case strided = {
        2, 34, 13, 18, 34, {3, 2}, {.stride = {2, 3}, .padding = {1, 2}, .groups = 2}, true};
    check_pooled(&first_layer, false);
    check_pooled(&first_layer, true);
    check_pooled(&strided, false);
}

/* Large enough for programs of their own, in which every size is a constant. */
static void specialized_convolution_agrees(void **state) {
    (void)state;
    static const conv_case winograd = {16, 32, 16, 16, 32, {3, 3}, {.padding = {1, 1}}, false};
    static const conv_case direct = {16,   32, 24, 24, 48, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}},
                                     false};
    check_convs(&winograd, 1, winograd_kernels);
    check_convs(&direct, 1, direct_kernels);
}

/* --- Matrix products ---------------------------------------------------------------------------------- */

typedef enum operand_form { PLAIN, TRANSPOSED, STRIDED /* every other column, backwards */ } operand_form;

typedef struct matmul_case {
    int64_t rows, columns, depth;
    operand_form forms[2];
    husk_shape batches[2];
} matmul_case;

static husk_tensor *operand(husk_graph *graph, const matmul_case *c, int index) {
    int64_t rows = index == 0 ? c->rows : c->depth, columns = index == 0 ? c->depth : c->columns;
    operand_form form = c->forms[index];
    husk_shape shape = c->batches[index];
    shape.dims[shape.rank++] = form == TRANSPOSED ? columns : rows;
    shape.dims[shape.rank++] = form == TRANSPOSED ? rows : form == STRIDED ? 2 * columns : columns;
    husk_tensor *stored = seeded_input(graph, index == 0 ? "a" : "b", HUSK_F32, shape, 1 + (uint64_t)index);
    if (form == STRIDED) return husk_slice(stored, -1, -1, 0, -2);
    return form == TRANSPOSED ? husk_transpose(stored, -1, -2) : stored;
}

static void check_matmul(const matmul_case *c) {
    graphs pair = new_graphs(tested_device);
    husk_tensor *got = husk_matmul(operand(pair.tested, c, 0), operand(pair.tested, c, 1));
    husk_tensor *want = husk_matmul(operand(pair.reference, c, 0), operand(pair.reference, c, 1));
    assert_true(launches(got, "cpu_matmul"));
    assert_agree(got, want, DIRECT_TOLERANCE);
    free_graphs(pair);
}

static void matmul_agrees_in_every_layout(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 1, 2}, {7, 3, 5}, {1, 17, 259}, {67, 41, 517}};
    for (int i = 0; i < HK_COUNT(sizes); i++) {
        for (int forms = 0; forms < 9; forms++)
            check_matmul(
                &(matmul_case){sizes[i][0], sizes[i][1], sizes[i][2], .forms = {forms / 3, forms % 3}});
    }
}

static void matmul_agrees_across_blocks(void **state) {
    (void)state;
    check_matmul(&(matmul_case){263, 281, 13, .forms = {PLAIN, TRANSPOSED}});
    check_matmul(&(matmul_case){263, 139, 263, .forms = {TRANSPOSED, PLAIN}});
    /* So many rows that workers keep their panels. */
    check_matmul(&(matmul_case){1031, 67, 131, .forms = {PLAIN, TRANSPOSED}});
}

static void fixed_weights_stay_packed(void **state) {
    (void)state;
    enum { ROWS = 19, INPUTS = 517, OUTPUTS = 263 };
    static float values[INPUTS * OUTPUTS];
    graphs pair = new_graphs(tested_device);
    husk_tensor *y[2], *weights[2];
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = i == 0 ? pair.tested : pair.reference;
        weights[i] = husk_variable(graph, "w", HUSK_F32, HUSK_SHAPE(INPUTS, OUTPUTS), HUSK_ZEROS);
        y[i] = husk_matmul(seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(ROWS, INPUTS), 1), weights[i]);
    }
    /* The second weights must replace the packed ones. */
    for (uint64_t seed = 2; seed < 4; seed++) {
        seeded_floats(values, HK_COUNT(values), seed, -1, 1);
        for (int i = 0; i < 2; i++) assert_ok(husk_write(weights[i], values, sizeof values));
        assert_agree(y[0], y[1], DIRECT_TOLERANCE);
    }
    assert_true(launches(y[0], "cpu_streaming_conv"));
    assert_false(launches(y[0], "cpu_pack_weights"));
    free_graphs(pair);
}

static void batched_matmul_agrees(void **state) {
    (void)state;
    check_matmul(&(matmul_case){7, 17, 5, {PLAIN, TRANSPOSED}, {HUSK_SHAPE(3), HUSK_SHAPE(3)}});
    check_matmul(&(matmul_case){7, 17, 5, {TRANSPOSED, PLAIN}, {HUSK_SHAPE(2, 1), HUSK_SHAPE(1, 3)}});
    check_matmul(&(matmul_case){7, 17, 5, {STRIDED, PLAIN}, {HUSK_SHAPE(2, 1, 2), HUSK_SHAPE(3, 1)}});
}

/* --- Repeatability and the sweep ---------------------------------------------------------------------- */

static void results_repeat_bit_for_bit(void **state) {
    (void)state;
    static const conv_case c = {16, 32, 16, 16, 32, {3, 3}, {.padding = {1, 1}}, false};
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *results[PASSES];
    build_conv(graph, &c, results);
    for (int i = 0; i < PASSES; i++) {
        int64_t count = 0;
        float *first = read_all(results[i], &count);
        for (int run = 0; run < 10; run++) {
            float *again = read_all(results[i], NULL);
            assert_memory_equal(first, again, (size_t)count * sizeof(float));
            free(again);
        }
        free(first);
    }
    husk_graph_free(graph);
}

static conv_case drawn_conv(uint64_t *seed) {
    enum { ANY, GROUPED, DEPTHWISE, UNIT_STRIDE };
    int64_t kind = draw(seed, ANY, UNIT_STRIDE);
    int64_t groups = kind == GROUPED ? draw(seed, 2, 3) : kind == DEPTHWISE ? draw(seed, 2, 70) : 1;
    int64_t most = kind == DEPTHWISE ? 1 : kind == GROUPED ? 20 : 70;
    conv_case c = {.batch = draw(seed, 1, 4), .opts.groups = groups};
    c.channels = groups * draw(seed, 1, most);
    c.filters = groups * draw(seed, 1, most);
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) {
        c.kernel[i] = draw(seed, kind == UNIT_STRIDE ? 3 : 1, 7);
        c.opts.stride[i] = kind == UNIT_STRIDE ? 1 : draw(seed, 1, 3);
        c.opts.dilation[i] = kind == UNIT_STRIDE ? 1 : draw(seed, 1, 2);
        c.opts.pad_before[i] = draw(seed, 0, 3);
        c.opts.pad_after[i] = draw(seed, 0, 3);
        int64_t least =
            (c.kernel[i] - 1) * c.opts.dilation[i] + 1 - c.opts.pad_before[i] - c.opts.pad_after[i];
        sizes[i] = hk_max(least, 1) + draw(seed, 0, 14);
    }
    c.height = sizes[0];
    c.width = sizes[1];
    return c;
}

static void seeded_shapes_agree(void **state) {
    (void)state;
    long count = sweep_count_or_skip();
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        print_message("shapes of seed %d\n", (int)i);
        uint64_t seed = i;
        conv_case conv = drawn_conv(&seed);
        check_convs(&conv, 1, NULL);
        matmul_case matmul = {.rows = draw(&seed, 1, 300)};
        matmul.columns = draw(&seed, 1, 150);
        matmul.depth = draw(&seed, 2, 600);
        for (int j = 0; j < 2; j++) matmul.forms[j] = (operand_form)draw(&seed, PLAIN, STRIDED);
        check_matmul(&matmul);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_convolution_agrees),
        cmocka_unit_test(pointwise_convolution_agrees),
        cmocka_unit_test(depthwise_convolution_agrees),
        cmocka_unit_test(narrow_groups_agree),
        cmocka_unit_test(winograd_convolution_agrees),
        cmocka_unit_test(winograd_keeps_nan_and_infinity_in_their_windows),
        cmocka_unit_test(large_weights_are_streamed),
        cmocka_unit_test(quantized_weights_are_read_from_their_blocks),
        cmocka_unit_test(pooling_fuses_with_its_convolution),
        cmocka_unit_test(specialized_convolution_agrees),
        cmocka_unit_test(matmul_agrees_in_every_layout),
        cmocka_unit_test(matmul_agrees_across_blocks),
        cmocka_unit_test(fixed_weights_stay_packed),
        cmocka_unit_test(batched_matmul_agrees),
        cmocka_unit_test(results_repeat_bit_for_bit),
        cmocka_unit_test(seeded_shapes_agree),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    setenv("HUSK_KERNELS", "cpu", 1);
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
