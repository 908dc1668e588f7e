/* How kernels are built, what that costs, and shipping them ready-built. docs/start-up.md explains it all. */
#ifndef HUSK_KERNELS_H
#define HUSK_KERNELS_H

#include "data.h"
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

/* Called by a thread that waits for `total` programs: first with `built` 0, and last with `total`, unless the
 * wait is cut short. */
typedef void (*husk_build_progress_fn)(int built, int total, void *user);

typedef struct husk_build_opts {
    bool no_helpers; /* start no process: the thread that needs a kernel builds it */
    int helpers;     /* the most processes for a device; default: $HUSK_BUILD_HELPERS, or one for each core */
    husk_build_progress_fn progress;
    void *user;
} husk_build_opts;

/* Sets how the devices that are opened from now on build their kernels. NULL restores the defaults. */
HUSK_API husk_status husk_set_build_opts_sized(const husk_build_opts *opts, size_t size);
static inline husk_status husk_set_build_opts(const husk_build_opts *opts) {
    return husk_set_build_opts_sized(opts, sizeof *opts);
}

typedef struct husk_prepare_opts {
    int batch;  /* the largest that the kernels are to serve; default: 128 */
    bool train; /* also for husk_fit() with that batch and its other options at their defaults */
    husk_dataset
        *data; /* like what will be trained on or evaluated; default: as the model's input suggests */
} husk_prepare_opts;

/* Builds the kernels for running and evaluating a model, and writes them to a file for husk_use_kernels(). An
 * input with other open sizes than the batch must have been written, at the largest sizes to serve. The model
 * stays as it is. */
HUSK_API husk_status husk_prepare_sized(husk_graph *model, const char *path, const husk_prepare_opts *opts,
                                        size_t size);
static inline husk_status husk_prepare(husk_graph *model, const char *path, const husk_prepare_opts *opts) {
    return husk_prepare_sized(model, path, opts, sizeof *opts);
}

/* Writes every kernel that the device has built or loaded so far to such a file. So a program that has done
 * its work once, whatever that is, can save all that it needs. */
HUSK_API husk_status husk_save_kernels(husk_device *device, const char *path);
/* The same as bytes in memory. Release them with husk_memory_free(). */
HUSK_API husk_status husk_save_kernels_memory(husk_device *device, void **data, size_t *bytes);

/* Devices that are opened from now on take their kernels from this file. NULL ends that. A file for another
 * device or driver, or a damaged one, gives a notice there, and the kernels are built as usual. The file
 * holds native code, so name only one that you would trust as a program. */
HUSK_API husk_status husk_use_kernels(const char *path);
/* The same for a copy of bytes in memory. */
HUSK_API husk_status husk_use_kernels_memory(const void *data, size_t bytes);

#endif
