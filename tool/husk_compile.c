/* husk-compile builds OpenCL programs for the library, which starts one for each core.
 * device/opencl/runtime/helper_messages.h describes what they say to each other. */
#include <stdio.h>
#include <stdlib.h>

#include "device/opencl/runtime/compiler.h"
#include "device/opencl/runtime/helper_messages.h"

static cl_context open_context(hk_channel channel, cl_device_id *id) {
    int32_t version;
    unsigned char *address;
    size_t bytes;
    if (!hk_cl_receive_message(channel, &version, &address, &bytes) || version != HK_CL_HELPER_VERSION ||
        bytes != sizeof(hk_cl_device_address))
        hk_leave_parent();
    *id = hk_cl_device_at((const hk_cl_device_address *)address);
    free(address);
    cl_int code = CL_DEVICE_NOT_FOUND;
    cl_context context = *id ? clCreateContext(NULL, 1, id, NULL, NULL, &code) : NULL;
    if (!hk_cl_send_message(channel, code, NULL, 0) || !context) hk_leave_parent();
    return context;
}

static void serve_one(hk_channel channel, cl_context context, cl_device_id id) {
    int32_t unused;
    unsigned char *options, *source;
    size_t bytes;
    if (!hk_cl_receive_message(channel, &unused, &options, &bytes) ||
        !hk_cl_receive_message(channel, &unused, &source, &bytes))
        hk_leave_parent();
    hk_cl_compiled result =
        hk_cl_compile_source(context, id, (const char *)source, (const char *)options, true);
    if (!hk_cl_send_message(channel, result.code, result.data, result.bytes)) hk_leave_parent();
    hk_cl_compiled_free(&result);
    free(options);
    free(source);
}

int main(void) {
    hk_channel channel;
    if (!hk_join_parent(&channel)) {
        fputs("husk-compile builds kernels for Husk, which starts it by itself\n", stderr);
        return 2;
    }
    cl_device_id id;
    cl_context context = open_context(channel, &id);
    for (;;) serve_one(channel, context, id);
}
