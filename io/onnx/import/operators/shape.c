/* Operators that rearrange, join and cut tensors. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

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

/* Frees a target shape for samples that lie along a later axis, as in a recurrent layer. They must stay alone
 * on theirs. */
static bool free_inner_batch(hk_numbers *target, const husk_tensor *x, int64_t batch) {
    int axis = 1;
    while (axis < x->shape.rank && x->shape.dims[axis] != HUSK_ANY) axis++;
    int64_t before = axis < x->shape.rank ? hk_shape_product(x->shape, 0, axis) : -1, covered = 1;
    if (before < 1 || hk_shape_product(x->shape, axis + 1, x->shape.rank) < 0) return false;
    for (int i = 0; i < target->count; i++) {
        int64_t size =
            target->scalars[i].i == 0 && i < x->shape.rank ? x->shape.dims[i] : target->scalars[i].i;
        if (covered == before && (size == batch || (size == HUSK_ANY && (target->open[i] || i == axis)))) {
            set_symbol(target, i, HUSK_ANY);
            return true;
        }
        if (size < 1 || size > before / covered) return false;
        covered *= size;
    }
    return false;
}

/* Rewrites a target shape with the baked batch in it so that it follows the batch. That works while the
 * samples lead, alone or merged with the dimensions after them. */
static bool free_target(hk_numbers *target, const husk_tensor *x, int64_t batch) {
    if (hk_count(x) >= 0) return true;
    if (target->count == 0 || target->count > HUSK_MAX_RANK) return false;
    if (hk_shape_product(x->shape, 1, x->shape.rank) < 0) return free_inner_batch(target, x, batch);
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
    hk_onnx_argument target = hk_onnx_required(node, 1, "shape");
    hk_dynamic_attrs attrs = {.flag = hk_onnx_int(node, "allowzero", 0) != 0};
    if (importer->baked_batch && !free_target(&target.known, x, importer->baked_batch))
        importer->needs_baked_batch = true;
    husk_tensor *y = hk_onnx_dynamic(&hk_op_reshape_by, &attrs, x, &target);
    /* A recorded argument would still hold the baked size. */
    if (y && y->op == &hk_op_reshape_by && (!node->values[1] || node->values[1]->is_constant))
        importer->needs_baked_batch = true;
    return y;
}

static bool is_uniform(hk_onnx_node *node, int input) {
    const hk_scalar *known = hk_onnx_scalars(node->importer, node->values[input]);
    int64_t count = hk_count(node->inputs[input]);
    return known && count > 0 && memcmp(known, known + 1, (size_t)(count - 1) * sizeof *known) == 0;
}

/* The exporter may have stored a copy for each sample of what it then expands to the batch. */
static husk_tensor *without_baked_copies(hk_onnx_node *node, const hk_numbers *target) {
    husk_tensor *x = node->inputs[0];
    for (int back = 1; x && back <= x->shape.rank && back <= target->count; back++) {
        bool is_batch =
            target->open[target->count - back] && target->scalars[target->count - back].i == HUSK_ANY;
        if (!is_batch || x->shape.dims[x->shape.rank - back] <= 1) continue;
        if (is_uniform(node, 0))
            x = husk_slice(x, -back, 0, 1, 1);
        else
            node->importer->needs_baked_batch = true;
    }
    return x;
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
    return hk_onnx_dynamic(&hk_op_expand_by, NULL, batch ? without_baked_copies(node, &target.known) : x,
                           &target);
}

static husk_tensor *build_flatten(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int rank = x->shape.rank;
    int64_t axis = hk_onnx_int(node, "axis", 1);
    if (axis < -rank || axis > rank)
        return hk_onnx_fail(node, "axis %lld is outside rank %d", (long long)axis, rank);
    return hk_onnx_as_matrix(x, (int)(axis < 0 ? axis + rank : axis));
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
    hk_onnx_argument axes = hk_onnx_required(node, 1, "axes");
    return hk_onnx_dynamic(&hk_op_unsqueeze_by, NULL, node->inputs[0], &axes);
}

static husk_tensor *build_transpose(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument given = hk_onnx_argument_of(node, -1, "perm");
    husk_axes order = {0};
    if (hk_numbers_axes(&given.known, x->shape.rank, &order) != HUSK_OK) return hk_graph_failed(node->graph);
    return husk_permute(x, order);
}

static husk_tensor *build_tile(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument times = hk_onnx_argument_of(node, 1, NULL);
    if (times.known.count != x->shape.rank || times.known.is_float)
        return hk_onnx_fail(node, "needs a number of repeats for each axis");
    for (int axis = 0; axis < times.known.count && x; axis++) {
        if (!times.known.open[axis] && times.known.scalars[axis].i == 1) continue;
        hk_onnx_works_along(node, x, axis);
        bool is_single = x->shape.dims[axis] == 1;
        hk_onnx_dims copies = {
            .known = {.count = 1, .scalars = {times.known.scalars[axis]}, .open = {times.known.open[axis]}},
            .sizes = {hk_onnx_select(times.tensor, 0, axis)}};
        for (int after = axis + is_single; after < times.known.count; after++) hk_onnx_add_dim(&copies, 1);
        x = is_single ? hk_onnx_expanded(x, &copies)
                      : husk_flatten_axes(hk_onnx_expanded(husk_unsqueeze(x, HUSK_AXES(axis)), &copies), axis,
                                          axis + 1);
    }
    return x;
}

static int64_t block_size(hk_onnx_node *node) {
    int64_t block = hk_onnx_int(node, "blocksize", 0);
    if (node->inputs[0]->shape.rank == 4 && block >= 1 && block <= INT16_MAX) return block;
    hk_onnx_fail(node, "takes images and a block size");
    return 0;
}

/* Whether the channels of one block lie side by side, as in PyTorch's pixel shuffle. */
static bool is_block_innermost(hk_onnx_node *node) {
    return hk_onnx_choice(node, "mode", (const char *[]){"DCR", "CRD", NULL}, 0);
}

static husk_tensor *build_depth_to_space(hk_onnx_node *node) {
    int64_t block = block_size(node), area = block * block;
    if (block == 0) return NULL;
    husk_tensor *x = is_block_innermost(node)
                         ? hk_onnx_unflattened(node->inputs[0], 1, -1, area)
                         : husk_transpose(hk_onnx_unflattened(node->inputs[0], 1, area, -1), 1, 2);
    x = husk_permute(hk_onnx_unflattened(x, 2, block, block), HUSK_AXES(0, 1, 4, 2, 5, 3));
    return husk_flatten_axes(husk_flatten_axes(x, 4, 5), 2, 3);
}

static husk_tensor *build_space_to_depth(hk_onnx_node *node) {
    int64_t block = block_size(node);
    if (block == 0) return NULL;
    husk_tensor *x = hk_onnx_unflattened(hk_onnx_unflattened(node->inputs[0], 3, -1, block), 2, -1, block);
    return husk_flatten_axes(
        husk_permute(x, is_block_innermost(node) ? HUSK_AXES(0, 1, 3, 5, 2, 4) : HUSK_AXES(0, 3, 5, 1, 2, 4)),
        1, 3);
}

/* --- Joining and cutting ----------------------------------------------------------------------------- */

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

static husk_tensor *build_slice(hk_onnx_node *node) {
    hk_onnx_argument arguments[] = {hk_onnx_required(node, 1, "starts"), hk_onnx_required(node, 2, "ends"),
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
        split_by(node, axis, hk_onnx_deciding(node->values[1]));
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
    hk_onnx_argument arguments[] = {hk_onnx_required(node, 1, "pads"), hk_onnx_argument_of(node, 2, NULL),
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

    {"Expand", 2, 2, 1, .build = build_expand},
    {"Flatten", 1, 1, 1, "axis", .build = build_flatten},
    {"Reshape", 1, 2, 1, "allowzero shape", .build = build_reshape},
    {"Squeeze", 1, 2, 1, "axes", .build = build_squeeze},
    {"Transpose", 1, 1, 1, "perm", .build = build_transpose},
    {"Unsqueeze", 1, 2, 1, "axes", .build = build_unsqueeze},

    {"Concat", 1, HK_ONNX_VARIADIC, HK_ONNX_ALL_WEIGHTS, "axis", .build = build_concat},
    {"Pad", 1, 4, 1, "mode pads value", .build = build_pad},
    {"Slice", 1, 5, 1, "starts ends axes", .build = build_slice},
    {"Split", 1, 2, 1, "axis split num_outputs", .build = build_split},
    {"DepthToSpace", 1, 1, 0, "blocksize mode", .build = build_depth_to_space},
    {"SpaceToDepth", 1, 1, 0, "blocksize mode", .build = build_space_to_depth},
    {"Tile", 2, 2, 1, .build = build_tile},
    {0},
};
