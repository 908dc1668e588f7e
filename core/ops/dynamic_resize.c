/* ONNX's Resize, along any axes, from hk_op_resize, which takes the last two of four. */
#include "core/ops/dynamic.h"
#include "core/ops/resize.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"

#include <math.h>

/* For each axis; both are zero where it stays as it is. */
typedef struct targets {
    int64_t size[HUSK_MAX_RANK];
    double scale[HUSK_MAX_RANK];
} targets;

husk_status hk_resize_check(const hk_dynamic_attrs *attrs) {
    if ((uint64_t)attrs->kind > HUSK_RESIZE_CUBIC || (uint64_t)attrs->aspect > HK_ASPECT_NOT_SMALLER ||
        (uint64_t)attrs->coordinates > HUSK_COORDINATES_PYTORCH_HALF_PIXEL ||
        (uint64_t)attrs->nearest > HUSK_NEAREST_HALF_UP)
        return hk_fail(HUSK_ERR_ARGUMENT, "unknown way to resize");
    return HUSK_OK;
}

static bool keeps_axis(const husk_tensor *x, const hk_numbers *target, int index, int axis) {
    if (target->is_float) return !target->open[index] && target->scalars[index].f == 1;
    int64_t size = target->scalars[index].i, own = x->shape.dims[axis];
    return size == own && own != HUSK_UNKNOWN && target->open[index] == (own < 0);
}

static bool is_spatial(const husk_tensor *x, int axis) {
    return axis >= 2 && x->shape.rank <= 4;
}

bool hk_resize_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                       husk_shape *shape) {
    const hk_numbers *target = &arguments[0];
    husk_axes axes = {0};
    if (!hk_numbers_closed(&arguments[1])) {
        for (int i = 0; i < shape->rank; i++) shape->dims[i] = HUSK_UNKNOWN;
        return false;
    }
    if (hk_numbers_axes(&arguments[1], x->shape.rank, &axes) != HUSK_OK || axes.count != target->count)
        return true;

    bool by_ratio = !target->is_float && attrs->aspect != HK_ASPECT_STRETCH, decided = true;
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.axes[i];
        if (!by_ratio && keeps_axis(x, target, i, axis)) continue;
        bool is_size = !by_ratio && !target->is_float && (target->open[i] || target->scalars[i].i >= 0);
        shape->dims[axis] = is_size ? target->scalars[i].i : HUSK_UNKNOWN;
        decided &= !target->open[i] && (hk_count(x) >= 0 || (!by_ratio && is_spatial(x, axis)));
    }
    return decided;
}

/* One scale for all of the axes: the smallest or the largest that the sizes ask for. */
static void keep_ratio(const husk_tensor *x, hk_aspect aspect, const hk_numbers *sizes, husk_axes axes,
                       targets *result) {
    double scale = aspect == HK_ASPECT_NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes.count; i++) {
        double wanted = (double)sizes->scalars[i].i / (double)hk_max(x->shape.dims[axes.axes[i]], 1);
        scale = aspect == HK_ASPECT_NOT_LARGER ? fmin(scale, wanted) : fmax(scale, wanted);
    }
    for (int i = 0; i < axes.count && scale != 1; i++) {
        int axis = axes.axes[i];
        result->scale[axis] = scale;
        result->size[axis] = hk_scalar_from_double(scale * (double)x->shape.dims[axis] + 0.5, HUSK_I64).i;
    }
}

static husk_status find_targets(const husk_tensor *x, const hk_dynamic_attrs *attrs,
                                const hk_numbers *arguments, targets *result) {
    const hk_numbers *target = &arguments[0];
    husk_axes axes = {0};
    HK_TRY(hk_numbers_axes(&arguments[1], x->shape.rank, &axes));
    if (axes.count != target->count)
        return hk_fail(HUSK_ERR_SHAPE, "%d scales or sizes for %d axes", target->count, axes.count);
    for (int i = 0; i < axes.count; i++) {
        if (keeps_axis(x, target, i, axes.axes[i])) continue;
        if (target->is_float ? !(target->scalars[i].f > 0) : target->scalars[i].i <= 0)
            return hk_fail(HUSK_ERR_SHAPE, "scales and sizes must be above zero");
        if (target->is_float)
            result->scale[axes.axes[i]] = target->scalars[i].f;
        else
            result->size[axes.axes[i]] = target->scalars[i].i;
    }
    if (!target->is_float && attrs->aspect != HK_ASPECT_STRETCH) {
        *result = (targets){{0}, {0}};
        keep_ratio(x, (hk_aspect)attrs->aspect, target, axes, result);
    }
    return HUSK_OK;
}

static bool changes(const targets *t, int axis) {
    return t->size[axis] != 0 || t->scale[axis] != 0;
}

static void set_target(hk_resize_attrs *opts, int slot, const targets *t, int axis) {
    opts->size[slot] = t->size[axis];
    opts->scale[slot] = changes(t, axis) ? t->scale[axis] : 1;
}

/* Any axis of a concrete tensor, as the height of images. */
static husk_tensor *resize_axis(husk_tensor *x, hk_resize_attrs opts, const targets *t, int axis) {
    if (!x) return NULL;
    husk_shape shape = x->shape;
    set_target(&opts, 0, t, axis);
    opts.scale[1] = 1;
    husk_shape images = HUSK_SHAPE(1, hk_shape_product(shape, 0, axis), shape.dims[axis],
                                   hk_shape_product(shape, axis + 1, shape.rank));
    husk_tensor *y = hk_node(&hk_op_resize, &opts, husk_reshape(x, images));
    if (!y) return NULL;
    shape.dims[axis] = y->shape.dims[2];
    return husk_reshape(y, shape);
}

/* Images, or sequences as images of height 1. */
static husk_tensor *resize_spatial(husk_tensor *x, const hk_resize_attrs *attrs) {
    if (!x || x->shape.rank == 4) return hk_node(&hk_op_resize, attrs, x);
    hk_resize_attrs of_row = *attrs;
    of_row.size[0] = 1;
    return husk_squeeze(hk_node(&hk_op_resize, &of_row, husk_unsqueeze(x, HUSK_AXES(2))), HUSK_AXES(2));
}

husk_tensor *hk_resize_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments) {
    if (x->dtype == HUSK_I32 || x->dtype == HUSK_I64)
        return hk_graph_fail(x->graph, HUSK_ERR_UNSUPPORTED, "resizing %s", husk_dtype_name(x->dtype));
    targets t = {{0}, {0}};
    if (find_targets(x, attrs, arguments, &t) != HUSK_OK) return hk_graph_failed(x->graph);

    hk_resize_attrs opts = {.method = attrs->kind,
                            .coordinates = attrs->coordinates,
                            .nearest = attrs->nearest,
                            .filter = attrs->filter};
    if (opts.coordinates == HUSK_COORDINATES_DEFAULT) opts.coordinates = hk_default_coordinates(opts.method);
    hk_resize_attrs spatial = opts;
    bool any_spatial = false;
    husk_tensor *y = husk_cast(x, HUSK_F32);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (is_spatial(x, axis)) {
            set_target(&spatial, axis + 2 - x->shape.rank, &t, axis);
            any_spatial |= changes(&t, axis);
        } else if (changes(&t, axis)) {
            y = resize_axis(y, opts, &t, axis);
        }
    }
    if (any_spatial) y = resize_spatial(y, &spatial);
    if (hk_is_float(x->dtype)) return husk_cast(y, x->dtype);
    /* A cubic filter overshoots. */
    y = x->dtype == HUSK_I8 ? husk_clamp(y, INT8_MIN, INT8_MAX) : husk_clamp(y, 0, UINT8_MAX);
    return husk_cast(husk_round(y), x->dtype);
}
