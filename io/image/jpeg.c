#include "io/image/codec.h"

#ifdef HUSK_HAVE_JPEG

#include <setjmp.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#define MAX_SCANS 100 /* real progressive files have about ten, and each costs a pass over the picture */
#define EXIF_PREFIX_BYTES 6

typedef struct decoder {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
} decoder;

static void on_error(j_common_ptr common) {
    char message[JMSG_LENGTH_MAX];
    common->err->format_message(common, message);
    if (common->err->msg_code == JERR_OUT_OF_MEMORY)
        hk_set_error(HUSK_ERR_MEMORY, "out of host memory for decoding");
    else if (common->err->msg_code == JWRN_JPEG_EOF)
        hk_set_error(HUSK_ERR_FORMAT, "the JPEG data is cut off");
    else
        hk_set_error(HUSK_ERR_FORMAT, "the JPEG data is damaged: %s", message);
    longjmp(((decoder *)common)->escape, 1);
}

/* libjpeg only warns where it makes pixels up. Its other warnings are about harmless quirks of writers. */
static void on_message(j_common_ptr common, int level) {
    int code = common->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(common);
}

static void on_progress(j_common_ptr common) {
    if (((decoder *)common)->info.input_scan_number <= MAX_SCANS) return;
    hk_set_error(HUSK_ERR_FORMAT, "has more than %d scans, like a bomb", MAX_SCANS);
    longjmp(((decoder *)common)->escape, 1);
}

static int orientation_of(const struct jpeg_decompress_struct *info) {
    for (jpeg_saved_marker_ptr marker = info->marker_list; marker; marker = marker->next) {
        if (marker->data_length > EXIF_PREFIX_BYTES && memcmp(marker->data, "Exif\0", EXIF_PREFIX_BYTES) == 0)
            return hk_exif_orientation(marker->data + EXIF_PREFIX_BYTES,
                                       marker->data_length - EXIF_PREFIX_BYTES);
    }
    return 0;
}

/* Files with Adobe's marker store the paper that is left, others the ink. */
static void cmyk_to_rgb(const uint8_t *cmyk, bool inverted, int width, uint8_t *rgb) {
    int flip = inverted ? 0 : UINT8_MAX;
    for (int x = 0; x < width; x++, cmyk += 4) {
        for (int c = 0; c < 3; c++) *rgb++ = (uint8_t)(((cmyk[c] ^ flip) * (cmyk[3] ^ flip) + 127) / 255);
    }
}

static husk_status decode(decoder *self, const uint8_t *data, size_t size, hk_decoded *decoded) {
    struct jpeg_decompress_struct *info = &self->info;
    jpeg_create_decompress(info);
    self->progress.progress_monitor = on_progress;
    info->progress = &self->progress;
    jpeg_mem_src(info, data, size);
    jpeg_save_markers(info, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(info, TRUE);
    HK_TRY(hk_image_check_size(info->image_width, info->image_height, size));
    decoded->orientation = orientation_of(info);

    bool grey = info->num_components == 1, cmyk = info->num_components == 4;
    info->out_color_space = grey ? JCS_GRAYSCALE : cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(info);
    HK_TRY(hk_decoded_allocate(decoded, info->output_width, info->output_height, grey ? 1 : 3));
    const husk_image *image = decoded->image;
    JSAMPARRAY inks =
        cmyk ? info->mem->alloc_sarray((j_common_ptr)info, JPOOL_IMAGE, 4 * info->output_width, 1) : NULL;
    for (int y = 0; y < image->height; y++) {
        JSAMPROW row = hk_image_row(image, y);
        jpeg_read_scanlines(info, inks ? inks : &row, 1);
        if (inks) cmyk_to_rgb(inks[0], info->saw_Adobe_marker, image->width, row);
    }
    return HUSK_OK;
}

/* Apart from its caller, so that no variable of the function with setjmp() changes. */
static husk_status decode_or_escape(decoder *self, const uint8_t *data, size_t size, hk_decoded *decoded) {
    if (setjmp(self->escape)) return hk_failure();
    return decode(self, data, size, decoded);
}

husk_status hk_decode_jpeg(const uint8_t *data, size_t size, hk_decoded *decoded) {
    decoder self = {0};
    self.info.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    husk_status status = decode_or_escape(&self, data, size, decoded);
    jpeg_destroy_decompress(&self.info);
    return status;
}

#endif
