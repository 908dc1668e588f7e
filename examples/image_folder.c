/* Trains a classifier on a folder of pictures, with a subfolder for each class, and writes a report.
 * Usage: image_folder FOLDER [MODEL.husk [REPORT.html [EPOCHS]]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 48 };

static void define(husk_graph *net, int classes) {
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, SIDE, SIDE));
    const char *names[] = {"conv1", "conv2", "conv3"};
    for (int i = 0; i < 3; i++) {
        x = husk_conv2d(x, &(husk_conv2d_opts){.name = names[i], .filters = 16 << i, .kernel = {3, 3}});
        x = husk_max_pool2d(husk_relu(x), &(husk_pool2d_opts){.kernel = {2, 2}});
    }
    husk_output(husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc", .units = classes}), "logits");
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: image_folder FOLDER [MODEL.husk [REPORT.html [EPOCHS]]]\n");
        return 2;
    }
    /* Without subfolders `train` and `test`, a tenth of each class is held out. */
    husk_dataset_opts pictures = {.channels = 3, .height = SIDE, .width = SIDE, .fit = HUSK_IMAGE_CROP};
    husk_dataset *train = husk_dataset_open(argv[1], &pictures);
    pictures.split = HUSK_TEST;
    husk_dataset *test = train ? husk_dataset_open(argv[1], &pictures) : NULL;

    husk_device *device = test ? husk_device_open(NULL) : NULL;
    husk_graph *net = husk_graph_new(device, NULL);
    define(net, husk_dataset_class_count(train));

    /* The checkpoint keeps the class names and the way the pictures were fitted. */
    husk_logger *logger = husk_logger_open(NULL);
    husk_fit_opts recipe = {.epochs = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 20,
                            .batch = 32,
                            .flip = true,
                            .validation = test,
                            .checkpoint = argc > 2 ? argv[2] : "pictures.husk",
                            .callback = husk_log_progress,
                            .user = logger};
    husk_evaluation *result = husk_fit(net, train, &recipe) == HUSK_OK
                                  ? husk_evaluate(net, test, &(husk_evaluate_opts){.per_sample = true})
                                  : NULL;
    husk_report_opts report = {.logger = logger, .evaluation = result, .data = test, .model = net};
    bool ok = result && husk_write_report(argc > 3 ? argv[3] : "pictures.html", &report) == HUSK_OK;
    if (ok)
        printf("accuracy %.1f%% on %lld held-out pictures\n", 100 * result->accuracy,
               (long long)result->samples);
    else
        fprintf(stderr, "image_folder: %s\n", husk_last_error());

    husk_evaluation_free(result);
    husk_logger_close(logger);
    husk_graph_free(net);
    husk_device_free(device);
    husk_dataset_free(test);
    husk_dataset_free(train);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
