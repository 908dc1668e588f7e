/* A whole training in few programs, for an emulator on which each takes many seconds to build. */
#include "husk/husk.h"
#include "test/support/support.h"

enum { BATCH = 8, CHANNELS = 3, SIDE = 6, CLASSES = 4, STEPS = 20 };

static husk_graph *trained(husk_device *device) {
    husk_graph *graph =
        husk_graph_new(device, &(husk_graph_opts){.seed = 1, .precision = HUSK_PRECISION_FP32});
    husk_device_free(device);
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(BATCH, CHANNELS, SIDE, SIDE), 1);
    husk_tensor *labels = input_of(graph, HUSK_I32, HUSK_SHAPE(BATCH), 0, 1, 2, 3, 3, 2, 1, 0);
    x = husk_tanh(husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 12, .kernel = {3, 3}}));
    x = husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc", .units = CLASSES});
    husk_trainer *trainer = husk_trainer_new(husk_cross_entropy(x, labels, NULL),
                                             &(husk_trainer_opts){.optimizer = husk_sgd(0.1, 0.5)});
    husk_metrics first = {0}, last = {0};
    for (int step = 0; step < STEPS; step++) {
        assert_ok(husk_trainer_step(trainer));
        assert_ok(husk_trainer_metrics(trainer, step == 0 ? &first : &last));
    }
    husk_trainer_free(trainer);
    assert_true(last.loss < first.loss / 2);
    return graph;
}

static void it_ends_on_the_weights_of_the_reference(void **state) {
    (void)state;
    husk_graph *got = trained(husk_device_open(NULL)), *want = trained(open_reference_device());
    assert_string_not_equal(husk_device_name(husk_graph_device(got)), "reference");
    static const char *const names[] = {"conv.weight", "conv.bias", "fc.weight", "fc.bias"};
    for (int i = 0; i < 4; i++) assert_agree(husk_find(got, names[i]), husk_find(want, names[i]), 1e-4);
    husk_graph_free(got);
    husk_graph_free(want);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_ends_on_the_weights_of_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
