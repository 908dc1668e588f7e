/* Resizing f32 images. The host works out every position, so all devices pick the same neighbours. */
#ifndef HK_OPS_RESIZE_H
#define HK_OPS_RESIZE_H

#include "core/graph/graph.h"
#include "husk/nn.h"

/* Nested in other attributes, so it cannot grow. */
typedef struct hk_resize_filter {
    double cubic_a;
    int64_t antialias;
    int64_t exclude_outside; /* taps beyond the edges are dropped, where they would take the edge's value */
} hk_resize_filter;

/* As husk_resize_opts, but `coordinates` is never the default. Each axis has a size, a scale or both. */
typedef struct hk_resize_attrs {
    int64_t size[2];
    double scale[2];
    int64_t method, coordinates, nearest;
    hk_resize_filter filter;
} hk_resize_attrs;
/* A composite of (x [n, c, h, w]). */
extern const hk_op hk_op_resize;

static inline husk_coordinates hk_default_coordinates(int64_t method) {
    return method == HUSK_RESIZE_NEAREST ? HUSK_COORDINATES_ASYMMETRIC : HUSK_COORDINATES_HALF_PIXEL;
}

typedef struct hk_resample_attrs {
    hk_resize_attrs resize; /* with its size set */
    int64_t input_size[2];
    int64_t transposed; /* from `resize.size` back to `input_size`: the gradient */
} hk_resample_attrs;
/* (x [n, c, h, w], spans i32 [p + q, 2], weights [p + q, taps]) -> [n, c, p, q]. The tables have a line for
 * each result row and then for each result column: the first input and the count, and their weights. */
extern const hk_op hk_op_resample;

#endif
