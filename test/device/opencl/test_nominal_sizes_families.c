/* Kernels that were chosen for a nominal batch or length serve smaller ones: rightly, and without a build. */
#include <stdlib.h>

#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "test/support/support.h"

#define MOST_RESULTS 16

/* Its loss, and the gradient of each parameter. */
typedef struct network {
    husk_graph *graph;
    husk_tensor *x;
    hk_output results[MOST_RESULTS];
    int count;
} network;

typedef husk_tensor *(*recorder)(husk_graph *graph);

/* Each starts at an input called "x". All are smooth, but for poolings of distinct values. */

static husk_tensor *image_network(husk_graph *graph) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 10, 14));
    x = husk_conv2d(x, &(husk_conv2d_opts){.filters = 16, .kernel = {3, 3}, .pad = HUSK_PAD_SAME});
    x = husk_tanh(husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}}));
    x = husk_conv2d(
        x, &(husk_conv2d_opts){.filters = 16, .kernel = {3, 3}, .pad = HUSK_PAD_SAME, .no_bias = true});
    x = husk_tanh(husk_batch_norm(x, NULL));
    x = husk_conv2d(
        x, &(husk_conv2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .depthwise = true, .no_bias = true});
    return husk_dense(husk_flatten(x), &(husk_dense_opts){.units = 10});
}

static husk_tensor *attention(husk_graph *graph) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, husk_symbol(graph, "length"), 16));
    husk_tensor *queries = husk_dense(x, &(husk_dense_opts){.units = 16, .no_bias = true});
    return husk_matmul(husk_softmax(husk_matmul(queries, husk_transpose(x, 1, 2)), -1), x);
}

static husk_tensor *fused_layers(husk_graph *graph) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, husk_symbol(graph, "length"), 16));
    x = husk_layer_norm(husk_gru(x, &(husk_recurrent_opts){.units = 16, .no_bias = true}),
                        &(husk_norm_opts){.no_affine = true});
    return husk_attention(x, &(husk_attention_opts){.heads = 2, .causal = true, .no_bias = true});
}

static husk_tensor *sequence_convolution(husk_graph *graph) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 8, husk_symbol(graph, "length")));
    return husk_conv1d(x, &(husk_conv1d_opts){.filters = 8, .kernel = {3}, .stride = {2}, .padding = {1}});
}

static network record(husk_device *device, recorder layers) {
    husk_graph *graph =
        husk_graph_new(device, &(husk_graph_opts){.seed = 1, .precision = HUSK_PRECISION_FP32});
    husk_tensor *loss = husk_mean(husk_square(layers(graph)), HUSK_ALL_AXES);
    assert_non_null(loss);
    network result = {graph, husk_find(graph, "x"), {{.tensor = loss}}, 1};
    for (int i = 0; i < husk_graph_count(graph, HUSK_PARAMETERS); i++)
        result.results[result.count++].tensor =
            husk_grad(loss, husk_graph_tensor(graph, HUSK_PARAMETERS, i), HUSK_MODE_TRAIN);
    return result;
}

static hk_plan *run(network *net, husk_shape shape, int64_t nominal_batch) {
    size_t bytes = husk_bytes_of(HUSK_F32, shape);
    float *values = malloc(bytes);
    assert_non_null(values);
    seeded_floats(values, husk_shape_count(shape), 7, -1, 1);
    assert_ok(husk_write_shaped(net->x, shape, values, bytes));
    free(values);
    hk_request request = {.mode = HUSK_MODE_TRAIN,
                          .outputs = net->results,
                          .output_count = net->count,
                          .nominal_batch = nominal_batch};
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(net->graph, &request, &plan));
    assert_ok(hk_plan_run(plan, NULL));
    return plan;
}

static void compare(hk_plan *const plans[2], int output) {
    husk_shape shape = hk_plan_output_shape(plans[0], output);
    float values[2][4096];
    assert_in_range(husk_shape_count(shape), 1, HK_COUNT(values[0]));
    for (int i = 0; i < 2; i++)
        assert_ok(hk_plan_read(plans[i], output, values[i], husk_bytes_of(HUSK_F32, shape)));
    assert_close(values[0], values[1], husk_shape_count(shape), 1e-4);
}

static int64_t programs_built(const husk_device *device) {
    husk_kernel_stats stats;
    assert_ok(husk_get_kernel_stats(device, &stats));
    return stats.programs_built;
}

/* Only the first shape may build programs. */
static void check_shapes(recorder layers, int64_t nominal_batch, const husk_shape *shapes, int count) {
    husk_device *devices[] = {open_test_device(), open_reference_device()};
    network nets[] = {record(devices[0], layers), record(devices[1], layers)};
    int64_t built = 0;
    for (int i = 0; i < count; i++) {
        hk_plan *plans[] = {run(&nets[0], shapes[i], nominal_batch), run(&nets[1], shapes[i], nominal_batch)};
        for (int output = 0; output < nets[0].count; output++) compare(plans, output);
        if (i == 0) built = programs_built(devices[0]);
        assert_int_equal(programs_built(devices[0]), built);
    }
    assert_true(built > 0);
    for (int i = 0; i < 2; i++) {
        husk_graph_free(nets[i].graph);
        husk_device_free(devices[i]);
    }
}

/* 16 is also the number of channels, and the rows of 13 images fill no tile. */
static void a_short_batch_builds_nothing(void **state) {
    (void)state;
    const husk_shape shapes[] = {HUSK_SHAPE(64, 3, 10, 14), HUSK_SHAPE(16, 3, 10, 14),
                                 HUSK_SHAPE(13, 3, 10, 14), HUSK_SHAPE(2, 3, 10, 14),
                                 HUSK_SHAPE(1, 3, 10, 14)};
    check_shapes(image_network, 64, shapes, HK_COUNT(shapes));
}

static void a_shorter_sequence_builds_nothing(void **state) {
    (void)state;
    const husk_shape tokens[] = {HUSK_SHAPE(8, 100, 16), HUSK_SHAPE(3, 37, 16), HUSK_SHAPE(8, 16, 16),
                                 HUSK_SHAPE(5, 128, 16)};
    check_shapes(attention, 0, tokens, HK_COUNT(tokens));
    check_shapes(fused_layers, 0, tokens, HK_COUNT(tokens));
    const husk_shape samples[] = {HUSK_SHAPE(8, 8, 2000), HUSK_SHAPE(3, 8, 333), HUSK_SHAPE(2, 8, 16)};
    check_shapes(sequence_convolution, 0, samples, HK_COUNT(samples));
}

int main(void) {
    /* Programs that came from the disk would not be counted. */
    setenv("HUSK_DISK_CACHE", "0", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_batch_builds_nothing),
        cmocka_unit_test(a_shorter_sequence_builds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
