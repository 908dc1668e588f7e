/* The head of a generated kernel. */
#ifndef HK_CL_ENTRY_H
#define HK_CL_ENTRY_H

#include "device/opencl/runtime/executable.h"

/* A kernel's parameter lists: its own, and those of the functions that take PARAMS and are passed ARGS. */
typedef struct hk_cl_signature {
    const char *kernel_parameters, *parameters, *names;
} hk_cl_signature;

/* Appends the macros KERNEL, PARAMS and ARGS for `command`, whose entry and work-group size are set.
 * Returns whether the template becomes a function of its own. */
bool hk_cl_define_entry(const hk_cl_device *device, const hk_cl_command *command, hk_cl_signature signature,
                        hk_text *source);

#endif
