/* A compiled program: a flat list of launches, each with a kernel object of its own. */
#ifndef HK_CL_EXECUTABLE_H
#define HK_CL_EXECUTABLE_H

#include "core/compiler/schedule.h"
#include "core/runtime/executor.h"
#include "device/opencl/runtime/programs.h"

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
    int leader; /* if not 0, the storage so many arguments earlier, whose buffer NULL stands for */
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
    const char *custom_op; /* the name of a program's own op whose code it holds, or NULL */
    hk_cl_replaceable replaceable;
    int fusion;
    /* See hk_cl_packs(). */
    const husk_tensor *packs;
    int packed_storage;
    bool aside; /* it runs on the side queue */
    bool joins; /* see hk_cl_ask_to_join() */
    double flops, bytes;

    hk_cl_source source;    /* empty for a library's routine */
    const char *parameters; /* of the function `kernel_body`, if the source has its kernel out of line */
    cl_kernel kernel;       /* NULL until all of the executable's programs are built */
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

    hk_cl_command *commands; /* those that run only after a variable has changed come first */
    int command_count, command_capacity, cached_command_count;
    hk_buffer **buffers;
    int buffer_count, buffer_capacity;

    hk_buffer *kept_arenas[HK_MAX_ARENAS];
    struct hk_cl_side_queue *side; /* or NULL */
    uint64_t cached_version;       /* of the variables when the cached fusion groups last ran; 0 before */
};

/* The executor's functions of the same names. */
husk_status hk_cl_bind(hk_executable *executable, const hk_bindings *bindings);
husk_status hk_cl_run(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile);
husk_status hk_cl_update_norm(hk_executable *executable, int index, double *norm);

/* Where slice `index` of `count` things starts. */
static inline int64_t hk_cl_slice_start(const hk_cl_command *command, int64_t count, int64_t index) {
    int64_t slices = hk_max(command->slices, 1);
    return count / slices * index + hk_min(count % slices, index);
}

/* Without a buffer, the kernel gets a null pointer. */
static inline cl_int hk_cl_set_buffer(cl_kernel kernel, cl_uint index, const hk_buffer *buffer) {
    return clSetKernelArg(kernel, index, sizeof(cl_mem), buffer ? &buffer->handle : NULL);
}

/* Where a storage lies under the current bindings. */
typedef struct hk_cl_memory {
    hk_buffer *buffer;
    size_t offset; /* in bytes */
} hk_cl_memory;
hk_cl_memory hk_cl_memory_of(const hk_cl_executable *executable, int storage);
/* The same for a tensor's first element. */
hk_cl_memory hk_cl_tensor_memory(const hk_cl_executable *executable, const husk_tensor *tensor);

/* Writes the sources to the folder that $HUSK_DUMP_KERNELS names, if it is set. */
husk_status hk_cl_dump_sources(const hk_cl_executable *executable);

/* HUSK_GUARD=1: temporaries start each run as NaN, and the gaps between them must still be NaN after it. */
#define HK_CL_GUARD_BYTES 256
husk_status hk_cl_guard_poison(hk_cl_executable *executable, bool kept);
husk_status hk_cl_guard_check(hk_cl_executable *executable);

#endif
