#include "device/opencl/runtime/helper_messages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "core/base/memory.h"

#define LONGEST_MESSAGE ((uint32_t)256 << 20)

typedef struct message_header {
    int32_t number;
    uint32_t bytes;
} message_header;

static bool send_all(int channel, const char *data, size_t bytes) {
    while (bytes > 0) {
        ssize_t sent = send(channel, data, bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR) continue;
        if (sent <= 0) return false;
        data += sent;
        bytes -= (size_t)sent;
    }
    return true;
}

static bool receive_all(int channel, char *data, size_t bytes) {
    while (bytes > 0) {
        ssize_t received = recv(channel, data, bytes, 0);
        if (received < 0 && errno == EINTR) continue;
        if (received <= 0) return false;
        data += received;
        bytes -= (size_t)received;
    }
    return true;
}

bool hk_cl_send_message(int channel, int32_t number, const void *data, size_t bytes) {
    message_header header = {number, (uint32_t)bytes};
    return bytes <= LONGEST_MESSAGE && send_all(channel, (const char *)&header, sizeof header) &&
           send_all(channel, data, bytes);
}

bool hk_cl_receive_message(int channel, int32_t *number, unsigned char **data, size_t *bytes) {
    message_header header;
    *data = NULL;
    if (!receive_all(channel, (char *)&header, sizeof header) || header.bytes > LONGEST_MESSAGE) return false;
    *number = header.number;
    *bytes = header.bytes;
    *data = hk_alloc(*bytes + 1, 1);
    if (*data && receive_all(channel, (char *)*data, *bytes)) return true;
    free(*data);
    *data = NULL;
    return false;
}
