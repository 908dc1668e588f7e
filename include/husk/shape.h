/* Ops that rearrange and select elements. They take every type. Axes count from 0, or back from -1. */
#ifndef HUSK_SHAPE_H
#define HUSK_SHAPE_H

#include "graph.h"

/* --- Views: these move no data unless a kernel needs them to ------------------------------------------- */

/* The same elements in row-major order. The shape may hold symbols, and one HUSK_UNKNOWN for the rest. */
HUSK_API husk_tensor *husk_reshape(husk_tensor *x, husk_shape shape);
/* [n, ...] to [n, the rest]. */
HUSK_API husk_tensor *husk_flatten(husk_tensor *x);
/* Merges axes `first` to `last`, both included, into one. */
HUSK_API husk_tensor *husk_flatten_axes(husk_tensor *x, int first, int last);

/* Removes axes of size 1. HUSK_ALL_AXES removes all that are known to be 1 when the op is recorded. */
HUSK_API husk_tensor *husk_squeeze(husk_tensor *x, husk_axes axes);
/* Inserts axes of size 1, numbered as in the result. An empty list inserts none. */
HUSK_API husk_tensor *husk_unsqueeze(husk_tensor *x, husk_axes axes);

/* `x` broadcast against `shape`: a 1 on either side takes the other's size. The shape may hold symbols. */
HUSK_API husk_tensor *husk_expand(husk_tensor *x, husk_shape shape);

/* Swaps two axes. */
HUSK_API husk_tensor *husk_transpose(husk_tensor *x, int axis0, int axis1);
/* Axis i of the result is axis order[i] of `x`. An empty list reverses them all. */
HUSK_API husk_tensor *husk_permute(husk_tensor *x, husk_axes order);

/* For husk_slice(): past the last element, and before the first. */
#define HUSK_END INT64_MAX
#define HUSK_BEFORE_START INT64_MIN

/* Python's [start:stop:step] along one axis: negative positions count from the end, positions outside the
 * axis are clamped, and a negative step walks backwards. */
HUSK_API husk_tensor *husk_slice(husk_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);
/* Reverses the order along the axes. */
HUSK_API husk_tensor *husk_flip(husk_tensor *x, husk_axes axes);

/* Cuts `x` into `count` parts whose sizes add up to the axis's. NULL `sizes` gives each the size of the axis
 * over `count`, rounded up, and the last ones what is left. On failure every part is NULL. */
HUSK_API husk_status husk_split(husk_tensor *x, int axis, int count, const int64_t *sizes,
                                husk_tensor **parts);

/* --- Joining and extending ----------------------------------------------------------------------------- */

/* Joins tensors, whose other dimensions match, along an axis; or equal shapes along a new one.
 * Types promote. */
HUSK_API husk_tensor *husk_concat(int count, husk_tensor *const *tensors, int axis);
HUSK_API husk_tensor *husk_stack(int count, husk_tensor *const *tensors, int axis);

/* Lays copies of `x` side by side, times.dims[i] along axis i. The shorter of the two shapes gets leading
 * ones, as in NumPy's tile. */
HUSK_API husk_tensor *husk_repeat(husk_tensor *x, husk_shape times);

/* What lies beyond the edges of a b c. */
typedef enum husk_border {
    HUSK_BORDER_CONSTANT = 0, /* v v | a b c | v v */
    HUSK_BORDER_REFLECT = 1,  /* c b | a b c | b a */
    HUSK_BORDER_EDGE = 2,     /* a a | a b c | c c */
    HUSK_BORDER_WRAP = 3      /* b c | a b c | a b */
} husk_border;

typedef struct husk_pad_opts {
    /* Elements to add on each side, by axis. A negative number removes elements, before any are added. */
    int64_t before[HUSK_MAX_RANK], after[HUSK_MAX_RANK];
    husk_border border;
    double value; /* for HUSK_BORDER_CONSTANT */
} husk_pad_opts;

/* Padding may be longer than the axis: reflection and wrapping then go on repeating. */
HUSK_API husk_tensor *husk_pad_sized(husk_tensor *x, const husk_pad_opts *opts, size_t size);
static inline husk_tensor *husk_pad(husk_tensor *x, const husk_pad_opts *opts) {
    return husk_pad_sized(x, opts, sizeof *opts);
}

/* --- Indexing. Indices are integers, and one out of range is a fault (HUSK_ERR_FAULT). ----------------- */

/* Replaces the axis by the dimensions of `indices`, as ONNX's Gather and NumPy's take do. A negative index
 * counts from the end. */
HUSK_API husk_tensor *husk_gather(husk_tensor *x, husk_tensor *indices, int axis);
/* An embedding lookup: the same along axis 0, but a negative index is a fault. */
HUSK_API husk_tensor *husk_gather_rows(husk_tensor *table, husk_tensor *indices);
/* Picks one element for each index: y[i][j] = x[i][indices[i][j]] for axis 1, as PyTorch's gather. `indices`
 * has the shape of `x` but along the axis. A negative index counts from the end. */
HUSK_API husk_tensor *husk_take_along(husk_tensor *x, husk_tensor *indices, int axis);

/* f32, with a new last axis of `classes` that is 1 at each index and otherwise 0. */
HUSK_API husk_tensor *husk_one_hot(husk_tensor *indices, int64_t classes);

/* --- Positions and sizes as tensors -------------------------------------------------------------------- */

/* The vector start, start + step, ... that ends before `stop`. */
HUSK_API husk_tensor *husk_arange(husk_graph *graph, husk_dtype dtype, double start, double stop,
                                  double step);

/* The size of an axis as an i64 scalar, also where only the data decides it. `x` is not computed. */
HUSK_API husk_tensor *husk_axis_size(husk_tensor *x, int axis);

#endif
