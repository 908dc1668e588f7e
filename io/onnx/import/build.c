/* Building the nodes of a body, one after the other. */
#include "io/onnx/import/import.h"

#include "husk/shape.h"

#define MAX_OPERANDS 65536
#define MIN_SLOTS 8 /* so that a builder may look at optional inputs and outputs that are not listed */

static husk_status gather_inputs(hk_onnx_node *node) {
    const hk_onnx_operator *entry = node->entry;
    bool variadic = entry->max_inputs == HK_ONNX_VARIADIC;
    if (node->input_count < entry->min_inputs || (!variadic && node->input_count > entry->max_inputs))
        return hk_fail(HUSK_ERR_FORMAT, "cannot take %d inputs", node->input_count);
    /* A loop may leave out its count and its condition. */
    int first_optional = node->step->body ? 0 : variadic ? node->input_count : entry->min_inputs;
    for (int i = 0; i < node->input_count; i++) {
        const char *name = node->message->input[i];
        if (!name[0] && i >= first_optional) continue;
        hk_onnx_value *value = node->values[i] = hk_onnx_value_find(node->importer->body, name);
        if (!value) return hk_fail(HUSK_ERR_FORMAT, "nothing computes its input '%s'", name);
        bool is_state = i < MIN_SLOTS && (entry->state_inputs >> i & 1) && value->stored.data;
        node->inputs[i] = is_state ? hk_onnx_value_as_state(node->importer, value)
                                   : hk_onnx_value_tensor(node->importer, value);
        if (!node->inputs[i]) return hk_failure();
    }
    if (entry->typed_by != HK_ONNX_OWN_TYPE && node->values[entry->typed_by])
        node->carried[0] = node->values[entry->typed_by]->carried;
    return HUSK_OK;
}

/* Before opset 7, the second operand may line up with the first from a given axis on, and not at the end. */
static void align_early_broadcast(hk_onnx_node *node) {
    if (node->opset >= 7 || node->input_count != 2 || !node->inputs[1] ||
        !hk_onnx_int(node, "broadcast", 0) || !hk_onnx_attribute(node->message, "axis"))
        return;
    int axis = hk_onnx_axis(node, node->inputs[0], 0), rank = node->inputs[1]->shape.rank;
    husk_axes after = {0};
    while (axis >= 0 && axis + rank + after.count < node->inputs[0]->shape.rank) {
        after.axes[after.count] = rank + after.count;
        after.count++;
    }
    node->inputs[1] = husk_unsqueeze(node->inputs[1], after);
}

static husk_tensor *call_builder(hk_onnx_node *node) {
    const hk_onnx_operator *entry = node->entry;
    if (entry->build) return entry->build(node);
    if (entry->unary) return entry->unary(node->inputs[0]);
    husk_tensor *result = node->inputs[0];
    for (int i = 1; i < node->input_count; i++) result = entry->binary(result, node->inputs[i]);
    return result;
}

static bool has_constant_inputs(const hk_onnx_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->values[i] && !node->values[i]->is_constant) return false;
    return !node->entry->follows_mode && !node->step->body;
}

static bool has_costly_inputs(const hk_onnx_node *node) {
    if (strcmp(node->entry->name, "Shape") == 0 || strcmp(node->entry->name, "Size") == 0) return false;
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = node->inputs[i] ? hk_count(node->inputs[i]) : 0;
        if (count < 0 || count > HK_ONNX_SMALL || (node->values[i] && node->values[i]->is_costly))
            return true;
    }
    return node->step->body != NULL;
}

static husk_status publish(hk_onnx_node *node, int output, hk_onnx_value *value) {
    hk_onnx_importer *importer = node->importer;
    husk_tensor *tensor = hk_onnx_widened(importer, node->outputs[output]);
    const hk_onnx_carried *carried = node->carried[output];
    value->carried = tensor && carried && carried->carrier == tensor->dtype ? carried : NULL;
    /* Integers must wrap where the carrier does not. No arithmetic takes a small float. */
    if (value->carried && !hk_is_float(carried->carrier)) tensor = hk_onnx_narrowed(tensor, carried, false);
    if (!tensor) return husk_graph_status(node->graph);

    value->tensor = tensor;
    value->is_constant =
        hk_count(tensor) >= 0 && hk_count(tensor) <= HK_ONNX_SMALL && has_constant_inputs(node);
    value->is_costly = has_costly_inputs(node);
    value->scalars = NULL;
    value->sizes = NULL;
    if (output == 0) hk_onnx_fold(node, value);
    HK_TRY(husk_graph_status(node->graph));
    if (value->is_constant || value->sizes) return HUSK_OK;
    importer->has_doubles |= value->carried && value->carried->type == HK_ONNX_DOUBLE;
    if (value->is_output || importer->body->parent) return HUSK_OK;
    /* Under these names a program finds where to cut a model. */
    const char *name = hk_onnx_free_name(importer, value->name);
    return name && husk_name(value->tensor, name) ? HUSK_OK : hk_failure();
}

static husk_status build_step(hk_onnx_importer *importer, const hk_onnx_step *step) {
    const Hk__Onnx__Node *message = step->message;
    if (message->n_input > MAX_OPERANDS || message->n_output > MAX_OPERANDS || message->n_output == 0)
        return hk_fail(HUSK_ERR_FORMAT, "has %zu inputs and %zu outputs", message->n_input,
                       message->n_output);
    const hk_onnx_value *first = hk_onnx_value_find(importer->body, message->output[0]);
    if (first && first->stored.data) return HUSK_OK; /* an Identity that was untied */

    hk_pool *pool = &importer->pool;
    hk_onnx_node node = {.importer = importer,
                         .graph = importer->graph,
                         .message = message,
                         .entry = step->entry,
                         .step = step,
                         .opset = importer->opset,
                         .input_count = (int)message->n_input,
                         .output_count = (int)message->n_output};
    node.values = hk_pool_alloc(pool, hk_max(node.input_count, MIN_SLOTS), sizeof *node.values);
    node.inputs = hk_pool_alloc(pool, hk_max(node.input_count, MIN_SLOTS), sizeof *node.inputs);
    node.outputs = hk_pool_alloc(pool, hk_max(node.output_count, MIN_SLOTS), sizeof *node.outputs);
    node.carried = hk_pool_alloc(pool, hk_max(node.output_count, MIN_SLOTS), sizeof *node.carried);
    if (!node.values || !node.inputs || !node.outputs || !node.carried) return hk_failure();
    HK_TRY(gather_inputs(&node));
    align_early_broadcast(&node);
    HK_TRY(husk_graph_status(node.graph));
    node.outputs[0] = call_builder(&node);
    HK_TRY(husk_graph_status(node.graph));
    if (!node.outputs[0]) return hk_failure();

    /* An optional output that the builder left out is an error only where it is used. */
    for (int i = 0; i < node.output_count; i++) {
        hk_onnx_value *value = hk_onnx_value_find(importer->body, message->output[i]);
        if (value && node.outputs[i]) HK_TRY(publish(&node, i, value));
    }
    return HUSK_OK;
}

/* The work of going through a body once, in the units of the importer's budget. */
static int64_t cost_of(const Hk__Onnx__Graph *graph) {
    size_t cost = 1 + graph->n_input + graph->n_output;
    for (size_t i = 0; i < graph->n_node; i++) cost += 1 + graph->node[i]->n_input + graph->node[i]->n_output;
    return (int64_t)cost;
}

husk_status hk_onnx_build(hk_onnx_importer *importer, hk_onnx_body *body) {
    if (body->parent) importer->step_budget -= cost_of(body->message);
    if (importer->step_budget < 0)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: loops that unroll to so many nodes");
    hk_onnx_body *outer = importer->body;
    const char *outer_layer = importer->graph->layer;
    importer->body = body;
    husk_status status = HUSK_OK;
    for (size_t i = 0; i < body->message->n_node && status == HUSK_OK; i++) {
        const Hk__Onnx__Node *message = body->message->node[i];
        if (message->name[0]) hk_enter_layer(importer->graph, message->name);
        status = build_step(importer, &body->steps[i]);
        importer->graph->layer = outer_layer;
        if (status != HUSK_OK) hk_add_context("node %zu (%s)", i, message->op_type);
    }
    importer->body = outer;
    return status;
}

hk_onnx_value *hk_onnx_result(hk_onnx_importer *importer, hk_onnx_body *body, size_t output) {
    hk_onnx_value *value = hk_onnx_value_find(body, body->message->output[output]->name);
    return value->tensor || hk_onnx_value_tensor(importer, value) ? value : NULL;
}
