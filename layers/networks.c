/* The list of built-in networks, and the classifiers among them. Each of those gives the features that the
 * last layer, "fc", takes. */
#include "husk/networks.h"

#include <string.h>

#include "core/base/text.h"
#include "husk/math.h"
#include "husk/recurrent.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "husk/sound.h"
#include "layers/blocks.h"
#include "layers/common.h"

/* --- Building blocks ----------------------------------------------------------------------------------- */

static husk_tensor *conv(husk_tensor *x, const char *layer, int64_t filters, int kernel, int padding) {
    return husk_conv2d(
        x, &(husk_conv2d_opts){
               .name = layer, .filters = filters, .kernel = {kernel, kernel}, .padding = {padding, padding}});
}

static husk_tensor *dense(husk_tensor *x, const char *layer, int64_t units) {
    return husk_dense(x, &(husk_dense_opts){.name = layer, .units = units});
}

static husk_tensor *pool(husk_tensor *x) {
    return husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}});
}

/* Stages of basic blocks. Each but the first halves the image and doubles the filters. */
static husk_tensor *residual_stages(husk_tensor *x, int stages, int blocks, int64_t filters) {
    for (int stage = 0; stage < stages; stage++)
        x = hk_residual_stage(x, stage + 1, blocks, filters << stage, stage > 0 ? 2 : 1);
    return husk_flatten(husk_global_avg_pool(x));
}

/* --- The networks -------------------------------------------------------------------------------------- */

static husk_tensor *mlp(husk_tensor *x) {
    x = husk_relu(dense(husk_flatten(x), "fc1", 256));
    return husk_relu(dense(x, "fc2", 128));
}

static husk_tensor *lenet(husk_tensor *x) {
    x = pool(husk_relu(conv(x, "conv1", 20, 5, 0)));
    x = pool(husk_relu(conv(x, "conv2", 50, 5, 0)));
    return husk_relu(dense(husk_flatten(x), "fc1", 500));
}

static husk_tensor *convnet(husk_tensor *x) {
    x = pool(husk_relu(conv(x, "conv1", 32, 5, 2)));
    x = pool(husk_relu(conv(x, "conv2", 64, 5, 2)));
    return husk_dropout(husk_relu(dense(husk_flatten(x), "fc1", 1024)), 0.4);
}

static husk_tensor *resnet20(husk_tensor *x) {
    return residual_stages(husk_relu(hk_conv_norm(x, "conv1", "bn1", 16, 3, 1)), 3, 3, 16);
}

static husk_tensor *resnet9(husk_tensor *x) {
    x = pool(hk_conv_unit(hk_conv_unit(x, "prep", 64, 3, 1), "layer1", 128, 3, 1));
    x = husk_add(x, hk_conv_unit(hk_conv_unit(x, "res1.0", 128, 3, 1), "res1.1", 128, 3, 1));
    x = pool(hk_conv_unit(x, "layer2", 256, 3, 1));
    x = pool(hk_conv_unit(x, "layer3", 512, 3, 1));
    x = husk_add(x, hk_conv_unit(hk_conv_unit(x, "res3.0", 512, 3, 1), "res3.1", 512, 3, 1));
    return hk_largest_of_each_channel(x);
}

static husk_tensor *resnet18(husk_tensor *x) {
    return residual_stages(hk_resnet18_stem(x), 4, 2, 64);
}

static husk_tensor *mobilenet(husk_tensor *x) {
    static const struct {
        const char *name;
        int filters, stride;
    } blocks[] = {{"block1", 64, 1},  {"block2", 128, 2}, {"block3", 128, 1},
                  {"block4", 256, 2}, {"block5", 256, 1}, {"block6", 512, 2}};
    x = hk_conv_unit(x, "stem", 32, 3, 1);
    for (int i = 0; i < HK_COUNT(blocks); i++) {
        x = hk_conv_unit(x, hk_member(blocks[i].name, "depthwise").chars, 0, 3, blocks[i].stride);
        x = hk_conv_unit(x, hk_member(blocks[i].name, "pointwise").chars, blocks[i].filters, 1, 1);
    }
    return husk_flatten(husk_global_avg_pool(x));
}

static husk_tensor *oddnet(husk_tensor *x) {
    x = pool(husk_relu(conv(x, "conv1", 19, 5, 2)));
    x = hk_conv_unit(x, "layer2", 37, 3, 1);
    x = hk_conv_unit(x, "layer3", 53, 3, 2);
    x = pool(hk_conv_unit(x, "layer4", 75, 3, 1));
    return husk_relu(dense(husk_flatten(x), "fc1", 131));
}

/* Each sound is heard as if its peak were at full scale, so that its volume does not matter. */
static husk_tensor *keywords(husk_tensor *x) {
    static const struct {
        const char *name;
        int filters;
    } blocks[] = {{"block1", 32}, {"block2", 64}, {"block3", 96}};
    const double silence = 1e-4;
    husk_tensor *peak = husk_reduce(husk_abs(x), HUSK_MAX, HUSK_AXES(-1), true);
    x = husk_log_mel(husk_div(x, husk_maximum(peak, husk_scalar(x, silence))),
                     &(husk_log_mel_opts){.floor = 1e-4f});
    x = hk_conv_unit(husk_unsqueeze(x, HUSK_AXES(1)), "stem", 16, 3, 1);
    for (int i = 0; i < HK_COUNT(blocks); i++) {
        x = husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}, .ceil_mode = true});
        x = hk_conv_unit(x, hk_member(blocks[i].name, "0").chars, blocks[i].filters, 3, 1);
        x = hk_conv_unit(x, hk_member(blocks[i].name, "1").chars, blocks[i].filters, 3, 1);
    }
    return husk_dropout(husk_flatten(husk_max(x, HUSK_AXES(3))), 0.2);
}

/* A row of a table is a sequence of single numbers, and an image a sequence of its rows. */
static husk_tensor *lstm(husk_tensor *x) {
    if (x->shape.rank == 2) x = husk_unsqueeze(x, HUSK_AXES(2));
    if (x && x->shape.rank == 4) x = husk_flatten_axes(husk_transpose(x, 1, 2), 2, 3);
    return husk_lstm(x, &(husk_recurrent_opts){.name = "lstm", .units = 128, .layers = 2, .summarize = true});
}

#define IMAGES(channels, height, width)                                                                      \
    {                                                                                                        \
        4, {                                                                                                 \
            HUSK_ANY, channels, height, width                                                                \
        }                                                                                                    \
    }

static const struct network {
    husk_network_info info;
    husk_tensor *(*features)(husk_tensor *x);
    husk_tensor *(*whole)(husk_tensor *x, int64_t classes); /* instead, for one with another kind of head */
} networks[] = {
    {{"mlp", "two hidden dense layers", IMAGES(1, 28, 28), 10, 128}, .features = mlp},
    {{"lenet", "two 5x5 convolutions and a hidden dense layer", IMAGES(1, 28, 28), 10, 64},
     .features = lenet},
    {{"convnet", "a wider lenet with dropout", IMAGES(1, 28, 28), 10, 128}, .features = convnet},
    {{"resnet20", "the narrow residual network for small images", IMAGES(3, 32, 32), 10, 128},
     .features = resnet20},
    {{"resnet9", "a wide, shallow residual network", IMAGES(3, 32, 32), 10, 512}, .features = resnet9},
    {{"speedrun", "airbench's network, which its own recipe trains in seconds", IMAGES(3, 32, 32), 10, 2000},
     .whole = hk_speedrun},
    {{"resnet18", "the residual network for photographs", IMAGES(3, 224, 224), 1000, 32},
     .features = resnet18},
    {{"mobilenet", "six depthwise-separable blocks", IMAGES(3, 32, 32), 10, 128}, .features = mobilenet},
    {{"oddnet", "odd widths on images that are not square", IMAGES(3, 37, 53), 11, 100}, .features = oddnet},
    {{"vit", "the tiny vision transformer", IMAGES(3, 224, 224), 1000, 64}, .features = hk_vit},
    {{"lstm", "two LSTM layers, for sequences", {3, {HUSK_ANY, 100, 40}}, 10, 64}, .features = lstm},
    {{"keywords", "a log-mel front end and seven convolutions, for sound", {2, {HUSK_ANY, 16000}}, 10, 32},
     .features = keywords},
    {{"unet", "a U-Net of five levels, for segmentation", IMAGES(3, 256, 256), 2, 8}, .whole = hk_unet},
    {{"detector", "a small one-stage detector without anchors", IMAGES(3, 320, 320), 3, 8},
     .whole = hk_detector},
    {{"detector18", "the detector on a resnet18, for pretrained weights", IMAGES(3, 320, 320), 3, 8},
     .whole = hk_detector18},
};

static const struct network *find(const char *wanted) {
    for (int i = 0; wanted && i < HK_COUNT(networks); i++)
        if (strcmp(networks[i].info.name, wanted) == 0) return &networks[i];
    hk_text names = {0};
    for (int i = 0; i < HK_COUNT(networks); i++)
        hk_text_printf(&names, "%s%s", i ? ", " : "", networks[i].info.name);
    hk_set_error(HUSK_ERR_ARGUMENT, "there is no built-in network \"%s\"; there are %s", wanted ? wanted : "",
                 hk_text_chars(&names));
    hk_text_free(&names);
    return NULL;
}

const char *husk_network_name(int index) {
    return index >= 0 && index < HK_COUNT(networks) ? networks[index].info.name : NULL;
}

husk_status husk_network_describe_sized(const char *name, husk_network_info *info, size_t size) {
    if (!info) return hk_fail(HUSK_ERR_ARGUMENT, "the place for the description is NULL");
    const struct network *network = find(name);
    if (!network) return hk_failure();
    hk_write_result(info, size, &network->info, sizeof network->info);
    return HUSK_OK;
}

husk_tensor *husk_network(husk_tensor *x, const char *name, int64_t classes) {
    if (!x) return NULL;
    const struct network *network = find(name);
    if (!network) return hk_graph_failed(x->graph);
    if (network->whole) return network->whole(x, classes);
    return dense(hk_name_features(network->features(x)), "fc", classes);
}
