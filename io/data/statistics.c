#include "io/data/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES ((size_t)1 << 20)
/* A deviation this small beside the mean is the rounding of a constant. */
#define LEAST_RELATIVE_STD 1e-7
#define MOST_MEASURED_PICTURES 1024

static int64_t chunk_rows(const husk_dataset *data, size_t row_bytes) {
    return hk_min(hk_max((int64_t)(CHUNK_BYTES / row_bytes), 1), data->info.count);
}

/* Welford's method, which stays accurate for a large mean. `squares` are around the mean. */
static husk_status add_up(const husk_dataset *data, bool of_targets, float *chunk, double *mean,
                          double *squares) {
    size_t row_bytes = of_targets ? data->target_bytes : data->sample_bytes,
           width = row_bytes / sizeof(float);
    for (int64_t first = 0, rows; first < data->info.count; first += rows) {
        rows = hk_min(chunk_rows(data, row_bytes), data->info.count - first);
        HK_TRY(husk_dataset_read(data, first, rows, of_targets ? NULL : chunk, of_targets ? chunk : NULL));
        for (int64_t row = 0; row < rows; row++) {
            double share = 1 / (double)(first + row + 1);
            for (size_t i = 0; i < width; i++) {
                double value = chunk[row * width + i], step = value - mean[i];
                mean[i] += step * share;
                squares[i] += step * (value - mean[i]);
            }
        }
    }
    return HUSK_OK;
}

/* Rows of pixels share one mean and deviation: by itself, a pixel that is nearly always black would be
 * magnified beyond all measure. */
static void pool_pixels(const husk_dataset *data, double *mean, double *squares) {
    size_t width = data->sample_bytes / sizeof(float);
    double count = (double)data->info.count, all_mean = 0, all_squares = 0;
    if (hk_picture_shape(data->info.shape).rank != 3 || (data->table && !hk_table_is_plain(data->table)))
        return;
    for (size_t i = 0; i < width; i++) {
        if (data->table && data->table->named && !strpbrk(data->table->columns[i].name, "0123456789")) return;
        if (mean[i] < 0 || mean[i] > UINT8_MAX || sqrt(squares[i] / count) > UINT8_MAX) return;
        all_mean += mean[i] / (double)width;
    }
    for (size_t i = 0; i < width; i++)
        all_squares += (squares[i] + count * (mean[i] - all_mean) * (mean[i] - all_mean)) / (double)width;
    for (size_t i = 0; i < width; i++) {
        mean[i] = all_mean;
        squares[i] = all_squares;
    }
}

static void spare_bounded_features(const hk_table *table, float *mean, float *std) {
    for (const hk_column *column = table->columns; column < table->columns + table->column_count; column++) {
        for (int k = 0; k < hk_column_feature_count(column); k++, mean++, std++) {
            if (!hk_feature_is_bounded(column, k)) continue;
            *mean = 0;
            *std = 1;
        }
    }
}

static husk_status learn_scaling(const husk_dataset *data, bool of_targets, hk_pool *pool,
                                 hk_scaling *scaling) {
    size_t row_bytes = of_targets ? data->target_bytes : data->sample_bytes,
           width = row_bytes / sizeof(float);
    float *chunk = hk_pool_alloc(pool, (size_t)chunk_rows(data, row_bytes), row_bytes);
    double *sums = hk_pool_alloc(pool, 2 * width, sizeof *sums);
    float *mean = hk_pool_alloc(pool, 2 * width, sizeof *mean);
    if (!chunk || !sums || !mean) return HUSK_ERR_MEMORY;
    HK_TRY(add_up(data, of_targets, chunk, sums, sums + width));
    if (!of_targets) pool_pixels(data, sums, sums + width);
    float *std = mean + width;
    for (size_t i = 0; i < width; i++) {
        mean[i] = (float)sums[i];
        std[i] = (float)sqrt(sums[width + i] / (double)data->info.count);
        if (!isnormal(std[i]) || std[i] < LEAST_RELATIVE_STD * fabs(sums[i]))
            std[i] = fmaxf(fabsf(mean[i]), 1);
    }
    if (!of_targets && data->table) spare_bounded_features(data->table, mean, std);
    return hk_scaling_set(scaling, (int64_t)width, mean, std);
}

husk_status hk_learn_feature_scaling(const husk_dataset *data, hk_scaling *scaling) {
    hk_pool pool = {0};
    husk_status status = learn_scaling(data, false, &pool, scaling);
    hk_pool_free(&pool);
    return status;
}

husk_status hk_learn_target_scaling(const husk_dataset *data, hk_scaling *scaling) {
    hk_pool pool = {0};
    husk_status status = learn_scaling(data, true, &pool, scaling);
    hk_pool_free(&pool);
    return status;
}

/* Sums of each channel's values and squares, around the data's first value, which keeps them accurate. */
typedef struct channel_sums {
    double origin, values[HUSK_MAX_CHANNELS], squares[HUSK_MAX_CHANNELS];
} channel_sums;

static husk_status add_up_channels(const husk_dataset *data, husk_shape picture, int64_t count, void *sample,
                                   channel_sums *sums) {
    int64_t channels = picture.dims[0], pixels = picture.dims[1] * picture.dims[2];
    bool is_last = hk_is_channels_last(data->info.shape);
    for (int64_t i = 0; i < count; i++) {
        HK_TRY(husk_dataset_read(data, i * data->info.count / count, 1, sample, NULL));
        for (int64_t c = 0; c < channels; c++) {
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                int64_t at = is_last ? pixel * channels + c : c * pixels + pixel;
                double value =
                    data->info.dtype == HUSK_U8 ? (float)((uint8_t *)sample)[at] : ((float *)sample)[at];
                if (i == 0 && at == 0) sums->origin = value;
                sums->values[c] += value - sums->origin;
                sums->squares[c] += (value - sums->origin) * (value - sums->origin);
            }
        }
    }
    return HUSK_OK;
}

husk_status hk_learn_channel_scaling(const husk_dataset *data, husk_preprocess *preprocess) {
    husk_shape picture = hk_picture_shape(data->info.shape);
    if (picture.rank != 3)
        return hk_fail(HUSK_ERR_SHAPE,
                       "only grey and RGB pictures have their pixels standardized, and these samples are %s",
                       hk_shape_text(data->info.shape).chars);
    int64_t pictures = hk_min(data->info.count, MOST_MEASURED_PICTURES);
    channel_sums sums = {0};
    void *sample = hk_alloc(data->sample_bytes, 1);
    husk_status status = sample ? add_up_channels(data, picture, pictures, sample, &sums) : HUSK_ERR_MEMORY;
    free(sample);
    HK_TRY(status);
    double scale = data->info.dtype == HUSK_U8 ? hk_preprocess_filled(*preprocess).scale : 1;
    double count = (double)(pictures * picture.dims[1] * picture.dims[2]);
    for (int c = 0; c < picture.dims[0]; c++) {
        double mean = sums.values[c] / count, variance = sums.squares[c] / count - mean * mean;
        if (!isfinite(variance))
            return hk_fail(HUSK_ERR_ARGUMENT, "the pictures hold values that are not finite");
        float deviation = (float)(sqrt(fmax(variance, 0)) * scale);
        preprocess->mean[c] = (float)((sums.origin + mean) * scale);
        preprocess->std[c] = isnormal(deviation) ? deviation : 1;
    }
    return HUSK_OK;
}

husk_status hk_dataset_raw_values(const husk_dataset *data, hk_raw_values *values) {
    *values = data->info.dtype == HUSK_U8 ? HK_RAW_BYTES : HK_RAW_FLOATS;
    bool is_callback = !data->samples && !data->targets;
    if (*values == HK_RAW_BYTES || is_callback) return HUSK_OK;
    size_t rows = (size_t)chunk_rows(data, data->sample_bytes);
    float *chunk = hk_alloc(rows, data->sample_bytes);
    husk_status status = chunk ? husk_dataset_read(data, 0, (int64_t)rows, chunk, NULL) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK && hk_floats_look_like_bytes(chunk, rows * data->sample_bytes / sizeof *chunk))
        *values = HK_RAW_FLOATS_LIKE_BYTES;
    free(chunk);
    return status;
}

husk_status hk_largest_byte(const husk_dataset *data, uint8_t *largest) {
    int64_t most = chunk_rows(data, data->sample_bytes);
    uint8_t *chunk = hk_alloc((size_t)most, data->sample_bytes);
    husk_status status = chunk ? HUSK_OK : HUSK_ERR_MEMORY;
    *largest = 0;
    for (int64_t first = 0; first < data->info.count && status == HUSK_OK && *largest < UINT8_MAX;
         first += most) {
        int64_t rows = hk_min(most, data->info.count - first);
        status = husk_dataset_read(data, first, rows, chunk, NULL);
        for (size_t i = 0; i < (size_t)rows * data->sample_bytes; i++)
            *largest = (uint8_t)hk_max(*largest, chunk[i]);
    }
    free(chunk);
    return status;
}
