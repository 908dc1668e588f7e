/* Tensors: their types and shapes, and moving values in and out.
 *
 * A tensor is a node of a graph, which owns it. Ops only record; reading computes. A NULL tensor always
 * means failure: an op that is given one returns NULL and leaves the first cause in place. */
#ifndef HUSK_TENSOR_H
#define HUSK_TENSOR_H

#include "base.h"

typedef struct husk_graph husk_graph;
typedef struct husk_tensor husk_tensor;

typedef enum husk_dtype {
    HUSK_F32 = 0,
    HUSK_I32 = 1,
    HUSK_I64 = 2,
    HUSK_U8 = 3,
    HUSK_I8 = 4,
    HUSK_BOOL = 5, /* one byte, 0 or 1 */
    HUSK_F16 = 6,  /* f16 and bf16 are storage: an op computes in fp32 and rounds its result */
    HUSK_BF16 = 7,

    /* ggml's blocks of 32 weights along the last dimension, which must be a multiple of 32. They are written
     * and read as those bytes, and only the ops of quantize.h take them. */
    HUSK_Q8_0 = 8, /* 34 bytes */
    HUSK_Q4_0 = 9  /* 18 bytes */
} husk_dtype;

#define HUSK_MAX_RANK 8

/* A dimension is a size, HUSK_UNKNOWN, or a symbol: HUSK_ANY or one from husk_symbol(). */
#define HUSK_UNKNOWN (-1) /* whatever fits: the data written, or the rest of a reshape */
#define HUSK_ANY (-2)     /* the batch size */

typedef struct husk_shape {
    int rank;
    int64_t dims[HUSK_MAX_RANK];
} husk_shape;

/* Axes count from 0, or back from -1. An empty list means every axis. */
typedef struct husk_axes {
    int count;
    int axes[HUSK_MAX_RANK];
} husk_axes;

/* Lists longer than HUSK_MAX_RANK keep their length, so that the op that gets them can refuse. */
static inline husk_shape husk_shape_of(int rank, const int64_t *dims) {
    husk_shape shape = {rank, {0}};
    for (int i = 0; i < rank && i < HUSK_MAX_RANK; i++) shape.dims[i] = dims[i];
    return shape;
}

static inline husk_axes husk_axes_of(int count, const int64_t *axes) {
    husk_axes list = {count, {0}};
    for (int i = 0; i < count && i < HUSK_MAX_RANK; i++) list.axes[i] = (int)axes[i];
    return list;
}

#ifdef __cplusplus
template <typename List, typename... Items>
static inline List husk_list_of(List (*make)(int, const int64_t *), Items... items) {
    const int64_t values[] = {static_cast<int64_t>(items)...};
    return make(static_cast<int>(sizeof...(items)), values);
}
#define HUSK_LIST_OF(make, ...) husk_list_of(make, __VA_ARGS__)
#else
#define HUSK_LIST_OF(make, ...)                                                                              \
    make((int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]){__VA_ARGS__})
#endif

#define HUSK_SHAPE(...) HUSK_LIST_OF(husk_shape_of, __VA_ARGS__)
#define HUSK_AXES(...) HUSK_LIST_OF(husk_axes_of, __VA_ARGS__)
#define HUSK_SCALAR husk_shape_of(0, NULL)
#define HUSK_ALL_AXES husk_axes_of(0, NULL)

/* Bytes of one element, and a name such as "f32". 0 and "?" for a value outside the enum;
 * block types have no size either. */
HUSK_API size_t husk_dtype_size(husk_dtype dtype);
HUSK_API const char *husk_dtype_name(husk_dtype dtype);

/* The number of elements, or -1 if a dimension is not a size or the product overflows. */
HUSK_API int64_t husk_shape_count(husk_shape shape);

/* The bytes of a tensor of any type, or 0 if the shape is open or does not suit the type. */
HUSK_API size_t husk_bytes_of(husk_dtype dtype, husk_shape shape);

/* What was recorded; the shape may hold symbols. For NULL: no graph, HUSK_F32, rank -1 and "". */
HUSK_API husk_graph *husk_tensor_graph(const husk_tensor *tensor);
HUSK_API husk_dtype husk_tensor_dtype(const husk_tensor *tensor);
HUSK_API husk_shape husk_tensor_shape(const husk_tensor *tensor);
HUSK_API const char *husk_tensor_name(const husk_tensor *tensor); /* its first name, or "" */

/* The shape that a read would have now, with the inputs as last written. Runs no kernel. */
HUSK_API husk_status husk_resolve_shape(husk_tensor *tensor, husk_shape *shape);

/* Sets an input or a variable from `bytes` of row-major data of its type, and is done with `data` when it
 * returns. One dimension of an input that is not a size is worked out from `bytes`. */
HUSK_API husk_status husk_write(husk_tensor *tensor, const void *data, size_t bytes);
/* The same with the shape spelled out, for an input with several open dimensions. */
HUSK_API husk_status husk_write_shaped(husk_tensor *tensor, husk_shape shape, const void *data, size_t bytes);

/* Computes the tensor, in evaluation mode, into exactly `bytes` of row-major data. The plan is cached, so
 * reading again after a write only replays it. A read never changes a variable. */
HUSK_API husk_status husk_read(husk_tensor *tensor, void *data, size_t bytes);
/* Reads `count` tensors of one graph with one plan, so that what they share is computed once. */
HUSK_API husk_status husk_read_many(int count, husk_tensor *const *tensors, void *const *data,
                                    const size_t *bytes);

/* Byte access to the row-major value of a variable, or of an input that has been written, on the device.
 * Offsets and lengths need no alignment. A fill repeats a pattern of 1 to 128 bytes from `offset` on, and
 * may end inside it. The ranges of a copy must not overlap, and both tensors must be on one device. */
HUSK_API husk_status husk_fill_bytes(husk_tensor *tensor, size_t offset, size_t bytes, const void *pattern,
                                     size_t pattern_bytes);
HUSK_API husk_status husk_copy_bytes(husk_tensor *to, size_t to_offset, husk_tensor *from, size_t from_offset,
                                     size_t bytes);

#endif
