/* A model's schema as graph ops. Training, evaluation, prediction and export all record these, so one raw
 * sample gives one answer. Each function passes a NULL tensor on. */
#ifndef HK_PREPROCESS_H
#define HK_PREPROCESS_H

#include "io/model_info.h"

/* Whether floats look like bytes that were never scaled: none is negative, and some are above 2. */
bool hk_floats_look_like_bytes(const float *values, size_t count);

/* What the values of a batch of raw samples were before they became f32. */
typedef enum hk_raw_values { HK_RAW_FLOATS, HK_RAW_FLOATS_LIKE_BYTES, HK_RAW_BYTES } hk_raw_values;

/* Turns a batch of raw samples into what `input` takes, by the schema of the input's graph. The batch may lie
 * in another graph. Its shape becomes the input's where the two are spellings of one another. */
husk_tensor *hk_record_preprocessing(husk_tensor *raw, hk_raw_values values, const husk_tensor *input);

/* A batch in the shape of another, if a reshape cannot mix up its rows. Otherwise it stays as it is. */
husk_tensor *hk_batch_shaped_like(husk_tensor *batch, husk_shape shape);

/* Applies a scaling to each row of a batch, and undoes it. */
husk_tensor *hk_record_standardizing(husk_tensor *batch, const hk_scaling *scaling);
husk_tensor *hk_record_own_units(husk_tensor *batch, const hk_scaling *scaling);

/* The scaling that lies between the model's output and its targets; none if the graph undoes it itself. */
const hk_scaling *hk_target_scaling(const husk_graph *model);

/* Whether the schema changes the values that go into the model or come out of it. */
bool hk_model_needs_scaling(const husk_graph *model);

#endif
