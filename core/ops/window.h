/* The sliding window that convolution, pooling and im2col share. Pairs are (height, width). */
#ifndef HK_OPS_WINDOW_H
#define HK_OPS_WINDOW_H

#include "core/graph/graph.h"
#include "husk/nn.h"

/* No setting of a window is larger, nor is its extent, so that positions stay far from overflow. */
#define HK_WINDOW_LIMIT ((int64_t)1 << 24)

/* Output position o, tap t reads input position o * stride + t * dilation - pad_before.
 * Nested in other attributes, so it cannot grow. */
typedef struct hk_window {
    int64_t kernel[2], stride[2], dilation[2];
    int64_t pad_before[2], pad_after[2];
    int64_t pad_mode;  /* a husk_pad_mode; lowering turns it into explicit padding */
    int64_t ceil_mode; /* pooling only */
} hk_window;

/* The input positions from a window's first tap to its last. */
static inline int64_t hk_window_extent(const hk_window *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

static inline int64_t hk_window_position(const hk_window *window, int axis, int64_t output, int64_t tap) {
    return output * window->stride[axis] + tap * window->dilation[axis] - window->pad_before[axis];
}

/* Checks for f32 of rank 4; `what` names the operand in the message. */
husk_status hk_check_images(const husk_tensor *tensor, const char *what);

/* For hk_op.lower: `node` itself if it has these attributes already, otherwise a twin that has. */
husk_tensor *hk_with_attrs(husk_tensor *node, const void *attrs);

husk_status hk_window_check(const hk_window *window);

/* Checks the window, and gives its positions over an input of `size`; unknown where that is not a size. */
husk_status hk_window_output(const hk_window *window, const int64_t *size, int64_t *output);

/* For a gradient: checks that an input of `size` has as many positions as `outputs` has rows and columns. */
husk_status hk_window_check_output(const hk_window *window, const int64_t *size, const husk_tensor *outputs);

/* The same window over a concrete `size`, with explicit padding, and ceil mode only where it matters. */
hk_window hk_window_explicit(hk_window window, const int64_t *size);

/* What the public options have in common. Each points to a pair. */
typedef struct hk_window_opts {
    const int64_t *kernel, *stride, *dilation, *padding, *pad_before, *pad_after;
    husk_pad_mode pad;
} hk_window_opts;

#define HK_WINDOW_OPTS(opts, kernel_)                                                                        \
    ((hk_window_opts){kernel_, (opts).stride, (opts).dilation, (opts).padding, (opts).pad_before,            \
                      (opts).pad_after, (opts).pad})

/* The window over a tensor of `rank`: 4, or 3 for sequences, which count as images of height 1. */
husk_status hk_window_from_opts(hk_window_opts opts, int rank, hk_window *window);

/* A pair of the options as (height, width). `flat` is the height of a sequence. */
husk_status hk_pair_from_opts(const char *what, const int64_t *given, int rank, int64_t flat, int64_t *pair);

#endif
