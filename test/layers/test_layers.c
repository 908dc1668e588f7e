/* Layers and built-in networks: their parameters, their names and their state. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/ops/norm.h"
#include "husk/husk.h"
#include "test/support/reference_graph.h"

static void assert_parameter(const husk_graph *graph, const char *name, husk_shape shape) {
    husk_tensor *parameter = husk_find(graph, name);
    assert_non_null(parameter);
    assert_shape(parameter, shape);
}

static int64_t count_weights(const husk_graph *graph) {
    int64_t total = 0;
    for (int i = 0; i < husk_graph_count(graph, HUSK_PARAMETERS); i++)
        total += husk_shape_count(husk_tensor_shape(husk_graph_tensor(graph, HUSK_PARAMETERS, i)));
    return total;
}

static void parameters_have_pytorchs_names_and_shapes(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = husk_input(g, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 6, HUSK_UNKNOWN, 5));
    husk_conv2d(x, &(husk_conv2d_opts){.name = "a", .filters = 4, .kernel = {3, 2}, .groups = 2});
    assert_parameter(g, "a.weight", HUSK_SHAPE(4, 3, 3, 2));
    assert_parameter(g, "a.bias", HUSK_SHAPE(4));
    husk_conv_transpose2d(x, &(husk_conv2d_opts){.name = "b", .filters = 4, .kernel = {3, 2}, .groups = 2});
    assert_parameter(g, "b.weight", HUSK_SHAPE(6, 2, 3, 2));
    husk_conv2d(x, &(husk_conv2d_opts){.name = "c", .kernel = {3, 3}, .depthwise = true, .no_bias = true});
    assert_parameter(g, "c.weight", HUSK_SHAPE(6, 1, 3, 3));
    assert_null(husk_find(g, "c.bias"));
    husk_dense(x, &(husk_dense_opts){.name = "d", .units = 7});
    assert_parameter(g, "d.weight", HUSK_SHAPE(7, 5));
    husk_batch_norm(x, &(husk_norm_opts){.name = "e"});
    assert_parameter(g, "e.running_var", HUSK_SHAPE(6));
    assert_int_equal(husk_graph_count(g, HUSK_VARIABLES), 2);
    husk_layer_norm(x, &(husk_norm_opts){.name = "f"});
    assert_reads(husk_find(g, "f.weight"), 0, 1, 1, 1, 1, 1);
    husk_instance_norm(x, &(husk_norm_opts){.name = "g"});
    assert_null(husk_find(g, "g.weight"));
    husk_prelu(x, &(husk_prelu_opts){.name = "h"});
    assert_reads(husk_find(g, "h.weight"), 0, 0.25);
    assert_ok(husk_graph_status(g));
}

static void a_name_shares_and_no_name_does_not(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2, 3), 1);
    husk_dense_opts opts = {.name = "shared", .units = 3};
    husk_tensor *first = husk_dense(x, &opts);
    assert_agree(husk_dense(x, &opts), first, 0);
    for (int i = 0; i < 11; i++) x = husk_dense(x, &(husk_dense_opts){.units = 3});
    assert_int_equal(husk_graph_count(*state, HUSK_PARAMETERS), 24);
    assert_parameter(*state, "_dense11.bias", HUSK_SHAPE(3));
    for (int i = 0; i < 2; i++) x = husk_batch_norm(x, &(husk_norm_opts){.no_affine = true});
    assert_parameter(*state, "_norm2.running_mean", HUSK_SHAPE(3));
    opts.units = 4;
    assert_refused(*state, husk_dense(x, &opts), HUSK_ERR_SHAPE, "shared.weight");
}

static void weights_start_within_the_fan_in(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(1, 4, 5, 5));
    husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 1000, .kernel = {5, 5}});
    assert_reads(husk_max(husk_find(*state, "conv.weight"), HUSK_ALL_AXES), 0.001, 0.1);
    assert_reads(husk_min(husk_find(*state, "conv.bias"), HUSK_ALL_AXES), 0.01, -0.1);
    husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc",
                                                   .units = 1000,
                                                   .weight_init = {HUSK_INIT_HE_NORMAL, 0, 0},
                                                   .bias_init = HUSK_ZEROS});
    assert_reads(husk_variance(husk_find(*state, "fc.weight"), HUSK_ALL_AXES, 0), 0.01, 0.02);
    assert_reads(husk_asum(husk_find(*state, "fc.bias")), 0, 0);
}

static void step_once(husk_tensor *y, const char *freeze) {
    husk_trainer *trainer =
        husk_trainer_new(husk_sum(husk_square(y), HUSK_ALL_AXES),
                         &(husk_trainer_opts){.optimizer = husk_sgd(0.1, 0), .freeze = freeze});
    assert_non_null(trainer);
    assert_ok(husk_trainer_step(trainer));
    husk_trainer_free(trainer);
}

static void only_steps_move_the_running_statistics(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(2, 1), 8, 12); /* the unbiased variance is 8 */
    husk_norm_opts opts = {.name = "bn", .momentum = 0.5f};
    husk_tensor *y = husk_batch_norm(x, &opts);
    husk_tensor *mean = husk_find(*state, "bn.running_mean"), *variance = husk_find(*state, "bn.running_var");
    assert_reads(husk_in_mode(y, HUSK_MODE_TRAIN), 1e-5, -1, 1);
    assert_reads(mean, 0, 0);
    step_once(y, NULL);
    assert_reads(mean, 1e-6, 5);
    assert_reads(variance, 1e-6, 4.5);
    step_once(husk_add(y, husk_batch_norm(husk_neg(x), &opts)), NULL); /* applied twice, in order */
    assert_reads(mean, 1e-6, (7.5 - 10) / 2);
}

static void pinned_frozen_and_single_batches_keep_the_statistics(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(2, 1), 8, 12);
    husk_tensor *y = husk_batch_norm(x, &(husk_norm_opts){.name = "pinned", .eval = true});
    y = husk_batch_norm(y, &(husk_norm_opts){.name = "frozen"});
    y = husk_add(husk_batch_norm(husk_slice(y, 0, 0, 1, 1), &(husk_norm_opts){.name = "single"}),
                 husk_batch_norm(y, &(husk_norm_opts){.name = "trained"}));
    step_once(y, "frozen.*");
    assert_reads(husk_find(*state, "pinned.running_mean"), 0, 0);
    assert_reads(husk_find(*state, "frozen.running_mean"), 0, 0);
    assert_reads(husk_find(*state, "single.running_var"), 0, 1);
    assert_reads(husk_find(*state, "trained.running_mean"), 1e-4, 1);
}

static void mistakes_name_their_layer(void **state) {
    husk_graph *g = *state;
    husk_tensor *x = husk_input(g, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 4, HUSK_UNKNOWN));
    husk_tensor *y = husk_conv2d(x, &(husk_conv2d_opts){.name = "stem", .filters = 2, .kernel = {5, 5}});
    y = husk_dense(husk_flatten(husk_batch_norm(y, NULL)), &(husk_dense_opts){.units = 2});
    assert_fails(husk_graph_status(g), HUSK_ERR_SHAPE, "stem");
    assert_refused(g, y, HUSK_ERR_SHAPE, "a window of 5 does not fit a height of 4");
    assert_refused(g, husk_conv2d(x, &(husk_conv2d_opts){.kernel = {1, 1}}), HUSK_ERR_ARGUMENT, "`filters`");
    assert_refused(g, husk_conv2d(x, &(husk_conv2d_opts){.filters = 2, .kernel = {3}}), HUSK_ERR_ARGUMENT,
                   "kernel is {3, 0}");
    assert_refused(g, husk_dense(x, NULL), HUSK_ERR_ARGUMENT, "`units`");
    assert_refused(g, husk_dense(x, &(husk_dense_opts){.units = 2}), HUSK_ERR_SHAPE, "open");
    assert_refused(g, husk_group_norm(x, &(husk_norm_opts){.groups = 2}), HUSK_ERR_SHAPE, "2 groups");
    assert_refused(g, husk_layer_norm(x, &(husk_norm_opts){.dimensions = 5}), HUSK_ERR_SHAPE, "too few");
    assert_refused(g, husk_network(x, "vgg", 10), HUSK_ERR_ARGUMENT, "there are mlp, lenet");
}

/* The counts are worked out from the layers; torchvision gives the same for resnet18, and timm for vit. */
static void networks_have_their_sizes(void **state) {
    static const int64_t weights[] = {235146,   431080, 3274634, 272474,  6573130, 1971640,
                                      11689512, 274250, 298908,  5717416, 220426};
    husk_device *device = husk_graph_device(*state);
    for (int i = 0; i < HK_COUNT(weights); i++) {
        husk_network_info info;
        assert_ok(husk_network_describe(husk_network_name(i), &info));
        husk_graph *g = husk_graph_new(device, NULL);
        husk_tensor *logits = husk_network(husk_input(g, "x", HUSK_F32, info.input), info.name, info.classes);
        assert_ok(husk_graph_status(g));
        assert_int_equal(husk_tensor_shape(logits).dims[0], HUSK_ANY);
        assert_int_equal(husk_tensor_shape(logits).dims[1], info.classes);
        assert_int_equal(count_weights(g), weights[i]);
        if (strcmp(info.name, "resnet18") == 0) {
            assert_parameter(g, "layer3.0.downsample.0.weight", HUSK_SHAPE(256, 128, 1, 1));
            assert_parameter(g, "layer4.1.bn2.running_var", HUSK_SHAPE(512));
        }
        husk_graph_free(g);

        g = husk_graph_new(device, NULL);
        logits = husk_network(husk_input(g, "x", HUSK_F32, HUSK_SHAPE(5, 2, 17, 23)), info.name, 3);
        assert_shape(logits, HUSK_SHAPE(5, 3));
        assert_non_null(husk_find(g, "features"));
        husk_graph_free(g);
    }
    assert_null(husk_network_name(100));
}

static husk_status pin_every_norm(husk_tensor **loss) {
    const husk_graph *g = (*loss)->graph;
    hk_norm_role roles[256] = {0};
    assert_true(g->node_count <= (int)HK_COUNT(roles));
    for (int id = 0; id < g->node_count; id++)
        if (g->nodes[id]->op == &hk_op_batch_norm) roles[id] = HK_NORM_PINNED;
    return hk_assign_norm_roles(loss, 1, roles);
}

static husk_status use_every_layer(husk_device *device) {
    husk_graph *g = husk_graph_new(device, NULL);
    husk_tensor *input = husk_parameter(g, "x", HUSK_SHAPE(2, 2, 2, 2), husk_init_of(HUSK_INIT_NORMAL, 0, 1));
    husk_tensor *x = husk_conv2d(input, &(husk_conv2d_opts){.filters = 2, .kernel = {1, 1}});
    x = husk_resize(husk_prelu(husk_batch_norm(x, NULL), NULL), &(husk_resize_opts){.scale = {2, 1}});
    x = husk_dense(husk_flatten(husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}})),
                   &(husk_dense_opts){.units = 2});
    husk_tensor *loss =
        husk_cross_entropy(husk_dropout(x, 0.5), husk_full(g, HUSK_I32, HUSK_SHAPE(2), 1), NULL);
    husk_status status = loss ? pin_every_norm(&loss) : husk_last_status();
    husk_gradcheck_opts opts = {.count = 1, .tensors = &input, .mode = HUSK_MODE_TRAIN, .max_elements = 1};
    if (status == HUSK_OK) status = husk_gradcheck(loss, &opts, NULL);
    husk_graph_free(g);
    return status;
}

static void running_out_of_memory_is_reported(void **state) {
    husk_device *device = husk_graph_device(*state);
    int64_t before = hk_allocation_count();
    assert_ok(use_every_layer(device));
    for (int64_t count = hk_allocation_count() - before, i = 0; i < count; i++) {
        hk_fail_allocation(hk_allocation_count() + i);
        husk_status status = use_every_layer(device);
        hk_fail_allocation(-1);
        if (status != HUSK_OK) assert_fails(status, HUSK_ERR_MEMORY, "memory");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(parameters_have_pytorchs_names_and_shapes),
        reference_test(a_name_shares_and_no_name_does_not),
        reference_test(weights_start_within_the_fan_in),
        reference_test(only_steps_move_the_running_statistics),
        reference_test(pinned_frozen_and_single_batches_keep_the_statistics),
        reference_test(mistakes_name_their_layer),
        reference_test(networks_have_their_sizes),
        reference_test(running_out_of_memory_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
