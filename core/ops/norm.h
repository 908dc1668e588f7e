/* Normalization. These are composites over f32, so no device has a kernel for them. */
#ifndef HK_OPS_NORM_H
#define HK_OPS_NORM_H

#include "core/graph/graph.h"

/* What batch norm in training and group norm lower to: (x - mean) / sqrt(variance + epsilon) * weight + bias.
 * The mean and the variance are those of x along `axes`. A device sees this op whole. */
typedef struct hk_standardize_attrs {
    int64_t axes; /* a bit for each */
    double epsilon;
} hk_standardize_attrs;
enum {
    HK_STANDARDIZE_WEIGHT = 1,
    HK_STANDARDIZE_BIAS,
    HK_STANDARDIZE_MEAN,
    HK_STANDARDIZE_VARIANCE
}; /* after x */
extern const hk_op hk_op_standardize;

/* For a device that replaces such a node: its weight over its deviation, and its formula for other values. */
husk_tensor *hk_standardize_scale(const husk_tensor *node);
husk_tensor *hk_standardize_values(const husk_tensor *node, husk_tensor *values);

/* What a batch norm does in training mode. Files hold only the first two. */
typedef enum hk_norm_role {
    HK_NORM_LEARNS = 0, /* uses the batch's statistics, and moves its running ones towards them */
    HK_NORM_PINNED = 1, /* uses its running statistics, as in evaluation */
    /* Changes nothing. It uses the batch's statistics while some trainer trains it, as the other half of a
     * GAN needs, and otherwise its running ones, as a teacher does. */
    HK_NORM_BYSTANDER = 2
} hk_norm_role;

typedef struct hk_batch_norm_attrs {
    double epsilon, momentum;
    int64_t role;
} hk_batch_norm_attrs;
enum { HK_NORM_WEIGHT = 1, HK_NORM_BIAS, HK_NORM_MEAN, HK_NORM_VARIANCE }; /* after x */
/* (x [n, c, ...], weight, bias, mean [c], variance [c]); the weight and the bias are [c] or scalars. */
extern const hk_op hk_op_batch_norm;

typedef struct hk_group_norm_attrs {
    double epsilon;
    int64_t groups;
} hk_group_norm_attrs;
/* (x [n, c, ...]), without a weight or a bias. */
extern const hk_op hk_op_group_norm;

/* A window runs from `before` channels below to size - 1 - before above. */
typedef struct hk_lrn_attrs {
    double alpha, beta, k;
    int64_t size, before;
} hk_lrn_attrs;
extern const hk_op hk_op_lrn;

/* The variable behind a batch norm's running mean, or NULL if that is computed or constant. */
hk_variable *hk_running_mean_of(const husk_tensor *norm);

/* Replaces each of `tensors`, all of one graph, by a twin in which each batch norm that learns has the role
 * `roles[id]`. Twins draw the same random values. A tensor that depends on no changed layer stays as it is.
 */
husk_status hk_assign_norm_roles(husk_tensor **tensors, int count, const hk_norm_role *roles);

#endif
