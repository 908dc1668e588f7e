#include "device/opencl/runtime/loader.h"

#include <pthread.h>
#include <stdatomic.h>

#include "core/base/library.h"

HK_CL_EACH_CALL(HK_MAY_BE_LINKED) /* NOLINT(readability-redundant-declaration) */

static hk_cl_calls calls;
static atomic_bool is_filled;

static cl_int CL_API_CALL no_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    (void)room, (void)platforms, (void)count;
    return CL_INVALID_PLATFORM;
}

static cl_int CL_API_CALL no_queue(cl_command_queue queue, cl_command_queue_info what, size_t room,
                                   void *value, size_t *bytes) {
    (void)queue, (void)what, (void)room, (void)value, (void)bytes;
    return CL_INVALID_COMMAND_QUEUE;
}

/* A program that links OpenCL itself hands Husk its objects, so Husk must call the same loader. */
static hk_function find(hk_function linked, const char *name, void **library) {
    hk_function function = linked ? linked : hk_global_function(name);
    if (!function && !*library) *library = hk_library_open(HK_OPENCL_LIBRARY);
    return function ? function : hk_library_function(*library, name);
}

static void fill(void) {
    void *library = NULL;
    bool is_whole = true;
#define FIND(name)                                                                                           \
    if (is_whole) calls.name = (__typeof__(calls.name))find((hk_function)HK_LINKED(name), #name, &library);  \
    is_whole = calls.name != NULL;
    HK_CL_EACH_CALL(FIND)
    if (!is_whole) calls = (hk_cl_calls){.clGetPlatformIDs = no_platforms, .clGetCommandQueueInfo = no_queue};
    atomic_store(&is_filled, true);
}

/* MinGW's pthread_once() takes a lock every time, so it stays off the path of a launch. */
const hk_cl_calls *hk_cl_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load(&is_filled)) pthread_once(&once, fill);
    return &calls;
}

bool hk_cl_has_loader(void) {
    return hk_cl_loaded()->clGetPlatformIDs != no_platforms;
}
