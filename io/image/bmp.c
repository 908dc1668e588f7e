#include "io/image/codec.h"

#ifdef HUSK_HAVE_BMP

#include <string.h>

/* Only the BMP decoder is compiled, and none of its names leaves this file. */
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) ((void)0)
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

/* stb_image makes up zeros for what a file lacks, so this notes a read past the end. */
typedef struct stream {
    const uint8_t *data;
    size_t size, offset;
    bool is_cut_off;
} stream;

static int read_bytes(void *user, char *to, int wanted) {
    stream *from = user;
    size_t count = (size_t)hk_min(wanted, (int64_t)(from->size - from->offset));
    memcpy(to, from->data + from->offset, count);
    from->offset += count;
    from->is_cut_off |= count == 0;
    return (int)count;
}

static void skip_bytes(void *user, int count) {
    stream *from = user;
    from->offset = (size_t)hk_min((int64_t)from->offset + count, (int64_t)from->size);
}

static int is_at_end(void *user) {
    return ((stream *)user)->offset == ((stream *)user)->size;
}

static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, is_at_end};

static husk_status refuse(void) {
    const char *cause = stbi_failure_reason();
    if (cause && strstr(cause, "memory")) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for decoding");
    return hk_fail(HUSK_ERR_FORMAT, "the BMP data is damaged, or run-length encoded");
}

/* BMP has no grey format: a grey picture has a palette of greys, and so fewer bytes than RGB would need. */
static bool is_grey(const uint8_t *rgb, int64_t area, size_t file_bytes) {
    const size_t header_and_palette = 2048;
    if (file_bytes > header_and_palette + 2 * (size_t)area) return false;
    for (int64_t i = 0; i < area; i++, rgb += 3) {
        if (rgb[0] != rgb[1] || rgb[0] != rgb[2]) return false;
    }
    return true;
}

static husk_status keep(hk_decoded *decoded, const uint8_t *pixels, int width, int height, int channels,
                        size_t file_bytes) {
    int64_t area = (int64_t)width * height;
    int step = channels == 3 && is_grey(pixels, area, file_bytes) ? 3 : 1;
    HK_TRY(hk_decoded_allocate(decoded, width, height, channels / step));
    uint8_t *to = hk_image_row(decoded->image, 0);
    for (int64_t i = 0; i < area * decoded->channels; i++) to[i] = pixels[i * step];
    return HUSK_OK;
}

husk_status hk_decode_bmp(const uint8_t *data, size_t size, hk_decoded *decoded) {
    int width = 0, height = 0, channels = 0;
    stream header = {data, size, 0, false}, file = header;
    if (!stbi_info_from_callbacks(&callbacks, &header, &width, &height, &channels)) return refuse();
    int64_t rows = height < 0 ? -(int64_t)height : height; /* negative from the top down */
    HK_TRY(hk_image_check_size(width, rows, size));
    if ((uint64_t)(width * rows / 8) > size) return hk_fail(HUSK_ERR_FORMAT, "the BMP data is cut off");

    uint8_t *pixels = stbi_load_from_callbacks(&callbacks, &file, &width, &height, &channels, 0);
    if (!pixels) return refuse();
    husk_status status = file.is_cut_off ? hk_fail(HUSK_ERR_FORMAT, "the BMP data is cut off")
                                         : keep(decoded, pixels, width, height, channels, size);
    stbi_image_free(pixels);
    return status;
}

#endif
