/* Two-dimensional convolution and its two gradients. Each is a gradient of the others.
 * Operands are f32, and none is empty by the time it reaches a device. */
#ifndef HK_OPS_CONV_H
#define HK_OPS_CONV_H

#include "core/ops/window.h"

typedef struct hk_conv_attrs {
    hk_window window; /* by the time it reaches a device, `kernel` is set and the padding is explicit */
    int64_t groups;
    int64_t input_size[2]; /* height and width of x, for hk_op_conv_data_grad */
} hk_conv_attrs;

/* (x [n, c, h, w], weight [k, c / groups, r, s]) -> y [n, k, p, q] */
extern const hk_op hk_op_conv;
/* (dy, weight) -> dx; also the transposed convolution */
extern const hk_op hk_op_conv_data_grad;
/* (x, dy) -> dweight */
extern const hk_op hk_op_conv_weight_grad;

/* As husk_conv_opts describes it. The window's kernel is left zero. */
typedef struct hk_conv_transpose_attrs {
    hk_window window;
    int64_t groups;
    int64_t output_padding[2];
    int64_t output_size[2]; /* or zeros */
} hk_conv_transpose_attrs;

/* A composite: (x [n, k, p, q], weight [k, c / groups, r, s]) -> [n, c, h, w] */
extern const hk_op hk_op_conv_transpose;

typedef struct hk_conv_geometry {
    int64_t n, c, h, w; /* x */
    int64_t k, p, q;    /* y */
    int64_t groups;
    hk_window window;
} hk_conv_geometry;

/* For a concrete node of any of the three ops. */
hk_conv_geometry hk_conv_geometry_of(const husk_tensor *node);
/* The same with the nominal sizes of its open dimensions. */
hk_conv_geometry hk_nominal_conv_geometry(const husk_tensor *node);

/* The sizes of a convolution that can be open. Pairs are (height, width). */
typedef struct hk_conv_sizes {
    hk_size images, in[2], out[2];
} hk_conv_sizes;
hk_conv_sizes hk_conv_sizes_of(const husk_tensor *node);

#endif
