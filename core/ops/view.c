/* The descriptors of views, and of the composites that become reshapes. */
#include "core/ops/view.h"

#include <inttypes.h>

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/pad.h"
#include "core/ops/reduce.h"
#include "husk/shape.h"

/* --- Reshape ------------------------------------------------------------------------------------------ */

/* A number of elements: a size times some open dimensions. */
typedef struct term {
    int64_t size;
    int open_count;
    int64_t open[HUSK_MAX_RANK];
} term;

static term term_of(husk_shape shape, int skipped_axis) {
    term result = {.size = 1};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] >= 0)
            result.size *= shape.dims[axis];
        else if (axis != skipped_axis)
            result.open[result.open_count++] = shape.dims[axis];
    }
    return result;
}

static void cancel_symbols(term *a, term *b) {
    for (int i = a->open_count - 1; i >= 0; i--) {
        for (int j = 0; j < b->open_count; j++) {
            if (a->open[i] != b->open[j] || a->open[i] == HUSK_UNKNOWN) continue;
            a->open[i] = a->open[--a->open_count];
            b->open[j] = b->open[--b->open_count];
            break;
        }
    }
}

static husk_status infer_reshape(husk_tensor *node) {
    HK_TRY(hk_shape_check(node->shape));
    node->dtype = node->inputs[0]->dtype;
    int rest = -1;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] != HUSK_UNKNOWN) continue;
        if (rest >= 0) return hk_fail(HUSK_ERR_SHAPE, "only one dimension can stand for the rest");
        rest = axis;
    }

    term from = term_of(node->inputs[0]->shape, -1), to = term_of(node->shape, rest);
    cancel_symbols(&from, &to);
    if (rest >= 0 && from.open_count == 1 && to.open_count == 0 && from.size == to.size && to.size > 0)
        node->shape.dims[rest] = from.open[0];
    if (from.open_count > 0 || to.open_count > 0) return HUSK_OK;

    if (rest < 0 ? from.size != to.size : to.size == 0 || from.size % to.size != 0)
        return hk_fail(HUSK_ERR_SHAPE, "the elements do not fill shape %s", hk_shape_text(node->shape).chars);
    if (rest >= 0) node->shape.dims[rest] = from.size / to.size;
    return HUSK_OK;
}

static husk_tensor *lower_reshape(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    if (hk_shape_equal(x->shape, node->shape)) return x;
    return x->op == &hk_op_reshape ? husk_reshape(x->inputs[0], node->shape) : node;
}

static husk_tensor *reshape_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return husk_reshape(dy, node->inputs[index]->shape);
}

static bool reshape_view(const husk_tensor *node, const hk_layout *input, hk_layout *result) {
    return hk_layout_reshape(input, node->inputs[0]->shape, node->shape, result);
}

const hk_op hk_op_reshape = {.name = "reshape",
                             .op_class = HK_VIEW,
                             .input_count = 1,
                             .given_type = true,
                             .infer = infer_reshape,
                             .lower = lower_reshape,
                             .gradient = reshape_gradient,
                             .view = reshape_view};

/* --- Broadcast ---------------------------------------------------------------------------------------- */

static husk_status infer_broadcast(husk_tensor *node) {
    HK_TRY(hk_shape_check(node->shape));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] == HUSK_UNKNOWN)
            return hk_fail(HUSK_ERR_SHAPE, "dimension %d of the new shape is unknown; 1 keeps a size", axis);
    }
    node->dtype = node->inputs[0]->dtype;
    HK_TRY(hk_shape_broadcast(node->inputs[0]->shape, node->shape, &node->shape));
    return hk_shape_check(node->shape);
}

static husk_tensor *lower_broadcast(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    if (hk_shape_equal(x->shape, node->shape)) return x;
    return x->op == &hk_op_broadcast ? husk_expand(x->inputs[0], node->shape) : node;
}

static husk_tensor *broadcast_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return hk_sum_to(dy, node->inputs[index]);
}

static bool broadcast_view(const husk_tensor *node, const hk_layout *input, hk_layout *result) {
    husk_shape from = node->inputs[0]->shape;
    int added = node->shape.rank - from.rank;
    *result = (hk_layout){.offset = input->offset};
    for (int axis = 0; axis < from.rank; axis++)
        result->strides[added + axis] = from.dims[axis] == 1 ? 0 : input->strides[axis];
    return true;
}

const hk_op hk_op_broadcast = {.name = "broadcast",
                               .op_class = HK_VIEW,
                               .input_count = 1,
                               .given_type = true,
                               .infer = infer_broadcast,
                               .lower = lower_broadcast,
                               .gradient = broadcast_gradient,
                               .view = broadcast_view};

/* --- Permute ------------------------------------------------------------------------------------------ */

static const int64_t *order_of(const husk_tensor *permute) {
    return ((const hk_permute_attrs *)permute->attrs)->order;
}

static husk_status infer_permute(husk_tensor *node) {
    int64_t seen = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t source = order_of(node)[axis];
        HK_TRY(hk_axis_check(source, node->shape.rank));
        if (hk_has_axis(seen, (int)source))
            return hk_fail(HUSK_ERR_SHAPE, "axis %" PRId64 " is listed twice", source);
        seen |= (int64_t)1 << source;
        node->shape.dims[axis] = node->inputs[0]->shape.dims[source];
    }
    return HUSK_OK;
}

static bool keeps_leading_axes(const husk_tensor *permute, int count) {
    for (int axis = 0; axis < count; axis++) {
        if (order_of(permute)[axis] != axis) return false;
    }
    return true;
}

bool hk_is_transposed(const husk_tensor *x) {
    int rank = x->shape.rank;
    return x->op == &hk_op_permute && rank >= 2 && keeps_leading_axes(x, rank - 2) &&
           order_of(x)[rank - 1] == rank - 2;
}

static husk_tensor *lower_permute(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    if (keeps_leading_axes(node, node->shape.rank)) return x;
    if (x->op != &hk_op_permute) return node;

    hk_permute_attrs both = {{0}};
    for (int axis = 0; axis < node->shape.rank; axis++) both.order[axis] = order_of(x)[order_of(node)[axis]];
    return hk_node(&hk_op_permute, &both, x->inputs[0]);
}

static husk_tensor *permute_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    hk_permute_attrs inverse = {{0}};
    for (int axis = 0; axis < node->shape.rank; axis++) inverse.order[order_of(node)[axis]] = axis;
    return hk_node(&hk_op_permute, &inverse, dy);
}

static bool permute_view(const husk_tensor *node, const hk_layout *input, hk_layout *result) {
    *result = (hk_layout){.offset = input->offset};
    for (int axis = 0; axis < node->shape.rank; axis++)
        result->strides[axis] = input->strides[order_of(node)[axis]];
    return true;
}

const hk_op hk_op_permute = {.name = "permute",
                             .op_class = HK_VIEW,
                             .input_count = 1,
                             .attr_bytes = sizeof(hk_permute_attrs),
                             .infer = infer_permute,
                             .lower = lower_permute,
                             .gradient = permute_gradient,
                             .view = permute_view};

/* --- Slice -------------------------------------------------------------------------------------------- */

static int64_t clamped_position(int64_t position, int64_t size, bool backwards) {
    int64_t lowest = backwards ? -1 : 0;
    return hk_min(hk_max(position < 0 ? position + size : position, lowest), size + lowest);
}

hk_range hk_slice_range(const hk_slice_attrs *slice, int64_t size) {
    bool backwards = slice->step < 0;
    int64_t first = clamped_position(slice->start, size, backwards);
    int64_t end = clamped_position(slice->stop, size, backwards);
    if (backwards ? end >= first : end <= first) return (hk_range){0, 1, 0};
    int64_t count = (end - first + (backwards ? 1 : -1)) / slice->step + 1;
    return (hk_range){first, count > 1 ? slice->step : 1, count};
}

static hk_range range_of(const husk_tensor *node) {
    const hk_slice_attrs *slice = node->attrs;
    return hk_slice_range(slice, node->inputs[0]->shape.dims[slice->axis]);
}

static husk_status infer_slice(husk_tensor *node) {
    const hk_slice_attrs *slice = node->attrs;
    HK_TRY(hk_axis_check(slice->axis, node->shape.rank));
    if (slice->step == 0) return hk_fail(HUSK_ERR_ARGUMENT, "the step is 0");

    int64_t *dim = &node->shape.dims[slice->axis];
    if (*dim >= 0)
        *dim = range_of(node).count;
    else if (hk_slice_range(slice, HK_MAX_ELEMENTS).count != HK_MAX_ELEMENTS)
        *dim = HUSK_UNKNOWN;
    return HUSK_OK;
}

static husk_tensor *lower_slice(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    return hk_shapes_always_equal(x, node) && range_of(node).step == 1 ? x : node;
}

/* Puts each value back where it came from, with zeros around and between them. */
static husk_tensor *slice_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *x = node->inputs[index];
    int axis = (int)((const hk_slice_attrs *)node->attrs)->axis;
    hk_range range = range_of(node);
    if (range.count == 0) return hk_full_like(x, 0);

    int64_t last = range.first + (range.count - 1) * range.step;
    hk_pad_attrs pad = {0};
    pad.before[axis] = hk_min(range.first, last);
    pad.after[axis] = x->shape.dims[axis] - 1 - hk_max(range.first, last);
    pad.between[axis] = hk_max(range.step, -range.step) - 1;
    husk_tensor *rising = range.step < 0 ? husk_flip(dy, HUSK_AXES(axis)) : dy;
    return hk_node(&hk_op_pad, &pad, rising);
}

static bool slice_view(const husk_tensor *node, const hk_layout *input, hk_layout *result) {
    int64_t axis = ((const hk_slice_attrs *)node->attrs)->axis;
    hk_range range = range_of(node);
    *result = *input;
    result->offset += range.first * input->strides[axis];
    result->strides[axis] *= range.step;
    return true;
}

const hk_op hk_op_slice = {.name = "slice",
                           .op_class = HK_VIEW,
                           .input_count = 1,
                           .attr_bytes = sizeof(hk_slice_attrs),
                           .infer = infer_slice,
                           .lower = lower_slice,
                           .gradient = slice_gradient,
                           .view = slice_view};

/* --- Composites --------------------------------------------------------------------------------------- */

static int64_t axes_of(const husk_tensor *node) {
    return ((const hk_axes_attrs *)node->attrs)->axes;
}

static husk_status infer_flatten(husk_tensor *node) {
    const hk_flatten_attrs *attrs = node->attrs;
    HK_TRY(hk_axis_check(attrs->first, node->shape.rank));
    HK_TRY(hk_axis_check(attrs->last, node->shape.rank));
    if (attrs->last < attrs->first) return hk_fail(HUSK_ERR_SHAPE, "the last axis comes before the first");

    int first = (int)attrs->first, count = (int)(attrs->last - attrs->first) + 1;
    term merged = term_of(husk_shape_of(count, node->shape.dims + first), -1);
    int64_t dim = merged.size;
    if (merged.open_count > 0)
        dim = merged.open_count == 1 && merged.size == 1 ? merged.open[0] : HUSK_UNKNOWN;
    return hk_shape_splice(&node->shape, first, count, HUSK_SHAPE(dim));
}

static husk_status infer_squeeze(husk_tensor *node) {
    HK_TRY(hk_mask_check(axes_of(node), node->shape.rank));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (hk_has_axis(axes_of(node), axis) && !hk_dims_agree(node->shape.dims[axis], 1))
            return hk_fail(HUSK_ERR_SHAPE, "the size of axis %d is not 1", axis);
    }
    node->shape = hk_shape_reduced(node->shape, axes_of(node), false);
    return HUSK_OK;
}

static husk_status infer_unsqueeze(husk_tensor *node) {
    for (int axis = 0; axis <= node->shape.rank; axis++) {
        if (hk_has_axis(axes_of(node), axis)) HK_TRY(hk_shape_splice(&node->shape, axis, 0, HUSK_SHAPE(1)));
    }
    return hk_mask_check(axes_of(node), node->shape.rank);
}

static husk_tensor *lower_to_reshape(husk_tensor *node) {
    return husk_reshape(node->inputs[0], node->shape);
}

static husk_status infer_size(husk_tensor *node) {
    HK_TRY(hk_mask_check(axes_of(node), node->shape.rank));
    node->dtype = HUSK_I64;
    node->shape = HUSK_SCALAR;
    return HUSK_OK;
}

static husk_tensor *lower_size(husk_tensor *node) {
    hk_scalar size = {.i = hk_masked_count(node->inputs[0]->shape, axes_of(node))};
    return hk_fill(node->graph, HUSK_I64, HUSK_SCALAR, size);
}

#define COMPOSITE(name_, attrs, infer_, lower_)                                                              \
    .name = (name_), .op_class = HK_COMPOSITE, .input_count = 1, .attr_bytes = sizeof(attrs),                \
    .infer = (infer_), .lower = (lower_)

const hk_op hk_op_flatten = {COMPOSITE("flatten", hk_flatten_attrs, infer_flatten, lower_to_reshape)};
const hk_op hk_op_squeeze = {COMPOSITE("squeeze", hk_axes_attrs, infer_squeeze, lower_to_reshape)};
const hk_op hk_op_unsqueeze = {COMPOSITE("unsqueeze", hk_axes_attrs, infer_unsqueeze, lower_to_reshape)};
const hk_op hk_op_size = {COMPOSITE("size", hk_axes_attrs, infer_size, lower_size)};

hk_op_list hk_view_ops = {&hk_op_reshape, &hk_op_broadcast, &hk_op_permute, &hk_op_slice, &hk_op_flatten,
                          &hk_op_squeeze, &hk_op_unsqueeze, &hk_op_size,    NULL};
