#include "io/image/pixels.h"

#include "core/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define FAINT 192 /* a grey that is lighter hardly shows on white */

/* husk_image cannot grow, and programs count on grey or RGB from a file. So a transparent picture is one
 * block: the husk_image, this tag, the pixels, and then their opacities. The tag's odd length puts the pixels
 * where a program's own never lie. */
static const char alpha_tag[] = "husk's alpha";
_Static_assert(sizeof alpha_tag % 2 == 1, "the pixels must lie at an odd distance from the image");

static husk_image *new_block(int width, int height, int channels, size_t before, size_t after) {
    ptrdiff_t stride = (ptrdiff_t)width * channels;
    husk_image *image = hk_resize(NULL, sizeof *image + before + (size_t)stride * (size_t)height + after, 1);
    if (image)
        *image = (husk_image){(uint8_t *)(image + 1) + before, width, height, stride,
                              channels == 1 ? HUSK_PIXELS_GREY : HUSK_PIXELS_RGB};
    return image;
}

husk_image *hk_image_new(int width, int height, int channels) {
    return new_block(width, height, channels, 0, 0);
}

husk_image *hk_image_new_with_alpha(int width, int height, int channels, uint8_t **alpha) {
    husk_image *image = new_block(width, height, channels, sizeof alpha_tag, (size_t)width * (size_t)height);
    if (!image) return NULL;
    memcpy(image + 1, alpha_tag, sizeof alpha_tag);
    *alpha = hk_image_row(image, height);
    return image;
}

void husk_image_free(husk_image *image) {
    free(image);
}

static const uint8_t *alpha_of(const husk_image *image) {
    bool is_tagged = (uintptr_t)image->pixels == (uintptr_t)(image + 1) + sizeof alpha_tag &&
                     memcmp((const char *)image->pixels - sizeof alpha_tag, alpha_tag, sizeof alpha_tag) == 0;
    return is_tagged ? hk_image_row(image, image->height) : NULL;
}

husk_status hk_pixels_of(const husk_image *image, hk_pixels *pixels) {
    static const int pixel_bytes[] = {[HUSK_PIXELS_RGB] = 3,
                                      [HUSK_PIXELS_GREY] = 1,
                                      [HUSK_PIXELS_BGR] = 3,
                                      [HUSK_PIXELS_RGBA] = 4,
                                      [HUSK_PIXELS_BGRA] = 4};
    if (!image) return hk_null_handle("image");
    if (!image->pixels) return hk_fail(HUSK_ERR_ARGUMENT, "the image's pixels are NULL");
    if ((unsigned)image->format > HUSK_PIXELS_BGRA)
        return hk_fail(HUSK_ERR_ARGUMENT, "%d is not a pixel format", (int)image->format);
    if (hk_min(image->width, image->height) < 1 || hk_max(image->width, image->height) > HK_MAX_IMAGE_SIDE)
        return hk_fail(HUSK_ERR_SHAPE, "an image cannot be %d wide and %d high: a side is from 1 to %d",
                       image->width, image->height, HK_MAX_IMAGE_SIDE);
    ptrdiff_t step = pixel_bytes[image->format], row_bytes = step * image->width;
    ptrdiff_t stride = image->stride ? image->stride : row_bytes;
    if (stride < row_bytes && stride > -row_bytes)
        return hk_fail(HUSK_ERR_SHAPE, "the image's stride of %td bytes is less than its rows of %td", stride,
                       row_bytes);
    bool blue_first = image->format == HUSK_PIXELS_BGR || image->format == HUSK_PIXELS_BGRA;
    *pixels = (hk_pixels){.first = (const uint8_t *)image->pixels + (blue_first ? 2 : 0),
                          .channels = step == 1 ? 1 : 3,
                          .height = image->height,
                          .width = image->width,
                          .row_step = stride,
                          .pixel_step = step,
                          .channel_step = blue_first ? -1 : 1,
                          .alpha = alpha_of(image)};
    return HUSK_OK;
}

static uint8_t blended(const hk_pixels *pixels, int y, int x, int channel, int ground) {
    int alpha = pixels->alpha[(ptrdiff_t)y * pixels->width + x];
    int colour =
        pixels->first[y * pixels->row_step + x * pixels->pixel_step + channel * pixels->channel_step];
    return (uint8_t)((colour * alpha + ground * (UINT8_MAX - alpha) + UINT8_MAX / 2) / UINT8_MAX);
}

uint8_t hk_pixels_ground(const hk_pixels *pixels) {
    bool has_light_ink = false;
    for (int y = 0; y < pixels->height; y++) {
        for (int x = 0; x < pixels->width; x++) {
            for (int c = 0; c < pixels->channels; c++) {
                if (blended(pixels, y, x, c, UINT8_MAX) < FAINT) return UINT8_MAX;
                has_light_ink |= blended(pixels, y, x, c, 0) > UINT8_MAX - FAINT;
            }
        }
    }
    return has_light_ink ? 0 : UINT8_MAX;
}

void hk_pixels_blend_row(const hk_pixels *pixels, int y, uint8_t ground, uint8_t *row) {
    for (int x = 0; x < pixels->width; x++) {
        for (int c = 0; c < pixels->channels; c++) *row++ = blended(pixels, y, x, c, ground);
    }
}
