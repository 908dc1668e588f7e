/* Losses, with PyTorch's meaning. Any other scalar tensor can be a loss too. */
#ifndef HUSK_LOSS_H
#define HUSK_LOSS_H

#include "graph.h"

typedef enum husk_reduction {
    HUSK_REDUCTION_MEAN = 0,
    HUSK_REDUCTION_SUM = 1,
    HUSK_REDUCTION_NONE = 2 /* a loss for each label or element */
} husk_reduction;

typedef struct husk_cross_entropy_opts {
    husk_reduction reduction;
    float label_smoothing; /* the share of each target that is spread over all classes */
    /* A weight for each class, copied. With labels, the mean divides by the sum of their weights, and is
     * 0 if that is. Trainers and evaluations weigh each batch by that sum. */
    const float *class_weights;
    int64_t class_weight_count;
} husk_cross_entropy_opts;

/* Softmax cross-entropy of logits [n, classes, ...]. The target is either integer labels [n, ...], of which
 * one out of range is a fault, or probabilities in the shape of the logits. */
HUSK_API husk_tensor *husk_cross_entropy_sized(husk_tensor *logits, husk_tensor *target,
                                               const husk_cross_entropy_opts *opts, size_t size);
static inline husk_tensor *husk_cross_entropy(husk_tensor *logits, husk_tensor *target,
                                              const husk_cross_entropy_opts *opts) {
    return husk_cross_entropy_sized(logits, target, opts, sizeof *opts);
}

/* Losses of logits [n, classes, h, w] against a mask [n, h, w] of labels, in any type. A pixel whose label is
 * no class, such as 255, is ignored. The first is the mean cross-entropy of the other pixels. The second is
 * 1 - (2 overlap + 1) / (predicted + labelled + 1), with the mean over classes taken for each picture, and
 * the pictures weighted by their labelled pixels. */
HUSK_API husk_tensor *husk_pixel_cross_entropy(husk_tensor *logits, husk_tensor *mask);
HUSK_API husk_tensor *husk_dice_loss(husk_tensor *logits, husk_tensor *mask);

typedef struct husk_bce_opts {
    husk_reduction reduction;
    float positive_weight; /* multiplies the loss of positive targets; 1 by default */
} husk_bce_opts;

/* In the losses below the target has the prediction's shape, or is a scalar. Nothing else is broadcast. */

/* Binary cross-entropy of sigmoid(logits), accurate for logits of any size. */
HUSK_API husk_tensor *husk_bce_with_logits_sized(husk_tensor *logits, husk_tensor *target,
                                                 const husk_bce_opts *opts, size_t size);
static inline husk_tensor *husk_bce_with_logits(husk_tensor *logits, husk_tensor *target,
                                                const husk_bce_opts *opts) {
    return husk_bce_with_logits_sized(logits, target, opts, sizeof *opts);
}

/* Binary cross-entropy of probabilities. Each logarithm stops at -100, so 0 and 1 give a finite loss. */
HUSK_API husk_tensor *husk_bce_sized(husk_tensor *probabilities, husk_tensor *target,
                                     const husk_bce_opts *opts, size_t size);
static inline husk_tensor *husk_bce(husk_tensor *probabilities, husk_tensor *target,
                                    const husk_bce_opts *opts) {
    return husk_bce_sized(probabilities, target, opts, sizeof *opts);
}

typedef struct husk_loss_opts {
    husk_reduction reduction;
    float delta; /* where the Huber loss turns from d^2 / 2 to linear; 1 by default */
} husk_loss_opts;

/* The squared difference, the absolute difference, and Huber's blend of the two. */
HUSK_API husk_tensor *husk_mse_loss_sized(husk_tensor *prediction, husk_tensor *target,
                                          const husk_loss_opts *opts, size_t size);
static inline husk_tensor *husk_mse_loss(husk_tensor *prediction, husk_tensor *target,
                                         const husk_loss_opts *opts) {
    return husk_mse_loss_sized(prediction, target, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_l1_loss_sized(husk_tensor *prediction, husk_tensor *target,
                                         const husk_loss_opts *opts, size_t size);
static inline husk_tensor *husk_l1_loss(husk_tensor *prediction, husk_tensor *target,
                                        const husk_loss_opts *opts) {
    return husk_l1_loss_sized(prediction, target, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_huber_loss_sized(husk_tensor *prediction, husk_tensor *target,
                                            const husk_loss_opts *opts, size_t size);
static inline husk_tensor *husk_huber_loss(husk_tensor *prediction, husk_tensor *target,
                                           const husk_loss_opts *opts) {
    return husk_huber_loss_sized(prediction, target, opts, sizeof *opts);
}

#endif
