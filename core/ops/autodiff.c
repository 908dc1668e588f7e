#include "core/ops/autodiff.h"

static husk_status infer_mode(husk_tensor *node) {
    int64_t mode = ((const hk_mode_attrs *)node->attrs)->mode;
    if (mode == HUSK_MODE_EVAL || mode == HUSK_MODE_TRAIN) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "there is no mode %lld", (long long)mode);
}

static husk_status infer_grad(husk_tensor *node) {
    for (int i = 0; i < 2; i++) {
        if (!hk_is_float(node->inputs[i]->dtype))
            return hk_fail(HUSK_ERR_ARGUMENT, "only floating-point tensors have gradients, not %s",
                           husk_dtype_name(node->inputs[i]->dtype));
    }
    node->dtype = node->inputs[1]->dtype;
    node->shape = node->inputs[1]->shape;
    return infer_mode(node);
}

static husk_tensor *its_input(husk_tensor *node) {
    return node->inputs[0];
}

static husk_tensor *pass_gradient_on(husk_tensor *node, husk_tensor *dy, int index) {
    (void)node;
    (void)index;
    return dy;
}

const hk_op hk_op_grad = {
    .name = "grad", .input_count = 2, .attr_bytes = sizeof(hk_mode_attrs), .infer = infer_grad};

const hk_op hk_op_in_mode = {
    .name = "in_mode",
    .input_count = 1,
    .attr_bytes = sizeof(hk_mode_attrs),
    .infer = infer_mode,
};

const hk_op hk_op_stop_gradient = {.name = "stop_gradient", .input_count = 1, .decompose = its_input};

const hk_op hk_op_tap = {
    .name = "tap",
    .input_count = 1,
    .attr_bytes = sizeof(hk_tap_attrs),
    .gradient = pass_gradient_on,
    .decompose = its_input,
};

hk_op_list hk_autodiff_ops = {&hk_op_grad, &hk_op_in_mode, &hk_op_stop_gradient, NULL};

husk_tensor *husk_grad(husk_tensor *y, husk_tensor *x, husk_mode mode) {
    return hk_node(&hk_op_grad, &(hk_mode_attrs){mode}, y, x);
}

husk_tensor *husk_in_mode(husk_tensor *x, husk_mode mode) {
    return hk_node(&hk_op_in_mode, &(hk_mode_attrs){mode}, x);
}

husk_tensor *husk_stop_gradient(husk_tensor *x) {
    return hk_node(&hk_op_stop_gradient, NULL, x);
}
