/* The network of Keller Jordan's airbench, sized to any small pictures. train/speedrun_recipe.c has its
 * recipe. */
#include <math.h>

#include "husk/math.h"
#include "husk/shape.h"
#include "layers/blocks.h"
#include "layers/layer.h"

#define PATCH 2

/* Each eigenvector of the patches' covariance is there twice, with both signs, as GELU drops one of them. */
static husk_tensor *whitening(husk_tensor *x) {
    husk_shape in = {0};
    if (!hk_accepts(x, hk_check_spatial(x, 4, "speedrun")) || !hk_accepts(x, hk_known_dims(x, 1, 1, &in)))
        return NULL;
    hk_layer self = hk_layer_enter(x, "whiten", "conv");
    husk_shape shape = HUSK_SHAPE(2 * PATCH * PATCH * in.dims[0], in.dims[0], PATCH, PATCH);
    husk_init whitens = husk_init_of(HUSK_INIT_WHITENING, 0, 0), usual = hk_within_fan_in(shape);
    x = husk_conv(x, husk_stop_gradient(hk_layer_parameter(&self, "weight", shape, whitens, usual)), NULL);
    x = husk_add_bias(x, hk_layer_parameter(&self, "bias", HUSK_SHAPE(shape.dims[0]), usual, usual));
    return hk_layer_leave(&self, x);
}

static husk_tensor *conv(husk_tensor *x, const char *block, const char *member, int64_t filters) {
    hk_layer_name name = hk_member(block, member);
    return husk_conv2d(x, &(husk_conv2d_opts){.name = name.chars,
                                              .filters = filters,
                                              .kernel = {3, 3},
                                              .padding = {1, 1},
                                              .no_bias = true,
                                              .weight_init = {HUSK_INIT_DIRAC, 0, 0}});
}

static husk_tensor *norm_and_gelu(husk_tensor *x, const char *block, const char *member) {
    hk_layer_name name = hk_member(block, member);
    return husk_gelu(husk_batch_norm(
        x, &(husk_norm_opts){.name = name.chars, .epsilon = 1e-12f, .momentum = 0.4f, .no_weight = true}));
}

/* A side that is down to one pixel stays so. */
static husk_tensor *halved(husk_tensor *x) {
    if (!x) return NULL;
    return husk_max_pool2d(
        x, &(husk_pool2d_opts){.kernel = {x->shape.dims[2] == 1 ? 1 : 2, x->shape.dims[3] == 1 ? 1 : 2}});
}

static husk_tensor *block(husk_tensor *x, const char *name, int64_t filters) {
    x = norm_and_gelu(halved(conv(x, name, "conv1", filters)), name, "norm1");
    return norm_and_gelu(conv(x, name, "conv2", filters), name, "norm2");
}

husk_tensor *hk_speedrun(husk_tensor *x, int64_t classes) {
    const int64_t width = 256;
    x = block(block(block(husk_gelu(whitening(x)), "block1", 64), "block2", width), "block3", width);
    x = hk_name_features(hk_largest_of_each_channel(x));
    float bound = sqrtf(3); /* for a variance of 1 */
    x = husk_dense(x, &(husk_dense_opts){.name = "fc",
                                         .units = classes,
                                         .no_bias = true,
                                         .weight_init = {HUSK_INIT_UNIFORM, -bound, bound}});
    return husk_mul(x, husk_scalar(x, 1.0 / (double)width));
}
