/* Layers: each makes or finds its parameters and calls a function of nn.h. */
#include "husk/layers.h"

#include <inttypes.h>
#include <math.h>

#include "core/ops/window.h"
#include "husk/experts.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "layers/layer.h"

/* --- Dense and embedding ------------------------------------------------------------------------------- */

static husk_tensor *dense(hk_layer *self, husk_tensor *x, const husk_dense_opts *opts) {
    husk_shape in = {0};
    if (!hk_accepts(x, hk_check_positive("units", opts->units)) ||
        !hk_accepts(x, hk_known_dims(x, x->shape.rank - 1, 1, &in)))
        return NULL;
    husk_shape shape = HUSK_SHAPE(opts->units, in.dims[0]);
    husk_init usual = hk_within_fan_in(shape);
    husk_tensor *y = husk_linear(x, hk_layer_parameter(self, "weight", shape, opts->weight_init, usual));
    if (!y || opts->no_bias) return y;
    return husk_add(y, hk_layer_parameter(self, "bias", HUSK_SHAPE(opts->units), opts->bias_init, usual));
}

husk_tensor *husk_dense_sized(husk_tensor *x, const husk_dense_opts *opts, size_t size) {
    husk_dense_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "dense");
    return hk_layer_leave(&self, dense(&self, x, &o));
}

husk_tensor *husk_embedding_sized(husk_tensor *indices, const husk_embedding_opts *opts, size_t size) {
    husk_embedding_opts o;
    if (!HK_READ_OPTS(indices, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(indices, o.name, "embedding");
    if (!hk_accepts(indices, hk_check_positive("count", o.count)) ||
        !hk_accepts(indices, hk_check_positive("width", o.width)))
        return hk_layer_leave(&self, NULL);
    husk_tensor *table = hk_layer_parameter(&self, "weight", HUSK_SHAPE(o.count, o.width), o.weight_init,
                                            husk_init_of(HUSK_INIT_NORMAL, 0, 1));
    return hk_layer_leave(&self, husk_gather_rows(table, indices));
}

/* --- Mixture of experts -------------------------------------------------------------------------------- */

static husk_tensor *expert_weights(hk_layer *self, const char *member, const husk_experts_opts *opts,
                                   int64_t out, int64_t in) {
    return hk_layer_parameter(self, member, HUSK_SHAPE(opts->experts, out, in), opts->weight_init,
                              hk_within_fan_in(HUSK_SHAPE(out, in)));
}

static husk_tensor *experts(hk_layer *self, husk_tensor *x, const husk_experts_opts *opts) {
    if (!hk_accepts(x, hk_check_positive("experts", opts->experts)) ||
        !hk_accepts(x, hk_check_positive("hidden", opts->hidden)) ||
        !hk_accepts(x, hk_check_positive("top_k", opts->top_k)) ||
        (opts->units != 0 && !hk_accepts(x, hk_check_positive("units", opts->units))))
        return NULL;
    husk_tensor *logits =
        dense(self, x,
              &(husk_dense_opts){.units = opts->experts, .no_bias = true, .weight_init = opts->weight_init});
    if (!logits) return NULL;
    if (opts->logits) *opts->logits = logits;
    /* A lone share would be normalized to a constant 1, from which the router could learn nothing. */
    bool normalize = !opts->no_normalize && opts->top_k > 1;
    husk_tensor *choices, *shares = husk_route(logits, opts->top_k, normalize, &choices);
    husk_expert_order order = husk_sort_by_expert(choices, opts->experts);

    int64_t in = x->shape.dims[x->shape.rank - 1], units = opts->units ? opts->units : in;
    husk_tensor *rows = husk_dispatch_tokens(x, order);
    husk_tensor *hidden =
        husk_grouped_linear(rows, expert_weights(self, "up.weight", opts, opts->hidden, in), order);
    if (opts->gated) {
        husk_tensor *gate = expert_weights(self, "gate.weight", opts, opts->hidden, in);
        hidden = husk_mul(husk_silu(husk_grouped_linear(rows, gate, order)), hidden);
    } else {
        hidden = husk_silu(hidden);
    }
    husk_tensor *down = expert_weights(self, "down.weight", opts, units, opts->hidden);
    return husk_combine_tokens(husk_grouped_linear(hidden, down, order), shares, order);
}

husk_tensor *husk_experts_sized(husk_tensor *x, const husk_experts_opts *opts, size_t size) {
    husk_experts_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    if (o.top_k == 0) o.top_k = hk_min(2, o.experts);
    if (o.logits) *o.logits = NULL;
    hk_layer self = hk_layer_enter(x, o.name, "experts");
    return hk_layer_leave(&self, experts(&self, x, &o));
}

/* --- Convolution --------------------------------------------------------------------------------------- */

/* Fills in the groups and the filters, and gives the weight's shape. */
static husk_status conv_weight_shape(const husk_tensor *x, int rank, bool transposed, husk_conv2d_opts *opts,
                                     husk_shape *shape) {
    husk_shape in = {0};
    hk_window window;
    HK_TRY(hk_check_spatial(x, rank, "the convolution"));
    HK_TRY(hk_known_dims(x, 1, 1, &in));
    HK_TRY(hk_window_from_opts(HK_WINDOW_OPTS(*opts, opts->kernel), rank, &window));
    HK_TRY(hk_window_check(&window));
    int64_t channels = in.dims[0];
    if (opts->depthwise && opts->groups != 0 && opts->groups != channels)
        return hk_fail(HUSK_ERR_ARGUMENT, "give either `depthwise` or `groups`, not both");
    if (opts->groups == 0) opts->groups = opts->depthwise ? channels : 1;
    if (opts->filters == 0 && opts->depthwise) opts->filters = channels;
    HK_TRY(hk_check_positive("filters", opts->filters));
    HK_TRY(hk_check_positive("groups", opts->groups));
    if (channels % opts->groups != 0 || opts->filters % opts->groups != 0)
        return hk_fail(HUSK_ERR_SHAPE,
                       "%" PRId64 " channels and %" PRId64 " filters do not split into %" PRId64 " groups",
                       channels, opts->filters, opts->groups);
    int64_t whole = transposed ? channels : opts->filters, split = transposed ? opts->filters : channels;
    *shape = husk_shape_of(rank, (int64_t[]){whole, split / opts->groups, opts->kernel[0], opts->kernel[1]});
    return HUSK_OK;
}

static husk_tensor *convolution(husk_tensor *x, int rank, bool transposed, const husk_conv2d_opts *opts,
                                size_t size) {
    husk_conv2d_opts o;
    husk_shape shape = {0};
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "conv");
    if (!hk_accepts(x, conv_weight_shape(x, rank, transposed, &o, &shape)))
        return hk_layer_leave(&self, NULL);

    husk_conv_opts how = {.pad = o.pad, .groups = o.groups};
    for (int axis = 0; axis < 2; axis++) {
        how.stride[axis] = o.stride[axis];
        how.dilation[axis] = o.dilation[axis];
        how.padding[axis] = o.padding[axis];
        how.pad_before[axis] = o.pad_before[axis];
        how.pad_after[axis] = o.pad_after[axis];
        how.output_padding[axis] = o.output_padding[axis];
    }
    husk_init usual = hk_within_fan_in(shape);
    husk_tensor *weight = hk_layer_parameter(&self, "weight", shape, o.weight_init, usual);
    husk_tensor *y = transposed ? husk_conv_transpose(x, weight, &how) : husk_conv(x, weight, &how);
    if (y && !o.no_bias)
        y = husk_add_bias(y, hk_layer_parameter(&self, "bias", HUSK_SHAPE(o.filters), o.bias_init, usual));
    return hk_layer_leave(&self, y);
}

husk_tensor *husk_conv2d_sized(husk_tensor *x, const husk_conv2d_opts *opts, size_t size) {
    return convolution(x, 4, false, opts, size);
}

husk_tensor *husk_conv1d_sized(husk_tensor *x, const husk_conv1d_opts *opts, size_t size) {
    return convolution(x, 3, false, opts, size);
}

husk_tensor *husk_conv_transpose2d_sized(husk_tensor *x, const husk_conv2d_opts *opts, size_t size) {
    return convolution(x, 4, true, opts, size);
}

husk_tensor *husk_conv_transpose1d_sized(husk_tensor *x, const husk_conv1d_opts *opts, size_t size) {
    return convolution(x, 3, true, opts, size);
}

/* --- Normalization and PReLU --------------------------------------------------------------------------- */

typedef enum norm_kind { BATCH_NORM, LAYER_NORM, RMS_NORM, GROUP_NORM, INSTANCE_NORM } norm_kind;

static husk_tensor *normalize(hk_layer *self, norm_kind kind, husk_tensor *x, const husk_norm_opts *opts) {
    bool covers_rows = kind == LAYER_NORM || kind == RMS_NORM;
    int dimensions = covers_rows && opts->dimensions != 0 ? opts->dimensions : 1;
    if (!hk_accepts(x, hk_check_positive("dimensions", dimensions))) return NULL;
    bool affine = !opts->no_affine && (kind != INSTANCE_NORM || opts->affine);
    husk_shape shape = {0};
    int first = covers_rows ? x->shape.rank - dimensions : 1;
    if ((affine || kind == BATCH_NORM) && !hk_accepts(x, hk_known_dims(x, first, dimensions, &shape)))
        return NULL;

    husk_tensor *weight = affine && !opts->no_weight
                              ? hk_layer_parameter(self, "weight", shape, opts->weight_init, HUSK_ONES)
                              : husk_scalar(x, 1);
    husk_normalize_opts how = {.epsilon = opts->epsilon, .momentum = opts->momentum, .eval = opts->eval};
    if (kind == RMS_NORM) return husk_rms_normalize(x, dimensions, weight, &how);
    husk_tensor *bias =
        affine ? hk_layer_parameter(self, "bias", shape, opts->bias_init, HUSK_ZEROS) : husk_scalar(x, 0);
    if (kind == LAYER_NORM) return husk_layer_normalize(x, dimensions, weight, bias, &how);
    if (kind == GROUP_NORM) return husk_group_normalize(x, opts->groups, weight, bias, &how);
    if (kind == INSTANCE_NORM) return husk_instance_normalize(x, weight, bias, &how);
    husk_tensor *mean = hk_layer_statistic(self, "running_mean", shape, HUSK_ZEROS);
    return husk_batch_normalize(x, weight, bias, mean,
                                hk_layer_statistic(self, "running_var", shape, HUSK_ONES), &how);
}

static husk_tensor *norm_layer(norm_kind kind, husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    husk_norm_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "norm");
    return hk_layer_leave(&self, normalize(&self, kind, x, &o));
}

husk_tensor *husk_batch_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    return norm_layer(BATCH_NORM, x, opts, size);
}

husk_tensor *husk_layer_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    return norm_layer(LAYER_NORM, x, opts, size);
}

husk_tensor *husk_rms_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    return norm_layer(RMS_NORM, x, opts, size);
}

husk_tensor *husk_group_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    return norm_layer(GROUP_NORM, x, opts, size);
}

husk_tensor *husk_instance_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size) {
    return norm_layer(INSTANCE_NORM, x, opts, size);
}

husk_tensor *husk_prelu_sized(husk_tensor *x, const husk_prelu_opts *opts, size_t size) {
    husk_prelu_opts o;
    husk_shape shape = HUSK_SHAPE(1);
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "prelu");
    if (o.per_channel && !hk_accepts(x, hk_known_dims(x, 1, 1, &shape))) return hk_layer_leave(&self, NULL);
    husk_tensor *slope =
        hk_layer_parameter(&self, "weight", shape, o.weight_init, husk_init_of(HUSK_INIT_CONSTANT, 0.25f, 0));
    slope = o.per_channel ? hk_per_channel(slope, x, "slope") : husk_reshape(slope, HUSK_SCALAR);
    return hk_layer_leave(&self, husk_leaky_relu_by(x, slope));
}
