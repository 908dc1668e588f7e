/* Built-in networks. The classifiers are mlp, lenet, convnet, resnet20, resnet9, speedrun, resnet18,
 * mobilenet, oddnet, vit, lstm and, for sound, keywords. unet segments, and detector and detector18 find
 * objects. resnet18, and the backbone of detector18, have the parameter names of torchvision and timm, and
 * vit those of timm's vit_tiny_patch16_224. Every network's last layer is called "fc". */
#ifndef HUSK_NETWORKS_H
#define HUSK_NETWORKS_H

#include "graph.h"

typedef struct husk_network_info {
    const char *name, *summary; /* static text */
    husk_shape input;           /* what it was designed for, with HUSK_ANY first */
    int64_t classes, batch;
} husk_network_info;

/* The name of network `index`, counted from 0, or NULL past the last. */
HUSK_API const char *husk_network_name(int index);

/* Describes a network. Fails, listing the names, if there is none of that name. */
HUSK_API husk_status husk_network_describe_sized(const char *name, husk_network_info *info, size_t size);
static inline husk_status husk_network_describe(const char *name, husk_network_info *info) {
    return husk_network_describe_sized(name, info, sizeof *info);
}

/* Applies a network, sized to the images x [n, c, h, w], and returns its logits [n, classes]; mlp takes any
 * [n, ...]. The first use in a graph names the input of the last layer "features"; a second use shares the
 * parameters. lstm also takes sequences [n, steps, features], and keywords waveforms [n, length]. unet gives
 * logits [n, classes, h, w], and the detectors what husk_detection_head() gives; these three name no
 * features. */
HUSK_API husk_tensor *husk_network(husk_tensor *x, const char *name, int64_t classes);

#endif
