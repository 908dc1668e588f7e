/* What of a model goes into int8: the weights of its layers, and the activations that pass between them. */
#ifndef HK_QUANTIZE_INT8_PLAN_H
#define HK_QUANTIZE_INT8_PLAN_H

#include "quantize/rebuild.h"

/* A weight, with the convolutions or products that use it. */
typedef struct hk_int8_layer {
    const husk_tensor *weight;
    bool in_int8;
    double output_error; /* with only this layer in int8; NaN unless that was measured */
} hk_int8_layer;

/* A code c from 0 to 255 stands for (c - zero) * scale. */
typedef struct hk_int8_coding {
    float scale;
    int zero;
} hk_int8_coding;

/* A tensor that all of its users read as codes, if some layer that wants this is in int8. */
typedef struct hk_int8_activation {
    const husk_tensor *source;
    hk_int8_coding coding;
    bool in_int8;
    /* If only depthwise layers want it, each channel has a scale of its own in place of the coding's. Or 0.
     */
    int64_t channels;
    float *channel_scales;
} hk_int8_activation;

typedef struct hk_int8_plan {
    const husk_graph *model;
    const hk_weight_use *nodes;
    hk_int8_layer *layers;
    hk_int8_activation *activations;
    struct hk_int8_want *wants;
    int layer_count, activation_count, want_count;
    /* By node, or NULL: the layer of a weight, and the activation of a source or of a reshaped or pooled one.
     */
    hk_int8_layer **layer_of;
    hk_int8_activation **activation_of;
    bool is_simulated; /* the model has all its choices and codings already */
} hk_int8_plan;

/* In `pool`. Unless the model is simulated, every layer starts in int8, and no coding is set. */
husk_status hk_int8_plan_for(const husk_graph *model, hk_pool *pool, hk_int8_plan *plan);

/* After a change of the layers' `in_int8`: makes the activations' follow. */
void hk_int8_follow_layers(hk_int8_plan *plan);

#endif
