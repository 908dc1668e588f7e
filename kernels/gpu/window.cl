/* A convolution's input, seen as the matrix of its windows.
 *
 * IMAGES, GROUPS             of the convolution
 * CHANNELS, FILTERS          those of one group
 * IN_H, OUT_H, TAPS_H        the height of its input, its output and its window; likewise _W for all of these
 * STRIDE_H, DILATION_H, PAD_H
 * PADDED_H                   whether some window leaves the input
 * TAP_STEP_H                 the distance between the taps that reach one input pixel
 * X_IMAGE_STRIDE, X_CHANNEL_STRIDE, X_ROW_STRIDE, X_PIXEL_STRIDE    the layout of the input */
#ifndef GPU_WINDOW_CL
#define GPU_WINDOW_CL

#include "gpu/terms.cl"

#define TAPS (TAPS_H * TAPS_W)

typedef struct {
    uint image, y, x;
} pixel;

INLINE pixel pixel_at(uint index, uint height, uint width) {
    pixel result = {index / (height * width), index / width % height, index % width};
    return result;
}

/* Element `within` of the window of the output pixel `out`, counting channels first and then taps. The offset
 * is a sum of one term for each, so that the one which a loop does not change is computed before it. */
INLINE place locate_in_window(PARAMS, uint group, pixel out, uint within, bool exists) {
    uint top = out.y * STRIDE_H - PAD_H, left = out.x * STRIDE_W - PAD_W;
    uint tap = within / CHANNELS, down = tap / TAPS_W * DILATION_H, right = tap % TAPS_W * DILATION_W;
    uint corner = out.image * X_IMAGE_STRIDE + top * X_ROW_STRIDE + left * X_PIXEL_STRIDE;
    uint inner = down * X_ROW_STRIDE + right * X_PIXEL_STRIDE +
                 (group * CHANNELS + within % CHANNELS) * X_CHANNEL_STRIDE;
    return place_at(corner + inner,
                    exists & (!PADDED_H || top + down < IN_H) & (!PADDED_W || left + right < IN_W));
}

#endif
