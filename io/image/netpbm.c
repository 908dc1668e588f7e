/* PBM, PGM and PPM files, as text or as bytes. */
#include "io/image/codec.h"

#ifdef HUSK_HAVE_NETPBM

#include <netpbm/pam.h>
#include <pthread.h>
#include <setjmp.h>

/* libnetpbm has one error handler for the whole process, and exits without one. */
static pthread_mutex_t handler_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct decoder {
    FILE *file;
    size_t size;
    tuple *row;
    jmp_buf escape, *outer_escape;
} decoder;

static void on_error(const char *message) {
    hk_set_error(HUSK_ERR_FORMAT, "the PPM data is damaged or cut off: %s", message);
}

static void store_row(const struct pam *header, const tuple *row, const hk_decoded *decoded, uint8_t *to) {
    for (int x = 0; x < header->width; x++) {
        for (unsigned c = 0; c < header->depth; c++) {
            sample value = row[x][c];
            if (decoded->is_wide) *to++ = (uint8_t)(value >> 8);
            bool keeps = decoded->keeps_values && header->depth == 1;
            *to++ = (uint8_t)(keeps ? value : (value * UINT8_MAX + header->maxval / 2) / header->maxval);
        }
    }
}

static husk_status decode(decoder *self, hk_decoded *decoded) {
    struct pam header;
    pnm_readpaminit(self->file, &header, PAM_STRUCT_SIZE(tuple_type));
    HK_TRY(hk_image_check_size(header.width, header.height, self->size));
    decoded->is_wide = decoded->keeps_values && header.depth == 1 && header.maxval > UINT8_MAX;
    HK_TRY(
        hk_decoded_allocate(decoded, header.width, header.height, decoded->is_wide ? 2 : (int)header.depth));
    self->row = pnm_allocpamrow(&header);
    for (int y = 0; y < header.height; y++) {
        pnm_readpamrow(&header, self->row);
        store_row(&header, self->row, decoded, hk_image_row(decoded->image, y));
    }
    return HUSK_OK;
}

/* Apart from its caller, so that no variable of the function with setjmp() changes. */
static husk_status decode_or_escape(decoder *self, hk_decoded *decoded) {
    if (setjmp(self->escape)) return hk_failure();
    return decode(self, decoded);
}

husk_status hk_decode_netpbm(const uint8_t *data, size_t size, hk_decoded *decoded) {
    decoder self = {.file = fmemopen((void *)data, size, "rb"), .size = size};
    if (!self.file) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for decoding");
    pthread_mutex_lock(&handler_lock);
    pm_setusererrormsgfn(on_error);
    pm_setjmpbufsave(&self.escape, &self.outer_escape);
    husk_status status = decode_or_escape(&self, decoded);
    pm_setjmpbuf(self.outer_escape);
    pm_setusererrormsgfn(NULL);
    pthread_mutex_unlock(&handler_lock);
    if (self.row) pnm_freepamrow(self.row);
    fclose(self.file);
    return status;
}

#endif
