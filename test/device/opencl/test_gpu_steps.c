/* What the gpu family does only to training steps, or only to large tensors: 16-bit storage, sums that other
 * kernels take over, and the side queue. */
#include <stdlib.h>
#include <string.h>

#include "core/graph/variable.h"
#include "core/runtime/plan.h"
#include "test/device/opencl/support/gpu_products.h"

enum { MOST_PARAMETERS = 32, MOST_LAUNCHES = 96 };

/* A step of SGD at a rate of 1 on parameters that start as zeros, which then hold the negated gradients. */
typedef struct step {
    husk_graph *graph;
    husk_tensor *targets[MOST_PARAMETERS];
    hk_update updates[MOST_PARAMETERS];
    int count;
    hk_plan *plan;
} step;

static void add_gradient(step *s, husk_tensor *gradient) {
    assert_non_null(gradient);
    const char name[] = {'g', (char)('A' + s->count), 0};
    s->graph = gradient->graph;
    s->targets[s->count] = husk_parameter(s->graph, name, gradient->shape, HUSK_ZEROS);
    s->updates[s->count] = (hk_update){.rule = HK_UPDATE_OPTIMIZE,
                                       .target = s->targets[s->count]->variable,
                                       .value = gradient,
                                       .rate_scale = 1};
    s->count++;
}

static const hk_optimizer_step unit_step = {.kind = HK_SGD, .rate = 1, .t = 1};

/* The second run would find what the first has left on the side queue. */
static void run_twice(step *s) {
    hk_request request = {.mode = HUSK_MODE_TRAIN, .updates = s->updates, .update_count = s->count};
    assert_ok(hk_plan_get(s->graph, &request, &s->plan));
    for (int i = 0; i < 2; i++) assert_ok(hk_plan_run(s->plan, &(hk_run_args){.optimizers = &unit_step}));
}

/* Compares the first, on the device under test, with the second. Returns how many of its launches are
 * reductions. */
static int compare_steps(step steps[2], double tolerance) {
    for (int i = 0; i < 2; i++) run_twice(&steps[i]);
    /* A profiled run keeps to one queue, as any run does while the host falls behind. */
    hk_launch_profile launches[MOST_LAUNCHES];
    assert_in_range(hk_plan_launch_count(steps[0].plan), 1, MOST_LAUNCHES);
    assert_ok(hk_plan_profile(steps[0].plan, &(hk_run_args){.optimizers = &unit_step}, launches));
    assert_ok(hk_plan_run(steps[1].plan, &(hk_run_args){.optimizers = &unit_step}));
    for (int i = 0; i < steps[0].count; i++)
        assert_agree(steps[0].targets[i], steps[1].targets[i], tolerance);
    int reductions = 0;
    for (int i = 0; i < hk_plan_launch_count(steps[0].plan); i++)
        reductions += strcmp(launches[i].kernel, "reduce") == 0;
    return reductions;
}

static void check_bias(husk_tensor *products[2], int side, variant v) {
    step steps[2] = {0};
    for (int i = 0; i < 2; i++) {
        husk_tensor *dy = hk_gemm_operand_of(products[i], side);
        if (dy->shape.rank == 2 && side == 0) dy = dy->inputs[0];
        add_gradient(&steps[i], i == 0 ? tiled(products[i], &v, &usual_limits) : products[i]);
        add_gradient(&steps[i],
                     dy->shape.rank == 2 ? husk_sum(dy, HUSK_AXES(0)) : husk_sum(dy, HUSK_AXES(0, 2, 3)));
    }
    assert_int_equal(compare_steps(steps, 0), 0);
}

static void check_dense_bias(int side, variant v) {
    pair p = new_pair(v.precision);
    husk_tensor *products[2];
    for (int i = 0; i < 2; i++) {
        husk_tensor *a = integers(p.graphs[i], "a", HUSK_SHAPE(75, 72)),
                    *b = integers(p.graphs[i], "b", HUSK_SHAPE(75, 40));
        products[i] = husk_matmul(husk_transpose(a, 0, 1), b);
    }
    check_bias(products, side, v);
    free_pair(p);
}

/* Each way in which an operand lies in local memory. */
static void a_weight_gradient_sums_the_bias(void **state) {
    (void)state;
    check_dense_bias(0, (variant){BF16, 3, {64, 32, 32, 2, 1, 1, 2, .splits = 2}});
    check_dense_bias(1, (variant){TF32, 0, {32, 48, 16, 1, 1, 1, 3, .splits = 1}});
    if (!usual_limits.wgmma) return;
    check_dense_bias(1, (variant){FP16, 3, {64, 48, 32, 4, 1, 1, 2, .splits = 3, .wgmma = 1}});
    pair p = new_pair(TF32);
    husk_tensor *products[2];
    const layer deep = {2, 72, 5, 6, 24, 1, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    for (int i = 0; i < 2; i++) products[i] = conv_node(p.graphs[i], &deep, HK_GEMM_WEIGHT_GRAD);
    check_bias(products, 0,
               (variant){TF32, 0, {16, 128, 16, 1, 4, 1, 2, .splits = 2, .halo = 1, .wgmma = 1}});
    free_pair(p);
}

static int check_network(husk_tensor *(*network)(husk_graph *), int precision, double tolerance) {
    pair p = new_pair(precision);
    step steps[2] = {0};
    for (int i = 0; i < 2; i++) {
        husk_tensor *y = network(p.graphs[i]);
        assert_non_null(y);
        husk_tensor *loss = husk_sum(husk_mul(y, integers(p.graphs[i], "dy", y->shape)), HUSK_ALL_AXES);
        for (int j = 0, count = husk_graph_count(p.graphs[i], HUSK_PARAMETERS); j < count; j++)
            add_gradient(&steps[i], husk_grad(loss, husk_graph_tensor(p.graphs[i], HUSK_PARAMETERS, j),
                                              HUSK_MODE_TRAIN));
    }
    hk_cl_device_of(devices[0])->all_are_large = true;
    int reductions = compare_steps(steps, tolerance);
    hk_cl_device_of(devices[0])->all_are_large = false;
    free_pair(p);
    return reductions;
}

static husk_tensor *tokens(husk_graph *graph) {
    husk_tensor *x = integers(graph, "x", HUSK_SHAPE(3, 11, 24));
    husk_norm_opts norm = {.weight_init = husk_init_of(HUSK_INIT_UNIFORM, 0.5f, 2)};
    husk_tensor *y =
        husk_gelu(husk_dense(husk_layer_norm(husk_dense(x, &(husk_dense_opts){.units = 24}), &norm),
                             &(husk_dense_opts){.units = 24}));
    return husk_add(x, husk_dense(y, &(husk_dense_opts){.units = 24}));
}

/* fp16 rounds to 5e-4, and a gradient passes about ten roundings. */
static void tokens_in_16_bits(void **state) {
    (void)state;
    assert_int_equal(check_network(tokens, FP16, 1e-2), 0);
}

static husk_tensor *images(husk_graph *graph) {
    husk_tensor *x = integers(graph, "x", HUSK_SHAPE(2, 8, 6, 6));
    x = husk_silu(husk_batch_norm(
        husk_conv2d(x, &(husk_conv2d_opts){.filters = 8, .kernel = {1, 1}, .no_bias = true}), NULL));
    return husk_conv2d(x, &(husk_conv2d_opts){.filters = 8, .kernel = {3, 3}, .groups = 8});
}

static void halves_without_tensor_cores(void **state) {
    (void)state;
    bool has_tensor_cores = devices[0]->info.tensor_cores;
    devices[0]->info.tensor_cores = false;
    check_network(images, FP16, 1e-2);
    devices[0]->info.tensor_cores = has_tensor_cores;
}

/* Taps in the padding on all four sides, a gap between taps, and many ties. */
static husk_tensor *padded_pooling(husk_graph *graph) {
    husk_tensor *x = integers(graph, "x", HUSK_SHAPE(2, 4, 7, 6));
    x = husk_add(x, husk_parameter(graph, "shift", x->shape, HUSK_ZEROS));
    return husk_max_pool2d(
        x, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 1}, .dilation = {1, 2}, .padding = {1, 2}});
}

static void pooling_in_16_bits_picks_the_first_real_tap(void **state) {
    (void)state;
    check_network(padded_pooling, FP16, 0);
}

static husk_tensor *activations(husk_graph *graph) {
    husk_tensor *x = husk_parameter(graph, "x", HUSK_SHAPE(4096), husk_init_of(HUSK_INIT_NORMAL, 0, 4));
    return husk_stack(2, (husk_tensor *[]){husk_gelu(x), husk_silu(x)}, 0);
}

static void quick_activations_err_little(void **state) {
    (void)state;
    check_network(activations, TF32, 4e-6);
}

static void packed_weights_follow_their_variable(void **state) {
    (void)state;
    if (!usual_limits.wgmma) skip();
    pair p = new_pair(TF32);
    husk_tensor *weights[2], *products[2];
    for (int i = 0; i < 2; i++) {
        weights[i] = husk_parameter(p.graphs[i], "w", HUSK_SHAPE(24, 16), HUSK_ZEROS);
        products[i] = husk_matmul(integers(p.graphs[i], "a", HUSK_SHAPE(40, 24)), weights[i]);
    }
    products[0] = tiled(products[0],
                        &(variant){TF32, 0, {64, 16, 16, 4, 1, 1, 2, .splits = 1, .wgmma = 1, .packed = 1}},
                        &usual_limits);
    for (int round = 1; round <= 2; round++) {
        float values[24 * 16];
        for (int i = 0; i < HK_COUNT(values); i++) values[i] = (float)(i * round % 7);
        for (int i = 0; i < 2; i++) assert_ok(husk_write(weights[i], values, sizeof values));
        assert_agree(products[0], products[1], 0);
    }
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(p.graphs[0],
                          &(hk_request){.outputs = &(hk_output){.tensor = products[0]}, .output_count = 1},
                          &plan));
    assert_int_equal(hk_plan_launch_count(plan), 1);
    free_pair(p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_weight_gradient_sums_the_bias),
        cmocka_unit_test(tokens_in_16_bits),
        cmocka_unit_test(halves_without_tensor_cores),
        cmocka_unit_test(pooling_in_16_bits_picks_the_first_real_tap),
        cmocka_unit_test(quick_activations_err_little),
        cmocka_unit_test(packed_weights_follow_their_variable),
    };
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
