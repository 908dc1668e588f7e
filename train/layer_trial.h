/* The checks of husk_test_layer() on one shape. */
#ifndef HK_TRAIN_LAYER_TRIAL_H
#define HK_TRAIN_LAYER_TRIAL_H

#include "husk/testing.h"

typedef struct hk_layer_subject {
    husk_layer_fn layer;
    husk_layer_test test; /* with its defaults filled in */
    husk_device *device, *reference;
} hk_layer_subject;

/* HUSK_ERR_FAULT if a check fails. */
husk_status hk_try_layer(const hk_layer_subject *subject, husk_shape shape);

#endif
