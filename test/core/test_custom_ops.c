/* Ops that a program defines, and the gradient checker, on the reference device and the one under test. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "husk/husk.h"
#include "test/support/reference_graph.h"

/* --- "wave": y = sin(frequency * x). Its gradient rule is off by `error` at element `wrong`. ------------ */

typedef struct wave_attrs {
    float frequency, error;
    int32_t wrong;
} wave_attrs;

static void wave_reference(const husk_op_call *call, const double *const *inputs, double *result) {
    const wave_attrs *attrs = call->attrs;
    for (int64_t i = 0; i < husk_shape_count(call->shape); i++)
        result[i] = sin(attrs->frequency * inputs[0][i]);
}

static husk_tensor *wave_gradient(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index) {
    const wave_attrs *attrs = call->attrs;
    husk_tensor *slope =
        husk_scale(attrs->frequency, husk_cos(husk_scale(attrs->frequency, call->inputs[index])));
    husk_tensor *places =
        husk_arange(husk_tensor_graph(y), HUSK_F32, 0, (double)husk_shape_count(call->shape), 1);
    husk_tensor *planted = husk_eq(husk_reshape(places, call->shape), husk_scalar(y, attrs->wrong));
    return husk_mul(dy, husk_where(planted, husk_add(slope, husk_scalar(y, attrs->error)), slope));
}

static const char wave_source[] =
    "void compute(long idx, __global float *y, __global const float *x) {\n"
    "    const long GROUP_ID = 0, LINE_FLOATS = 0, END_STREAMS = 0; // free to use\n"
    "    y[idx + GROUP_ID + LINE_FLOATS + END_STREAMS] = sin(*ATTRS(float) * x[idx]);\n"
    "}";

static husk_tensor *wave(husk_tensor *x, wave_attrs attrs) {
    return husk_op_apply("wave", 1, &x, &attrs, sizeof attrs);
}

/* --- "prefix": the first lengths[i] elements of each row and then zeros, with one more column ----------- */

static const char *prefix_shape(const husk_op_call *call, husk_shape *result) {
    if (call->shape.rank != 2 || husk_tensor_dtype(call->inputs[1]) != HUSK_I32)
        return "it takes rows and lengths";
    result->dims[1] = call->shape.dims[1] < 0 ? HUSK_UNKNOWN : call->shape.dims[1] + 1;
    return NULL;
}

static void prefix_reference(const husk_op_call *call, const double *const *inputs, double *result) {
    int64_t width = call->shape.dims[1];
    for (int64_t row = 0; row < call->shape.dims[0]; row++)
        for (int64_t i = 0; i < (int64_t)inputs[1][row]; i++)
            result[row * width + i] = inputs[0][row * (width - 1) + i];
}

static int64_t prefix_items(const husk_op_call *call) {
    return call->shape.dims[0];
}

static const char prefix_source[] =
    "void compute(long row, __global float *y, __global const float *x, __global const int *lengths) {\n"
    "    for (long i = 0; i < lengths[row]; i++) // the rest arrives zeroed\n"
    "        y[row * DIM(2, RANK(2) - 1) + i] += x[row * (COUNT(0) / COUNT(1)) + i];\n"
    "}";

static husk_tensor *scalar_gradient(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index) {
    (void)call, (void)y, (void)index;
    return husk_sum(dy, HUSK_ALL_AXES);
}

static const husk_op_def definitions[] = {
    {.name = "wave",
     .input_count = 1,
     .attr_bytes = sizeof(wave_attrs),
     .gradient = wave_gradient,
     .reference = wave_reference,
     .opencl = wave_source},
    {.name = "prefix",
     .input_count = 2,
     .shape = prefix_shape,
     .reference = prefix_reference,
     .opencl = prefix_source,
     .items = prefix_items},
    {.name = "shifted_wave", /* right in its slope, and from element 7 on wrong in its value */
     .input_count = 1,
     .attr_bytes = sizeof(wave_attrs),
     .gradient = wave_gradient,
     .reference = wave_reference,
     .opencl = "void compute(long i, __global float *y, __global const float *x) {\n"
               "    y[i] = sin(*ATTRS(float) * x[i]) + (i >= 7 ? 0.002f : 0.0f);\n"
               "}"},
    {.name = "typo",
     .input_count = 1,
     .opencl = "void compute(long i, __global float *y, __global const float *x) {\n\n y[i] = missing;\n}",
     .file = "mine.cl",
     .line = 40},
    {.name = "host_only",
     .input_count = 1,
     .attr_bytes = sizeof(wave_attrs),
     .gradient = scalar_gradient,
     .reference = wave_reference},
};

static int register_ops(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof definitions / sizeof definitions[0]; i++)
        if (husk_op_register(&definitions[i]) != HUSK_OK) return -1;
    return 0;
}

/* --- Tests --------------------------------------------------------------------------------------------- */

static bool is_reference(const husk_graph *graph) {
    husk_device_info info;
    assert_ok(husk_device_get_info(husk_graph_device(graph), &info));
    return info.kind == HUSK_DEVICE_REFERENCE;
}

static void an_op_sees_its_operands_in_logical_order(void **state) {
    husk_tensor *columns = input_of(*state, HUSK_F16, HUSK_SHAPE(3, 2), 1, 4, 2, 5, 3, 6);
    husk_tensor *inputs[] = {husk_transpose(columns, 0, 1), input_of(*state, HUSK_I32, HUSK_SHAPE(2), 3, 1)};
    husk_tensor *y = husk_op_apply("prefix", 2, inputs, NULL, 0);
    assert_shape(y, HUSK_SHAPE(2, 4));
    for (int run = 0; run < 2; run++) assert_reads(y, 0, 1, 2, 3, 0, 4, 0, 0, 0);
    float gradient[6];
    assert_fails(husk_read(husk_grad(y, inputs[0], HUSK_MODE_EVAL), gradient, sizeof gradient / 2),
                 HUSK_ERR_UNSUPPORTED, "prefix has no gradient");
}

static void gradcheck_finds_one_wrong_element(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(4, 5), 1);
    float *before = read_all(x, NULL);
    husk_gradcheck_result result;
    assert_ok(husk_gradcheck(wave(x, (wave_attrs){.frequency = 2}), NULL, &result));
    assert_int_equal(result.checked, 20);
    assert_int_equal(result.in_double, is_reference(*state));

    husk_tensor *y = wave(x, (wave_attrs){2, result.in_double ? 1e-4f : 0.1f, 13});
    assert_fails(husk_gradcheck(y, NULL, &result), HUSK_ERR_FAULT, "the gradient for x[2, 3] is");
    assert_ptr_equal(result.tensor, x);
    assert_int_equal(result.index, 13);
    float *after = read_all(x, NULL);
    assert_close(after, before, 20, 0);
    free(before);
    free(after);

    y = wave(x, (wave_attrs){2, NAN, 7});
    assert_fails(husk_gradcheck(y, &(husk_gradcheck_opts){.max_elements = 1}, NULL), HUSK_ERR_FAULT,
                 "x[1, 2] is NaN");
}

static void gradcheck_finds_a_kernel_that_differs_from_its_reference(void **state) {
    if (is_reference(*state)) skip();
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(4, 5), 1);
    husk_tensor *y = husk_op_apply("shifted_wave", 1, &x, &(wave_attrs){.frequency = 2}, sizeof(wave_attrs));
    husk_gradcheck_result result;
    assert_fails(husk_gradcheck(husk_sum(y, HUSK_ALL_AXES), NULL, &result), HUSK_ERR_FAULT,
                 "for y[1, 2], but its reference gives");
    assert_true(!result.tensor && result.index == 7 && fabs(result.analytic - result.numeric - 0.002) < 1e-5);
}

static husk_status register_source(const char *name, const char *source) {
    return husk_op_register(&(husk_op_def){.name = name, .input_count = 1, .opencl = source});
}

static void source_that_is_written_as_a_kernel_is_refused(void **state) {
    (void)state;
    const char *const kernels[] = {
        "__kernel void compute(long i, __global float *y) {}",
        "kernel\n__attribute__((vec_type_hint(float)))/**/void compute (long i) {}",
        "void __kernel compute(long i);"};
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        assert_fails(register_source("bad", kernels[i]), HUSK_ERR_ARGUMENT, "leave out `__kernel`");
    assert_fails(
        register_source("bad", "void compute(long i, __global float *y) { y[get_global_id(0)] = 1; }"),
        HUSK_ERR_ARGUMENT, "cannot call get_global_id()");
    assert_ok(register_source("commented",
                              "// no __kernel\n/* kernel, barrier */ void compute(long kernel_size) {}"));
    assert_ok(register_source("shared", "kernel void other() { get_global_id(0); } void compute(long i) {}"));
}

/* The third input sits right on the ReLU's kink, and the second within a step of it. */
static void gradcheck_holds_randomness_and_allows_kinks(void **state) {
    husk_tensor *x = husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 4));
    const float values[] = {-1, 0.003f, 0, 1, 0.5f, 1e-7f, 0, 2};
    assert_ok(husk_write(x, values, sizeof values));
    husk_graph_advance_random(*state);
    husk_tensor *y = husk_dropout(husk_relu(x), 0.25);
    assert_ok(husk_gradcheck(y, &(husk_gradcheck_opts){.mode = HUSK_MODE_TRAIN}, NULL));
    assert_fails(husk_gradcheck(husk_mul(x, husk_stop_gradient(x)), NULL, NULL), HUSK_ERR_FAULT,
                 "the gradient for x");
}

static void gradcheck_refuses_what_it_cannot_check(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2), 1), *y = husk_neg(x);
    husk_tensor *unused = seeded_input(*state, "unused", HUSK_F32, HUSK_SHAPE(2), 2);
    assert_fails(husk_gradcheck(y, &(husk_gradcheck_opts){.count = 1, .tensors = &unused}, NULL),
                 HUSK_ERR_ARGUMENT, "does not depend on 'unused'");
    assert_fails(husk_gradcheck(y, &(husk_gradcheck_opts){.count = 1, .tensors = &y}, NULL),
                 HUSK_ERR_ARGUMENT, "only f32 inputs and variables");
    assert_fails(husk_gradcheck(husk_argmax(x, 0), NULL, NULL), HUSK_ERR_ARGUMENT, "i64");
    assert_fails(husk_gradcheck(husk_input(*state, "blank", HUSK_F32, HUSK_SHAPE(2)), NULL, NULL),
                 HUSK_ERR_ARGUMENT, "'blank' has not been written");
}

static void an_op_trains_and_survives_a_file(void **state) {
    husk_tensor *phase = husk_parameter(*state, "phase", HUSK_SHAPE(1), HUSK_ZEROS);
    husk_tensor *y = husk_output(wave(phase, (wave_attrs){.frequency = 2}), "y");
    husk_trainer *trainer = husk_trainer_new(husk_mse_loss(y, husk_scalar(y, 0.5), NULL),
                                             &(husk_trainer_opts){.optimizer = husk_sgd(0.1, 0)});
    assert_non_null(trainer);
    for (int step = 0; step < 30; step++) assert_ok(husk_trainer_step(trainer));
    husk_trainer_free(trainer);
    assert_reads(phase, 1e-4, asin(0.5) / 2);

    char folder[256], path[300];
    assert_true(make_scratch_folder(folder, sizeof folder));
    (void)snprintf(path, sizeof path, "%s/wave.husk", folder);
    assert_ok(husk_save(*state, path, NULL));
    husk_graph *loaded = husk_load(husk_graph_device(*state), path, NULL);
    assert_true(remove_tree(folder));
    assert_non_null(loaded);
    assert_agree(husk_find(loaded, "y"), y, 0);
    husk_graph_free(loaded);
}

static void missing_or_broken_code_is_named(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2), 1);
    husk_tensor *typo = husk_op_apply("typo", 1, &x, NULL, 0);
    husk_tensor *host_only = husk_op_apply("host_only", 1, &x, &(wave_attrs){0}, sizeof(wave_attrs));
    float values[2];
    if (is_reference(*state)) {
        assert_fails(husk_read(typo, values, sizeof values), HUSK_ERR_UNSUPPORTED,
                     "\"typo\" has no reference");
    } else {
        assert_fails(husk_read(typo, values, sizeof values), HUSK_ERR_DEVICE, "mine.cl:42");
        assert_fails(husk_read(host_only, values, sizeof values), HUSK_ERR_UNSUPPORTED,
                     "has no OpenCL source");
    }
    assert_fails(husk_read(husk_grad(host_only, x, HUSK_MODE_EVAL), values, sizeof values), HUSK_ERR_SHAPE,
                 "the gradient rule must give f32 [2]");
}

static void mistakes_in_defining_and_applying_are_named(void **state) {
    assert_fails(husk_op_register(&definitions[0]), HUSK_ERR_ARGUMENT, "wave");
    assert_fails(husk_op_register(NULL), HUSK_ERR_ARGUMENT, "name");
    assert_fails(husk_op_register(&(husk_op_def){.name = "idle", .input_count = 1}), HUSK_ERR_ARGUMENT,
                 "neither");
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(2), 1);
    assert_refused(*state, husk_op_apply("relu", 1, &x, NULL, 0), HUSK_ERR_ARGUMENT,
                   "no op \"relu\" is registered");
    assert_refused(*state, husk_op_apply("wave", 1, &x, NULL, 0), HUSK_ERR_ARGUMENT, "12 bytes");
    assert_refused(*state, husk_op_apply("prefix", 2, (husk_tensor *[]){x, x}, NULL, 0), HUSK_ERR_SHAPE,
                   "it takes rows and lengths");
}

#define on_both_devices(test)                                                                                \
    reference_test(test), cmocka_unit_test_setup_teardown(test, new_test_graph, free_test_graph)

int main(void) {
    const struct CMUnitTest tests[] = {
        on_both_devices(an_op_sees_its_operands_in_logical_order),
        on_both_devices(gradcheck_finds_one_wrong_element),
        device_test(gradcheck_finds_a_kernel_that_differs_from_its_reference),
        cmocka_unit_test(source_that_is_written_as_a_kernel_is_refused),
        on_both_devices(gradcheck_holds_randomness_and_allows_kinks),
        reference_test(gradcheck_refuses_what_it_cannot_check),
        on_both_devices(an_op_trains_and_survives_a_file),
        on_both_devices(missing_or_broken_code_is_named),
        reference_test(mistakes_in_defining_and_applying_are_named),
    };
    return cmocka_run_group_tests(tests, register_ops, NULL);
}
