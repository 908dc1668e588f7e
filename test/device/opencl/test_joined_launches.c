/* Launches that have been joined into one, with more workers than the driver may have threads. */
#include "test/support/comparing.h"

#include <stdlib.h>
#include <string.h>

#include "core/ops/int8.h"
#include "core/runtime/plan.h"
#include "device/opencl/codegen/scope.h"
#include "device/opencl/compile.h"
#include "device/opencl/runtime/executable.h"
#include "device/opencl/runtime/pocl.h"
#include "husk/husk.h"

static void names_get_a_number_and_macros_end(void **state) {
    (void)state;
    hk_text program = {0};
    const char *source = "#define A \\\n int hidden;\n#define SHARED 1\n/* int comment; */\n"
                         "typedef struct { int field; } pair __attribute__((packed));\n"
                         "int f(int x) { int local = x; }\nint g(void);\nKERNEL {}";
    assert_ok(hk_cl_append_in_scope(&program, "#define SHARED 1\nint g(void);", source, "body", 7));
    const char *text = hk_text_chars(&program), *own = strstr(text, source);
    const char before[] = "#define pair pair_7\n#define f f_7\n#define body body_7\n";
    assert_ptr_equal(own, text + strlen(before));
    assert_memory_equal(text, before, strlen(before));
    assert_string_equal(own + strlen(source), "\n#undef pair\n#undef f\n#undef body\n#undef A\n");
    hk_text_free(&program);
}

static void enums_and_macros_declare_names_too(void **state) {
    (void)state;
    hk_text program = {0};
    const char *source =
        "enum { FIRST = SHIFT, SECOND, };\nDEFINE_LOADER(load_x, WIDTH)\nint f(int a, int b) {}";
    assert_ok(hk_cl_append_in_scope(&program, "", source, "body", 2));
    const char *text = hk_text_chars(&program);
    assert_string_equal(strstr(text, source) + strlen(source),
                        "\n#undef FIRST\n#undef SECOND\n#undef load_x\n#undef f\n#undef body\n");
    hk_text_free(&program);
}

static husk_tensor *dequantized(husk_tensor *codes, double scale) {
    return hk_dequantize_linear(codes, husk_full(codes->graph, HUSK_F32, HUSK_SCALAR, scale),
                                husk_full(codes->graph, codes->dtype, HUSK_SCALAR, 50), 0);
}

/* Three layers of one kind, of which each reads all rows of the one before through their sum. It is all
 * exact.
 */
static husk_tensor *layers(husk_graph *graph) {
    husk_tensor *codes = seeded_input(graph, "x", HUSK_U8, HUSK_SHAPE(512, 64), 1);
    husk_tensor *weights = dequantized(seeded_input(graph, "w", HUSK_I8, HUSK_SHAPE(64, 64), 2), 0x1p-8);
    for (int i = 0; i < 3; i++) {
        husk_tensor *x = dequantized(codes, 1), *y = husk_linear(x, weights);
        husk_tensor *shift = husk_mul(husk_sum(x, HUSK_AXES(0)), husk_scalar(x, 0x1p-9));
        codes = hk_quantize_linear(husk_add(y, shift), husk_scalar(x, 1),
                                   husk_full(graph, HUSK_U8, HUSK_SCALAR, 50), 0);
    }
    return codes;
}

static int count_programs(husk_tensor *tensor, int *launches) {
    hk_program program;
    hk_executable *executable = NULL;
    hk_request request = {.outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    assert_ok(hk_program_lower_for_device(tensor->graph, &request, &program));
    assert_ok(hk_cl_compile(tested_device, &program, &executable));
    const hk_cl_executable *compiled = (const hk_cl_executable *)executable;
    int programs = 0;
    for (int i = 0; compiled && i < compiled->command_count; i++) {
        programs += compiled->commands[i].source.text != NULL;
        ++*launches;
    }
    hk_cl_destroy(executable);
    hk_program_free(&program);
    return programs;
}

static void joined_steps_wait_for_each_other(void **state) {
    (void)state;
    if (!hk_pocl_is_known(&tested_device->info)) skip();
    hk_cl_device_of(tested_device)->hardware.compute_units = 5;
    husk_graph *tested = husk_graph_new(tested_device, NULL),
               *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got = layers(tested);
    int launches = 0, programs = count_programs(got, &launches);
    assert_true(programs + 4 <= launches);

    void *want = read_all(layers(oracle), NULL);
    hk_plan *plan;
    hk_launch_profile profile[32];
    for (int run = 0; run < 20; run++) {
        void *values = read_all(got, NULL);
        assert_memory_equal(values, want, hk_tensor_bytes(got));
        /* A profile launches the steps one by one. */
        hk_request request = {.outputs = &(hk_output){.tensor = got}, .output_count = 1};
        assert_ok(hk_plan_get(tested, &request, &plan));
        assert_ok(hk_plan_profile(plan, NULL, profile));
        assert_ok(hk_plan_read(plan, 0, values, hk_tensor_bytes(got)));
        assert_memory_equal(values, want, hk_tensor_bytes(got));
        free(values);
    }
    free(want);
    husk_graph_free(tested);
    husk_graph_free(oracle);
}

static husk_tensor *convolved(husk_tensor *x, int64_t filters, int64_t side, int64_t groups) {
    husk_conv2d_opts opts = {
        .filters = filters, .kernel = {side, side}, .pad = HUSK_PAD_SAME, .groups = groups};
    return husk_relu(husk_conv2d(x, &opts));
}

/* Each kind of kernel comes in two forms, whose names must not clash. */
static husk_tensor *float_layers(husk_graph *graph) {
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(1, 16, 6, 6), 1);
    for (int64_t filters = 16; filters <= 32; filters += 16) {
        husk_tensor *y =
            convolved(convolved(convolved(x, filters, 1, 1), filters, 3, filters), filters, 1, 1);
        husk_tensor *z = convolved(convolved(y, 4, 1, 1), 4, 3, 4);
        z = husk_avg_pool2d(z, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {1, 1}, .padding = {1, 1}});
        x = husk_concat(2, (husk_tensor *[]){y, z}, 1);
        for (int i = 0; i < 3; i++) x = convolved(x, 4, 1, 1);
    }
    return x;
}

static void short_launches_of_inference_are_joined(void **state) {
    (void)state;
    if (!hk_pocl_is_known(&tested_device->info)) skip();
    husk_graph *tested = husk_graph_new(tested_device, NULL),
               *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got = float_layers(tested);
    int launches = 0, programs = count_programs(got, &launches);
    assert_true(programs + 12 <= launches);
    assert_agree(got, float_layers(oracle), 1e-5);
    husk_graph_free(tested);
    husk_graph_free(oracle);
}

static int open_devices(void **state) {
    setenv("HUSK_KERNELS", "cpu", 1);
    return open_both_devices(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_get_a_number_and_macros_end),
        cmocka_unit_test(enums_and_macros_declare_names_too),
        cmocka_unit_test(joined_steps_wait_for_each_other),
        cmocka_unit_test(short_launches_of_inference_are_joined),
    };
    return cmocka_run_group_tests(tests, open_devices, free_both_devices);
}
