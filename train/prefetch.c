#include "train/prefetch.h"

#include <stdio.h>
#include <stdlib.h>

husk_status hk_prefetch_init(hk_prefetch *prefetch, const husk_dataset *dataset, int64_t most_rows) {
    prefetch->dataset = dataset;
    prefetch->indices = hk_alloc(most_rows, sizeof *prefetch->indices);
    prefetch->samples = hk_alloc(most_rows, dataset->sample_bytes);
    prefetch->targets = hk_alloc(most_rows, dataset->target_bytes);
    return prefetch->indices && prefetch->samples && prefetch->targets ? HUSK_OK : hk_failure();
}

void hk_prefetch_free(hk_prefetch *prefetch) {
    hk_prefetch_abandon(prefetch);
    free(prefetch->indices);
    free(prefetch->samples);
    free(prefetch->targets);
}

static void *read_rows(void *argument) {
    hk_prefetch *prefetch = argument;
    prefetch->status =
        husk_dataset_gather(prefetch->dataset, prefetch->indices, prefetch->count, prefetch->samples,
                            prefetch->dataset->target_bytes ? prefetch->targets : NULL);
    /* The cause belongs to this thread. */
    if (prefetch->status != HUSK_OK)
        snprintf(prefetch->message, sizeof prefetch->message, "%s", husk_last_error());
    return NULL;
}

void hk_prefetch_start(hk_prefetch *prefetch, int64_t count) {
    prefetch->count = count;
    prefetch->status = HUSK_OK;
    if (count == 0) return;
    prefetch->running = pthread_create(&prefetch->thread, NULL, read_rows, prefetch) == 0;
    if (!prefetch->running) read_rows(prefetch);
}

void hk_prefetch_abandon(hk_prefetch *prefetch) {
    if (prefetch->running) pthread_join(prefetch->thread, NULL);
    prefetch->running = false;
}

husk_status hk_prefetch_finish(hk_prefetch *prefetch) {
    hk_prefetch_abandon(prefetch);
    return prefetch->status == HUSK_OK ? HUSK_OK : hk_fail(prefetch->status, "%s", prefetch->message);
}
