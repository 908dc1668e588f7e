/* Predictions from raw samples, with all that a model has stored about its data: the columns of its table,
 * its scaling, its class names and the units of its targets. One thread at a time may use a predictor. */
#ifndef HUSK_PREDICTOR_H
#define HUSK_PREDICTOR_H

#include "data.h"

typedef struct husk_predictor husk_predictor;

typedef struct husk_predictor_opts {
    husk_device *device;      /* to load on; default: husk_device_open(NULL) */
    husk_precision precision; /* of a loaded model */
    int batch;                /* the most samples that the model gets at once; 128 */
} husk_predictor_opts;

/* Loads a model with one input from any file that husk_load() reads. Returns NULL on failure. */
HUSK_API husk_predictor *husk_predictor_load_sized(const char *path, const husk_predictor_opts *opts,
                                                   size_t size);
static inline husk_predictor *husk_predictor_load(const char *path, const husk_predictor_opts *opts) {
    return husk_predictor_load_sized(path, opts, sizeof *opts);
}

/* The same for a graph, whose schema must not change afterwards. The predictor keeps the graph alive, and
 * predicting counts as using it. */
HUSK_API husk_predictor *husk_predictor_new_sized(husk_graph *model, const husk_predictor_opts *opts,
                                                  size_t size);
static inline husk_predictor *husk_predictor_new(husk_graph *model, const husk_predictor_opts *opts) {
    return husk_predictor_new_sized(model, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_predictor_free(husk_predictor *predictor);

/* Valid until the predictor's next call. Made by the library only, so later releases may append fields. */
typedef struct husk_predictions {
    husk_task task;
    int64_t count; /* samples */
    int width;     /* values for each */
    const float
        *values; /* [count, width]: the probability of each class, or the targets in their own units */

    /* NULL unless the task is a classification. */
    const int32_t *labels;    /* by sample: the likeliest class */
    const char *const *names; /* by class: "0", "1", ... if the model stores none */
} husk_predictions;

/* Predicts one row of a table from the text of its cells, in which NULL is a missing one. With `names` the
 * columns may have any order, and others may be among them. Without, they are those of the training file
 * but for its labels. These calls return NULL on failure. */
HUSK_API const husk_predictions *husk_predict_row(husk_predictor *predictor, int count,
                                                  const char *const *names, const char *const *cells);
/* Predicts one sample from its `count` unscaled values, as husk_dataset_read() gives them. */
HUSK_API const husk_predictions *husk_predict_values(husk_predictor *predictor, const float *values,
                                                     int64_t count);
/* Predicts `count` samples of a dataset, from sample `first` on. */
HUSK_API const husk_predictions *husk_predict(husk_predictor *predictor, husk_dataset *data, int64_t first,
                                              int64_t count);

#endif
