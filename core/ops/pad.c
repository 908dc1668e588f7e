#include "core/ops/pad.h"

#include <inttypes.h>

#include "core/ops/elementwise.h"
#include "core/ops/gather.h"
#include "core/ops/join.h"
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

/* Each further part makes a new node with all the earlier ones, so their number needs a bound. */
#define MOST_JOINED_PARTS 32

/* The one axis along which `node` only puts zeros around its input, or -1. */
static int zero_padded_axis(const husk_tensor *node) {
    const hk_pad_attrs *pad = node->attrs;
    if (node->op != &hk_op_pad || pad->border != HUSK_BORDER_CONSTANT || pad->value != 0) return -1;
    int found = -1;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (!pads_axis(pad, axis)) continue;
        if (found >= 0 || pad->between[axis] != 0) return -1;
        found = axis;
    }
    return found;
}

static int append_parts(husk_tensor **parts, int count, husk_tensor *x, int axis) {
    bool is_joined = x->op == &hk_op_concat && ((const hk_concat_attrs *)x->attrs)->axis == axis &&
                     x->input_count <= MOST_JOINED_PARTS;
    if (!is_joined) parts[count++] = x;
    for (int i = 0; is_joined && i < x->input_count; i++) parts[count++] = x->inputs[i];
    return count;
}

husk_tensor *hk_add_padded(husk_tensor *a, husk_tensor *b) {
    int axis = zero_padded_axis(a);
    if (axis < 0 || zero_padded_axis(b) != axis) return hk_node(&hk_op_add, NULL, a, b);
    bool is_a_first =
        ((const hk_pad_attrs *)a->attrs)->before[axis] < ((const hk_pad_attrs *)b->attrs)->before[axis];
    const husk_tensor *first = is_a_first ? a : b, *second = is_a_first ? b : a;
    hk_pad_attrs around = *(const hk_pad_attrs *)first->attrs;
    const hk_pad_attrs *later = second->attrs;
    if (around.after[axis] + later->before[axis] != a->shape.dims[axis])
        return hk_node(&hk_op_add, NULL, a, b);

    husk_tensor *parts[2 * MOST_JOINED_PARTS];
    int count = append_parts(parts, append_parts(parts, 0, first->inputs[0], axis), second->inputs[0], axis);
    around.after[axis] = later->after[axis];
    husk_tensor *joined = husk_concat(count, parts, axis), *sum = hk_node(&hk_op_pad, &around, joined);
    return !sum || hk_adopt_open_dims(sum, a) == HUSK_OK ? sum : hk_graph_failed(a->graph);
}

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
