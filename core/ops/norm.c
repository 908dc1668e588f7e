#include "core/ops/norm.h"

#include <inttypes.h>
#include <math.h>

#include "core/graph/lowering_context.h"
#include "core/ops/leaf.h"
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "husk/math.h"
#include "husk/shape.h"

static husk_status check_channels_first(const husk_tensor *x) {
    if (x->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT, "the input must be floating-point, not %s",
                       husk_dtype_name(x->dtype));
    return x->shape.rank >= 2 ? HUSK_OK : hk_fail(HUSK_ERR_SHAPE, "the input must be [n, channels, ...]");
}

static husk_status check_epsilon(double epsilon) {
    if (epsilon >= 0 && isfinite(epsilon)) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "epsilon must be finite and not negative");
}

static husk_tensor *times(husk_tensor *x, double factor) {
    return husk_mul(x, husk_scalar(x, factor));
}

static husk_tensor *inverse_deviation(husk_tensor *variance, double epsilon) {
    return husk_rsqrt(husk_add(variance, husk_scalar(variance, epsilon)));
}

/* --- Standardizing: (x - mean) / deviation * weight + bias, with a weight and a bias that do not vary along
 * the reduced axes. All that is per group stays in the reductions' shape, so it fuses into their launch. ----
 */

typedef struct moments {
    double count;
    husk_tensor *mean, *variance;
} moments;

static moments moments_of(husk_tensor *x, int64_t axes) {
    double count = 1;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1) count *= (double)x->shape.dims[axis];
    husk_tensor *sum = hk_reduce(x, HK_REDUCE_SUM, axes, true);
    husk_tensor *variance = hk_reduce(x, HK_REDUCE_VARIANCE, axes, true);
    return (moments){count, husk_div(sum, husk_scalar(sum, count)), variance};
}

husk_tensor *hk_standardize_scale(const husk_tensor *node) {
    const hk_standardize_attrs *attrs = node->attrs;
    return husk_mul(inverse_deviation(node->inputs[HK_STANDARDIZE_VARIANCE], attrs->epsilon),
                    node->inputs[HK_STANDARDIZE_WEIGHT]);
}

husk_tensor *hk_standardize_values(const husk_tensor *node, husk_tensor *values) {
    husk_tensor *scale = hk_standardize_scale(node);
    husk_tensor *centred = husk_sub(values, node->inputs[HK_STANDARDIZE_MEAN]);
    return husk_add(husk_mul(centred, scale), node->inputs[HK_STANDARDIZE_BIAS]);
}

static husk_tensor *decompose_standardize(husk_tensor *node) {
    return hk_standardize_values(node, node->inputs[0]);
}

/* With c = x - mean and r = 1 / deviation: dx = (dy - mean(dy) - c r^2 mean(dy c)) r weight. */
static husk_tensor *standardize_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    const hk_standardize_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[0];
    moments batch = moments_of(x, attrs->axes);
    husk_tensor *r = inverse_deviation(batch.variance, attrs->epsilon);
    husk_tensor *centred = husk_sub(x, batch.mean);
    husk_tensor *weighted = husk_mul(dy, centred);
    husk_tensor *sum = hk_reduce(dy, HK_REDUCE_SUM, attrs->axes, true);
    husk_tensor *weight_sum = husk_mul(hk_reduce(weighted, HK_REDUCE_SUM, attrs->axes, true), r);
    if (index > 0) return hk_sum_to(index == 1 ? weight_sum : sum, node->inputs[index]);

    husk_tensor *offset = times(sum, 1 / batch.count);
    husk_tensor *slope = times(husk_mul(weight_sum, r), 1 / batch.count);
    return husk_mul(husk_sub(husk_sub(dy, offset), husk_mul(centred, slope)), husk_mul(r, node->inputs[1]));
}

const hk_op hk_op_standardize = {.name = "standardize",
                                 .op_class = HK_COMPOSITE,
                                 .input_count = 5,
                                 .attr_bytes = sizeof(hk_standardize_attrs),
                                 .offered = true,
                                 .gradient = standardize_gradient,
                                 .decompose = decompose_standardize};

/* The gradient rule covers the paths through the mean and the variance, so none may flow into them. */
static husk_tensor *standardize(husk_tensor *x, hk_standardize_attrs over, husk_tensor *weight,
                                husk_tensor *bias) {
    if (!x) return NULL;
    moments batch = moments_of(x, over.axes);
    husk_tensor *mean = husk_stop_gradient(batch.mean), *variance = husk_stop_gradient(batch.variance);
    return hk_node(&hk_op_standardize, &over, x, weight, bias, mean, variance);
}

/* --- Batch norm ---------------------------------------------------------------------------------------- */

static husk_status infer_batch_norm(husk_tensor *node) {
    static const char *const roles[] = {"", "weight", "bias", "mean", "variance"};
    const hk_batch_norm_attrs *attrs = node->attrs;
    HK_TRY(check_channels_first(node->inputs[0]));
    HK_TRY(check_epsilon(attrs->epsilon));
    if (!(attrs->momentum >= 0 && attrs->momentum <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "the momentum must be from 0 to 1");
    for (int i = HK_NORM_WEIGHT; i <= HK_NORM_VARIANCE; i++) {
        const husk_tensor *operand = node->inputs[i];
        if (operand->dtype != HUSK_F32)
            return hk_fail(HUSK_ERR_ARGUMENT, "the %s must be floating-point", roles[i]);
        if (operand->shape.rank == 0 && i <= HK_NORM_BIAS) continue;
        if (operand->shape.rank != 1 || !hk_dims_agree(operand->shape.dims[0], node->shape.dims[1]))
            return hk_fail(HUSK_ERR_SHAPE, "the %s must have one value for each channel", roles[i]);
    }
    return HUSK_OK;
}

/* A vector [c] as [1, c, 1, ...], to go with `x`. */
static husk_tensor *along_channels(husk_tensor *vector, const husk_tensor *x) {
    if (!vector || vector->shape.rank == 0) return vector;
    husk_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != 1) shape.dims[axis] = 1;
    return husk_reshape(vector, shape);
}

/* Moves a running statistic towards `factor` times the batch's. */
static bool track(const husk_tensor *node, int index, husk_tensor *observed, double factor) {
    husk_tensor *state = node->inputs[index];
    if (state->op != &hk_op_variable) return true;
    double momentum = ((const hk_batch_norm_attrs *)node->attrs)->momentum;
    husk_tensor *kept = times(along_channels(hk_lowering_state(state), node), 1 - momentum);
    husk_tensor *blend = husk_add(kept, times(observed, momentum * factor));
    return hk_lowering_assign(state, husk_reshape(blend, state->shape)) != NULL;
}

hk_variable *hk_running_mean_of(const husk_tensor *norm) {
    const husk_tensor *mean = norm->inputs[HK_NORM_MEAN];
    return mean->op == &hk_op_variable ? mean->variable : NULL;
}

static bool uses_batch_statistics(const husk_tensor *node) {
    const husk_tensor *x = node->inputs[0];
    int64_t role = ((const hk_batch_norm_attrs *)node->attrs)->role;
    /* One value has no variance, so a last batch of that size falls back on the running statistics. */
    if (!hk_lowering_trains(node) || hk_count(x) <= x->shape.dims[1]) return false;
    const hk_variable *mean = hk_running_mean_of(node);
    return role == HK_NORM_LEARNS || (role == HK_NORM_BYSTANDER && mean && mean->trainers > 0);
}

static husk_tensor *lower_batch_norm(husk_tensor *node) {
    const hk_batch_norm_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[0];
    husk_tensor *weight = along_channels(node->inputs[HK_NORM_WEIGHT], x);
    husk_tensor *bias = along_channels(node->inputs[HK_NORM_BIAS], x);
    if (!uses_batch_statistics(node)) {
        husk_tensor *r = inverse_deviation(along_channels(node->inputs[HK_NORM_VARIANCE], x), attrs->epsilon);
        husk_tensor *scale = husk_mul(r, weight);
        husk_tensor *shift = husk_sub(bias, husk_mul(along_channels(node->inputs[HK_NORM_MEAN], x), scale));
        return husk_add(husk_mul(x, scale), shift);
    }
    hk_standardize_attrs over = {(((int64_t)1 << x->shape.rank) - 1) & ~(int64_t)2, attrs->epsilon};
    if (attrs->role == HK_NORM_BYSTANDER) return standardize(x, over, weight, bias);
    moments batch = moments_of(x, over.axes);
    if (!track(node, HK_NORM_MEAN, batch.mean, 1)) return NULL;
    if (!track(node, HK_NORM_VARIANCE, batch.variance, batch.count / (batch.count - 1))) return NULL;
    return standardize(x, over, weight, bias);
}

const hk_op hk_op_batch_norm = {.name = "batch_norm",
                                .op_class = HK_COMPOSITE,
                                .input_count = 5,
                                .attr_bytes = sizeof(hk_batch_norm_attrs),
                                .infer = infer_batch_norm,
                                .lower = lower_batch_norm};

/* --- Group norm ---------------------------------------------------------------------------------------- */

static husk_status infer_group_norm(husk_tensor *node) {
    const hk_group_norm_attrs *attrs = node->attrs;
    HK_TRY(check_channels_first(node->inputs[0]));
    int64_t channels = node->shape.dims[1];
    if (attrs->groups < 1) return hk_fail(HUSK_ERR_ARGUMENT, "the number of groups must be at least 1");
    if (channels >= 0 && channels % attrs->groups != 0)
        return hk_fail(HUSK_ERR_SHAPE, "%" PRId64 " channels do not split into %" PRId64 " groups", channels,
                       attrs->groups);
    return check_epsilon(attrs->epsilon);
}

static husk_tensor *lower_group_norm(husk_tensor *node) {
    const hk_group_norm_attrs *attrs = node->attrs;
    husk_shape shape = node->shape;
    if (hk_count(node) == 0) return node->inputs[0];
    /* Channels and pixels stay apart, so that this is a view of a channels-last tensor too. */
    husk_tensor *x =
        husk_reshape(node->inputs[0], HUSK_SHAPE(shape.dims[0], attrs->groups, shape.dims[1] / attrs->groups,
                                                 hk_shape_product(shape, 2, shape.rank)));
    hk_standardize_attrs over = {1 << 2 | 1 << 3, attrs->epsilon};
    husk_tensor *one = husk_scalar(x, 1), *zero = husk_scalar(x, 0);
    return husk_reshape(standardize(x, over, one, zero), shape);
}

const hk_op hk_op_group_norm = {.name = "group_norm",
                                .op_class = HK_COMPOSITE,
                                .input_count = 1,
                                .attr_bytes = sizeof(hk_group_norm_attrs),
                                .infer = infer_group_norm,
                                .lower = lower_group_norm};

/* --- Local response normalization ---------------------------------------------------------------------- */

static husk_status infer_lrn(husk_tensor *node) {
    const hk_lrn_attrs *attrs = node->attrs;
    HK_TRY(check_channels_first(node->inputs[0]));
    if (attrs->size < 1 || attrs->size > HK_WINDOW_LIMIT || attrs->before < 0 || attrs->before >= attrs->size)
        return hk_fail(HUSK_ERR_ARGUMENT, "a window cannot cover %" PRId64 " channels", attrs->size);
    if (!isfinite(attrs->alpha) || !isfinite(attrs->beta) || !isfinite(attrs->k))
        return hk_fail(HUSK_ERR_ARGUMENT, "alpha, beta and k must be finite");
    return HUSK_OK;
}

/* The mean over neighbouring channels is a pooling in which they play the rows and pixels the channels. */
static husk_tensor *lower_lrn(husk_tensor *node) {
    const hk_lrn_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[0];
    husk_shape shape = node->shape;
    if (hk_count(node) == 0) return x;
    hk_pool_attrs pool = {.window = {.kernel = {attrs->size, 1},
                                     .stride = {1, 1},
                                     .dilation = {1, 1},
                                     .pad_before = {attrs->before},
                                     .pad_after = {attrs->size - 1 - attrs->before}},
                          .count_padding = 1};
    husk_shape flat = HUSK_SHAPE(shape.dims[0], shape.dims[1], hk_shape_product(shape, 2, shape.rank), 1);
    husk_tensor *squares = husk_transpose(husk_reshape(husk_mul(x, x), flat), 1, 2);
    husk_tensor *mean = husk_reshape(husk_transpose(hk_node(&hk_op_avg_pool, &pool, squares), 1, 2), shape);
    husk_tensor *base = husk_add(times(mean, attrs->alpha), husk_scalar(x, attrs->k));
    return husk_mul(x, husk_pow(base, husk_scalar(x, -attrs->beta)));
}

const hk_op hk_op_lrn = {.name = "lrn",
                         .op_class = HK_COMPOSITE,
                         .input_count = 1,
                         .attr_bytes = sizeof(hk_lrn_attrs),
                         .infer = infer_lrn,
                         .lower = lower_lrn};

hk_op_list hk_norm_ops = {&hk_op_batch_norm, &hk_op_group_norm, &hk_op_lrn, NULL};
