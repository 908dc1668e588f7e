/* Reverse-mode differentiation of a private graph. */
#include <stdlib.h>

#include "core/compiler/lowering.h"
#include "core/ops/autodiff.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/pad.h"

typedef struct adjoint {
    bool varies;           /* changes with one of the targets */
    husk_tensor *gradient; /* the sum so far */
    /* For a kernel with a joint gradient rule: the gradients of its results, by output_index. */
    husk_tensor *of_outputs[HK_MAX_OUTPUTS];
    bool has_output_gradient;
} adjoint;

static void mark_varying(const husk_graph *graph, int end, adjoint *adjoints) {
    for (int id = 0; id < end; id++) {
        const husk_tensor *node = graph->nodes[id];
        /* A kernel with an integer result may have a floating-point extra output, which has its inputs too.
         */
        if (!hk_is_float(node->dtype) || node->op == &hk_op_stop_gradient) continue;
        for (int i = 0; i < node->input_count; i++)
            adjoints[id].varies |= adjoints[node->inputs[i]->id].varies;
    }
}

static husk_tensor *gradient_for(husk_tensor *node, const adjoint *own, int index) {
    const husk_tensor *input = node->inputs[index];
    const hk_op *op = node->op;
    if (!op->gradient && !op->joint_gradient)
        return hk_graph_fail(node->graph, HUSK_ERR_UNSUPPORTED, "%s has no gradient", node->op->name);
    husk_tensor *gradient = op->joint_gradient ? op->joint_gradient(node, own->of_outputs, index)
                                               : op->gradient(node, own->gradient, index);
    if (!gradient) return NULL;
    if (gradient->dtype == input->dtype && hk_shape_equal(gradient->shape, input->shape))
        return hk_adopt_open_dims(gradient, input) == HUSK_OK ? gradient : hk_graph_failed(node->graph);
    return hk_graph_fail(node->graph, HUSK_ERR_SHAPE,
                         "the gradient of %s for input %d must be %s %s, not %s %s", node->op->name, index,
                         husk_dtype_name(input->dtype), hk_shape_text(input->shape).chars,
                         husk_dtype_name(gradient->dtype), hk_shape_text(gradient->shape).chars);
}

static bool accumulate(husk_tensor **sum, husk_tensor *part) {
    *sum = *sum && part ? hk_add_padded(*sum, part) : part;
    return *sum != NULL;
}

/* The kernel whose joint rule takes the gradient of `node`, which is that kernel or an extra output; or NULL.
 */
static const husk_tensor *joint_kernel(const husk_tensor *node) {
    if (node->op->op_class == HK_EXTRA_OUTPUT) {
        node = hk_kernel_of(node);
        while (node->op == &hk_op_tap) node = node->inputs[0];
    }
    return node->op->joint_gradient ? node : NULL;
}

/* Extra outputs come after their kernel, so their gradients are complete by the time that it is reached. */
static bool propagate_from(husk_tensor *node, adjoint *adjoints) {
    adjoint *own = &adjoints[node->id];
    const husk_tensor *kernel = joint_kernel(node);
    if (kernel && own->gradient) {
        adjoints[kernel->id].has_output_gradient = true;
        if (!accumulate(&adjoints[kernel->id].of_outputs[node->op->output_index], own->gradient))
            return false;
    }
    bool has_gradient = kernel ? own->has_output_gradient : own->gradient != NULL;
    if (!has_gradient || node->op == &hk_op_stop_gradient) return true;
    node->graph->layer = node->layer;
    node->graph->gradient_of = node->op;
    for (int i = 0; i < node->input_count; i++) {
        adjoint *input = &adjoints[node->inputs[i]->id];
        if (input->varies && !accumulate(&input->gradient, gradient_for(node, own, i))) return false;
    }
    return true;
}

static bool propagate(husk_tensor *y, adjoint *adjoints) {
    adjoints[y->id].gradient = hk_full_like(y, 1);
    if (!adjoints[y->id].gradient) return false;
    for (int id = y->id; id >= 0; id--) {
        if (!propagate_from(y->graph->nodes[id], adjoints)) return false;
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
    graph->gradient_of = NULL;
    for (int i = 0; i < count; i++) gradients[i] = adjoints[targets[i]->id].gradient;
    free(adjoints);
    return done ? HUSK_OK : graph->status != HUSK_OK ? husk_graph_status(graph) : hk_failure();
}
