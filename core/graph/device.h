/* A device and its memory. core/runtime/executor.h has the half of the interface that runs programs. */
#ifndef HK_DEVICE_H
#define HK_DEVICE_H

#include <stdatomic.h>

#include "core/graph/evaluation.h"
#include "husk/device.h"

/* Every variable and temporary starts on this boundary in its buffer. */
#define HK_ALIGNMENT 256

typedef struct hk_buffer {
    atomic_int references;
    husk_device *device;
    void *handle;
    size_t bytes;
} hk_buffer;

/* Work runs in the order in which it is asked for. Only `read` and `finish` wait for it. */
typedef struct hk_backend {
    void (*close)(husk_device *device);

    husk_status (*allocate)(husk_device *device, size_t bytes, void **handle);
    void (*release)(husk_device *device, void *handle);
    /* Done with `data` when it returns. */
    husk_status (*write)(hk_buffer *to, size_t offset, const void *data, size_t bytes);
    husk_status (*read)(hk_buffer *from, size_t offset, void *data, size_t bytes);
    husk_status (*copy)(hk_buffer *to, size_t to_offset, hk_buffer *from, size_t from_offset, size_t bytes);
    husk_status (*fill)(hk_buffer *to, size_t offset, size_t bytes, const void *pattern,
                        size_t pattern_bytes);
    husk_status (*finish)(husk_device *device);

    /* A read that does not wait; both are NULL on a device whose reads never do. `await` must be called until
     * it sets `*done` or fails, and then has released the ticket. */
    husk_status (*start_read)(hk_buffer *from, size_t offset, void *data, size_t bytes, void **ticket);
    husk_status (*await)(husk_device *device, void *ticket, bool block, bool *done);
} hk_backend;

/* A device embeds this at the start of its own struct. */
struct husk_device {
    atomic_int references;
    const hk_backend *backend;
    const struct hk_executor *executor;
    hk_evaluator evaluate; /* the reference device's, for folding constants and checking gradients */
    husk_device_info info;
    atomic_uint_fast64_t held_bytes, peak_bytes;
    atomic_int_fast64_t programs_built, build_nanoseconds, fallbacks; /* see core/runtime/kernel_stats.h */
    /* Rises when a kernel has failed and is replaced by a portable one: plans are then compiled anew. */
    atomic_int kernel_generation;
    int64_t prepared_batch; /* the nominal batch of the prepared kernels in use, or 0 */
    bool debugs;            /* husk_set_debug() */
    bool guarded;           /* HUSK_GUARD=1: temporaries lie between gaps of NaN, which no kernel may touch */
    uint64_t tuning;        /* names the stored kernel choices in use; 0 for the defaults */
};

husk_device *hk_device_retain(husk_device *device);

/* Fails with the memory that is needed: what is held and `more_bytes`. */
husk_status hk_out_of_device_memory(const husk_device *device, size_t more_bytes);

/* A buffer of undefined content, with one reference. */
hk_buffer *hk_buffer_new(husk_device *device, size_t bytes);
hk_buffer *hk_buffer_retain(hk_buffer *buffer);
void hk_buffer_release(hk_buffer *buffer);

#endif
