#include "io/image/window.h"

#include "core/base/memory.h"

#include <stdlib.h>
#include <string.h>

static void copy_row(const hk_pixels *pixels, const uint8_t *row, int width, int channels, size_t plane_bytes,
                     uint8_t *to) {
    ptrdiff_t next = pixels->channels == 3 ? pixels->channel_step : 0;
    for (int x = 0; x < width; x++, row += pixels->pixel_step) {
        if (channels == 1) to[x] = hk_luma(row, next);
        for (int c = 0; channels == 3 && c < 3; c++) to[(size_t)c * plane_bytes + (size_t)x] = row[c * next];
    }
}

husk_status hk_copy_area(const hk_pixels *pixels, hk_area area, const husk_preprocess *to, uint8_t *planes) {
    size_t plane_bytes = (size_t)to->height * (size_t)to->width;
    memset(planes, 0, plane_bytes * (size_t)to->channels);
    hk_pixels from = *pixels;
    uint8_t *blended = NULL, ground = 0;
    if (pixels->alpha && to->alpha != HUSK_ALPHA_IGNORE) {
        blended = hk_alloc((size_t)pixels->width, (size_t)pixels->channels);
        if (!blended) return HUSK_ERR_MEMORY;
        ground = hk_pixels_ground(pixels);
        from = (hk_pixels){.first = blended,
                           .channels = pixels->channels,
                           .pixel_step = pixels->channels,
                           .channel_step = 1};
    }
    for (int y = 0; y < area.height; y++) {
        if (blended) hk_pixels_blend_row(pixels, area.top + y, ground, blended);
        copy_row(&from, from.first + (area.top + y) * from.row_step + area.left * from.pixel_step, area.width,
                 to->channels, plane_bytes, planes + (size_t)y * (size_t)to->width);
    }
    free(blended);
    return HUSK_OK;
}
