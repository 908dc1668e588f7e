#include "device/opencl/runtime/helper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/helper_messages.h"

#define GREETING_MILLISECONDS 60000

husk_status hk_cl_helper_spawn(const char *path, hk_child *helper) {
    if (hk_child_start(path, helper)) return HUSK_OK;
    return hk_fail(HUSK_ERR_DEVICE, "it cannot be started: %s", strerror(errno));
}

husk_status hk_cl_helper_greet(const hk_child *helper, const hk_cl_device_address *device) {
    int32_t code;
    unsigned char *data;
    size_t bytes;
    if (!hk_cl_send_message(helper->channel, HK_CL_HELPER_VERSION, device, sizeof *device) ||
        !hk_channel_await(helper->channel, GREETING_MILLISECONDS) ||
        !hk_cl_receive_message(helper->channel, &code, &data, &bytes))
        return hk_fail(HUSK_ERR_DEVICE, "it does not answer, or is of another version");
    free(data);
    if (code == CL_SUCCESS) return HUSK_OK;
    return hk_fail(HUSK_ERR_DEVICE, "it cannot open the device (OpenCL error %d)", (int)code);
}

bool hk_cl_helper_compile(const hk_child *helper, const char *source, const char *options,
                          hk_cl_compiled *result) {
    *result = (hk_cl_compiled){0};
    return hk_cl_send_message(helper->channel, 0, options, strlen(options)) &&
           hk_cl_send_message(helper->channel, 0, source, strlen(source)) &&
           hk_cl_receive_message(helper->channel, &result->code, &result->data, &result->bytes);
}
