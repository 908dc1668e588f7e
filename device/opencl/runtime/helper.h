/* A process of husk-compile. Drivers compile one program at a time in a process, however many threads ask. */
#ifndef HK_CL_HELPER_H
#define HK_CL_HELPER_H

#include "core/base/process.h"
#include "device/opencl/runtime/compiler.h"
#include "husk/device.h"

#define HK_CL_MOST_HELPERS 16

/* False if the program is nowhere to be found. */
bool hk_cl_find_helper(char path[HK_PATH_BYTES]);
/* How many helpers this process's share of the machine has cores and memory for; at least 1. */
int hk_cl_room_for_helpers(const husk_device_info *device);

husk_status hk_cl_helper_spawn(const char *path, hk_child *helper);
/* Waits until it has opened the device. */
husk_status hk_cl_helper_greet(const hk_child *helper, const hk_cl_device_address *device);
/* False if the helper has died. */
bool hk_cl_helper_compile(const hk_child *helper, const char *source, const char *options,
                          hk_cl_compiled *result);

#endif
