/* Pictures in memory: those that the library owns, and checked views of any. */
#ifndef HK_PIXELS_H
#define HK_PIXELS_H

#include "husk/image.h"

#define HK_MAX_IMAGE_SIDE 65535

/* Pixels that are not set yet, with `channels` bytes each and no padding. Only one or three make an image
 * that a program may see. */
husk_image *hk_image_new(int width, int height, int channels);
/* A grey or RGB image that also has a plane of opacities, which `*alpha` points to. */
husk_image *hk_image_new_with_alpha(int width, int height, int channels, uint8_t **alpha);

static inline uint8_t *hk_image_row(const husk_image *image, int y) {
    return (uint8_t *)image->pixels + y * image->stride;
}

/* Channel c of pixel (x, y) is at first[y * row_step + x * pixel_step + c * channel_step]. */
typedef struct hk_pixels {
    const uint8_t *first;
    int channels, height, width; /* grey, or red, green and blue */
    ptrdiff_t row_step, pixel_step, channel_step;
    const uint8_t *alpha; /* [height, width], or NULL if the picture is opaque */
} hk_pixels;

/* Checks a user's image. */
husk_status hk_pixels_of(const husk_image *image, hk_pixels *pixels);

/* The luma of ITU-R 601, in Pillow's 16 bits. `next` is the step between channels. */
static inline uint8_t hk_luma(const uint8_t *pixel, ptrdiff_t next) {
    return (uint8_t)((pixel[0] * 19595 + pixel[next] * 38470 + pixel[2 * next] * 7471 + 32768) >> 16);
}

/* The grey that a transparent picture is laid on: white, or black if nothing would show on white. */
uint8_t hk_pixels_ground(const hk_pixels *pixels);
/* Row `y` laid on the ground, with its channels interleaved. */
void hk_pixels_blend_row(const hk_pixels *pixels, int y, uint8_t ground, uint8_t *row);

#endif
