/* Reads the next rows of a dataset on another thread, while the device works on the last ones. */
#ifndef HK_TRAIN_PREFETCH_H
#define HK_TRAIN_PREFETCH_H

#include <pthread.h>

#include "io/data/dataset.h"

/* Between start and finish the arrays belong to the thread. A zeroed struct can be freed. */
typedef struct hk_prefetch {
    const husk_dataset *dataset;
    int64_t *indices;
    int64_t count;
    void *samples, *targets;

    pthread_t thread;
    bool running;
    husk_status status;
    char message[HK_MESSAGE_BYTES];
} hk_prefetch;

husk_status hk_prefetch_init(hk_prefetch *prefetch, const husk_dataset *dataset, int64_t most_rows);
/* Waits for a read that is under way. */
void hk_prefetch_free(hk_prefetch *prefetch);

/* Starts to read the first `count` of `indices`. Where no thread can be made, it reads them at once. */
void hk_prefetch_start(hk_prefetch *prefetch, int64_t count);
/* Waits for that read and drops its result, or returns it. */
void hk_prefetch_abandon(hk_prefetch *prefetch);
husk_status hk_prefetch_finish(hk_prefetch *prefetch);

#endif
