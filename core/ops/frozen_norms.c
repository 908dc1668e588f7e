/* Fine-tuning: a batch norm whose parameters are frozen keeps its statistics too. */
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "core/ops/norm.h"

static bool is_frozen_norm(const husk_tensor *node, const bool *trained) {
    if (node->op != &hk_op_batch_norm || ((const hk_batch_norm_attrs *)node->attrs)->eval) return false;
    const husk_tensor *weight = node->inputs[1], *bias = node->inputs[2];
    if (trained[weight->id] || trained[bias->id]) return false;
    return weight->op == &hk_op_parameter || bias->op == &hk_op_parameter;
}

/* `node` over the twins of its inputs, or itself if nothing about it changes. */
static husk_tensor *twin_of(husk_tensor *node, husk_tensor *const *twins, bool pin) {
    bool changed = pin;
    for (int i = 0; i < node->input_count; i++) changed |= twins[node->inputs[i]->id] != node->inputs[i];
    if (!changed) return node;

    husk_tensor **inputs = hk_alloc(node->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    for (int i = 0; i < node->input_count; i++) inputs[i] = twins[node->inputs[i]->id];
    hk_node_spec spec = hk_spec_of(node);
    spec.inputs = inputs;
    hk_batch_norm_attrs pinned;
    if (pin) {
        pinned = *(const hk_batch_norm_attrs *)node->attrs;
        pinned.eval = 1;
        spec.attrs = &pinned;
    }
    const char *outer = node->graph->layer;
    node->graph->layer = node->layer;
    husk_tensor *twin = hk_node_new(&spec);
    node->graph->layer = outer;
    free(inputs);
    return twin;
}

static husk_status make_twins(husk_graph *graph, const bool *needed, const bool *trained,
                              husk_tensor **twins) {
    for (int id = 0, end = graph->node_count; id < end; id++) {
        if (!needed[id]) continue;
        twins[id] = twin_of(graph->nodes[id], twins, is_frozen_norm(graph->nodes[id], trained));
        if (!twins[id]) return hk_failure();
    }
    return HUSK_OK;
}

husk_status hk_pin_frozen_norms(husk_tensor **tensors, int count, husk_tensor *const *trained,
                                int trained_count) {
    if (count == 0) return HUSK_OK;
    husk_graph *graph = tensors[0]->graph;
    bool *needed = hk_alloc(graph->node_count, 2 * sizeof *needed);
    husk_tensor **twins = needed ? hk_alloc(graph->node_count, sizeof *twins) : NULL;
    if (!twins) {
        free(needed);
        return hk_failure();
    }
    bool *is_trained = needed + graph->node_count;
    for (int i = 0; i < trained_count; i++) is_trained[trained[i]->id] = true;
    for (int i = 0; i < count; i++) needed[tensors[i]->id] = true;
    hk_mark_ancestors(graph, needed);

    husk_status status = make_twins(graph, needed, is_trained, twins);
    for (int i = 0; i < count && status == HUSK_OK; i++) tensors[i] = twins[tensors[i]->id];
    free(twins);
    free(needed);
    return status;
}
