#include "core/ops/custom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/op_table.h"
#include "husk/math.h"

#define MAX_NAME_LENGTH 100
#define FULL_NAME_BYTES (sizeof HK_CUSTOM_PREFIX + MAX_NAME_LENGTH)

/* Never a node's op: the key under which devices list their kernel for all of these. */
const hk_op hk_op_custom = {.name = "custom", .op_class = HK_KERNEL, .input_count = HK_ANY_INPUTS};

/* --- What the forms' rules share ----------------------------------------------------------------------- */

husk_op_call hk_custom_call(const husk_tensor *node) {
    return (husk_op_call){.inputs = node->inputs,
                          .shape = node->shape,
                          .attrs = node->attrs,
                          .user = node->op->custom->user,
                          .training = hk_custom_notes_of(node).training != 0};
}

static husk_status infer_same_shape(husk_tensor *node) {
    for (int i = 1; i < node->input_count; i++) {
        husk_shape other = node->inputs[i]->shape;
        bool agrees = other.rank == node->shape.rank;
        for (int axis = 0; agrees && axis < other.rank; axis++) {
            agrees = hk_dims_agree(node->shape.dims[axis], other.dims[axis]);
            node->shape.dims[axis] = hk_dims_merge(node->shape.dims[axis], other.dims[axis]);
        }
        if (!agrees) return hk_fail(HUSK_ERR_SHAPE, "the inputs must have one shape");
    }
    return HUSK_OK;
}

husk_status hk_custom_check_inputs(husk_tensor *node, bool has_rule) {
    for (int i = 0; i < node->input_count; i++)
        if (hk_is_float(node->inputs[i]->dtype) && node->inputs[i]->dtype != HUSK_F32)
            return hk_fail(HUSK_ERR_ARGUMENT, "input %d must be f32 or an integer type", i);
    return has_rule ? HUSK_OK : infer_same_shape(node);
}

husk_status hk_custom_check_shape(const husk_graph *graph, husk_shape *shape) {
    /* A rule that does arithmetic on a dimension which is still open gives some other negative number. */
    for (int axis = 0; axis < shape->rank && axis < HUSK_MAX_RANK; axis++)
        if (shape->dims[axis] < 0 && hk_symbol_index(graph, shape->dims[axis]) < 0)
            shape->dims[axis] = HUSK_UNKNOWN;
    return hk_shape_check(*shape);
}

husk_tensor *hk_custom_checked_gradient(const husk_tensor *node, husk_tensor *gradient, int index) {
    const husk_tensor *input = node->inputs[index];
    if (!gradient && node->graph->status != HUSK_OK) return NULL;
    if (gradient && gradient->graph == node->graph && gradient->dtype == HUSK_F32 &&
        hk_shape_equal(gradient->shape, input->shape))
        return gradient;
    return hk_graph_fail(node->graph, HUSK_ERR_SHAPE,
                         "%s: the gradient rule must give f32 %s for input %d, made from its own operands",
                         node->op->name, hk_shape_text(input->shape).chars, index);
}

/* --- Registering --------------------------------------------------------------------------------------- */

static bool is_valid_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = name ? strlen(name) : 0;
    return length > 0 && length <= MAX_NAME_LENGTH && strspn(name, allowed) == length;
}

static husk_status check_definition(const hk_custom *custom) {
    if (!is_valid_name(custom->name))
        return hk_fail(HUSK_ERR_ARGUMENT, "an op's name must be 1 to %d letters, digits, '_', '-' or '.'",
                       MAX_NAME_LENGTH);
    if (custom->op.input_count < 1 || custom->op.input_count > HUSK_OP_MAX_INPUTS)
        return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" must have 1 to %d inputs, not %d", custom->name,
                       HUSK_OP_MAX_INPUTS, custom->op.input_count);
    if (custom->attr_bytes > HUSK_OP_MAX_ATTR_BYTES)
        return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" has more than %d bytes of attributes", custom->name,
                       HUSK_OP_MAX_ATTR_BYTES);
    if (custom->has_reference || custom->opencl) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" has neither a reference nor OpenCL source", custom->name);
}

static size_t text_bytes(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const char *keep_text(char **cursor, const char *text) {
    if (!text) return NULL;
    char *copy = memcpy(*cursor, text, text_bytes(text));
    *cursor += text_bytes(text);
    return copy;
}

husk_status hk_custom_register(const hk_custom *custom) {
    HK_TRY(check_definition(custom));
    hk_custom *kept =
        hk_alloc(1, sizeof *kept + FULL_NAME_BYTES + text_bytes(custom->opencl) + text_bytes(custom->file));
    if (!kept) return hk_failure();
    *kept = *custom;

    char *name = (char *)(kept + 1), *cursor = name + FULL_NAME_BYTES;
    (void)snprintf(name, FULL_NAME_BYTES, HK_CUSTOM_PREFIX "%s", custom->name);
    kept->name = name + strlen(HK_CUSTOM_PREFIX);
    kept->opencl = keep_text(&cursor, custom->opencl);
    kept->file = keep_text(&cursor, custom->file);
    kept->op.name = name;
    kept->op.attr_bytes += hk_round_up((int64_t)custom->attr_bytes, sizeof(int64_t));
    kept->op.custom = kept;
    husk_status status = hk_op_register(&kept->op);
    if (status != HUSK_OK) free(kept);
    return status;
}

/* --- Applying ------------------------------------------------------------------------------------------ */

static const hk_op *find_custom(const char *name) {
    char full[FULL_NAME_BYTES];
    if (!is_valid_name(name)) return NULL;
    (void)snprintf(full, sizeof full, HK_CUSTOM_PREFIX "%s", name);
    return hk_op_find(full);
}

husk_tensor *husk_op_apply(const char *name, int input_count, husk_tensor *const *inputs, const void *attrs,
                           size_t attr_bytes) {
    if (input_count < 1 || !inputs) {
        hk_set_error(HUSK_ERR_ARGUMENT, "an op needs at least one input");
        return NULL;
    }
    for (int i = 0; i < input_count; i++)
        if (!inputs[i]) return NULL;
    husk_graph *graph = inputs[0]->graph;
    const hk_op *op = find_custom(name);
    if (!op) return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "no op \"%s\" is registered", name ? name : "");
    size_t given_bytes = attrs ? attr_bytes : 0;
    if (input_count != op->input_count || given_bytes != op->custom->attr_bytes)
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT,
                             "op \"%s\" takes %d inputs and %zu bytes of attributes, not %d and %zu", name,
                             op->input_count, op->custom->attr_bytes, input_count, given_bytes);

    int64_t words[(HUSK_OP_MAX_ATTR_BYTES + sizeof(hk_custom_notes)) / sizeof(int64_t)] = {0};
    if (attrs) memcpy(words, attrs, attr_bytes);
    husk_tensor *operands[HUSK_OP_MAX_INPUTS];
    for (int i = 0; i < input_count; i++) {
        bool as_f32 = hk_is_float(inputs[i]->dtype) || op->op_class == HK_MAP;
        operands[i] = as_f32 ? husk_cast(inputs[i], HUSK_F32) : inputs[i];
    }
    return hk_node_new(&(hk_node_spec){.op = op,
                                       .input_count = input_count,
                                       .inputs = operands,
                                       .attrs = words,
                                       .stream = op->random ? hk_new_stream(graph) : 0});
}
