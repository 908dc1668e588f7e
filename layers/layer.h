/* How a layer gets its name, and makes or finds its parameters. */
#ifndef HK_LAYERS_LAYER_H
#define HK_LAYERS_LAYER_H

#include "core/base/text.h"
#include "layers/common.h"

typedef struct hk_layer {
    husk_graph *graph;
    const char *outer; /* the label to put back */
    hk_text name;      /* of the layer, and for a moment of one of its members */
    size_t length;
} hk_layer;

/* Without a name, the layer is called after its kind. Leaving returns `y`. */
hk_layer hk_layer_enter(const husk_tensor *x, const char *name, const char *kind);
husk_tensor *hk_layer_leave(hk_layer *self, husk_tensor *y);

/* "layer.member", drawn from `given`, or from `usual` if that is the default. */
husk_tensor *hk_layer_parameter(hk_layer *self, const char *member, husk_shape shape, husk_init given,
                                husk_init usual);
husk_tensor *hk_layer_statistic(hk_layer *self, const char *member, husk_shape shape, husk_init init);

/* PyTorch's default for the weight and the bias of a product. */
husk_init hk_within_fan_in(husk_shape weight);

husk_status hk_check_positive(const char *option, int64_t value);
/* Dimensions [first, first + count) of `x`, which must be sizes. */
husk_status hk_known_dims(const husk_tensor *x, int first, int count, husk_shape *dims);

#endif
