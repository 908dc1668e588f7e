/* Addressing a tensor from a kernel's coordinates. */
#ifndef HK_CL_ACCESS_H
#define HK_CL_ACCESS_H

#include "device/opencl/codegen/builder.h"

/* How generated code walks a shape. */
typedef struct hk_cl_walk {
    hk_cl_builder *builder;
    const husk_tensor *domain; /* a tensor of the shape */
    hk_cl_coordinates coordinates;
    int width;
    bool aligned; /* the last coordinate is always a multiple of the width */
} hk_cl_walk;

/* Aligned if the builder has hk_cl_promise_aligned() and the width divides the last extent. */
hk_cl_walk hk_cl_walk_of(hk_cl_builder *builder, const husk_tensor *domain,
                         const hk_cl_coordinates *coordinates, int width);

typedef struct hk_cl_strides {
    int64_t offset;
    hk_size strides[HUSK_MAX_RANK];
} hk_cl_strides;

/* A tensor's strides over the dimensions of a shape that it is broadcast to. For a random tensor or an iota
 * they give the element's index. */
hk_cl_strides hk_cl_strides_in(const hk_schedule *schedule, const husk_tensor *tensor,
                               const husk_tensor *domain);

/* How many of the innermost `axes` the fusion group's tensors can all walk with one stride each. */
int hk_cl_common_run(const hk_cl_job *job, const int *axes, int count);

typedef enum hk_cl_lanes {
    HK_CL_SAME_ELEMENT,
    HK_CL_ALIGNED_VECTOR,
    HK_CL_UNALIGNED_VECTOR,
    HK_CL_SCATTERED
} hk_cl_lanes;

/* Writes `idx <name>`, the offset of the walk's first lane; for scattered lanes `<name>_0`, `<name>_1`, ...
 */
hk_cl_lanes hk_cl_emit_offsets(const hk_cl_walk *walk, const hk_cl_strides *strides, const char *name);

/* Write `const T <name> = ...;` and a store of that, in the tensor's type and layout. */
void hk_cl_emit_load(const hk_cl_walk *walk, const husk_tensor *tensor, const char *name);
void hk_cl_emit_store(const hk_cl_walk *walk, const husk_tensor *tensor, const char *name);

/* ".s3", or "" at a width of 1. */
hk_cl_word hk_cl_lane(int width, int lane);

#endif
