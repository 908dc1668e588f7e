/* Convolution and pooling over volumes [n, c, d, h, w], such as scans and videos. A triple of options is
 * (depth, height, width). All else is as for images in nn.h and layers.h. */
#ifndef HUSK_VOLUME_H
#define HUSK_VOLUME_H

#include "nn.h"

typedef struct husk_volume_conv_opts {
    int64_t stride[3], dilation[3]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[3], pad_before[3], pad_after[3];
    int64_t groups;                            /* 1 by default */
    int64_t output_padding[3], output_size[3]; /* transposed only */
} husk_volume_conv_opts;

/* Cross-correlates volumes with a weight [filters, c / groups, t, r, s]. */
HUSK_API husk_tensor *husk_volume_conv_sized(husk_tensor *x, husk_tensor *weight,
                                             const husk_volume_conv_opts *opts, size_t size);
static inline husk_tensor *husk_volume_conv(husk_tensor *x, husk_tensor *weight,
                                            const husk_volume_conv_opts *opts) {
    return husk_volume_conv_sized(x, weight, opts, sizeof *opts);
}

/* Its adjoint, with a weight [c, filters / groups, t, r, s]. */
HUSK_API husk_tensor *husk_volume_conv_transpose_sized(husk_tensor *x, husk_tensor *weight,
                                                       const husk_volume_conv_opts *opts, size_t size);
static inline husk_tensor *husk_volume_conv_transpose(husk_tensor *x, husk_tensor *weight,
                                                      const husk_volume_conv_opts *opts) {
    return husk_volume_conv_transpose_sized(x, weight, opts, sizeof *opts);
}

typedef struct husk_conv3d_opts {
    const char *name;
    int64_t filters;
    int64_t kernel[3];
    int64_t stride[3], dilation[3]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[3], pad_before[3], pad_after[3];
    int64_t output_padding[3]; /* transposed only */
    int64_t groups;            /* 1 by default */
    bool no_bias;
    husk_init weight_init, bias_init; /* uniform within 1 / sqrt(fan in) by default */
} husk_conv3d_opts;

/* The same two as layers, which own a weight and a bias [filters]. */
HUSK_API husk_tensor *husk_conv3d_sized(husk_tensor *x, const husk_conv3d_opts *opts, size_t size);
static inline husk_tensor *husk_conv3d(husk_tensor *x, const husk_conv3d_opts *opts) {
    return husk_conv3d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_conv_transpose3d_sized(husk_tensor *x, const husk_conv3d_opts *opts, size_t size);
static inline husk_tensor *husk_conv_transpose3d(husk_tensor *x, const husk_conv3d_opts *opts) {
    return husk_conv_transpose3d_sized(x, opts, sizeof *opts);
}

typedef struct husk_pool3d_opts {
    int64_t kernel[3];
    int64_t stride[3];   /* the kernel's size by default */
    int64_t dilation[3]; /* 1 by default */
    husk_pad_mode pad;
    int64_t padding[3], pad_before[3], pad_after[3];
    bool ceil_mode, exclude_padding;
} husk_pool3d_opts;

HUSK_API husk_tensor *husk_max_pool3d_sized(husk_tensor *x, const husk_pool3d_opts *opts, size_t size);
static inline husk_tensor *husk_max_pool3d(husk_tensor *x, const husk_pool3d_opts *opts) {
    return husk_max_pool3d_sized(x, opts, sizeof *opts);
}
HUSK_API husk_tensor *husk_avg_pool3d_sized(husk_tensor *x, const husk_pool3d_opts *opts, size_t size);
static inline husk_tensor *husk_avg_pool3d(husk_tensor *x, const husk_pool3d_opts *opts) {
    return husk_avg_pool3d_sized(x, opts, sizeof *opts);
}

#endif
