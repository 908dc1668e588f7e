/* How an op gets an OpenCL kernel: a table entry, and an `emit` function that describes its launches.
 *
 * A launch's program is kernels/common/prelude.cl, then what `emit` declares, then a template:
 *
 *     KERNEL {
 *         BIND_ARGS;                               // makes every declared name usable
 *         ...
 *         epilogue(ARGS, row, column, result);     // helpers take PARAMS and are passed ARGS
 *     }
 *
 * Declaring never fails by itself: hk_cl_launch() reports the first failure. */
#ifndef HK_CL_KERNEL_H
#define HK_CL_KERNEL_H

#include "core/schedule.h"
#include "core/text.h"

typedef enum hk_cl_family { HK_CL_ANY_FAMILY, HK_CL_CPU, HK_CL_GPU } hk_cl_family;

typedef enum hk_cl_subgroups {
    HK_CL_SUBGROUPS_LOCAL, /* imitated in local memory */
    HK_CL_SUBGROUPS_KHRONOS,
    HK_CL_SUBGROUPS_INTEL,
    HK_CL_SUBGROUPS_PTX
} hk_cl_subgroups;

/* What kernels need to know about the device. */
typedef struct hk_cl_hardware {
    hk_cl_family family; /* $HUSK_KERNELS, or else by the device's type */
    bool is_cpu;         /* what it really is */
    int compute_units;
    int vector_width;     /* floats in a SIMD register: 4, 8 or 16 ($HUSK_VECTOR_WIDTH overrides it) */
    int vector_registers; /* 16 or 32 */
    int max_group_size;
    int64_t local_bytes;
    int64_t cache_bytes; /* of a CPU: a result of this size is gone from the caches before it is read */
    double unit_work;    /* the operations that one launch may give a compute unit, or infinity */
    int nvidia_sm; /* compute capability, such as 90; 0 for other vendors. Kernels see it as NVIDIA_SM. */
    hk_cl_subgroups subgroups;
} hk_cl_hardware;

typedef struct hk_cl_target {
    struct hk_cl_device *device;
    const hk_cl_hardware *hardware;
    husk_precision precision;
    bool fuse;
} hk_cl_target;

/* One task on its way to launches. */
typedef struct hk_cl_job {
    const hk_cl_target *target;
    hk_schedule *schedule;
    const hk_task *task;
    const husk_tensor *node; /* task->kernel */
    struct hk_cl_executable *executable;
    const struct hk_cl_kernel *kernel;
} hk_cl_job;

typedef struct hk_cl_kernel {
    const char *name;
    const hk_op *op;
    hk_cl_family family;
    /* If the driver cannot build or launch it, it is struck off for this device, with a notice, and the plan
     * is compiled again. So a later entry, or the lack of a rewrite, must be able to stand in. */
    bool tuned;
    hk_traits traits;
    /* Optional: whether it takes this node. It may adjust `traits`, which start as the above. */
    bool (*accepts)(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits);
    /* Not called for an empty result. */
    husk_status (*emit)(const hk_cl_job *job);
} hk_cl_kernel;

/* A topic's kernels, best first, and its rewrites of the program into ops of the device's own (packing,
 * split sums, fused pairs). */
typedef struct hk_cl_topic {
    const hk_cl_kernel *kernels; /* ended by a NULL name; or NULL */
    hk_cl_family rewrite_family;
    hk_rewrite_rule rewrite; /* one pass over the program; its context is the hk_cl_target. Or NULL. */
} hk_cl_topic;

/* Lists of topics, ended by NULL. Rewrites run, and kernels are tried, in this order. */
extern const hk_cl_topic *const hk_cl_quantized_topics[]; /* quantized/: first, to see products whole */
extern const hk_cl_topic *const hk_cl_cpu_topics[];       /* cpu/: convolution and matmul */
extern const hk_cl_topic *const hk_cl_gpu_topics[];       /* gpu/: the same */
extern const hk_cl_topic *const hk_cl_fallback_topics[];  /* im2col and CLBlast */
extern const hk_cl_topic *const hk_cl_layer_topics[];     /* layers/ */
extern const hk_cl_topic *const hk_cl_tensor_topics[];    /* tensor/ */

/* Whether `kernel` is of the device's family and has not been struck off. A rewrite asks before it emits. */
bool hk_cl_usable(const hk_cl_target *target, const hk_cl_kernel *kernel);
/* Whether some usable kernel takes `node`. */
bool hk_cl_has_kernel(const hk_cl_target *target, const husk_tensor *node);

static inline const hk_layout *hk_cl_layout(const hk_cl_job *job, const husk_tensor *tensor) {
    return &hk_value_of(job->schedule, tensor)->layout;
}

/* --- Describing one launch ---------------------------------------------------------------------------- */

typedef struct hk_cl_builder hk_cl_builder;

/* `name` is the kernel's, as profiles show it, and `source` an embedded template. Every builder must reach
 * hk_cl_launch(), which frees it. Out of memory gives NULL, which the functions below accept. */
hk_cl_builder *hk_cl_begin(const hk_cl_job *job, const char *name, const char *source);

/* Macros. Each distinct value costs a program build. */
void hk_cl_define(hk_cl_builder *builder, const char *name, int64_t value);
void hk_cl_define_text(hk_cl_builder *builder, const char *name, const char *text);

/* An `idx` (int, or long where a tensor of the task needs it): a macro where the task is large enough for a
 * program of its own to pay, and otherwise an argument. So it cannot appear in #if or size an array. */
void hk_cl_size(hk_cl_builder *builder, const char *name, int64_t value);
/* Overrides that choice; call it first. */
void hk_cl_specialize(hk_cl_builder *builder, bool specialize);

/* Always arguments. */
void hk_cl_long(hk_cl_builder *builder, const char *name, int64_t value);
void hk_cl_float(hk_cl_builder *builder, const char *name, float value);

/* A restrict pointer to the tensor's first element, with the typedef `<name>_type` (float, int, long, uchar,
 * char; ushort for f16 and bf16). */
void hk_cl_reads(hk_cl_builder *builder, const char *name, const husk_tensor *tensor);
void hk_cl_writes(hk_cl_builder *builder, const char *name, const husk_tensor *tensor);

/* Aligned memory of undefined content that the launches of one task share. */
typedef struct hk_cl_scratch {
    int storage;
    husk_dtype dtype;
} hk_cl_scratch;
hk_cl_scratch hk_cl_scratch_new(const hk_cl_job *job, husk_dtype dtype, int64_t count);
void hk_cl_uses(hk_cl_builder *builder, const char *name, hk_cl_scratch scratch);

/* `count` ints of the plan's own, zero before the first run. The launch must leave them zero. */
void hk_cl_counters(hk_cl_builder *builder, const char *name, int count);

/* Makes RAISE_FAULT(kind, value, limit) available; see kernels/common/fault.cl. */
void hk_cl_faults(hk_cl_builder *builder);
/* Declares `uint8 run`: seed (s0, s1), random counter (s2, s3), first row, step and the two run scalars. */
void hk_cl_run_args(hk_cl_builder *builder);

#define HK_CL_MAX_COORDINATES 3

/* How a kernel names an element of a shape. Each coordinate runs over a list of dimensions, outermost first,
 * and every dimension larger than 1 is in one list. Vectors lie along the last coordinate.
 * A convolution's (pixel, filter) is {2, {3, 1}, {{0, 2, 3}, {1}}}. */
typedef struct hk_cl_coordinates {
    int count;
    int lengths[HK_CL_MAX_COORDINATES];
    int axes[HK_CL_MAX_COORDINATES][HUSK_MAX_RANK];
} hk_cl_coordinates;

/* Generates `void name(PARAMS, idx c0, ..., T value)`, which takes `width` (1, 2, 4, 8 or 16) neighbouring
 * results of the task's kernel, all in range, applies the task's maps and stores what must be stored, in
 * whatever layout and type. T is float, int or long, with the width. Declare one for each width used. */
void hk_cl_epilogue(hk_cl_builder *builder, const char *name, const hk_cl_coordinates *coordinates,
                    int width);

/* Generates `T name(PARAMS, idx c0, ...)`, which loads `width` neighbours of a tensor in any layout. For an
 * input that the traits give a prologue, it may compute them from other tensors. */
void hk_cl_loader(hk_cl_builder *builder, const char *name, const husk_tensor *tensor,
                  const hk_cl_coordinates *coordinates, int width);

/* These generate `void name(PARAMS, idx c0, ...)`, which asks a CPU for the large tensors that the loader or
 * the epilogue touches at that place. It may be out of range. */
void hk_cl_loader_prefetch(hk_cl_builder *builder, const char *name, const husk_tensor *tensor,
                           const hk_cl_coordinates *coordinates);
void hk_cl_epilogue_prefetch(hk_cl_builder *builder, const char *name, const hk_cl_coordinates *coordinates);

/* Promises for the epilogues and loaders declared after it: wherever the width divides the last coordinate's
 * extent, that coordinate is a multiple of the width. Without this, GPU compilers split their vectors. */
void hk_cl_promise_aligned(hk_cl_builder *builder);

/* Lets the aligned stores of epilogues declared after it bypass a CPU's caches, if the result would not fit
 * there. Defines STREAMS as 0 or 1, and returns it. The kernel must store in whole cache lines, and end with
 * `if (STREAMS) END_STREAMS;`. */
bool hk_cl_stream_results(hk_cl_builder *builder);

/* For profiles; by default the first launch of a task gets the op's flops and the bytes of its operands. */
void hk_cl_cost(hk_cl_builder *builder, double flops, double bytes);

/* Work-groups and their size, by dimension; 0 means 1. The template sees GROUP_SIZE, the product. A long
 * launch of the gpu family runs in slices along dimension 0, so there it must use GROUP_ID or
 * get_global_id(), never get_group_id() or the sizes of the grid. */
typedef struct hk_cl_grid {
    int64_t groups[3];
    int group_size[3];
} hk_cl_grid;

/* Builds the program, or finds it in the caches, and appends the launch to the plan. */
husk_status hk_cl_launch(hk_cl_builder *builder, hk_cl_grid grid);

/* For kernels that treat `count` items alike and loop with FOR_EACH_ITEM(i): a work-item each in the gpu
 * family, and long runs in the cpu family. `item_cost` is a rough count of operations for one. */
husk_status hk_cl_launch_items(hk_cl_builder *builder, int64_t count, int64_t item_cost);

#endif
