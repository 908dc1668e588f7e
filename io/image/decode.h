/* Decoding picture files. Messages do not name the file. */
#ifndef HK_DECODE_H
#define HK_DECODE_H

#include "io/file.h"
#include "io/image/fit.h"

#define HK_MAX_IMAGE_PIXELS ((int64_t)1 << 28)

bool hk_is_jpeg(const uint8_t *data, size_t size);
bool hk_is_png(const uint8_t *data, size_t size);

/* Upright grey or RGB pixels without padding, or NULL. */
husk_image *hk_image_decode(const uint8_t *data, size_t size);

/* --- For the decoders -------------------------------------------------------------------------------- */

typedef struct hk_decoded {
    husk_image *image; /* the caller frees it, after a failure too */
    int orientation;   /* as in EXIF; 0 if none is given */
} hk_decoded;

husk_status hk_decode_jpeg(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_png(const uint8_t *data, size_t size, hk_decoded *decoded);

/* Refuses sizes beyond the limits, and bombs. */
husk_status hk_image_check_size(int64_t width, int64_t height, size_t file_bytes);
/* Pixels that are not set yet, of 1 or 3 channels. */
husk_image *hk_image_new(int width, int height, int channels);

static inline uint8_t *hk_image_row(const husk_image *image, int y) {
    return (uint8_t *)image->pixels + y * image->stride;
}

/* The orientation in EXIF data, which starts at its TIFF header, or 0. */
int hk_exif_orientation(const uint8_t *tiff, size_t size);

#endif
