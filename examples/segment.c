/* Trains a unet on pictures with masks, and outlines one more picture:
 *   segment FOLDER PICTURE MASK.png [EPOCHS] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fprintf(stderr, "usage: segment FOLDER PICTURE MASK.png [EPOCHS]\n");
        return 2;
    }
    husk_dataset *train = husk_dataset_open(argv[1], &(husk_dataset_opts){.channels = 3});
    husk_device *device = train ? husk_device_open(NULL) : NULL;
    husk_graph *net = husk_graph_new(device, NULL);
    husk_shape any_size = HUSK_SHAPE(HUSK_ANY, 3, husk_symbol(net, "height"), husk_symbol(net, "width"));
    husk_output(
        husk_network(husk_input(net, "image", HUSK_F32, any_size), "unet", husk_dataset_class_count(train)),
        "logits");
    husk_fit_opts how = {.epochs = argc == 5 ? (int)strtol(argv[4], NULL, 10) : 0,
                         .callback = husk_print_epochs};

    husk_segmenter *segmenter = husk_fit(net, train, &how) == HUSK_OK ? husk_segmenter_new(net, NULL) : NULL;
    husk_image *image = segmenter ? husk_image_load(argv[2]) : NULL;
    const husk_segmentation *mask = husk_segment(segmenter, image);
    bool ok = husk_segmentation_save(mask, argv[3]) == HUSK_OK;
    for (int c = 0; ok && c < mask->class_count; c++)
        printf("%s: %lld pixels\n", mask->names[c], (long long)mask->pixel_counts[c]);
    if (!ok) fprintf(stderr, "segment: %s\n", husk_last_error());

    husk_image_free(image);
    husk_segmenter_free(segmenter);
    husk_graph_free(net);
    husk_device_free(device);
    husk_dataset_free(train);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
