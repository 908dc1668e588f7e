#include "io/image/codec.h"

#ifdef HUSK_HAVE_PNG

#include <png.h>
#include <string.h>

typedef struct stream {
    const uint8_t *data;
    size_t size, offset;
} stream;

static void on_error(png_structp png, png_const_charp message) {
    if (strstr(message, "memory"))
        hk_set_error(HUSK_ERR_MEMORY, "out of host memory for decoding");
    else
        hk_set_error(HUSK_ERR_FORMAT, "the PNG data is damaged: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep to, size_t count) {
    stream *from = png_get_io_ptr(png);
    if (count > from->size - from->offset) {
        hk_set_error(HUSK_ERR_FORMAT, "the PNG data is cut off");
        png_longjmp(png, 1);
    }
    memcpy(to, from->data + from->offset, count);
    from->offset += count;
}

static int orientation_of(png_structp png, png_infop info) {
#ifdef PNG_eXIf_SUPPORTED
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &size, &exif)) return hk_exif_orientation(exif, size);
#endif
    (void)png, (void)info;
    return 0;
}

static void choose_transforms(png_structp png, png_infop info, hk_decoded *decoded) {
    int type = png_get_color_type(png, info);
    png_colorp palette;
    if (decoded->keeps_values && type == PNG_COLOR_TYPE_PALETTE &&
        png_get_PLTE(png, info, &palette, &decoded->palette.count)) {
        memcpy(decoded->palette.colours, palette, (size_t)decoded->palette.count * sizeof *palette);
        png_set_packing(png);
    } else if (decoded->keeps_values && type == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16) {
        decoded->is_wide = true;
    } else {
        png_set_expand(png);
        png_set_scale_16(png);
    }
}

static husk_status decode(png_structp png, png_infop info, stream *from, hk_decoded *decoded) {
    /* These hold packed data of their own, which is of no use here and could be a bomb. */
    static const png_byte unwanted[] = "zTXt\0iTXt\0tEXt\0iCCP\0sPLT";
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, unwanted, sizeof unwanted / 5);
    png_set_read_fn(png, from, read_bytes);
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    HK_TRY(hk_image_check_size(width, height, from->size));
    decoded->orientation = orientation_of(png, info);

    choose_transforms(png, info, decoded);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    HK_TRY(hk_decoded_allocate(decoded, width, height, (int)(png_get_rowbytes(png, info) / width)));
    for (int pass = 0; pass < passes; pass++) {
        for (int y = 0; y < (int)height; y++) png_read_row(png, hk_image_row(decoded->image, y), NULL);
    }
    return HUSK_OK;
}

/* Apart from its caller, so that no variable of the function with setjmp() changes. */
static husk_status decode_or_escape(png_structp png, png_infop info, stream *from, hk_decoded *decoded) {
    if (setjmp(png_jmpbuf(png))) return hk_failure();
    return decode(png, info, from, decoded);
}

husk_status hk_decode_png(const uint8_t *data, size_t size, hk_decoded *decoded) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    husk_status status = info ? decode_or_escape(png, info, &(stream){data, size, 0}, decoded)
                              : hk_fail(HUSK_ERR_MEMORY, "out of host memory for decoding");
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}

#endif
