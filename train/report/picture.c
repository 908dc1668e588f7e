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

/* `planes` is [channels, height, width]. */
static husk_status encode_planes(hk_text *file, const uint8_t *planes, const husk_preprocess *size,
                                 hk_pool *pool) {
    int channels = size->channels, area = size->height * size->width;
    uint8_t *pixels = hk_pool_alloc(pool, (size_t)area, (size_t)channels);
    if (!pixels) return HUSK_ERR_MEMORY;
    for (int i = 0; i < area * channels; i++) pixels[i] = planes[i % channels * area + i / channels];
    husk_image image = {pixels, size->width, size->height, 0,
                        channels == 1 ? HUSK_PIXELS_GREY : HUSK_PIXELS_RGB};
    return hk_png_encode(&image, NULL, file);
}

static void put_base64(hk_text *page, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        int count = (int)hk_min((int64_t)(size - at), 3);
        uint64_t bits = hk_load_big(bytes + at, count) << 8 * (3 - count);
        for (int i = 0; i < 4; i++)
            hk_text_append(page, i <= count ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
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

static husk_status sample_png(hk_text *file, const husk_dataset *data, int64_t index, husk_shape shape,
                              hk_pool *pool) {
    uint8_t *sample = hk_pool_alloc(pool, 1, data->sample_bytes);
    if (!sample) return HUSK_ERR_MEMORY;
    HK_TRY(husk_dataset_read(data, index, 1, sample, NULL));
    if (data->info.dtype == HUSK_F32) floats_to_bytes(sample, husk_shape_count(shape));

    int channels = (int)shape.dims[0], height = (int)shape.dims[1], width = (int)shape.dims[2];
    hk_pixels pixels = hk_is_channels_last(data->info.shape)
                           ? (hk_pixels){sample, channels, height, width, width * channels, channels, 1, NULL}
                           : (hk_pixels){sample, channels, height, width, width, 1, height * width, NULL};
    int longer = (int)hk_max(hk_max(height, width), MAX_SHOWN_SIDE);
    husk_preprocess shown = {.channels = channels,
                             .height = (int)hk_ceil_div(height * MAX_SHOWN_SIDE, longer),
                             .width = (int)hk_ceil_div(width * MAX_SHOWN_SIDE, longer)};
    uint8_t *planes = hk_pool_alloc(pool, (size_t)channels, MAX_SHOWN_SIDE * MAX_SHOWN_SIDE);
    if (!planes) return HUSK_ERR_MEMORY;
    HK_TRY(hk_fit_pixels(&pixels, &shown, planes));
    return encode_planes(file, planes, &shown, pool);
}

husk_status hk_html_sample(hk_text *page, const husk_dataset *data, int64_t index) {
    husk_shape shape = hk_picture_shape(data->info.shape);
    if (!HK_WRITES_PNG || shape.rank != 3 || hk_max(shape.dims[1], shape.dims[2]) > HK_MAX_FITTED_SIDE)
        return HUSK_OK;
    hk_pool pool = {0};
    hk_text file = {0};
    husk_status status = sample_png(&file, data, index, shape, &pool);
    if (status == HUSK_OK) {
        hk_text_printf(page, "<img alt=\"sample %lld\" src=\"data:image/png;base64,", (long long)index);
        put_base64(page, (const uint8_t *)file.chars, file.length);
        hk_text_printf(page, "\">");
    }
    hk_text_free(&file);
    hk_pool_free(&pool);
    return status;
}
