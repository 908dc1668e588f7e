#include "io/image/decode.h"

#include <string.h>

typedef husk_status (*decode_fn)(const uint8_t *data, size_t size, hk_decoded *decoded);

static bool has_at(const uint8_t *data, size_t size, size_t offset, const char *magic) {
    return size >= offset + strlen(magic) && memcmp(data + offset, magic, strlen(magic)) == 0;
}

static bool is_jpeg(const uint8_t *data, size_t size) {
    return has_at(data, size, 0, "\xff\xd8\xff");
}

static bool is_png(const uint8_t *data, size_t size) {
    return has_at(data, size, 0, "\x89PNG");
}

/* Text may start with "BM" too, but is not followed by the small length of a header. */
static bool is_bmp(const uint8_t *data, size_t size) {
    return has_at(data, size, 0, "BM") && size >= 18 && hk_load_little(data + 14, 4) <= UINT8_MAX;
}

/* The byte order, and then 42, or 43 for BigTIFF. */
static bool is_tiff(const uint8_t *data, size_t size) {
    if (size < 4) return false;
    uint64_t version = has_at(data, size, 0, "II")   ? hk_load_little(data + 2, 2)
                       : has_at(data, size, 0, "MM") ? hk_load_big(data + 2, 2)
                                                     : 0;
    return version == 42 || version == 43;
}

static bool is_webp(const uint8_t *data, size_t size) {
    return has_at(data, size, 0, "RIFF") && has_at(data, size, 8, "WEBP");
}

/* "P1" to "P6", blanks, and then a comment or the width. */
static bool is_netpbm(const uint8_t *data, size_t size) {
    if (size < 4 || data[0] != 'P' || data[1] < '1' || data[1] > '6') return false;
    size_t at = 2;
    while (at < size && data[at] && strchr(" \t\r\n", data[at])) at++;
    return at > 2 && at < size && (data[at] == '#' || hk_is_digit((char)data[at]));
}

#ifndef HUSK_HAVE_JPEG
#define hk_decode_jpeg NULL
#endif
#ifndef HUSK_HAVE_PNG
#define hk_decode_png NULL
#endif
#ifndef HUSK_HAVE_BMP
#define hk_decode_bmp NULL
#endif
#ifndef HUSK_HAVE_TIFF
#define hk_decode_tiff NULL
#endif
#ifndef HUSK_HAVE_WEBP
#define hk_decode_webp NULL
#endif
#ifndef HUSK_HAVE_NETPBM
#define hk_decode_netpbm NULL
#endif

static const struct format {
    const char *name, *library;
    bool (*recognises)(const uint8_t *data, size_t size);
    decode_fn decode;
    const char *endings[5];
} formats[] = {
    {"JPEG", "libjpeg-turbo", is_jpeg, hk_decode_jpeg, {".jpg", ".jpeg", ".jpe", ".jfif"}},
    {"PNG", "libpng", is_png, hk_decode_png, {".png"}},
    {"BMP", "stb_image", is_bmp, hk_decode_bmp, {".bmp"}},
    {"TIFF", "libtiff", is_tiff, hk_decode_tiff, {".tif", ".tiff"}},
    {"WebP", "libwebp", is_webp, hk_decode_webp, {".webp"}},
    {"PPM", "libnetpbm", is_netpbm, hk_decode_netpbm, {".ppm", ".pgm", ".pbm", ".pnm"}},
};

static const struct format *format_of(const uint8_t *data, size_t size) {
    for (int i = 0; i < HK_COUNT(formats); i++) {
        if (formats[i].recognises(data, size)) return &formats[i];
    }
    return NULL;
}

bool hk_is_picture_head(const uint8_t *head, size_t size) {
    return format_of(head, size) != NULL;
}

bool hk_is_picture_name(const char *name) {
    for (int i = 0; i < HK_COUNT(formats); i++) {
        for (const char *const *ending = formats[i].endings; *ending; ending++) {
            if (hk_ends_with_ignoring_case(name, *ending)) return true;
        }
    }
    return false;
}

static husk_status refuse_other(const uint8_t *data, size_t size) {
    const char *kind = has_at(data, size, 0, "GIF8")   ? "GIF"
                       : has_at(data, size, 4, "ftyp") ? "HEIC or AVIF"
                                                       : NULL;
    if (kind) return hk_fail(HUSK_ERR_FORMAT, "is a %s file; convert it to JPEG or PNG", kind);
    return hk_fail(HUSK_ERR_FORMAT, size ? "is no JPEG, PNG, BMP, TIFF, WebP or PPM file" : "is empty");
}

/* Orientations 5 to 8 swap the axes; `mirrored` and `flipped` run against the stored x and y. */
static husk_status turn_upright(hk_decoded *decoded) {
    husk_image *stored = decoded->image;
    int orientation = decoded->orientation, channels = decoded->channels;
    bool swapped = orientation >= 5;
    bool mirrored = orientation == 2 || orientation == 3 || orientation >= 7;
    bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    husk_image *image = swapped ? hk_image_new(stored->height, stored->width, channels)
                                : hk_image_new(stored->width, stored->height, channels);
    if (!image) return HUSK_ERR_MEMORY;
    for (int y = 0; y < image->height; y++) {
        uint8_t *to = hk_image_row(image, y);
        for (int x = 0; x < image->width; x++) {
            int from_x = swapped ? y : x, from_y = swapped ? x : y;
            const uint8_t *from = hk_image_row(stored, flipped ? stored->height - 1 - from_y : from_y) +
                                  (mirrored ? stored->width - 1 - from_x : from_x) * channels;
            for (int c = 0; c < channels; c++) *to++ = from[c];
        }
    }
    husk_image_free(stored);
    decoded->image = image;
    return HUSK_OK;
}

husk_status hk_decode_upright(const uint8_t *data, size_t size, hk_decoded *decoded) {
    const struct format *format = format_of(data, size);
    if (!format) return refuse_other(data, size);
    if (!format->decode)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "this build reads no %s files; install %s and build again",
                       format->name, format->library);
    HK_TRY(format->decode(data, size, decoded));
    return decoded->orientation > 1 ? turn_upright(decoded) : HUSK_OK;
}

/* Moves the last of two or four channels to a plane of its own, or drops it if the picture is opaque. */
static husk_image *with_alpha_apart(const hk_decoded *decoded) {
    const husk_image *from = decoded->image;
    const uint8_t *pixels = from->pixels;
    int64_t area = (int64_t)from->width * from->height, opaque = 0;
    int step = decoded->channels, colours = step - 1;
    while (opaque < area && pixels[opaque * step + colours] == UINT8_MAX) opaque++;
    uint8_t *alpha = NULL;
    husk_image *image = opaque == area ? hk_image_new(from->width, from->height, colours)
                                       : hk_image_new_with_alpha(from->width, from->height, colours, &alpha);
    if (!image) return NULL;
    uint8_t *to = hk_image_row(image, 0);
    for (int64_t i = 0; i < area; i++) {
        for (int c = 0; c < colours; c++) *to++ = pixels[i * step + c];
        if (alpha) alpha[i] = pixels[i * step + colours];
    }
    return image;
}

husk_image *husk_image_decode(const void *data, size_t size) {
    hk_decoded decoded = {0};
    husk_status status = data || size == 0 ? hk_decode_upright(data, size, &decoded)
                                           : hk_fail(HUSK_ERR_ARGUMENT, "the picture's bytes are NULL");
    if (status == HUSK_OK && decoded.channels % 2 == 1) return decoded.image;
    husk_image *image = status == HUSK_OK ? with_alpha_apart(&decoded) : NULL;
    husk_image_free(decoded.image);
    return image;
}

husk_image *husk_image_load(const char *path) {
    hk_bytes file;
    if (hk_file_map(path, &file) != HUSK_OK) return NULL;
    husk_image *image = husk_image_decode(file.data, file.size);
    hk_bytes_free(&file);
    if (!image) hk_add_context("%s", path);
    return image;
}
