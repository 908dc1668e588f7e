#include "core/base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/memory.h"

int64_t hk_shape_product(husk_shape shape, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++) {
        if (shape.dims[i] < 0 || __builtin_mul_overflow(product, shape.dims[i], &product))
            return HUSK_UNKNOWN;
    }
    return product;
}

int64_t husk_shape_count(husk_shape shape) {
    return shape.rank < 0 || shape.rank > HUSK_MAX_RANK ? -1 : hk_shape_product(shape, 0, shape.rank);
}

hk_shape_chars hk_shape_text(husk_shape shape) {
    hk_shape_chars text = {"["};
    size_t length = 1;
    for (int i = 0; i < shape.rank && i < HUSK_MAX_RANK; i++) {
        char size[24];
        snprintf(size, sizeof size, "%" PRId64, shape.dims[i]);
        const char *dim = shape.dims[i] >= 0 ? size : shape.dims[i] == HUSK_ANY ? "batch" : "?";
        length +=
            (size_t)snprintf(text.chars + length, sizeof text.chars - length, "%s%s", i ? ", " : "", dim);
    }
    snprintf(text.chars + length, sizeof text.chars - length, "]");
    return text;
}

husk_status hk_shape_check(husk_shape shape) {
    if (shape.rank < 0 || shape.rank > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "a shape has 0 to %d dimensions, not %d", HUSK_MAX_RANK, shape.rank);
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] > HK_MAX_ELEMENTS / count)
            return hk_fail(HUSK_ERR_SHAPE, "shape %s has more than 2^48 elements",
                           hk_shape_text(shape).chars);
        count *= hk_max(shape.dims[i], 1);
    }
    return HUSK_OK;
}

husk_status hk_check_bytes(husk_dtype dtype, husk_shape shape, const void *data, size_t bytes) {
    size_t needed = husk_bytes_of(dtype, shape);
    if (bytes != needed)
        return hk_fail(HUSK_ERR_SHAPE, "%s %s takes %zu bytes, not %zu", husk_dtype_name(dtype),
                       hk_shape_text(shape).chars, needed, bytes);
    return data || bytes == 0 ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the data is NULL");
}

bool hk_shape_equal(husk_shape a, husk_shape b) {
    if (a.rank != b.rank) return false;
    for (int i = 0; i < a.rank; i++) {
        if (a.dims[i] != b.dims[i]) return false;
    }
    return true;
}

husk_status hk_shape_broadcast(husk_shape a, husk_shape b, husk_shape *result) {
    husk_shape shape = {.rank = (int)hk_max(a.rank, b.rank)};
    for (int back = 1; back <= shape.rank; back++) {
        int64_t left = back <= a.rank ? a.dims[a.rank - back] : 1;
        int64_t right = back <= b.rank ? b.dims[b.rank - back] : 1;
        int64_t *dim = &shape.dims[shape.rank - back];
        if (left == 1 || right == 1 || left == right)
            *dim = left == 1 ? right : left;
        else if (left >= 0 && right >= 0)
            return hk_fail(HUSK_ERR_SHAPE, "shapes %s and %s do not broadcast", hk_shape_text(a).chars,
                           hk_shape_text(b).chars);
        else /* either open dimension may turn out to be 1 */
            *dim = left < 0 && right < 0 ? HUSK_UNKNOWN : hk_max(left, right);
    }
    *result = shape;
    return HUSK_OK;
}

husk_status hk_axis_normalize(int64_t axis, int rank, int *normal) {
    if (axis < -rank || axis >= rank)
        return hk_fail(HUSK_ERR_SHAPE, "axis %" PRId64 " is out of range for %d dimensions", axis, rank);
    *normal = (int)(axis < 0 ? axis + rank : axis);
    return HUSK_OK;
}

husk_status hk_axes_mask(husk_axes axes, int rank, int64_t *mask) {
    if (axes.count < 0 || axes.count > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "a list holds 0 to %d axes, not %d", HUSK_MAX_RANK, axes.count);
    *mask = axes.count == 0 ? ((int64_t)1 << rank) - 1 : 0;
    for (int i = 0; i < axes.count; i++) {
        int axis;
        HK_TRY(hk_axis_normalize(axes.axes[i], rank, &axis));
        if (*mask >> axis & 1) return hk_fail(HUSK_ERR_SHAPE, "axis %d is listed twice", axis);
        *mask |= (int64_t)1 << axis;
    }
    return HUSK_OK;
}

hk_order hk_order_row_major(void) {
    return (hk_order){{0, 1, 2, 3, 4, 5, 6, 7}};
}

hk_order hk_order_channels_last(int rank) {
    hk_order order = hk_order_row_major();
    for (int i = 1; i < rank; i++) order.axes[i] = i + 1 < rank ? i + 1 : 1;
    return order;
}

hk_layout hk_layout_dense(husk_shape shape, hk_order order) {
    hk_layout layout = {0};
    int64_t stride = 1;
    for (int i = shape.rank - 1; i >= 0; i--) {
        layout.strides[order.axes[i]] = stride;
        stride *= hk_max(shape.dims[order.axes[i]], 1);
    }
    return layout;
}

bool hk_layout_is_dense(const hk_layout *layout, husk_shape shape, hk_order order) {
    hk_layout dense = hk_layout_dense(shape, order);
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] > 1 && layout->strides[i] != dense.strides[i]) return false;
    }
    return true;
}

static int64_t outerness(const hk_layout *layout, husk_shape shape, int axis) {
    return shape.dims[axis] == 1 ? INT64_MAX : llabs(layout->strides[axis]);
}

hk_order hk_layout_order(const hk_layout *layout, husk_shape shape) {
    hk_order order = hk_order_row_major();
    for (int axis = 1; axis < shape.rank; axis++) {
        int at = axis;
        for (; at > 0 && outerness(layout, shape, order.axes[at - 1]) < outerness(layout, shape, axis); at--)
            order.axes[at] = order.axes[at - 1];
        order.axes[at] = axis;
    }
    return order;
}

bool hk_layout_reshape(const hk_layout *from, husk_shape from_shape, husk_shape to_shape, hk_layout *to) {
    *to = hk_layout_dense(to_shape, hk_order_row_major());
    to->offset = from->offset;
    if (husk_shape_count(to_shape) == 0) return true;

    /* From the innermost dimension out, carve each new one from a run of evenly spaced elements. */
    int source = from_shape.rank - 1;
    int64_t run = 1, stride = 1;
    for (int i = to_shape.rank - 1; i >= 0; i--) {
        while (run % to_shape.dims[i] != 0) {
            int64_t size = from_shape.dims[source], next_stride = from->strides[source];
            source--;
            if (size == 1) continue;
            if (run == 1) stride = next_stride;
            if (next_stride != stride * run) return false;
            run *= size;
        }
        to->strides[i] = stride;
        stride *= to_shape.dims[i];
        run /= to_shape.dims[i];
    }
    return true;
}
