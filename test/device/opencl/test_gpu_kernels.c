/* The gpu family's convolutions and matmuls against the reference device, on whatever OpenCL device there is.
 * Operands round to small integers, which every precision multiplies and sums exactly, so results must be
 * equal. $HUSK_GPU_SWEEP sets the number of random shapes and tilings, and $HUSK_GPU_SEED the first one's
 * seed. */

#include <stdlib.h>

#include "core/ops/integer_conv.h"
#include "core/ops/matmul.h"
#include "core/ops/reduce.h"
#include "test/device/opencl/support/gpu_products.h"

/* --- Convolutions --------------------------------------------------------------------------------------- */

static void strides_dilation_padding_and_groups(void **state) {
    (void)state;
    check_planned(&awkward, FP32, "gpu_conv");
    check_planned(&awkward, TF32, "gpu_conv");
    /* Three of the four phases of this data gradient get no tap. */
    check_planned(&(layer){1, 8, 5, 6, 16, 1, {1, 1}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, BF16, "gpu_conv");
}

static void first_layers_and_single_elements(void **state) {
    (void)state;
    check_planned(&(layer){2, 3, 9, 9, 17, 1, {5, 5}, {1, 1}, {1, 1}, {2, 2}, {2, 2}}, TF32, "gpu_conv");
    check_planned(&(layer){1, 1, 1, 1, 2, 1, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, FP32, "gpu_conv");
}

static void first_layers_are_rearranged(void **state) {
    (void)state;
    hk_cl_device_of(devices[0])->all_are_large = true;
    const layer squares = {2, 3, 12, 10, 8, 1, {7, 4}, {2, 2}, {1, 1}, {3, 2}, {3, 0}};
    const layer patches = {2, 2, 9, 8, 8, 1, {3, 4}, {3, 4}, {1, 1}, {0, 0}, {0, 0}};
    for (int i = 0; i < 4; i++) {
        pair p = new_pair(i < 2 ? BF16 : TF32);
        const layer *l = i < 2 ? &squares : &patches;
        hk_gemm_kind kind = i % 2 ? HK_GEMM_WEIGHT_GRAD : HK_GEMM_CONV;
        assert_agree(conv_node(p.graphs[0], l, kind), conv_node(p.graphs[1], l, kind), 0);
        free_pair(p);
    }
    hk_cl_device_of(devices[0])->all_are_large = false;
}

static husk_tensor *conv_of_bytes(husk_graph *graph, const layer *l, int zero) {
    const husk_tensor *conv = conv_node(graph, l, HK_GEMM_CONV);
    /* The operands run from -4 to 4, so this reaches both ends of the codes. */
    husk_tensor *x = conv->inputs[0], *step = husk_scalar(x, 31.9);
    x = husk_mul(husk_add(x, husk_scalar(x, 4)), step);
    husk_tensor *sums =
        hk_node(&hk_op_integer_conv, conv->attrs, husk_cast(x, HUSK_U8),
                husk_cast(husk_mul(conv->inputs[1], step), HUSK_I8),
                husk_full(graph, HUSK_U8, HUSK_SCALAR, zero), husk_full(graph, HUSK_I8, HUSK_SCALAR, 0));
    return husk_cast(sums, HUSK_F32);
}

static void bytes_on_tensor_cores(void **state) {
    (void)state;
    hk_cl_device_of(devices[0])->all_are_large = true;
    const layer pointwise = {9, 96, 9, 9, 36, 2, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    const layer first = {2, 3, 12, 10, 8, 1, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
    const layer *layers[] = {&common, &pointwise, &first};
    for (int i = 0; i < HK_COUNT(layers); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = conv_of_bytes(p.graphs[0], layers[i], 100 * i);
        assert_agree(got, conv_of_bytes(p.graphs[1], layers[i], 100 * i), 0);
        assert_int_equal(launches_named(got, i < 2 ? "gpu_int8_conv" : "gpu_conv"), 1);
        free_pair(p);
    }
    hk_cl_device_of(devices[0])->all_are_large = false;
}

static void depthwise(void **state) {
    (void)state;
    check_planned(&(layer){2, 68, 6, 7, 68, 68, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, TF32,
                  "gpu_depthwise");
    check_planned(&(layer){3, 7, 13, 17, 7, 7, {2, 5}, {2, 3}, {3, 2}, {0, 4}, {2, 1}}, FP32,
                  "gpu_depthwise");
}

static void tilings_with_sliced_k_slabs_and_split_k(void **state) {
    (void)state;
    check_variant(&common, HK_GEMM_CONV, (variant){FP32, 0, {128, 64, 8, 8, 8, 2, 2, .splits = 1}});
    check_variant(&common, HK_GEMM_DATA_GRAD, (variant){FP32, 0, {32, 16, 32, 4, 4, 4, 2, .splits = 5}});
    check_variant(&common, HK_GEMM_CONV, (variant){TF32, 0, {64, 48, 32, 1, 3, 2, 3, .splits = 2}});
    check_variant(&common, HK_GEMM_DATA_GRAD, (variant){BF16, 3, {128, 32, 32, 2, 1, 2, 4, .splits = 1}});
    check_variant(&common, HK_GEMM_WEIGHT_GRAD, (variant){BF16, 3, {32, 64, 32, 1, 2, 2, 2, .splits = 3}});
    check_variant(&awkward, HK_GEMM_WEIGHT_GRAD, (variant){BF16, 2, {16, 32, 32, 1, 2, 1, 2, .splits = 1}});
}

static void halo_tiles(void **state) {
    (void)state;
    const layer dilated = {2, 12, 8, 9, 10, 2, {2, 3}, {1, 1}, {3, 1}, {1, 2}, {3, 0}};
    check_variant(&common, HK_GEMM_CONV,
                  (variant){TF32, 0, {32, 16, 144, 2, 1, 2, 2, .splits = 1, .halo = 1}});
    check_variant(&common, HK_GEMM_DATA_GRAD,
                  (variant){BF16, 1, {64, 16, 144, 4, 1, 1, 2, .splits = 2, .halo = 1}});
    check_variant(&common, HK_GEMM_WEIGHT_GRAD,
                  (variant){BF16, 3, {32, 144, 32, 1, 3, 2, 3, .splits = 2, .halo = 1}});
    check_variant(&awkward, HK_GEMM_CONV,
                  (variant){BF16, 0, {16, 16, 96, 1, 1, 6, 2, .splits = 1, .halo = 1}});
    check_variant(&dilated, HK_GEMM_DATA_GRAD,
                  (variant){TF32, 0, {64, 16, 48, 2, 1, 2, 2, .splits = 1, .halo = 1}});
    check_variant(&awkward, HK_GEMM_WEIGHT_GRAD,
                  (variant){TF32, 0, {16, 96, 16, 1, 3, 2, 2, .splits = 1, .halo = 1}});
}

/* Each way in which the shared operand reaches local memory: copied or staged, along k or across it. */
static void wgmma_engine(void **state) {
    (void)state;
    if (!usual_limits.wgmma) skip();
    const layer strided = {2, 16, 9, 8, 24, 1, {3, 2}, {2, 2}, {1, 1}, {1, 0}, {1, 1}};
    const layer deep = {2, 72, 5, 6, 24, 1, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    check_variant(&common, HK_GEMM_CONV,
                  (variant){TF32, 0, {128, 32, 72, 4, 1, 1, 2, .splits = 1, .halo = 1, .wgmma = 1}});
    check_variant(&common, HK_GEMM_DATA_GRAD,
                  (variant){TF32, 0, {64, 32, 72, 4, 2, 1, 3, .splits = 2, .halo = 1, .wgmma = 1}});
    check_variant(&deep, HK_GEMM_WEIGHT_GRAD,
                  (variant){TF32, 0, {16, 128, 16, 1, 4, 1, 2, .splits = 1, .halo = 1, .wgmma = 1}});
    check_variant(&deep, HK_GEMM_WEIGHT_GRAD,
                  (variant){BF16, 3, {32, 256, 32, 1, 8, 1, 3, .splits = 1, .halo = 1, .wgmma = 1}});
    check_variant(&strided, HK_GEMM_CONV,
                  (variant){BF16, 3, {64, 32, 32, 4, 1, 1, 4, .splits = 1, .wgmma = 1}});
    check_variant(&strided, HK_GEMM_CONV,
                  (variant){BF16, 0, {64, 16, 128, 4, 1, 1, 2, .splits = 1, .wgmma = 1}});
    check_variant(&strided, HK_GEMM_DATA_GRAD,
                  (variant){BF16, 1, {64, 16, 32, 4, 1, 1, 2, .splits = 1, .wgmma = 1}});
    check_variant(&strided, HK_GEMM_WEIGHT_GRAD,
                  (variant){TF32, 0, {64, 48, 16, 4, 1, 1, 2, .splits = 2, .wgmma = 1}});
}

static void wgmma_engine_with_a_packed_operand(void **state) {
    (void)state;
    if (!usual_limits.wgmma) skip();
    const layer deep = {2, 72, 5, 6, 21, 1, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    check_variant(
        &common, HK_GEMM_CONV,
        (variant){BF16, 1, {64, 32, 144, 4, 1, 1, 2, .splits = 1, .halo = 1, .wgmma = 1, .packed = 1}});
    /* A line of these weights has more chunks than the group has work-items. */
    check_variant(
        &(layer){2, 19, 6, 5, 9, 1, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, HK_GEMM_CONV,
        (variant){BF16, 0, {64, 16, 144, 4, 1, 1, 2, .splits = 1, .halo = 1, .wgmma = 1, .packed = 1}});
    check_variant(&awkward, HK_GEMM_DATA_GRAD,
                  (variant){TF32, 0, {64, 16, 16, 4, 1, 1, 3, .splits = 1, .wgmma = 1, .packed = 1}});
    check_variant(
        &deep, HK_GEMM_WEIGHT_GRAD,
        (variant){TF32, 0, {16, 128, 16, 1, 4, 1, 2, .splits = 2, .halo = 1, .wgmma = 1, .packed = 1}});
}

/* More tiles than the device has room for, of which the last is partly empty. */
static void tiles_of_uneven_sizes(void **state) {
    (void)state;
    if (!usual_limits.wgmma) skip();
    const layer tall = {2, 16, 10, 12, 120, 1, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    check_variant(&tall, HK_GEMM_CONV,
                  (variant){BF16, 3, {192, 48, 32, 12, 1, 1, 2, .splits = 1, .wgmma = 1}});
    check_variant(
        &tall, HK_GEMM_DATA_GRAD,
        (variant){TF32, 0, {192, 16, 32, 12, 1, 1, 2, .splits = 1, .halo = 1, .wgmma = 1, .packed = 1}});
    check_variant(&tall, HK_GEMM_WEIGHT_GRAD,
                  (variant){BF16, 3, {192, 32, 32, 4, 1, 1, 2, .splits = 2, .wgmma = 1}});
    check_variant(&tall, HK_GEMM_CONV,
                  (variant){TF32, 0, {64, 112, 16, 4, 1, 1, 2, .splits = 1, .wgmma = 1}});
}

static void persistent_groups(void **state) {
    (void)state;
    if (!usual_limits.wgmma) skip();
    int64_t images = hk_max(4 * hk_cl_device_of(devices[0])->hardware.compute_units, 14);
    const layer windows = {images, 16, 15, 15, 16, 1, {1, 2}, {1, 1}, {1, 1}, {0, 1}, {0, 0}};
    const layer pointwise = {images, 16, 15, 15, 72, 1, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    check_variant(
        &windows, HK_GEMM_CONV,
        (variant){BF16, 3, {64, 16, 32, 4, 1, 1, 2, .splits = 1, .halo = 1, .wgmma = 1, .persistent = 1}});
    check_variant(
        &pointwise, HK_GEMM_DATA_GRAD,
        (variant){TF32, 0, {64, 16, 32, 4, 1, 1, 3, .splits = 1, .wgmma = 1, .packed = 1, .persistent = 1}});
}

static void halves(void **state) {
    (void)state;
    check_variant(&common, HK_GEMM_CONV, (variant){FP16, 1, {64, 32, 32, 2, 1, 1, 2, .splits = 1}});
    check_variant(&common, HK_GEMM_WEIGHT_GRAD, (variant){FP32, 3, {32, 32, 8, 8, 8, 1, 2, .splits = 2}});
    if (usual_limits.wgmma)
        check_variant(&common, HK_GEMM_DATA_GRAD,
                      (variant){FP16, 3, {64, 32, 32, 4, 1, 1, 2, .splits = 1, .wgmma = 1}});
}

static void pooling_in_the_epilogue(void **state) {
    (void)state;
    const layer first = {2, 1, 9, 8, 6, 1, {3, 3}, {1, 1}, {1, 1}, {0, 1}, {0, 1}};
    const layer *layers[] = {&first, &common, &awkward};
    const int precisions[] = {FP32, TF32, BF16};
    for (int i = 0; i < HK_COUNT(layers); i++) {
        pair p = new_pair(precisions[i]);
        husk_tensor *got = pooled_node(p.graphs[0], layers[i], true);
        assert_agree(got, pooled_node(p.graphs[1], layers[i], true), 0);
        assert_int_equal(launches_named(got, "gpu_conv_pool"), 1);
        free_pair(p);
    }
}

/* --- Matrix products ------------------------------------------------------------------------------------ */

static void matmuls_in_every_order(void **state) {
    (void)state;
    const struct {
        matrices sizes;
        variant way;
    } cases[] = {
        {{1, 33, 65, 17, false, false}, {FP32, 0, {32, 64, 16, 8, 16, 1, 2, .splits = 1}}},
        {{3, 20, 36, 40, true, true}, {FP32, 0, {16, 32, 8, 4, 8, 2, 2, .splits = 2}}},
        {{2, 17, 34, 68, false, true}, {TF32, 0, {16, 32, 64, 1, 2, 2, 2, .splits = 1}}},
        {{1, 36, 20, 67, true, false}, {TF32, 0, {32, 16, 16, 2, 1, 1, 4, .splits = 1}}},
        {{1, 24, 17, 136, false, true}, {BF16, 3, {16, 16, 128, 1, 1, 4, 2, .splits = 1}}},
        {{2, 18, 31, 33, true, false}, {BF16, 0, {32, 32, 32, 2, 2, 1, 3, .splits = 1}}},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(cases[i].way.precision);
        assert_agree(tiled(matmul_node(p.graphs[0], &cases[i].sizes), &cases[i].way, &usual_limits),
                     matmul_node(p.graphs[1], &cases[i].sizes), 0);
        free_pair(p);
    }
}

/* Reversed, stepped, offset and broadcast operands, with a bias and a ReLU after the product. */
static husk_tensor *product_of_views(husk_graph *graph) {
    husk_tensor *a = husk_slice(operand(graph, "a", HUSK_SHAPE(2, 1, 19, 48)), 3, 47, 0, -2);
    husk_tensor *b = husk_slice(operand(graph, "b", HUSK_SHAPE(3, 24, 16)), 2, 2, 14, 1);
    return husk_relu(husk_add(husk_matmul(a, b), integers(graph, "c", HUSK_SHAPE(12))));
}

static void views_and_epilogues_take_one_launch(void **state) {
    (void)state;
    for (int precision = FP32; precision <= TF32; precision++) {
        pair p = new_pair(precision);
        husk_tensor *got = product_of_views(p.graphs[0]);
        assert_agree(got, product_of_views(p.graphs[1]), 0);
        assert_int_equal(launches_named(got, ""), 1);
        free_pair(p);
    }
}

/* A product with 1 shows how an operand is rounded: to nearest, with NaN and the largest exponents intact. */
static void operands_are_rounded_to_nearest(void **state) {
    (void)state;
    const double up = 1 + 0x1p-10, far_up = 1 + 0x1p-7, value = 1 + 0x3p-12, far_value = 1 + 0x3p-9;
    const double expected[][5] = {[FP32] = {value, far_value, -value, 0x1p127, NAN},
                                  [TF32] = {up, far_value, -up, 0x1p127, NAN},
                                  [BF16] = {1, far_up, -1, 0x1p127, NAN}};
    for (int precision = FP32; precision <= BF16; precision++) {
        pair p = new_pair(precision);
        husk_tensor *column = input_from(p.graphs[0], HUSK_F32, HUSK_SHAPE(5, 1), expected[FP32], 5);
        husk_tensor *one = input_of(p.graphs[0], HUSK_F32, HUSK_SHAPE(1, 1), 1);
        check_reads(hk_node(&hk_op_matmul, NULL, column, one), 0, expected[precision], 5, __FILE__, __LINE__);
        free_pair(p);
    }
}

/* --- Batch norm ----------------------------------------------------------------------------------------- */

/* The gradient for a batch norm's scales: sums of normalized values, which need the mean and the variance. */
static husk_tensor *normalized_sums(husk_graph *graph, const layer *l) {
    husk_tensor *conv = conv_node(graph, l, HK_GEMM_CONV);
    /* A mean of some thousand deviations. */
    int64_t count = 0;
    float *x = read_all(conv->inputs[0], &count);
    for (int64_t i = 0; i < count; i++) x[i] += 8192;
    assert_ok(husk_write(conv->inputs[0], x, (size_t)count * sizeof *x));
    free(x);
    husk_tensor *biased = husk_add(conv, integers(graph, "bias", HUSK_SHAPE(1, l->k, 1, 1)));
    husk_tensor *y = husk_batch_norm(biased, &(husk_norm_opts){.name = "norm"});
    husk_tensor *weights = husk_add(integers(graph, "target", y->shape), husk_scalar(y, 1));
    husk_tensor *loss = husk_sum(husk_mul(husk_relu(y), weights), HUSK_AXES(0, 1, 2, 3));
    return husk_grad(loss, husk_find(graph, "norm.weight"), HUSK_MODE_TRAIN);
}

static void statistics_come_from_the_tiles(void **state) {
    (void)state;
    /* The second leaves its last tile partly empty. */
    const layer layers[] = {{4, 4, 10, 10, 12, 2, {3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
                            {3, 4, 11, 9, 12, 2, {3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}};
    for (int i = 0; i < HK_COUNT(layers); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = normalized_sums(p.graphs[0], &layers[i]);
        /* Moments are rounded at the size of the mean, up to 2^13 deviations: 2^-10 of the variance. */
        assert_agree(got, normalized_sums(p.graphs[1], &layers[i]), 0x1p-10);
        /* The one that remains is the gradient's own. */
        assert_int_equal(passes_that_reduce(got), 1);
        free_pair(p);
    }
}

/* The gradients for the filters and for the norm's weights, of which some are negative and one is zero. */
static husk_tensor *normalized_pooling_gradients(husk_graph *graph) {
    const layer l = {4, 8, 8, 8, 6, 1, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    husk_tensor *conv = conv_node(graph, &l, HK_GEMM_CONV);
    husk_tensor *y = husk_relu(husk_batch_norm(conv, &(husk_norm_opts){.name = "norm"}));
    husk_tensor *scales = husk_find(graph, "norm.weight");
    assert_ok(husk_write(scales, (float[]){1, -2, 0, 0.5f, -1, 2}, 6 * sizeof(float)));
    assert_ok(husk_write(husk_find(graph, "norm.bias"), (float[]){0, 1, 1, -0.5f, -1, 2}, 6 * sizeof(float)));
    y = husk_max_pool2d(y, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
    husk_tensor *loss =
        husk_sum(husk_mul(husk_square(y), integers(graph, "target", y->shape)), HUSK_AXES(0, 1, 2, 3));
    husk_tensor *filters =
        husk_reshape(husk_grad(loss, conv->inputs[1], HUSK_MODE_TRAIN), HUSK_SHAPE(l.k * l.c));
    return husk_concat(2, (husk_tensor *[]){filters, husk_grad(loss, scales, HUSK_MODE_TRAIN)}, 0);
}

static void pooling_comes_before_normalizing(void **state) {
    (void)state;
    /* The convolution's results are exact in bf16 too; the gradient that reaches it is not. */
    const int precisions[] = {FP32, BF16};
    const double tolerances[] = {1e-5, 2e-2};
    for (int i = 0; i < HK_COUNT(precisions); i++) {
        pair p = new_pair(precisions[i]);
        husk_tensor *got = normalized_pooling_gradients(p.graphs[0]);
        assert_agree(got, normalized_pooling_gradients(p.graphs[1]), tolerances[i]);
        assert_int_equal(launches_named(got, "gpu_scaled_pool"), 1);
        assert_int_equal(launches_named(got, "max_pool"), 0);
        free_pair(p);
    }
}

/* The gradient that reaches the pooling is masked, and lies in another order than the images. */
static husk_tensor *pooling_gradient(husk_graph *graph, husk_shape shape, const husk_pool2d_opts *opts) {
    husk_tensor *x = integers(graph, "x", shape);
    husk_tensor *rows = husk_flatten(husk_relu(husk_max_pool2d(x, opts)));
    husk_tensor *product = husk_matmul(rows, integers(graph, "w", HUSK_SHAPE(rows->shape.dims[1], 3)));
    return husk_grad(husk_sum(husk_square(product), HUSK_ALL_AXES), x, HUSK_MODE_TRAIN);
}

static void unpooling_takes_blocks_of_pixels(void **state) {
    (void)state;
    const struct {
        husk_shape shape;
        husk_pool2d_opts opts;
    } cases[] = {
        {HUSK_SHAPE(3, 8, 6, 4), {.kernel = {2, 2}}},
        {HUSK_SHAPE(2, 6, 7, 5), {.kernel = {2, 2}}},
        {HUSK_SHAPE(2, 3, 8, 7), {.kernel = {3, 3}}},
        {HUSK_SHAPE(2, 4, 7, 8), {.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}},
        {HUSK_SHAPE(2, 4, 9, 6), {.kernel = {2, 4}, .stride = {3, 2}, .padding = {0, 2}}},
        {HUSK_SHAPE(1, 4, 5, 6), {.kernel = {2, 3}, .stride = {1, 2}, .ceil_mode = true}},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = pooling_gradient(p.graphs[0], cases[i].shape, &cases[i].opts);
        assert_agree(got, pooling_gradient(p.graphs[1], cases[i].shape, &cases[i].opts), 0);
        assert_int_equal(launches_named(got, "gpu_unpool"), 1);
        free_pair(p);
    }
}

static husk_tensor *normalized_conv(husk_tensor *x, const char *name, int filters, int stride, int groups) {
    return husk_batch_norm(husk_conv2d(x, &(husk_conv2d_opts){.name = name,
                                                              .filters = filters,
                                                              .kernel = {3, 3},
                                                              .stride = {stride, stride},
                                                              .padding = {1, 1},
                                                              .groups = groups,
                                                              .no_bias = true}),
                           NULL);
}

/* Each norm's statistics come from a kind of convolution, and its backward sums from a kind of data gradient.
 */
static husk_tensor *mobile_block_gradient(husk_graph *graph, int64_t size) {
    husk_tensor *x = integers(graph, "x", HUSK_SHAPE(3, 4, size, size + 2));
    x = husk_silu(normalized_conv(x, "first", 20, 1, 1));
    x = husk_silu(normalized_conv(x, "depthwise", 20, 2, 20));
    x = husk_conv2d(x,
                    &(husk_conv2d_opts){.filters = 6, .kernel = {2, 2}, .stride = {2, 2}, .no_bias = true});
    husk_tensor *loss = husk_sum(husk_mul(x, integers(graph, "target", x->shape)), HUSK_AXES(0, 1, 2, 3));
    return husk_grad(loss, husk_find(graph, "first.weight"), HUSK_MODE_TRAIN);
}

static void epilogues_reduce_to_channels(void **state) {
    (void)state;
    /* The larger one has too many tiles for their kernel to merge. */
    const struct {
        int precision, size;
        double tolerance;
    } cases[] = {{FP32, 9, 1e-5}, {FP32, 91, 1e-4}, {BF16, 9, 2e-2}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(cases[i].precision);
        husk_tensor *got = mobile_block_gradient(p.graphs[0], cases[i].size);
        assert_agree(got, mobile_block_gradient(p.graphs[1], cases[i].size), cases[i].tolerance);
        assert_int_equal(passes_that_reduce(got), 0);
        free_pair(p);
    }
}

/* --- The sweep ------------------------------------------------------------------------------------------ */

static int64_t draw_width(uint64_t *seed) {
    return draw(seed, 0, 1) ? draw(seed, 1, 37) : draw(seed, 1, 9) * 8;
}

static layer draw_layer(uint64_t *seed, bool is_depthwise) {
    layer l = {.n = draw(seed, 1, 5)};
    l.groups = is_depthwise ? draw_width(seed) : hk_max(1, draw(seed, -3, 3));
    l.c = l.groups * (is_depthwise ? 1 : draw_width(seed));
    l.k = l.groups * (is_depthwise ? 1 : draw_width(seed));
    for (int axis = 0; axis < 2; axis++) {
        l.kernel[axis] = draw(seed, 1, 5);
        l.stride[axis] = hk_max(1, draw(seed, -3, 3));
        l.dilation[axis] = hk_max(1, draw(seed, -2, 3));
        l.before[axis] = draw(seed, 0, 3);
        l.after[axis] = draw(seed, 0, 3);
        int64_t two_windows = (l.kernel[axis] - 1) * l.dilation[axis] + 1 + l.stride[axis];
        *(axis == 0 ? &l.h : &l.w) =
            hk_max(two_windows - l.before[axis] - l.after[axis], 1) + draw(seed, 0, 13);
    }
    return l;
}

static matrices draw_matrices(uint64_t *seed) {
    matrices m = {.batches = draw(seed, 1, 3)};
    m.m = 3 * draw_width(seed);
    m.n = 2 * draw_width(seed);
    m.k = 5 * draw_width(seed);
    m.a_transposed = draw(seed, 0, 1);
    m.b_transposed = draw(seed, 0, 1);
    return m;
}

static void check_random_tiling(uint64_t *seed, int precision, hk_gemm_kind kind) {
    static hk_gpu_candidate candidates[400];
    layer l = draw_layer(seed, false);
    matrices m = draw_matrices(seed);
    pair p = new_pair(precision);
    husk_tensor *nodes[2];
    for (int i = 0; i < 2; i++)
        nodes[i] = kind == HK_GEMM_MATMUL ? matmul_node(p.graphs[i], &m) : conv_node(p.graphs[i], &l, kind);
    variant v = {.precision = precision, .narrow = precision == BF16 ? (int)draw(seed, 0, 3) : 0};
    hk_gemm_problem problem = problem_of(nodes[0], &v);
    int count = hk_gpu_rank_tilings(&problem, &usual_limits, 0, candidates, HK_COUNT(candidates));
    assert_true(count > 0);
    v.tiling = candidates[draw(seed, 0, count - 1)].tiling;
    assert_agree(tiled(nodes[0], &v, &usual_limits), nodes[1], 0);
    free_pair(p);
}

static void check_random_case(uint64_t seed) {
    int precision = (int)draw(&seed, FP32, BF16);
    int64_t what = draw(&seed, 0, 9);
    if (what < 8) {
        check_random_tiling(&seed, precision, (hk_gemm_kind)(what % 4));
        return;
    }
    layer l = draw_layer(&seed, what == 8);
    hk_gemm_kind kind = (hk_gemm_kind)draw(&seed, HK_GEMM_CONV, HK_GEMM_WEIGHT_GRAD);
    pair p = new_pair(precision);
    if (what == 8)
        assert_agree(conv_node(p.graphs[0], &l, kind), conv_node(p.graphs[1], &l, kind), 0);
    else
        assert_agree(pooled_node(p.graphs[0], &l, false), pooled_node(p.graphs[1], &l, false), 0);
    free_pair(p);
}

static void random_shapes_and_tilings(void **state) {
    (void)state;
    const char *count = getenv("HUSK_GPU_SWEEP"), *first = getenv("HUSK_GPU_SEED");
    uint64_t seed = first ? strtoull(first, NULL, 10) : 0,
             end = seed + (count ? strtoull(count, NULL, 10) : 4);
    for (; seed < end; seed++) {
        if (count) print_message("seed %llu\n", (unsigned long long)seed);
        check_random_case(seed);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strides_dilation_padding_and_groups),
        cmocka_unit_test(first_layers_and_single_elements),
        cmocka_unit_test(depthwise),
        cmocka_unit_test(tilings_with_sliced_k_slabs_and_split_k),
        cmocka_unit_test(halo_tiles),
        cmocka_unit_test(first_layers_are_rearranged),
        cmocka_unit_test(bytes_on_tensor_cores),
        cmocka_unit_test(tiles_of_uneven_sizes),
        cmocka_unit_test(persistent_groups),
        cmocka_unit_test(halves),
        cmocka_unit_test(wgmma_engine),
        cmocka_unit_test(wgmma_engine_with_a_packed_operand),
        cmocka_unit_test(pooling_in_the_epilogue),
        cmocka_unit_test(matmuls_in_every_order),
        cmocka_unit_test(views_and_epilogues_take_one_launch),
        cmocka_unit_test(operands_are_rounded_to_nearest),
        cmocka_unit_test(statistics_come_from_the_tiles),
        cmocka_unit_test(pooling_comes_before_normalizing),
        cmocka_unit_test(unpooling_takes_blocks_of_pixels),
        cmocka_unit_test(epilogues_reduce_to_channels),
        cmocka_unit_test(random_shapes_and_tilings),
    };
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
