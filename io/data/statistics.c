#include "io/data/statistics.h"

#include <math.h>
#include <stdlib.h>

#define CHUNK_BYTES ((size_t)1 << 20)
/* A deviation this small beside the mean is the rounding of a constant. */
#define LEAST_RELATIVE_STD 1e-7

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

static husk_status learn_scaling(const husk_dataset *data, bool of_targets, hk_pool *pool,
                                 hk_scaling *scaling) {
    size_t row_bytes = of_targets ? data->target_bytes : data->sample_bytes,
           width = row_bytes / sizeof(float);
    float *chunk = hk_pool_alloc(pool, (size_t)chunk_rows(data, row_bytes), row_bytes);
    double *sums = hk_pool_alloc(pool, 2 * width, sizeof *sums);
    float *mean = hk_pool_alloc(pool, 2 * width, sizeof *mean);
    if (!chunk || !sums || !mean) return HUSK_ERR_MEMORY;
    HK_TRY(add_up(data, of_targets, chunk, sums, sums + width));
    float *std = mean + width;
    for (size_t i = 0; i < width; i++) {
        mean[i] = (float)sums[i];
        std[i] = (float)sqrt(sums[width + i] / (double)data->info.count);
        if (!isnormal(std[i]) || std[i] < LEAST_RELATIVE_STD * fabs(sums[i]))
            std[i] = fmaxf(fabsf(mean[i]), 1);
    }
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
