#include "io/scores.h"

#include "core/ops/elementwise.h"
#include "core/ops/scan.h"
#include "core/ops/view.h"

static bool keeps_values(const husk_tensor *node) {
    const hk_op *op = node->op;
    return op == &hk_op_reshape || op == &hk_op_flatten || op == &hk_op_squeeze || op == &hk_op_unsqueeze ||
           (op == &hk_op_cast && hk_is_float(node->dtype));
}

hk_score_kind hk_score_kind_of(husk_tensor *output, husk_tensor **logits) {
    husk_tensor *last = output;
    while (keeps_values(last)) last = last->inputs[0];
    bool is_softmax =
        last->op == &hk_op_softmax && ((const hk_softmax_attrs *)last->attrs)->kind == HK_SOFTMAX;
    hk_score_kind kind = is_softmax                   ? HK_SCORES_SOFTMAX
                         : last->op == &hk_op_sigmoid ? HK_SCORES_SIGMOID
                                                      : HK_SCORES_LOGITS;
    if (logits) *logits = kind == HK_SCORES_LOGITS ? output : last->inputs[0];
    return kind;
}
