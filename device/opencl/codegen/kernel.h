/* How an op gets an OpenCL kernel: a table entry, and an `emit` function that describes its launches.
 *
 * A launch's program is kernels/runtime/prelude.cl, then what `emit` declares, then a template:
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

#include "core/base/text.h"
#include "core/compiler/schedule.h"
#include "device/opencl/runtime/hardware.h"

typedef struct hk_cl_target {
    struct hk_cl_device *device;
    const hk_cl_hardware *hardware;
    husk_precision precision;
    bool fuse;
    /* Rewrites run, and kernels are tried, in this order. */
    const struct hk_cl_kernel_group *const *groups;
    int group_count;
    int update_count; /* of the program; without any, what depends only on weights is computed once */
} hk_cl_target;

/* One fusion group on its way to launches. */
typedef struct hk_cl_job {
    const hk_cl_target *target;
    hk_schedule *schedule;
    const hk_fusion_group *fusion;
    const husk_tensor *node; /* fusion group->kernel */
    struct hk_cl_executable *executable;
    const struct hk_cl_kernel *kernel;
} hk_cl_job;

typedef struct hk_cl_kernel {
    const char *name;
    const hk_op *op;
    hk_cl_family family;
    /* If the driver cannot build or launch it, it is disabled for this device, with a notice, and the plan
     * is compiled again. So a later entry, or the lack of a rewrite, must be able to stand in. */
    bool tuned;
    hk_traits traits;
    /* Optional: whether it takes this node. It may adjust `traits`, which start as the above. */
    bool (*accepts)(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits);
    /* Not called for an empty result. */
    husk_status (*emit)(const hk_cl_job *job);
} hk_cl_kernel;

/* A kernel group's kernels, best first, and its rewrites of the program into ops of the device's own
 * (packing, split sums, fused pairs). */
typedef struct hk_cl_kernel_group {
    const hk_cl_kernel *kernels; /* ended by a NULL name; or NULL */
    hk_rewrite_rule rewrite;     /* one pass over the program; its context is the hk_cl_target. Or NULL. */
    const hk_op *rewrites_only_with; /* if set, the pass is left out for a program without this op */
    /* A pass after that, which has to see the whole program. Or NULL. */
    husk_status (*transform)(const hk_cl_target *target, hk_program *program);
    bool decomposes; /* marks the place among the groups where the remaining composites are decomposed */
} hk_cl_kernel_group;

/* Whether `kernel` is of the device's family and has not been disabled. A rewrite asks before it emits. */
bool hk_cl_usable(const hk_cl_target *target, const hk_cl_kernel *kernel);
/* Whether some usable kernel takes `node`. */
bool hk_cl_has_kernel(const hk_cl_target *target, const husk_tensor *node);

/* Runs every kernel group's rewrite. */
husk_status hk_cl_rewrite(hk_cl_target *target, hk_program *program);
/* An hk_scheduler's choose_kernel, over an hk_cl_target. */
husk_status hk_cl_choose_kernel(void *context, const husk_tensor *node, hk_traits *traits);

/* The result of the job's kernel that `op` stands for, or NULL if the program does not use it. */
static inline const husk_tensor *hk_cl_extra_output(const hk_cl_job *job, const hk_op *op) {
    return job->fusion->extra_outputs[op->output_index];
}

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

/* An `idx` (int, or long where a tensor of the fusion group needs it). It is a macro where the group is large
 * enough for a program of its own to pay, and otherwise an argument. So it cannot appear in #if or size an
 * array. It must not depend on the batch. If any other dimension of the group's tensors is open, it is an
 * argument. */
void hk_cl_size(hk_cl_builder *builder, const char *name, int64_t value);
/* The same for a size that may be open, in which case it is an argument. A kernel that declares all such
 * sizes this way calls hk_cl_tracks_open_sizes() first, and so keeps its other sizes constant. */
void hk_cl_open_size(hk_cl_builder *builder, const char *name, hk_size size);
void hk_cl_tracks_open_sizes(hk_cl_builder *builder);
/* Overrides the choice between macros and arguments; call it first. */
void hk_cl_specialize(hk_cl_builder *builder, bool specialize);
/* Makes the strides in generated code arguments, and leaves the kernel's own sizes as they are. A kernel that
 * takes its width as an argument too then serves layers of any width. */
void hk_cl_take_any_strides(hk_cl_builder *builder);

/* Always arguments. */
void hk_cl_index(hk_cl_builder *builder, const char *name, int64_t value);
void hk_cl_int(hk_cl_builder *builder, const char *name, int32_t value);
void hk_cl_long(hk_cl_builder *builder, const char *name, int64_t value);
void hk_cl_float(hk_cl_builder *builder, const char *name, float value);

/* A restrict pointer to the tensor's first element, with the typedef `<name>_type` (float, int, long, uchar,
 * char; ushort for f16 and bf16). */
void hk_cl_reads(hk_cl_builder *builder, const char *name, const husk_tensor *tensor);
void hk_cl_writes(hk_cl_builder *builder, const char *name, const husk_tensor *tensor);

/* Aligned memory of undefined content that the launches of one fusion group share. */
typedef struct hk_cl_scratch {
    int storage;
    husk_dtype dtype;
} hk_cl_scratch;
hk_cl_scratch hk_cl_scratch_new(const hk_cl_job *job, husk_dtype dtype, int64_t count);
void hk_cl_uses(hk_cl_builder *builder, const char *name, hk_cl_scratch scratch);

/* `count` ints of the plan's own, zero before the first run. The launch must leave them zero. */
void hk_cl_counters(hk_cl_builder *builder, const char *name, int count);

/* Makes RAISE_FAULT(kind, value, limit) available; see kernels/codegen/fault.cl. */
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

/* The number of values that a coordinate takes over the shape of `tensor`. */
hk_size hk_cl_extent(const husk_tensor *tensor, const hk_cl_coordinates *coordinates, int coordinate);

/* Generates `void name(PARAMS, idx c0, ..., T value)`, which takes `width` (1, 2, 4, 8 or 16) neighbouring
 * results of the fusion group's kernel, all in range, applies the fusion group's maps and stores what must be
 * stored, in whatever layout and type. T is float, int or long, with the width. Declare one for each width
 * used. */
void hk_cl_epilogue(hk_cl_builder *builder, const char *name, const hk_cl_coordinates *coordinates,
                    int width);

/* Generates `T name(PARAMS, idx c0, ...)`, which loads `width` neighbours of a tensor in any layout. For an
 * input that the traits give a prologue, it may compute them from other tensors. */
void hk_cl_loader(hk_cl_builder *builder, const char *name, const husk_tensor *tensor,
                  const hk_cl_coordinates *coordinates, int width);

/* These generate `void name(PARAMS, idx c0, ...)`, which asks for the large tensors that the loader or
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

/* For profiles; by default the first launch of a fusion group gets the op's flops and the bytes of its
 * operands. */
void hk_cl_cost(hk_cl_builder *builder, double flops, double bytes);

/* Marks a launch that only rearranges `tensor` into `scratch`, moving `bytes`. The launch after it counts as
 * the first. It may run long before that one, or only when the tensor has changed. */
void hk_cl_packs(hk_cl_builder *builder, const husk_tensor *tensor, hk_cl_scratch scratch, double bytes);

/* Lets the launch become a step of a joined one; see codegen/join.h. */
void hk_cl_ask_to_join(hk_cl_builder *builder);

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
