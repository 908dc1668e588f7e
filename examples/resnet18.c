/* Classifies a picture with the published timm/resnet18.a1_in1k weights, and fine-tunes them on a folder with
 * a subfolder for each class, into resnet18-tuned.husk.
 * Usage: resnet18 model.safetensors PICTURE [FOLDER [EPOCHS [SIDE]]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

enum { IMAGENET_CLASSES = 1000 };

/* Layers are named as in PyTorch, which is all that loading by name needs. */
static husk_tensor *conv_norm(husk_tensor *x, const char *prefix, const char *conv, const char *norm,
                              int filters, int kernel, int stride) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", prefix, conv);
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = name,
                                           .filters = filters,
                                           .kernel = {kernel, kernel},
                                           .stride = {stride, stride},
                                           .padding = {kernel / 2, kernel / 2},
                                           .no_bias = true});
    snprintf(name, sizeof name, "%s%s", prefix, norm);
    return husk_batch_norm(x, &(husk_norm_opts){.name = name});
}

static husk_graph *resnet18(husk_device *device, int side, int classes) {
    husk_graph *net = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, side, side));
    x = husk_relu(conv_norm(x, "", "conv1", "bn1", 64, 7, 2));
    x = husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
    for (int block = 0; block < 8; block++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "layer%d.%d.", block / 2 + 1, block % 2);
        int filters = 64 << block / 2, stride = block > 0 && block % 2 == 0 ? 2 : 1;
        husk_tensor *y = husk_relu(conv_norm(x, prefix, "conv1", "bn1", filters, 3, stride));
        y = conv_norm(y, prefix, "conv2", "bn2", filters, 3, 1);
        if (stride > 1) x = conv_norm(x, prefix, "downsample.0", "downsample.1", filters, 1, stride);
        x = husk_relu(husk_add(x, y));
    }
    x = husk_flatten(husk_global_avg_pool(x));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = classes}), "logits");
    return net;
}

/* What the weights were published with. */
static husk_preprocess imagenet(int side) {
    return (husk_preprocess){.channels = 3,
                             .height = side,
                             .width = side,
                             .fit = HUSK_IMAGE_CROP,
                             .filter = HUSK_IMAGE_BICUBIC,
                             .crop_fraction = 0.95f,
                             .mean = {0.485f, 0.456f, 0.406f},
                             .std = {0.229f, 0.224f, 0.225f}};
}

static bool classify(husk_device *device, const char *weights, const char *path, int side) {
    husk_graph *net = resnet18(device, side, IMAGENET_CLASSES);
    husk_tensor *classes = NULL, *top = husk_top_k(husk_find(net, "logits"), 5, 1, &classes);
    husk_preprocess preprocess = imagenet(side);
    size_t bytes = sizeof(float) * 3 * side * side;
    float *pixels = malloc(bytes), logits[5];
    int64_t labels[5];

    husk_image *picture = husk_load_weights(net, weights, NULL) == HUSK_OK ? husk_image_load(path) : NULL;
    bool ok = picture && husk_image_preprocess(picture, &preprocess, pixels, bytes) == HUSK_OK &&
              husk_write(husk_find(net, "image"), pixels, bytes) == HUSK_OK &&
              husk_read_many(2, (husk_tensor *[]){top, classes}, (void *[]){logits, labels},
                             (size_t[]){sizeof logits, sizeof labels}) == HUSK_OK;
    for (int i = 0; ok && i < 5; i++) printf("class %lld logit %.6f\n", (long long)labels[i], logits[i]);
    husk_image_free(picture);
    free(pixels);
    husk_graph_free(net);
    return ok;
}

/* Trains a new head on the frozen features. */
static bool fine_tune(husk_device *device, const char *weights, const char *folder, int epochs, int side) {
    husk_preprocess preprocess = imagenet(side);
    husk_dataset_opts pictures = {.channels = 3,
                                  .height = side,
                                  .width = side,
                                  .fit = preprocess.fit,
                                  .filter = preprocess.filter,
                                  .crop_fraction = preprocess.crop_fraction};
    husk_dataset *train = husk_dataset_open(folder, &pictures);
    pictures.split = HUSK_TEST;
    husk_dataset *test = train ? husk_dataset_open(folder, &pictures) : NULL;

    husk_graph *net = test ? resnet18(device, side, husk_dataset_class_count(train)) : NULL;
    husk_fit_opts recipe = {.epochs = epochs,
                            .batch = 32,
                            .optimizer = husk_adamw(1e-2),
                            .freeze = "!fc",
                            .validation = test,
                            .checkpoint = "resnet18-tuned.husk",
                            .callback = husk_print_epochs};
    bool ok = husk_load_weights(net, weights, &(husk_weights_opts){.replace_head = true}) == HUSK_OK &&
              husk_set_preprocess(net, &preprocess) == HUSK_OK && husk_fit(net, train, &recipe) == HUSK_OK;
    husk_graph_free(net);
    husk_dataset_free(test);
    husk_dataset_free(train);
    return ok;
}

int main(int argc, char **argv) {
    int epochs = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 5;
    int side = argc > 5 ? (int)strtol(argv[5], NULL, 10) : 224;
    if (argc < 3 || side < 1 || side > 4096) {
        fprintf(stderr, "usage: resnet18 model.safetensors PICTURE [FOLDER [EPOCHS [SIDE]]]\n");
        return 2;
    }
    husk_device *device = husk_device_open(NULL);
    bool ok = classify(device, argv[1], argv[2], side) &&
              (argc < 4 || fine_tune(device, argv[1], argv[3], epochs, side));
    if (!ok) fprintf(stderr, "resnet18: %s\n", husk_last_error());
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
