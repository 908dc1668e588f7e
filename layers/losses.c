/* The losses. All compute in f32. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "layers/common.h"

/* a * x + b */
static husk_tensor *line(double a, husk_tensor *x, double b) {
    if (a != 1) x = husk_mul(x, husk_scalar(x, a));
    return b != 0 ? husk_add(x, husk_scalar(x, b)) : x;
}

static husk_tensor *reduce(husk_tensor *losses, husk_reduction reduction) {
    if (!losses) return NULL;
    switch (reduction) {
    case HUSK_REDUCTION_MEAN: return husk_mean(losses, HUSK_ALL_AXES);
    case HUSK_REDUCTION_SUM: return husk_sum(losses, HUSK_ALL_AXES);
    case HUSK_REDUCTION_NONE: return losses;
    }
    return hk_graph_fail(losses->graph, HUSK_ERR_ARGUMENT, "there is no reduction %d", (int)reduction);
}

static bool shapes_agree(husk_shape a, husk_shape b) {
    for (int axis = 0; axis < a.rank && a.rank == b.rank; axis++)
        if (!hk_dims_agree(a.dims[axis], b.dims[axis])) return false;
    return a.rank == b.rank;
}

/* Broadcasting [n, 1] against [n] would silently compare every prediction with every target. */
static bool accepts_target(const husk_tensor *prediction, const husk_tensor *target, const char *loss) {
    if (!target) return false;
    if (target->shape.rank == 0 || shapes_agree(prediction->shape, target->shape)) return true;
    hk_graph_fail(prediction->graph, HUSK_ERR_SHAPE, "%s: the prediction is %s, but the target is %s", loss,
                  hk_shape_text(prediction->shape).chars, hk_shape_text(target->shape).chars);
    return false;
}

/* --- Cross-entropy ------------------------------------------------------------------------------------- */

static husk_status check_cross_entropy(const husk_tensor *logits, const husk_cross_entropy_opts *opts) {
    if (logits->shape.rank < 2)
        return hk_fail(HUSK_ERR_SHAPE, "cross_entropy: the logits must be [n, classes, ...], not %s",
                       hk_shape_text(logits->shape).chars);
    if (!(opts->label_smoothing >= 0 && opts->label_smoothing <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "cross_entropy: label smoothing must be from 0 to 1");
    if (!opts->class_weights && opts->class_weight_count == 0) return HUSK_OK;
    if (!opts->class_weights || opts->class_weight_count < 1 ||
        !hk_dims_agree(opts->class_weight_count, logits->shape.dims[1]))
        return hk_fail(HUSK_ERR_SHAPE, "cross_entropy: %" PRId64 " class weights do not fit logits of %s",
                       opts->class_weights ? opts->class_weight_count : 0,
                       hk_shape_text(logits->shape).chars);
    for (int64_t i = 0; i < opts->class_weight_count; i++)
        if (!(opts->class_weights[i] >= 0 && isfinite(opts->class_weights[i])))
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "cross_entropy: the weight of class %" PRId64 " is negative or not finite", i);
    return HUSK_OK;
}

static husk_tensor *class_weights(husk_graph *graph, const husk_cross_entropy_opts *opts) {
    return husk_constant(graph, HUSK_F32, HUSK_SHAPE(opts->class_weight_count), opts->class_weights,
                         opts->class_weight_count * sizeof(float));
}

/* Blends losses with that of a target that is even over the classes, given each class's loss. */
static husk_tensor *smooth(husk_tensor *losses, husk_tensor *class_losses, double smoothing) {
    husk_tensor *even = line(smoothing, husk_mean(class_losses, HUSK_AXES(1)), 0);
    return husk_add(line(1 - smoothing, losses, 0), even);
}

static husk_tensor *losses_by_class(husk_tensor *logits, husk_tensor *weights) {
    husk_tensor *losses = husk_neg(husk_log_softmax(logits, 1));
    return husk_mul(losses, hk_per_channel(weights, logits, "class weight"));
}

static husk_tensor *soft_cross_entropy(husk_tensor *logits, husk_tensor *target,
                                       const husk_cross_entropy_opts *opts) {
    if (!shapes_agree(logits->shape, target->shape))
        return hk_graph_fail(logits->graph, HUSK_ERR_SHAPE,
                             "cross_entropy: a floating-point target must have the logits' shape %s, not %s; "
                             "labels must be integers",
                             hk_shape_text(logits->shape).chars, hk_shape_text(target->shape).chars);
    husk_tensor *weights = opts->class_weights ? class_weights(logits->graph, opts) : husk_scalar(logits, 1);
    husk_tensor *by_class = losses_by_class(logits, weights);
    husk_tensor *losses = husk_sum(husk_mul(by_class, hk_as_f32(target)), HUSK_AXES(1));
    if (opts->label_smoothing > 0) losses = smooth(losses, by_class, opts->label_smoothing);
    return reduce(losses, opts->reduction);
}

static husk_tensor *weighted_cross_entropy(husk_tensor *logits, husk_tensor *labels,
                                           const husk_cross_entropy_opts *opts) {
    hk_cross_entropy_attrs plain = {.reduction = HUSK_REDUCTION_NONE};
    husk_tensor *unweighted = hk_node(&hk_op_cross_entropy, &plain, logits, labels);
    if (!unweighted) return NULL;
    husk_tensor *weights = class_weights(logits->graph, opts);
    /* Clamped, so that a bad label is reported as one by the loss, and not as an index by the lookup. */
    husk_tensor *index = husk_clamp(husk_cast(labels, HUSK_I64), 0, (double)(opts->class_weight_count - 1));
    husk_tensor *label_weights = husk_gather_rows(weights, index);
    husk_tensor *losses = husk_mul(unweighted, label_weights);
    if (opts->label_smoothing > 0)
        losses = smooth(losses, losses_by_class(logits, weights), opts->label_smoothing);
    if (opts->reduction != HUSK_REDUCTION_MEAN) return reduce(losses, opts->reduction);
    husk_tensor *total = husk_sum(losses, HUSK_ALL_AXES);
    return hk_node(&hk_op_weighted_mean, NULL, total, husk_sum(label_weights, HUSK_ALL_AXES));
}

husk_tensor *husk_cross_entropy_sized(husk_tensor *logits, husk_tensor *target,
                                      const husk_cross_entropy_opts *opts, size_t size) {
    husk_cross_entropy_opts o;
    logits = hk_widen(logits);
    if (!target || !HK_READ_OPTS(logits, &o, opts, size) ||
        !hk_accepts(logits, check_cross_entropy(logits, &o)))
        return NULL;
    if (hk_is_float(target->dtype)) return soft_cross_entropy(logits, target, &o);
    if (o.class_weights) return weighted_cross_entropy(logits, target, &o);
    hk_cross_entropy_attrs attrs = {o.reduction, o.label_smoothing};
    return hk_node(&hk_op_cross_entropy, &attrs, logits, target);
}

/* --- Binary cross-entropy ------------------------------------------------------------------------------ */

/* From the losses that a target of 1 and a target of 0 would have. */
static husk_tensor *blend_bce(husk_tensor *if_one, husk_tensor *if_zero, husk_tensor *target,
                              const husk_bce_opts *opts) {
    if (!(opts->positive_weight >= 0 && isfinite(opts->positive_weight)))
        return hk_graph_fail(target->graph, HUSK_ERR_ARGUMENT,
                             "bce: the positive weight is negative or not finite");
    target = hk_as_f32(target);
    husk_tensor *positive = line(opts->positive_weight != 0 ? opts->positive_weight : 1, target, 0);
    husk_tensor *losses = husk_mul(positive, if_one);
    return reduce(husk_add(losses, husk_mul(line(-1, target, 1), if_zero)), opts->reduction);
}

husk_tensor *husk_bce_with_logits_sized(husk_tensor *logits, husk_tensor *target, const husk_bce_opts *opts,
                                        size_t size) {
    husk_bce_opts o;
    if (!HK_READ_OPTS(logits, &o, opts, size) || !accepts_target(logits, target, "bce")) return NULL;
    logits = hk_as_f32(logits);
    husk_tensor *if_one = husk_softplus(husk_neg(logits));
    return blend_bce(if_one, husk_softplus(logits), target, &o);
}

/* Minus the logarithm of `p`, at most 100. Subnormal numbers count as 0: their gradient would overflow. */
static husk_tensor *surprise(husk_tensor *p) {
    husk_tensor *tiny = husk_lt(husk_abs(p), husk_scalar(p, 0x1p-126));
    husk_tensor *logarithm = husk_log(husk_where(tiny, husk_scalar(p, 1), p));
    return husk_neg(husk_where(tiny, husk_scalar(p, -100), logarithm));
}

husk_tensor *husk_bce_sized(husk_tensor *probabilities, husk_tensor *target, const husk_bce_opts *opts,
                            size_t size) {
    husk_bce_opts o;
    if (!HK_READ_OPTS(probabilities, &o, opts, size) || !accepts_target(probabilities, target, "bce"))
        return NULL;
    probabilities = hk_as_f32(probabilities);
    husk_tensor *if_one = surprise(probabilities);
    return blend_bce(if_one, surprise(line(-1, probabilities, 1)), target, &o);
}

/* --- Regression ---------------------------------------------------------------------------------------- */

static husk_tensor *difference(husk_tensor *prediction, husk_tensor *target, const char *loss) {
    if (!accepts_target(prediction, target, loss)) return NULL;
    prediction = hk_as_f32(prediction);
    return husk_sub(prediction, hk_as_f32(target));
}

husk_tensor *husk_mse_loss_sized(husk_tensor *prediction, husk_tensor *target, const husk_loss_opts *opts,
                                 size_t size) {
    husk_loss_opts o;
    if (!HK_READ_OPTS(prediction, &o, opts, size)) return NULL;
    return reduce(husk_square(difference(prediction, target, "mse_loss")), o.reduction);
}

husk_tensor *husk_l1_loss_sized(husk_tensor *prediction, husk_tensor *target, const husk_loss_opts *opts,
                                size_t size) {
    husk_loss_opts o;
    if (!HK_READ_OPTS(prediction, &o, opts, size)) return NULL;
    return reduce(husk_abs(difference(prediction, target, "l1_loss")), o.reduction);
}

husk_tensor *husk_huber_loss_sized(husk_tensor *prediction, husk_tensor *target, const husk_loss_opts *opts,
                                   size_t size) {
    husk_loss_opts o;
    if (!HK_READ_OPTS(prediction, &o, opts, size)) return NULL;
    if (!(o.delta >= 0 && isfinite(o.delta)))
        return hk_graph_fail(prediction->graph, HUSK_ERR_ARGUMENT,
                             "huber_loss: delta is negative or not finite");
    double delta = o.delta != 0 ? o.delta : 1;
    /* With c = d clamped to delta, c (d - c / 2) is d^2 / 2 within it and delta (|d| - delta / 2) beyond. */
    husk_tensor *d = difference(prediction, target, "huber_loss");
    husk_tensor *clamped = husk_clamp(d, -delta, delta);
    return reduce(husk_mul(clamped, husk_sub(d, line(0.5, clamped, 0))), o.reduction);
}
