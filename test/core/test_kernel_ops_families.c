/* Ops with whole kernels, and maps that fuse, in both kernel families. */
#include "test/support/comparing.h"

#include <math.h>
#include <stdlib.h>

#include "core/runtime/plan.h"
#include "examples/rms_norm.h"
#include "husk/testing.h"

/* --- "summary": for each row its i32 argmax, its sum, and as f16 its maximum; in any work-group ----------
 */

typedef struct group_shape {
    int x, y;
} group_shape;

static const char summary_source[] =
    "__kernel void summarize(__global const float *x, // a comment, with (brackets\n"
    "                        __global int *where, __global float *sums, __global half *peaks,\n"
    "                        __local uint *shared, unsigned int width);\n"
    "kernel __attribute__((vec_type_hint(float))) void summarize(global const float *restrict x, // (\n"
    "        __global int *where, __global float *sums, __global half *peaks, __local uint *shared,\n"
    "        const unsigned int width) {\n"
    "    const int idx = get_local_id(1) * get_local_size(0) + get_local_id(0), row = get_group_id(0);\n"
    "    float sum = 0, peak = -INFINITY, first = -INFINITY;\n"
    "    for (int c = idx; c < width; c += GROUP_SIZE) sum += x[row * width + c];\n"
    "    for (int c = idx; c < width; c += GROUP_SIZE) peak = fmax(peak, x[row * width + c]);\n"
    "    peak = husk_group_max(shared, peak);\n"
    "    for (int c = idx; c < width; c += GROUP_SIZE) if (x[row * width + c] == peak) first = fmax(first, "
    "-c);\n"
    "    first = husk_group_max(shared, first);\n"
    "    sum = husk_subgroup_sum(shared, sum);\n"
    "    sum = husk_subgroup_shuffle(shared, HUSK_SUBGROUP_LANE == 0 ? sum : 0, 0);\n"
    "    sum = husk_group_sum(shared, HUSK_SUBGROUP_LANE == HUSK_SUBGROUP_SIZE - 1 ? sum : 0);\n"
    "    if (idx == 0) where[row] = -first, sums[row] += sum, vstore_half(peak, row, peaks);\n"
    "}\n";

static const char *summary_types(const husk_op_call *call, husk_op_type *results) {
    const husk_dtype dtypes[] = {HUSK_I32, HUSK_F32, HUSK_F16};
    for (int i = 0; i < 3; i++) results[i] = (husk_op_type){dtypes[i], HUSK_SHAPE(call->shape.dims[0])};
    return NULL;
}

static int64_t width_of(const husk_op_call *call) {
    return husk_tensor_shape(call->inputs[0]).dims[1];
}

static void summary_launch(const husk_op_call *call, husk_launcher *launcher) {
    const group_shape *group = call->attrs;
    husk_launch_zero(launcher, husk_result_arg(1));
    husk_launch(launcher,
                &(husk_launch_opts){.kernel = "summarize",
                                    .groups = {call->shape.dims[0]},
                                    .group_size = {group->x, group->y},
                                    .args = {husk_input_arg(0), husk_result_arg(0), husk_result_arg(1),
                                             husk_result_arg(2), husk_local_arg(4 * group->x * group->y),
                                             husk_int_arg(width_of(call))}});
}

static void summary_reference(const husk_op_call *call, const double *const *inputs, double *const *results) {
    for (int64_t row = 0; row < call->shape.dims[0]; row++) {
        const double *x = inputs[0] + row * width_of(call);
        results[2][row] = -INFINITY;
        for (int64_t c = 0; c < width_of(call); c++) {
            if (x[c] > results[2][row]) results[0][row] = (double)c, results[2][row] = x[c];
            results[1][row] += x[c];
        }
    }
}

static void summary_gradients(const husk_op_call *call, husk_tensor *const *y, husk_tensor *const *dy,
                              husk_tensor **dx) {
    assert_null(dy[0]);
    husk_tensor *columns = husk_arange(husk_tensor_graph(y[0]), HUSK_I32, 0, (double)width_of(call), 1);
    husk_tensor *is_peak = husk_cast(husk_eq(husk_unsqueeze(y[0], HUSK_AXES(1)), columns), HUSK_F32);
    dx[0] = husk_add(husk_unsqueeze(dy[1], HUSK_AXES(1)),
                     husk_mul(is_peak, husk_unsqueeze(husk_cast(dy[2], HUSK_F32), HUSK_AXES(1))));
}

static husk_tensor *summary(husk_tensor *x, group_shape group) {
    return husk_op_apply("summary", 1, &x, &group, sizeof group);
}

/* --- "noise": in training, adds a normal and a uniform draw --------------------------------------------- */

static void noise_launch(const husk_op_call *call, husk_launcher *launcher) {
    husk_launch(launcher, &(husk_launch_opts){.kernel = "noise",
                                              .groups = {husk_shape_count(call->shape)},
                                              .args = {husk_input_arg(0), husk_result_arg(0),
                                                       husk_random_arg(), husk_float_arg(call->training)}});
}

static void noise_reference(const husk_op_call *call, const double *const *inputs, double *const *results) {
    for (int64_t i = 0; i < husk_shape_count(call->shape); i++) {
        double draws = husk_op_random_normal(call, i) + husk_op_random_uniform(call, 100 + i) +
                       (husk_op_random_bits(call, i) & 7);
        results[0][i] = inputs[0][i] + call->training * draws;
    }
}

static const char noise_source[] =
    "__kernel void noise(__global const float *x, __global float *y, husk_random random, float amount) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] = x[i] + amount * (husk_random_normal(random, i) + husk_random_uniform(random, 100 + i) +\n"
    "                            (husk_random_bits(random, i) & 7));\n"
    "}\n";

/* --- "mistaken": launches whatever the test has put into `mistake` ---------------------------------------
 */

static husk_launch_opts mistake;

static void launch_mistake(const husk_op_call *call, husk_launcher *launcher) {
    (void)call;
    husk_launch(launcher, &mistake);
    husk_define(launcher, "not a name", 1);
}

/* --- Maps ----------------------------------------------------------------------------------------------- */

static double bend_reference(const double *x, void *user) {
    (void)user;
    return (x[0] > 0 ? x[0] : x[1] * x[0] * x[0]) + x[2] * x[3];
}

static husk_tensor *bend_gradient(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *const *x = call->inputs;
    if (index >= 2) return husk_mul(dy, x[5 - index]);
    husk_tensor *below = index == 0 ? husk_scale(2, husk_mul(x[0], x[1])) : husk_square(x[0]);
    return husk_mul(dy, husk_where(husk_gt(x[0], husk_scalar(y, 0)), husk_scalar(y, index == 0), below));
}

static int set_up(void **state) {
    const husk_kernel_op_def ops[] = {
        {.name = "summary",
         .input_count = 1,
         .attr_bytes = sizeof(group_shape),
         .result_count = 3,
         .types = summary_types,
         .gradients = summary_gradients,
         .reference = summary_reference,
         .launch = summary_launch,
         .opencl = summary_source},
        {.name = "noise",
         .input_count = 1,
         .random = true,
         .depends_on_mode = true,
         .reference = noise_reference,
         .launch = noise_launch,
         .opencl = noise_source},
        {.name = "mistaken",
         .input_count = 1,
         .launch = launch_mistake,
         .opencl = "__kernel void take(__global const int *labels, __global float *y, short n) {}"},
        {.name = "typo",
         .input_count = 1,
         .random = true,
         .launch = noise_launch,
         .file = "mine.cl",
         .line = 10,
         .opencl = "__kernel void noise(__global const float *x,\n__global float *y,\nhusk_random r, float "
                   "a)\n{\n y[0] = missing; }"}};
    const husk_map_def maps[] = {{.name = "bend",
                                  .input_count = 4,
                                  .reference = bend_reference,
                                  .gradient = bend_gradient,
                                  .opencl = "/* a note */ T compute(T x, T a, T b, T c) { return (x > 0.0f ? "
                                            "x : a * x * x) + b * c; } // end"},
                                 {.name = "scalar_only",
                                  .input_count = 1,
                                  .file = "map.cl",
                                  .line = 7,
                                  .opencl = "T compute(T x) {\n if (x > 0) return x;\n return 0; }"}};
    for (int i = 0; i < HK_COUNT(ops); i++) assert_ok(husk_kernel_op_register(&ops[i]));
    for (int i = 0; i < HK_COUNT(maps); i++) assert_ok(husk_map_register(&maps[i]));
    assert_ok(register_rms_norm());
    return open_both_devices(state);
}

/* --- Tests --------------------------------------------------------------------------------------------- */

static bool has_kernels(void) {
    return tested_device->info.kind != HUSK_DEVICE_REFERENCE;
}

static husk_tensor *rms_layer(husk_tensor *x, void *user) {
    (void)user;
    return rms_norm(x, "weight");
}

static husk_tensor *rms_from_ops(husk_tensor *x, void *user) {
    (void)user;
    husk_tensor *mean = husk_reduce(husk_square(x), HUSK_MEAN, HUSK_AXES(1), true);
    husk_tensor *weight = husk_parameter(x->graph, "weight", HUSK_SHAPE(x->shape.dims[1]), HUSK_ZEROS);
    return husk_mul(husk_mul(x, husk_rsqrt(husk_add(mean, husk_scalar(x, 1e-5f)))), weight);
}

static void the_example_layer_is_an_rms_norm(void **state) {
    (void)state;
    HUSK_ASSERT_LAYER(
        rms_layer,
        &(husk_layer_test){.smallest = HUSK_SHAPE(0, 131), .largest = HUSK_SHAPE(37, 131), .shapes = 2});
    HUSK_ASSERT_LAYER(rms_layer, &(husk_layer_test){.smallest = HUSK_SHAPE(5, 48),
                                                    .largest = HUSK_SHAPE(5, 48),
                                                    .like = rms_from_ops});
}

static void results_have_any_type_in_any_work_group(void **state) {
    (void)state;
    const group_shape groups[] = {{1, 1}, {64, 1}, {3, 5}};
    husk_graph *graph = husk_graph_new(tested_device, NULL), *exact = husk_graph_new(reference_device, NULL);
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(3, 101), 1);
    husk_tensor *twin = seeded_input(exact, "x", HUSK_F32, HUSK_SHAPE(3, 101), 1);
    husk_tensor *want[] = {husk_cast(husk_argmax(twin, 1), HUSK_I32), husk_sum(twin, HUSK_AXES(1)),
                           husk_cast(husk_max(twin, HUSK_AXES(1)), HUSK_F16)};
    for (int i = 0; i <= HK_COUNT(groups); i++) {
        husk_tensor *y = i < HK_COUNT(groups) ? summary(x, groups[i]) : summary(twin, groups[0]);
        assert_all_agree(3, (husk_tensor *[]){y, husk_op_result(y, 1), husk_op_result(y, 2)}, want, 1e-5);
    }
    assert_agree(husk_op_result(summary(x, groups[0]), 1), want[1], 1e-5); /* the others are not used */
    assert_refused(graph, husk_op_result(summary(x, groups[0]), 3), HUSK_ERR_ARGUMENT, "has no result 3");
    assert_refused(graph, husk_op_result(husk_neg(x), 1), HUSK_ERR_ARGUMENT, "not a result of neg");
    assert_refused(graph, husk_op_result(rms_norm(x, "w"), 1), HUSK_ERR_ARGUMENT, "has no result 1");
    husk_graph_free(graph);
    husk_graph_free(exact);
}

static void every_result_passes_its_gradient_on(void **state) {
    (void)state;
    husk_graph *graph = husk_graph_new(reference_device, NULL);
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(1, 3), 1, 4, 2),
                *y = summary(x, (group_shape){1, 1});
    husk_tensor *sum = husk_op_result(y, 1), *peak = husk_cast(husk_op_result(y, 2), HUSK_F32);
    assert_reads(husk_grad(sum, x, HUSK_MODE_EVAL), 0, 1, 1, 1);
    assert_reads(husk_grad(husk_mul(sum, peak), x, HUSK_MODE_EVAL), 0, 4, 11, 4);

    /* A gradient for the first result itself, beside one that needs the saved values. */
    husk_tensor *normal = rms_norm(x, "weight"), *loss = husk_mul(normal, x);
    assert_all_agree(
        2, (husk_tensor *[]){husk_grad(loss, normal, HUSK_MODE_EVAL), husk_grad(loss, x, HUSK_MODE_EVAL)},
        (husk_tensor *[]){x, husk_grad(husk_mul(rms_from_ops(x, NULL), x), x, HUSK_MODE_EVAL)}, 1e-5);
    husk_graph_free(graph);
}

static void random_ops_draw_alike_and_know_the_mode(void **state) {
    (void)state;
    husk_graph *graphs[2];
    husk_tensor *noisy[2], *second[2];
    for (int i = 0; i < 2; i++) {
        graphs[i] = husk_graph_new(i ? reference_device : tested_device, &(husk_graph_opts){.seed = 5});
        husk_graph_advance_random(graphs[i]);
        husk_tensor *x = seeded_input(graphs[i], "x", HUSK_F32, HUSK_SHAPE(3, 7), 1);
        husk_tensor *y = husk_op_apply("noise", 1, &x, NULL, 0);
        assert_agree(y, x, 0);
        noisy[i] = husk_in_mode(y, HUSK_MODE_TRAIN);
        second[i] = husk_in_mode(husk_op_apply("noise", 1, &x, NULL, 0), HUSK_MODE_TRAIN);
    }
    assert_agree(noisy[0], noisy[1], 1e-5);
    assert_agree(second[0], second[1], 1e-5);
    assert_reads(husk_sum(husk_cast(husk_eq(noisy[1], second[1]), HUSK_F32), HUSK_ALL_AXES), 0, 0);
    for (int i = 0; i < 2; i++) husk_graph_free(graphs[i]);
}

/* These run each op by itself, with all its results. */
static void gradcheck_and_debug_mode_take_kernel_ops(void **state) {
    (void)state;
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(5, 48), 1),
                *weight = husk_parameter(graph, "w", HUSK_SHAPE(48), HUSK_ONES);
    husk_tensor *noisy = husk_op_apply("noise", 1, &weight, NULL, 0),
                *y = husk_add(rms_norm(x, "w"), husk_stop_gradient(noisy));
    assert_ok(husk_gradcheck(
        y, &(husk_gradcheck_opts){.count = 1, .tensors = &x, .mode = HUSK_MODE_TRAIN, .max_elements = 4},
        NULL));

    float gradient[48];
    husk_set_debug(tested_device, true);
    assert_ok(husk_fill_bytes(x, 0, sizeof gradient, &(float){INFINITY}, sizeof(float)));
    husk_status status =
        husk_read(husk_grad(rms_norm(x, "w"), weight, HUSK_MODE_EVAL), gradient, sizeof gradient);
    husk_set_debug(tested_device, false);
    assert_fails(
        status, HUSK_ERR_FAULT,
        "then result 1 of custom:rms_norm_backward, in the backward pass of custom:rms_norm, gave NaN");
    husk_graph_free(graph);
}

static void assert_launch_fails(husk_launch_opts launch, husk_dtype dtype, const char *text) {
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *x = seeded_input(graph, "x", dtype, HUSK_SHAPE(1), 1);
    mistake = launch;
    float y;
    bool too_large = launch.group_size[0] > 1;
    assert_fails(husk_read(husk_op_apply("mistaken", 1, &x, NULL, 0), &y, sizeof y),
                 too_large ? HUSK_ERR_UNSUPPORTED : HUSK_ERR_ARGUMENT, text);
    husk_graph_free(graph);
}

static void mistaken_launches_are_named(void **state) {
    (void)state;
    if (!has_kernels()) skip();
    husk_arg x = husk_input_arg(0), y = husk_result_arg(0), n = husk_int_arg(-32768);
    assert_launch_fails((husk_launch_opts){.kernel = "tak"}, HUSK_I32,
                        "op \"mistaken\": kernel 'tak': the source has no");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y}}, HUSK_I32,
                        "3 parameters, but gets 2");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y, n}}, HUSK_I64,
                        "parameter 'labels': it gets i64, so it must point to long");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y, n}}, HUSK_F32,
                        "must point to float");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, n, n}}, HUSK_I32,
                        "parameter 'y': it takes an input");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, husk_result_arg(1), n}}, HUSK_I32,
                        "no result 1");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y, husk_int_arg(32768)}}, HUSK_I32,
                        "cannot hold 32768");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y, husk_float_arg(1)}}, HUSK_I32,
                        "gets a float");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .group_size = {1 << 16, 1 << 16}}, HUSK_I32,
                        "work-group is larger");
    assert_launch_fails((husk_launch_opts){.kernel = "take", .args = {x, y, n}}, HUSK_I32,
                        "\"not a name\" cannot be");
}

static void build_errors_point_into_the_programs_text(void **state) {
    (void)state;
    if (!has_kernels()) skip();
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(1), 1);
    float y;
    assert_fails(husk_read(husk_op_apply("typo", 1, &x, NULL, 0), &y, sizeof y), HUSK_ERR_DEVICE,
                 "mine.cl:14");
    assert_fails(husk_read(husk_op_apply("scalar_only", 1, &x, NULL, 0), &y, sizeof y), HUSK_ERR_DEVICE,
                 "map.cl:8");
    husk_graph_free(graph);

    const char *const sources[] = {"float compute(float x) { return x; }",
                                   "T compute(T x) { return x; } T other() {}",
                                   "T compute(T x) {\n#define ROWS 1\nreturn x; }", "T compute(T x);"};
    for (int i = 0; i < HK_COUNT(sources); i++)
        assert_fails(
            husk_map_register(&(husk_map_def){.name = "bad", .input_count = 1, .opencl = sources[i]}),
            HUSK_ERR_ARGUMENT, "the one function");
}

static husk_tensor *convolution(husk_tensor *x) {
    return husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = 16, .kernel = {3, 3}});
}

static husk_tensor *bent_convolution(husk_tensor *x, void *user) {
    (void)user;
    husk_tensor *a = husk_parameter(x->graph, "a", HUSK_SHAPE(16, 1, 1), HUSK_ONES);
    husk_tensor *b = husk_parameter(x->graph, "b", HUSK_SCALAR, HUSK_ONES);
    return husk_op_apply("bend", 4, (husk_tensor *[]){convolution(x), a, b, husk_scalar(x, 3)}, NULL, 0);
}

static int launches_of(husk_tensor *y) {
    hk_plan *plan = NULL;
    assert_ok(
        hk_plan_get(y->graph, &(hk_request){.outputs = &(hk_output){.tensor = y}, .output_count = 1}, &plan));
    return hk_plan_launch_count(plan);
}

static void a_map_joins_the_epilogue_of_a_convolution(void **state) {
    (void)state;
    husk_shape shape = HUSK_SHAPE(2, 3, 6, 5);
    HUSK_ASSERT_LAYER(bent_convolution, &(husk_layer_test){.smallest = shape, .largest = shape});
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, shape, 1);
    assert_int_equal(launches_of(bent_convolution(x, NULL)), launches_of(convolution(x)));
    husk_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_layer_is_an_rms_norm),
        cmocka_unit_test(results_have_any_type_in_any_work_group),
        cmocka_unit_test(every_result_passes_its_gradient_on),
        cmocka_unit_test(random_ops_draw_alike_and_know_the_mode),
        cmocka_unit_test(gradcheck_and_debug_mode_take_kernel_ops),
        cmocka_unit_test(mistaken_launches_are_named),
        cmocka_unit_test(build_errors_point_into_the_programs_text),
        cmocka_unit_test(a_map_joins_the_epilogue_of_a_convolution),
    };
    return cmocka_run_group_tests(tests, set_up, free_both_devices);
}
