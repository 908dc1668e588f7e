/* A driver's error codes in words. */
#include "device/opencl/runtime/context.h"

static const char *code_name(cl_int code) {
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_BUILD_PROGRAM_FAILURE: return "the program did not build";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "earlier work failed";
    case CL_INVALID_COMMAND_QUEUE: return "the queue is no longer valid";
    case CL_INVALID_BUFFER_SIZE: return "the buffer is too large";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE: return "the work-group is too large";
    default: return "the driver refused";
    }
}

husk_status hk_cl_check(const hk_cl_device *device, cl_int code, const char *action) {
    if (code == CL_SUCCESS) return HUSK_OK;
    if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE) return hk_out_of_device_memory(&device->base, 0);
    if (code == CL_OUT_OF_HOST_MEMORY)
        return hk_fail(HUSK_ERR_MEMORY, "%s on %s: the driver is out of host memory", action,
                       device->base.info.name);
    return hk_fail(HUSK_ERR_DEVICE, "%s on %s: %s (OpenCL error %d)", action, device->base.info.name,
                   code_name(code), (int)code);
}
