/* Defines a small convolutional network and trains it on Fashion-MNIST.
 * Usage: fashion_mnist [FOLDER [EPOCHS]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

static husk_tensor *block(husk_tensor *x, const char *name, int filters) {
    x = husk_conv2d(
        x, &(husk_conv2d_opts){.name = name, .filters = filters, .kernel = {5, 5}, .pad = HUSK_PAD_SAME});
    return husk_max_pool2d(husk_relu(x), &(husk_pool2d_opts){.kernel = {2, 2}});
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    int epochs = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 3;
    husk_device *device = husk_device_open(NULL);
    husk_graph *net = husk_graph_new(device, &(husk_graph_opts){.seed = 1});

    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 28, 28));
    x = block(block(x, "conv1", 32), "conv2", 64);
    x = husk_relu(husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc1", .units = 1024}));
    x = husk_dense(husk_dropout(x, 0.4), &(husk_dense_opts){.name = "fc", .units = 10});
    husk_output(x, "logits");

    /* A call that is given the NULL of a failed one fails with the same cause, so one check serves all. */
    husk_dataset *train = husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TRAIN});
    husk_dataset *test = train ? husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TEST}) : NULL;
    husk_fit_opts recipe = {.epochs = epochs, .optimizer = husk_adamw(3e-3), .callback = husk_print_epochs};
    husk_evaluation *result =
        test && husk_fit(net, train, &recipe) == HUSK_OK ? husk_evaluate(net, test, NULL) : NULL;
    if (result)
        printf("%s accuracy %.2f%% on %s\n", result->on_training_data ? "training" : "test",
               100 * result->accuracy, husk_device_name(device));
    else
        fprintf(stderr, "fashion_mnist: %s\n", husk_last_error());

    int status = result ? EXIT_SUCCESS : EXIT_FAILURE;
    husk_evaluation_free(result);
    husk_dataset_free(test);
    husk_dataset_free(train);
    husk_graph_free(net);
    husk_device_free(device);
    return status;
}
