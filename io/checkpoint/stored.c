#include "io/checkpoint/stored.h"

#include <math.h>
#include <stdlib.h>

#define CONVERSION_CHUNK 1024

husk_status hk_stored_describe(hk_stored *tensor, husk_dtype dtype, size_t rank, const int64_t *dims) {
    if (hk_unit_size(dtype) == 0) return hk_fail(HUSK_ERR_UNSUPPORTED, "unknown element type %u", dtype);
    if (rank > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "rank %zu is above the limit of %d", rank, HUSK_MAX_RANK);
    husk_shape shape = husk_shape_of((int)rank, dims);
    if (husk_shape_count(shape) < 0 || hk_shape_check(shape) != HUSK_OK)
        return hk_fail(HUSK_ERR_FORMAT, "a dimension is negative, or the tensor is impossibly large");
    if (hk_type_check(dtype, shape) != HUSK_OK) return hk_fail(HUSK_ERR_FORMAT, "%s", husk_last_error());
    *tensor = (hk_stored){dtype, shape, NULL, husk_bytes_of(dtype, shape)};
    return HUSK_OK;
}

husk_tensor *hk_stored_variable(husk_graph *graph, const char *name, bool is_parameter,
                                const hk_stored *value) {
    if (hk_lookup(graph, name))
        return hk_graph_fail(graph, HUSK_ERR_FORMAT, "two tensors are called '%s'", name);
    if (is_parameter && value->dtype != HUSK_F32)
        return hk_graph_fail(graph, HUSK_ERR_FORMAT, "parameter '%s' is not f32", name);
    husk_tensor *tensor = is_parameter ? husk_parameter(graph, name, value->shape, HUSK_ZEROS)
                                       : husk_variable(graph, name, value->dtype, value->shape, HUSK_ZEROS);
    if (!tensor) return NULL;
    return hk_variable_write(tensor->variable, value->data) == HUSK_OK ? tensor : hk_graph_failed(graph);
}

static void convert_floats(char *to, husk_dtype to_dtype, const char *from, husk_dtype from_dtype,
                           int64_t count) {
    hk_scalar scalars[CONVERSION_CHUNK];
    for (int64_t done = 0; done < count; done += CONVERSION_CHUNK) {
        int64_t chunk = hk_min(CONVERSION_CHUNK, count - done);
        hk_scalars_load(scalars, from + done * husk_dtype_size(from_dtype), from_dtype, chunk);
        hk_scalars_store(to + done * husk_dtype_size(to_dtype), scalars, to_dtype, chunk);
    }
}

void *hk_variable_export(hk_variable *variable, husk_dtype dtype) {
    void *value = hk_alloc(hk_variable_bytes(variable), 1);
    if (!value || hk_variable_read(variable, value) != HUSK_OK) {
        free(value);
        return NULL;
    }
    if (dtype == variable->dtype) return value;
    int64_t count = husk_shape_count(variable->shape);
    void *converted = hk_alloc((size_t)count, husk_dtype_size(dtype));
    if (converted) convert_floats(converted, dtype, value, variable->dtype, count);
    free(value);
    return converted;
}

bool hk_next_weight(const husk_graph *graph, int *position, hk_named *weight) {
    const hk_named_list *names = &graph->roles[HUSK_NAMED];
    while (*position < names->count) {
        *weight = names->items[(*position)++];
        const husk_tensor *tensor = weight->tensor;
        bool is_weight = tensor->op == &hk_op_parameter || tensor->op == &hk_op_variable;
        if (is_weight && hk_is_own_name(tensor, weight->name)) return true;
    }
    return false;
}

bool *hk_model_nodes(const husk_graph *graph, hk_pool *pool) {
    bool *needed = hk_pool_alloc(pool, (size_t)graph->node_count, sizeof *needed);
    if (!needed) return NULL;
    const hk_named_list *outputs = &graph->roles[HUSK_OUTPUTS], *inputs = &graph->roles[HUSK_INPUTS];
    int last = -1;
    for (int i = 0; i < outputs->count; i++) {
        needed[outputs->items[i].tensor->id] = true;
        last = (int)hk_max(last, outputs->items[i].tensor->id);
    }
    for (int i = 0; i < inputs->count; i++)
        if (inputs->items[i].tensor->id < last) needed[inputs->items[i].tensor->id] = true;
    hk_mark_ancestors(graph, needed);
    return needed;
}

husk_status hk_refuse_blocks(const husk_graph *graph, const bool *needed, const char *format) {
    for (int i = 0; i < graph->node_count; i++) {
        const husk_tensor *node = graph->nodes[i];
        if (hk_is_quantized(node->dtype) && (needed ? needed[i] : node->op == &hk_op_variable))
            return hk_fail(HUSK_ERR_UNSUPPORTED, "%s cannot store '%s', which is %s; save as .gguf or .husk",
                           format, node->name ? node->name : node->op->name, husk_dtype_name(node->dtype));
    }
    return HUSK_OK;
}

/* A variable may hold minus infinity on purpose, as the mask of an attention does. */
static husk_status check_finite(const husk_tensor *weight, husk_dtype dtype, bool *is_finite) {
    char *value = hk_variable_export(weight->variable, dtype);
    if (!value) return hk_failure();
    hk_scalar scalars[CONVERSION_CHUNK];
    for (int64_t done = 0, count = hk_count(weight); done < count; done += CONVERSION_CHUNK) {
        int64_t chunk = hk_min(CONVERSION_CHUNK, count - done);
        hk_scalars_load(scalars, value + done * husk_dtype_size(dtype), dtype, chunk);
        for (int64_t i = 0; i < chunk; i++)
            *is_finite &= isfinite(scalars[i].f) || (scalars[i].f < 0 && weight->op == &hk_op_variable);
    }
    free(value);
    return HUSK_OK;
}

husk_status hk_check_saved_weights(const husk_graph *graph, const char *path, husk_dtype float_type) {
    hk_named weight;
    bool is_finite = true;
    for (int i = 0; is_finite && hk_next_weight(graph, &i, &weight);) {
        husk_dtype dtype = weight.tensor->dtype == HUSK_F32 ? float_type : weight.tensor->dtype;
        if (hk_is_float(dtype)) HK_TRY(check_finite(weight.tensor, dtype, &is_finite));
    }
    if (is_finite) return HUSK_OK;
    if (hk_exists(path))
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: is left as it was, because '%s' is not finite as %s", path,
                       weight.name, husk_dtype_name(float_type));
    hk_notice("%s: '%s' is not finite as %s", path, weight.name, husk_dtype_name(float_type));
    return HUSK_OK;
}
