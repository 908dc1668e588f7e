/* Debug mode names the op in which a NaN began. */
#include "test/support/reference_graph.h"

#include <math.h>
#include <stdlib.h>

#include "husk/husk.h"

#define assert_message_has(text) assert_fails(husk_last_status(), HUSK_ERR_FAULT, text)

/* x * weight, with a weight that starts at 1. */
static husk_tensor *scaled(husk_tensor *x) {
    return husk_dense(
        x, &(husk_dense_opts){
               .name = "fc", .units = 1, .no_bias = true, .weight_init = {HUSK_INIT_CONSTANT, 1, 0}});
}

static husk_tensor *column(husk_graph *graph, float a, float b) {
    husk_tensor *x = husk_find(graph, "x");
    if (!x) x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1));
    assert_ok(husk_write(x, (float[]){a, b}, 2 * sizeof(float)));
    return x;
}

/* Takes two good steps, one on (a, b), and one more good one. */
static husk_status third_step_on(husk_tensor *y, husk_trainer_opts opts, float a, float b) {
    husk_graph *graph = husk_tensor_graph(y);
    opts.optimizer = husk_sgd(1e-9, 0);
    husk_trainer *trainer = husk_trainer_new(husk_mean(y, HUSK_ALL_AXES), &opts);
    for (int step = 1; step <= 4; step++) {
        column(graph, step == 3 ? a : 1, step == 3 ? b : 2);
        assert_ok(husk_trainer_step(trainer));
    }
    husk_trainer_free(trainer);
    return husk_graph_wait(graph);
}

static void a_bad_loss_names_its_op_and_inputs(void **state) {
    husk_tensor *y = husk_tanh(husk_log(scaled(column(*state, 1, 2))));
    husk_set_debug(husk_graph_device(*state), false);
    assert_fails(third_step_on(y, (husk_trainer_opts){0}, 3, -2), HUSK_ERR_FAULT,
                 "in step 3 (HUSK_DEBUG=1 names the op)");
    husk_set_debug(husk_graph_device(*state), true);
    assert_fails(third_step_on(y, (husk_trainer_opts){0}, 3, -2), HUSK_ERR_FAULT,
                 "in step 3: log, in the forward pass after layer 'fc', gave NaN in 1 of 2 elements, first "
                 "at [1, 0]; its input was ");
    assert_message_has("[2, 1] from -2 to 3");
    assert_fails(third_step_on(y, (husk_trainer_opts){0}, 3, NAN), HUSK_ERR_FAULT,
                 "the input 'x' holds NaN in 1 of 2 elements, first at [1, 0]");
    assert_ok(third_step_on(y, (husk_trainer_opts){0}, 3, 4));
}

static void a_bad_gradient_names_the_backward_pass(void **state) {
    husk_set_debug(husk_graph_device(*state), true);
    husk_tensor *x = scaled(column(*state, 1, 2));
    husk_label_ops(*state, "root");
    husk_tensor *y = husk_sqrt(x);
    husk_label_ops(*state, NULL);
    /* In one launch; in the first, the last and the only step of an update from sums. */
    const husk_trainer_opts ways[] = {
        {.accumulate = 1}, {.accumulate = 2}, {.accumulate = 3}, {.clip_norm = 1}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        assert_fails(third_step_on(y, ways[i], 4, 0), HUSK_ERR_FAULT,
                     "in the backward pass of sqrt of layer 'root', gave infinity");
        assert_message_has("a gradient is NaN or infinite");
        assert_message_has("; then matmul, in the backward pass of matmul of layer 'fc', gave NaN");
    }
}

static void harmless_infinities_and_nans_are_left_alone(void **state) {
    husk_set_debug(husk_graph_device(*state), true);
    husk_tensor *x = column(*state, NAN, 200);
    husk_tensor *known = husk_where(husk_eq(x, x), x, husk_scalar(x, 1)),
                *mask = husk_log(husk_sub(known, known));
    husk_tensor *y = husk_add(husk_exp(mask), known);
    assert_reads(y, 0, 1, 200);
    assert_reads(mask, 0, -INFINITY, -INFINITY);
    float values[2];
    husk_tensor *large = husk_exp(y);
    assert_fails(husk_read(husk_div(large, large), values, sizeof values), HUSK_ERR_FAULT,
                 "a result is not finite: exp, in the forward pass, gave infinity in 1 of 2 elements, first "
                 "at [1, 0]; its input was add [2, 1] from 1 to 200; then div");
    assert_reads(known, 0, 1, 200);
}

static double identity(const double *x, void *user) {
    (void)user;
    return *x;
}

static void a_kernel_of_the_program_runs_on_the_device(void **state) {
    husk_device_info info;
    assert_ok(husk_device_get_info(husk_graph_device(*state), &info));
    if (info.kind == HUSK_DEVICE_REFERENCE) skip();
    assert_ok(husk_map_register(&(husk_map_def){.name = "careless",
                                                .input_count = 1,
                                                .reference = identity,
                                                .opencl = "T compute(T x) { return x * x / x; }"}));
    husk_set_debug(husk_graph_device(*state), true);
    husk_tensor *x = column(*state, 0, 1);
    float values[2];
    assert_fails(husk_read(husk_op_apply("careless", 1, &x, NULL, 0), values, sizeof values), HUSK_ERR_FAULT,
                 "custom:careless, in the forward pass, gave NaN in 1 of 2 elements, first at [0, 0]; its "
                 "input was the input 'x' [2, 1] from 0 to 1");
}

static void the_environment_turns_it_on(void **state) {
    assert_int_equal(setenv("HUSK_DEBUG", "1", 1), 0);
    float values[2];
    husk_status status = husk_read(husk_sqrt(column(*state, 1, -1)), values, sizeof values);
    assert_int_equal(unsetenv("HUSK_DEBUG"), 0);
    assert_fails(status, HUSK_ERR_FAULT, "sqrt, in the forward pass");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(a_bad_loss_names_its_op_and_inputs),
        device_test(a_bad_loss_names_its_op_and_inputs),
        reference_test(a_bad_gradient_names_the_backward_pass),
        device_test(a_bad_gradient_names_the_backward_pass),
        reference_test(harmless_infinities_and_nans_are_left_alone),
        device_test(a_kernel_of_the_program_runs_on_the_device),
        reference_test(the_environment_turns_it_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
