/* Operators that make tensors from attributes and shapes. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/leaf.h"
#include "core/ops/view.h"
#include "husk/math.h"
#include "husk/random.h"
#include "husk/shape.h"

static husk_tensor *tensor_attribute(hk_onnx_node *node, const Hk__Onnx__Attribute *attribute) {
    hk_stored stored;
    if (hk_onnx_tensor_read(node->importer->source, attribute->t, &stored) != HUSK_OK)
        return hk_graph_failed(node->graph);
    node->carried[0] = hk_onnx_carried_type(attribute->t->data_type);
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

static husk_tensor *size(husk_tensor *x) {
    return hk_node(&hk_op_size, &(hk_axes_attrs){(1 << x->shape.rank) - 1}, x);
}

static husk_dtype dtype_attribute(hk_onnx_node *node, husk_dtype fallback) {
    int64_t type = hk_onnx_int(node, "dtype", 0);
    if (type != 0 && hk_onnx_dtype(type, &fallback)) node->carried[0] = hk_onnx_carried_type(type);
    return fallback;
}

static husk_tensor *build_eye_like(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    if (x->shape.rank != 2) return hk_onnx_fail(node, "takes a matrix");
    hk_onnx_axes_from(node, x, 0);
    husk_tensor *row =
        hk_onnx_plus(hk_onnx_along(hk_onnx_positions(node, x, 0), 0, 2), (double)hk_onnx_int(node, "k", 0));
    return husk_cast(husk_eq(row, hk_onnx_positions(node, x, 1)), dtype_attribute(node, x->dtype));
}

/* The distribution is the file's, and the values come from the graph's seed. */
static husk_tensor *build_random(hk_onnx_node *node) {
    const husk_tensor *like = node->inputs[0];
    const Hk__Onnx__Attribute *listed = hk_onnx_typed(node, "shape", HK_ONNX_INTS);
    if (!like && (!listed || listed->n_ints > HUSK_MAX_RANK)) return hk_onnx_fail(node, "lacks a shape");
    husk_shape shape = like ? like->shape : husk_shape_of((int)listed->n_ints, listed->ints);
    for (int i = 0; i < shape.rank; i++)
        if (like ? shape.dims[i] == HUSK_UNKNOWN : shape.dims[i] < 0)
            return hk_onnx_unsupported(node, "random values along unnamed open dimensions");
    husk_tensor *y =
        strstr(node->entry->name, "Normal")
            ? husk_normal(node->graph, shape, hk_onnx_float(node, "mean", 0), hk_onnx_float(node, "scale", 1))
            : husk_uniform(node->graph, shape, hk_onnx_float(node, "low", 0), hk_onnx_float(node, "high", 1));
    return husk_cast(y, dtype_attribute(node, like ? like->dtype : HUSK_F32));
}

const hk_onnx_operator hk_onnx_source_operators[] = {
    {"Constant", 0, 0, 0, "value value_float value_floats value_int value_ints", .build = build_constant},
    {"ConstantOfShape", 1, 1, 0, "value", .build = build_constant_of_shape},
    {"EyeLike", 1, 1, 0, "dtype k", .build = build_eye_like},
    {"RandomNormal", 0, 0, 0, "dtype seed mean scale shape", .build = build_random, .follows_mode = true},
    {"RandomNormalLike", 1, 1, 0, "dtype seed mean scale", .build = build_random, .follows_mode = true},
    {"RandomUniform", 0, 0, 0, "dtype seed low high shape", .build = build_random, .follows_mode = true},
    {"RandomUniformLike", 1, 1, 0, "dtype seed low high", .build = build_random, .follows_mode = true},
    {"Range", 3, 3, .build = build_range},
    {"Shape", 1, 1, 0, "start end", .build = build_shape, .typed_by = HK_ONNX_OWN_TYPE},
    {"Size", 1, 1, .unary = size, .typed_by = HK_ONNX_OWN_TYPE},
    {0},
};
