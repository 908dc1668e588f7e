/* The building blocks of the built-in networks. */
#ifndef HK_LAYERS_BLOCKS_H
#define HK_LAYERS_BLOCKS_H

#include "husk/layers.h"

/* The text lives to the end of the full expression, or of the variable that holds it. */
typedef struct hk_layer_name {
    char chars[96];
} hk_layer_name;

/* "prefix.suffix" */
hk_layer_name hk_member(const char *prefix, const char *suffix);

/* A convolution without bias, padded by half its kernel, and batch norm. No filters means depthwise. */
husk_tensor *hk_conv_norm(husk_tensor *x, const char *conv_name, const char *norm_name, int64_t filters,
                          int kernel, int stride);
/* The same, called "<layer>.conv" and "<layer>.bn", and ReLU. */
husk_tensor *hk_conv_unit(husk_tensor *x, const char *layer, int64_t filters, int kernel, int stride);
/* Stage `number` of a ResNet, with torchvision's names: basic blocks, of which the first has the stride. */
husk_tensor *hk_residual_stage(husk_tensor *x, int number, int blocks, int64_t filters, int stride);
/* What ResNet-18 has before its stages. */
husk_tensor *hk_resnet18_stem(husk_tensor *x);

/* Images [n, c, h, w] to [n, c]. */
husk_tensor *hk_largest_of_each_channel(husk_tensor *x);
/* Calls the input of a network's last layer "features", unless an earlier use of it has taken that name. */
husk_tensor *hk_name_features(husk_tensor *x);

/* The logits of speedrun. */
husk_tensor *hk_speedrun(husk_tensor *x, int64_t classes);
/* The features of the vision transformer. */
husk_tensor *hk_vit(husk_tensor *x);

/* The networks that give a result for each place in a picture, with their heads. */
husk_tensor *hk_unet(husk_tensor *x, int64_t classes);
husk_tensor *hk_detector(husk_tensor *x, int64_t classes);
husk_tensor *hk_detector18(husk_tensor *x, int64_t classes);

#endif
