/* Dropout and the activations of nn.h. Each is a chain of elementwise ops, which plans fuse. */
#include "core/ops/dropout.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "layers/common.h"

#define SQRT_HALF 0.70710678118654752440
#define SQRT_TWO_OVER_PI 0.79788456080286535588

/* Chains compute in f32 and round once, at the end. Integers become f32 and stay so. */
static husk_tensor *stored_like(husk_tensor *y, const husk_tensor *x) {
    return y && hk_is_float(x->dtype) ? hk_narrow_like(y, x) : y;
}

static husk_tensor *plus(husk_tensor *x, double value) {
    return husk_add(x, husk_scalar(x, value));
}

static husk_tensor *scaled(husk_tensor *x, double value) {
    return husk_mul(x, husk_scalar(x, value));
}

husk_tensor *husk_dropout(husk_tensor *x, double rate) {
    if (!x) return NULL;
    hk_dropout_attrs attrs = {rate};
    return hk_node_new(&(hk_node_spec){.op = &hk_op_dropout,
                                       .input_count = 1,
                                       .inputs = &x,
                                       .attrs = &attrs,
                                       .stream = hk_new_stream(x->graph)});
}

/* Not husk_clamp(), whose gradient passes at the bounds: that would wake up units which sit at exactly 0. */
husk_tensor *husk_relu6(husk_tensor *x) {
    husk_tensor *six = husk_scalar(x, 6), *positive = husk_relu(x);
    return husk_where(husk_ge(positive, six), six, positive);
}

husk_tensor *husk_leaky_relu_by(husk_tensor *x, husk_tensor *slope) {
    husk_tensor *above = husk_gt(x, husk_scalar(x, 0));
    return husk_where(above, x, husk_mul(x, slope));
}

husk_tensor *husk_leaky_relu(husk_tensor *x, double slope) {
    husk_tensor *v = hk_as_f32(x);
    return stored_like(husk_leaky_relu_by(v, husk_scalar(v, slope)), x);
}

husk_tensor *husk_elu(husk_tensor *x, double alpha) {
    husk_tensor *v = hk_as_f32(x), *zero = husk_scalar(v, 0), *above = husk_gt(v, zero);
    /* The branch that is not taken must stay finite, or its zero gradient would turn into NaN. */
    husk_tensor *below = scaled(husk_expm1(husk_where(above, zero, v)), alpha);
    return stored_like(husk_where(above, v, below), x);
}

husk_tensor *husk_gelu(husk_tensor *x) {
    husk_tensor *v = hk_as_f32(x);
    return stored_like(husk_mul(v, scaled(plus(husk_erf(scaled(v, SQRT_HALF)), 1), 0.5)), x);
}

husk_tensor *husk_gelu_tanh(husk_tensor *x) {
    husk_tensor *v = hk_as_f32(x);
    husk_tensor *cubic = husk_mul(v, plus(scaled(husk_square(v), 0.044715), 1));
    return stored_like(husk_mul(v, scaled(plus(husk_tanh(scaled(cubic, SQRT_TWO_OVER_PI)), 1), 0.5)), x);
}

husk_tensor *husk_silu(husk_tensor *x) {
    husk_tensor *v = hk_as_f32(x);
    return stored_like(husk_mul(v, husk_sigmoid(v)), x);
}

husk_tensor *husk_hard_sigmoid(husk_tensor *x) {
    return stored_like(scaled(husk_relu6(plus(hk_as_f32(x), 3)), 1.0 / 6), x);
}

husk_tensor *husk_hard_swish(husk_tensor *x) {
    husk_tensor *v = hk_as_f32(x);
    return stored_like(husk_mul(v, husk_hard_sigmoid(v)), x);
}
