#include "core/ops/dynamic.h"

#include "core/graph/lowering_context.h"
#include "core/ops/leaf.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#include <math.h>

typedef struct rule {
    const hk_op *op;
    int first_argument;
    unsigned float_arguments; /* a bit for each that need not be an integer */
    /* Whether `apply` can run now. If not, it leaves what is known of the result in `shape`, which starts as
     * that of x. It runs on unchecked arguments, and answers yes to those that `apply` will refuse. */
    bool (*outline)(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                    husk_shape *shape);
    husk_tensor *(*apply)(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments);
} rule;

#define refuse(x, ...) hk_graph_fail((x)->graph, HUSK_ERR_SHAPE, __VA_ARGS__)

husk_status hk_numbers_unknown(const husk_tensor *argument, hk_numbers *numbers) {
    int64_t count = hk_count(argument);
    if (count < 0 || count > HK_MAX_NUMBERS)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "a tensor that decides a shape is %s; it needs a fixed length of at most %d",
                       hk_shape_text(argument->shape).chars, HK_MAX_NUMBERS);
    *numbers = (hk_numbers){.count = (int)count, .is_float = hk_is_float(argument->dtype)};
    for (int i = 0; i < count; i++) {
        numbers->scalars[i].i = HUSK_UNKNOWN;
        numbers->open[i] = true;
    }
    return HUSK_OK;
}

bool hk_numbers_closed(const hk_numbers *numbers) {
    for (int i = 0; i < numbers->count; i++)
        if (numbers->open[i]) return false;
    return true;
}

husk_status hk_numbers_axes(const hk_numbers *numbers, int rank, husk_axes *axes) {
    if (numbers->count > rank || rank > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "%d axes do not fit a rank of %d", numbers->count, rank);
    axes->count = numbers->count;
    unsigned seen = 0;
    for (int i = 0; i < numbers->count; i++) {
        HK_TRY(hk_axis_normalize(numbers->scalars[i].i, rank, &axes->axes[i]));
        if (seen >> axes->axes[i] & 1)
            return hk_fail(HUSK_ERR_SHAPE, "axis %d is given twice", axes->axes[i]);
        seen |= 1u << axes->axes[i];
    }
    return HUSK_OK;
}

static double number(const hk_numbers *numbers, int index) {
    return numbers->is_float ? numbers->scalars[index].f : (double)numbers->scalars[index].i;
}

static husk_shape unknown_shape(int rank) {
    husk_shape shape = {.rank = rank};
    for (int i = 0; i < rank && i < HUSK_MAX_RANK; i++) shape.dims[i] = HUSK_UNKNOWN;
    return shape;
}

/* --- Reshape and expand, which can be recorded with symbols ------------------------------------------ */

static bool is_unknown(const hk_numbers *numbers, int index) {
    return numbers->open[index] && numbers->scalars[index].i == HUSK_UNKNOWN;
}

static bool copies_dimension(const hk_dynamic_attrs *attrs, const hk_numbers *target, int index) {
    return !attrs->flag && !target->open[index] && target->scalars[index].i == 0;
}

static bool reshape_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *target,
                            husk_shape *shape) {
    if (target->count > HUSK_MAX_RANK) return true;
    bool decided = true;
    *shape = unknown_shape(target->count);
    for (int i = 0; i < target->count; i++) {
        if (copies_dimension(attrs, target, i)) {
            if (i >= x->shape.rank) return true;
            shape->dims[i] = x->shape.dims[i];
            decided &= shape->dims[i] != HUSK_UNKNOWN;
        } else if (target->open[i] || target->scalars[i].i >= 0) {
            shape->dims[i] = target->scalars[i].i;
            decided &= !is_unknown(target, i);
        }
    }
    return decided;
}

static husk_status shape_from(const hk_numbers *target, int64_t lowest, husk_shape *shape) {
    if (target->count > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "rank %d is above the limit of %d", target->count,
                       HUSK_MAX_RANK);
    *shape = (husk_shape){.rank = target->count};
    for (int i = 0; i < target->count; i++) {
        shape->dims[i] = target->scalars[i].i;
        if (!target->open[i] && shape->dims[i] < lowest)
            return hk_fail(HUSK_ERR_SHAPE, "%lld is not a dimension", (long long)shape->dims[i]);
    }
    return HUSK_OK;
}

static husk_tensor *reshape_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *target) {
    husk_shape shape;
    if (shape_from(target, -1, &shape) != HUSK_OK) return hk_graph_failed(x->graph);
    for (int i = 0; i < shape.rank; i++) {
        if (!copies_dimension(attrs, target, i)) continue;
        if (i >= x->shape.rank) return refuse(x, "there is no dimension %d to copy", i);
        shape.dims[i] = x->shape.dims[i];
    }
    return husk_reshape(x, shape);
}

static bool expand_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *target,
                           husk_shape *shape) {
    (void)attrs;
    husk_shape wanted;
    if (shape_from(target, 0, &wanted) != HUSK_OK || hk_shape_broadcast(x->shape, wanted, shape) != HUSK_OK)
        return true;
    for (int i = 0; i < target->count; i++)
        if (is_unknown(target, i)) return false;
    return true;
}

static husk_tensor *expand_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *target) {
    (void)attrs;
    husk_shape shape;
    return shape_from(target, 0, &shape) == HUSK_OK ? husk_expand(x, shape) : hk_graph_failed(x->graph);
}

/* --- Ops with a list of axes ------------------------------------------------------------------------- */

static bool squeeze_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *axes,
                            husk_shape *shape) {
    (void)attrs;
    *shape = unknown_shape(x->shape.rank - axes->count);
    return hk_numbers_closed(axes) || shape->rank < 0;
}

static husk_tensor *squeeze_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *given) {
    (void)attrs;
    husk_axes axes = {0};
    if (hk_numbers_axes(given, x->shape.rank, &axes) != HUSK_OK) return hk_graph_failed(x->graph);
    return axes.count == 0 ? x : husk_squeeze(x, axes);
}

static bool unsqueeze_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *axes,
                              husk_shape *shape) {
    (void)attrs;
    *shape = unknown_shape(x->shape.rank + axes->count);
    return hk_numbers_closed(axes) || shape->rank > HUSK_MAX_RANK;
}

static husk_tensor *unsqueeze_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *given) {
    (void)attrs;
    husk_axes axes = {0};
    if (hk_numbers_axes(given, x->shape.rank + given->count, &axes) != HUSK_OK)
        return hk_graph_failed(x->graph);
    return husk_unsqueeze(x, axes);
}

static bool reduce_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *axes,
                           husk_shape *shape) {
    *shape = unknown_shape(x->shape.rank - (attrs->flag ? 0 : axes->count));
    return hk_numbers_closed(axes) || axes->count > x->shape.rank;
}

static hk_scalar limit_of(husk_dtype dtype, bool highest) {
    switch (dtype) {
    case HUSK_I64: return (hk_scalar){.i = highest ? INT64_MAX : INT64_MIN};
    case HUSK_I32: return (hk_scalar){.i = highest ? INT32_MAX : INT32_MIN};
    case HUSK_I8: return (hk_scalar){.i = highest ? INT8_MAX : INT8_MIN};
    case HUSK_U8: return (hk_scalar){.i = highest ? UINT8_MAX : 0};
    case HUSK_BOOL: return (hk_scalar){.i = highest};
    default: return (hk_scalar){.f = highest ? INFINITY : -INFINITY};
    }
}

static husk_tensor *reduce_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *given) {
    husk_axes axes = {0};
    if (hk_numbers_axes(given, x->shape.rank, &axes) != HUSK_OK) return hk_graph_failed(x->graph);
    if (attrs->kind < 0 || attrs->kind > HUSK_PRODUCT) return refuse(x, "unknown reduction");
    husk_reducer reducer = (husk_reducer)attrs->kind;
    bool keep = attrs->flag != 0, is_empty = false;
    if (axes.count == 0) return reducer == HUSK_L1_NORM || reducer == HUSK_L2_NORM ? husk_abs(x) : x;
    for (int i = 0; i < axes.count; i++) is_empty |= x->shape.dims[axes.axes[i]] == 0;

    husk_tensor *y;
    if (is_empty && (reducer == HUSK_MAX || reducer == HUSK_MIN)) {
        husk_tensor *zeros = husk_reduce(x, HUSK_SUM, axes, keep);
        y = husk_add(zeros,
                     hk_fill(x->graph, x->dtype, HUSK_SCALAR, limit_of(x->dtype, reducer == HUSK_MIN)));
    } else if (reducer == HUSK_MEAN && !hk_is_float(x->dtype)) {
        husk_tensor *count = husk_full(x->graph, HUSK_I64, HUSK_SCALAR, 1);
        for (int i = 0; i < axes.count; i++) count = husk_mul(count, husk_axis_size(x, axes.axes[i]));
        y = husk_div(husk_reduce(x, HUSK_SUM, axes, keep), count);
    } else {
        y = husk_reduce(x->dtype == HUSK_BOOL ? husk_cast(x, HUSK_U8) : x, reducer, axes, keep);
    }
    return husk_cast(y, x->dtype);
}

/* --- Slice, pad, top k and range --------------------------------------------------------------------- */

/* Forgets the dimensions that `axes` names, or may name. */
static void forget_axes(const hk_numbers *given, husk_shape *shape) {
    husk_axes axes = {0};
    if (!hk_numbers_closed(given) || hk_numbers_axes(given, shape->rank, &axes) != HUSK_OK)
        *shape = unknown_shape(shape->rank);
    else
        for (int i = 0; i < axes.count; i++) shape->dims[axes.axes[i]] = HUSK_UNKNOWN;
}

static bool all_closed(const hk_numbers *arguments, int count) {
    for (int i = 0; i < count; i++)
        if (!hk_numbers_closed(&arguments[i])) return false;
    return true;
}

/* A backward slice that starts before the axis takes the first element in ONNX, and nothing in Python. */
static bool may_start_before(int64_t start, int64_t step) {
    return step < 0 && start < -1;
}

static bool slice_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                          husk_shape *shape) {
    (void)attrs;
    husk_axes axes = {0};
    forget_axes(&arguments[2], shape);
    if (!all_closed(arguments, 4)) return false;
    if (hk_numbers_axes(&arguments[2], x->shape.rank, &axes) != HUSK_OK) return true;
    for (int i = 0; i < axes.count; i++)
        if (may_start_before(arguments[0].scalars[i].i, arguments[3].scalars[i].i) &&
            x->shape.dims[axes.axes[i]] < 0)
            return false;
    return true;
}

static husk_tensor *slice_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments) {
    (void)attrs;
    const hk_numbers *starts = &arguments[0], *stops = &arguments[1], *steps = &arguments[3];
    husk_axes axes = {0};
    if (hk_numbers_axes(&arguments[2], x->shape.rank, &axes) != HUSK_OK) return hk_graph_failed(x->graph);
    if (starts->count != axes.count || stops->count != axes.count || steps->count != axes.count)
        return refuse(x, "starts, ends, axes and steps differ in length");
    for (int i = 0; i < axes.count; i++) {
        int64_t start = starts->scalars[i].i, stop = stops->scalars[i].i, step = steps->scalars[i].i;
        if (x && may_start_before(start, step)) start = hk_max(start, -x->shape.dims[axes.axes[i]]);
        if (start != 0 || stop != HUSK_END || step != 1) x = husk_slice(x, axes.axes[i], start, stop, step);
    }
    return x;
}

static bool pad_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                        husk_shape *shape) {
    (void)x, (void)attrs;
    forget_axes(&arguments[2], shape);
    return all_closed(arguments, 3);
}

/* A negative width may remove what the other side adds. */
static husk_tensor *pad_then_crop(husk_tensor *x, husk_pad_opts added) {
    husk_pad_opts removed = {0};
    bool crops = false;
    for (int i = 0; i < HUSK_MAX_RANK; i++) {
        removed.before[i] = hk_min(added.before[i], 0);
        removed.after[i] = hk_min(added.after[i], 0);
        added.before[i] -= removed.before[i];
        added.after[i] -= removed.after[i];
        crops |= removed.before[i] < 0 || removed.after[i] < 0;
    }
    x = husk_pad(x, &added);
    return crops ? husk_pad(x, &removed) : x;
}

static husk_tensor *pad_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments) {
    const hk_numbers *widths = &arguments[0], *value = &arguments[1];
    husk_axes axes = {0};
    if (hk_numbers_axes(&arguments[2], x->shape.rank, &axes) != HUSK_OK) return hk_graph_failed(x->graph);
    if (widths->count != 2 * axes.count || value->count != 1)
        return refuse(x, "padding %d axes takes %d widths and one value", axes.count, 2 * axes.count);
    if (attrs->kind < 0 || attrs->kind > HUSK_BORDER_WRAP) return refuse(x, "unknown border");
    husk_pad_opts opts = {.border = (husk_border)attrs->kind};
    if (opts.border == HUSK_BORDER_CONSTANT) opts.value = number(value, 0);
    for (int i = 0; i < axes.count; i++) {
        opts.before[axes.axes[i]] = widths->scalars[i].i;
        opts.after[axes.axes[i]] = widths->scalars[axes.count + i].i;
    }
    return opts.border == HUSK_BORDER_CONSTANT ? pad_then_crop(x, opts) : husk_pad(x, &opts);
}

static bool top_k_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *k,
                          husk_shape *shape) {
    (void)x;
    forget_axes(&(hk_numbers){.count = 1, .scalars = {{.i = attrs->axis}}}, shape);
    return hk_numbers_closed(k);
}

static husk_tensor *top_k_apply(husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *k) {
    int axis;
    if (hk_axis_normalize(attrs->axis, x->shape.rank, &axis) != HUSK_OK) return hk_graph_failed(x->graph);
    if (k->count != 1) return refuse(x, "k must be one number");
    husk_tensor *positions = NULL;
    (attrs->flag ? husk_bottom_k : husk_top_k)(x, k->scalars[0].i, axis, &positions);
    return positions;
}

static bool is_number(const hk_numbers *numbers, double value) {
    return numbers->count == 1 && !numbers->open[0] && number(numbers, 0) == value;
}

static bool range_outline(const husk_tensor *x, const hk_dynamic_attrs *attrs, const hk_numbers *arguments,
                          husk_shape *shape) {
    (void)x, (void)attrs;
    *shape = unknown_shape(1);
    if (is_number(&arguments[0], 0) && arguments[1].open[0] && is_number(&arguments[2], 1))
        shape->dims[0] = arguments[1].scalars[0].i;
    return all_closed(arguments, 3);
}

static husk_tensor *range_apply(husk_tensor *start, const hk_dynamic_attrs *attrs,
                                const hk_numbers *arguments) {
    (void)attrs;
    for (int i = 0; i < 3; i++) {
        if (arguments[i].count != 1) return refuse(start, "start, limit and step must be one number each");
        if (!arguments[i].is_float && fabs(number(&arguments[i], 0)) > 0x1p53)
            return hk_graph_fail(start->graph, HUSK_ERR_UNSUPPORTED, "a range of integers beyond 2^53");
    }
    return husk_arange(start->graph, start->dtype, number(&arguments[0], 0), number(&arguments[1], 0),
                       number(&arguments[2], 0));
}

/* --- The ops ----------------------------------------------------------------------------------------- */

static const rule rules[] = {
    {&hk_op_reshape_by, 1, 0, reshape_outline, reshape_apply},
    {&hk_op_expand_by, 1, 0, expand_outline, expand_apply},
    {&hk_op_squeeze_by, 1, 0, squeeze_outline, squeeze_apply},
    {&hk_op_unsqueeze_by, 1, 0, unsqueeze_outline, unsqueeze_apply},
    {&hk_op_slice_by, 1, 0, slice_outline, slice_apply},
    {&hk_op_pad_by, 1, 1u << 1, pad_outline, pad_apply},
    {&hk_op_reduce_by, 1, 0, reduce_outline, reduce_apply},
    {&hk_op_top_k_by, 1, 0, top_k_outline, top_k_apply},
    {&hk_op_range_by, 0, 7, range_outline, range_apply},
    {&hk_op_resize_by, 1, 1u << 0, hk_resize_outline, hk_resize_apply},
};

static const rule *rule_of(const hk_op *op) {
    const rule *found = rules;
    while (found->op != op) found++;
    return found;
}

static husk_status check_arguments(const rule *r, husk_tensor *const *inputs) {
    for (int i = r->first_argument; i < r->op->input_count; i++) {
        hk_numbers numbers;
        HK_TRY(hk_numbers_unknown(inputs[i], &numbers));
        if (numbers.is_float && !(r->float_arguments >> (i - r->first_argument) & 1))
            return hk_fail(HUSK_ERR_ARGUMENT, "input %d decides a shape, so it must hold integers", i);
    }
    return HUSK_OK;
}

static husk_status infer(husk_tensor *node) {
    if (node->op == &hk_op_resize_by) HK_TRY(hk_resize_check(node->attrs));
    HK_TRY(hk_shape_check(node->shape));
    return check_arguments(rule_of(node->op), node->inputs);
}

/* A size that the arguments decided, and that is the size of an open symbol, most likely follows that symbol:
 * exporters cut a table of positions to the length of the text. Marking it so spares other lengths a build.
 */
static husk_status follow_open_symbols(husk_tensor *result, const husk_tensor *node) {
    const hk_open_symbols *open = &node->graph->open_symbols;
    hk_size dims[HUSK_MAX_RANK] = {{0}};
    for (int axis = 0; axis < result->shape.rank; axis++) {
        int64_t size = result->shape.dims[axis];
        dims[axis] = hk_fixed_size(size);
        for (int i = 0; i < open->count && node->shape.dims[axis] == HUSK_UNKNOWN && size > 1; i++)
            if (open->sizes[i].real == size) dims[axis] = open->sizes[i];
    }
    husk_tensor marked = *result;
    marked.open_dims = dims;
    return hk_adopt_open_dims(result, &marked);
}

static husk_tensor *lower(husk_tensor *node) {
    const rule *r = rule_of(node->op);
    hk_numbers arguments[HK_MAX_ARGUMENTS] = {{0}};
    for (int i = r->first_argument; i < node->input_count; i++) {
        husk_tensor *input = node->inputs[i];
        hk_numbers *numbers = &arguments[i - r->first_argument];
        *numbers = (hk_numbers){.count = (int)hk_count(input), .is_float = hk_is_float(input->dtype)};
        if (hk_lowering_evaluate(input, numbers->scalars) != HUSK_OK) return hk_graph_failed(node->graph);
    }
    husk_tensor *result = r->apply(node->inputs[0], node->attrs, arguments);
    if (!result) return NULL;
    bool agrees = result->dtype == node->dtype && result->shape.rank == node->shape.rank;
    for (int i = 0; i < node->shape.rank && agrees; i++)
        agrees = hk_dims_agree(result->shape.dims[i], node->shape.dims[i]);
    bool is_new = (node->op == &hk_op_slice_by || node->op == &hk_op_expand_by) && result != node->inputs[0];
    if (agrees)
        return !is_new || follow_open_symbols(result, node) == HUSK_OK ? result
                                                                       : hk_graph_failed(node->graph);
    return refuse(node, "%s gives %s where %s was recorded", node->op->name,
                  hk_shape_text(result->shape).chars, hk_shape_text(node->shape).chars);
}

husk_tensor *hk_dynamic(const hk_op *op, const hk_dynamic_attrs *attrs, husk_tensor *const *inputs,
                        const hk_numbers *known) {
    static const hk_dynamic_attrs defaults = {0};
    if (!attrs) attrs = &defaults;
    for (int i = 0; i < op->input_count; i++)
        if (!inputs[i]) return NULL;
    const rule *r = rule_of(op);
    husk_tensor *x = inputs[0];
    if (check_arguments(r, inputs) != HUSK_OK) return hk_graph_failed(x->graph);
    husk_shape shape = x->shape;
    if (r->outline(x, attrs, known, &shape)) return r->apply(x, attrs, known);
    return hk_node_new(&(hk_node_spec){.op = op,
                                       .input_count = op->input_count,
                                       .inputs = inputs,
                                       .attrs = attrs,
                                       .dtype = op == &hk_op_top_k_by ? HUSK_I64 : x->dtype,
                                       .shape = shape});
}

#define DYNAMIC_OP(name_, input_count_)                                                                      \
    {                                                                                                        \
        .name = (name_), .op_class = HK_COMPOSITE, .input_count = (input_count_),                            \
        .attr_bytes = sizeof(hk_dynamic_attrs), .given_type = true, .infer = infer, .lower = lower           \
    }

const hk_op hk_op_reshape_by = DYNAMIC_OP("reshape_by", 2);
const hk_op hk_op_expand_by = DYNAMIC_OP("expand_by", 2);
const hk_op hk_op_squeeze_by = DYNAMIC_OP("squeeze_by", 2);
const hk_op hk_op_unsqueeze_by = DYNAMIC_OP("unsqueeze_by", 2);
const hk_op hk_op_slice_by = DYNAMIC_OP("slice_by", 5);
const hk_op hk_op_pad_by = DYNAMIC_OP("pad_by", 4);
const hk_op hk_op_reduce_by = DYNAMIC_OP("reduce_by", 2);
const hk_op hk_op_top_k_by = DYNAMIC_OP("top_k_by", 2);
const hk_op hk_op_range_by = DYNAMIC_OP("range_by", 3);
const hk_op hk_op_resize_by = DYNAMIC_OP("resize_by", 3);

hk_op_list hk_dynamic_ops = {&hk_op_reshape_by,
                             &hk_op_expand_by,
                             &hk_op_squeeze_by,
                             &hk_op_unsqueeze_by,
                             &hk_op_slice_by,
                             &hk_op_pad_by,
                             &hk_op_reduce_by,
                             &hk_op_top_k_by,
                             &hk_op_range_by,
                             &hk_op_resize_by,
                             NULL};
