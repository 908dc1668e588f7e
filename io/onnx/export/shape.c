/* Writers of ops that make, rearrange and select elements. */
#include "io/onnx/export/export.h"

#include "core/ops/dynamic.h"
#include "core/ops/gather.h"
#include "core/ops/join.h"
#include "core/ops/pad.h"
#include "core/ops/scatter.h"
#include "core/ops/suppress.h"
#include "core/ops/view.h"
#include "husk/shape.h"

static const char *write_fill(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)in;
    const hk_scalar *value = &((const hk_fill_attrs *)node->attrs)->value;
    if (hk_count(node) == 1) return hk_emit_scalars(e, node->dtype, node->shape, value);
    const char *scalar = hk_emit_scalars(e, node->dtype, HUSK_SCALAR, value);
    return hk_emit(e, "Expand", scalar, hk_emit_shape(e, node->shape));
}

static const char *write_iota(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)in;
    int64_t axis = ((const hk_iota_attrs *)node->attrs)->axis;
    const char *line = hk_emit_counting(e, hk_emit_shape(e, HUSK_SHAPE(node->shape.dims[axis])));
    line = hk_emit_cast(e, line, HUSK_I64, node->dtype);
    if (node->shape.rank == 1) return line;
    line = hk_emit(e, "Unsqueeze", line, hk_emit_axes(e, ((1 << node->shape.rank) - 1) & ~(1 << axis)));
    return hk_emit(e, "Expand", line, hk_emit_shape(e, node->shape));
}

static int64_t axes_of(const husk_tensor *node) {
    return ((const hk_axes_attrs *)node->attrs)->axes;
}

/* A vector of one element. */
static const char *emit_product_of_sizes(hk_onnx_exporter *e, const char *x, int64_t mask) {
    const char *product = NULL;
    for (int axis = 0; axis < HUSK_MAX_RANK; axis++) {
        if (!(mask >> axis & 1)) continue;
        const char *size = hk_emit_size(e, x, axis);
        product = product ? hk_emit(e, "Mul", product, size) : size;
    }
    return product ? product : hk_emit_list(e, 1);
}

static const char *write_size(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return hk_emit(e, "Squeeze", emit_product_of_sizes(e, in[0], axes_of(node)));
}

/* --- Views ------------------------------------------------------------------------------------------- */

static const char *write_reshape(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    husk_shape shape = node->given_shape, from = node->inputs[0]->shape;
    bool has_zero = false;
    for (int i = 0; i < shape.rank; i++) has_zero |= shape.dims[i] == 0;
    /* A zero copies the input's dimension, which spares the nodes that would look a symbol up. */
    for (int i = 0; i < shape.rank && i < from.rank && !has_zero; i++)
        if (shape.dims[i] < HUSK_UNKNOWN && shape.dims[i] == from.dims[i]) shape.dims[i] = 0;
    const char *result = hk_emit(e, "Reshape", in[0], hk_emit_shape(e, shape));
    return has_zero ? hk_with_int(e, "allowzero", 1) : result;
}

static const char *write_broadcast(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return hk_emit(e, "Expand", in[0], hk_emit_shape(e, node->given_shape));
}

static const char *write_permute(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    if (node->shape.rank == 0) return in[0];
    hk_emit(e, "Transpose", in[0]);
    return hk_with_ints(e, "perm", node->shape.rank, ((const hk_permute_attrs *)node->attrs)->order);
}

/* ONNX clamps the ends of a backward slice otherwise than Python does, but agrees on forward ones. */
static const char *write_slice(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_slice_attrs *slice = node->attrs;
    if (slice->step > 0 || (slice->start >= -1 && slice->stop < 0))
        return hk_emit_slice(e, in[0], slice->axis, slice->start, slice->stop, slice->step);
    const char *reversed = hk_emit_slice(e, in[0], slice->axis, -1, INT64_MIN, -1);
    return hk_emit_slice(e, reversed, slice->axis, -1 - slice->start, -1 - slice->stop,
                         -hk_max(slice->step, -INT64_MAX));
}

static const char *write_flatten(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_flatten_attrs *attrs = node->attrs;
    int rank = node->inputs[0]->shape.rank;
    if (attrs->first == 1 && attrs->last == rank - 1) return hk_emit(e, "Flatten", in[0]);
    const char *dims[HUSK_MAX_RANK];
    for (int i = 0; i < node->shape.rank; i++) {
        int64_t first = i <= attrs->first ? i : i + attrs->last - attrs->first,
                last = i == attrs->first ? attrs->last : first;
        dims[i] = emit_product_of_sizes(e, in[0], (2 << last) - (1 << first));
    }
    hk_onnx_emit_list(e, "Concat", node->shape.rank, dims);
    hk_emit(e, "Reshape", in[0], hk_with_int(e, "axis", 0));
    return hk_with_int(e, "allowzero", 1);
}

static const char *write_squeeze(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    if (axes_of(node) == 0) return in[0];
    return hk_emit(e, node->op == &hk_op_squeeze ? "Squeeze" : "Unsqueeze", in[0],
                   hk_emit_axes(e, axes_of(node)));
}

/* --- Joining, padding and indexing ------------------------------------------------------------------- */

static const char *write_concat(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    hk_onnx_emit_list(e, "Concat", node->input_count, in);
    return hk_with_int(e, "axis", ((const hk_concat_attrs *)node->attrs)->axis);
}

static const char *write_part(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_part_attrs *part = node->attrs;
    if (part->count == 0) return hk_emit_slice(e, in[0], part->axis, part->start, part->stop, 1);
    const char *size = hk_emit_size(e, in[0], part->axis);
    size = hk_emit(e, "Add", size, hk_emit_list(e, part->count - 1));
    size = hk_emit(e, "Div", size, hk_emit_list(e, part->count));
    const char *start = hk_emit(e, "Mul", size, hk_emit_list(e, part->index)),
               *axes = hk_emit_list(e, part->axis);
    return hk_emit(e, "Slice", in[0], start, hk_emit(e, "Add", start, size), axes);
}

static const char *write_repeat(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return hk_emit(e, "Tile", in[0],
                   hk_emit_ints(e, node->shape.rank, ((const hk_repeat_attrs *)node->attrs)->times));
}

static const char *write_pad(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_pad_attrs *pad = node->attrs;
    int rank = node->shape.rank;
    int64_t widths[2 * HUSK_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        if (pad->between[i] != 0) return hk_onnx_inexpressible(e, "padding between elements");
        widths[i] = pad->before[i];
        widths[rank + i] = pad->after[i];
    }
    hk_scalar value = hk_pad_value(node);
    const char *constant = hk_emit_scalars(e, node->dtype, HUSK_SCALAR, &value);
    hk_emit(e, "Pad", in[0], hk_emit_ints(e, 2 * rank, widths), constant);
    return hk_with_string(e, "mode", hk_onnx_borders[pad->border]);
}

static const char *write_gather(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *indices = hk_emit_cast(e, in[1], node->inputs[1]->dtype, HUSK_I64);
    hk_emit(e, node->op == &hk_op_gather ? "Gather" : "GatherElements", in[0], indices);
    return hk_with_int(e, "axis", ((const hk_gather_attrs *)node->attrs)->axis);
}

static const char *write_one_hot(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *classes = hk_emit_counting(e, hk_emit_list(e, ((const hk_gather_attrs *)node->attrs)->size));
    const char *indices = hk_emit_cast(e, in[0], node->inputs[0]->dtype, HUSK_I64);
    indices = hk_emit(e, "Unsqueeze", indices, hk_emit_list(e, -1));
    return hk_emit_cast(e, hk_emit(e, "Equal", indices, classes), HUSK_BOOL, HUSK_F32);
}

static const char *emit_scatter(hk_onnx_exporter *e, const char *table, const char *updates,
                                const char *indices, int64_t kind) {
    hk_emit(e, "ScatterND", table, hk_emit(e, "Unsqueeze", indices, hk_emit_list(e, 1)), updates);
    return hk_with_string(e, "reduction", hk_onnx_scatter_reductions[kind]);
}

static const char *write_scatter(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return emit_scatter(e, in[0], in[1], in[2], ((const hk_scatter_attrs *)node->attrs)->kind);
}

/* ONNX has no classes within a list, so the boxes of each class are moved clear of the others. */
static const char *emit_boxes_apart(hk_onnx_exporter *e, const char *boxes, const char *classes) {
    const char *reach = hk_emit(e, "ReduceMax", hk_emit(e, "Abs", boxes));
    const char *gap = hk_emit(e, "Mul", reach, hk_emit_scalar(e, HUSK_F32, 3));
    classes = hk_emit_cast(e, classes, HUSK_I32, HUSK_F32);
    return hk_emit(e, "Add", boxes,
                   hk_emit(e, "Mul", hk_emit(e, "Unsqueeze", classes, hk_emit_list(e, 2)), gap));
}

/* ONNX gives (image, list, box) for each kept box, in order. Each then goes to its place in its list. */
static const char *write_suppress(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    int64_t capacity = ((const hk_suppress_attrs *)node->attrs)->capacity;
    const char *scores = in[HK_SUPPRESS_SCORES], *boxes = in[HK_SUPPRESS_BOXES], *columns[3];
    if (node->inputs[HK_SUPPRESS_CLASSES]->shape.rank > 0)
        boxes = emit_boxes_apart(e, boxes, in[HK_SUPPRESS_CLASSES]);
    const char *dims[] = {hk_emit_size(e, scores, 0), hk_emit_size(e, scores, 1),
                          capacity ? hk_emit_list(e, capacity) : hk_emit_size(e, scores, 2)};
    const char *kept = hk_emit(e, "NonMaxSuppression", boxes, scores, dims[2], in[HK_SUPPRESS_IOU_THRESHOLD],
                               in[HK_SUPPRESS_SCORE_THRESHOLD]);
    for (int i = 0; i < 3; i++) {
        hk_emit(e, "Gather", kept, hk_emit_scalar(e, HUSK_I64, i));
        columns[i] = hk_with_int(e, "axis", 1);
    }
    const char *zero = hk_emit_scalar(e, HUSK_I64, 0), *one = hk_emit_scalar(e, HUSK_I64, 1);
    const char *lists = hk_emit(e, "Mul", dims[0], dims[1]), *total = hk_emit_size(e, kept, 0);
    const char *list = hk_emit(e, "Add", hk_emit(e, "Mul", columns[0], dims[1]), columns[1]),
               *none = hk_emit(e, "Expand", zero, lists);
    hk_emit(e, "CumSum", emit_scatter(e, none, hk_emit(e, "Expand", one, total), list, HK_SCATTER_ADD), zero);
    const char *start = hk_emit(e, "Gather", hk_with_int(e, "exclusive", 1), list);
    const char *rank = hk_emit(e, "Sub", hk_emit_counting(e, total), start);
    const char *place = hk_emit(e, "Add", hk_emit(e, "Mul", list, dims[2]), rank),
               *places = hk_emit(e, "Mul", lists, dims[2]);
    const char *flat = emit_scatter(e, hk_emit(e, "Expand", hk_emit_scalar(e, HUSK_I64, -1), places),
                                    columns[2], place, HK_SCATTER_REPLACE);
    hk_onnx_emit_list(e, "Concat", 3, dims);
    return hk_emit(e, "Reshape", flat, hk_with_int(e, "axis", 0));
}

/* --- Ops whose arguments are tensors, as in ONNX ----------------------------------------------------- */

static const char *write_reshape_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    hk_emit(e, "Reshape", in[0], in[1]);
    return hk_with_int(e, "allowzero", ((const hk_dynamic_attrs *)node->attrs)->flag != 0);
}

static const char *emit_as(hk_onnx_exporter *e, const husk_tensor *argument, husk_dtype dtype,
                           husk_shape shape) {
    const char *value = hk_emit_cast(e, e->names[argument->id], argument->dtype, dtype);
    return argument->shape.rank == shape.rank ? value : hk_emit(e, "Reshape", value, hk_emit_shape(e, shape));
}

static const char *write_slice_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *inputs[5] = {in[0]};
    for (int i = 1; i < 5; i++) inputs[i] = emit_as(e, node->inputs[i], HUSK_I64, HUSK_SHAPE(-1));
    return hk_onnx_emit_list(e, "Slice", 5, inputs);
}

static const char *write_pad_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    int64_t border = ((const hk_dynamic_attrs *)node->attrs)->kind;
    if ((uint64_t)border > HUSK_BORDER_WRAP) return hk_onnx_inexpressible(e, "this border");
    hk_emit(e, "Pad", in[0], in[1], emit_as(e, node->inputs[2], node->dtype, HUSK_SCALAR), in[3]);
    return hk_with_string(e, "mode", hk_onnx_borders[border]);
}

static const char *write_range_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)in;
    const char *inputs[3];
    for (int i = 0; i < 3; i++) inputs[i] = emit_as(e, node->inputs[i], node->dtype, HUSK_SCALAR);
    return hk_onnx_emit_list(e, "Range", 3, inputs);
}

const hk_onnx_writer hk_onnx_shape_writers[] = {
    {&hk_op_fill, .write = write_fill},
    {&hk_op_iota, .write = write_iota},
    {&hk_op_size, .write = write_size},

    {&hk_op_reshape, .write = write_reshape},
    {&hk_op_broadcast, .write = write_broadcast},
    {&hk_op_permute, .write = write_permute},
    {&hk_op_slice, .write = write_slice},
    {&hk_op_flatten, .write = write_flatten},
    {&hk_op_squeeze, .write = write_squeeze},
    {&hk_op_unsqueeze, .write = write_squeeze},

    {&hk_op_concat, .write = write_concat},
    {&hk_op_part, .write = write_part},
    {&hk_op_repeat, .write = write_repeat},
    {&hk_op_pad, .write = write_pad},
    {&hk_op_gather, .write = write_gather},
    {&hk_op_take_along, .write = write_gather},
    {&hk_op_scatter, .write = write_scatter},
    {&hk_op_suppress, .write = write_suppress},
    {&hk_op_one_hot, .write = write_one_hot},

    {&hk_op_reshape_by, .write = write_reshape_by},
    {&hk_op_expand_by, .same_as = "Expand"},
    {&hk_op_squeeze_by, .same_as = "Squeeze"},
    {&hk_op_unsqueeze_by, .same_as = "Unsqueeze"},
    {&hk_op_slice_by, .write = write_slice_by},
    {&hk_op_pad_by, .write = write_pad_by},
    {&hk_op_range_by, .write = write_range_by},
    {0},
};
