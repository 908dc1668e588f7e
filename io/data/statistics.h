/* What a schema learns from the values of a dataset. */
#ifndef HK_STATISTICS_H
#define HK_STATISTICS_H

#include "io/data/dataset.h"
#include "io/preprocess.h"

/* The mean and deviation of each value of a float sample, or of a float target. */
husk_status hk_learn_feature_scaling(const husk_dataset *data, hk_scaling *scaling);
husk_status hk_learn_target_scaling(const husk_dataset *data, hk_scaling *scaling);

/* Sets the mean and deviation of each channel, from pictures spread over the data, on the scale that
 * `preprocess` has. */
husk_status hk_learn_channel_scaling(const husk_dataset *data, husk_preprocess *preprocess);

/* For a dataset of bytes. */
husk_status hk_largest_byte(const husk_dataset *data, uint8_t *largest);

/* What the samples hold. Floats are judged by the first of them. */
husk_status hk_dataset_raw_values(const husk_dataset *data, hk_raw_values *values);

#endif
