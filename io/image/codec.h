/* What the decoders of the picture formats share. Each exists only in a build that has its library. Messages
 * do not name the file. */
#ifndef HK_CODEC_H
#define HK_CODEC_H

#include "io/file.h"
#include "io/image/pixels.h"

#define HK_PALETTE_COLOURS 256

typedef struct hk_palette {
    int count;
    uint8_t colours[HK_PALETTE_COLOURS][3];
} hk_palette;

typedef struct hk_decoded {
    bool keeps_values; /* set by the caller: the pixels are labels, so indices and 16-bit greys are wanted */

    husk_image *image; /* the caller frees it, after a failure too */
    int channels;      /* grey, grey and alpha, RGB, or RGB and alpha */
    int orientation;   /* as in EXIF; 0 if none is given */

    /* Only with `keeps_values`. */
    hk_palette palette; /* if it has colours, the one channel holds indices */
    bool is_wide;       /* the two channels are the high and the low byte of a grey */
} hk_decoded;

husk_status hk_decode_bmp(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_jpeg(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_netpbm(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_png(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_tiff(const uint8_t *data, size_t size, hk_decoded *decoded);
husk_status hk_decode_webp(const uint8_t *data, size_t size, hk_decoded *decoded);

/* Refuses sizes beyond the limits, and bombs. */
husk_status hk_image_check_size(int64_t width, int64_t height, size_t file_bytes);
/* Sets the image, of a checked size, and the channels. */
husk_status hk_decoded_allocate(hk_decoded *decoded, int64_t width, int64_t height, int channels);

/* The orientation in EXIF data, which starts at its TIFF header, or 0. */
int hk_exif_orientation(const uint8_t *tiff, size_t size);

#endif
