/* What a driver says about a device, and what follows from it. No driver is called here, so a plan can also
 * be made for a device that is absent. */
#ifndef HK_CL_REPORT_H
#define HK_CL_REPORT_H

#include "device/opencl/runtime/context.h"

/* The driver's answers, beside those in husk_device_info. */
typedef struct hk_cl_report {
    uint32_t vendor_id;
    const char *extensions;
    int nvidia_sm;
    int language; /* the newest major version of OpenCL C */
    int vector_width, max_group_size, max_argument_bytes;
    int64_t local_bytes, cache_bytes;
    bool exact_division;
} hk_cl_report;

bool hk_cl_has_extension(const char *extensions, const char *name);

/* Fills in the device's hardware and build options, from its info, the report and the environment. */
husk_status hk_cl_heed_report(hk_cl_device *device, const hk_cl_report *report);

/* What a source adds to the device's build options. Khronos's sub-groups are no part of OpenCL C 1.2, which a
 * compiler assumes unless it is told otherwise. All other programs stay in that language. */
const char *hk_cl_language_for(const hk_cl_device *device, const char *source);

#endif
