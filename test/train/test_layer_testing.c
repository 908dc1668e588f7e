/* husk_test_layer() finds each kind of planted mistake, and shrinks it. */
#include "test/support/support.h"

#include "husk/husk.h"
#include "husk/testing.h"

/* "twice" gives 2 x, with one of these. */
typedef enum mistake {
    NONE,
    WRONG_FROM_COLUMN_20,
    SKIPS_ODD_TAIL,
    WRITES_PAST,
    READS_PAST,
    WRONG_GRADIENT
} mistake;

static const char source[] =
    "__kernel void twice(__global const float *x, __global float *y, int width, int mistake) {\n"
    "    const int first = get_group_id(0) * width, count = get_num_groups(0) * width;\n"
    "    for (int c = 0; c < (mistake == 2 && width > 4 ? width / 2 * 2 : width); c++)\n"
    "        y[first + c] = 2 * x[first + c] + (mistake == 1 && c >= 20 && first > 0 ? 0.01f : 0);\n"
    "    if (mistake == 3 && first > 0) y[count] = 0;\n"
    "    if (mistake == 4) y[first] += 0 * x[first + 1];\n"
    "}\n";

static void launch(const husk_op_call *call, husk_launcher *launcher) {
    husk_launch(launcher, &(husk_launch_opts){.kernel = "twice",
                                              .groups = {call->shape.dims[0]},
                                              .args = {husk_input_arg(0), husk_result_arg(0),
                                                       husk_int_arg(call->shape.dims[1]),
                                                       husk_int_arg(*(const mistake *)call->attrs)}});
}

static void reference(const husk_op_call *call, const double *const *inputs, double *const *results) {
    for (int64_t i = 0; i < husk_shape_count(call->shape); i++) results[0][i] = 2 * inputs[0][i];
}

static void gradients(const husk_op_call *call, husk_tensor *const *y, husk_tensor *const *dy,
                      husk_tensor **dx) {
    (void)y;
    dx[0] = *(const mistake *)call->attrs == WRONG_GRADIENT && call->shape.dims[1] > 2
                ? dy[0]
                : husk_add(dy[0], dy[0]);
}

static husk_tensor *twice(husk_tensor *x, void *user) {
    return husk_op_apply("twice", 1, &x, user, sizeof(mistake));
}

static int register_op(void **state) {
    (void)state;
    return husk_kernel_op_register(&(husk_kernel_op_def){.name = "twice",
                                                         .input_count = 1,
                                                         .attr_bytes = sizeof(mistake),
                                                         .gradients = gradients,
                                                         .reference = reference,
                                                         .launch = launch,
                                                         .opencl = source});
}

static void assert_found(mistake planted, const char *shape, const char *element) {
    assert_fails(husk_test_layer(twice, &(husk_layer_test){.user = &planted}), HUSK_ERR_FAULT, shape);
    assert_fails(husk_last_status(), HUSK_ERR_FAULT, element);
}

static void mistakes_in_kernels_are_shrunk(void **state) {
    husk_device_info info;
    assert_ok(husk_device_get_info(husk_graph_device(*state), &info));
    if (info.kind == HUSK_DEVICE_REFERENCE) skip();
    HUSK_ASSERT_LAYER(twice, &(husk_layer_test){.user = &(mistake){NONE}, .shapes = 3});
    assert_found(WRONG_FROM_COLUMN_20, "x of [2, 21], with seed 0", "y[1, 20] is");
    assert_found(SKIPS_ODD_TAIL, "x of [1, 5]", "y[0, 4] is NaN");
    assert_found(WRITES_PAST, "x of [2, 1]", "bytes past the result of custom:twice");
    assert_found(READS_PAST, "x of [1, 1]", "y[0, 0] is NaN");
}

static void a_wrong_gradient_rule_is_shrunk(void **state) {
    (void)state;
    husk_layer_test test = {.user = &(mistake){WRONG_GRADIENT}, .device = "reference"};
    assert_fails(husk_test_layer(twice, &test), HUSK_ERR_FAULT, "x of [1, 3]");
    assert_fails(husk_last_status(), HUSK_ERR_FAULT, "but finite differences give");
    test.forward_only = true;
    HUSK_ASSERT_LAYER(twice, &test);
}

/* With a bias that starts at zero, and labels of its own. */
static husk_tensor *classifier(husk_tensor *x, void *forgets_bias) {
    husk_graph *graph = husk_tensor_graph(x);
    husk_tensor *bias = husk_parameter(graph, "bias", HUSK_SHAPE(husk_tensor_shape(x).dims[1]), HUSK_ZEROS);
    husk_tensor *logits = husk_dropout(forgets_bias ? x : husk_add(x, bias), 0.5);
    return husk_cross_entropy(logits, husk_input(graph, "labels", HUSK_I32, HUSK_SHAPE(HUSK_ANY)), NULL);
}

static husk_tensor *right_classifier(husk_tensor *x, void *user) {
    (void)user;
    return classifier(x, NULL);
}

static void parameters_move_and_further_inputs_are_filled(void **state) {
    (void)state;
    husk_layer_test test = {.smallest = HUSK_SHAPE(1, 2),
                            .largest = HUSK_SHAPE(5, 9),
                            .mode = HUSK_MODE_TRAIN,
                            .like = right_classifier,
                            .device = "reference"};
    HUSK_ASSERT_LAYER(classifier, &test);
    test.user = &test;
    assert_fails(husk_test_layer(classifier, &test), HUSK_ERR_FAULT, "but the reference gives");
}

static husk_tensor *pool(husk_tensor *x, void *user) {
    (void)user;
    return husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}});
}

static void a_layer_that_cannot_run_is_no_pass(void **state) {
    (void)state;
    husk_layer_test test = {.device = "reference"};
    assert_fails(husk_test_layer(pool, &test), HUSK_ERR_SHAPE, "the layer cannot run on x of [9, 131]");
    test.largest = HUSK_SHAPE(1, 1, 4, 4);
    assert_fails(husk_test_layer(pool, &test), HUSK_ERR_SHAPE, "`smallest` and `largest`");
    assert_fails(husk_test_layer(NULL, NULL), HUSK_ERR_ARGUMENT, "no layer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(mistakes_in_kernels_are_shrunk),
        cmocka_unit_test(a_wrong_gradient_rule_is_shrunk),
        cmocka_unit_test(parameters_move_and_further_inputs_are_filled),
        cmocka_unit_test(a_layer_that_cannot_run_is_no_pass),
    };
    return cmocka_run_group_tests(tests, register_op, NULL);
}
