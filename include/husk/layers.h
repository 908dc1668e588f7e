/* Layers: functions of nn.h together with their parameters. Meanings and default initializers are PyTorch's.
 *
 * A layer called "conv1" owns "conv1.weight" and "conv1.bias". Using a name again shares them. A layer
 * without a name gets one that starts with an underscore: "_conv1", "_conv2", "_dense1".
 * The dimensions that decide the shapes of parameters must be sizes, not symbols. */
#ifndef HUSK_LAYERS_H
#define HUSK_LAYERS_H

#include "nn.h"

typedef struct husk_dense_opts {
    const char *name;
    int64_t units;
    bool no_bias;
    husk_init weight_init, bias_init; /* uniform within 1 / sqrt(fan in) by default */
} husk_dense_opts;

/* [..., in] to [..., units], with a weight [units, in] and a bias [units]. */
HUSK_API husk_tensor *husk_dense_sized(husk_tensor *x, const husk_dense_opts *opts, size_t size);
static inline husk_tensor *husk_dense(husk_tensor *x, const husk_dense_opts *opts) {
    return husk_dense_sized(x, opts, sizeof *opts);
}

typedef struct husk_conv2d_opts {
    const char *name;
    int64_t filters;
    int64_t kernel[2];
    int64_t stride[2], dilation[2]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[2], pad_before[2], pad_after[2];
    int64_t output_padding[2]; /* transposed only: further results at the end */
    int64_t groups;            /* 1 by default */
    bool depthwise;            /* a group for each channel; `filters` is then the channels by default */
    bool no_bias;
    husk_init weight_init, bias_init; /* uniform within 1 / sqrt(fan in) by default */
} husk_conv2d_opts;
typedef husk_conv2d_opts husk_conv1d_opts;

/* husk_conv() of images or of sequences, plus a bias [filters]. */
HUSK_API husk_tensor *husk_conv2d_sized(husk_tensor *x, const husk_conv2d_opts *opts, size_t size);
static inline husk_tensor *husk_conv2d(husk_tensor *x, const husk_conv2d_opts *opts) {
    return husk_conv2d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_conv1d_sized(husk_tensor *x, const husk_conv1d_opts *opts, size_t size);
static inline husk_tensor *husk_conv1d(husk_tensor *x, const husk_conv1d_opts *opts) {
    return husk_conv1d_sized(x, opts, sizeof *opts);
}

/* The same for husk_conv_transpose(). */
HUSK_API husk_tensor *husk_conv_transpose2d_sized(husk_tensor *x, const husk_conv2d_opts *opts, size_t size);
static inline husk_tensor *husk_conv_transpose2d(husk_tensor *x, const husk_conv2d_opts *opts) {
    return husk_conv_transpose2d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_conv_transpose1d_sized(husk_tensor *x, const husk_conv1d_opts *opts, size_t size);
static inline husk_tensor *husk_conv_transpose1d(husk_tensor *x, const husk_conv1d_opts *opts) {
    return husk_conv_transpose1d_sized(x, opts, sizeof *opts);
}

typedef struct husk_embedding_opts {
    const char *name;
    int64_t count, width;
    husk_init weight_init; /* standard normal by default */
} husk_embedding_opts;

/* Integer indices [...] to rows [..., width] of a weight [count, width]. One out of range is a fault. */
HUSK_API husk_tensor *husk_embedding_sized(husk_tensor *indices, const husk_embedding_opts *opts,
                                           size_t size);
static inline husk_tensor *husk_embedding(husk_tensor *indices, const husk_embedding_opts *opts) {
    return husk_embedding_sized(indices, opts, sizeof *opts);
}

typedef struct husk_norm_opts {
    const char *name;
    float epsilon;                    /* 1e-5 by default */
    float momentum;                   /* batch norm; 0.1 by default */
    int64_t groups;                   /* group norm; required */
    int dimensions;                   /* layer and RMS norm: how many of the last it covers; 1 by default */
    bool eval;                        /* batch norm: pinned to evaluation, so it keeps its statistics */
    bool no_affine;                   /* no weight and no bias */
    bool affine;                      /* instance norm has them only if this is set */
    husk_init weight_init, bias_init; /* ones and zeros by default */
    bool no_weight;                   /* only a bias */
} husk_norm_opts;

/* husk_batch_normalize() with the variables "running_mean" and "running_var". */
HUSK_API husk_tensor *husk_batch_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size);
static inline husk_tensor *husk_batch_norm(husk_tensor *x, const husk_norm_opts *opts) {
    return husk_batch_norm_sized(x, opts, sizeof *opts);
}

/* husk_layer_normalize() with a weight and a bias of the covered dimensions. */
HUSK_API husk_tensor *husk_layer_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size);
static inline husk_tensor *husk_layer_norm(husk_tensor *x, const husk_norm_opts *opts) {
    return husk_layer_norm_sized(x, opts, sizeof *opts);
}

/* husk_rms_normalize() with a weight of the covered dimensions. */
HUSK_API husk_tensor *husk_rms_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size);
static inline husk_tensor *husk_rms_norm(husk_tensor *x, const husk_norm_opts *opts) {
    return husk_rms_norm_sized(x, opts, sizeof *opts);
}

/* husk_group_normalize() and husk_instance_normalize(). */
HUSK_API husk_tensor *husk_group_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size);
static inline husk_tensor *husk_group_norm(husk_tensor *x, const husk_norm_opts *opts) {
    return husk_group_norm_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_instance_norm_sized(husk_tensor *x, const husk_norm_opts *opts, size_t size);
static inline husk_tensor *husk_instance_norm(husk_tensor *x, const husk_norm_opts *opts) {
    return husk_instance_norm_sized(x, opts, sizeof *opts);
}

typedef struct husk_prelu_opts {
    const char *name;
    bool per_channel;      /* a slope for each index of dimension 1, not one for all */
    husk_init weight_init; /* 0.25 by default */
} husk_prelu_opts;

/* A leaky ReLU that learns its slope. */
HUSK_API husk_tensor *husk_prelu_sized(husk_tensor *x, const husk_prelu_opts *opts, size_t size);
static inline husk_tensor *husk_prelu(husk_tensor *x, const husk_prelu_opts *opts) {
    return husk_prelu_sized(x, opts, sizeof *opts);
}

#endif
