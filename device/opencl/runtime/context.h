/* An open OpenCL device. */
#ifndef HK_CL_CONTEXT_H
#define HK_CL_CONTEXT_H

#include <pthread.h>

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/graph/device.h"
#include "device/opencl/runtime/hardware.h"
#include "device/opencl/runtime/loader.h"

#define HK_CL_MAX_DEVICES 64
#define HK_CL_MAX_DISABLED 64

/* Small writes wait in host memory for their turn in the queue. One half fills while the other drains. */
typedef struct hk_cl_staging {
    char *memory;
    size_t used;
    int half;
    cl_event last_write[2];
} hk_cl_staging;

/* The fastest ways to run GEMMs that the tuner has found; device/opencl/gemm/ owns the type of an entry. */
typedef struct hk_cl_tunings {
    struct hk_cl_tuning *entries;
    int count, capacity;
} hk_cl_tunings;

typedef struct hk_cl_device {
    husk_device base;
    hk_cl_hardware hardware;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    char build_options[160];
    int language; /* the newest major version of OpenCL C */
    int max_argument_bytes;
    atomic_int group_limit; /* the least that a kernel of ours has turned out to allow; 0 for none */
    bool long_indices;      /* for tests: small tensors get them too */
    bool all_are_large;     /* for tests: small tensors get the rewrites that pay only for large ones */
    bool baseline_only;     /* HUSK_KERNELS=clblast or plain */
    bool avoids_clblast;    /* HUSK_KERNELS=plain */
    bool caches_on_disk;
    atomic_bool used_clblast;
    struct hk_cl_prepared *prepared; /* the prepared kernels in use, or NULL */
    uint8_t verdict;                 /* of the self-test */
    hk_cl_tunings tunings;
    const struct hk_cl_tuning *on_trial; /* while the tuner runs a candidate of the cpu family */

    pthread_mutex_t queue_lock; /* over the staging and the throttle */
    hk_cl_staging staging;
    cl_event throttle;
    int launches_since_throttle;

    pthread_mutex_t program_lock; /* over the programs and additions to the disabled kernels */
    struct hk_cl_build_queue *builds;
    atomic_uint stored_programs;
    const void *disabled_kernels[HK_CL_MAX_DISABLED];
    atomic_int disabled_count;
} hk_cl_device;

static inline hk_cl_device *hk_cl_device_of(husk_device *device) {
    return (hk_cl_device *)device;
}

/* HUSK_OK, or a failure that names what was being done and the driver's code. */
husk_status hk_cl_check(const hk_cl_device *device, cl_int code, const char *action);

/* --- discover.c ---------------------------------------------------------------------------------------- */

/* The usable devices, best first. */
int hk_cl_find_devices(cl_device_id ids[HK_CL_MAX_DEVICES]);
/* Fills in all that follows from device->id and the environment. */
husk_status hk_cl_describe(hk_cl_device *device);
/* What the described device lacks of OpenCL's full profile that kernels need, as a clause; or NULL. */
const char *hk_cl_lack_of(const hk_cl_device *device);
/* Whether PoCL is installed but offers no device, as when it cannot make its cache. */
bool hk_cl_pocl_has_no_device(void);

/* --- memory.c: the backend's functions of the same names ----------------------------------------------- */

husk_status hk_cl_allocate(husk_device *base, size_t bytes, void **handle);
void hk_cl_release(husk_device *device, void *handle);
husk_status hk_cl_write(hk_buffer *to, size_t offset, const void *data, size_t bytes);
husk_status hk_cl_read(hk_buffer *from, size_t offset, void *data, size_t bytes);
husk_status hk_cl_start_read(hk_buffer *from, size_t offset, void *data, size_t bytes, void **ticket);
husk_status hk_cl_await(husk_device *device, void *ticket, bool block, bool *done);
husk_status hk_cl_copy(hk_buffer *to, size_t to_offset, hk_buffer *from, size_t from_offset, size_t bytes);
husk_status hk_cl_fill(hk_buffer *to, size_t offset, size_t bytes, const void *pattern, size_t pattern_bytes);
husk_status hk_cl_finish(husk_device *base);

/* --- stand_ins.c: going on after a driver has refused a kernel ----------------------------------------- */

/* A kernel for which a more portable one can stand in. `entry` is NULL for any other. */
typedef struct hk_cl_replaceable {
    const void *entry; /* its place in the kernel table */
    const char *name;
} hk_cl_replaceable;

/* After `kernel` has failed with the thread's cause: no plan uses it from now on, unless HUSK_STRICT
 * forbids that. */
void hk_cl_disable_kernel(hk_cl_device *device, hk_cl_replaceable kernel);
bool hk_cl_is_disabled(hk_cl_device *device, const void *entry);

/* The largest work-group that the driver allows this kernel, which may be less than the device's. */
int hk_cl_kernel_group_limit(const hk_cl_device *device, cl_kernel kernel);
/* Fails if a group of `size` is too large for the kernel. All plans are then compiled again, with smaller
 * groups. */
husk_status hk_cl_check_group_size(hk_cl_device *device, cl_kernel kernel, int64_t size);

#endif
