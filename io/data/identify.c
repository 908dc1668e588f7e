/* Giving samples their ids, from what is stored: before any fitting, and whatever their names and labels. */
#include "io/data/source.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES ((size_t)256 << 10)
#define FILES_BETWEEN_LOOKS 256 /* at the stop request */

/* A file that cannot be read is reported when it is decoded. Until then its name stands for it. */
static husk_status hash_files(husk_dataset *dataset) {
    for (int64_t i = 0; i < dataset->info.count; i++) {
        if (i % FILES_BETWEEN_LOOKS == 0 && husk_stop_requested())
            return hk_fail(HUSK_STOPPED, "stopped while reading pictures");
        const char *path = dataset->sample_names[i];
        hk_bytes file = {0};
        husk_status status = hk_file_map(path, &file);
        if (status == HUSK_ERR_MEMORY) return status;
        dataset->ids[i] = status == HUSK_OK ? hk_content_hash(file.data, file.size, 0)
                                            : hk_content_hash(path, strlen(path), 0);
        hk_bytes_free(&file);
    }
    return HUSK_OK;
}

static husk_status hash_samples(husk_dataset *dataset) {
    size_t bytes = dataset->sample_bytes;
    int64_t most = hk_min(hk_max((int64_t)(CHUNK_BYTES / bytes), 1), dataset->info.count);
    void *chunk = hk_alloc((size_t)most, bytes);
    husk_status status = chunk ? HUSK_OK : HUSK_ERR_MEMORY;
    for (int64_t first = 0; first < dataset->info.count && status == HUSK_OK; first += most) {
        int64_t rows = hk_min(most, dataset->info.count - first);
        status = hk_dataset_fetch(dataset, first, rows, chunk, NULL);
        for (int64_t i = 0; i < rows; i++)
            dataset->ids[first + i] = hk_content_hash(hk_row(chunk, i, bytes), bytes, 0);
    }
    free(chunk);
    return status;
}

husk_status hk_dataset_identify(husk_dataset *dataset) {
    if (dataset->ids || (dataset->source && dataset->source->uncached)) return HUSK_OK;
    dataset->ids = hk_pool_alloc(&dataset->pool, (size_t)dataset->info.count, sizeof *dataset->ids);
    if (!dataset->ids) return HUSK_ERR_MEMORY;
    HK_TRY(dataset->sample_names ? hash_files(dataset) : hash_samples(dataset));
    return hk_number_copies(dataset->ids, dataset->info.count);
}
