#include "layers/common.h"

#include "husk/math.h"
#include "husk/shape.h"

bool hk_accepts(const husk_tensor *x, husk_status status) {
    if (x && status != HUSK_OK) hk_graph_failed(x->graph);
    return x && status == HUSK_OK;
}

husk_tensor *hk_as_f32(husk_tensor *x) {
    return x && x->dtype != HUSK_F32 ? husk_cast(x, HUSK_F32) : x;
}

husk_tensor *hk_widen(husk_tensor *x) {
    return x && hk_is_float(x->dtype) ? hk_as_f32(x) : x;
}

husk_tensor *hk_narrow_like(husk_tensor *y, const husk_tensor *x) {
    return y && y->dtype != x->dtype ? husk_cast(y, x->dtype) : y;
}

husk_status hk_check_spatial(const husk_tensor *x, int rank, const char *what) {
    if (x->shape.rank == rank || (rank == 0 && (x->shape.rank == 3 || x->shape.rank == 4))) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "%s takes %s%s%s, not %s", what, rank != 3 ? "images [n, c, h, w]" : "",
                   rank == 0 ? " or " : "", rank != 4 ? "sequences [n, c, w]" : "",
                   hk_shape_text(x->shape).chars);
}

husk_tensor *hk_as_images(husk_tensor *x) {
    return x->shape.rank == 3 ? husk_unsqueeze(hk_widen(x), HUSK_AXES(2)) : hk_widen(x);
}

husk_tensor *hk_from_images(husk_tensor *y, const husk_tensor *x) {
    return hk_narrow_like(x->shape.rank == 3 ? husk_squeeze(y, HUSK_AXES(2)) : y, x);
}

husk_status hk_spatial_axes(const husk_tensor *x, const char *what, husk_axes *axes) {
    *axes = (husk_axes){0};
    for (int axis = 2; axis < x->shape.rank; axis++) axes->axes[axes->count++] = axis;
    if (axes->count > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "%s takes [n, c] and at least one more dimension, not %s", what,
                   hk_shape_text(x->shape).chars);
}

husk_tensor *hk_per_channel(husk_tensor *vector, husk_tensor *x, const char *what) {
    if (!vector || !x) return NULL;
    if (vector->shape.rank == 0) return vector;
    if (x->shape.rank < 2 || vector->shape.rank != 1 ||
        !hk_dims_agree(vector->shape.dims[0], x->shape.dims[1]))
        return hk_graph_fail(x->graph, HUSK_ERR_SHAPE, "a %s of %s does not fit the channels of %s", what,
                             hk_shape_text(vector->shape).chars, hk_shape_text(x->shape).chars);
    if (x->shape.rank == 2) return vector;
    husk_shape shape = {x->shape.rank - 1, {vector->shape.dims[0]}};
    for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = 1;
    return husk_reshape(vector, shape);
}
