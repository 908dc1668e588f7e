#include "core/ops/warp.h"

#include <math.h>

#include "device/reference/reference.h"

typedef struct plane {
    const hk_scalar *pixels;
    husk_dtype dtype;
    int64_t height, width;
} plane;

/* The nearest pixel, for a place outside. */
static double pixel_at(const plane *from, double y, double x) {
    int64_t row = (int64_t)fmin(fmax(y, 0), (double)from->height - 1);
    int64_t column = (int64_t)fmin(fmax(x, 0), (double)from->width - 1);
    return hk_scalar_to_double(from->pixels[row * from->width + column], from->dtype);
}

static double interpolated(const plane *from, double y, double x) {
    double top = floor(y - 0.5), left = floor(x - 0.5), down = y - 0.5 - top, across = x - 0.5 - left;
    double above = pixel_at(from, top, left) * (1 - across) + pixel_at(from, top, left + 1) * across;
    double below = pixel_at(from, top + 1, left) * (1 - across) + pixel_at(from, top + 1, left + 1) * across;
    return above * (1 - down) + below * down;
}

/* Points are rounded as f32, so that all devices agree on the pixel that one lies in. */
static float mapped(const hk_scalar *row, int64_t y, int64_t x) {
    return (float)row[0].f * ((float)x + 0.5f) + (float)row[1].f * ((float)y + 0.5f) + (float)row[2].f;
}

static double warped(const hk_evaluation *run, int64_t sample, int64_t channel, int64_t y, int64_t x) {
    const hk_warp_attrs *attrs = run->node->attrs;
    const husk_tensor *pictures = run->node->inputs[0];
    const int64_t *dims = pictures->shape.dims;
    const hk_scalar *map = run->inputs[1] + sample * run->node->inputs[1]->shape.dims[1];
    double from_x = mapped(map + HK_MAP_XX, y, x), from_y = mapped(map + HK_MAP_YX, y, x);
    double height = (double)dims[2], width = (double)dims[3], tiles = map[HK_MAP_MOSAIC].f != 0 ? 2 : 1;
    if (!(from_x >= 0 && from_x < tiles * width && from_y >= 0 && from_y < tiles * height))
        return attrs->fill;
    bool right = from_x >= width, below = from_y >= height;
    sample = (sample + right + 2 * below) % dims[0];
    plane from = {run->inputs[0] + (sample * dims[1] + channel) * dims[2] * dims[3], pictures->dtype, dims[2],
                  dims[3]};
    return (attrs->nearest ? pixel_at : interpolated)(&from, from_y - below * height, from_x - right * width);
}

static husk_status evaluate_warp(const hk_evaluation *run) {
    const int64_t *dims = run->node->shape.dims;
    for (int64_t i = 0; i < hk_count(run->node); i++) {
        int64_t line = i / dims[3], picture = line / dims[2];
        run->result[i].f = warped(run, picture / dims[1], picture % dims[1], line % dims[2], i % dims[3]);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_warp[] = {{&hk_op_warp, evaluate_warp}, {NULL, NULL}};
