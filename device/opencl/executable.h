/* A compiled program: a flat list of launches, each with a kernel object of its own. */
#ifndef HK_CL_EXECUTABLE_H
#define HK_CL_EXECUTABLE_H

#include "device/opencl/context.h"

typedef enum hk_cl_argument_kind {
    HK_CL_STORAGE, /* a buffer and an offset in elements: two kernel arguments */
    HK_CL_BUFFER,  /* one of the executable's own */
    HK_CL_FAULT,
    HK_CL_VALUE,
    HK_CL_RUN /* set anew for each run */
} hk_cl_argument_kind;

typedef struct hk_cl_argument {
    hk_cl_argument_kind kind;
    int storage;
    int64_t offset;
    size_t bytes; /* of an element, or of the value */
    hk_buffer *buffer;
    unsigned char value[8];
} hk_cl_argument;

typedef struct hk_cl_executable hk_cl_executable;
typedef struct hk_cl_command hk_cl_command;

/* Where and with what a launch runs. */
typedef struct hk_cl_call {
    hk_cl_executable *executable;
    const hk_run_args *args;
    cl_command_queue queue;
    cl_event *event; /* or NULL */
    int64_t slice;
} hk_cl_call;

struct hk_cl_command {
    const char *name, *layer;
    const hk_cl_kernel *entry; /* the table's, if it came from there */
    int task;
    double flops, bytes;

    cl_kernel kernel;
    const hk_cl_argument *arguments;
    int argument_count;
    int run_argument; /* the index of `run`, or -1 */
    size_t global[3], local[3];
    int64_t slices; /* the pieces in which it reaches the driver, if more than one */

    /* For work that is not one plain kernel: these replace binding and launching, and get `context`. */
    husk_status (*bind)(hk_cl_executable *executable, hk_cl_command *command);
    husk_status (*enqueue)(const hk_cl_call *call, const hk_cl_command *command);
    void *context;
};

struct hk_cl_executable {
    hk_executable base;
    hk_cl_device *device;
    hk_schedule schedule; /* its pool also holds the commands' data */
    hk_bindings bindings;

    hk_cl_command *commands; /* those of cached tasks first */
    int command_count, command_capacity, cached_command_count;
    hk_buffer **buffers;
    int buffer_count, buffer_capacity;

    hk_buffer *kept_arenas[HK_MAX_ARENAS];
    uint64_t cached_version; /* of the variables when the cached tasks last ran; 0 before */
};

/* The backend's functions of the same names. */
husk_status hk_cl_compile(husk_device *device, hk_program *program, hk_executable **executable);
husk_status hk_cl_bind(hk_executable *executable, const hk_bindings *bindings);
husk_status hk_cl_run(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile);
void hk_cl_destroy(hk_executable *executable);

/* Gives a task's first command the op's flops and the bytes of its operands, unless it has its own. */
void hk_cl_default_costs(const hk_cl_job *job, hk_cl_command *command);
/* Into how many slices, `most` at most, to cut `work` operations so that none runs long. */
int64_t hk_cl_slices(const hk_cl_hardware *hardware, double work, int64_t most);

/* Where slice `index` of `count` things starts. */
static inline int64_t hk_cl_slice_start(const hk_cl_command *command, int64_t count, int64_t index) {
    int64_t slices = hk_max(command->slices, 1);
    return count / slices * index + hk_min(count % slices, index);
}

/* Adds a command for the job's task, and takes over its kernel, also on failure. */
husk_status hk_cl_append(const hk_cl_job *job, hk_cl_command command);

/* A zeroed buffer that lives as long as the executable. */
hk_buffer *hk_cl_own_buffer(hk_cl_executable *executable, size_t bytes);

static inline cl_int hk_cl_set_buffer(cl_kernel kernel, cl_uint index, const hk_buffer *buffer) {
    return clSetKernelArg(kernel, index, sizeof(cl_mem), &buffer->handle);
}

/* Where a storage lies under the current bindings. */
typedef struct hk_cl_memory {
    hk_buffer *buffer;
    size_t offset; /* in bytes */
} hk_cl_memory;
hk_cl_memory hk_cl_memory_of(const hk_cl_executable *executable, int storage);
/* The same for a tensor's first element. */
hk_cl_memory hk_cl_tensor_memory(const hk_cl_executable *executable, const husk_tensor *tensor);

/* The launches of tasks without a kernel of their own, and of the program's updates. */
husk_status hk_cl_emit_map(const hk_cl_job *job);
husk_status hk_cl_emit_reduce(const hk_cl_job *job);
husk_status hk_cl_emit_update(const hk_cl_job *job);

/* HUSK_GUARD=1: temporaries start each run as NaN, and the gaps between them must still be NaN after it. */
#define HK_CL_GUARD_BYTES 256
husk_status hk_cl_guard_poison(hk_cl_executable *executable, bool kept);
husk_status hk_cl_guard_check(hk_cl_executable *executable);

#endif
