/* What a fault does to a trainer: which updates it stops, and where the trainer stands afterwards. */
#include <math.h>

#include "core/base/memory.h"
#include "test/support/training.h"
#include "train/trainer.h"

static void step_on(husk_trainer *trainer, husk_tensor *input, float value) {
    assert_ok(husk_write(input, &value, sizeof value));
    assert_ok(husk_trainer_step(trainer));
}

/* The loss is w * x, and each update has half the rate of the one before. */
static void lost_steps_count_neither_as_steps_nor_for_the_schedule(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SCALAR), *loss = husk_mul(w, x);
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        husk_trainer *trainer = husk_trainer_new(
            loss, &(husk_trainer_opts){.optimizer = husk_sgd(1, 0),
                                       .schedule = {.kind = HUSK_SCHEDULE_STEP, .period = 1, .gamma = 0.5},
                                       .accumulate = accumulate});
        assert_ok(husk_write(w, &(float){0}, sizeof(float)));
        for (int i = 0; i < 9; i++) step_on(trainer, x, i == 2 * accumulate ? NAN : 1);
        assert_fails(husk_graph_wait(*state), HUSK_ERR_FAULT, accumulate == 1 ? "step 3" : "step 5");
        assert_int_equal(husk_trainer_steps(trainer), 2 * accumulate);
        assert_true(husk_trainer_rate(trainer) == 0.25);
        assert_reads(w, 0, -1.5);

        /* Reported before its update is due, a bad gradient must still not be used. */
        step_on(trainer, x, NAN);
        assert_fails(husk_graph_wait(*state), HUSK_ERR_FAULT, "the loss is NaN");
        assert_ok(husk_trainer_flush(trainer));
        for (int i = 0; i < accumulate; i++) step_on(trainer, x, 1);
        assert_reads(w, 0, -1.75);
        assert_int_equal(husk_trainer_steps(trainer), 3 * accumulate);
        husk_trainer_free(trainer);
    }
}

static void a_fault_is_traced_across_many_steps_and_two_trainers(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SCALAR), *weights[2];
    husk_trainer *trainers[2];
    for (int t = 0; t < 2; t++) {
        weights[t] = husk_parameter(*state, t ? "b" : "a", HUSK_SCALAR, HUSK_ZEROS);
        trainers[t] =
            husk_trainer_new(husk_mul(weights[t], x), &(husk_trainer_opts){.optimizer = husk_sgd(1, 0)});
    }
    enum { GOOD = HK_LOGGED_UPDATES + 7 };
    for (int i = 0; i < GOOD; i++) step_on(trainers[0], x, 1);
    step_on(trainers[1], x, 1);
    step_on(trainers[1], x, INFINITY);
    assert_ok(husk_write(x, &(float){1}, sizeof(float)));
    husk_status status = HUSK_OK;
    for (int i = 0; i <= HK_LOGGED_UPDATES && status == HUSK_OK; i++) status = husk_trainer_step(trainers[0]);
    assert_fails(status, HUSK_ERR_FAULT, "step 2");
    assert_int_equal(husk_trainer_steps(trainers[0]), GOOD);
    assert_int_equal(husk_trainer_steps(trainers[1]), 1);
    assert_reads(weights[0], 0, -GOOD);
    for (int t = 0; t < 2; t++) husk_trainer_free(trainers[t]);
}

/* The distance has no slope where it is 0. The other weight's gradient is fine, and must not be used either.
 */
static void a_gradient_that_is_not_finite_skips_the_whole_update(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *other = husk_parameter(*state, "other", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SCALAR);
    husk_tensor *loss = husk_add(husk_sqrt(husk_square(husk_sub(w, x))), other);
    const husk_trainer_opts ways[] = {
        {.accumulate = 1}, {.accumulate = 2}, {.accumulate = 1, .clip_norm = 9}};
    for (int way = 0; way < HK_COUNT(ways); way++) {
        husk_trainer_opts opts = ways[way];
        opts.optimizer = husk_adam(0.5);
        husk_trainer *trainer = husk_trainer_new(loss, &opts);
        assert_ok(husk_write(w, &(float){0}, sizeof(float)));
        assert_ok(husk_write(other, &(float){0}, sizeof(float)));
        for (int i = 0; i < opts.accumulate; i++) step_on(trainer, x, 0);
        assert_fails(husk_graph_wait(*state), HUSK_ERR_FAULT, "a gradient is NaN or infinite in step");
        assert_int_equal(husk_trainer_steps(trainer), 0);
        assert_reads(other, 0, 0);

        /* Adam's first update moves each weight by the rate, if its state is still untouched. */
        for (int i = 0; i < opts.accumulate; i++) step_on(trainer, x, 3);
        assert_reads(w, 1e-6, 0.5);
        assert_reads(other, 1e-6, -0.5);
        husk_trainer_free(trainer);
    }
}

static void a_weight_that_would_overflow_keeps_its_value(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *other = husk_parameter(*state, "other", HUSK_SCALAR, HUSK_ZEROS);
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SCALAR);
    husk_trainer *trainer =
        husk_trainer_new(husk_add(husk_mul(w, x), other), &(husk_trainer_opts){.optimizer = husk_sgd(64, 0)});
    step_on(trainer, x, 1e38f);
    step_on(trainer, x, 1);
    assert_fails(husk_graph_wait(*state), HUSK_ERR_FAULT, "the update in step 1 left out weights");
    assert_int_equal(husk_trainer_steps(trainer), 1);
    assert_reads(w, 0, 0);
    assert_reads(other, 0, -64);
    husk_trainer_free(trainer);
}

static bool checks_gradients(husk_tensor *loss) {
    husk_trainer *trainer = husk_trainer_new(loss, NULL);
    assert_non_null(trainer);
    bool checks = trainer->selection.has_risky_gradients;
    husk_trainer_free(trainer);
    return checks;
}

static void only_risky_losses_pay_for_a_check(void **state) {
    const char *const networks[] = {"mlp",     "lenet",    "convnet",   "resnet20",
                                    "resnet9", "resnet18", "mobilenet", "oddnet"};
    for (int i = 0; i < HK_COUNT(networks); i++) {
        husk_graph *graph = husk_graph_new(husk_graph_device(*state), NULL);
        husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 32, 32));
        husk_tensor *labels = husk_input(graph, "labels", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
        x = husk_div(x, husk_scalar(x, 255));
        assert_false(checks_gradients(husk_cross_entropy(husk_network(x, networks[i], 10), labels, NULL)));
        husk_graph_free(graph);
    }
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SCALAR, HUSK_ONES);
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SCALAR);
    assert_false(checks_gradients(husk_huber_loss(husk_gelu(husk_leaky_relu(w, 0.2)), x, NULL)));
    assert_true(checks_gradients(husk_div(x, w)));
    assert_true(checks_gradients(husk_mul(w, husk_log(x))));
    assert_true(checks_gradients(husk_where(husk_eq(x, x), husk_mul(w, x), husk_scalar(x, 0))));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(lost_steps_count_neither_as_steps_nor_for_the_schedule),
        reference_test(lost_steps_count_neither_as_steps_nor_for_the_schedule),
        reference_test(a_fault_is_traced_across_many_steps_and_two_trainers),
        device_test(a_gradient_that_is_not_finite_skips_the_whole_update),
        reference_test(a_gradient_that_is_not_finite_skips_the_whole_update),
        device_test(a_weight_that_would_overflow_keeps_its_value),
        reference_test(a_weight_that_would_overflow_keeps_its_value),
        reference_test(only_risky_losses_pay_for_a_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
