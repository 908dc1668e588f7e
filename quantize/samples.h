/* Batches of a dataset's samples, spread over all of it, as a model's input takes them. */
#ifndef HK_QUANTIZE_SAMPLES_H
#define HK_QUANTIZE_SAMPLES_H

#include "core/graph/graph.h"
#include "husk/data.h"

typedef struct hk_samples {
    husk_dataset *data;
    husk_graph *graph; /* from raw samples to the input's */
    husk_tensor *raw, *prepared;
    int64_t batch, batches;
    int64_t stride; /* from one sample to the next, around the dataset */
    int64_t *indices;
    void *stored, *values;
} hk_samples;

/* About `count` samples, in batches of one size. Close it after a failure too. */
husk_status hk_samples_open(hk_samples *self, const husk_graph *model, husk_dataset *data, int64_t count);
void hk_samples_close(hk_samples *self);

/* Writes a batch to the model's input, or to the twin of that in another graph. */
husk_status hk_samples_write(hk_samples *self, int64_t batch, husk_tensor *input);

#endif
