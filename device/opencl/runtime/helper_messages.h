/* What the library and husk-compile say to each other, over their channel:
 *
 *     library: HK_CL_HELPER_VERSION, a hk_cl_device_address       helper: a cl_int, once it has a context
 *     library: 0, the options; 0, a source                        helper: a cl_int, the binary or the log
 *
 * The second line repeats until the channel is closed. */
#ifndef HK_CL_HELPER_MESSAGES_H
#define HK_CL_HELPER_MESSAGES_H

#include "core/base/process.h"

/* Rises with every change of the messages. */
#define HK_CL_HELPER_VERSION 1

/* A message is a number and some bytes. Both calls return false if the other side is gone. */
bool hk_cl_send_message(hk_channel channel, int32_t number, const void *data, size_t bytes);
/* `*data` gets a zero after its end, and is to be freed. */
bool hk_cl_receive_message(hk_channel channel, int32_t *number, unsigned char **data, size_t *bytes);

#endif
