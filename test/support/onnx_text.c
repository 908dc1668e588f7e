#include "test/support/onnx_text.h"

#include "io/onnx/onnx.h"
#include "test/support/support.h"

#include <ctype.h>
#include <stdlib.h>

#define MAX_WORDS 16

typedef struct words {
    char **items;
    size_t count;
} words;

static void *take(hk_pool *pool, size_t count, size_t item_size) {
    void *memory = hk_pool_alloc(pool, count, item_size);
    if (!memory) abort();
    return memory;
}

static void *message(hk_pool *pool, const ProtobufCMessageDescriptor *type) {
    void *memory = take(pool, 1, type->sizeof_message);
    protobuf_c_message_init(type, memory);
    return memory;
}

/* "_" is an empty word, and so are all past the last. */
static words split(hk_pool *pool, char *text, const char *separators) {
    size_t capacity = MAX_WORDS;
    for (const char *c = text; *c; c++) capacity += strchr(separators, *c) != NULL;
    words result = {take(pool, capacity, sizeof(char *)), 0};
    for (size_t i = 0; i < capacity; i++) result.items[i] = take(pool, 1, 1);
    char *rest;
    for (char *word = strtok_r(text, separators, &rest); word; word = strtok_r(NULL, separators, &rest))
        result.items[result.count++] = word + (strcmp(word, "_") == 0);
    return result;
}

static int64_t *integers(hk_pool *pool, char *text, size_t *count) {
    words list = split(pool, text, ",[]");
    int64_t *values = take(pool, list.count, sizeof *values);
    for (size_t i = 0; i < list.count; i++) values[i] = strtoll(list.items[i], NULL, 10);
    *count = list.count;
    return values;
}

static Hk__Onnx__ValueInfo *value_info(hk_pool *pool, words line) {
    Hk__Onnx__ValueInfo *info = message(pool, &hk__onnx__value_info__descriptor);
    Hk__Onnx__TensorType *type = message(pool, &hk__onnx__tensor_type__descriptor);
    info->name = line.items[1];
    info->type = message(pool, &hk__onnx__type__descriptor);
    info->type->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = line.items[0][2] == ':' ? (int32_t)strtol(line.items[0] + 3, NULL, 10) : 1;
    type->shape = message(pool, &hk__onnx__shape__descriptor);
    words dims = split(pool, line.items[2], ",");
    type->shape->dim = take(pool, dims.count, sizeof *type->shape->dim);
    for (size_t i = 0; i < dims.count; i++) {
        Hk__Onnx__Dimension *dim = type->shape->dim[type->shape->n_dim++] =
            message(pool, &hk__onnx__dimension__descriptor);
        dim->has_dim_value = isdigit((unsigned char)dims.items[i][0]) != 0;
        dim->dim_value = strtoll(dims.items[i], NULL, 10);
        if (!dim->has_dim_value) dim->dim_param = dims.items[i];
    }
    return info;
}

static void set_external(hk_pool *pool, Hk__Onnx__Tensor *tensor, char *path) {
    tensor->has_data_location = true;
    tensor->data_location = 1;
    tensor->n_external_data = 2;
    tensor->external_data = take(pool, 2, sizeof *tensor->external_data);
    for (int i = 0; i < 2; i++) {
        tensor->external_data[i] = message(pool, &hk__onnx__entry__descriptor);
        tensor->external_data[i]->key = i ? "offset" : "location";
        tensor->external_data[i]->value = i ? "8" : path;
    }
}

static Hk__Onnx__Tensor *as_halves(hk_pool *pool, Hk__Onnx__Tensor *tensor, words values) {
    uint16_t *halves = take(pool, values.count, sizeof *halves);
    for (size_t i = 0; i < values.count; i++)
        hk_scalars_store(halves + i, &(hk_scalar){.f = strtod(values.items[i], NULL)}, HUSK_F16, 1);
    tensor->data_type = hk_onnx_type(HUSK_F16);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){values.count * sizeof *halves, (uint8_t *)halves};
    return tensor;
}

static Hk__Onnx__Tensor *initializer(hk_pool *pool, words line, uint64_t seed) {
    Hk__Onnx__Tensor *tensor = message(pool, &hk__onnx__tensor__descriptor);
    tensor->name = line.items[1];
    tensor->has_data_type = true;
    tensor->data_type = hk_onnx_type(line.items[0][0] == 'i' ? HUSK_I64 : HUSK_F32);
    if (line.items[0][0] == 'i') {
        tensor->int64_data = integers(pool, line.items[3], &tensor->n_int64_data);
        tensor->dims = take(pool, 1, sizeof *tensor->dims);
        tensor->dims[0] = (int64_t)tensor->n_int64_data;
        tensor->n_dims = strcmp(line.items[0], "ints") == 0;
        return tensor;
    }
    tensor->dims = integers(pool, line.items[2], &tensor->n_dims);
    if (strcmp(line.items[0], "half") == 0) return as_halves(pool, tensor, split(pool, line.items[4], ","));
    if (strcmp(line.items[0], "file") == 0) {
        set_external(pool, tensor, line.items[4]);
        return tensor;
    }
    words values = split(pool, line.items[4], ",");
    tensor->n_float_data = values.count
                               ? values.count
                               : (size_t)husk_shape_count(husk_shape_of((int)tensor->n_dims, tensor->dims));
    tensor->float_data = take(pool, tensor->n_float_data, sizeof(float));
    seeded_floats(tensor->float_data, (int64_t)tensor->n_float_data, seed, -1, 1);
    for (size_t i = 0; i < values.count; i++) tensor->float_data[i] = strtof(values.items[i], NULL);
    return tensor;
}

static void read_graph(hk_pool *pool, char *text, const char *separator, Hk__Onnx__Graph *graph);

static ProtobufCBinaryData nested_graph(hk_pool *pool, char *text) {
    Hk__Onnx__Graph graph = HK__ONNX__GRAPH__INIT;
    for (char *c = strchr(text, '~'); c; c = strchr(c, '~')) *c = ' ';
    read_graph(pool, text, "{|}", &graph);
    uint8_t *bytes = take(pool, hk__onnx__graph__get_packed_size(&graph), 1);
    return (ProtobufCBinaryData){hk__onnx__graph__pack(&graph, bytes), bytes};
}

static Hk__Onnx__Attribute *attribute(hk_pool *pool, char *text) {
    Hk__Onnx__Attribute *result = message(pool, &hk__onnx__attribute__descriptor);
    char *value = strchr(text, '=');
    *value++ = '\0';
    result->name = text;
    result->has_type = true;
    if (value[0] == '[') {
        result->type = HK_ONNX_INTS;
        result->ints = integers(pool, value, &result->n_ints);
    } else if (value[0] == '{') {
        result->type = HK_ONNX_GRAPH;
        result->has_g = true;
        result->g = nested_graph(pool, value);
    } else if (isalpha((unsigned char)value[0]) || strncmp(value, "...", 3) == 0) {
        result->type = HK_ONNX_STRING;
        result->s = value;
    } else {
        result->has_f = strchr(value, '.') != NULL;
        result->has_i = !result->has_f;
        result->type = result->has_f ? HK_ONNX_FLOAT : HK_ONNX_INT;
        result->f = strtof(value, NULL);
        result->i = strtoll(value, NULL, 10);
    }
    return result;
}

static Hk__Onnx__Node *node(hk_pool *pool, words line) {
    Hk__Onnx__Node *result = message(pool, &hk__onnx__node__descriptor);
    words inputs = split(pool, line.items[1], ","), outputs = split(pool, line.items[3], ",");
    words name = split(pool, line.items[0], "@");
    result->op_type = name.items[0];
    if (name.count > 1) result->domain = name.items[1];
    result->input = inputs.items;
    result->n_input = inputs.count;
    result->output = outputs.items;
    result->n_output = outputs.count;
    result->attribute = take(pool, line.count, sizeof *result->attribute);
    for (size_t i = 4; i < line.count; i++)
        result->attribute[result->n_attribute++] = attribute(pool, line.items[i]);
    return result;
}

static void read_graph(hk_pool *pool, char *text, const char *separator, Hk__Onnx__Graph *graph) {
    words lines = split(pool, text, separator);
    graph->input = take(pool, lines.count, sizeof *graph->input);
    graph->output = take(pool, lines.count, sizeof *graph->output);
    graph->initializer = take(pool, lines.count, sizeof *graph->initializer);
    graph->node = take(pool, lines.count, sizeof *graph->node);
    for (size_t i = 0; i < lines.count; i++) {
        words line = split(pool, lines.items[i], " ");
        const char *kind = line.items[0];
        if (isupper((unsigned char)kind[0]))
            graph->node[graph->n_node++] = node(pool, line);
        else if (strcmp(kind, "out") == 0)
            graph->output[graph->n_output++] = value_info(pool, line);
        else if (strcmp(kind, "in") == 0 || strchr(kind, ':'))
            graph->input[graph->n_input++] = value_info(pool, line);
        else if (kind[0])
            graph->initializer[graph->n_initializer++] = initializer(pool, line, i);
    }
}

void put_onnx(const char *path, int opset, const char *text) {
    hk_pool pool = {0};
    Hk__Onnx__Graph graph = HK__ONNX__GRAPH__INIT;
    read_graph(&pool, memcpy(take(&pool, strlen(text) + 1, 1), text, strlen(text) + 1), ";", &graph);
    Hk__Onnx__OperatorSet set = HK__ONNX__OPERATOR_SET__INIT, *sets = &set;
    set.has_version = true;
    set.version = opset;
    Hk__Onnx__Model model = HK__ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = 9;
    model.producer_name = "pytorch";
    model.graph = &graph;
    model.opset_import = &sets;
    model.n_opset_import = 1;
    uint8_t *bytes = take(&pool, hk__onnx__model__get_packed_size(&model), 1);
    assert_ok(hk_file_write(path, bytes, hk__onnx__model__pack(&model, bytes)));
    hk_pool_free(&pool);
}
