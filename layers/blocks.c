#include "layers/blocks.h"

#include <stdio.h>

#include "core/graph/graph.h"
#include "husk/math.h"
#include "husk/shape.h"

hk_layer_name hk_member(const char *prefix, const char *suffix) {
    hk_layer_name result;
    (void)snprintf(result.chars, sizeof result.chars, "%.40s.%.40s", prefix, suffix);
    return result;
}

husk_tensor *hk_conv_norm(husk_tensor *x, const char *conv_name, const char *norm_name, int64_t filters,
                          int kernel, int stride) {
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = conv_name,
                                           .filters = filters,
                                           .depthwise = filters == 0,
                                           .kernel = {kernel, kernel},
                                           .stride = {stride, stride},
                                           .padding = {kernel / 2, kernel / 2},
                                           .no_bias = true});
    return husk_batch_norm(x, &(husk_norm_opts){.name = norm_name});
}

husk_tensor *hk_conv_unit(husk_tensor *x, const char *layer, int64_t filters, int kernel, int stride) {
    hk_layer_name conv_name = hk_member(layer, "conv"), norm_name = hk_member(layer, "bn");
    return husk_relu(hk_conv_norm(x, conv_name.chars, norm_name.chars, filters, kernel, stride));
}

static husk_tensor *basic_block(husk_tensor *x, const char *layer, int64_t filters, int stride) {
    husk_tensor *y =
        hk_conv_norm(x, hk_member(layer, "conv1").chars, hk_member(layer, "bn1").chars, filters, 3, stride);
    y = hk_conv_norm(husk_relu(y), hk_member(layer, "conv2").chars, hk_member(layer, "bn2").chars, filters, 3,
                     1);
    if (stride > 1)
        x = hk_conv_norm(x, hk_member(layer, "downsample.0").chars, hk_member(layer, "downsample.1").chars,
                         filters, 1, stride);
    return husk_relu(husk_add(y, x));
}

husk_tensor *hk_residual_stage(husk_tensor *x, int number, int blocks, int64_t filters, int stride) {
    for (int block = 0; block < blocks; block++) {
        hk_layer_name layer;
        (void)snprintf(layer.chars, sizeof layer.chars, "layer%d.%d", number, block);
        x = basic_block(x, layer.chars, filters, block == 0 ? stride : 1);
    }
    return x;
}

husk_tensor *hk_resnet18_stem(husk_tensor *x) {
    x = husk_relu(hk_conv_norm(x, "conv1", "bn1", 64, 7, 2));
    return husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
}

husk_tensor *hk_largest_of_each_channel(husk_tensor *x) {
    if (!x) return NULL;
    if (x->shape.dims[2] < 0 || x->shape.dims[3] < 0) return husk_flatten(husk_global_max_pool(x));
    husk_pool2d_opts whole_image = {.kernel = {x->shape.dims[2], x->shape.dims[3]}};
    return husk_flatten(husk_max_pool2d(x, &whole_image));
}

husk_tensor *hk_name_features(husk_tensor *x) {
    return !x || hk_lookup(x->graph, "features") ? x : husk_name(x, "features");
}
