/* Building the nodes of an ONNX graph. */
#include "io/onnx/export/export.h"

#define MAX_ATTRIBUTES 12
#define MAX_OUTPUTS 3
#define NAME_BYTES 24

const char *hk_onnx_inexpressible(hk_onnx_exporter *e, const char *what) {
    if (!e->failed) hk_set_error(HUSK_ERR_UNSUPPORTED, "ONNX cannot express %s", what);
    e->failed = true;
    return "";
}

void *hk_onnx_export_alloc(hk_onnx_exporter *e, size_t count, size_t item_size) {
    void *memory = e->failed ? NULL : hk_pool_alloc(&e->pool, count, item_size);
    if (!memory) e->failed = true;
    return memory;
}

static char *new_name(hk_onnx_exporter *e) {
    char *name = hk_onnx_export_alloc(e, NAME_BYTES, 1);
    if (!name) return NULL;
    do snprintf(name, NAME_BYTES, "value_%d", e->next_name++);
    while (hk_lookup(e->graph, name));
    return name;
}

const char *hk_onnx_emit_list(hk_onnx_exporter *e, const char *op_type, int count,
                              const char *const *inputs) {
    Hk__Onnx__Node *node = hk_onnx_export_alloc(e, 1, sizeof *node);
    char **names = hk_onnx_export_alloc(e, (size_t)count + MAX_OUTPUTS, sizeof *names), *output = new_name(e);
    Hk__Onnx__Attribute **attributes = hk_onnx_export_alloc(e, MAX_ATTRIBUTES, sizeof *attributes);
    if (!node || !names || !output || !attributes ||
        !hk_reserve(&e->nodes, &e->node_capacity, e->node_count + 1, sizeof *e->nodes)) {
        e->failed = true;
        return "";
    }
    hk__onnx__node__init(node);
    for (int i = 0; i < count; i++) names[i] = (char *)inputs[i];
    names[count] = output;
    node->op_type = (char *)op_type;
    node->input = names;
    node->n_input = (size_t)count;
    node->output = names + count;
    node->n_output = 1;
    node->attribute = attributes;
    e->nodes[e->node_count++] = node;
    return output;
}

static const char *with(hk_onnx_exporter *e, const char *name, hk_onnx_attribute_type type,
                        Hk__Onnx__Attribute attribute) {
    Hk__Onnx__Attribute *copy = hk_onnx_export_alloc(e, 1, sizeof *copy);
    if (!copy) return "";
    *copy = attribute;
    copy->name = (char *)name;
    copy->has_type = true;
    copy->type = type;
    Hk__Onnx__Node *node = e->nodes[e->node_count - 1];
    node->attribute[node->n_attribute++] = copy;
    return node->output[0];
}

const char *hk_with_int(hk_onnx_exporter *e, const char *name, int64_t value) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.has_i = true;
    attribute.i = value;
    return with(e, name, HK_ONNX_INT, attribute);
}

const char *hk_with_ints(hk_onnx_exporter *e, const char *name, int count, const int64_t *values) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.n_ints = (size_t)count;
    attribute.ints = hk_onnx_export_alloc(e, attribute.n_ints, sizeof *values);
    for (int i = 0; attribute.ints && i < count; i++) attribute.ints[i] = values[i];
    return with(e, name, HK_ONNX_INTS, attribute);
}

const char *hk_with_float(hk_onnx_exporter *e, const char *name, double value) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.has_f = true;
    attribute.f = (float)value;
    return with(e, name, HK_ONNX_FLOAT, attribute);
}

const char *hk_with_string(hk_onnx_exporter *e, const char *name, const char *value) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.s = (char *)value;
    return with(e, name, HK_ONNX_STRING, attribute);
}

const char *hk_with_strings(hk_onnx_exporter *e, const char *name, const char *only_value) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.n_strings = 1;
    attribute.strings = hk_onnx_export_alloc(e, 1, sizeof *attribute.strings);
    if (attribute.strings) attribute.strings[0] = (char *)only_value;
    return with(e, name, HK_ONNX_STRINGS, attribute);
}

const char *hk_with_output(hk_onnx_exporter *e) {
    char *name = new_name(e);
    if (!name) return "";
    Hk__Onnx__Node *node = e->nodes[e->node_count - 1];
    return node->output[node->n_output++] = name;
}

Hk__Onnx__Tensor *hk_onnx_tensor_message(hk_onnx_exporter *e, const char *name, const hk_stored *value) {
    Hk__Onnx__Tensor *tensor = hk_onnx_export_alloc(e, 1, sizeof *tensor);
    int64_t *dims = hk_onnx_export_alloc(e, HUSK_MAX_RANK, sizeof *dims);
    if (!tensor || !dims) return NULL;
    hk__onnx__tensor__init(tensor);
    if (name) tensor->name = (char *)name;
    tensor->dims = memcpy(dims, value->shape.dims, sizeof value->shape.dims);
    tensor->n_dims = (size_t)value->shape.rank;
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = hk_onnx_type(value->dtype);
    tensor->raw_data = (ProtobufCBinaryData){value->bytes, (uint8_t *)value->data};
    return tensor;
}

const char *hk_emit_constant(hk_onnx_exporter *e, const hk_stored *value) {
    Hk__Onnx__Attribute attribute = HK__ONNX__ATTRIBUTE__INIT;
    attribute.t = hk_onnx_tensor_message(e, NULL, value);
    hk_onnx_emit_list(e, "Constant", 0, NULL);
    return with(e, "value", HK_ONNX_TENSOR, attribute);
}

const char *hk_emit_scalars(hk_onnx_exporter *e, husk_dtype dtype, husk_shape shape,
                            const hk_scalar *scalars) {
    int64_t count = husk_shape_count(shape);
    void *data = hk_onnx_export_alloc(e, (size_t)count, husk_dtype_size(dtype));
    if (data) hk_scalars_store(data, scalars, dtype, count);
    return hk_emit_constant(e, &(hk_stored){dtype, shape, data, (size_t)count * husk_dtype_size(dtype)});
}

const char *hk_emit_scalar(hk_onnx_exporter *e, husk_dtype dtype, double value) {
    hk_scalar scalar = hk_scalar_from_double(value, dtype);
    return hk_emit_scalars(e, dtype, HUSK_SCALAR, &scalar);
}

const char *hk_emit_ints(hk_onnx_exporter *e, int count, const int64_t *values) {
    int64_t *data = hk_onnx_export_alloc(e, (size_t)count, sizeof *data);
    for (int i = 0; data && i < count; i++) data[i] = values[i];
    return hk_emit_constant(e, &(hk_stored){HUSK_I64, HUSK_SHAPE(count), data, (size_t)count * sizeof *data});
}

const char *hk_emit_axes(hk_onnx_exporter *e, int64_t mask) {
    int64_t axes[HUSK_MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < HUSK_MAX_RANK; axis++)
        if (mask >> axis & 1) axes[count++] = axis;
    return hk_emit_ints(e, count, axes);
}

const char *hk_emit_cast(hk_onnx_exporter *e, const char *value, husk_dtype from, husk_dtype to) {
    if (from == to) return value;
    hk_emit(e, "Cast", value);
    return hk_with_int(e, "to", hk_onnx_type(to));
}

husk_dtype hk_onnx_wide_type(husk_dtype dtype) {
    return hk_is_float(dtype) ? HUSK_F32 : dtype == HUSK_I64 ? HUSK_I64 : HUSK_I32;
}

const char *hk_emit_size(hk_onnx_exporter *e, const char *value, int64_t axis) {
    hk_emit(e, "Shape", value);
    hk_with_int(e, "start", axis);
    return hk_with_int(e, "end", axis + 1);
}

static const char *emit_dimension(hk_onnx_exporter *e, int64_t dim) {
    if (dim >= HUSK_UNKNOWN) return hk_emit_list(e, dim);
    const hk_named_list *inputs = &e->graph->roles[HUSK_INPUTS];
    for (int i = 0; i < inputs->count; i++) {
        const husk_tensor *input = inputs->items[i].tensor;
        for (int axis = 0; e->names[input->id] && axis < input->shape.rank; axis++)
            if (input->shape.dims[axis] == dim) return hk_emit_size(e, e->names[input->id], axis);
    }
    int64_t size = e->graph->symbols[hk_symbol_index(e->graph, dim)].size;
    return size >= 0 ? hk_emit_list(e, size)
                     : hk_onnx_inexpressible(e, "a dimension that no input has and that was never set");
}

const char *hk_emit_shape(hk_onnx_exporter *e, husk_shape shape) {
    bool has_symbols = false;
    for (int i = 0; i < shape.rank; i++) has_symbols |= shape.dims[i] < HUSK_UNKNOWN;
    if (!has_symbols) return hk_emit_ints(e, shape.rank, shape.dims);
    const char *dims[HUSK_MAX_RANK];
    for (int i = 0; i < shape.rank; i++) dims[i] = emit_dimension(e, shape.dims[i]);
    hk_onnx_emit_list(e, "Concat", shape.rank, dims);
    return hk_with_int(e, "axis", 0);
}

const char *hk_emit_counting(hk_onnx_exporter *e, const char *size) {
    const char *zero = hk_emit_scalar(e, HUSK_I64, 0), *one = hk_emit_scalar(e, HUSK_I64, 1);
    return hk_emit(e, "Range", zero, hk_emit(e, "Squeeze", size), one);
}

const char *hk_emit_slice(hk_onnx_exporter *e, const char *value, int64_t axis, int64_t start, int64_t stop,
                          int64_t step) {
    const char *starts = hk_emit_list(e, start), *stops = hk_emit_list(e, stop),
               *axes = hk_emit_list(e, axis);
    return hk_emit(e, "Slice", value, starts, stops, axes, hk_emit_list(e, step));
}
