#include "device/opencl/runtime/helper_messages.h"

#include <stdlib.h>

#include "core/base/memory.h"

#define LONGEST_MESSAGE ((uint32_t)256 << 20)

typedef struct message_header {
    int32_t number;
    uint32_t bytes;
} message_header;

bool hk_cl_send_message(hk_channel channel, int32_t number, const void *data, size_t bytes) {
    message_header header = {number, (uint32_t)bytes};
    return bytes <= LONGEST_MESSAGE && hk_channel_send(channel, &header, sizeof header) &&
           hk_channel_send(channel, data, bytes);
}

bool hk_cl_receive_message(hk_channel channel, int32_t *number, unsigned char **data, size_t *bytes) {
    message_header header;
    *data = NULL;
    if (!hk_channel_receive(channel, &header, sizeof header) || header.bytes > LONGEST_MESSAGE) return false;
    *number = header.number;
    *bytes = header.bytes;
    *data = hk_alloc(*bytes + 1, 1);
    if (*data && hk_channel_receive(channel, *data, *bytes)) return true;
    free(*data);
    *data = NULL;
    return false;
}
