#include "train/gradient_risk.h"

#include <string.h>

#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"

/* Finite operands give these a finite value and a finite slope. ("rescale" is softmax.) */
static const char *const safe_ops[] = {"abs",
                                       "add",
                                       "avg_pool",
                                       "batch",
                                       "batch_norm",
                                       "batch_targets",
                                       "cast",
                                       "concat",
                                       "conv",
                                       "conv_transpose",
                                       "cross_entropy",
                                       "dropout",
                                       "erf",
                                       "flatten",
                                       "gather",
                                       "group_norm",
                                       "grouped_linear",
                                       "in_mode",
                                       "lrn",
                                       "matched",
                                       "matmul",
                                       "max_pool",
                                       "maximum",
                                       "mean",
                                       "minimum",
                                       "mul",
                                       "neg",
                                       "pad",
                                       "part",
                                       "random",
                                       "reduce",
                                       "relu",
                                       "repeat",
                                       "rescale",
                                       "reshape_by",
                                       "resize",
                                       "sigmoid",
                                       "size",
                                       "softplus",
                                       "squeeze",
                                       "stop_gradient",
                                       "sub",
                                       "take_along",
                                       "tanh",
                                       "top_k",
                                       "unsqueeze",
                                       "weighted_mean"};

/* A choice can hide a NaN from the loss and still multiply it into a gradient. One that compares a value and
 * passes the same value on, as a leaky ReLU or a clamp does, hides nothing. */
static bool may_hide_nan(const husk_tensor *where) {
    const husk_tensor *condition = where->inputs[0];
    if (condition->op != &hk_op_gt && condition->op != &hk_op_lt) return true;
    return condition->inputs[0] != where->inputs[1] && condition->inputs[0] != where->inputs[2];
}

bool hk_is_risky(const husk_tensor *node) {
    if (!hk_is_float(node->dtype) || node->input_count == 0 || node->op->op_class == HK_VIEW) return false;
    if (node->op == &hk_op_where) return may_hide_nan(node);
    if (node->op == &hk_op_div)
        return node->inputs[1]->op != &hk_op_fill && node->inputs[1]->op != &hk_op_constant;
    for (int i = 0; i < HK_COUNT(safe_ops); i++)
        if (strcmp(node->op->name, safe_ops[i]) == 0) return false;
    return true;
}
