/* Ops that only move elements. Views are copied out here, without the strides that other devices use. */
#include <stdlib.h>

#include "core/ops/axes.h"
#include "core/ops/join.h"
#include "core/ops/pad.h"
#include "core/ops/view.h"
#include "device/reference/cursor.h"
#include "device/reference/reference.h"
#include "husk/shape.h"

static husk_status copy_along(const hk_evaluation *e, hk_cursor source) {
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++)
        e->result[i] = e->inputs[0][hk_cursor_next(&source)];
    return HUSK_OK;
}

/* Over the result, with the steps that the input's own axes have. */
static hk_cursor input_cursor(const hk_evaluation *e) {
    husk_shape from = e->node->inputs[0]->shape;
    hk_cursor cursor = hk_cursor_over(from, from);
    cursor.shape = e->node->shape;
    return cursor;
}

static husk_status reshape(const hk_evaluation *e) {
    husk_shape flat = HUSK_SHAPE(hk_count(e->node));
    return copy_along(e, hk_cursor_over(flat, flat));
}

static husk_status broadcast(const hk_evaluation *e) {
    return copy_along(e, hk_cursor_over(e->node->shape, e->node->inputs[0]->shape));
}

static husk_status permute(const hk_evaluation *e) {
    const hk_permute_attrs *attrs = e->node->attrs;
    hk_cursor input = input_cursor(e), source = input;
    for (int axis = 0; axis < source.shape.rank; axis++) source.steps[axis] = input.steps[attrs->order[axis]];
    return copy_along(e, source);
}

static husk_status slice(const hk_evaluation *e) {
    const hk_slice_attrs *attrs = e->node->attrs;
    hk_range range = hk_slice_range(attrs, e->node->inputs[0]->shape.dims[attrs->axis]);
    hk_cursor source = input_cursor(e);
    source.offset = range.first * source.steps[attrs->axis];
    source.steps[attrs->axis] *= range.step;
    return copy_along(e, source);
}

/* The input position that position `at` of a padded axis shows, or -1 for the constant. */
static int64_t padded_source(const hk_pad_attrs *attrs, int axis, int64_t at, int64_t size) {
    int64_t spacing = attrs->between[axis] + 1;
    at -= attrs->before[axis];
    if (attrs->border == HUSK_BORDER_CONSTANT)
        return at >= 0 && at % spacing == 0 && at / spacing < size ? at / spacing : -1;
    if (attrs->border == HUSK_BORDER_EDGE || size == 1) return hk_min(hk_max(at, 0), size - 1);
    if (attrs->border == HUSK_BORDER_WRAP) return (at % size + size) % size;
    /* Reflection is a triangle wave. */
    int64_t top = size - 1;
    return top - llabs(llabs(at) % (2 * top) - top);
}

static husk_status pad(const hk_evaluation *e) {
    husk_shape from = e->node->inputs[0]->shape;
    hk_cursor cursor = input_cursor(e);
    hk_scalar constant = hk_pad_value(e->node);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++, hk_cursor_next(&cursor)) {
        int64_t offset = 0;
        for (int axis = 0; axis < from.rank && offset >= 0; axis++) {
            int64_t at = padded_source(e->node->attrs, axis, cursor.index[axis], from.dims[axis]);
            offset = at < 0 ? -1 : offset * from.dims[axis] + at;
        }
        e->result[i] = offset < 0 ? constant : e->inputs[0][offset];
    }
    return HUSK_OK;
}

static husk_status concat(const hk_evaluation *e) {
    int axis = (int)((const hk_concat_attrs *)e->node->attrs)->axis;
    hk_scalar *next = e->result;
    for (int64_t row = 0, rows = hk_lanes_of(e->node->shape, axis).outer; row < rows; row++) {
        for (int part = 0; part < e->node->input_count; part++) {
            int64_t length = hk_count(e->node->inputs[part]) / rows;
            for (int64_t i = 0; i < length; i++) *next++ = e->inputs[part][row * length + i];
        }
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_movement[] = {
    {&hk_op_concat, concat},
    {&hk_op_reshape, reshape},
    {&hk_op_broadcast, broadcast},
    {&hk_op_permute, permute},
    {&hk_op_slice, slice},
    {&hk_op_pad, pad},
    {NULL, NULL},
};
