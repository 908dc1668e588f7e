/* Arithmetic on shapes, which may hold symbols, and on the strides of concrete ones. */
#ifndef HK_SHAPE_H
#define HK_SHAPE_H

#include "core/base/error.h"
#include "husk/tensor.h"

/* No tensor has more elements, with empty dimensions counted as 1, so no size in bytes overflows. */
#define HK_MAX_ELEMENTS ((int64_t)1 << 48)

/* "[batch, 3, ?]", for messages: hk_shape_text(shape).chars lives to the end of the full expression. */
typedef struct hk_shape_chars {
    char chars[192];
} hk_shape_chars;
hk_shape_chars hk_shape_text(husk_shape shape);

/* Checks the rank and the number of elements. */
husk_status hk_shape_check(husk_shape shape);
bool hk_shape_equal(husk_shape a, husk_shape b);

/* The product of dimensions [first, end), or HUSK_UNKNOWN if one of them is not a size. */
int64_t hk_shape_product(husk_shape shape, int first, int end);

/* Checks that a caller's memory is exactly a tensor of this type and concrete shape. */
husk_status hk_check_bytes(husk_dtype dtype, husk_shape shape, const void *data, size_t bytes);

/* Whether two dimensions can turn out equal, and the better known of two that must. */
static inline bool hk_dims_agree(int64_t a, int64_t b) {
    return a < 0 || b < 0 || a == b;
}

static inline int64_t hk_dims_merge(int64_t a, int64_t b) {
    return b >= 0 || a == HUSK_UNKNOWN ? b : a;
}

/* The coordinates of the element with a row-major index. */
static inline husk_shape hk_shape_place(husk_shape shape, int64_t index) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        int64_t size = shape.dims[axis];
        shape.dims[axis] = index % size;
        index /= size;
    }
    return shape;
}

/* NumPy's broadcasting. */
husk_status hk_shape_broadcast(husk_shape a, husk_shape b, husk_shape *result);

/* Turns an axis in [-rank, rank) into [0, rank), and a list (empty: all) into a bit for each axis. */
husk_status hk_axis_normalize(int64_t axis, int rank, int *normal);
husk_status hk_axes_mask(husk_axes axes, int rank, int64_t *mask);

/* Dimensions from the outermost in memory to the innermost. */
typedef struct hk_order {
    int axes[HUSK_MAX_RANK];
} hk_order;

hk_order hk_order_row_major(void);
/* Dimension 1 innermost: NHWC for a rank of 4. */
hk_order hk_order_channels_last(int rank);

/* Where an element lies: offset + the sum of index * stride, in elements. */
typedef struct hk_layout {
    int64_t offset;
    int64_t strides[HUSK_MAX_RANK];
} hk_layout;

hk_layout hk_layout_dense(husk_shape shape, hk_order order);
/* Whether the strides are those of hk_layout_dense(), apart from dimensions of 1. */
bool hk_layout_is_dense(const hk_layout *layout, husk_shape shape, hk_order order);
/* The order of falling strides. Dimensions of 1 come first. */
hk_order hk_layout_order(const hk_layout *layout, husk_shape shape);
/* The same elements under another shape; false if strides cannot express that. */
bool hk_layout_reshape(const hk_layout *from, husk_shape from_shape, husk_shape to_shape, hk_layout *to);

#endif
