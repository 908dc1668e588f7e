/* A whole training step: fused, unfused and on the reference device, with its launches counted. */
#include "test/support/support.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "train/profile.h"

#define BATCH 4
#define CLASSES 3

typedef struct outcome {
    husk_graph *graph;
    int launches;
} outcome;

/* Every pattern that fusion looks for, once. */
static husk_tensor *network(husk_tensor *x) {
    husk_conv2d_opts conv = {.filters = 8, .kernel = {3, 3}, .pad = HUSK_PAD_SAME};
    x = husk_max_pool2d(husk_relu(husk_conv2d(x, &conv)), &(husk_pool2d_opts){.kernel = {2, 2}});
    conv.no_bias = true;
    x = husk_relu(husk_add(x, husk_batch_norm(husk_conv2d(x, &conv), NULL)));
    return husk_dense(husk_dropout(husk_flatten(x), 0.25), &(husk_dense_opts){.units = CLASSES});
}

static outcome train_two_steps(husk_device *device, bool no_fusion) {
    husk_graph *graph =
        husk_graph_new(device, &(husk_graph_opts){.precision = HUSK_PRECISION_FP32, .no_fusion = no_fusion});
    husk_tensor *scores = network(seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(BATCH, 2, 6, 6), 1));
    husk_tensor *labels = input_of(graph, HUSK_I32, HUSK_SHAPE(BATCH), 2, 0, 1, 0);
    husk_trainer *trainer = husk_trainer_new(husk_cross_entropy(scores, labels, NULL),
                                             &(husk_trainer_opts){.optimizer = husk_sgd(0.1, 0.9)});
    for (int step = 0; step < 2; step++) assert_ok(husk_trainer_step(trainer));
    hk_plan *plan;
    assert_ok(hk_trainer_plan(trainer, &plan));
    outcome result = {graph, hk_plan_launch_count(plan)};
    husk_trainer_free(trainer);
    return result;
}

static void assert_same_state(husk_graph *got, husk_graph *want, double tolerance) {
    for (husk_role role = HUSK_PARAMETERS; role <= HUSK_VARIABLES; role++) {
        assert_true(husk_graph_count(want, role) > 0);
        for (int i = 0; i < husk_graph_count(want, role); i++)
            assert_agree(husk_graph_tensor(got, role, i), husk_graph_tensor(want, role, i), tolerance);
    }
}

static void fusion_changes_the_launches_and_not_the_result(void **state) {
    (void)state;
    husk_device *device = open_test_device(), *reference = open_reference_device();
    outcome want = train_two_steps(reference, false), fused = train_two_steps(device, false);
    outcome again = train_two_steps(device, false), unfused = train_two_steps(device, true);
    assert_same_state(fused.graph, want.graph, 1e-5);
    assert_same_state(unfused.graph, want.graph, 1e-5);
    assert_same_state(again.graph, fused.graph, 0);

    husk_device_info info;
    assert_ok(husk_device_get_info(device, &info));
    print_message("%d launches fused, %d unfused\n", fused.launches, unfused.launches);
    assert_in_range(fused.launches, 1, strcmp(info.kernels, "cpu") == 0 ? 23 : 20);
    assert_true(unfused.launches > 2 * fused.launches);

    outcome *all[] = {&want, &fused, &again, &unfused};
    for (int i = 0; i < HK_COUNT(all); i++) husk_graph_free(all[i]->graph);
    husk_device_free(device);
    husk_device_free(reference);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(fusion_changes_the_launches_and_not_the_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
