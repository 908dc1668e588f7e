/* Checkpoints store these hashes, so they never change. */
#include <stdlib.h>

#include "core/base/text.h"
#include "io/data/dataset.h"

#define SELECTED_SAMPLES 16

static husk_status hash_selection(const husk_dataset *data, uint64_t *hash) {
    void *sample = hk_alloc(data->sample_bytes, 1);
    if (!sample) return hk_failure();
    husk_status status = HUSK_OK;
    int64_t stride = hk_ceil_div(data->info.count, SELECTED_SAMPLES);
    for (int64_t i = 0; i < data->info.count && status == HUSK_OK; i += stride) {
        status = husk_dataset_read(data, i, 1, sample, NULL);
        *hash = hk_hash(*hash, sample, data->sample_bytes);
    }
    free(sample);
    return status;
}

husk_status hk_dataset_fingerprint(const husk_dataset *data, bool thorough, uint64_t *hash) {
    const uint64_t sizes[] = {data->info.count, data->sample_bytes, data->target_bytes,
                              data->info.class_count};
    *hash = hk_hash(HK_HASH_START, sizes, sizeof sizes);
    if (data->targets) *hash = hk_hash(*hash, data->targets, data->info.count * data->target_bytes);
    /* A callback may give other values each time that it is asked. */
    if (!data->samples && !data->targets) return HUSK_OK;
    if (!thorough || !data->samples) return hash_selection(data, hash);
    *hash = hk_hash(*hash, data->samples, data->info.count * data->sample_bytes);
    return HUSK_OK;
}
