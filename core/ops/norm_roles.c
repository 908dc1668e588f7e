/* Twins of tensors whose batch norms have other roles. The program's own tensors stay as they were recorded.
 */
#include <stdlib.h>

#include "core/ops/norm.h"

/* `node` over the twins of its inputs, or itself if nothing about it changes. */
static husk_tensor *twin_of(husk_tensor *node, husk_tensor *const *twins, hk_norm_role role) {
    bool changed = role != HK_NORM_LEARNS;
    for (int i = 0; i < node->input_count; i++) changed |= twins[node->inputs[i]->id] != node->inputs[i];
    if (!changed) return node;

    husk_tensor **inputs = hk_alloc(node->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    for (int i = 0; i < node->input_count; i++) inputs[i] = twins[node->inputs[i]->id];
    hk_node_spec spec = hk_spec_of(node);
    spec.inputs = inputs;
    hk_batch_norm_attrs attrs;
    if (role != HK_NORM_LEARNS) {
        attrs = *(const hk_batch_norm_attrs *)node->attrs;
        attrs.role = role;
        spec.attrs = &attrs;
    }
    const char *outer = node->graph->layer;
    node->graph->layer = node->layer;
    husk_tensor *twin = hk_node_new(&spec);
    node->graph->layer = outer;
    free(inputs);
    return twin;
}

static husk_status make_twins(husk_graph *graph, const bool *needed, const hk_norm_role *roles,
                              husk_tensor **twins) {
    for (int id = 0, end = graph->node_count; id < end; id++) {
        if (!needed[id]) continue;
        twins[id] = twin_of(graph->nodes[id], twins, roles[id]);
        if (!twins[id]) return hk_failure();
    }
    return HUSK_OK;
}

husk_status hk_assign_norm_roles(husk_tensor **tensors, int count, const hk_norm_role *roles) {
    husk_graph *graph = tensors[0]->graph;
    bool *needed = hk_alloc(graph->node_count, sizeof *needed);
    husk_tensor **twins = needed ? hk_alloc(graph->node_count, sizeof *twins) : NULL;
    if (!twins) {
        free(needed);
        return hk_failure();
    }
    for (int i = 0; i < count; i++) needed[tensors[i]->id] = true;
    hk_mark_ancestors(graph, needed);

    husk_status status = make_twins(graph, needed, roles, twins);
    for (int i = 0; i < count && status == HUSK_OK; i++) tensors[i] = twins[tensors[i]->id];
    free(twins);
    free(needed);
    return status;
}
