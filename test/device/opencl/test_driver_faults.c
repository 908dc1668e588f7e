/* A driver that fails. This program defines OpenCL's functions itself, and passes on all calls but the
 * chosen. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT */
#include "test/support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/graph/device.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "husk/opencl.h"
#include "test/support/data_files.h"
#include "test/support/small_run.h"

static int64_t calls, failing_call = -1;
static int64_t live_objects, programs_from_source;
static const char *unlaunchable; /* kernels with this in their name are refused */
static int fallbacks;

static bool fails_now(void) {
    return calls++ == failing_call;
}

#define REAL(name) ((__typeof__(&name))(uintptr_t)dlsym(RTLD_NEXT, #name)) /* NOLINT */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
#define FALLIBLE(name, parameters, arguments)                                                                \
    cl_int name parameters {                                                                                 \
        return fails_now() ? CL_OUT_OF_HOST_MEMORY : REAL(name) arguments;                                   \
    }
#define CREATOR(type, name, parameters, arguments)                                                           \
    type name parameters {                                                                                   \
        if (code) *code = CL_OUT_OF_HOST_MEMORY;                                                             \
        type made = fails_now() ? NULL : REAL(name) arguments;                                               \
        live_objects += made != NULL;                                                                        \
        return made;                                                                                         \
    }
#define RELEASER(type, name)                                                                                 \
    cl_int name(type object) {                                                                               \
        live_objects--;                                                                                      \
        return REAL(name)(object);                                                                           \
    }
#define EVENTS cl_uint n, const cl_event *wait, cl_event *event

/* clang-format off */
CREATOR(cl_mem, clCreateBuffer, (cl_context c, cl_mem_flags f, size_t s, void *p, cl_int *code), (c, f, s, p, code))
CREATOR(cl_kernel, clCreateKernel, (cl_program p, const char *name, cl_int *code), (p, name, code))
CREATOR(cl_program, clCreateProgramWithSource, (cl_context c, cl_uint n, const char **s, const size_t *l, cl_int *code), ((programs_from_source++, c), n, s, l, code))
CREATOR(cl_program, clCreateProgramWithBinary, (cl_context c, cl_uint n, const cl_device_id *d, const size_t *l, const unsigned char **b, cl_int *s, cl_int *code), (c, n, d, l, b, s, code))
CREATOR(cl_command_queue, clCreateCommandQueue, (cl_context c, cl_device_id d, cl_command_queue_properties p, cl_int *code), (c, d, p, code))
CREATOR(cl_context, clCreateContext, (const cl_context_properties *p, cl_uint n, const cl_device_id *d, void(CL_CALLBACK *f)(const char *, const void *, size_t, void *), void *u, cl_int *code), (p, n, d, f, u, code))
RELEASER(cl_mem, clReleaseMemObject)
RELEASER(cl_kernel, clReleaseKernel)
RELEASER(cl_program, clReleaseProgram)
RELEASER(cl_command_queue, clReleaseCommandQueue)
RELEASER(cl_context, clReleaseContext)
FALLIBLE(clBuildProgram, (cl_program p, cl_uint n, const cl_device_id *d, const char *o, void(CL_CALLBACK *f)(cl_program, void *), void *u), (p, n, d, o, f, u))
FALLIBLE(clSetKernelArg, (cl_kernel k, cl_uint i, size_t s, const void *v), (k, i, s, v))
FALLIBLE(clEnqueueWriteBuffer, (cl_command_queue q, cl_mem m, cl_bool b, size_t o, size_t s, const void *p, EVENTS), (q, m, b, o, s, p, n, wait, event))
FALLIBLE(clEnqueueReadBuffer, (cl_command_queue q, cl_mem m, cl_bool b, size_t o, size_t s, void *p, EVENTS), (q, m, b, o, s, p, n, wait, event))
FALLIBLE(clEnqueueFillBuffer, (cl_command_queue q, cl_mem m, const void *p, size_t l, size_t o, size_t s, EVENTS), (q, m, p, l, o, s, n, wait, event))
FALLIBLE(clEnqueueMarkerWithWaitList, (cl_command_queue q, EVENTS), (q, n, wait, event))
FALLIBLE(clWaitForEvents, (cl_uint n, const cl_event *events), (n, events))
FALLIBLE(clFlush, (cl_command_queue q), (q))
/* clang-format on */

/* The queue drains all the same, as it would on a device that is lost. */
cl_int clFinish(cl_command_queue queue) {
    cl_int code = REAL(clFinish)(queue);
    return fails_now() ? CL_OUT_OF_HOST_MEMORY : code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, EVENTS) {
    char name[128] = "";
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (unlaunchable && strstr(name, unlaunchable)) return CL_OUT_OF_RESOURCES;
    if (fails_now()) return CL_OUT_OF_HOST_MEMORY;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, n, wait, event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

static void each_call_of_a_training_run_may_fail(void **state) {
    (void)state;
    husk_device *device = husk_device_open(NULL);
    float want[SMALL_RUN_RESULTS], got[SMALL_RUN_RESULTS];
    assert_ok(small_run(device, want));
    int64_t live = live_objects, first = calls;
    assert_ok(small_run(device, got));
    int64_t count = calls - first;
    assert_true(count > 100);
    for (int64_t i = 0; i < count; i++) {
        failing_call = calls + i;
        husk_status status = small_run(device, got);
        failing_call = -1;
        if (status == HUSK_OK)
            assert_close(got, want, SMALL_RUN_RESULTS, 0);
        else
            assert_fails(status, HUSK_ERR_MEMORY, "the driver is out of host memory");
        assert_int_equal(live_objects, live);
    }
    husk_device_free(device);
}

static void each_call_of_opening_and_building_may_fail(void **state) {
    (void)state;
    int64_t live = live_objects;
    for (int64_t i = 0, count = 1; i <= count; i++) {
        int64_t first = calls;
        failing_call = i == 0 ? -1 : calls + i - 1;
        husk_device *device = husk_device_open(NULL);
        husk_graph *graph = husk_graph_new(device, NULL);
        float out = 0;
        husk_status status = husk_read(husk_neg(husk_variable(graph, "x", HUSK_F32, HUSK_SCALAR, HUSK_ONES)),
                                       &out, sizeof out);
        if (status == HUSK_OK)
            assert_true(out == -1);
        else
            assert_fails(status, HUSK_ERR_MEMORY, "the driver is out of host memory");
        husk_graph_free(graph);
        husk_device_free(device);
        assert_int_equal(live_objects, live);
        if (i == 0) count = calls - first;
    }
    failing_call = -1;
}

/* What a device may have that is unlike an earlier run's. */
typedef enum novelty { NOTHING, DRIVER, NAME, PLATFORM, OPTIONS, NOVELTIES } novelty;

static int64_t source_builds_to_negate(novelty changed) {
    husk_device *device = husk_device_open(NULL);
    assert_non_null(device);
    int64_t before = programs_from_source; /* after the self-test's */
    char unused[1] = "", *options = hk_cl_device_of(device)->build_options;
    char *texts[] = {unused, device->info.driver, device->info.name, device->info.platform};
    if (changed == OPTIONS)
        memcpy(options + strlen(options), " -DX", sizeof " -DX");
    else
        texts[changed][0] ^= 1;
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = husk_graph_new(device, NULL);
        assert_reads(husk_neg(input_of(graph, HUSK_F32, HUSK_SHAPE(2), 1, 2)), 0, -1, -2);
        husk_graph_free(graph);
    }
    husk_device_free(device);
    return programs_from_source - before;
}

static void a_program_is_built_once_for_a_device_driver_and_options(void **state) {
    (void)state;
    use_scratch_as_cache();
    setenv("HUSK_DISK_CACHE", "1", 1);
    for (novelty changed = NOTHING; changed < NOVELTIES; changed++) {
        assert_int_equal(source_builds_to_negate(changed), 1);
        assert_int_equal(source_builds_to_negate(changed), 0);
    }
    setenv("HUSK_DISK_CACHE", "0", 1);
    assert_int_equal(source_builds_to_negate(NOTHING), 1);
}

static void count_notice(const char *message, void *user) {
    (void)user;
    fallbacks += strstr(message, "using a portable kernel") != NULL;
}

/* A convolution and both of its gradients. */
static void convolve(husk_graph *graph, husk_tensor *results[3]) {
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(2, 4, 7, 6), 1);
    results[0] = husk_conv2d(
        x,
        &(husk_conv2d_opts){
            .name = "c", .filters = 6, .kernel = {3, 2}, .stride = {2, 1}, .groups = 2, .padding = {1, 0}});
    husk_tensor *loss = husk_square(results[0]);
    results[1] = husk_grad(loss, x, HUSK_MODE_EVAL);
    results[2] = husk_grad(loss, husk_find(graph, "c.weight"), HUSK_MODE_EVAL);
}

static void tuned_kernels_that_cannot_launch_give_way_to_im2col_and_clblast(void **state) {
    (void)state;
    husk_device *devices[] = {open_test_device(), open_reference_device()};
    husk_graph *graphs[2];
    husk_tensor *results[2][4];
    for (int i = 0; i < 2; i++) {
        graphs[i] = husk_graph_new(devices[i], NULL);
        convolve(graphs[i], results[i]);
        husk_tensor *a = seeded_input(graphs[i], "a", HUSK_F32, HUSK_SHAPE(5, 19), 2);
        results[i][3] = husk_matmul(a, husk_transpose(a, 0, 1));
    }
    husk_set_notice_handler(count_notice, NULL);
    setenv("HUSK_STRICT", "1", 1);
    unlaunchable = "matmul";
    float product[25];
    assert_fails(husk_read(results[0][3], product, sizeof product), HUSK_ERR_DEVICE, "HUSK_STRICT forbids");
    setenv("HUSK_STRICT", "0", 1);
    for (int i = 3; i >= 0; i--) {
        unlaunchable = i == 3 ? "matmul" : "conv";
        assert_agree(results[0][i], results[1][i], 1e-5);
    }
    unlaunchable = NULL;
    assert_true(fallbacks >= 2);
    husk_kernel_stats stats;
    assert_ok(husk_get_kernel_stats(devices[0], &stats));
    assert_int_equal(stats.fallbacks, fallbacks);
    for (int i = 0; i < 2; i++) {
        husk_graph_free(graphs[i]);
        husk_device_free(devices[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_of_a_training_run_may_fail),
        cmocka_unit_test(each_call_of_opening_and_building_may_fail),
        scratch_test(a_program_is_built_once_for_a_device_driver_and_options),
        cmocka_unit_test(tuned_kernels_that_cannot_launch_give_way_to_im2col_and_clblast),
    };
    /* A helper would call the real driver. */
    husk_set_build_opts(&(husk_build_opts){.no_helpers = true});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
