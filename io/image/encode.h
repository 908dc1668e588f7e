/* Writing PNG files. */
#ifndef HK_ENCODE_H
#define HK_ENCODE_H

#include "core/base/text.h"
#include "io/image/codec.h"

#ifdef HUSK_HAVE_PNG
#define HK_WRITES_PNG true
#else
#define HK_WRITES_PNG false
#endif

/* Appends the file of a grey or RGB image. With a palette, the greys are its indices. */
husk_status hk_png_encode(const husk_image *image, const hk_palette *palette, hk_text *file);
/* The same for 16-bit greys. */
husk_status hk_png_encode_wide(const uint16_t *greys, int width, int height, hk_text *file);

#endif
