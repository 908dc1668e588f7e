/* Reading a node's attributes and arguments. */
#include "io/onnx/import/import.h"

#include "core/ops/cut.h"

const Hk__Onnx__Attribute *hk_onnx_attribute(const Hk__Onnx__Node *message, const char *name) {
    for (size_t i = 0; i < message->n_attribute; i++)
        if (strcmp(message->attribute[i]->name, name) == 0) return message->attribute[i];
    return NULL;
}

const Hk__Onnx__Attribute *hk_onnx_typed(hk_onnx_node *node, const char *name, hk_onnx_attribute_type type) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_attribute(node->message, name);
    if (!attribute || (attribute->type == (int32_t)type && (type != HK_ONNX_TENSOR || attribute->t)))
        return attribute;
    hk_onnx_fail(node, "the attribute '%s' has the wrong type", name);
    return NULL;
}

int64_t hk_onnx_int(hk_onnx_node *node, const char *name, int64_t fallback) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_typed(node, name, HK_ONNX_INT);
    return attribute ? attribute->i : fallback;
}

float hk_onnx_float(hk_onnx_node *node, const char *name, float fallback) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_typed(node, name, HK_ONNX_FLOAT);
    return attribute ? attribute->f : fallback;
}

int hk_onnx_choice(hk_onnx_node *node, const char *name, const char *const *choices, int fallback) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_typed(node, name, HK_ONNX_STRING);
    if (!attribute) return fallback;
    for (int i = 0; choices[i]; i++)
        if (choices[i][0] && strcmp(choices[i], attribute->s) == 0) return i;
    hk_graph_fail(node->graph, HUSK_ERR_UNSUPPORTED, "unsupported: %s '%s'", name, attribute->s);
    return fallback;
}

void hk_onnx_ints(hk_onnx_node *node, const char *name, int count, int64_t *values) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_typed(node, name, HK_ONNX_INTS);
    if (!attribute) return;
    if (attribute->n_ints != (size_t)count) {
        hk_onnx_fail(node, "the attribute '%s' has %zu numbers, not %d", name, attribute->n_ints, count);
        return;
    }
    for (int i = 0; i < count; i++) values[i] = attribute->ints[i];
}

void hk_onnx_works_along(hk_onnx_node *node, const husk_tensor *x, int64_t axis) {
    int rank = x->shape.rank;
    if (axis >= -rank && axis < rank && x->shape.dims[axis < 0 ? axis + rank : axis] < 0)
        node->importer->needs_baked_batch = true;
}

void hk_onnx_works_along_all(hk_onnx_node *node, const hk_onnx_argument *axes) {
    if (!hk_numbers_closed(&axes->known)) node->importer->needs_baked_batch = true;
    for (int i = 0; i < axes->known.count; i++)
        hk_onnx_works_along(node, node->inputs[0], axes->known.scalars[i].i);
}

husk_axes hk_onnx_axes_from(hk_onnx_node *node, const husk_tensor *x, int first) {
    husk_axes axes = {0};
    for (int axis = first; axis < x->shape.rank; axis++) {
        axes.axes[axes.count++] = axis;
        hk_onnx_works_along(node, x, axis);
    }
    return axes;
}

int hk_onnx_axis(hk_onnx_node *node, const husk_tensor *x, int64_t fallback) {
    int axis;
    if (hk_axis_normalize(hk_onnx_int(node, "axis", fallback), x->shape.rank, &axis) != HUSK_OK) {
        hk_graph_failed(node->graph);
        return -1;
    }
    hk_onnx_works_along(node, x, axis);
    return axis;
}

bool hk_onnx_is_wanted(const hk_onnx_node *node, int output) {
    if (output >= node->output_count) return false;
    const hk_onnx_value *value = hk_onnx_value_find(node->importer->body, node->message->output[output]);
    return value && value->is_used;
}

bool hk_onnx_scalar(hk_onnx_node *node, int input, double *value) {
    const husk_tensor *tensor = node->inputs[input];
    const hk_scalar *scalars =
        tensor && hk_count(tensor) == 1 ? hk_onnx_scalars(node->importer, node->values[input]) : NULL;
    if (scalars) *value = hk_scalar_to_double(*scalars, tensor->dtype);
    return scalars != NULL;
}

static hk_onnx_argument listed(hk_onnx_node *node, size_t count, const int64_t *values) {
    if (count > HK_MAX_NUMBERS)
        return (hk_onnx_argument){.tensor = hk_onnx_fail(node, "a list of %zu axes or sizes", count)};
    hk_onnx_argument argument = {.known.count = (int)count};
    for (size_t i = 0; i < count; i++) argument.known.scalars[i].i = values[i];
    argument.tensor = husk_constant(node->graph, HUSK_I64, HUSK_SHAPE((int64_t)count), argument.known.scalars,
                                    count * sizeof *values);
    return argument;
}

husk_tensor *hk_onnx_deciding(const hk_onnx_value *value) {
    return value->is_costly && !value->is_constant && hk_count(value->tensor) >= 0 ? hk_cut(value->tensor)
                                                                                   : value->tensor;
}

hk_onnx_argument hk_onnx_argument_of(hk_onnx_node *node, int input, const char *attribute_name) {
    hk_onnx_argument argument = {0};
    if (input >= 0 && node->values[input]) {
        if (hk_onnx_numbers(node->importer, node->values[input], &argument.known))
            argument.tensor = hk_onnx_deciding(node->values[input]);
        return argument;
    }
    const Hk__Onnx__Attribute *attribute =
        attribute_name ? hk_onnx_typed(node, attribute_name, HK_ONNX_INTS) : NULL;
    return attribute ? listed(node, attribute->n_ints, attribute->ints) : argument;
}

hk_onnx_argument hk_onnx_argument_from(husk_tensor *tensor) {
    hk_onnx_argument argument = {.tensor = tensor};
    if (tensor && hk_numbers_unknown(tensor, &argument.known) != HUSK_OK)
        argument.tensor = hk_graph_failed(tensor->graph);
    return argument;
}

hk_onnx_argument hk_onnx_counting(hk_onnx_node *node, int count, int64_t first, int64_t step) {
    int64_t values[HK_MAX_NUMBERS] = {0};
    for (int i = 0; i < count && i < HK_MAX_NUMBERS; i++) values[i] = first + i * step;
    return listed(node, (size_t)count, values);
}

husk_tensor *hk_onnx_dynamic(const hk_op *op, const hk_dynamic_attrs *attrs, husk_tensor *x,
                             const hk_onnx_argument *arguments) {
    husk_tensor *inputs[1 + HK_MAX_ARGUMENTS] = {x};
    hk_numbers known[HK_MAX_ARGUMENTS] = {{0}};
    int first = op == &hk_op_range_by ? 0 : 1;
    for (int i = 0; first + i < op->input_count; i++) {
        inputs[first + i] = arguments[i].tensor;
        known[i] = arguments[i].known;
    }
    return hk_dynamic(op, attrs, inputs, known);
}
