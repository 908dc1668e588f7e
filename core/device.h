/* The interface that a device implements. */
#ifndef HK_DEVICE_H
#define HK_DEVICE_H

#include <stdatomic.h>

#include "core/dtype.h"
#include "core/shape.h"
#include "husk/device.h"

struct hk_program;
struct hk_tuning_opts;

/* Every variable and temporary starts on this boundary in its buffer. */
#define HK_ALIGNMENT 256

typedef struct hk_buffer {
    atomic_int references;
    husk_device *device;
    void *handle;
    size_t bytes;
} hk_buffer;

/* With g = gradient * gradient scale, plus decay * w for all but AdamW, and r = rate * rate scale: */
typedef enum hk_optimizer_kind {
    HK_SGD,     /* s0 = beta1 s0 + g, if there is an s0; w -= r (nesterov ? g + beta1 s0 : s0, or just g) */
    HK_ADAGRAD, /* s0 += g^2; w -= r g / (sqrt(s0) + epsilon) */
    HK_RMSPROP, /* s0 = beta2 s0 + (1 - beta2) g^2; d = g / (sqrt(s0) + epsilon); if there is an s1,
                 * d = s1 = beta1 s1 + d; w -= r d */
    HK_ADAM,    /* s0 = beta1 s0 + (1 - beta1) g; s1 = beta2 s1 + (1 - beta2) g^2;
                 * w -= r (s0 / (1 - beta1^t)) / (sqrt(s1 / (1 - beta2^t)) + epsilon) */
    HK_ADAMW    /* w *= 1 - r decay, then Adam */
} hk_optimizer_kind;

typedef struct hk_optimizer_step {
    hk_optimizer_kind kind;
    bool nesterov;
    double rate, beta1, beta2, epsilon;
    int64_t t; /* counts updates from 1 */
} hk_optimizer_step;

#define HK_RUN_SCALARS 2

/* All that changes from one run of a plan to the next. It reaches kernels as arguments, by value. */
typedef struct hk_run_args {
    uint64_t seed, random_counter; /* hk_plan_run() fills these in from the graph */
    int32_t first_row;             /* of this process's share of the global batch, for random tensors */
    int32_t step;                  /* named when a fault is reported; 0 outside training */
    int32_t scalars[HK_RUN_SCALARS];
    hk_optimizer_step optimizer;

    /* Optional. Called for each output with a destination as soon as the work that writes it has been asked
     * for, so that its transfer can overlap the rest of the run. */
    husk_status (*output_ready)(void *context, int output);
    void *context;
} hk_run_args;

/* kernels/common/fault.cl has the same numbers. */
typedef enum hk_fault_kind {
    HK_FAULT_NONE = 0,
    HK_FAULT_INDEX = 1,
    HK_FAULT_LABEL = 2,
    HK_FAULT_LOSS = 3,
    HK_FAULT_DIVISION = 4
} hk_fault_kind;

/* The first fault since the last report. One lies in device memory for each graph. */
typedef struct hk_fault {
    int32_t kind, step;
    int32_t value, limit; /* of an index or a label, clamped to 32 bits */
} hk_fault;

/* Evaluation of one primitive node on the host, over row-major cells. */
typedef struct hk_evaluation {
    const husk_tensor *node;
    const hk_cell *const *inputs;
    hk_cell *result; /* arrives zeroed; the caller rounds it to the node's type */
    const hk_run_args *args;
    hk_fault *fault;
    bool wide; /* results stay in double, for gradient checks */
} hk_evaluation;

typedef husk_status (*hk_evaluator)(const hk_evaluation *evaluation);

/* Records a fault unless one is there already. The op skips the access and goes on. */
void hk_raise_fault(const hk_evaluation *evaluation, hk_fault_kind kind, int64_t value, int64_t limit);

#define HK_MAX_ARENAS 16

/* Memory for temporaries, in pieces no larger than the device's largest buffer. */
typedef struct hk_arena_sizes {
    size_t bytes[HK_MAX_ARENAS];
} hk_arena_sizes;

typedef struct hk_location {
    int arena;
    size_t offset;
} hk_location;

/* A compiled program. A device embeds this at the start of its own struct. */
typedef struct hk_executable {
    hk_arena_sizes arenas; /* what it needs of the graph's shared arena */
    hk_location *outputs;  /* where outputs without a destination lie, row-major */
    int launch_count;      /* of a replay */
    bool can_fault;
} hk_executable;

typedef struct hk_bindings {
    hk_buffer *arenas[HK_MAX_ARENAS];
    hk_buffer *fault;
} hk_bindings;

/* One launch of a profiled run. */
typedef struct hk_launch_profile {
    const char *kernel, *layer; /* valid as long as the executable; `layer` may be NULL */
    double start_seconds, seconds;
    double flops, bytes;
} hk_launch_profile;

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

    /* May rewrite the program, which outlives the executable. */
    husk_status (*compile)(husk_device *device, struct hk_program *program, hk_executable **executable);
    /* Before the first run, and again after an arena or a variable has moved. */
    husk_status (*bind)(hk_executable *executable, const hk_bindings *bindings);
    /* With `profile` (launch_count entries), it also waits and times each launch. */
    husk_status (*run)(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile);
    void (*destroy)(hk_executable *executable);
    /* Optional; see device/tuning.h. */
    husk_status (*tune)(hk_executable *executable, const struct hk_tuning_opts *opts);
} hk_backend;

/* A device embeds this at the start of its own struct. */
struct husk_device {
    atomic_int references;
    const hk_backend *backend;
    hk_evaluator evaluate; /* the reference device's, for folding constants and checking gradients */
    husk_device_info info;
    atomic_uint_fast64_t held_bytes, peak_bytes;
    /* Rises when a kernel has failed and is replaced by a portable one: plans are then compiled anew. */
    atomic_int kernel_generation;
    uint64_t tuning; /* names the stored kernel choices in use; 0 for the defaults */
};

husk_device *hk_device_retain(husk_device *device);

/* Fails with the memory that is needed: what is held and `more_bytes`. */
husk_status hk_out_of_device_memory(const husk_device *device, size_t more_bytes);

/* A buffer of undefined content, with one reference. */
hk_buffer *hk_buffer_new(husk_device *device, size_t bytes);
hk_buffer *hk_buffer_retain(hk_buffer *buffer);
void hk_buffer_release(hk_buffer *buffer);

#endif
