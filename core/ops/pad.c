#include "core/ops/pad.h"

#include <inttypes.h>

#include "core/ops/gather.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/shape.h"

static bool pads_axis(const hk_pad_attrs *pad, int axis) {
    return pad->before[axis] != 0 || pad->after[axis] != 0 || pad->between[axis] != 0;
}

static bool is_amount(int64_t amount) {
    return amount >= 0 && amount <= HK_MAX_ELEMENTS;
}

static husk_status infer_padded_axis(const hk_pad_attrs *pad, int axis, int64_t *dim) {
    if (!is_amount(pad->before[axis]) || !is_amount(pad->after[axis]) || !is_amount(pad->between[axis]) ||
        pad->between[axis] > HK_MAX_ELEMENTS / hk_max(*dim, 1))
        return hk_fail(HUSK_ERR_SHAPE, "the padding of axis %d is out of range", axis);
    if (pad->border != HUSK_BORDER_CONSTANT && (*dim == 0 || pad->between[axis] != 0))
        return hk_fail(HUSK_ERR_SHAPE, "only a constant can pad axis %d", axis);
    if (*dim < 0)
        *dim = HUSK_UNKNOWN;
    else
        *dim += pad->before[axis] + pad->after[axis] + hk_max(*dim - 1, 0) * pad->between[axis];
    return HUSK_OK;
}

static husk_status infer_pad(husk_tensor *node) {
    const hk_pad_attrs *pad = node->attrs;
    if (pad->border < HUSK_BORDER_CONSTANT || pad->border > HUSK_BORDER_WRAP)
        return hk_fail(HUSK_ERR_ARGUMENT, "%" PRId64 " is not a kind of border", pad->border);
    for (int axis = 0; axis < HUSK_MAX_RANK; axis++) {
        if (!pads_axis(pad, axis)) continue;
        if (axis >= node->shape.rank) return hk_fail(HUSK_ERR_SHAPE, "there is no axis %d to pad", axis);
        HK_TRY(infer_padded_axis(pad, axis, &node->shape.dims[axis]));
    }
    return hk_shape_check(node->shape);
}

hk_scalar hk_pad_value(const husk_tensor *node) {
    hk_scalar value = hk_scalar_from_double(((const hk_pad_attrs *)node->attrs)->value, node->dtype);
    hk_scalars_round(&value, node->dtype, 1);
    return value;
}

static husk_tensor *lower_pad(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    if (hk_shape_equal(x->shape, node->shape)) return x;
    return hk_count(x) == 0 ? hk_fill(node->graph, node->dtype, node->shape, hk_pad_value(node)) : node;
}

/* Padding the positions along an axis in the same way tells where each element came from. */
static husk_tensor *fold_border(husk_tensor *dy, const hk_pad_attrs *pad, int axis, int64_t size) {
    hk_pad_attrs line = {.before = {pad->before[axis]}, .after = {pad->after[axis]}, .border = pad->border};
    husk_tensor *positions = hk_iota(dy->graph, HUSK_I64, HUSK_SHAPE(size), 0);
    husk_tensor *sources = hk_node(&hk_op_pad, &line, positions);
    return hk_scatter_add(dy, sources, axis, size);
}

static husk_tensor *pad_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    const hk_pad_attrs *pad = node->attrs;
    for (int axis = 0; dy && axis < node->shape.rank; axis++) {
        if (!pads_axis(pad, axis)) continue;
        int64_t end = node->shape.dims[axis] - pad->after[axis];
        if (pad->border == HUSK_BORDER_CONSTANT)
            dy = husk_slice(dy, axis, pad->before[axis], end, pad->between[axis] + 1);
        else
            dy = fold_border(dy, pad, axis, node->inputs[index]->shape.dims[axis]);
    }
    return dy;
}

const hk_op hk_op_pad = {.name = "pad",
                         .op_class = HK_KERNEL,
                         .input_count = 1,
                         .attr_bytes = sizeof(hk_pad_attrs),
                         .infer = infer_pad,
                         .lower = lower_pad,
                         .gradient = pad_gradient};

hk_op_list hk_pad_ops = {&hk_op_pad, NULL};

/* Removes what the negative amounts of one axis ask for. */
static husk_tensor *crop(husk_tensor *x, int axis, int64_t before, int64_t after) {
    int64_t size = axis < x->shape.rank ? x->shape.dims[axis] : 0;
    before = hk_min(before, 0);
    after = hk_min(after, 0);
    if (before < -HK_MAX_ELEMENTS || after < -HK_MAX_ELEMENTS || (size >= 0 && size + before + after < 0)) {
        hk_set_error(HUSK_ERR_SHAPE, "axis %d has fewer elements than are to be removed", axis);
        return hk_refused(x, "pad");
    }
    return husk_slice(x, axis, -before, after < 0 ? after : HUSK_END, 1);
}

husk_tensor *husk_pad_sized(husk_tensor *x, const husk_pad_opts *opts, size_t size) {
    if (!x) return hk_no_tensor();
    husk_pad_opts own;
    if (hk_read_opts(&own, sizeof own, opts, size)) return hk_refused(x, "pad");

    hk_pad_attrs pad = {.border = own.border, .value = own.value};
    for (int axis = 0; x && axis < HUSK_MAX_RANK; axis++) {
        pad.before[axis] = hk_max(own.before[axis], 0);
        pad.after[axis] = hk_max(own.after[axis], 0);
        if (own.before[axis] < 0 || own.after[axis] < 0) x = crop(x, axis, own.before[axis], own.after[axis]);
    }
    return hk_node(&hk_op_pad, &pad, x);
}
