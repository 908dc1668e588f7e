/* The half of the device interface that compiles programs and runs them. core/graph/device.h has the half
 * that holds memory. */
#ifndef HK_EXECUTOR_H
#define HK_EXECUTOR_H

#include "core/base/text.h"
#include "core/compiler/placement.h"
#include "core/compiler/program.h"
#include "core/runtime/tuning.h"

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

typedef struct hk_executor {
    /* May rewrite the program, which outlives the executable. */
    husk_status (*compile)(husk_device *device, hk_program *program, hk_executable **executable);
    /* Before the first run, and again after an arena or a variable has moved. */
    husk_status (*bind)(hk_executable *executable, const hk_bindings *bindings);
    /* With `profile` (launch_count entries), it also waits and times each launch. */
    husk_status (*run)(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile);
    void (*destroy)(hk_executable *executable);
    /* Right after a run: waits, and gives the 2-norm of the value of one of its updates. */
    husk_status (*update_norm)(hk_executable *executable, int index, double *norm);
    /* Optional; see core/runtime/tuning.h. */
    husk_status (*tune)(hk_executable *executable, const hk_tuning_opts *opts);
    /* Optional. Starts to build the kernels that `compile` will need for the program, and does not wait. */
    husk_status (*build_ahead)(husk_device *device, hk_program *program);
    /* Optional. Appends a file of prepared kernels, with all that the device has in memory. */
    husk_status (*pack_kernels)(husk_device *device, hk_text *file);
} hk_executor;

#endif
