/* A model that is run on one picture at a time: what segmenters and detectors share. */
#ifndef HK_TRAIN_PICTURE_MODEL_H
#define HK_TRAIN_PICTURE_MODEL_H

#include "io/image/fit.h"
#include "io/model_info.h"

/* A zeroed struct can be freed. */
typedef struct hk_picture_model {
    husk_preprocess preprocess; /* without a size if the model takes any */
    husk_graph *graph;          /* a private one, which shares the model's variables */
    husk_tensor *raw, *output;
    hk_fitter fitter; /* if there is a size */
    float *values;
    int value_capacity;
    hk_pool pool;
} hk_picture_model;

/* Fails if the model says that it is for another task. */
husk_status hk_picture_model_init(hk_picture_model *self, husk_graph *model, husk_task task);
void hk_picture_model_free(hk_picture_model *self);

/* The model's class names, or numbers, valid until `self` is freed. NULL on failure. */
const char *const *hk_picture_model_names(hk_picture_model *self, const husk_graph *model, int count);

/* Makes planes of bytes the next input. */
husk_status hk_picture_model_write(hk_picture_model *self, const uint8_t *planes, int height, int width);
/* The same for a picture, which is fitted to the model's size. */
husk_status hk_picture_model_fit(hk_picture_model *self, const hk_pixels *pixels);

/* husk_load() on `device`, or for NULL on the best one. */
husk_graph *hk_load_on(husk_device *device, const char *path, husk_precision precision);

#endif
