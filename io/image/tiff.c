/* The first page of a TIFF file. */
#include "io/image/codec.h"

#ifdef HUSK_HAVE_TIFF

#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#define MAX_ALLOCATION ((tmsize_t)1 << 30)
#define CAUSE_BYTES 1024 /* as libtiff asks */

typedef struct stream {
    const uint8_t *data;
    uint64_t size, offset;
    char cause[CAUSE_BYTES]; /* of the first error */
} stream;

static tmsize_t read_bytes(thandle_t user, void *to, tmsize_t wanted) {
    stream *from = user;
    if (from->offset >= from->size) return 0;
    tmsize_t count = (tmsize_t)hk_min(wanted, (int64_t)(from->size - from->offset));
    memcpy(to, from->data + from->offset, (size_t)count);
    from->offset += (uint64_t)count;
    return count;
}

static tmsize_t write_nothing(thandle_t user, void *from, tmsize_t count) {
    (void)user, (void)from, (void)count;
    return -1;
}

static toff_t seek(thandle_t user, toff_t offset, int whence) {
    stream *from = user;
    return from->offset = offset + (whence == SEEK_CUR ? from->offset : whence == SEEK_END ? from->size : 0);
}

static int close_nothing(thandle_t user) {
    (void)user;
    return 0;
}

static toff_t size_of(thandle_t user) {
    return ((stream *)user)->size;
}

/* A warning comes without a stream, and is dropped. */
static int on_message(TIFF *file, void *user, const char *module, const char *format, va_list arguments) {
    (void)file, (void)module;
    stream *from = user;
    if (from && !from->cause[0]) vsnprintf(from->cause, sizeof from->cause, format, arguments);
    return 1;
}

static husk_status damaged(const stream *from) {
    return hk_fail(HUSK_ERR_FORMAT, "the TIFF data is damaged or cut off: %s", from->cause);
}

/* libtiff gives colours that are multiplied by their alpha, except for a grey with an unassociated one. */
static void store_pixels(const TIFFRGBAImage *page, const uint32_t *raster, const hk_decoded *decoded) {
    int colours = decoded->channels < 3 ? 1 : 3;
    bool has_alpha = decoded->channels > colours;
    bool is_premultiplied = has_alpha && (colours == 3 || page->alpha == EXTRASAMPLE_ASSOCALPHA);
    uint8_t *to = hk_image_row(decoded->image, 0);
    for (size_t i = 0; i < (size_t)page->width * page->height; i++) {
        uint32_t alpha = TIFFGetA(raster[i]);
        for (int c = 0; c < colours; c++) {
            uint32_t value = raster[i] >> 8 * c & UINT8_MAX;
            if (is_premultiplied && alpha > 0) value = (value * UINT8_MAX + alpha / 2) / alpha;
            *to++ = (uint8_t)hk_min(value, UINT8_MAX);
        }
        if (has_alpha) *to++ = (uint8_t)alpha;
    }
}

static husk_status read_colours(TIFFRGBAImage *page, const stream *from, hk_decoded *decoded) {
    bool is_grey = page->photometric == PHOTOMETRIC_MINISBLACK || page->photometric == PHOTOMETRIC_MINISWHITE;
    HK_TRY(hk_decoded_allocate(decoded, page->width, page->height, (is_grey ? 1 : 3) + (page->alpha != 0)));
    uint32_t *raster = hk_alloc((size_t)page->width * page->height, sizeof *raster);
    if (!raster) return HUSK_ERR_MEMORY;
    page->req_orientation = page->orientation; /* libtiff can mirror, but not turn */
    bool is_whole = TIFFRGBAImageGet(page, raster, page->width, page->height);
    if (is_whole) store_pixels(page, raster, decoded);
    free(raster);
    return is_whole ? HUSK_OK : damaged(from);
}

static husk_status read_wide_greys(const TIFFRGBAImage *page, const stream *from, hk_decoded *decoded) {
    if (TIFFIsTiled(page->tif))
        return hk_fail(HUSK_ERR_FORMAT, "holds 16-bit labels in tiles; save it in strips, or as PNG");
    decoded->is_wide = true;
    HK_TRY(hk_decoded_allocate(decoded, page->width, page->height, 2));
    for (uint32_t y = 0; y < page->height; y++) {
        uint16_t *row = (uint16_t *)hk_image_row(decoded->image, (int)y);
        if (TIFFReadScanline(page->tif, row, y, 0) < 0) return damaged(from);
        TIFFSwabArrayOfShort(row, page->width); /* the host is little-endian */
    }
    return HUSK_OK;
}

static husk_status read_page(TIFFRGBAImage *page, const stream *from, hk_decoded *decoded) {
    HK_TRY(hk_image_check_size(page->width, page->height, from->size));
    decoded->orientation = page->orientation <= ORIENTATION_LEFTBOT ? page->orientation : 0;
    bool is_wide = decoded->keeps_values && page->bitspersample == 16 && page->samplesperpixel == 1;
    return is_wide ? read_wide_greys(page, from, decoded) : read_colours(page, from, decoded);
}

static husk_status decode(TIFF *file, const stream *from, hk_decoded *decoded) {
    uint16_t format = SAMPLEFORMAT_UINT;
    TIFFGetField(file, TIFFTAG_SAMPLEFORMAT, &format);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return hk_fail(HUSK_ERR_FORMAT,
                       "holds floats or signed numbers; save it with 8 or 16 bits, or as .npy");
    char cause[CAUSE_BYTES] = "";
    TIFFRGBAImage page;
    if (!TIFFRGBAImageOK(file, cause) || !TIFFRGBAImageBegin(&page, file, 1, cause))
        return hk_fail(HUSK_ERR_FORMAT, "is a kind of TIFF file that cannot be read: %s", cause);
    husk_status status = read_page(&page, from, decoded);
    TIFFRGBAImageEnd(&page);
    return status;
}

husk_status hk_decode_tiff(const uint8_t *data, size_t size, hk_decoded *decoded) {
    stream from = {.data = data, .size = size};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for decoding");
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, &from);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    TIFF *file = TIFFClientOpenExt("", "rm", &from, read_bytes, write_nothing, seek, close_nothing, size_of,
                                   NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    if (!file) return damaged(&from);
    husk_status status = decode(file, &from, decoded);
    TIFFClose(file);
    return status;
}

#endif
