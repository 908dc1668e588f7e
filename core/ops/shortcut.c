#include "core/ops/shortcut.h"

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)node, (void)index;
    return dy;
}

static husk_tensor *decompose(husk_tensor *node) {
    return node->inputs[1];
}

static const hk_op shortcut = {.name = "shortcut",
                               .op_class = HK_COMPOSITE,
                               .input_count = 2,
                               .gradient = gradient,
                               .decompose = decompose};

husk_tensor *hk_shortcut(husk_tensor *plain, husk_tensor *fused) {
    return hk_node(&shortcut, NULL, plain, husk_stop_gradient(fused));
}
