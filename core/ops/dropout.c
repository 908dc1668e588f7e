#include "core/ops/dropout.h"

#include "core/graph/lowering_context.h"
#include "core/ops/random.h"
#include "husk/math.h"

static husk_status infer_dropout(husk_tensor *node) {
    double rate = ((const hk_dropout_attrs *)node->attrs)->rate;
    if (!hk_is_float(node->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "the input must be floating-point, not %s",
                       husk_dtype_name(node->dtype));
    return rate >= 0 && rate <= 1 ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the rate must be from 0 to 1");
}

static husk_tensor *lower_dropout(husk_tensor *node) {
    double rate = ((const hk_dropout_attrs *)node->attrs)->rate;
    husk_tensor *x = node->inputs[0];
    if (!hk_lowering_trains(node) || rate == 0) return x;
    husk_tensor *uniform = hk_uniform_like(node, node->stream);
    husk_tensor *kept = husk_ge(uniform, husk_scalar(uniform, rate));
    return husk_where(kept, husk_mul(x, husk_scalar(x, rate < 1 ? 1 / (1 - rate) : 0)), husk_scalar(x, 0));
}

const hk_op hk_op_dropout = {.name = "dropout",
                             .op_class = HK_COMPOSITE,
                             .input_count = 1,
                             .attr_bytes = sizeof(hk_dropout_attrs),
                             .random = true,
                             .infer = infer_dropout,
                             .lower = lower_dropout};

hk_op_list hk_dropout_ops = {&hk_op_dropout, NULL};
