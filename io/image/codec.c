#include "io/image/codec.h"

#define MAX_PIXELS ((int64_t)1 << 28)
#define BOMB_PIXELS 150000000 /* just above an A4 page at 1200 dpi */
#define BOMB_PIXELS_PER_BYTE 64
#define ORIENTATION_TAG 0x0112
#define TIFF_ENTRY_BYTES 12

husk_status hk_image_check_size(int64_t width, int64_t height, size_t file_bytes) {
    if (width < 1 || height < 1) return hk_fail(HUSK_ERR_FORMAT, "has no pixels");
    if (width > HK_MAX_IMAGE_SIDE || height > HK_MAX_IMAGE_SIDE || width * height > MAX_PIXELS)
        return hk_fail(HUSK_ERR_FORMAT, "has %lld x %lld pixels; the limits are %d a side and %lld in all",
                       (long long)width, (long long)height, HK_MAX_IMAGE_SIDE, (long long)MAX_PIXELS);
    if (width * height > BOMB_PIXELS && (uint64_t)(width * height / BOMB_PIXELS_PER_BYTE) > file_bytes)
        return hk_fail(HUSK_ERR_FORMAT, "claims %lld x %lld pixels in only %zu bytes, like a bomb",
                       (long long)width, (long long)height, file_bytes);
    return HUSK_OK;
}

husk_status hk_decoded_allocate(hk_decoded *decoded, int64_t width, int64_t height, int channels) {
    decoded->channels = channels;
    decoded->image = hk_image_new((int)width, (int)height, channels);
    return decoded->image ? HUSK_OK : HUSK_ERR_MEMORY;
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
