/* Reverse-mode differentiation of a private graph. */
#include <stdlib.h>

#include "core/lowering.h"
#include "core/ops/autodiff.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"

typedef struct adjoint {
    bool varies;           /* changes with one of the targets */
    husk_tensor *gradient; /* the sum so far */
} adjoint;

static void mark_varying(const husk_graph *graph, int end, adjoint *adjoints) {
    for (int id = 0; id < end; id++) {
        const husk_tensor *node = graph->nodes[id];
        if (!hk_is_float(node->dtype) || node->op == &hk_op_stop_gradient) continue;
        for (int i = 0; i < node->input_count; i++)
            adjoints[id].varies |= adjoints[node->inputs[i]->id].varies;
    }
}

static husk_tensor *gradient_for(husk_tensor *node, husk_tensor *dy, int index) {
    const husk_tensor *input = node->inputs[index];
    if (!node->op->gradient)
        return hk_graph_fail(node->graph, HUSK_ERR_UNSUPPORTED, "%s has no gradient", node->op->name);
    husk_tensor *gradient = node->op->gradient(node, dy, index);
    if (!gradient || (gradient->dtype == input->dtype && hk_shape_equal(gradient->shape, input->shape)))
        return gradient;
    return hk_graph_fail(node->graph, HUSK_ERR_SHAPE,
                         "the gradient of %s for input %d must be %s %s, not %s %s", node->op->name, index,
                         husk_dtype_name(input->dtype), hk_shape_text(input->shape).chars,
                         husk_dtype_name(gradient->dtype), hk_shape_text(gradient->shape).chars);
}

static bool propagate(husk_tensor *y, adjoint *adjoints) {
    husk_graph *graph = y->graph;
    adjoints[y->id].gradient = hk_full_like(y, 1);
    if (!adjoints[y->id].gradient) return false;
    for (int id = y->id; id >= 0; id--) {
        husk_tensor *node = graph->nodes[id], *dy = adjoints[id].gradient;
        if (!dy || node->op == &hk_op_stop_gradient) continue;
        graph->layer = node->layer;
        for (int i = 0; i < node->input_count; i++) {
            adjoint *input = &adjoints[node->inputs[i]->id];
            if (!input->varies) continue;
            husk_tensor *part = gradient_for(node, dy, i);
            input->gradient = input->gradient ? hk_node(&hk_op_add, NULL, input->gradient, part) : part;
            if (!input->gradient) return false;
        }
    }
    return true;
}

husk_status hk_differentiate(husk_tensor *y, husk_tensor *const *targets, int count,
                             husk_tensor **gradients) {
    husk_graph *graph = y->graph;
    adjoint *adjoints = hk_alloc((size_t)graph->node_count, sizeof *adjoints);
    if (!adjoints) return HUSK_ERR_MEMORY;
    for (int i = 0; i < count; i++) adjoints[targets[i]->id].varies = true;
    mark_varying(graph, y->id + 1, adjoints);
    bool done = propagate(y, adjoints);
    for (int i = 0; i < count; i++) gradients[i] = adjoints[targets[i]->id].gradient;
    free(adjoints);
    return done ? HUSK_OK : graph->status != HUSK_OK ? husk_graph_status(graph) : hk_failure();
}
