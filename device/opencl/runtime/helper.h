/* A process of husk-compile. Drivers compile one program at a time in a process, however many threads ask. */
#ifndef HK_CL_HELPER_H
#define HK_CL_HELPER_H

#include <sys/types.h>

#include "device/opencl/runtime/compiler.h"
#include "husk/device.h"

#define HK_CL_MOST_HELPERS 16
#define HK_CL_HELPER_PATH_BYTES 4096

/* False if the program is nowhere to be found. */
bool hk_cl_find_helper(char path[HK_CL_HELPER_PATH_BYTES]);
/* How many helpers this process's share of the machine has cores and memory for; at least 1. */
int hk_cl_room_for_helpers(const husk_device_info *device);

typedef struct hk_cl_helper {
    pid_t pid; /* 0 if there is no process */
    int channel;
} hk_cl_helper;

husk_status hk_cl_helper_spawn(const char *path, hk_cl_helper *helper);
/* Waits until it has opened the device. */
husk_status hk_cl_helper_greet(const hk_cl_helper *helper, const hk_cl_device_address *device);
/* False if the helper has died. */
bool hk_cl_helper_compile(const hk_cl_helper *helper, const char *source, const char *options,
                          hk_cl_compiled *result);
/* From another thread: makes the two calls above fail at once. */
void hk_cl_helper_interrupt(const hk_cl_helper *helper);
/* Ends the process, and whatever it has started. */
void hk_cl_helper_end(hk_cl_helper helper);

#endif
