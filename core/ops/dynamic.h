/* Ops whose shape follows from the values of small tensors, their arguments, with ONNX's meaning. Each is a
 * composite that reads its arguments when planning, so they become part of the plan's key. */
#ifndef HK_OPS_DYNAMIC_H
#define HK_OPS_DYNAMIC_H

#include "core/ops/resize.h"

#define HK_MAX_ARGUMENTS 4
#define HK_MAX_NUMBERS (2 * HUSK_MAX_RANK)

/* What is known of an argument's elements while the graph is recorded. */
typedef struct hk_numbers {
    int count;
    bool is_float;
    hk_scalar scalars[HK_MAX_NUMBERS];
    bool open[HK_MAX_NUMBERS]; /* the scalar is no value, but a symbol whose size it is, or HUSK_UNKNOWN */
} hk_numbers;

/* How a resize to given sizes treats the aspect ratio. Stored in files. */
typedef enum hk_aspect {
    HK_ASPECT_STRETCH = 0,
    HK_ASPECT_NOT_LARGER = 1,
    HK_ASPECT_NOT_SMALLER = 2
} hk_aspect;

/* One struct serves all; each op names the fields that it reads. */
typedef struct hk_dynamic_attrs {
    int64_t kind, flag, axis;
    int64_t coordinates, nearest, aspect;
    hk_resize_filter filter;
} hk_dynamic_attrs;

/* (x, shape): -1 is the rest, and 0 is x's own dimension unless `flag` is set. */
extern const hk_op hk_op_reshape_by;
/* (x, shape) */
extern const hk_op hk_op_expand_by;
/* (x, axes) */
extern const hk_op hk_op_squeeze_by, hk_op_unsqueeze_by;
/* (x, starts, stops, axes, steps) */
extern const hk_op hk_op_slice_by;
/* (x, all widths before and then all after, value, axes), with the husk_border `kind`. */
extern const hk_op hk_op_pad_by;
/* (x, axes), with the husk_reducer `kind` and `flag` to keep dimensions. The type stays, and the extreme of
 * nothing is the type's opposite limit. */
extern const hk_op hk_op_reduce_by;
/* (x, k) -> the positions along `axis` of the largest values, or with `flag` of the smallest. */
extern const hk_op hk_op_top_k_by;
/* (start, stop, step), all of them arguments. */
extern const hk_op hk_op_range_by;
/* (x, float scales or integer sizes, axes), with the husk_resize_method `kind` and the fields after `axis`.
 */
extern const hk_op hk_op_resize_by;

/* Records the ordinary ops that `op` stands for if `known`, which has an entry for each argument, decides
 * them. Otherwise records `op` itself, with as much of its shape as `known` tells. `attrs` may be NULL. */
husk_tensor *hk_dynamic(const hk_op *op, const hk_dynamic_attrs *attrs, husk_tensor *const *inputs,
                        const hk_numbers *known);

/* Nothing but the number of elements, which must be known and at most HK_MAX_NUMBERS. */
husk_status hk_numbers_unknown(const husk_tensor *argument, hk_numbers *numbers);

/* For dynamic_resize.c. The check of its attributes, whether it can be recorded now, and its ordinary ops. */
husk_status hk_resize_check(const hk_dynamic_attrs *attrs);
bool hk_resize_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                       husk_shape *shape);
husk_tensor *hk_resize_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments);

bool hk_numbers_closed(const hk_numbers *numbers);
/* Closed numbers as distinct axes in [0, rank). */
husk_status hk_numbers_axes(const hk_numbers *numbers, int rank, husk_axes *axes);

#endif
