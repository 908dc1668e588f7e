/* The functions of nn.h that normalize. */
#include <math.h>

#include "core/ops/leaf.h"
#include "core/ops/norm.h"
#include "core/ops/normalize.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/reduce.h"
#include "layers/common.h"

static double epsilon_of(const husk_normalize_opts *opts) {
    return opts->epsilon != 0 ? opts->epsilon : 1e-5;
}

husk_tensor *husk_batch_normalize_sized(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                        husk_tensor *mean, husk_tensor *variance,
                                        const husk_normalize_opts *opts, size_t size) {
    husk_normalize_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_batch_norm_attrs attrs = {epsilon_of(&o), o.momentum != 0 ? o.momentum : 0.1, o.eval};
    husk_tensor *inputs[] = {x, weight, bias, mean, variance};
    for (int i = 0; i < HK_COUNT(inputs); i++) inputs[i] = hk_widen(inputs[i]);
    hk_node_spec spec = {.op = &hk_op_batch_norm, .input_count = 5, .inputs = inputs, .attrs = &attrs};
    return hk_narrow_like(hk_node_new(&spec), x);
}

static husk_tensor *standardize(husk_tensor *x, husk_axes axes, double epsilon) {
    if (!hk_is_float(x->dtype) || !(epsilon > 0 && isfinite(epsilon)))
        return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT,
                             "normalization needs a floating-point input and an epsilon above zero");
    x = hk_widen(x);
    husk_tensor *centred = husk_sub(x, husk_reduce(x, HUSK_MEAN, axes, true));
    husk_tensor *variance = husk_reduce(x, HUSK_VARIANCE, axes, true);
    return husk_mul(centred, husk_rsqrt(husk_add(variance, husk_scalar(x, epsilon))));
}

/* y * weight + bias in the type of `x`. */
static husk_tensor *affine(husk_tensor *y, husk_tensor *weight, husk_tensor *bias, const husk_tensor *x) {
    if (!weight || !bias) return NULL;
    if (!hk_is_fill(weight, 1)) y = husk_mul(y, weight);
    if (!hk_is_fill(bias, 0)) y = husk_add(y, bias);
    return hk_narrow_like(y, x);
}

static husk_tensor *channel_affine(husk_tensor *y, husk_tensor *weight, husk_tensor *bias, husk_tensor *x) {
    if (!y) return NULL;
    weight = hk_per_channel(weight, x, "weight");
    return affine(y, weight, hk_per_channel(bias, x, "bias"), x);
}

static husk_tensor *normalize_rows(husk_tensor *x, int dimensions, bool centres,
                                   const husk_normalize_opts *opts, size_t size) {
    husk_normalize_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    return hk_node(&hk_op_normalize, (&(hk_normalize_attrs){dimensions, centres, epsilon_of(&o)}),
                   hk_widen(x));
}

husk_tensor *husk_layer_normalize_sized(husk_tensor *x, int dimensions, husk_tensor *weight,
                                        husk_tensor *bias, const husk_normalize_opts *opts, size_t size) {
    return affine(normalize_rows(x, dimensions, true, opts, size), weight, bias, x);
}

husk_tensor *husk_rms_normalize_sized(husk_tensor *x, int dimensions, husk_tensor *weight,
                                      const husk_normalize_opts *opts, size_t size) {
    husk_tensor *y = normalize_rows(x, dimensions, false, opts, size);
    return affine(y, weight, husk_scalar(x, 0), x);
}

husk_tensor *husk_group_normalize_sized(husk_tensor *x, int64_t groups, husk_tensor *weight,
                                        husk_tensor *bias, const husk_normalize_opts *opts, size_t size) {
    husk_normalize_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_group_norm_attrs attrs = {epsilon_of(&o), groups};
    return channel_affine(hk_node(&hk_op_group_norm, &attrs, hk_widen(x)), weight, bias, x);
}

husk_tensor *husk_instance_normalize_sized(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                           const husk_normalize_opts *opts, size_t size) {
    husk_normalize_opts o;
    husk_axes axes;
    if (!HK_READ_OPTS(x, &o, opts, size) || !hk_accepts(x, hk_spatial_axes(x, "instance norm", &axes)))
        return NULL;
    return channel_affine(standardize(x, axes, epsilon_of(&o)), weight, bias, x);
}

husk_tensor *husk_lrn_sized(husk_tensor *x, const husk_lrn_opts *opts, size_t size) {
    husk_lrn_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_lrn_attrs attrs = {.alpha = o.alpha != 0 ? o.alpha : 1e-4,
                          .beta = o.beta != 0 ? o.beta : 0.75,
                          .k = o.k != 0 ? o.k : 1,
                          .size = o.size,
                          .before = o.size > 0 ? (o.size - o.extra_after) / 2 : 0};
    return hk_narrow_like(hk_node(&hk_op_lrn, &attrs, hk_widen(x)), x);
}
