/* GPUs for which a plan can be made in their absence. */
#ifndef HUSK_TOOL_OFFLINE_GPUS_H
#define HUSK_TOOL_OFFLINE_GPUS_H

#include "device/opencl/runtime/report.h"

typedef struct absent_gpu {
    const char *target;  /* as its compiler names it */
    const char *example; /* the product whose compute units it has */
    const char *name;    /* as its driver names it */
    int compute_units;
    hk_cl_report report;
} absent_gpu;

/* It ends with an entry that has no target. */
extern const absent_gpu absent_gpus[];

#endif
