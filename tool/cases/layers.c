/* Dense layers, normalization, activations and losses. */
#include "husk/layers.h"

#include "core/base/memory.h"
#include "core/ops/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "tool/cases/cases.h"

/* The defaults, ones and zeros, would hide a weight or a bias that is left out. */
#define SPREAD                                                                                               \
    { HUSK_INIT_UNIFORM, 0.5f, 1.5f }

static husk_tensor *features(case_graph *c, int rank, int64_t channel_multiple) {
    int64_t dims[4] = {2 + case_size(c, 1, 3, 62)};
    dims[1] = channel_multiple * (2 + case_size(c, 1, 9, 30));
    dims[2] = 2 + case_size(c, 1, 3, 62);
    dims[3] = 2 + case_size(c, 1, 5, 62);
    return case_input(c, husk_shape_of(rank, dims));
}

static void dense(case_graph *c) {
    husk_tensor *x = features(c, 3, 1);
    x = husk_tanh(husk_dense(x, &(husk_dense_opts){.units = case_size(c, 3, 17, 64)}));
    case_output(c, husk_dense(x, &(husk_dense_opts){.units = 2, .no_bias = true}));
}

static void embedding(case_graph *c) {
    husk_tensor *indices = case_values(c, HUSK_I32, HUSK_SHAPE(case_size(c, 3, 9, 64), 4), 0, 5);
    case_output(
        c, husk_embedding(indices, &(husk_embedding_opts){.count = 5, .width = case_size(c, 2, 19, 64)}));
}

/* --- Normalization ------------------------------------------------------------------------------------- */

typedef struct norm_detail {
    husk_tensor *(*layer)(husk_tensor *x, const husk_norm_opts *opts);
    int rank;
    husk_norm_opts opts;
} norm_detail;

static void normalization(case_graph *c) {
    const norm_detail *detail = c->detail;
    husk_tensor *x = features(c, detail->rank, detail->opts.groups ? detail->opts.groups : 1);
    case_output(c, detail->layer(x, &detail->opts));
}

/* Gradients here are differences of nearly equal sums, so fp32 loses a digit or two. */
#define NORM_TOLERANCE 1e-4
#define NORM(name, flags, layer, rank, ...)                                                                  \
    {                                                                                                        \
        name, normalization,                                                                                 \
            &(const norm_detail){layer, rank, {.weight_init = SPREAD, .bias_init = SPREAD, __VA_ARGS__}},    \
            flags, NORM_TOLERANCE                                                                            \
    }

static void batch_norm_of_given_statistics(case_graph *c) {
    husk_tensor *x = features(c, 4, 1), *operands[4];
    for (int i = 0; i < HK_COUNT(operands); i++)
        operands[i] = case_values(c, HUSK_F32, HUSK_SHAPE(husk_tensor_shape(x).dims[1]), 0.5, 2);
    case_output(c, husk_batch_normalize(x, operands[0], operands[1], operands[2], operands[3], NULL));
}

static void batch_norm_second_order(case_graph *c) {
    husk_tensor *x = features(c, 3, 1);
    husk_tensor *y = husk_batch_norm(x, &(husk_norm_opts){.weight_init = SPREAD});
    case_output(c, husk_grad(husk_sin(y), x, HUSK_MODE_TRAIN));
}

static void lrn(case_graph *c) {
    case_output(c, husk_lrn(features(c, 4, 1), c->detail));
}

/* --- Activations --------------------------------------------------------------------------------------- */

static void activations(case_graph *c) {
    husk_tensor *x = case_values(c, HUSK_F32, HUSK_SHAPE(case_size(c, 24, 1001, 1 << 24)), -8, 8);
    case_output(c, husk_relu6(x));
    case_output(c, husk_leaky_relu(x, 0.1));
    case_output(c, husk_elu(x, 0.7));
    case_output(c, husk_gelu(x));
    case_output(c, husk_gelu_tanh(x));
    case_output(c, husk_silu(x));
    case_output(c, husk_hard_sigmoid(x));
    case_output(c, husk_hard_swish(x));
}

static void prelu(case_graph *c) {
    case_output(c, husk_prelu(features(c, 4, 1), c->detail));
}

static void dropout(case_graph *c) {
    case_output(c, husk_dropout(features(c, 4, 1), 0.4));
}

/* --- Losses -------------------------------------------------------------------------------------------- */

typedef struct entropy_detail {
    int64_t rows, classes; /* the usual numbers */
    bool pixels, soft, weighted;
    husk_cross_entropy_opts opts;
} entropy_detail;

static void cross_entropy(case_graph *c) {
    static const float weights[] = {0.5f, 2, 0, 1, 1.25f};
    const entropy_detail *detail = c->detail;
    husk_cross_entropy_opts opts = detail->opts;
    int64_t rows = 3 + case_size(c, 2, detail->rows, 8192);
    int64_t classes = detail->weighted ? HK_COUNT(weights) : 1 + case_size(c, 3, detail->classes - 1, 999);
    if (detail->weighted) {
        opts.class_weights = weights;
        opts.class_weight_count = classes;
    }
    husk_shape shape = detail->pixels ? HUSK_SHAPE(rows, classes, 2, 3) : HUSK_SHAPE(rows, classes);
    husk_tensor *logits = case_values(c, HUSK_F32, shape, -4, 4);
    husk_tensor *target =
        detail->soft
            ? case_values(c, HUSK_F32, shape, 0, 1)
            : case_values(c, detail->pixels ? HUSK_U8 : HUSK_I64,
                          detail->pixels ? HUSK_SHAPE(rows, 2, 3) : HUSK_SHAPE(rows), 0, (double)classes);
    case_output(c, husk_cross_entropy(logits, target, &opts));
}

#define ENTROPY(name, flags, ...)                                                                            \
    { name, cross_entropy, &(const entropy_detail){__VA_ARGS__}, flags, 0 }

/* Rounded logits tie often, and only the first of equals is the prediction. */
static void count_correct(case_graph *c) {
    int64_t rows = case_size(c, 9, 700, 8192), classes = 2 + case_size(c, 1, 38, 998);
    husk_tensor *logits = husk_round(case_values(c, HUSK_F32, HUSK_SHAPE(rows, classes), -3, 1));
    case_output(c, hk_count_correct(logits, case_values(c, HUSK_I32, HUSK_SHAPE(rows), 0, 3), NULL));
}

static void cross_entropy_second_order(case_graph *c) {
    husk_tensor *logits = case_input(c, HUSK_SHAPE(5, 4));
    husk_tensor *loss = husk_cross_entropy(logits, case_values(c, HUSK_I32, HUSK_SHAPE(5), 0, 4),
                                           &(husk_cross_entropy_opts){.label_smoothing = 0.1f});
    case_output(c, husk_grad(husk_square(loss), logits, HUSK_MODE_EVAL));
}

static void elementwise_losses(case_graph *c) {
    husk_reduction reduction = *(const husk_reduction *)c->detail;
    husk_shape shape = HUSK_SHAPE(case_size(c, 4, 37, 4096), 3);
    husk_tensor *x = case_values(c, HUSK_F32, shape, -4, 4), *target = case_values(c, HUSK_F32, shape, 0, 1);
    husk_loss_opts opts = {.reduction = reduction, .delta = 1.5f};
    case_output(c, husk_mse_loss(x, target, &opts));
    case_output(c, husk_l1_loss(x, target, &opts));
    case_output(c, husk_huber_loss(x, target, &opts));
    husk_bce_opts binary = {.reduction = reduction,
                            .positive_weight = reduction == HUSK_REDUCTION_MEAN ? 0 : 3};
    case_output(c, husk_bce_with_logits(x, target, &binary));
    case_output(c, husk_bce(husk_sigmoid(x), target, &binary));
}

#define WIDE CASE_WIDE_ONLY
#define SUM .reduction = HUSK_REDUCTION_SUM
#define NONE .reduction = HUSK_REDUCTION_NONE

const op_case layer_cases[] = {
    {"dense", dense, NULL, WIDE, 0},
    {"embedding_layer", embedding, NULL, WIDE, 0},

    NORM("batch_norm", CASE_TRAINS | CASE_TIMED, husk_batch_norm, 4),
    NORM("batch_norm_of_vectors", CASE_TRAINS | WIDE, husk_batch_norm, 2, .epsilon = 0.01f),
    NORM("batch_norm_plain", CASE_TRAINS | WIDE, husk_batch_norm, 3, .no_affine = true),
    NORM("batch_norm_pinned", CASE_TRAINS | WIDE, husk_batch_norm, 4, .eval = true),
    {"batch_norm_evaluating", batch_norm_of_given_statistics, NULL, WIDE, NORM_TOLERANCE},
    {"batch_norm_second_order", batch_norm_second_order, NULL, WIDE, NORM_TOLERANCE},
    NORM("layer_norm", WIDE, husk_layer_norm, 3),
    NORM("layer_norm_of_images", WIDE, husk_layer_norm, 4, .dimensions = 3, .epsilon = 0.01f),
    NORM("layer_norm_plain", WIDE, husk_layer_norm, 2, .no_affine = true),
    NORM("group_norm", 0, husk_group_norm, 4, .groups = 2),
    NORM("group_norm_plain", WIDE, husk_group_norm, 2, .groups = 3, .no_affine = true),
    NORM("instance_norm", WIDE, husk_instance_norm, 4),
    NORM("instance_norm_affine", WIDE, husk_instance_norm, 3, .affine = true),
    {"lrn", lrn, &(const husk_lrn_opts){.size = 3, .alpha = 0.5f}, WIDE, 0},
    {"lrn_even", lrn, &(const husk_lrn_opts){.size = 4, .alpha = 2, .beta = 0.5f, .k = 2}, WIDE, 0},
    {"lrn_even_upwards", lrn, &(const husk_lrn_opts){.size = 2, .alpha = 1, .extra_after = true}, WIDE, 0},

    {"activations", activations, NULL, 0, 0},
    {"prelu", prelu, NULL, WIDE, 0},
    {"prelu_per_channel", prelu, &(const husk_prelu_opts){.per_channel = true, .weight_init = SPREAD}, WIDE,
     0},
    {"dropout", dropout, NULL, CASE_TRAINS, CASE_EXACT},

    ENTROPY("cross_entropy", CASE_ESSENTIAL | CASE_TIMED, .rows = 300, .classes = 10),
    ENTROPY("cross_entropy_smoothed", WIDE, .rows = 40, .classes = 1001,
            .opts = {SUM, .label_smoothing = 0.2f}),
    ENTROPY("cross_entropy_long_rows", WIDE, .rows = 2, .classes = 9001),
    ENTROPY("cross_entropy_per_pixel", 0, .rows = 20, .classes = 37, .pixels = true,
            .opts = {NONE, .label_smoothing = 0.1f}),
    ENTROPY("cross_entropy_weighted", WIDE, .rows = 30, .weighted = true),
    ENTROPY("cross_entropy_weighted_sum", WIDE, .rows = 9, .pixels = true, .weighted = true,
            .opts = {SUM, .label_smoothing = 0.3f}),
    ENTROPY("cross_entropy_weighted_rows", WIDE, .rows = 9, .weighted = true, .opts = {NONE}),
    ENTROPY("cross_entropy_soft", WIDE, .rows = 9, .classes = 7, .soft = true),
    ENTROPY("cross_entropy_soft_sum", WIDE, .rows = 9, .classes = 7, .soft = true, .opts = {SUM}),
    ENTROPY("cross_entropy_soft_weighted", WIDE, .rows = 9, .pixels = true, .soft = true, .weighted = true,
            .opts = {NONE, .label_smoothing = 0.1f}),
    {"cross_entropy_second_order", cross_entropy_second_order, NULL, WIDE, 0},
    {"count_correct", count_correct, NULL, CASE_NO_GRADIENT, CASE_EXACT},
    {"losses_mean", elementwise_losses, &(const husk_reduction){HUSK_REDUCTION_MEAN}, WIDE, 0},
    {"losses_sum", elementwise_losses, &(const husk_reduction){HUSK_REDUCTION_SUM}, WIDE, 0},
    {"losses_each", elementwise_losses, &(const husk_reduction){HUSK_REDUCTION_NONE}, WIDE, 0},
    {0}};
