#include "core/ops/loss.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "core/ops/reduce.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* Up to this many logits, one work-group sums all rows sooner than a second launch could start. */
#define SINGLE_PART_LOGITS 16384
#define PART_LOGITS 4096

/* --- The kernel and its extra outputs ------------------------------------------------------------------ */

static husk_status infer_softmax_loss(husk_tensor *node) {
    const hk_softmax_loss_attrs *attrs = node->attrs;
    node->shape =
        attrs->is_total ? HUSK_SCALAR : HUSK_SHAPE(hk_ceil_div(node->shape.dims[0], attrs->part_rows));
    return HUSK_OK;
}

static husk_status infer_like_logits(husk_tensor *node) {
    (void)node;
    return HUSK_OK;
}

const hk_op hk_op_softmax_loss = {.name = "softmax_loss",
                                  .op_class = HK_KERNEL,
                                  .input_count = 2,
                                  .attr_bytes = sizeof(hk_softmax_loss_attrs),
                                  .infer = infer_softmax_loss};

const hk_op hk_op_softmax_loss_slope = {.name = "softmax_loss_slope",
                                        .op_class = HK_EXTRA_OUTPUT,
                                        .output_index = 1,
                                        .input_count = 3,
                                        .attr_bytes = sizeof(hk_softmax_loss_attrs),
                                        .infer = infer_like_logits};

const hk_op hk_op_softmax_loss_correct = {.name = "softmax_loss_correct",
                                          .op_class = HK_EXTRA_OUTPUT,
                                          .output_index = 2,
                                          .input_count = 3,
                                          .attr_bytes = sizeof(hk_softmax_loss_attrs),
                                          .infer = infer_softmax_loss};

/* --- Composites over (logits [rows, classes], labels [rows]), with hk_cross_entropy_attrs. They carry the
 * gradient rules, and become pieces of one kernel once differentiation is done. ------------------------- */

static bool is_per_row(const husk_tensor *node) {
    return ((const hk_cross_entropy_attrs *)node->attrs)->reduction == HUSK_REDUCTION_NONE;
}

static hk_softmax_loss_attrs kernel_attrs(const hk_cross_entropy_attrs *attrs, const husk_tensor *logits) {
    int64_t rows = logits->shape.dims[0], classes = logits->shape.dims[1];
    int64_t nominal_rows = hk_dim(logits, 0).nominal;
    int64_t part_rows =
        nominal_rows <= SINGLE_PART_LOGITS / classes ? nominal_rows : hk_max(PART_LOGITS / classes, 1);
    bool per_row = attrs->reduction == HUSK_REDUCTION_NONE;
    return (hk_softmax_loss_attrs){attrs->reduction == HUSK_REDUCTION_MEAN ? 1 / (double)rows : 1,
                                   attrs->smoothing, per_row ? 1 : part_rows,
                                   !per_row && part_rows >= nominal_rows};
}

static husk_tensor *total_of(husk_tensor *parts) {
    return parts && parts->shape.rank > 0 ? hk_reduce(parts, HK_REDUCE_SUM, 1, false) : parts;
}

static husk_tensor *decompose_slope(husk_tensor *node) {
    husk_tensor *logits = node->inputs[0], *labels = node->inputs[1];
    hk_softmax_loss_attrs attrs = kernel_attrs(node->attrs, logits);
    husk_tensor *parts = hk_node(&hk_op_softmax_loss, &attrs, logits, labels);
    return hk_node(&hk_op_softmax_loss_slope, &attrs, logits, labels, parts);
}

/* The slope is scale * (softmax - target), so its gradient is softmax's. */
static husk_tensor *slope_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    husk_tensor *p = husk_softmax(node->inputs[0], 1);
    husk_tensor *centred = husk_sub(dy, hk_reduce(husk_mul(dy, p), HK_REDUCE_SUM, 1 << 1, true));
    return husk_mul(husk_mul(p, centred), husk_scalar(p, kernel_attrs(node->attrs, node->inputs[0]).scale));
}

static const hk_op slope_op = {.name = "row_loss_slope",
                               .op_class = HK_COMPOSITE,
                               .input_count = 2,
                               .attr_bytes = sizeof(hk_cross_entropy_attrs),
                               .infer = infer_like_logits,
                               .gradient = slope_gradient,
                               .decompose = decompose_slope};

static husk_status infer_row_loss(husk_tensor *node) {
    node->shape = is_per_row(node) ? node->inputs[1]->shape : HUSK_SCALAR;
    return HUSK_OK;
}

static husk_tensor *decompose_row_loss(husk_tensor *node) {
    hk_softmax_loss_attrs attrs = kernel_attrs(node->attrs, node->inputs[0]);
    husk_tensor *parts = hk_node(&hk_op_softmax_loss, &attrs, node->inputs[0], node->inputs[1]);
    return is_per_row(node) ? parts : total_of(parts);
}

static husk_tensor *row_loss_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    husk_tensor *slope = hk_node(&slope_op, node->attrs, node->inputs[0], node->inputs[1]);
    if (hk_is_fill(dy, 1)) return slope;
    return husk_mul(slope, is_per_row(node) ? husk_unsqueeze(dy, HUSK_AXES(1)) : dy);
}

static const hk_op row_loss_op = {.name = "row_loss",
                                  .op_class = HK_COMPOSITE,
                                  .input_count = 2,
                                  .attr_bytes = sizeof(hk_cross_entropy_attrs),
                                  .infer = infer_row_loss,
                                  .gradient = row_loss_gradient,
                                  .decompose = decompose_row_loss};

/* --- What graphs record -------------------------------------------------------------------------------- */

static husk_status infer_cross_entropy(husk_tensor *node) {
    const hk_cross_entropy_attrs *attrs = node->attrs;
    const husk_tensor *logits = node->inputs[0], *labels = node->inputs[1];
    if (attrs->reduction < HUSK_REDUCTION_MEAN || attrs->reduction > HUSK_REDUCTION_NONE)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no reduction %" PRId64, attrs->reduction);
    if (!(attrs->smoothing >= 0 && attrs->smoothing <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "label smoothing must be from 0 to 1");
    if (logits->dtype != HUSK_F32 || hk_is_float(labels->dtype) || labels->dtype == HUSK_BOOL)
        return hk_fail(HUSK_ERR_ARGUMENT, "logits must be floating-point and labels integers, not %s and %s",
                       husk_dtype_name(logits->dtype), husk_dtype_name(labels->dtype));

    bool fits = logits->shape.rank >= 2 && labels->shape.rank == logits->shape.rank - 1;
    for (int axis = 0; fits && axis < labels->shape.rank; axis++)
        fits = hk_dims_agree(labels->shape.dims[axis], logits->shape.dims[axis ? axis + 1 : 0]);
    if (!fits) return hk_fail(HUSK_ERR_SHAPE, "logits [n, classes, ...] need labels [n, ...]");
    if (logits->shape.dims[1] == 0) return hk_fail(HUSK_ERR_SHAPE, "there are no classes");
    node->shape = is_per_row(node) ? labels->shape : HUSK_SCALAR;
    return HUSK_OK;
}

static husk_tensor *as_rows(husk_tensor *logits) {
    int rank = logits->shape.rank;
    if (rank == 2) return logits;
    husk_axes classes_last = {.count = rank};
    for (int axis = 1; axis < rank; axis++) classes_last.axes[axis] = axis + 1 < rank ? axis + 1 : 1;
    return husk_reshape(husk_permute(logits, classes_last), HUSK_SHAPE(HUSK_UNKNOWN, logits->shape.dims[1]));
}

static husk_tensor *as_vector(husk_tensor *labels) {
    return labels->shape.rank == 1 ? labels : husk_reshape(labels, HUSK_SHAPE(hk_count(labels)));
}

static husk_tensor *lower_cross_entropy(husk_tensor *node) {
    const hk_cross_entropy_attrs *attrs = node->attrs;
    if (hk_count(node->inputs[1]) == 0)
        return hk_full_like(node, attrs->reduction == HUSK_REDUCTION_MEAN ? NAN : 0);
    husk_tensor *loss = hk_node(&row_loss_op, attrs, as_rows(node->inputs[0]), as_vector(node->inputs[1]));
    return node->shape.rank > 1 ? husk_reshape(loss, node->shape) : loss;
}

const hk_op hk_op_cross_entropy = {.name = "cross_entropy",
                                   .op_class = HK_COMPOSITE,
                                   .input_count = 2,
                                   .attr_bytes = sizeof(hk_cross_entropy_attrs),
                                   .infer = infer_cross_entropy,
                                   .lower = lower_cross_entropy};

static husk_status infer_count_correct(husk_tensor *node) {
    HK_TRY(infer_cross_entropy(node));
    node->shape = HUSK_SCALAR;
    return HUSK_OK;
}

static husk_tensor *lower_count_correct(husk_tensor *node) {
    if (hk_count(node->inputs[1]) == 0) return hk_full_like(node, 0);
    husk_tensor *logits = as_rows(node->inputs[0]);
    if (!logits) return NULL;
    hk_softmax_loss_attrs attrs = kernel_attrs(node->attrs, logits);
    husk_tensor *labels = as_vector(node->inputs[1]),
                *parts = hk_node(&hk_op_softmax_loss, &attrs, logits, labels);
    return total_of(hk_node(&hk_op_softmax_loss_correct, &attrs, logits, labels, parts));
}

static const hk_op count_correct_op = {.name = "count_correct",
                                       .op_class = HK_COMPOSITE,
                                       .input_count = 2,
                                       .attr_bytes = sizeof(hk_cross_entropy_attrs),
                                       .infer = infer_count_correct,
                                       .lower = lower_count_correct};

husk_tensor *hk_count_correct(husk_tensor *logits, husk_tensor *labels, const hk_cross_entropy_attrs *attrs) {
    return hk_node(&count_correct_op, attrs, husk_cast(logits, HUSK_F32), labels);
}

/* --- Means that divide by a weight --------------------------------------------------------------------- */

static husk_status infer_weighted_mean(husk_tensor *node) {
    for (int i = 0; i < 2; i++)
        if (node->inputs[i]->dtype != HUSK_F32 || node->inputs[i]->shape.rank != 0)
            return hk_fail(HUSK_ERR_SHAPE, "the sum and the weight must be f32 scalars");
    return HUSK_OK;
}

static husk_tensor *lower_weighted_mean(husk_tensor *node) {
    husk_tensor *sum = node->inputs[0], *weight = node->inputs[1];
    husk_tensor *is_weightless = husk_eq(weight, husk_scalar(weight, 0));
    return husk_div(sum, husk_where(is_weightless, husk_scalar(weight, INFINITY), weight));
}

const hk_op hk_op_weighted_mean = {.name = "weighted_mean",
                                   .op_class = HK_COMPOSITE,
                                   .input_count = 2,
                                   .infer = infer_weighted_mean,
                                   .lower = lower_weighted_mean};

/* The last weighted mean among the single numbers that `loss` is computed from. */
static husk_status find_weighted_mean(const husk_tensor *loss, husk_tensor **mean) {
    bool *reached = hk_alloc((size_t)loss->id + 1, sizeof *reached);
    if (!reached) return hk_failure();
    reached[loss->id] = true;
    for (int id = loss->id; id >= 0 && !*mean; id--) {
        husk_tensor *node = loss->graph->nodes[id];
        if (!reached[id] || hk_count(node) != 1) continue;
        if (node->op == &hk_op_weighted_mean) *mean = node;
        for (int i = 0; i < node->input_count; i++) reached[node->inputs[i]->id] = true;
    }
    free(reached);
    return HUSK_OK;
}

husk_status hk_loss_parts_of(husk_tensor *loss, hk_loss_parts *parts) {
    *parts = (hk_loss_parts){0};
    husk_tensor *mean = NULL;
    HK_TRY(find_weighted_mean(loss, &mean));
    if (!mean) return HUSK_OK;
    husk_tensor *weight = mean->inputs[1];
    husk_tensor *sum = mean == loss ? mean->inputs[0] : husk_mul(husk_reshape(loss, HUSK_SCALAR), weight);
    if (!sum) return hk_failure();
    *parts = (hk_loss_parts){sum, weight};
    return HUSK_OK;
}

hk_op_list hk_loss_ops = {&hk_op_cross_entropy, &count_correct_op, &hk_op_weighted_mean, NULL};
