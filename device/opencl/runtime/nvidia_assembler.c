/* OpenCL loads NVIDIA's machine code, but never hands it out. The same driver's other interface does. */
#include <stdlib.h>
#include <string.h>

#include "core/base/library.h"
#include "core/base/memory.h"
#include "device/opencl/runtime/nvidia.h"

enum { INPUT_PTX = 1, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };
enum { OPTION_LOG = 5, OPTION_LOG_BYTES = 6, OPTION_TARGET = 9, ARCHITECTURE_SPECIFIC = 0x10000 };

/* Each call returns 0 or the number of an error. */
typedef struct driver {
    int (*init)(unsigned flags);
    int (*attribute)(int *value, int attribute, int device);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*begin)(unsigned option_count, int *options, void **values, void **link);
    int (*add)(void *link, int kind, void *data, size_t bytes, const char *name, unsigned option_count,
               int *options, void **values);
    int (*complete)(void *link, void **code, size_t *bytes);
    int (*end)(void *link);
} driver;

static bool find_driver(driver *calls) {
    static const char *const names[] = {"cuInit",
                                        "cuDeviceGetAttribute",
                                        "cuDevicePrimaryCtxRetain",
                                        "cuCtxPushCurrent_v2",
                                        "cuCtxPopCurrent_v2",
                                        "cuLinkCreate_v2",
                                        "cuLinkAddData_v2",
                                        "cuLinkComplete",
                                        "cuLinkDestroy"};
    void *library = hk_library_open(HK_CUDA_LIBRARY);
    hk_function found[HK_COUNT(names)];
    _Static_assert(sizeof found == sizeof *calls, "a name for each call");
    for (int i = 0; i < HK_COUNT(names); i++) {
        found[i] = hk_library_function(library, names[i]);
        if (!found[i]) return false;
    }
    memcpy(calls, found, sizeof *calls);
    return true;
}

/* The context stays, since making one takes far longer than assembling a kernel. */
static int enter_context(const driver *calls, int sm) {
    int error = calls->init(0), device = -1;
    for (int major = 0, minor = 0; !error && major * 10 + minor != sm;) {
        error = calls->attribute(&major, ATTRIBUTE_MAJOR, ++device);
        if (!error) error = calls->attribute(&minor, ATTRIBUTE_MINOR, device);
    }
    void *context = NULL;
    if (!error) error = calls->retain_context(&context, device);
    return error ? error : calls->push_context(context);
}

static husk_status failed(int error, const char *log) {
    return hk_fail(HUSK_ERR_DEVICE, "NVIDIA's driver cannot assemble a kernel (CUDA error %d) %s", error,
                   log);
}

static husk_status assemble(const driver *calls, int sm, unsigned char **binary, size_t *bytes) {
    void *link = NULL, *code = NULL;
    size_t code_bytes = 0;
    char log[256] = "";
    /* Only under sm_90a does the linker admit wgmma, or more than 48 KB of local memory. */
    uintptr_t target = (uintptr_t)sm + (sm == 90 ? ARCHITECTURE_SPECIFIC : 0);
    int options[] = {OPTION_LOG, OPTION_LOG_BYTES, OPTION_TARGET};
    void *values[] = {log, (void *)sizeof log, (void *)target}; /* NOLINT(performance-no-int-to-ptr) */
    int error = calls->begin(HK_COUNT(options), options, values, &link);
    if (error) return failed(error, log);
    error = calls->add(link, INPUT_PTX, *binary, strlen((const char *)*binary) + 1, "kernel", 0, NULL, NULL);
    if (!error) error = calls->complete(link, &code, &code_bytes);
    unsigned char *copy = error ? NULL : hk_alloc(code_bytes + 1, 1);
    if (copy) {
        free(*binary);
        *binary = memcpy(copy, code, code_bytes);
        *bytes = code_bytes;
    }
    calls->end(link);
    return error ? failed(error, log) : copy ? HUSK_OK : HUSK_ERR_MEMORY;
}

husk_status hk_nvidia_assemble(int sm, unsigned char **binary, size_t *bytes) {
    driver calls;
    if (!find_driver(&calls))
        return hk_fail(HUSK_ERR_DEVICE, "the CUDA library of NVIDIA's driver is missing");
    int error = enter_context(&calls, sm);
    if (error) return failed(error, "");
    husk_status status = assemble(&calls, sm, binary, bytes);
    void *context = NULL;
    calls.pop_context(&context);
    return status;
}
