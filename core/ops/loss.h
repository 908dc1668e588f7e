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
} hk_softmax_loss_attrs;
/* (logits [rows, classes], labels [rows]) -> [parts, 2]: scale times the losses, and the number of rows whose
 * first largest logit is at the label. A bad label raises HK_FAULT_LABEL and counts for nothing. */
extern const hk_op hk_op_softmax_loss;
/* Its extra output: scale times the gradient of each row's loss, [rows, classes]. */
extern const hk_op hk_op_softmax_loss_slope;

/* An f32 scalar: how many labels the logits get right. It costs no launch beside a cross-entropy of the same
 * operands with these attributes (NULL for the defaults). */
husk_tensor *hk_count_correct(husk_tensor *logits, husk_tensor *labels, const hk_cross_entropy_attrs *attrs);

#endif
