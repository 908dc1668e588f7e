/* Normalization and dropout. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/nn.h"
#include "husk/random.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#include <float.h>

/* Options take zero for their default, so a real zero becomes the smallest number there is. */
static float not_default(float value) {
    return value == 0 ? FLT_MIN : value;
}

static husk_normalize_opts read_epsilon(hk_onnx_node *node) {
    return (husk_normalize_opts){.epsilon = not_default(hk_onnx_float(node, "epsilon", 1e-5f))};
}

static husk_tensor *blend(husk_tensor *kept, husk_tensor *added, double share_kept) {
    return husk_add(husk_mul(kept, husk_scalar(kept, share_kept)),
                    husk_mul(added, husk_scalar(added, 1 - share_kept)));
}

/* A layer with stored statistics follows the mode. One that is given them does as its attribute says. */
static husk_tensor *build_batch_normalization(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *mean = node->inputs[3], *variance = node->inputs[4];
    if (x->shape.rank < 2) return hk_onnx_fail(node, "its input has no channels");
    if (!hk_onnx_int(node, "spatial", 1))
        return hk_onnx_unsupported(node, "BatchNormalization that is not spatial");
    float momentum = hk_onnx_float(node, "momentum", 0.9f);
    husk_normalize_opts opts = read_epsilon(node);
    opts.momentum = not_default(1 - momentum);
    opts.eval = mean->op != &hk_op_variable || variance->op != &hk_op_variable;

    if (hk_onnx_int(node, "training_mode", 0)) {
        husk_axes axes = {.count = x->shape.rank - 1};
        for (int i = 1; i < axes.count; i++) axes.axes[i] = i + 1;
        husk_tensor *own_mean = husk_mean(x, axes), *own_variance = husk_variance(x, axes, 0);
        node->outputs[1] = blend(mean, own_mean, momentum);
        node->outputs[2] = blend(variance, own_variance, momentum);
        if (opts.eval) {
            mean = own_mean;
            variance = own_variance;
        }
    }
    return husk_batch_normalize(x, node->inputs[1], node->inputs[2], mean, variance, &opts);
}

static husk_tensor *build_instance_normalization(hk_onnx_node *node) {
    husk_normalize_opts opts = read_epsilon(node);
    return husk_instance_normalize(node->inputs[0], node->inputs[1], node->inputs[2], &opts);
}

/* Before opset 21 a scale and a bias have one value for each group. */
static husk_tensor *for_each_channel(husk_tensor *values, int64_t groups, int64_t channels) {
    if (hk_count(values) != groups || channels <= groups) return values;
    husk_tensor *repeated =
        husk_expand(husk_reshape(values, HUSK_SHAPE(groups, 1)), HUSK_SHAPE(groups, channels / groups));
    return husk_reshape(repeated, HUSK_SHAPE(channels));
}

static husk_tensor *build_group_normalization(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int64_t groups = hk_onnx_int(node, "num_groups", 0), channels = x->shape.dims[1];
    if (groups < 1 || x->shape.rank < 2)
        return hk_onnx_fail(node, "needs num_groups, and an input with channels");
    husk_normalize_opts opts = read_epsilon(node);
    return husk_group_normalize(x, groups, for_each_channel(node->inputs[1], groups, channels),
                                for_each_channel(node->inputs[2], groups, channels), &opts);
}

static husk_tensor *build_layer_normalization(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *bias = node->inputs[2] ? node->inputs[2] : husk_scalar(x, 0);
    int axis = hk_onnx_axis(node, x, -1);
    if (axis < 0) return NULL;
    husk_axes axes = hk_onnx_axes_from(node, x, axis);
    husk_normalize_opts opts = read_epsilon(node);
    if (node->output_count > 1) {
        husk_tensor *wide = husk_cast(x, HUSK_F32), *variance = husk_reduce(wide, HUSK_VARIANCE, axes, true);
        node->outputs[1] = husk_reduce(wide, HUSK_MEAN, axes, true);
        node->outputs[2] = husk_rsqrt(husk_add(variance, husk_scalar(variance, opts.epsilon)));
    }
    return husk_layer_normalize(x, axes.count, node->inputs[1], bias, &opts);
}

static husk_tensor *build_rms_normalization(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *scale = node->inputs[1];
    int axis = hk_onnx_axis(node, x, -1);
    husk_normalize_opts opts = read_epsilon(node);
    return axis < 0 ? NULL
                    : husk_cast(husk_rms_normalize(x, hk_onnx_axes_from(node, x, axis).count, scale, &opts),
                                scale->dtype);
}

static husk_tensor *build_lrn(hk_onnx_node *node) {
    return husk_lrn(node->inputs[0],
                    &(husk_lrn_opts){.size = hk_onnx_int(node, "size", 0),
                                     .alpha = not_default(hk_onnx_float(node, "alpha", 1e-4f)),
                                     .beta = not_default(hk_onnx_float(node, "beta", 0.75f)),
                                     .k = not_default(hk_onnx_float(node, "bias", 1)),
                                     .extra_after = true});
}

/* 1 in the type and shape of x, whose dimensions may be unknown. */
static husk_tensor *ones_like(husk_tensor *x) {
    husk_tensor *one = husk_scalar(x, 1);
    return husk_where(husk_cast(x, HUSK_BOOL), one, one);
}

/* What multiplies x where inputs give the ratio or the mode: 0, or 1 / (1 - ratio). */
static husk_tensor *dropout_by_inputs(hk_onnx_node *node, double known_ratio) {
    husk_tensor *x = node->inputs[0], *training = node->inputs[2];
    if (!training) return ones_like(x);
    for (int i = 0; i < x->shape.rank; i++)
        if (x->shape.dims[i] == HUSK_UNKNOWN)
            return hk_onnx_unsupported(node, "Dropout by inputs on unnamed open dimensions");
    husk_tensor *ratio = node->inputs[1] ? husk_cast(node->inputs[1], HUSK_F32)
                                         : husk_full(node->graph, HUSK_F32, HUSK_SCALAR, known_ratio);
    ratio = husk_where(training, ratio, husk_scalar(ratio, 0));
    husk_tensor *kept = husk_cast(husk_ge(husk_uniform(node->graph, x->shape, 0, 1), ratio), HUSK_F32);
    return husk_cast(husk_div(kept, husk_sub(husk_scalar(ratio, 1), ratio)), x->dtype);
}

/* With a constant ratio and training_mode it follows the mode, whichever one it was exported in. */
static husk_tensor *build_dropout(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    double ratio = hk_onnx_float(node, "ratio", 0.5f);
    bool is_fixed = (!node->inputs[1] || hk_onnx_scalar(node, 1, &ratio)) &&
                    (!node->inputs[2] || node->values[2]->is_constant);
    husk_tensor *factor = is_fixed ? husk_dropout(ones_like(x), ratio) : dropout_by_inputs(node, ratio);
    husk_tensor *mask = husk_cast(factor, HUSK_BOOL);
    node->outputs[1] = node->opset < 10 ? husk_cast(mask, x->dtype) : mask;
    return is_fixed && !hk_onnx_is_wanted(node, 1) ? husk_dropout(x, ratio) : husk_mul(x, factor);
}

#define SCALE_AND_BIAS (1u << 1 | 1u << 2)

const hk_onnx_operator hk_onnx_layer_operators[] = {
    {"BatchNormalization", 5, 5, SCALE_AND_BIAS, "epsilon momentum spatial training_mode",
     .build = build_batch_normalization, .state_inputs = 1u << 3 | 1u << 4, .follows_mode = true},
    {"Dropout", 1, 3, 0, "ratio seed", .build = build_dropout, .follows_mode = true},
    {"GroupNormalization", 3, 3, SCALE_AND_BIAS, "epsilon num_groups stash_type",
     .build = build_group_normalization},
    {"InstanceNormalization", 3, 3, SCALE_AND_BIAS, "epsilon", .build = build_instance_normalization},
    {"LayerNormalization", 2, 3, SCALE_AND_BIAS, "axis epsilon stash_type",
     .build = build_layer_normalization},
    {"LRN", 1, 1, 0, "alpha beta bias size", .build = build_lrn},
    {"RMSNormalization", 2, 2, SCALE_AND_BIAS, "axis epsilon stash_type", .build = build_rms_normalization},
    {0},
};
