#include "device/opencl/runtime/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/nvidia.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

static unsigned char *log_of(cl_program program, cl_device_id id, size_t *bytes) {
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, bytes);
    unsigned char *log = hk_alloc(*bytes + 1, 1);
    if (log) clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, *bytes, log, NULL);
    return log;
}

/* A kernel that hides instructions from NVIDIA's compiler must never run as it was built. */
static void build_unwrapped(cl_context context, cl_device_id id, const char *options,
                            hk_cl_compiled *result) {
    cl_program program = NULL;
    cl_int code = CL_INVALID_BINARY;
    if (hk_nvidia_unwrap(&result->data, &result->bytes))
        program = clCreateProgramWithBinary(context, 1, &id, &result->bytes,
                                            (const unsigned char **)&result->data, NULL, &code);
    if (code == CL_SUCCESS) code = clBuildProgram(program, 1, &id, options, NULL, NULL);
    clReleaseProgram(result->program);
    result->program = program;
    if (code == CL_SUCCESS) return;
    hk_cl_compiled failed = {.code = code};
    if (code == CL_BUILD_PROGRAM_FAILURE) failed.data = log_of(program, id, &failed.bytes);
    hk_cl_compiled_free(result);
    *result = failed;
}

hk_cl_compiled hk_cl_compile_source(cl_context context, cl_device_id id, const char *source,
                                    const char *options, bool wants_binary) {
    hk_cl_compiled result = {0};
    bool is_wrapped = strstr(source, HK_NVIDIA_WRAPPED) != NULL;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &result.code);
    if (result.code != CL_SUCCESS) return result;
    result.code = clBuildProgram(program, 1, &id, options, NULL, NULL);
    if (result.code == CL_BUILD_PROGRAM_FAILURE) result.data = log_of(program, id, &result.bytes);
    if (result.code == CL_SUCCESS && (wants_binary || is_wrapped))
        result.data = hk_cl_binary_of(program, id, &result.bytes);
    if (!result.data) result.bytes = 0;
    if (result.code == CL_SUCCESS)
        result.program = program;
    else
        clReleaseProgram(program);
    if (result.program && is_wrapped) build_unwrapped(context, id, options, &result);
    return result;
}

void hk_cl_compiled_free(hk_cl_compiled *compiled) {
    if (compiled->program) clReleaseProgram(compiled->program);
    free(compiled->data);
    *compiled = (hk_cl_compiled){0};
}

static cl_uint position_among(const cl_device_id *ids, cl_uint count, cl_device_id id) {
    for (cl_uint i = 0; i < count && i < MOST_DEVICES; i++) {
        if (ids[i] == id) return i;
    }
    return 0;
}

/* A program has a binary for each device of its context, which may be the host's, with several. */
unsigned char *hk_cl_binary_of(cl_program program, cl_device_id id, size_t *bytes) {
    cl_device_id ids[MOST_DEVICES];
    size_t sizes[MOST_DEVICES], id_bytes = 0;
    unsigned char *binaries[MOST_DEVICES] = {NULL};
    if (clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, ids, &id_bytes) != CL_SUCCESS) return NULL;
    cl_uint count = (cl_uint)(id_bytes / sizeof(cl_device_id)), own = position_among(ids, count, id);
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL) !=
            CL_SUCCESS ||
        sizes[own] == 0)
        return NULL;
    *bytes = sizes[own];
    binaries[own] = hk_alloc(*bytes + 1, 1);
    if (binaries[own] && clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries,
                                          NULL) == CL_SUCCESS)
        return binaries[own];
    free(binaries[own]);
    return NULL;
}

cl_program hk_cl_load_binary(cl_context context, cl_device_id id, const unsigned char *binary, size_t bytes,
                             const char *options) {
    cl_program program = clCreateProgramWithBinary(context, 1, &id, &bytes, &binary, NULL, NULL);
    if (!program || clBuildProgram(program, 1, &id, options, NULL, NULL) == CL_SUCCESS) return program;
    clReleaseProgram(program);
    return NULL;
}

static cl_uint devices_of(cl_platform_id platform, cl_device_id ids[MOST_DEVICES]) {
    cl_uint count = 0;
    return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) == CL_SUCCESS ? count : 0;
}

hk_cl_device_address hk_cl_address_of(cl_device_id id) {
    hk_cl_device_address address = {0};
    cl_platform_id platform = NULL;
    cl_device_id ids[MOST_DEVICES];
    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof address.platform - 1, address.platform, NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof address.name - 1, address.name, NULL);
    clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof address.driver - 1, address.driver, NULL);
    address.position = position_among(ids, devices_of(platform, ids), id);
    return address;
}

cl_device_id hk_cl_device_at(const hk_cl_device_address *address) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS) return NULL;
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++) {
        cl_device_id ids[MOST_DEVICES];
        if (address->position >= hk_min(devices_of(platforms[i], ids), MOST_DEVICES)) continue;
        hk_cl_device_address found = hk_cl_address_of(ids[address->position]);
        if (memcmp(&found, address, sizeof found) == 0) return ids[address->position];
    }
    return NULL;
}
