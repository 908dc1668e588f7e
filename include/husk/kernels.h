/* What building kernels costs. docs/start-up.md explains how Husk builds and keeps them. */
#ifndef HUSK_KERNELS_H
#define HUSK_KERNELS_H

#include "device.h"

typedef struct husk_kernel_stats {
    int64_t programs_built; /* from source, by this process or its helpers; those from a cache do not count */
    double build_seconds;   /* the wall-clock time for which callers waited for those builds */
    int64_t fallbacks;      /* how often something slower stood in for what failed; see HUSK_STRICT */
} husk_kernel_stats;

/* The totals since the device was opened. Any thread may ask at any time. */
HUSK_API husk_status husk_get_kernel_stats_sized(const husk_device *device, husk_kernel_stats *stats,
                                                 size_t size);
static inline husk_status husk_get_kernel_stats(const husk_device *device, husk_kernel_stats *stats) {
    return husk_get_kernel_stats_sized(device, stats, sizeof *stats);
}

#endif
