/* A sample as a PNG file inside the page. A build without libpng leaves the pictures out. */
#include "train/report/page.h"

#include "io/data/dataset.h"
#include "io/image/encode.h"
#include "io/image/fit.h"
#include "io/model_info.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHOWN_SIDE 128

static void put_base64(hk_text *page, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        int count = (int)hk_min((int64_t)(size - at), 3);
        uint64_t bits = hk_load_big(bytes + at, count) << 8 * (3 - count);
        for (int i = 0; i < 4; i++)
            hk_text_append(page, i <= count ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
}

husk_status hk_html_image(hk_text *page, const husk_image *image, const hk_palette *palette,
                          const char *alt) {
    if (!HK_WRITES_PNG) return HUSK_OK;
    hk_text file = {0};
    husk_status status = hk_png_encode(image, palette, &file);
    if (status == HUSK_OK) {
        hk_text_printf(page, "<img alt=\"%s\" src=\"data:image/png;base64,", alt);
        put_base64(page, (const uint8_t *)file.chars, file.length);
        hk_text_printf(page, "\">");
    }
    hk_text_free(&file);
    return status;
}

/* `planes` is [channels, height, width]. */
static husk_status put_planes(hk_text *page, const uint8_t *planes, const husk_preprocess *size,
                              int64_t index) {
    int channels = size->channels, area = size->height * size->width;
    husk_image *image = hk_image_new(size->width, size->height, channels);
    if (!image) return HUSK_ERR_MEMORY;
    for (int i = 0; i < area * channels; i++)
        hk_image_row(image, 0)[i] = planes[i % channels * area + i / channels];
    char alt[32];
    snprintf(alt, sizeof alt, "sample %lld", (long long)index);
    husk_status status = hk_html_image(page, image, NULL, alt);
    husk_image_free(image);
    return status;
}

/* Floats are shown from black at 0 to white at 1, or over their own range where that is wider. */
static void floats_to_bytes(void *sample, int64_t count) {
    const float *values = sample;
    double low = 0, high = 1;
    for (int64_t i = 0; i < count; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)sample)[i] = (uint8_t)lround(255 * (values[i] - low) / (high - low));
}

static husk_status put_sample(hk_text *page, const husk_dataset *data, int64_t index, husk_shape shape,
                              int side, hk_pool *pool) {
    uint8_t *sample = hk_pool_alloc(pool, 1, data->sample_bytes);
    if (!sample) return HUSK_ERR_MEMORY;
    HK_TRY(husk_dataset_read(data, index, 1, sample, NULL));
    if (data->info.dtype == HUSK_F32) floats_to_bytes(sample, husk_shape_count(shape));

    int channels = (int)shape.dims[0], height = (int)shape.dims[1], width = (int)shape.dims[2];
    hk_pixels pixels = hk_is_channels_last(data->info.shape)
                           ? (hk_pixels){sample, channels, height, width, width * channels, channels, 1, NULL}
                           : (hk_pixels){sample, channels, height, width, width, 1, height * width, NULL};
    int longer = (int)hk_max(hk_max(height, width), side);
    husk_preprocess shown = {.channels = channels,
                             .height = (int)hk_ceil_div(height * side, longer),
                             .width = (int)hk_ceil_div(width * side, longer)};
    uint8_t *planes = hk_pool_alloc(pool, (size_t)channels, (size_t)side * (size_t)side);
    if (!planes) return HUSK_ERR_MEMORY;
    HK_TRY(hk_fit_pixels(&pixels, &shown, planes));
    return put_planes(page, planes, &shown, index);
}

husk_status hk_html_sample_within(hk_text *page, const husk_dataset *data, int64_t index, int side) {
    husk_shape shape = hk_picture_shape(data->info.shape);
    if (data->sample_rate > 0 || shape.rank != 3 || hk_max(shape.dims[1], shape.dims[2]) > HK_MAX_FITTED_SIDE)
        return HUSK_OK;
    hk_pool pool = {0};
    husk_status status = put_sample(page, data, index, shape, side, &pool);
    hk_pool_free(&pool);
    return status;
}

husk_status hk_html_sample(hk_text *page, const husk_dataset *data, int64_t index) {
    return hk_html_sample_within(page, data, index, MAX_SHOWN_SIDE);
}
