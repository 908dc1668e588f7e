/* The kernels on sub-groups, as they are planned for Intel's GPUs. A driver without sub-groups runs their
 * twins. $HUSK_GPU_SWEEP sets the number of random shapes and tilings. */
#include <stdlib.h>

#include "core/runtime/plan.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/gpu/subgroups.h"
#include "test/device/opencl/support/gpu_products.h"
#include "test/support/data_files.h"

#define ON_LANES(m, n, k, down, across, deep, parts)                                                         \
    { m, n, k, down, across, deep, 2, .splits = (parts), .subgroups = 16 }

/* Its lines are contiguous in both operands of all three GEMMs, and some of them are padding. */
static const layer wide = {3, 32, 7, 6, 48, 1, {3, 2}, {2, 1}, {1, 2}, {1, 2}, {1, 0}};

static void convolutions_in_block_reads(void **state) {
    (void)state;
    check_variant(&wide, HK_GEMM_CONV, (variant){FP32, 0, ON_LANES(32, 32, 32, 2, 2, 2, 1)});
    check_variant(&wide, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(8, 32, 16, 2, 2, 1, 2)});
    check_variant(&wide, HK_GEMM_WEIGHT_GRAD, (variant){FP32, 0, ON_LANES(64, 16, 8, 2, 1, 2, 3)});
}

/* Lines are masked only for padding and for a depth that overhangs, which these have one at a time. */
static void missing_lines_count_as_zeros(void **state) {
    (void)state;
    const layer unpadded = {1, 16, 5, 7, 48, 1, {2, 2}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    const layer pointwise = {1, 16, 3, 7, 48, 1, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    const layer strided = {1, 16, 4, 4, 16, 1, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
    check_variant(&unpadded, HK_GEMM_CONV, (variant){FP32, 0, ON_LANES(16, 32, 16, 1, 2, 1, 1)});
    check_variant(&unpadded, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(16, 16, 16, 1, 1, 1, 1)});
    check_variant(&pointwise, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(16, 16, 32, 1, 1, 2, 1)});
    check_variant(&strided, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(4, 16, 32, 1, 1, 2, 1)});
}

/* The tests that are called small are those that Oclgrind has time for. */
static void small_convolutions(void **state) {
    (void)state;
    const layer l = {1, 16, 1, 3, 16, 1, {1, 2}, {1, 1}, {1, 1}, {0, 1}, {0, 0}};
    check_variant(&l, HK_GEMM_CONV, (variant){FP32, 0, ON_LANES(4, 16, 32, 1, 1, 2, 1)});
    check_variant(&l, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(8, 16, 16, 2, 1, 1, 1)});
    check_variant(&l, HK_GEMM_WEIGHT_GRAD, (variant){FP32, 0, ON_LANES(16, 32, 4, 1, 2, 1, 1)});
}

static void operands_in_fp16(void **state) {
    (void)state;
    check_variant(&wide, HK_GEMM_CONV, (variant){FP32, 3, ON_LANES(16, 32, 16, 1, 2, 1, 1)});
    check_variant(&wide, HK_GEMM_WEIGHT_GRAD, (variant){FP32, 3, ON_LANES(16, 16, 16, 1, 1, 2, 1)});
    check_variant(&awkward, HK_GEMM_DATA_GRAD, (variant){FP32, 1, ON_LANES(16, 16, 16, 2, 1, 1, 1)});
}

/* A group of one sub-group is the width at which PoCL's own serve as Khronos's. */
static void convolutions_element_by_element(void **state) {
    (void)state;
    check_variant(&awkward, HK_GEMM_CONV, (variant){FP32, 0, ON_LANES(16, 16, 16, 1, 1, 1, 1)});
    check_variant(&awkward, HK_GEMM_DATA_GRAD, (variant){FP32, 0, ON_LANES(16, 16, 32, 2, 1, 2, 1)});
    check_variant(&common, HK_GEMM_WEIGHT_GRAD, (variant){FP32, 0, ON_LANES(16, 32, 4, 1, 2, 1, 2)});
}

static void matmuls_in_every_order(void **state) {
    (void)state;
    const struct {
        matrices sizes;
        hk_gpu_tiling tiling;
    } cases[] = {
        {{2, 5, 48, 80, false, false}, ON_LANES(8, 16, 16, 1, 1, 1, 1)},
        {{1, 33, 17, 48, false, true}, ON_LANES(32, 16, 64, 2, 1, 4, 1)},
        {{3, 48, 20, 37, true, false}, ON_LANES(32, 32, 16, 2, 2, 2, 2)},
        {{1, 19, 33, 22, true, true}, ON_LANES(32, 16, 8, 1, 1, 2, 1)},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = tiled(matmul_node(p.graphs[0], &cases[i].sizes),
                                 &(variant){FP32, 0, cases[i].tiling}, &usual_limits);
        assert_agree(got, matmul_node(p.graphs[1], &cases[i].sizes), 0);
        free_pair(p);
    }
}

static husk_tensor *filled(husk_graph *graph, const char *name, husk_shape shape, float first) {
    husk_tensor *x = integers(graph, name, shape);
    int64_t count = 0;
    float *values = read_all(x, &count);
    values[0] = first;
    assert_ok(husk_write(x, values, (size_t)count * sizeof *values));
    free(values);
    return x;
}

/* Padding is read at the operand's start. */
static void a_nan_at_the_start_stays_in_its_windows(void **state) {
    (void)state;
    pair p = new_pair(FP32);
    husk_tensor *y[2];
    for (int i = 0; i < 2; i++) {
        husk_tensor *x = filled(p.graphs[i], "x", HUSK_SHAPE(2, 16, 4, 4), NAN);
        hk_conv_attrs attrs = {{.kernel = {3, 3},
                                .stride = {1, 1},
                                .dilation = {1, 1},
                                .pad_before = {1, 1},
                                .pad_after = {1, 1}},
                               .groups = 1};
        y[i] = hk_node(&hk_op_conv, &attrs, x, integers(p.graphs[i], "weight", HUSK_SHAPE(16, 16, 3, 3)));
    }
    assert_agree(y[0], y[1], 0);
    free_pair(p);
}

static hk_gpu_tiling planned_tiling(const layer *l, hk_gemm_kind kind) {
    hk_cl_device *device = hk_cl_device_of(devices[0]);
    hk_gpu_limits limits;
    hk_gpu_candidate best;
    husk_graph *graph = husk_graph_new(devices[1], NULL);
    hk_gemm_problem problem = problem_of(conv_node(graph, l, kind), &(variant){.precision = FP32});
    husk_graph_free(graph);
    assert_true(hk_gpu_limits_for(&(hk_cl_target){.device = device, .hardware = &device->hardware},
                                  HUSK_PRECISION_FP32, &limits));
    assert_int_equal(hk_gpu_rank_tilings(&problem, &limits, 0, &best, 1), 1);
    return best.tiling;
}

static void planning_takes_them_where_lines_are_contiguous(void **state) {
    (void)state;
    for (hk_gemm_kind kind = HK_GEMM_CONV; kind <= HK_GEMM_WEIGHT_GRAD; kind++) {
        assert_int_equal(planned_tiling(&wide, kind).subgroups, 16);
        assert_int_equal(planned_tiling(&awkward, kind).subgroups, 0);
    }
}

/* The gradient for the first filters passes through pooling, statistics and sums in the epilogues. */
static husk_tensor *gradient_of_a_network(husk_graph *graph) {
    husk_conv2d_opts conv = {
        .name = "first", .filters = 16, .kernel = {3, 3}, .padding = {1, 1}, .no_bias = true};
    husk_tensor *x = husk_conv2d(integers(graph, "x", HUSK_SHAPE(3, 16, 6, 7)), &conv);
    conv.name = "second";
    x = husk_conv2d(husk_silu(husk_batch_norm(x, NULL)), &conv);
    x = husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}});
    husk_tensor *loss = husk_sum(husk_mul(x, integers(graph, "target", x->shape)), HUSK_ALL_AXES);
    return husk_grad(loss, husk_find(graph, "first.weight"), HUSK_MODE_TRAIN);
}

static void epilogues_pool_and_reduce(void **state) {
    (void)state;
    pair p = new_pair(FP32);
    husk_tensor *got = gradient_of_a_network(p.graphs[0]);
    assert_agree(got, gradient_of_a_network(p.graphs[1]), 1e-5);
    assert_int_equal(launches_named(got, "gpu_conv_pool"), 1);
    free_pair(p);
}

static husk_tensor *quantized_product(husk_graph *graph, husk_dtype dtype, int64_t rows, int64_t length) {
    husk_tensor *blocks = husk_quantize(integers(graph, "weight", HUSK_SHAPE(37, length)), dtype);
    husk_tensor *weight = husk_transpose(husk_dequantize(blocks), 0, 1);
    return husk_relu(husk_matmul(integers(graph, "x", HUSK_SHAPE(rows, length)), weight));
}

static void small_quantized_products(void **state) {
    (void)state;
    const struct {
        husk_dtype dtype;
        int64_t rows, length;
    } cases[] = {{HUSK_Q8_0, 1, 96}, {HUSK_Q8_0, 3, 608}, {HUSK_Q4_0, 2, 160}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = quantized_product(p.graphs[0], cases[i].dtype, cases[i].rows, cases[i].length);
        assert_agree(got, quantized_product(p.graphs[1], cases[i].dtype, cases[i].rows, cases[i].length),
                     1e-5);
        assert_int_equal(launches_named(got, "quantized_matvec"), 1);
        free_pair(p);
    }
}

static husk_status (*real_compile)(husk_device *, hk_program *, hk_executable **);
static int plans_on[2]; /* by the plain engine, and by the one on sub-groups */

static husk_status count_engines(husk_device *device, hk_program *program, hk_executable **executable) {
    HK_TRY(real_compile(device, program, executable));
    for (int i = 0; i < program->graph->node_count; i++) {
        const husk_tensor *node = program->graph->nodes[i];
        if (node->op == &hk_gpu_op_gemm)
            plans_on[((const hk_gpu_attrs *)node->attrs)->tiling.subgroups > 0]++;
    }
    return HUSK_OK;
}

static void no_failure(const hk_tuning_result *result, void *context) {
    (void)context;
    assert_int_equal(result->tried, 2);
    assert_int_equal(result->failed, 0);
}

static void the_tuner_tries_both_engines(void **state) {
    (void)state;
    use_scratch_as_cache();
    husk_device *device = open_test_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    hk_output output = {.tensor = matmul_node(graph, &(matrices){1, 16, 16, 32, false, false})};
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    static hk_executor counting;
    counting = *device->executor;
    real_compile = counting.compile;
    counting.compile = count_engines;
    device->executor = &counting;
    assert_ok(hk_plan_tune(plan, &(hk_tuning_opts){.candidates = 2, .report = no_failure}));
    assert_true(plans_on[0] > 0 && plans_on[0] == plans_on[1]);
    husk_graph_free(graph);
    husk_device_free(device);
}

static int64_t draw_channels(uint64_t *seed) {
    return draw(seed, 0, 2) ? 16 * draw(seed, 1, 3) : draw(seed, 1, 37);
}

static void check_random_case(uint64_t seed) {
    static hk_gpu_candidate candidates[400];
    hk_gemm_kind kind = (hk_gemm_kind)(seed % 4);
    layer l = {.n = draw(&seed, 1, 3), .groups = draw(&seed, 1, 2)};
    l.c = l.groups * draw_channels(&seed);
    l.k = l.groups * draw_channels(&seed);
    for (int axis = 0; axis < 2; axis++) {
        int64_t *fields[] = {&l.kernel[axis], &l.stride[axis], &l.dilation[axis], &l.before[axis],
                             &l.after[axis]};
        for (int i = 0; i < HK_COUNT(fields); i++) *fields[i] = draw(&seed, i < 3, i == 0 ? 3 : 2);
        *(axis == 0 ? &l.h : &l.w) = draw(&seed, 5, 9);
    }
    matrices m = {l.n, 2 * l.c, l.k, 3 * draw_channels(&seed), l.stride[0] == 1, l.stride[1] == 1};
    pair p = new_pair(FP32);
    husk_tensor *nodes[2];
    for (int i = 0; i < 2; i++)
        nodes[i] = kind == HK_GEMM_MATMUL ? matmul_node(p.graphs[i], &m) : conv_node(p.graphs[i], &l, kind);
    variant v = {.precision = FP32};
    hk_gemm_problem problem = problem_of(nodes[0], &v);
    int count = hk_gpu_rank_tilings(&problem, &usual_limits, 0, candidates, HK_COUNT(candidates));
    assert_true(count > 0);
    v.tiling = candidates[draw(&seed, 0, count - 1)].tiling;
    assert_int_equal(v.tiling.subgroups, 16);
    assert_agree(tiled(nodes[0], &v, &usual_limits), nodes[1], 0);
    free_pair(p);
}

static void random_shapes_and_tilings(void **state) {
    (void)state;
    const char *count = getenv("HUSK_GPU_SWEEP"), *first = getenv("HUSK_GPU_SEED");
    uint64_t seed = first ? strtoull(first, NULL, 10) : 0,
             end = seed + (count ? strtoull(count, NULL, 10) : 1);
    for (; seed < end; seed++) {
        if (count) print_message("seed %llu\n", (unsigned long long)seed);
        check_random_case(seed);
    }
}

int main(int argc, char **argv) {
    setenv("HUSK_ARCHITECTURE", "xe", 1);
    usual_limits.architecture = HK_CL_XE;
    usual_limits.subgroup_width = 16;
    usual_limits.subgroup_use = HK_GPU_SUBGROUPS_FIRST;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_in_block_reads),
        cmocka_unit_test(missing_lines_count_as_zeros),
        cmocka_unit_test(small_convolutions),
        cmocka_unit_test(operands_in_fp16),
        cmocka_unit_test(convolutions_element_by_element),
        cmocka_unit_test(matmuls_in_every_order),
        cmocka_unit_test(a_nan_at_the_start_stays_in_its_windows),
        cmocka_unit_test(planning_takes_them_where_lines_are_contiguous),
        cmocka_unit_test(epilogues_pool_and_reduce),
        cmocka_unit_test(small_quantized_products),
        scratch_test(the_tuner_tries_both_engines),
        cmocka_unit_test(random_shapes_and_tilings),
    };
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
