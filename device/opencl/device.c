/* Opening and closing an OpenCL device. */
#include <stdlib.h>

#include "core/runtime/executor.h"
#include "device/opencl/compile.h"
#include "device/opencl/device.h"
#include "device/opencl/fork.h"
#include "device/opencl/gemm/clblast.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/opencl.h"
#include "device/opencl/runtime/executable.h"
#include "device/opencl/self_test.h"
#include "device/opencl/shipping.h"

static void close_device(husk_device *base) {
    hk_cl_device *device = hk_cl_device_of(base);
    if (device->queue) clFinish(device->queue);
    cl_event events[] = {device->throttle, device->staging.last_write[0], device->staging.last_write[1]};
    for (int i = 0; i < HK_COUNT(events); i++) {
        if (events[i]) clReleaseEvent(events[i]);
    }
    hk_cl_close_programs(device);
    hk_cl_release_clblast(device);
    if (device->queue) clReleaseCommandQueue(device->queue);
    if (device->context) clReleaseContext(device->context);
    pthread_mutex_destroy(&device->queue_lock);
    pthread_mutex_destroy(&device->program_lock);
    free(device->staging.memory);
    free(device->tunings.entries);
    free(device->prepared);
    free(device);
}

static hk_backend opencl_backend = {
    .close = close_device,
    .allocate = hk_cl_allocate,
    .release = hk_cl_release,
    .write = hk_cl_write,
    .read = hk_cl_read,
    .copy = hk_cl_copy,
    .fill = hk_cl_fill,
    .finish = hk_cl_finish,
    .start_read = hk_cl_start_read,
    .await = hk_cl_await,
};

static hk_executor opencl_executor = {
    .compile = hk_cl_compile,
    .bind = hk_cl_bind,
    .run = hk_cl_run,
    .update_norm = hk_cl_update_norm,
    .destroy = hk_cl_destroy,
    .tune = hk_cl_tune,
    .build_ahead = hk_cl_compile_ahead,
    .pack_kernels = hk_cl_pack_kernels,
};

static hk_cl_device *new_device(cl_device_id id, hk_evaluator evaluate) {
    hk_cl_device *device = hk_alloc(1, sizeof *device);
    if (!device) return NULL;
    atomic_init(&device->base.references, 1);
    device->base.backend = &opencl_backend;
    device->base.executor = &opencl_executor;
    device->base.evaluate = evaluate;
    device->id = id;
    pthread_mutex_init(&device->queue_lock, NULL);
    pthread_mutex_init(&device->program_lock, NULL);
    return device;
}

static husk_status create_queue(hk_cl_device *device) {
    cl_int code;
    device->context = clCreateContext(NULL, 1, &device->id, NULL, NULL, &code);
    HK_TRY(hk_cl_check(device, code, "creating a context"));
    device->queue = clCreateCommandQueue(device->context, device->id, 0, &code);
    return hk_cl_check(device, code, "creating a queue");
}

static husk_status share_queue(hk_cl_device *device, cl_command_queue queue) {
    cl_context context;
    cl_int code = clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    if (code == CL_SUCCESS) code = clRetainContext(context);
    HK_TRY(hk_cl_check(device, code, "sharing a context"));
    device->context = context;
    HK_TRY(hk_cl_check(device, clRetainCommandQueue(queue), "sharing a queue"));
    device->queue = queue;
    return HUSK_OK;
}

husk_device *hk_cl_open(cl_device_id id, cl_command_queue queue, hk_evaluator evaluate) {
    if (hk_cl_guard_against_fork(&opencl_backend, &opencl_executor) != HUSK_OK) return NULL;
    hk_cl_device *device = new_device(id, evaluate);
    if (!device) return NULL;
    husk_status status = hk_cl_describe(device);
    if (status == HUSK_OK) status = queue ? share_queue(device, queue) : create_queue(device);
    if (status == HUSK_OK) status = hk_cl_open_programs(device);
    if (status == HUSK_OK) hk_cl_load_tunings(device);
    if (status == HUSK_OK) status = hk_cl_adopt_prepared(device);
    /* This builds a program unless the verdict or the binary is at hand, so prepared kernels come first. */
    if (status == HUSK_OK) status = hk_cl_self_test(device);
    if (status == HUSK_OK && device->baseline_only && !device->avoids_clblast && !hk_cl_has_clblast(device))
        status = hk_fail(HUSK_ERR_ARGUMENT,
                         "HUSK_KERNELS is 'clblast', but CLBlast is not installed or not built in");
    if (status == HUSK_OK) return &device->base;
    close_device(&device->base);
    return NULL;
}

bool hk_cl_is_device(const husk_device *device) {
    return device->backend == &opencl_backend;
}

husk_device *hk_opencl_open(int index, hk_evaluator evaluate) {
    cl_device_id ids[HK_CL_MAX_DEVICES];
    if (index < hk_cl_find_devices(ids)) return hk_cl_open(ids[index], NULL, evaluate);
    hk_set_error(HUSK_ERR_DEVICE, "device %d is no longer there", index);
    return NULL;
}

int hk_opencl_list(husk_device_info *infos, int capacity) {
    /* Listing starts a driver's threads too. A child may still list, and is refused when it opens. */
    hk_cl_guard_against_fork(&opencl_backend, &opencl_executor);
    cl_device_id ids[HK_CL_MAX_DEVICES];
    int count = (int)hk_min(hk_cl_find_devices(ids), capacity);
    for (int i = 0; i < count; i++) {
        hk_cl_device device = {.id = ids[i]};
        hk_cl_describe(&device); /* a bad setting is reported when the device is opened */
        infos[i] = device.base.info;
    }
    return count;
}

bool hk_opencl_pocl_has_no_device(void) {
    return hk_cl_pocl_has_no_device();
}
