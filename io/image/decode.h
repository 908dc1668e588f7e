/* Recognising picture files, and decoding them. */
#ifndef HK_DECODE_H
#define HK_DECODE_H

#include "io/image/codec.h"

#define HK_PICTURE_HEAD_BYTES 32

/* Whether a file's first bytes, or its name, are those of a format that Husk has a decoder for. */
bool hk_is_picture_head(const uint8_t *head, size_t size);
bool hk_is_picture_name(const char *name);

/* Runs the format's decoder, and turns the pixels upright. Messages do not name the file. */
husk_status hk_decode_upright(const uint8_t *data, size_t size, hk_decoded *decoded);

#endif
