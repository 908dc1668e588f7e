/* Getting kernels from sources. A program comes from memory, from the prepared kernels, from the cache on
 * disk, or else from the compiler. Any thread may make these calls. */
#ifndef HK_CL_PROGRAMS_H
#define HK_CL_PROGRAMS_H

#include "device/opencl/runtime/context.h"

husk_status hk_cl_open_programs(hk_cl_device *device);
void hk_cl_close_programs(hk_cl_device *device);

/* Appends the device's macros and the prelude, with which every program starts. */
void hk_cl_start_source(const hk_cl_device *device, bool long_indices, hk_text *source);

typedef struct hk_cl_source {
    const char *text; /* or NULL, for nothing to build */
    const char *entry;
    bool is_custom; /* it holds the code of a program's own op */
} hk_cl_source;

/* Programs that are built together. */
typedef struct hk_cl_batch {
    hk_cl_device *device;
    struct hk_cl_program **programs; /* one for each source */
    int count;
} hk_cl_batch;

/* Returns when each source has been built or has failed to, or when a stop is requested meanwhile. The batch
 * must be released whatever this returns. */
husk_status hk_cl_build_batch(hk_cl_device *device, const hk_cl_source *sources, int count,
                              hk_cl_batch *batch);
/* A new kernel object, or the reason for which source `index` did not build. */
husk_status hk_cl_batch_kernel(const hk_cl_batch *batch, int index, const char *entry, cl_kernel *kernel);
void hk_cl_release_batch(hk_cl_batch *batch);

/* Leaves the sources to the helpers, if there are any, for when they have nothing more urgent to do. */
husk_status hk_cl_build_ahead(hk_cl_device *device, const hk_cl_source *sources, int count);

/* A batch of one. */
husk_status hk_cl_new_kernel(hk_cl_device *device, const char *source, const char *entry, cl_kernel *kernel);

/* Adds every program that the device has in memory to a file of prepared kernels. */
husk_status hk_cl_pack_programs(hk_cl_device *device, hk_text *file);

#endif
