#include "io/image/codec.h"

#ifdef HUSK_HAVE_WEBP

#include <webp/decode.h>
#include <webp/demux.h>

static husk_status check(VP8StatusCode code) {
    if (code == VP8_STATUS_OK) return HUSK_OK;
    if (code == VP8_STATUS_OUT_OF_MEMORY) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for decoding");
    return hk_fail(HUSK_ERR_FORMAT, "the WebP data is %s",
                   code == VP8_STATUS_NOT_ENOUGH_DATA ? "cut off" : "damaged");
}

static int orientation_of(const uint8_t *data, size_t size) {
    WebPDemuxer *file = WebPDemux(&(WebPData){data, size});
    WebPChunkIterator exif;
    int orientation = 0;
    if (file && WebPDemuxGetChunk(file, "EXIF", 1, &exif)) {
        const size_t prefix =
            exif.chunk.size > sizeof "Exif\0" && exif.chunk.bytes[0] == 'E' ? sizeof "Exif\0" : 0;
        orientation = hk_exif_orientation(exif.chunk.bytes + prefix, exif.chunk.size - prefix);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    WebPDemuxDelete(file);
    return orientation;
}

husk_status hk_decode_webp(const uint8_t *data, size_t size, hk_decoded *decoded) {
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return hk_fail(HUSK_ERR_UNSUPPORTED, "libwebp is not the version that Husk was built with");
    const WebPBitstreamFeatures *file = &config.input;
    HK_TRY(check(WebPGetFeatures(data, size, &config.input)));
    if (file->has_animation) return hk_fail(HUSK_ERR_FORMAT, "is an animation; save one frame of it");
    HK_TRY(hk_image_check_size(file->width, file->height, size));
    HK_TRY(hk_decoded_allocate(decoded, file->width, file->height, file->has_alpha ? 4 : 3));
    decoded->orientation = orientation_of(data, size);

    const husk_image *image = decoded->image;
    config.output.colorspace = file->has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){hk_image_row(image, 0), (int)image->stride, (size_t)(image->stride * image->height)};
    return check(WebPDecode(data, size, &config));
}

#endif
