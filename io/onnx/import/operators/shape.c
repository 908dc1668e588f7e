/* Operators that make, rearrange and select elements. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static hk_onnx_argument required(hk_onnx_node *node, int input, const char *attribute) {
    hk_onnx_argument argument = hk_onnx_argument_of(node, input, attribute);
    if (!argument.tensor && node->graph->status == HUSK_OK) hk_onnx_fail(node, "lacks its %s", attribute);
    return argument;
}

/* --- Constants and shapes ---------------------------------------------------------------------------- */

static husk_tensor *tensor_attribute(hk_onnx_node *node, const Hk__Onnx__Attribute *attribute) {
    hk_stored stored;
    if (hk_onnx_tensor_read(node->importer->source, attribute->t, &stored) != HUSK_OK)
        return hk_graph_failed(node->graph);
    return hk_onnx_constant(node->graph, &stored);
}

static husk_tensor *list_constant(husk_graph *graph, husk_dtype dtype, size_t count, const void *values) {
    return hk_onnx_constant(graph, &(hk_stored){dtype, HUSK_SHAPE((int64_t)count), count ? values : "",
                                                count * husk_dtype_size(dtype)});
}

static husk_tensor *build_constant(hk_onnx_node *node) {
    const Hk__Onnx__Attribute *tensor = hk_onnx_typed(node, "value", HK_ONNX_TENSOR);
    const Hk__Onnx__Attribute *real = hk_onnx_typed(node, "value_float", HK_ONNX_FLOAT);
    const Hk__Onnx__Attribute *reals = hk_onnx_typed(node, "value_floats", HK_ONNX_FLOATS);
    const Hk__Onnx__Attribute *whole = hk_onnx_typed(node, "value_int", HK_ONNX_INT);
    const Hk__Onnx__Attribute *wholes = hk_onnx_typed(node, "value_ints", HK_ONNX_INTS);
    if (tensor) return tensor_attribute(node, tensor);
    if (real) return husk_full(node->graph, HUSK_F32, HUSK_SCALAR, real->f);
    if (whole) return hk_fill(node->graph, HUSK_I64, HUSK_SCALAR, (hk_scalar){.i = whole->i});
    if (reals) return list_constant(node->graph, HUSK_F32, reals->n_floats, reals->floats);
    if (wholes) return list_constant(node->graph, HUSK_I64, wholes->n_ints, wholes->ints);
    return hk_onnx_fail(node, "has no value");
}

static husk_tensor *build_constant_of_shape(hk_onnx_node *node) {
    const Hk__Onnx__Attribute *given = hk_onnx_typed(node, "value", HK_ONNX_TENSOR);
    husk_tensor *value =
        given ? tensor_attribute(node, given) : husk_full(node->graph, HUSK_F32, HUSK_SCALAR, 0);
    hk_onnx_argument shape = hk_onnx_argument_of(node, 0, NULL);
    return hk_onnx_dynamic(&hk_op_expand_by, NULL, husk_reshape(value, HUSK_SCALAR), &shape);
}

static husk_tensor *build_range(hk_onnx_node *node) {
    hk_onnx_argument range[3];
    for (int i = 0; i < 3; i++) range[i] = hk_onnx_argument_of(node, i, NULL);
    return hk_onnx_dynamic(&hk_op_range_by, NULL, NULL, range);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? hk_max(axis + rank, 0) : hk_min(axis, rank));
}

static husk_tensor *build_shape(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *sizes[HUSK_MAX_RANK];
    int rank = x->shape.rank, count = 0;
    int end = clamped_axis(hk_onnx_int(node, "end", rank), rank);
    for (int axis = clamped_axis(hk_onnx_int(node, "start", 0), rank); axis < end; axis++)
        sizes[count++] = husk_axis_size(x, axis);
    return count > 0 ? husk_stack(count, sizes, 0) : list_constant(node->graph, HUSK_I64, 0, NULL);
}

/* --- Reshaping --------------------------------------------------------------------------------------- */

static void set_symbol(hk_numbers *list, int index, int64_t symbol) {
    list->scalars[index].i = symbol;
    list->open[index] = true;
}

/* Replaces a -1 after the first place by the size that it has at the baked batch. */
static bool resolve_rest(hk_numbers *target, const husk_tensor *x, int64_t batch) {
    husk_shape from = x->shape, to = {.rank = target->count};
    from.dims[0] = batch;
    int rest = 0;
    for (int i = 0; i < to.rank; i++) {
        to.dims[i] = target->scalars[i].i == 0 && i < from.rank ? from.dims[i] : target->scalars[i].i;
        if (to.dims[i] == -1) to.dims[rest = i] = 1;
    }
    if (rest == 0) return true;
    if (x->shape.dims[0] != HUSK_ANY || husk_shape_count(to) <= 0 || husk_shape_count(from) < 0) return false;
    target->scalars[rest].i = husk_shape_count(from) / husk_shape_count(to);
    return true;
}

/* Rewrites a target shape with the baked batch in it so that it follows the batch. That works while the
 * samples lead, alone or merged with the dimensions after them. */
static bool free_target(hk_numbers *target, const husk_tensor *x, int64_t batch) {
    if (hk_count(x) >= 0) return true;
    if (hk_shape_product(x->shape, 1, x->shape.rank) < 0 || target->count == 0 ||
        target->count > HUSK_MAX_RANK)
        return false;
    if (!hk_numbers_closed(target)) return target->open[0];
    int64_t first = target->scalars[0].i;
    if (first <= 0) return true;
    if (first == batch) {
        set_symbol(target, 0, HUSK_ANY);
        return true;
    }
    if (first % batch != 0 || !resolve_rest(target, x, batch)) return false;
    target->scalars[0].i = -1;
    return true;
}

static husk_tensor *build_reshape(hk_onnx_node *node) {
    hk_onnx_importer *importer = node->importer;
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument target = hk_onnx_argument_of(node, 1, NULL);
    hk_dynamic_attrs attrs = {.flag = hk_onnx_int(node, "allowzero", 0) != 0};
    if (importer->baked_batch && !free_target(&target.known, x, importer->baked_batch))
        importer->needs_baked_batch = true;
    husk_tensor *y = hk_onnx_dynamic(&hk_op_reshape_by, &attrs, x, &target);
    /* A recorded argument would still hold the baked size. */
    if (y && y->op == &hk_op_reshape_by && node->values[1]->is_constant) importer->needs_baked_batch = true;
    return y;
}

static husk_tensor *build_expand(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument target = hk_onnx_argument_of(node, 1, NULL);
    int64_t batch = node->importer->baked_batch;
    bool may_follow =
        x->shape.rank < target.known.count || x->shape.dims[0] == 1 || x->shape.dims[0] == HUSK_ANY;
    if (batch && may_follow && target.known.count > 1 && x->shape.rank <= target.known.count &&
        hk_numbers_closed(&target.known) && target.known.scalars[0].i == batch &&
        (batch > 1 || x->shape.dims[0] == HUSK_ANY))
        set_symbol(&target.known, 0, HUSK_ANY);
    return hk_onnx_dynamic(&hk_op_expand_by, NULL, x, &target);
}

static husk_tensor *build_flatten(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int rank = x->shape.rank;
    int64_t axis = hk_onnx_int(node, "axis", 1);
    if (axis < -rank || axis > rank)
        return hk_onnx_fail(node, "axis %lld is outside rank %d", (long long)axis, rank);
    int split = (int)(axis < 0 ? axis + rank : axis);
    if (split == 1 && rank > 1) return husk_flatten(x);
    x = split == rank ? husk_unsqueeze(x, HUSK_AXES(rank)) : husk_flatten_axes(x, split, -1);
    return split == 0 ? husk_unsqueeze(x, HUSK_AXES(0)) : husk_flatten_axes(x, 0, split - 1);
}

static husk_tensor *build_squeeze(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument axes = hk_onnx_argument_of(node, 1, "axes");
    hk_onnx_works_along_all(node, &axes);
    if (axes.tensor && axes.known.count > 0) return hk_onnx_dynamic(&hk_op_squeeze_by, NULL, x, &axes);
    if (hk_count(x) < 0)
        return hk_onnx_unsupported(
            node, "Squeeze without axes on open dimensions, where the data would decide the rank");
    return husk_squeeze(x, HUSK_ALL_AXES);
}

static husk_tensor *build_unsqueeze(hk_onnx_node *node) {
    hk_onnx_argument axes = required(node, 1, "axes");
    return hk_onnx_dynamic(&hk_op_unsqueeze_by, NULL, node->inputs[0], &axes);
}

static husk_tensor *build_transpose(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument given = hk_onnx_argument_of(node, -1, "perm");
    husk_axes order = {0};
    if (hk_numbers_axes(&given.known, x->shape.rank, &order) != HUSK_OK) return hk_graph_failed(node->graph);
    return husk_permute(x, order);
}

/* --- Selecting and joining --------------------------------------------------------------------------- */

/* At a baked batch of 1, exporters drop the Expand that gives each sample a copy of, say, a class token. */
static void copy_for_each_sample(hk_onnx_node *node) {
    bool has_batch = false;
    for (int i = 0; i < node->input_count; i++) has_batch |= node->inputs[i]->shape.dims[0] == HUSK_ANY;
    for (int i = 0; i < node->input_count && has_batch; i++) {
        husk_shape shape = node->inputs[i]->shape;
        if (shape.dims[0] != 1 || hk_count(node->inputs[i]) < 0) continue;
        shape.dims[0] = HUSK_ANY;
        node->inputs[i] = husk_expand(node->inputs[i], shape);
    }
}

static husk_tensor *build_concat(hk_onnx_node *node) {
    int axis = 0;
    for (int i = 0; i < node->input_count && axis >= 0; i++) axis = hk_onnx_axis(node, node->inputs[i], 1);
    if (axis > 0 && node->importer->baked_batch == 1) copy_for_each_sample(node);
    return axis < 0 ? NULL : husk_concat(node->input_count, node->inputs, axis);
}

static husk_tensor *build_gather(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices = node->inputs[1];
    int axis = hk_onnx_axis(node, x, 0);
    if (axis < 0) return NULL;
    double index, size = (double)x->shape.dims[axis];
    if (indices->shape.rank > 0 || hk_is_float(indices->dtype) || !hk_onnx_scalar(node, 1, &index) ||
        index < -size || index >= size)
        return husk_gather(x, indices, axis);
    /* One known index is a view. */
    int64_t start = (int64_t)(index < 0 ? index + size : index);
    return husk_squeeze(husk_slice(x, axis, start, start + 1, 1), HUSK_AXES(axis));
}

/* Indices may cover only the start of the other axes. */
static husk_tensor *build_gather_elements(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices = node->inputs[1];
    int axis = hk_onnx_axis(node, x, 0);
    husk_shape shape = x->shape;
    for (int i = 0; i < shape.rank && i < indices->shape.rank; i++) {
        int64_t size = indices->shape.dims[i];
        if (i != axis && size >= 0 && size < shape.dims[i]) x = husk_slice(x, i, 0, size, 1);
    }
    return axis < 0 ? NULL : husk_take_along(x, indices, axis);
}

static husk_tensor *build_slice(hk_onnx_node *node) {
    hk_onnx_argument arguments[] = {required(node, 1, "starts"), required(node, 2, "ends"),
                                    hk_onnx_argument_of(node, 3, "axes"), hk_onnx_argument_of(node, 4, NULL)};
    int count = arguments[0].known.count;
    if (!arguments[2].tensor) arguments[2] = hk_onnx_counting(node, count, 0, 1);
    if (!arguments[3].tensor) arguments[3] = hk_onnx_counting(node, count, 1, 0);
    hk_onnx_works_along_all(node, &arguments[2]);
    return hk_onnx_dynamic(&hk_op_slice_by, NULL, node->inputs[0], arguments);
}

/* Parts whose sizes only the data tells: `sizes` has one for each output, or is a scalar for all. */
static void split_by(hk_onnx_node *node, int axis, husk_tensor *sizes) {
    husk_tensor *start = husk_full(node->graph, HUSK_I64, HUSK_SHAPE(1), 0);
    for (int i = 0; i < node->output_count && sizes; i++) {
        husk_tensor *stop =
            husk_add(start, sizes->shape.rank == 0 ? sizes : husk_slice(sizes, 0, i, i + 1, 1));
        hk_onnx_argument arguments[] = {hk_onnx_argument_from(start), hk_onnx_argument_from(stop),
                                        hk_onnx_counting(node, 1, axis, 0), hk_onnx_counting(node, 1, 1, 0)};
        node->outputs[i] = hk_onnx_dynamic(&hk_op_slice_by, NULL, node->inputs[0], arguments);
        start = stop;
    }
}

static husk_tensor *build_split(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *given = node->inputs[1];
    int count = node->output_count, axis = hk_onnx_axis(node, x, 0);
    const Hk__Onnx__Attribute *listed = hk_onnx_typed(node, "split", HK_ONNX_INTS);
    if (axis < 0) return NULL;
    if (given && hk_count(given) == 0) given = NULL;
    if (hk_onnx_int(node, "num_outputs", count) != count || (listed && listed->n_ints != (size_t)count) ||
        (given &&
         (given->dtype != HUSK_I64 || given->shape.rank != 1 || !hk_dims_agree(given->shape.dims[0], count))))
        return hk_onnx_fail(node, "its sizes do not fit its %d outputs", count);

    const hk_scalar *scalars = given ? hk_onnx_scalars(node->importer, node->values[1]) : NULL;
    if (given && !scalars) {
        split_by(node, axis, given);
    } else if (!scalars && !listed && x->shape.dims[axis] < 0) {
        husk_tensor *size = husk_axis_size(x, axis);
        split_by(node, axis,
                 husk_div(husk_add(size, husk_scalar(size, count - 1)), husk_scalar(size, count)));
    } else {
        husk_split(x, axis, count, scalars ? &scalars->i : listed ? listed->ints : NULL, node->outputs);
    }
    return node->outputs[0];
}

static husk_tensor *build_pad(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument arguments[] = {required(node, 1, "pads"), hk_onnx_argument_of(node, 2, NULL),
                                    hk_onnx_argument_of(node, 3, NULL)};
    if (!arguments[1].tensor || arguments[1].known.count == 0) {
        float value = hk_onnx_float(node, "value", 0);
        arguments[1] = (hk_onnx_argument){husk_full(node->graph, HUSK_F32, HUSK_SCALAR, value),
                                          {.count = 1, .is_float = true, .scalars = {{.f = value}}}};
    }
    if (!arguments[2].tensor) arguments[2] = hk_onnx_counting(node, x->shape.rank, 0, 1);
    const hk_numbers *widths = &arguments[0].known, *axes = &arguments[2].known;
    for (int i = 0; i < widths->count && axes->count > 0; i++)
        if (widths->scalars[i].i != 0) hk_onnx_works_along(node, x, axes->scalars[i % axes->count].i);
    hk_dynamic_attrs attrs = {.kind = hk_onnx_choice(node, "mode", hk_onnx_borders, HUSK_BORDER_CONSTANT)};
    return hk_onnx_dynamic(&hk_op_pad_by, &attrs, x, arguments);
}

const hk_onnx_operator hk_onnx_shape_operators[] = {
    {"Constant", 0, 0, 0, "value value_float value_floats value_int value_ints", .build = build_constant},
    {"ConstantOfShape", 1, 1, 0, "value", .build = build_constant_of_shape},
    {"Range", 3, 3, .build = build_range},
    {"Shape", 1, 1, 0, "start end", .build = build_shape},

    {"Expand", 2, 2, 1, .build = build_expand},
    {"Flatten", 1, 1, 1, "axis", .build = build_flatten},
    {"Reshape", 2, 2, 1, "allowzero", .build = build_reshape},
    {"Squeeze", 1, 2, 1, "axes", .build = build_squeeze},
    {"Transpose", 1, 1, 1, "perm", .build = build_transpose},
    {"Unsqueeze", 1, 2, 1, "axes", .build = build_unsqueeze},

    {"Concat", 1, HK_ONNX_VARIADIC, HK_ONNX_ALL_WEIGHTS, "axis", .build = build_concat},
    {"Gather", 2, 2, 1, "axis", .build = build_gather},
    {"GatherElements", 2, 2, 1, "axis", .build = build_gather_elements},
    {"Pad", 1, 4, 1, "mode pads value", .build = build_pad},
    {"Slice", 1, 5, 1, "starts ends axes", .build = build_slice},
    {"Split", 1, 2, 1, "axis split num_outputs", .build = build_split},
    {0},
};
