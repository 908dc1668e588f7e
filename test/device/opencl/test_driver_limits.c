/* A driver with the habits of others: smaller work-groups for a kernel than for the device, and memory that
 * is missed only at a launch. It also counts what a long run must not pile up. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT */
#include "test/support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "husk/opencl.h"
#include "test/support/small_run.h"

static size_t kernel_group_limit = SIZE_MAX;
static bool lacks_memory;
static int64_t live_events, buffers_made;

#define REAL(name) ((__typeof__(&name))(uintptr_t)dlsym(RTLD_NEXT, #name)) /* NOLINT */
#define EVENTS cl_uint n, const cl_event *wait, cl_event *event

static cl_int count_event(cl_int code, cl_event *event) {
    live_events += code == CL_SUCCESS && event;
    return code;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what,
                                size_t size, void *value, size_t *given) {
    cl_int code = REAL(clGetKernelWorkGroupInfo)(kernel, id, what, size, value, given);
    if (what == CL_KERNEL_WORK_GROUP_SIZE && *(size_t *)value > kernel_group_limit)
        *(size_t *)value = kernel_group_limit;
    return code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, EVENTS) {
    if (local[0] > kernel_group_limit) return CL_INVALID_WORK_GROUP_SIZE;
    if (lacks_memory) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return count_event(
        REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, n, wait, event), event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset, size_t bytes,
                            const void *data, EVENTS) {
    return count_event(REAL(clEnqueueWriteBuffer)(queue, to, blocks, offset, bytes, data, n, wait, event),
                       event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t bytes,
                           void *data, EVENTS) {
    return count_event(REAL(clEnqueueReadBuffer)(queue, from, blocks, offset, bytes, data, n, wait, event),
                       event);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS) {
    return count_event(REAL(clEnqueueMarkerWithWaitList)(queue, n, wait, event), event);
}

cl_int clReleaseEvent(cl_event event) {
    live_events--;
    return REAL(clReleaseEvent)(event);
}

/* Visible, so that CLBlast's calls come here too. */
__attribute__((visibility("default"))) cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags,
                                                             size_t bytes, void *data, cl_int *code) {
    buffers_made++;
    return REAL(clCreateBuffer)(context, flags, bytes, data, code);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static husk_device *open_with_kernels(const char *kernels) {
    setenv("HUSK_KERNELS", kernels, 1);
    husk_device *device = husk_device_open(NULL);
    assert_non_null(device);
    return device;
}

static void kernels_keep_to_their_own_work_group_limit(void **state) {
    (void)state;
    husk_device *device = open_with_kernels("gpu"), *reference = open_reference_device();
    kernel_group_limit = 96;
    float got[SMALL_RUN_RESULTS], want[SMALL_RUN_RESULTS];
    assert_ok(small_run(reference, want));
    setenv("HUSK_STRICT", "1", 1);
    assert_fails(small_run(device, got), HUSK_ERR_DEVICE, "allows work-groups of 96");
    setenv("HUSK_STRICT", "0", 1);
    assert_ok(small_run(device, got));
    assert_close(got, want, SMALL_RUN_RESULTS, 1e-5);
    husk_device_free(device);

    device = open_with_kernels("gpu");
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *bytes = input_of(graph, HUSK_U8, HUSK_SHAPE(4), 0, 0, 0, 0);
    assert_ok(husk_fill_bytes(bytes, 1, 3, "\1\2\3", 3));
    uint8_t filled[4];
    assert_ok(husk_read(bytes, filled, sizeof filled));
    assert_memory_equal(filled, "\0\1\2\3", sizeof filled);
    kernel_group_limit = SIZE_MAX;
    husk_graph_free(graph);
    husk_device_free(device);
    husk_device_free(reference);
}

static void memory_that_is_missed_at_a_launch_gets_the_advice(void **state) {
    (void)state;
    husk_device *device = open_with_kernels("");
    float got[SMALL_RUN_RESULTS];
    lacks_memory = true;
    husk_status status = small_run(device, got);
    lacks_memory = false;
    assert_fails(status, HUSK_ERR_MEMORY, "MiB are needed");
    assert_fails(status, HUSK_ERR_MEMORY, "smaller batch");
    assert_ok(small_run(device, got));
    husk_device_free(device);
}

static void a_long_run_holds_a_few_events(void **state) {
    (void)state;
    int64_t before = live_events, most = 0;
    husk_device *device = open_with_kernels("");
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *target = husk_input(graph, "target", HUSK_F32, HUSK_SHAPE(1));
    husk_tensor *w = husk_parameter(graph, "w", HUSK_SHAPE(16), HUSK_ZEROS);
    husk_trainer *trainer = husk_trainer_new(husk_sum(husk_square(husk_sub(w, target)), HUSK_ALL_AXES), NULL);
    for (int step = 0; step < 3000; step++) {
        assert_ok(husk_write(target, &(float){1}, sizeof(float)));
        assert_ok(husk_trainer_step(trainer));
        most = hk_max(most, live_events - before);
    }
    assert_in_range(most, 1, 8);
    husk_trainer_free(trainer);
    husk_graph_free(graph);
    husk_device_free(device);
    assert_int_equal(live_events, before);
}

static cl_uint references_to(cl_context context) {
    cl_uint count = 0;
    assert_int_equal(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL),
                     CL_SUCCESS);
    return count;
}

/* At this size CLBlast pads its operands in scratch memory. */
static void clblast_neither_allocates_in_a_run_nor_keeps_the_context(void **state) {
    (void)state;
    enum { SIDE = 1031 };
    husk_device *device = open_with_kernels("clblast");
    cl_context context = hk_cl_device_of(device)->context;
    assert_int_equal(clRetainContext(context), CL_SUCCESS);
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *ones = husk_variable(graph, "ones", HUSK_F32, HUSK_SHAPE(SIDE, SIDE), HUSK_ONES);
    husk_tensor *least = husk_min(husk_matmul(ones, ones), HUSK_ALL_AXES);
    assert_reads(least, 0, SIDE);
    int64_t before = buffers_made;
    assert_reads(least, 0, SIDE);
    assert_int_equal(buffers_made, before);
    husk_graph_free(graph);
    husk_device_free(device);
    /* A driver may let go of its last commands from a thread of its own. */
    for (int wait = 0; wait < 1000 && references_to(context) > 1; wait++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    assert_int_equal(references_to(context), 1);
    clReleaseContext(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_keep_to_their_own_work_group_limit),
        cmocka_unit_test(memory_that_is_missed_at_a_launch_gets_the_advice),
        cmocka_unit_test(a_long_run_holds_a_few_events),
        cmocka_unit_test(clblast_neither_allocates_in_a_run_nor_keeps_the_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
