/* Patches of f32 images as columns, and back. Each op is the other's gradient. */
#ifndef HK_OPS_IM2COL_H
#define HK_OPS_IM2COL_H

#include "core/ops/window.h"

typedef struct hk_im2col_attrs {
    hk_window window;
    int64_t input_size[2]; /* height and width of the images, for hk_op_col2im */
} hk_im2col_attrs;

/* (x [n, c, h, w]) -> [n, c * r * s, p * q], and the reverse, which sums where patches overlap. */
extern const hk_op hk_op_im2col, hk_op_col2im;

husk_tensor *hk_im2col(husk_tensor *x, const hk_window *window);
husk_tensor *hk_col2im(husk_tensor *columns, const hk_window *window, int64_t height, int64_t width);

typedef struct hk_im2col_geometry {
    int64_t n, c, h, w, p, q;
    hk_window window;
} hk_im2col_geometry;

/* For a concrete node of either op. */
hk_im2col_geometry hk_im2col_geometry_of(const husk_tensor *node);

#endif
