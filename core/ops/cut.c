#include "core/ops/cut.h"

#include <stdio.h>

#include "core/ops/leaf.h"
#include "core/ops/promote.h"

static husk_status infer(husk_tensor *node) {
    const husk_tensor *holder = node->inputs[1];
    if (holder->op == &hk_op_variable && holder->dtype == node->dtype &&
        hk_shape_equal(holder->shape, node->shape))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "it needs a variable of its input's type and shape");
}

static husk_tensor *lower(husk_tensor *node) {
    return node->inputs[1];
}

const hk_op hk_op_cut = {
    .name = "cut", .op_class = HK_COMPOSITE, .input_count = 2, .infer = infer, .lower = lower};

hk_op_list hk_cut_ops = {&hk_op_cut, NULL};

husk_tensor *hk_cut(husk_tensor *x) {
    if (!x) return hk_no_tensor();
    char name[32];
    int number = x->graph->node_count;
    do (void)snprintf(name, sizeof name, "_cut%d", number++);
    while (hk_lookup(x->graph, name));
    return hk_node(&hk_op_cut, NULL, x, husk_variable(x->graph, name, x->dtype, x->shape, HUSK_ZEROS));
}
