/* Parts of a picture at its own resolution, for networks that take any size. */
#ifndef HK_IMAGE_WINDOW_H
#define HK_IMAGE_WINDOW_H

#include "io/image/pixels.h"

typedef struct hk_area {
    int left, top, width, height;
} hk_area;

/* Writes planes of the size, channels and alpha that `to` has. They hold the area, which lies within the
 * picture, at their top left, and are black elsewhere. */
husk_status hk_copy_area(const hk_pixels *pixels, hk_area area, const husk_preprocess *to, uint8_t *planes);

#endif
