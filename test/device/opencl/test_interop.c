/* A program's own OpenCL context, queue and buffers. */
#include "test/support/support.h"

#include "husk/math.h"
#include "husk/opencl.h"

static void husk_works_between_the_programs_own_commands(void **state) {
    cl_device_id id;
    cl_command_queue known = husk_opencl_queue(husk_graph_device(*state));
    if (!known) skip();
    assert_int_equal(clGetCommandQueueInfo(known, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL),
                     CL_SUCCESS);
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, NULL);
    float data[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, NULL);

    husk_device *device = husk_opencl_device(queue);
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY)), *y = husk_neg(x);
    assert_int_equal(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof data, data, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_ok(husk_opencl_write(x, HUSK_SHAPE(3), buffer, 1 * sizeof(float)));
    assert_ok(husk_opencl_read(y, buffer, 4 * sizeof(float), 3 * sizeof(float)));

    assert_fails(husk_opencl_write(x, HUSK_SHAPE(9), buffer, 0), HUSK_ERR_SHAPE, "reach past");
    assert_fails(husk_opencl_read(y, buffer, 0, 4), HUSK_ERR_SHAPE, "12 bytes, not 4");
    assert_fails(husk_opencl_read(husk_full(*state, HUSK_F32, HUSK_SCALAR, 1), buffer, 0, 4),
                 HUSK_ERR_ARGUMENT, "context");
    assert_null(husk_opencl_device(NULL));
    husk_graph_free(graph);
    husk_device_free(device);

    float out[8];
    assert_int_equal(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_close(out, ((float[]){0, 1, 2, 3, -1, -2, -3, 7}), 8, 0);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        husk_works_between_the_programs_own_commands, new_test_graph, free_test_graph)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
