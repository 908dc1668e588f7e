/* Neural-network functions that take their weights as tensors; layers.h has the layers that own theirs.
 *
 * Images are [n, c, h, w] and sequences [n, c, w]. A pair of options is (height, width); a sequence uses the
 * first of each. Give both of an image's kernel sizes, strides or dilations, or neither.
 * No function has an optional bias: add one with husk_add_bias() or husk_add(), and it is fused. */
#ifndef HUSK_NN_H
#define HUSK_NN_H

#include "graph.h"

typedef enum husk_pad_mode {
    HUSK_PAD_EXPLICIT = 0,  /* `padding` on both sides, plus `pad_before` and `pad_after` on one each */
    HUSK_PAD_SAME = 1,      /* enough for ceil(size / stride) results; an odd one out goes at the end */
    HUSK_PAD_SAME_LOWER = 2 /* the same, with the odd one at the start */
} husk_pad_mode;

/* --- Convolution and products ------------------------------------------------------------------------ */

typedef struct husk_conv_opts {
    int64_t stride[2], dilation[2]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[2], pad_before[2], pad_after[2]; /* zeros around the input */
    int64_t groups;                                  /* 1 by default */

    /* For the transposed convolution only, whose padding is cut off its result, and for which HUSK_PAD_SAME
     * means size * stride results. */
    int64_t output_padding[2]; /* further results at the end */
    int64_t output_size[2]; /* decides the padding; the odd one out is cut as `pad` says, or at the start */
} husk_conv_opts;

/* Cross-correlates images with a weight [filters, c / groups, r, s], or sequences with one of rank 3. */
HUSK_API husk_tensor *husk_conv_sized(husk_tensor *x, husk_tensor *weight, const husk_conv_opts *opts,
                                      size_t size);
static inline husk_tensor *husk_conv(husk_tensor *x, husk_tensor *weight, const husk_conv_opts *opts) {
    return husk_conv_sized(x, weight, opts, sizeof *opts);
}

/* The adjoint of husk_conv(), with a weight [c, filters / groups, r, s], or one of rank 3. */
HUSK_API husk_tensor *husk_conv_transpose_sized(husk_tensor *x, husk_tensor *weight,
                                                const husk_conv_opts *opts, size_t size);
static inline husk_tensor *husk_conv_transpose(husk_tensor *x, husk_tensor *weight,
                                               const husk_conv_opts *opts) {
    return husk_conv_transpose_sized(x, weight, opts, sizeof *opts);
}

/* x [..., in] times the transpose of a weight [out, in]. */
HUSK_API husk_tensor *husk_linear(husk_tensor *x, husk_tensor *weight);

/* Adds a bias [c] along dimension 1. */
HUSK_API husk_tensor *husk_add_bias(husk_tensor *x, husk_tensor *bias);

typedef struct husk_im2col_opts {
    int64_t kernel[2];
    int64_t stride[2], dilation[2]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[2], pad_before[2], pad_after[2];
} husk_im2col_opts;

/* Every r x s patch of the images as a column: [n, c * r * s, patches]. PyTorch's unfold. */
HUSK_API husk_tensor *husk_im2col_sized(husk_tensor *x, const husk_im2col_opts *opts, size_t size);
static inline husk_tensor *husk_im2col(husk_tensor *x, const husk_im2col_opts *opts) {
    return husk_im2col_sized(x, opts, sizeof *opts);
}

/* Its adjoint: sums the columns into images of height x width. PyTorch's fold. */
HUSK_API husk_tensor *husk_col2im_sized(husk_tensor *columns, int64_t height, int64_t width,
                                        const husk_im2col_opts *opts, size_t size);
static inline husk_tensor *husk_col2im(husk_tensor *columns, int64_t height, int64_t width,
                                       const husk_im2col_opts *opts) {
    return husk_col2im_sized(columns, height, width, opts, sizeof *opts);
}

/* --- Pooling ----------------------------------------------------------------------------------------- */

typedef struct husk_pool2d_opts {
    int64_t kernel[2];
    int64_t stride[2];   /* the kernel's size by default */
    int64_t dilation[2]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[2], pad_before[2], pad_after[2]; /* every window must reach some of the input */
    bool ceil_mode;       /* keeps a last, partial window, unless it would start in the padding */
    bool exclude_padding; /* an average divides by the inputs in its window, not by the padding too */
} husk_pool2d_opts;
typedef husk_pool2d_opts husk_pool1d_opts;

/* The largest value of each window; NaN if it holds one. The gradient goes to the first of equals. */
HUSK_API husk_tensor *husk_max_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size);
static inline husk_tensor *husk_max_pool2d(husk_tensor *x, const husk_pool2d_opts *opts) {
    return husk_max_pool2d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_max_pool1d_sized(husk_tensor *x, const husk_pool1d_opts *opts, size_t size);
static inline husk_tensor *husk_max_pool1d(husk_tensor *x, const husk_pool1d_opts *opts) {
    return husk_max_pool1d_sized(x, opts, sizeof *opts);
}

/* Where each of those lies in its channel, as i64: row * width + column. Takes images or sequences. */
HUSK_API husk_tensor *husk_max_pool_indices_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size);
static inline husk_tensor *husk_max_pool_indices(husk_tensor *x, const husk_pool2d_opts *opts) {
    return husk_max_pool_indices_sized(x, opts, sizeof *opts);
}

/* The mean of each window. */
HUSK_API husk_tensor *husk_avg_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size);
static inline husk_tensor *husk_avg_pool2d(husk_tensor *x, const husk_pool2d_opts *opts) {
    return husk_avg_pool2d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_avg_pool1d_sized(husk_tensor *x, const husk_pool1d_opts *opts, size_t size);
static inline husk_tensor *husk_avg_pool1d(husk_tensor *x, const husk_pool1d_opts *opts) {
    return husk_avg_pool1d_sized(x, opts, sizeof *opts);
}

/* Zeiler and Fergus's pooling. Training picks one value of each window, with a probability in proportion to
 * it, and evaluation takes the mean under those probabilities. Negative values count as zero. */
HUSK_API husk_tensor *husk_stochastic_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size);
static inline husk_tensor *husk_stochastic_pool2d(husk_tensor *x, const husk_pool2d_opts *opts) {
    return husk_stochastic_pool2d_sized(x, opts, sizeof *opts);
}

/* Over every dimension from 2 on, which remain with size 1. */
HUSK_API husk_tensor *husk_global_avg_pool(husk_tensor *x);
HUSK_API husk_tensor *husk_global_max_pool(husk_tensor *x);

/* --- Resizing ---------------------------------------------------------------------------------------- */

typedef enum husk_resize_method {
    HUSK_RESIZE_NEAREST = 0,
    HUSK_RESIZE_LINEAR = 1,
    HUSK_RESIZE_CUBIC = 2 /* Keys's filter, with PyTorch's a: -0.75, or -0.5 when antialiasing */
} husk_resize_method;

/* Where result i of m lies among n inputs. Positions outside take the edge's value. */
typedef enum husk_coordinates {
    HUSK_COORDINATES_DEFAULT = 0,       /* PyTorch's: asymmetric for nearest, half-pixel for linear */
    HUSK_COORDINATES_ASYMMETRIC = 1,    /* i / scale */
    HUSK_COORDINATES_HALF_PIXEL = 2,    /* (i + 0.5) / scale - 0.5 */
    HUSK_COORDINATES_ALIGN_CORNERS = 3, /* i (n - 1) / (m - 1) */
    /* ONNX's variants. */
    HUSK_COORDINATES_ALIGN_CORNERS_SCALED = 4, /* i (n - 1) / (n scale - 1) */
    HUSK_COORDINATES_HALF_PIXEL_SYMMETRIC = 5, /* half-pixel, moved so that the centres coincide */
    HUSK_COORDINATES_PYTORCH_HALF_PIXEL = 6    /* half-pixel, but the first input where m is 1 */
} husk_coordinates;

/* Which input is the nearest to a position. */
typedef enum husk_nearest {
    HUSK_NEAREST_FLOOR = 0,
    HUSK_NEAREST_CEIL = 1,
    HUSK_NEAREST_HALF_DOWN = 2,
    HUSK_NEAREST_HALF_UP = 3
} husk_nearest;

typedef struct husk_resize_opts {
    int64_t size[2]; /* floor(input size * scale) by default */
    double scale[2]; /* size / input size by default */
    husk_resize_method method;
    husk_coordinates coordinates;
    husk_nearest nearest;
    bool antialias; /* widens the filter when shrinking, so that every input counts */
} husk_resize_opts;

/* Upsamples or downsamples images or sequences. */
HUSK_API husk_tensor *husk_resize_sized(husk_tensor *x, const husk_resize_opts *opts, size_t size);
static inline husk_tensor *husk_resize(husk_tensor *x, const husk_resize_opts *opts) {
    return husk_resize_sized(x, opts, sizeof *opts);
}

/* --- Normalization. A weight or a bias may be a scalar: husk_scalar(x, 1) and husk_scalar(x, 0) for none. */

typedef struct husk_normalize_opts {
    float epsilon;  /* added to the variance; 1e-5 by default */
    float momentum; /* batch: the share of the batch in the new running statistics; 0.1 by default */
    bool eval;      /* batch: pinned to evaluation, whatever the run's mode */
} husk_normalize_opts;

/* Normalizes each channel of x [n, c, ...], with the other operands [c]. Evaluation uses `mean` and
 * `variance`. Training uses the batch's own, and a step moves those two towards them (the variance towards
 * the unbiased one) if they are variables. */
HUSK_API husk_tensor *husk_batch_normalize_sized(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                                 husk_tensor *mean, husk_tensor *variance,
                                                 const husk_normalize_opts *opts, size_t size);
static inline husk_tensor *husk_batch_normalize(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                                husk_tensor *mean, husk_tensor *variance,
                                                const husk_normalize_opts *opts) {
    return husk_batch_normalize_sized(x, weight, bias, mean, variance, opts, sizeof *opts);
}

/* Normalizes over the last `dimensions` of x; the weight and the bias are broadcast to it. */
HUSK_API husk_tensor *husk_layer_normalize_sized(husk_tensor *x, int dimensions, husk_tensor *weight,
                                                 husk_tensor *bias, const husk_normalize_opts *opts,
                                                 size_t size);
static inline husk_tensor *husk_layer_normalize(husk_tensor *x, int dimensions, husk_tensor *weight,
                                                husk_tensor *bias, const husk_normalize_opts *opts) {
    return husk_layer_normalize_sized(x, dimensions, weight, bias, opts, sizeof *opts);
}

/* The same without taking the mean off, and without a bias: x / sqrt(the mean of x^2 + epsilon) * weight. */
HUSK_API husk_tensor *husk_rms_normalize_sized(husk_tensor *x, int dimensions, husk_tensor *weight,
                                               const husk_normalize_opts *opts, size_t size);
static inline husk_tensor *husk_rms_normalize(husk_tensor *x, int dimensions, husk_tensor *weight,
                                              const husk_normalize_opts *opts) {
    return husk_rms_normalize_sized(x, dimensions, weight, opts, sizeof *opts);
}

/* Normalizes each sample of x [n, c, ...] over each of `groups` runs of channels; weight and bias are [c]. */
HUSK_API husk_tensor *husk_group_normalize_sized(husk_tensor *x, int64_t groups, husk_tensor *weight,
                                                 husk_tensor *bias, const husk_normalize_opts *opts,
                                                 size_t size);
static inline husk_tensor *husk_group_normalize(husk_tensor *x, int64_t groups, husk_tensor *weight,
                                                husk_tensor *bias, const husk_normalize_opts *opts) {
    return husk_group_normalize_sized(x, groups, weight, bias, opts, sizeof *opts);
}

/* The same with a group for each channel. */
HUSK_API husk_tensor *husk_instance_normalize_sized(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                                    const husk_normalize_opts *opts, size_t size);
static inline husk_tensor *husk_instance_normalize(husk_tensor *x, husk_tensor *weight, husk_tensor *bias,
                                                   const husk_normalize_opts *opts) {
    return husk_instance_normalize_sized(x, weight, bias, opts, sizeof *opts);
}

typedef struct husk_lrn_opts {
    int64_t size;
    float alpha, beta, k; /* 1e-4, 0.75 and 1 by default */
    bool extra_after;     /* an even window reaches further up the channels (ONNX), not down (PyTorch) */
} husk_lrn_opts;

/* Local response normalization: x / (k + alpha * the mean of x^2 over `size` neighbouring channels)^beta. */
HUSK_API husk_tensor *husk_lrn_sized(husk_tensor *x, const husk_lrn_opts *opts, size_t size);
static inline husk_tensor *husk_lrn(husk_tensor *x, const husk_lrn_opts *opts) {
    return husk_lrn_sized(x, opts, sizeof *opts);
}

/* --- Activations; relu, sigmoid, tanh and softplus are in math.h ------------------------------------- */

/* In training, zeroes each element with probability `rate` and scales the others by 1 / (1 - rate). */
HUSK_API husk_tensor *husk_dropout(husk_tensor *x, double rate);

/* min(max(x, 0), 6) */
HUSK_API husk_tensor *husk_relu6(husk_tensor *x);
/* x above zero, otherwise slope * x. The usual slope is 0.01. */
HUSK_API husk_tensor *husk_leaky_relu(husk_tensor *x, double slope);
/* The same with slopes that are a tensor, broadcast to x. */
HUSK_API husk_tensor *husk_leaky_relu_by(husk_tensor *x, husk_tensor *slope);
/* x above zero, otherwise alpha * (exp(x) - 1). The usual alpha is 1. */
HUSK_API husk_tensor *husk_elu(husk_tensor *x, double alpha);
/* x times the normal distribution function of x, and the approximation of that by tanh. */
HUSK_API husk_tensor *husk_gelu(husk_tensor *x);
HUSK_API husk_tensor *husk_gelu_tanh(husk_tensor *x);
/* x * sigmoid(x) */
HUSK_API husk_tensor *husk_silu(husk_tensor *x);
/* relu6(x + 3) / 6, and x times that. */
HUSK_API husk_tensor *husk_hard_sigmoid(husk_tensor *x);
HUSK_API husk_tensor *husk_hard_swish(husk_tensor *x);

#endif
