/* The head and the loss of a detector without anchors. As in FCOS, each cell of a grid gives the distances to
 * the sides of one box. As in Generalized Focal Loss, its score learns that box's IoU with the truth. */
#include "layers/detection.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/loss.h"
#include "husk/boxes.h"
#include "husk/layers.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "layers/common.h"

#define LARGEST_EXPONENT 8
#define FIRST_LOGIT (-4) /* nearly every cell holds nothing, and an untrained head should say so */
#define BOX_LOSS_WEIGHT 2
#define TINY 1e-6

static husk_tensor *times(husk_tensor *x, double factor) {
    return husk_mul(x, husk_scalar(x, factor));
}

static husk_tensor *plus(husk_tensor *x, double term) {
    return husk_add(x, husk_scalar(x, term));
}

/* The cells of a grid [n, channels, rows, columns] over a picture. */
typedef struct grid {
    int64_t count[2]; /* along x, then y */
    double stride[2];
} grid;

static husk_status grid_of(const husk_tensor *x, int64_t height, int64_t width, grid *cells) {
    const int64_t *dims = x->shape.dims;
    if (x->shape.rank != 4 || dims[1] < 1 || dims[2] < 1 || dims[3] < 1 || height < 1 || width < 1)
        return hk_fail(
            HUSK_ERR_SHAPE,
            "a detector needs pictures of a fixed size, and a grid [n, channels, rows, columns], not %s",
            hk_shape_text(x->shape).chars);
    *cells = (grid){{dims[3], dims[2]}, {(double)width / (double)dims[3], (double)height / (double)dims[2]}};
    return HUSK_OK;
}

/* f32 [1, columns] of x for axis 0, and [rows, 1] of y for axis 1. */
static husk_tensor *centres(husk_graph *graph, const grid *cells, int axis) {
    int64_t count = cells->count[axis];
    husk_tensor *places = times(husk_arange(graph, HUSK_F32, 0.5, (double)count, 1), cells->stride[axis]);
    return husk_reshape(places, axis == 0 ? HUSK_SHAPE(1, count) : HUSK_SHAPE(count, 1));
}

/* --- The head ---------------------------------------------------------------------------------------- */

/* [4 + classes, 1, 1], with the given values for the sides and 0 for the classes. */
static husk_tensor *by_side(husk_tensor *like, double left, double top, double right, double bottom) {
    const float sides[] = {(float)left, (float)top, (float)right, (float)bottom};
    int64_t channels = like->shape.dims[1];
    float *values = hk_alloc((size_t)channels, sizeof *values);
    if (!values) return hk_graph_failed(like->graph);
    for (int i = 0; i < HK_BOX_SIDES; i++) values[i] = sides[i];
    husk_tensor *constant = husk_constant(like->graph, HUSK_F32, HUSK_SHAPE(channels, 1, 1), values,
                                          (size_t)channels * sizeof *values);
    free(values);
    return constant;
}

husk_tensor *husk_detection_head(husk_tensor *features, int64_t classes, int64_t height, int64_t width) {
    grid cells = {0};
    if (!features || !hk_accepts(features, grid_of(features, height, width, &cells))) return NULL;
    husk_graph *graph = features->graph;
    if (classes < 1) return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "a detector needs a class");
    husk_tensor *raw =
        husk_conv2d(features, &(husk_conv2d_opts){.name = "fc",
                                                  .filters = HK_BOX_SIDES + classes,
                                                  .kernel = {1, 1},
                                                  .weight_init = husk_init_of(HUSK_INIT_NORMAL, 0, 0.01f),
                                                  .bias_init = HUSK_ZEROS});
    if (!raw) return NULL;
    /* A distance may be as low as minus one cell, since a small box may miss the cell's centre. */
    husk_tensor *distances =
        plus(husk_exp(plus(husk_minimum(raw, husk_scalar(raw, LARGEST_EXPONENT)), 1)), -1);
    husk_tensor *outward = by_side(raw, -cells.stride[0], -cells.stride[1], cells.stride[0], cells.stride[1]);
    husk_tensor *origins = husk_add(husk_mul(by_side(raw, 1, 0, 1, 0), centres(graph, &cells, 0)),
                                    husk_mul(by_side(raw, 0, 1, 0, 1), centres(graph, &cells, 1)));
    husk_tensor *sides = husk_add(origins, husk_mul(outward, distances));
    return husk_where(husk_ne(outward, husk_scalar(raw, 0)), sides, plus(raw, FIRST_LOGIT));
}

/* --- Assignment -------------------------------------------------------------------------------------- */

static husk_tensor *part(husk_tensor *x, int index) {
    return husk_slice(x, 1, index, index + 1, 1);
}

/* How far each cell is from each box's centre along one axis, where 1 is as far as a cell may be that learns
 * it. That reach is a quarter of the box, but so that every box gets from one to nine cells. */
static husk_tensor *distance_along(husk_tensor *columns, const grid *cells, int axis) {
    husk_tensor *low = part(columns, HK_LEFT + axis), *high = part(columns, HK_RIGHT + axis);
    double stride = cells->stride[axis];
    husk_tensor *reach = husk_clamp(times(husk_sub(high, low), 0.25), 0.75 * stride, 1.5 * stride);
    husk_tensor *offset =
        husk_sub(centres(husk_tensor_graph(columns), cells, axis), times(husk_add(low, high), 0.5));
    return husk_where(husk_gt(high, low), husk_div(husk_abs(offset), reach), husk_scalar(low, 1));
}

/* Each cell takes the box that it is nearest to, as [n, HK_BOX_COLUMNS, rows, columns]. `*is_positive` is 1
 * where that is within reach, and otherwise 0. */
static husk_tensor *assign(husk_tensor *boxes, const grid *cells, husk_tensor **is_positive) {
    husk_tensor *by_column = husk_transpose(boxes, 1, 2),
                *columns = husk_unsqueeze(by_column, HUSK_AXES(3, 4));
    husk_tensor *distances =
        husk_maximum(distance_along(columns, cells, 0), distance_along(columns, cells, 1));
    distances = husk_add(distances, part(columns, HK_BOX_CROWD)); /* [n, 1, boxes, rows, columns] */
    *is_positive = hk_as_f32(husk_lt(husk_min(distances, HUSK_AXES(2)), husk_scalar(distances, 1)));
    husk_tensor *nearest =
        husk_expand(husk_flatten_axes(husk_argmin(distances, 2), 2, 3), HUSK_SHAPE(HK_BOX_COLUMNS, 1));
    return husk_reshape(husk_take_along(by_column, nearest, 2),
                        HUSK_SHAPE(boxes->shape.dims[0], HK_BOX_COLUMNS, cells->count[1], cells->count[0]));
}

/* --- The loss ---------------------------------------------------------------------------------------- */

typedef husk_tensor *(*binary_op)(husk_tensor *, husk_tensor *);

/* The area between the lower sides of two boxes, joined by `low`, and their upper sides, joined by `high`. */
static husk_tensor *joint_area(husk_tensor *a, husk_tensor *b, binary_op low, binary_op high) {
    husk_tensor *lengths[2];
    for (int axis = 0; axis < 2; axis++)
        lengths[axis] = husk_relu(husk_sub(high(part(a, HK_RIGHT + axis), part(b, HK_RIGHT + axis)),
                                           low(part(a, HK_LEFT + axis), part(b, HK_LEFT + axis))));
    return husk_mul(lengths[0], lengths[1]);
}

static husk_tensor *area(husk_tensor *box) {
    return husk_mul(husk_relu(husk_sub(part(box, HK_RIGHT), part(box, HK_LEFT))),
                    husk_relu(husk_sub(part(box, HK_BOTTOM), part(box, HK_TOP))));
}

/* 1 minus the generalized IoU of Rezatofighi et al. */
static husk_tensor *box_losses(husk_tensor *predicted, husk_tensor *truth, husk_tensor **iou) {
    husk_tensor *overlap = joint_area(predicted, truth, husk_maximum, husk_minimum);
    husk_tensor *hull = plus(joint_area(predicted, truth, husk_minimum, husk_maximum), TINY);
    husk_tensor *both = plus(husk_sub(husk_add(area(predicted), area(truth)), overlap), TINY);
    *iou = husk_div(overlap, both);
    return plus(husk_neg(husk_add(*iou, husk_div(both, hull))), 2);
}

/* A binary cross-entropy, times the squared error, so that the many easy cells count for little. */
static husk_tensor *score_losses(husk_tensor *logits, husk_tensor *classes, husk_tensor *quality) {
    if (!logits) return NULL;
    int64_t count = logits->shape.dims[1];
    husk_tensor *labels =
        husk_reshape(husk_arange(logits->graph, HUSK_F32, 0, (double)count, 1), HUSK_SHAPE(count, 1, 1));
    husk_tensor *target = husk_mul(hk_as_f32(husk_eq(classes, labels)), quality);
    husk_tensor *entropy = husk_sub(husk_softplus(logits), husk_mul(logits, target));
    return husk_mul(entropy, husk_square(husk_sub(husk_sigmoid(logits), target)));
}

husk_tensor *husk_detection_loss(husk_tensor *output, husk_tensor *boxes, int64_t height, int64_t width) {
    grid cells = {0};
    if (!output || !boxes || !hk_accepts(output, grid_of(output, height, width, &cells))) return NULL;
    if (output->shape.dims[1] <= HK_BOX_SIDES || boxes->shape.rank != 3 ||
        boxes->shape.dims[2] != HK_BOX_COLUMNS)
        return hk_graph_fail(
            output->graph, HUSK_ERR_SHAPE,
            "detection_loss: takes [n, 4 + classes, rows, columns] and boxes [n, count, %d], not %s and %s",
            HK_BOX_COLUMNS, hk_shape_text(output->shape).chars, hk_shape_text(boxes->shape).chars);
    husk_tensor *is_positive, *iou;
    husk_tensor *truth = husk_stop_gradient(assign(boxes, &cells, &is_positive));
    husk_tensor *box_loss = husk_mul(box_losses(output, truth, &iou), is_positive);
    husk_tensor *score_loss =
        score_losses(husk_slice(output, 1, HK_BOX_SIDES, HUSK_END, 1), part(truth, HK_BOX_CLASS),
                     husk_stop_gradient(husk_mul(iou, is_positive)));
    husk_tensor *sum = husk_add(husk_sum(score_loss, HUSK_ALL_AXES),
                                times(husk_sum(box_loss, HUSK_ALL_AXES), BOX_LOSS_WEIGHT));
    /* A picture counts as one more cell, so that one without objects teaches too. */
    husk_tensor *weight =
        husk_sum(plus(is_positive, 1 / (double)(cells.count[0] * cells.count[1])), HUSK_ALL_AXES);
    return hk_node(&hk_op_weighted_mean, NULL, sum, weight);
}

/* --- Finding ----------------------------------------------------------------------------------------- */

/* [n, HK_BOX_COLUMNS, cells]: each cell's box, with its likeliest class. An empty box has the score 0. */
static husk_tensor *candidates(husk_tensor *output, int64_t height, int64_t width) {
    const float corner[] = {(float)width, (float)height, (float)width, (float)height};
    husk_tensor *limits =
        husk_constant(output->graph, HUSK_F32, HUSK_SHAPE(HK_BOX_SIDES, 1), corner, sizeof corner);
    husk_tensor *cells = husk_flatten_axes(hk_as_f32(output), 2, 3),
                *logits = husk_slice(cells, 1, HK_BOX_SIDES, HUSK_END, 1);
    husk_tensor *sides = husk_minimum(husk_relu(husk_slice(cells, 1, 0, HK_BOX_SIDES, 1)), limits);
    husk_tensor *classes = hk_as_f32(husk_reduce(logits, HUSK_ARGMAX, HUSK_AXES(1), true));
    husk_tensor *scores =
        husk_mul(husk_sigmoid(husk_reduce(logits, HUSK_MAX, HUSK_AXES(1), true)), husk_sign(area(sides)));
    return husk_concat(3, (husk_tensor *[]){sides, classes, scores}, 1);
}

husk_tensor *hk_found_boxes(husk_tensor *output, int64_t height, int64_t width, float overlap) {
    grid cells = {0};
    if (!output || !hk_accepts(output, grid_of(output, height, width, &cells))) return NULL;
    husk_tensor *all = candidates(output, height, width);
    husk_nms_opts how = {.capacity = HK_MOST_FOUND_BOXES,
                         .iou_threshold = overlap,
                         .classes = husk_cast(husk_squeeze(part(all, HK_BOX_CLASS), HUSK_AXES(1)), HUSK_I32)};
    husk_tensor *kept = husk_non_max_suppression(husk_transpose(husk_slice(all, 1, 0, HK_BOX_SIDES, 1), 1, 2),
                                                 husk_squeeze(part(all, HK_BOX_SCORE), HUSK_AXES(1)), &how);
    kept = husk_expand(husk_unsqueeze(kept, HUSK_AXES(1)), HUSK_SHAPE(HK_BOX_COLUMNS, 1));
    husk_tensor *found = husk_take_along(all, kept, 2);
    return husk_transpose(husk_where(husk_ge(kept, husk_scalar(kept, 0)), found, husk_scalar(found, 0)), 1,
                          2);
}
