/* Softmax cross-entropy with integer labels. One launch gives the loss, its gradient and the accuracy. */
#ifndef HK_OPS_LOSS_H
#define HK_OPS_LOSS_H

#include "core/graph/graph.h"
#include "husk/loss.h"

typedef struct hk_cross_entropy_attrs {
    int64_t reduction; /* a husk_reduction */
    double smoothing;
} hk_cross_entropy_attrs;
/* A composite of (f32 logits [n, classes, ...], integer labels [n, ...]). */
extern const hk_op hk_op_cross_entropy;

typedef struct hk_softmax_loss_attrs {
    double scale, smoothing;
    int64_t part_rows; /* neighbouring rows that are summed into one part */
    int64_t is_total;  /* there is one part, as a scalar. The maps of a loss can then be its epilogue. */
} hk_softmax_loss_attrs;
/* (logits [rows, classes], labels [rows]) -> [parts]: scale times the losses. A bad label raises
 * HK_FAULT_LABEL and counts for nothing. */
extern const hk_op hk_op_softmax_loss;
/* Its extra outputs: scale times the gradient of each row's loss, [rows, classes]; and for each part the
 * number of rows whose first largest logit is at the label. */
extern const hk_op hk_op_softmax_loss_slope, hk_op_softmax_loss_correct;

/* An f32 scalar: how many labels the logits get right. It costs no launch beside a cross-entropy of the same
 * operands with these attributes (NULL for the defaults). */
husk_tensor *hk_count_correct(husk_tensor *logits, husk_tensor *labels, const hk_cross_entropy_attrs *attrs);

/* A composite of two f32 scalars (sum, weight): their quotient, or 0 for a weight of 0. A loss that divides
 * by anything but its number of rows ends in this op, so that hk_loss_parts_of() can find the divisor. */
extern const hk_op hk_op_weighted_mean;

/* The loss of several batches together is the total of their sums over the total of their weights. */
typedef struct hk_loss_parts {
    husk_tensor *sum, *weight; /* f32 scalars */
} hk_loss_parts;

/* The parts of a loss that is a weighted mean, or is computed from one, as with a penalty added. For any
 * other loss both are NULL: a batch then weighs as much as it has rows. */
husk_status hk_loss_parts_of(husk_tensor *loss, hk_loss_parts *parts);

#endif
