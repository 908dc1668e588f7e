/* A program cut into fusion groups, each the work of one kernel, with a layout and a place for every value.
 */
#ifndef HK_SCHEDULE_H
#define HK_SCHEDULE_H

#include "core/compiler/placement.h"
#include "core/compiler/program.h"

/* What a kernel asks of an operand. Dense operands also start on an HK_ALIGNMENT boundary. */
typedef enum hk_layout_rule {
    HK_ROW_MAJOR,
    HK_CHANNELS_LAST,
    HK_STRIDED, /* any strides and offset, negative and zero strides too; as a result, input 0's order */
    HK_LOADED   /* the same, but read only through a loader, which computes a source such as random numbers */
} hk_layout_rule;

#define HK_TRAIT_INPUTS 6

/* What the kernel chosen for an HK_KERNEL node needs and offers. Zero is row-major with no fusion. */
typedef struct hk_traits {
    hk_layout_rule inputs[HK_TRAIT_INPUTS]; /* further inputs follow the last rule */
    hk_layout_rule result, extra_outputs;   /* with an epilogue, `result` is only the order that suits it */
    bool epilogue;          /* hands each result to fused elementwise ops instead of storing it */
    int channel_reductions; /* the sums or variances over all but the channels that the epilogue can take */
    bool prologue[HK_TRAIT_INPUTS]; /* reads that input only through a loader, which can compute maps */
    bool loads_once;                /* and asks it for each element only once */
    bool keeps_result;              /* for later runs, while its inputs do not change */
    const void *kernel;             /* the device's own note of its choice */
} hk_traits;

/* A piece of memory: a variable, or a temporary that the memory planner places. */
typedef struct hk_storage {
    hk_variable *variable;
    bool
        kept; /* filled by a cached fusion group: it lies in the plan's own memory, not in the shared arena */
    hk_block block; /* its steps are fusion groups */
} hk_storage;

typedef struct hk_value {
    hk_layout layout;
    husk_tensor *base;        /* whose memory it lies in: itself, unless it is a view */
    hk_variable *destination; /* the variable that it is computed into, if any */
    int storage;              /* -1 for a value that lives only in registers */
    bool stored;              /* the fusion group that computes it writes it to memory */
    bool invariant;           /* worth keeping from run to run while the variables behind it are unchanged */
    bool in_prologue;         /* a map that each user computes, kernels too */
    int fusion;               /* that owns it; -1 for leaves, views, and maps computed where they are used */
    hk_traits traits;
} hk_value;

typedef struct hk_node_list {
    husk_tensor **nodes;
    int count;
} hk_node_list;

/* A fusion group is a kernel with its epilogue, or a loop of maps. Either may end in reductions, and in maps
 * of their results. */
typedef struct hk_fusion_group {
    husk_tensor *kernel; /* or NULL */
    husk_tensor
        *extra_outputs[HK_MAX_OUTPUTS]; /* by output_index, or NULL if unused; the kernel stores them */
    husk_shape domain;                  /* the shape of `kernel` and of `maps` */
    const husk_tensor *guide; /* a node of that shape, whose layout and open dimensions the group follows */
    hk_order order;           /* the order in which to walk the domain */
    hk_node_list maps;        /* in order of computation; sources are left to the code generator */
    hk_node_list reductions;  /* of values over the domain, all over the same axes and to one shape */
    hk_node_list finish;      /* maps over the reductions' shape */
    hk_node_list operands;    /* what it reads from memory, each once */
    bool cached;              /* invariant: runs only after one of the program's variables has changed */
    /* See hk_schedule_overlap(). */
    bool aside;
    int starts_before, ends_before;
} hk_fusion_group;

typedef struct hk_schedule {
    hk_program *program;
    hk_pool pool;
    hk_value *values;         /* by node id */
    hk_fusion_group *fusions; /* in the order of running; the updates follow as one more step */
    int fusion_count;
    hk_storage *storages;
    int storage_count, storage_capacity;
    /* An update's value is dense and in its target's order. It may hold several such arrays side by side,
     * which the update sums in order: these are their numbers. */
    int64_t *update_parts;
    hk_arena_sizes arenas, kept_arenas;
} hk_schedule;

/* The device's part in scheduling. */
typedef struct hk_scheduler {
    husk_status (*choose_kernel)(void *context, const husk_tensor *node, hk_traits *traits);
    void *context;
    int max_operands;         /* tensors and scalars that one fusion group may touch */
    bool repeats_activations; /* computing one twice costs less than storing it */
    int64_t max_update_parts; /* the longest sum over a leading axis that an update takes over */
} hk_scheduler;

/* Chooses layouts, adding copies to the program where they differ, and fuses. */
husk_status hk_schedule_build(hk_program *program, const hk_scheduler *scheduler, hk_schedule *schedule);

/* A stride of `node`'s layout. It is open if it steps over an open dimension in memory; its nominal size then
 * says nothing. */
hk_size hk_stride_size(const hk_schedule *schedule, const husk_tensor *node, int64_t stride);

/* Memory that lives while one fusion group runs. Returns its storage, or -1. */
int hk_schedule_scratch(hk_schedule *schedule, int fusion, size_t bytes);

/* Makes such memory last from run to run. */
void hk_schedule_keep(hk_schedule *schedule, int storage);

/* Puts `aside` the groups whose results are not needed soon, such as the gradients of weights. They may run
 * beside the others, one after another, from when all groups before `starts_before` have ended until the
 * group `ends_before` starts. Their memory is kept for that long. They start in bursts, at multiples of
 * `period`, and end at most `lag` groups later. Call it after all hk_schedule_scratch(). */
husk_status hk_schedule_overlap(hk_schedule *schedule, int period, int lag);

/* Places the temporaries. A `guard_bytes` above zero leaves that gap after each, and reuses none. */
husk_status hk_schedule_place(hk_schedule *schedule, size_t max_buffer_bytes, size_t guard_bytes);

void hk_schedule_free(hk_schedule *schedule);

static inline const hk_value *hk_value_of(const hk_schedule *schedule, const husk_tensor *node) {
    return &schedule->values[node->id];
}

#endif
