#include "core/ops/axes.h"

#include <inttypes.h>

hk_lanes hk_lanes_of(husk_shape shape, int64_t axis) {
    return (hk_lanes){hk_shape_product(shape, 0, (int)axis), shape.dims[axis],
                      hk_shape_product(shape, (int)axis + 1, shape.rank)};
}

husk_status hk_axis_check(int64_t axis, int rank) {
    if (axis >= 0 && axis < rank) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "axis %" PRId64 " is out of range for %d dimensions", axis, rank);
}

husk_status hk_mask_check(int64_t mask, int rank) {
    if (mask >= 0 && mask >> rank == 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "an axis is out of range for %d dimensions", rank);
}

husk_shape hk_shape_reduced(husk_shape shape, int64_t mask, bool keep) {
    husk_shape reduced = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!hk_has_axis(mask, axis))
            reduced.dims[reduced.rank++] = shape.dims[axis];
        else if (keep)
            reduced.dims[reduced.rank++] = 1;
    }
    return reduced;
}

int64_t hk_masked_count(husk_shape shape, int64_t mask) {
    return husk_shape_count(hk_shape_reduced(shape, ~mask, false));
}

husk_status hk_shape_splice(husk_shape *shape, int at, int removed, husk_shape inserted) {
    husk_shape result = {.rank = shape->rank - removed + inserted.rank};
    for (int axis = 0; axis < result.rank && axis < HUSK_MAX_RANK; axis++) {
        if (axis < at)
            result.dims[axis] = shape->dims[axis];
        else if (axis < at + inserted.rank)
            result.dims[axis] = inserted.dims[axis - at];
        else
            result.dims[axis] = shape->dims[axis - inserted.rank + removed];
    }
    HK_TRY(hk_shape_check(result));
    *shape = result;
    return HUSK_OK;
}
