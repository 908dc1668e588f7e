#include "io/image/encode.h"

#ifdef HUSK_HAVE_PNG

#include <png.h>
#include <stdlib.h>

/* `stride` counts channels, not bytes. */
static husk_status encode(png_image header, const void *pixels, ptrdiff_t stride, const void *colours,
                          hk_text *file) {
    header.version = PNG_IMAGE_VERSION;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
    char *bytes = hk_resize(NULL, size, 1);
    if (!bytes) return HUSK_ERR_MEMORY;
    bool is_whole = png_image_write_to_memory(&header, bytes, &size, 0, pixels, (png_int_32)stride, colours);
    if (is_whole) hk_text_append(file, bytes, size);
    free(bytes);
    if (!is_whole) return hk_fail(HUSK_ERR_MEMORY, "cannot make a PNG file: %s", header.message);
    return file->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

husk_status hk_png_encode(const husk_image *image, const hk_palette *palette, hk_text *file) {
    png_image header = {.width = (png_uint_32)image->width,
                        .height = (png_uint_32)image->height,
                        .format = palette                             ? PNG_FORMAT_RGB_COLORMAP
                                  : image->format == HUSK_PIXELS_GREY ? PNG_FORMAT_GRAY
                                                                      : PNG_FORMAT_RGB,
                        .colormap_entries = palette ? (png_uint_32)palette->count : 0};
    return encode(header, image->pixels, image->stride, palette ? palette->colours : NULL, file);
}

husk_status hk_png_encode_wide(const uint16_t *greys, int width, int height, hk_text *file) {
    png_image header = {
        .width = (png_uint_32)width, .height = (png_uint_32)height, .format = PNG_FORMAT_LINEAR_Y};
    return encode(header, greys, 0, NULL, file);
}

#else

static husk_status refuse(void) {
    return hk_fail(HUSK_ERR_UNSUPPORTED, "this build writes no PNG files; install libpng and build again");
}

husk_status hk_png_encode(const husk_image *image, const hk_palette *palette, hk_text *file) {
    (void)image, (void)palette, (void)file;
    return refuse();
}

husk_status hk_png_encode_wide(const uint16_t *greys, int width, int height, hk_text *file) {
    (void)greys, (void)width, (void)height, (void)file;
    return refuse();
}

#endif
