#include "io/image/decode.h"

#include <stdlib.h>
#include <string.h>

#define BOMB_PIXELS ((int64_t)1 << 25) /* just above an 8K screen */
#define BOMB_PIXELS_PER_BYTE 64
#define ORIENTATION_TAG 0x0112
#define TIFF_ENTRY_BYTES 12

static bool starts_with(const uint8_t *data, size_t size, size_t offset, const char *magic) {
    return size >= offset + strlen(magic) && memcmp(data + offset, magic, strlen(magic)) == 0;
}

bool hk_is_jpeg(const uint8_t *data, size_t size) {
    return starts_with(data, size, 0, "\xff\xd8\xff");
}

bool hk_is_png(const uint8_t *data, size_t size) {
    return starts_with(data, size, 0, "\x89PNG");
}

husk_status hk_image_check_size(int64_t width, int64_t height, size_t file_bytes) {
    if (width > HK_MAX_IMAGE_SIDE || height > HK_MAX_IMAGE_SIDE || width * height > HK_MAX_IMAGE_PIXELS)
        return hk_fail(HUSK_ERR_FORMAT, "has %lld x %lld pixels; the limits are %d a side and %lld in all",
                       (long long)width, (long long)height, HK_MAX_IMAGE_SIDE,
                       (long long)HK_MAX_IMAGE_PIXELS);
    if (width * height > BOMB_PIXELS && (uint64_t)(width * height / BOMB_PIXELS_PER_BYTE) > file_bytes)
        return hk_fail(HUSK_ERR_FORMAT, "claims %lld x %lld pixels in only %zu bytes, like a bomb",
                       (long long)width, (long long)height, file_bytes);
    return HUSK_OK;
}

husk_image *hk_image_new(int width, int height, int channels) {
    ptrdiff_t stride = (ptrdiff_t)width * channels;
    husk_image *image = hk_resize(NULL, sizeof *image + (size_t)stride * (size_t)height, 1);
    if (image)
        *image = (husk_image){image + 1, width, height, stride,
                              channels == 1 ? HUSK_PIXELS_GREY : HUSK_PIXELS_RGB};
    return image;
}

void husk_image_free(husk_image *image) {
    free(image);
}

int hk_exif_orientation(const uint8_t *tiff, size_t size) {
    if (size < 8 || (tiff[0] != 'I' && tiff[0] != 'M')) return 0;
    uint64_t (*load)(const uint8_t *, int) = tiff[0] == 'I' ? hk_load_little : hk_load_big;
    uint64_t at = load(tiff + 4, 4) + 2;
    if (at > size) return 0;
    for (uint64_t left = load(tiff + at - 2, 2); left > 0 && at + TIFF_ENTRY_BYTES <= size; left--) {
        const uint64_t long_type = 4;
        if (load(tiff + at, 2) == ORIENTATION_TAG) {
            uint64_t orientation = load(tiff + at + 8, load(tiff + at + 2, 2) == long_type ? 4 : 2);
            return orientation <= 8 ? (int)orientation : 0;
        }
        at += TIFF_ENTRY_BYTES;
    }
    return 0;
}

/* Orientations 5 to 8 swap the axes; `mirrored` and `flipped` run against the stored x and y. */
static husk_image *turned_upright(const husk_image *stored, int orientation) {
    bool swapped = orientation >= 5;
    bool mirrored = orientation == 2 || orientation == 3 || orientation >= 7;
    bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    int channels = stored->format == HUSK_PIXELS_GREY ? 1 : 3;
    husk_image *image = swapped ? hk_image_new(stored->height, stored->width, channels)
                                : hk_image_new(stored->width, stored->height, channels);
    for (int y = 0; image && y < image->height; y++) {
        uint8_t *to = hk_image_row(image, y);
        for (int x = 0; x < image->width; x++) {
            int from_x = swapped ? y : x, from_y = swapped ? x : y;
            const uint8_t *from = hk_image_row(stored, flipped ? stored->height - 1 - from_y : from_y) +
                                  (mirrored ? stored->width - 1 - from_x : from_x) * channels;
            for (int c = 0; c < channels; c++) *to++ = from[c];
        }
    }
    return image;
}

static husk_status refuse_other(const uint8_t *data, size_t size) {
    static const struct {
        size_t offset;
        const char *magic, *kind;
    } kinds[] = {{0, "GIF8", "GIF"},
                 {8, "WEBP", "WebP"},
                 {0, "BM", "BMP"},
                 {0, "II*", "TIFF"},
                 {4, "ftyp", "HEIC or AVIF"}};
    for (int i = 0; i < HK_COUNT(kinds); i++) {
        if (starts_with(data, size, kinds[i].offset, kinds[i].magic))
            return hk_fail(HUSK_ERR_FORMAT, "is a %s file; convert it to JPEG or PNG", kinds[i].kind);
    }
    return hk_fail(HUSK_ERR_FORMAT, size ? "is neither a JPEG nor a PNG file" : "is empty");
}

husk_image *hk_image_decode(const uint8_t *data, size_t size) {
    hk_decoded decoded = {0};
    husk_status status = hk_is_jpeg(data, size)  ? hk_decode_jpeg(data, size, &decoded)
                         : hk_is_png(data, size) ? hk_decode_png(data, size, &decoded)
                                                 : refuse_other(data, size);
    if (status == HUSK_OK && decoded.orientation <= 1) return decoded.image;
    husk_image *image = status == HUSK_OK ? turned_upright(decoded.image, decoded.orientation) : NULL;
    husk_image_free(decoded.image);
    return image;
}

husk_image *husk_image_load(const char *path) {
    hk_bytes file;
    if (hk_file_map(path, &file) != HUSK_OK) return NULL;
    husk_image *image = hk_image_decode(file.data, file.size);
    hk_bytes_free(&file);
    if (!image) hk_add_context("%s", path);
    return image;
}
