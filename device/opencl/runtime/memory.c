/* Buffers and transfers. */
#include <string.h>

#include "core/base/limits.h"
#include "device/opencl/runtime/pocl.h"
#include "device/opencl/runtime/programs.h"
#include "kernels/runtime/bytes.cl.h"

#define STAGING_HALF_BYTES ((size_t)8 << 20)
/* A driver's own fill needs no program, but may use a single core. */
#define LARGEST_DRIVER_FILL ((size_t)16 << 20)
#define LEAST_ON_LARGE_PAGES ((size_t)4 << 20)
#define FILL_WORD_BYTES 16
#define MAX_PATTERN_BYTES 128

/* PoCL's buffers are the process's own memory, and a map says where. Large pages make steps 2 to 4% faster.
 */
static void ask_for_large_pages(const hk_cl_device *device, cl_mem buffer, size_t bytes) {
    if (bytes < LEAST_ON_LARGE_PAGES || !hk_pocl_is_known(&device->base.info)) return;
    void *memory =
        clEnqueueMapBuffer(device->queue, buffer, CL_FALSE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, NULL);
    if (!memory) return;
    hk_prefer_large_pages(memory, bytes);
    clEnqueueUnmapMemObject(device->queue, buffer, memory, 0, NULL, NULL);
}

husk_status hk_cl_allocate(husk_device *base, size_t bytes, void **handle) {
    hk_cl_device *device = hk_cl_device_of(base);
    cl_int code;
    *handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES ||
        code == CL_INVALID_BUFFER_SIZE)
        return hk_out_of_device_memory(base, bytes);
    if (code == CL_SUCCESS) ask_for_large_pages(device, *handle, bytes);
    return hk_cl_check(device, code, "allocating");
}

void hk_cl_release(husk_device *device, void *handle) {
    (void)device;
    clReleaseMemObject(handle);
}

static bool is_complete(cl_event event) {
    cl_int state;
    return event &&
           clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL) ==
               CL_SUCCESS &&
           state == CL_COMPLETE;
}

static husk_status write_staged(hk_cl_device *device, cl_mem to, size_t offset, const void *data,
                                size_t bytes) {
    hk_cl_staging *staging = &device->staging;
    if (!staging->memory) staging->memory = hk_resize(NULL, 2, STAGING_HALF_BYTES);
    if (!staging->memory) return HUSK_ERR_MEMORY;
    /* Starting over keeps the pages that are never needed out of memory. */
    if (is_complete(staging->last_write[staging->half])) staging->used = 0;
    if (bytes > STAGING_HALF_BYTES - staging->used) {
        cl_event *other = &staging->last_write[!staging->half];
        if (*other) HK_TRY(hk_cl_check(device, clWaitForEvents(1, other), "writing"));
        staging->half = !staging->half;
        staging->used = 0;
    }
    char *copy =
        memcpy(staging->memory + (size_t)staging->half * STAGING_HALF_BYTES + staging->used, data, bytes);
    cl_event done;
    HK_TRY(hk_cl_check(device,
                       clEnqueueWriteBuffer(device->queue, to, CL_FALSE, offset, bytes, copy, 0, NULL, &done),
                       "writing"));
    if (staging->last_write[staging->half]) clReleaseEvent(staging->last_write[staging->half]);
    staging->last_write[staging->half] = done;
    staging->used += (size_t)hk_round_up((int64_t)bytes, HK_ALIGNMENT);
    return HUSK_OK;
}

husk_status hk_cl_write(hk_buffer *to, size_t offset, const void *data, size_t bytes) {
    hk_cl_device *device = hk_cl_device_of(to->device);
    if (bytes > STAGING_HALF_BYTES)
        return hk_cl_check(
            device,
            clEnqueueWriteBuffer(device->queue, to->handle, CL_TRUE, offset, bytes, data, 0, NULL, NULL),
            "writing");
    pthread_mutex_lock(&device->queue_lock);
    husk_status status = write_staged(device, to->handle, offset, data, bytes);
    pthread_mutex_unlock(&device->queue_lock);
    return status;
}

husk_status hk_cl_read(hk_buffer *from, size_t offset, void *data, size_t bytes) {
    hk_cl_device *device = hk_cl_device_of(from->device);
    cl_int code =
        clEnqueueReadBuffer(device->queue, from->handle, CL_TRUE, offset, bytes, data, 0, NULL, NULL);
    return hk_cl_check(device, code, "reading");
}

husk_status hk_cl_start_read(hk_buffer *from, size_t offset, void *data, size_t bytes, void **ticket) {
    hk_cl_device *device = hk_cl_device_of(from->device);
    cl_event done;
    cl_int code =
        clEnqueueReadBuffer(device->queue, from->handle, CL_FALSE, offset, bytes, data, 0, NULL, &done);
    HK_TRY(hk_cl_check(device, code, "reading"));
    *ticket = done;
    clFlush(device->queue); /* only a hint: waiting flushes too, and reports a failure */
    return HUSK_OK;
}

husk_status hk_cl_await(husk_device *device, void *ticket, bool block, bool *done) {
    cl_event event = ticket;
    cl_int state = CL_COMPLETE;
    cl_int code = block
                      ? clWaitForEvents(1, &event)
                      : clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (code == CL_SUCCESS && state < 0) code = state;
    *done = code == CL_SUCCESS && state == CL_COMPLETE;
    if (*done || code != CL_SUCCESS) clReleaseEvent(event);
    return hk_cl_check(hk_cl_device_of(device), code, "reading");
}

husk_status hk_cl_copy(hk_buffer *to, size_t to_offset, hk_buffer *from, size_t from_offset, size_t bytes) {
    hk_cl_device *device = hk_cl_device_of(to->device);
    cl_int code = clEnqueueCopyBuffer(device->queue, from->handle, to->handle, from_offset, to_offset, bytes,
                                      0, NULL, NULL);
    return hk_cl_check(device, code, "copying");
}

static husk_status launch_fill(hk_cl_device *device, cl_kernel kernel, cl_mem to, cl_mem table,
                               cl_uint period, cl_ulong first, cl_ulong end) {
    bool long_runs = device->hardware.family == HK_CL_CPU;
    cl_uint run = long_runs ? 1 << 14 : 1;
    size_t group = long_runs ? 1 : (size_t)hk_min(256, hk_cl_kernel_group_limit(device, kernel));
    int64_t words = (int64_t)((end - first) / FILL_WORD_BYTES) + 1;
    size_t global = (size_t)hk_round_up(hk_ceil_div(words, run), (int64_t)group);
    const void *values[] = {&to, &table, &period, &run, &first, &end};
    const size_t sizes[] = {sizeof(cl_mem), sizeof(cl_mem), sizeof period,
                            sizeof run,     sizeof first,   sizeof end};
    for (int i = 0; i < HK_COUNT(values); i++)
        HK_TRY(hk_cl_check(device, clSetKernelArg(kernel, (cl_uint)i, sizes[i], values[i]), "filling"));
    return hk_cl_check(device,
                       clEnqueueNDRangeKernel(device->queue, kernel, 1, NULL, &global, &group, 0, NULL, NULL),
                       "filling");
}

static husk_status fill_by_kernel(hk_cl_device *device, cl_mem to, size_t offset, size_t bytes,
                                  const unsigned char *pattern, size_t pattern_bytes) {
    /* Sixteen patterns end on a word's edge, so byte i of the buffer is byte i of this table, repeated. */
    unsigned char table[FILL_WORD_BYTES * MAX_PATTERN_BYTES];
    size_t table_bytes = FILL_WORD_BYTES * pattern_bytes;
    for (size_t i = 0; i < table_bytes; i++) table[(offset + i) % table_bytes] = pattern[i % pattern_bytes];

    cl_kernel kernel;
    HK_TRY(hk_cl_new_kernel(device, kernel_runtime_bytes, "fill_bytes", &kernel));
    cl_int code;
    cl_mem memory =
        clCreateBuffer(device->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, table_bytes, table, &code);
    husk_status status = hk_cl_check(device, code, "filling");
    cl_uint period = FILL_WORD_BYTES % pattern_bytes == 0 ? 1 : (cl_uint)pattern_bytes;
    if (status == HUSK_OK) status = launch_fill(device, kernel, to, memory, period, offset, offset + bytes);
    if (memory) clReleaseMemObject(memory);
    clReleaseKernel(kernel);
    return status;
}

husk_status hk_cl_fill(hk_buffer *to, size_t offset, size_t bytes, const void *pattern,
                       size_t pattern_bytes) {
    hk_cl_device *device = hk_cl_device_of(to->device);
    bool aligned = (pattern_bytes & (pattern_bytes - 1)) == 0 && (offset | bytes) % pattern_bytes == 0;
    if (!aligned || bytes > LARGEST_DRIVER_FILL)
        return fill_by_kernel(device, to->handle, offset, bytes, pattern, pattern_bytes);
    cl_int code =
        clEnqueueFillBuffer(device->queue, to->handle, pattern, pattern_bytes, offset, bytes, 0, NULL, NULL);
    return hk_cl_check(device, code, "filling");
}

husk_status hk_cl_finish(husk_device *base) {
    hk_cl_device *device = hk_cl_device_of(base);
    return hk_cl_check(device, clFinish(device->queue), "waiting");
}
