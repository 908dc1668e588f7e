#ifndef HK_TRAIN_PREPARE_H
#define HK_TRAIN_PREPARE_H

#include "husk/kernels.h"
#include "husk/train.h"

/* husk_prepare(), with `fit` for the options of the training. `views`, unless it is NULL, are those of
 * husk_average_views(), on which the trained model is then tested too. */
husk_status hk_prepare(husk_graph *model, const char *path, husk_prepare_opts opts, husk_fit_opts fit,
                       const char *views);

/* From now on, the device chooses kernels for this batch wherever that serves. */
void hk_prepare_for_batch(husk_device *device, int batch);

#endif
