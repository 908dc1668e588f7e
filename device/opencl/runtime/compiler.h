/* One call of the driver's compiler. The library and its helper program share this. */
#ifndef HK_CL_COMPILER_H
#define HK_CL_COMPILER_H

#include "core/base/memory.h"
#include "device/opencl/runtime/loader.h"

typedef struct hk_cl_compiled {
    cl_int code;
    cl_program program; /* NULL after a failure, and if another process compiled it */
    /* With a zero after its end: the binary, or after CL_BUILD_PROGRAM_FAILURE the log. It may be NULL. */
    unsigned char *data;
    size_t bytes;
} hk_cl_compiled;

hk_cl_compiled hk_cl_compile_source(cl_context context, cl_device_id id, const char *source,
                                    const char *options, bool wants_binary);
void hk_cl_compiled_free(hk_cl_compiled *compiled);

/* A built program's binary, to be freed; NULL if the driver gives none. */
unsigned char *hk_cl_binary_of(cl_program program, cl_device_id id, size_t *bytes);
/* NULL if the driver does not take the binary. */
cl_program hk_cl_load_binary(cl_context context, cl_device_id id, const unsigned char *binary, size_t bytes,
                             const char *options);

/* Names a device so that another process can find it, or its like. */
typedef struct hk_cl_device_address {
    char platform[256], name[256], driver[256];
    uint32_t position; /* in its platform */
} hk_cl_device_address;

hk_cl_device_address hk_cl_address_of(cl_device_id id);
/* NULL if this process has no such device. */
cl_device_id hk_cl_device_at(const hk_cl_device_address *address);

#endif
