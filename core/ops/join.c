#include "core/ops/join.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/math.h"
#include "husk/shape.h"

/* --- Concatenation ------------------------------------------------------------------------------------ */

static int concat_axis(const husk_tensor *node) {
    return (int)((const hk_concat_attrs *)node->attrs)->axis;
}

static husk_status infer_concat(husk_tensor *node) {
    if (node->input_count < 1) return hk_fail(HUSK_ERR_ARGUMENT, "there is nothing to join");
    HK_TRY(hk_axis_check(((const hk_concat_attrs *)node->attrs)->axis, node->shape.rank));
    for (int i = 1; i < node->input_count; i++) {
        const husk_tensor *part = node->inputs[i];
        if (part->dtype != node->dtype || part->shape.rank != node->shape.rank)
            return hk_fail(HUSK_ERR_SHAPE, "part %d differs from the first in its type or rank", i);
        for (int axis = 0; axis < node->shape.rank; axis++) {
            int64_t *dim = &node->shape.dims[axis], other = part->shape.dims[axis];
            if (axis == concat_axis(node))
                *dim = *dim < 0 || other < 0 ? HUSK_UNKNOWN : *dim + other;
            else if (hk_dims_agree(*dim, other))
                *dim = hk_dims_merge(*dim, other);
            else
                return hk_fail(HUSK_ERR_SHAPE, "part %d differs from the others in dimension %d", i, axis);
        }
        HK_TRY(hk_shape_check(node->shape));
    }
    return HUSK_OK;
}

static husk_tensor *concat_node(int count, husk_tensor *const *parts, int axis) {
    return hk_node_new(&(hk_node_spec){
        .op = &hk_op_concat, .input_count = count, .inputs = parts, .attrs = &(hk_concat_attrs){axis}});
}

static husk_tensor *lower_concat(husk_tensor *node) {
    if (hk_count(node) == 0) return hk_full_like(node, 0);
    husk_tensor **parts = hk_alloc((size_t)node->input_count, sizeof *parts);
    if (!parts) return hk_graph_failed(node->graph);
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (hk_count(node->inputs[i]) > 0) parts[count++] = node->inputs[i];
    }
    husk_tensor *result = count == 1                   ? parts[0]
                          : count == node->input_count ? node
                                                       : concat_node(count, parts, concat_axis(node));
    free(parts);
    return result;
}

static husk_tensor *concat_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    int axis = concat_axis(node);
    int64_t start = 0;
    for (int i = 0; i < index; i++) start += node->inputs[i]->shape.dims[axis];
    return husk_slice(dy, axis, start, start + node->inputs[index]->shape.dims[axis], 1);
}

const hk_op hk_op_concat = {.name = "concat",
                            .op_class = HK_KERNEL,
                            .input_count = HK_ANY_INPUTS,
                            .attr_bytes = sizeof(hk_concat_attrs),
                            .infer = infer_concat,
                            .lower = lower_concat,
                            .gradient = concat_gradient};

static husk_tensor *join(int count, husk_tensor *const *tensors, int axis, bool stacks) {
    const char *what = stacks ? "stack" : "concat";
    if (count < 1 || !tensors) {
        hk_set_error(HUSK_ERR_ARGUMENT, "%s: there is nothing to join", what);
        return NULL;
    }
    husk_dtype dtype = husk_tensor_dtype(tensors[0]);
    for (int i = 0; i < count; i++) {
        if (!tensors[i]) return hk_no_tensor();
        dtype = hk_promote_types(dtype, tensors[i]->dtype);
    }
    if (hk_axis_normalize(axis, tensors[0]->shape.rank + stacks, &axis)) return hk_refused(tensors[0], what);

    husk_tensor **parts = hk_alloc((size_t)count, sizeof *parts);
    if (!parts) return hk_graph_failed(tensors[0]->graph);
    for (int i = 0; i < count; i++)
        parts[i] = husk_cast(stacks ? husk_unsqueeze(tensors[i], HUSK_AXES(axis)) : tensors[i], dtype);
    husk_tensor *result = concat_node(count, parts, axis);
    free(parts);
    return result;
}

husk_tensor *husk_concat(int count, husk_tensor *const *tensors, int axis) {
    return join(count, tensors, axis, false);
}

husk_tensor *husk_stack(int count, husk_tensor *const *tensors, int axis) {
    return join(count, tensors, axis, true);
}

/* --- Splitting ---------------------------------------------------------------------------------------- */

static husk_status locate_part(hk_part_attrs *part, int64_t size) {
    if (part->count > 0) {
        int64_t each = hk_ceil_div(size, part->count);
        part->start = hk_min(part->index * each, size);
        part->stop = hk_min(part->start + each, size);
    } else if (part->total != size) {
        return hk_fail(HUSK_ERR_SHAPE, "the sizes add up to %" PRId64 ", not %" PRId64, part->total, size);
    }
    return HUSK_OK;
}

static husk_status infer_part(husk_tensor *node) {
    hk_part_attrs part = *(const hk_part_attrs *)node->attrs;
    HK_TRY(hk_axis_check(part.axis, node->shape.rank));
    bool valid = part.count > 0 ? part.index >= 0 && part.index < part.count && part.count <= INT32_MAX
                                : part.start >= 0 && part.start <= part.stop && part.stop <= part.total;
    if (!valid) return hk_fail(HUSK_ERR_ARGUMENT, "the part lies outside the split");

    int64_t *dim = &node->shape.dims[part.axis];
    if (*dim >= 0) HK_TRY(locate_part(&part, *dim));
    *dim = *dim < 0 && part.count > 0 ? HUSK_UNKNOWN : part.stop - part.start;
    return HUSK_OK;
}

static husk_tensor *part_of(husk_tensor *x, hk_part_attrs part) {
    int64_t size = x->shape.dims[part.axis];
    if (size < 0) return hk_node(&hk_op_part, &part, x);
    if (locate_part(&part, size)) return hk_refused(x, "split");
    return husk_slice(x, (int)part.axis, part.start, part.stop, 1);
}

static husk_tensor *lower_part(husk_tensor *node) {
    return part_of(node->inputs[0], *(const hk_part_attrs *)node->attrs);
}

const hk_op hk_op_part = {.name = "part",
                          .op_class = HK_COMPOSITE,
                          .input_count = 1,
                          .attr_bytes = sizeof(hk_part_attrs),
                          .infer = infer_part,
                          .lower = lower_part};

static husk_status describe_split(const husk_tensor *x, int axis, int count, const int64_t *sizes,
                                  hk_part_attrs *part) {
    HK_TRY(hk_axis_normalize(axis, x->shape.rank, &axis));
    *part = (hk_part_attrs){.axis = axis, .count = sizes ? 0 : count};
    for (int i = 0; sizes && i < count; i++) {
        if (sizes[i] < 0 || sizes[i] > HK_MAX_ELEMENTS - part->total)
            return hk_fail(HUSK_ERR_SHAPE, "part %d cannot have the size %" PRId64, i, sizes[i]);
        part->total += sizes[i];
    }
    return HUSK_OK;
}

husk_status husk_split(husk_tensor *x, int axis, int count, const int64_t *sizes, husk_tensor **parts) {
    for (int i = 0; parts && i < count; i++) parts[i] = NULL;
    if (!x) return hk_null_handle("tensor");
    hk_part_attrs part = {0};
    husk_status status = count < 1 || !parts ? hk_fail(HUSK_ERR_ARGUMENT, "there are no parts to fill")
                                             : describe_split(x, axis, count, sizes, &part);
    if (status != HUSK_OK) {
        hk_refused(x, "split");
        return status;
    }
    for (int i = 0; i < count; i++) {
        part.index = i;
        part.start = part.stop;
        part.stop += sizes ? sizes[i] : 0;
        parts[i] = part_of(x, part);
        if (parts[i]) continue;
        while (i > 0) parts[--i] = NULL;
        return hk_failure();
    }
    return HUSK_OK;
}

/* --- Repeating ---------------------------------------------------------------------------------------- */

static husk_status infer_repeat(husk_tensor *node) {
    const int64_t *times = ((const hk_repeat_attrs *)node->attrs)->times;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t *dim = &node->shape.dims[axis];
        if (times[axis] < 0 || times[axis] > HK_MAX_ELEMENTS / hk_max(*dim, 1))
            return hk_fail(HUSK_ERR_SHAPE, "axis %d cannot be repeated %" PRId64 " times", axis, times[axis]);
        if (times[axis] != 1) *dim = *dim >= 0 ? *dim * times[axis] : HUSK_UNKNOWN;
    }
    return HUSK_OK;
}

/* From the last axis to the first, the copies are a broadcast axis just outside the one that they extend. */
static husk_tensor *lower_repeat(husk_tensor *node) {
    if (hk_count(node) == 0) return hk_full_like(node, 0);
    const int64_t *times = ((const hk_repeat_attrs *)node->attrs)->times;
    husk_tensor *x = node->inputs[0];
    husk_shape shape = x->shape;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (times[axis] == 1) continue;
        x = husk_reshape(x, HUSK_SHAPE(hk_shape_product(shape, 0, axis), 1, HUSK_UNKNOWN));
        x = husk_expand(x, HUSK_SHAPE(1, times[axis], 1));
    }
    return husk_reshape(x, node->shape);
}

const hk_op hk_op_repeat = {.name = "repeat",
                            .op_class = HK_COMPOSITE,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_repeat_attrs),
                            .infer = infer_repeat,
                            .lower = lower_repeat};

husk_tensor *husk_repeat(husk_tensor *x, husk_shape times) {
    if (!x) return hk_no_tensor();
    if (hk_shape_check(times)) return hk_refused(x, "repeat");
    int rank = (int)hk_max(x->shape.rank, times.rank);
    hk_repeat_attrs attrs = {{0}};
    husk_axes added = {.count = rank - x->shape.rank};
    for (int axis = 0; axis < rank; axis++) {
        attrs.times[axis] = axis < rank - times.rank ? 1 : times.dims[axis - (rank - times.rank)];
        added.axes[axis] = axis;
    }
    husk_tensor *widened = husk_unsqueeze(x, added);
    return hk_node(&hk_op_repeat, &attrs, widened);
}

hk_op_list hk_join_ops = {&hk_op_concat, &hk_op_part, &hk_op_repeat, NULL};
