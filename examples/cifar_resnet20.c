/* Trains ResNet-20 on the binary version of CIFAR-10 or CIFAR-100. Run it again to resume.
 * Usage: cifar_resnet20 FOLDER [EPOCHS [MODEL.husk]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: cifar_resnet20 FOLDER [EPOCHS [MODEL.husk]]\n");
        return 2;
    }
    husk_dataset *train = husk_dataset_open(argv[1], &(husk_dataset_opts){.split = HUSK_TRAIN});
    husk_dataset *test = train ? husk_dataset_open(argv[1], &(husk_dataset_opts){.split = HUSK_TEST}) : NULL;

    husk_device *device = test ? husk_device_open(NULL) : NULL;
    husk_graph *net = husk_graph_new(device, &(husk_graph_opts){.seed = 1});
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 32, 32));
    husk_output(husk_network(x, "resnet20", husk_dataset_class_count(train)), "logits");

    /* The device normalizes, shifts and mirrors each batch. */
    husk_preprocess normalize = {.mean = {0.491f, 0.482f, 0.447f}, .std = {0.247f, 0.243f, 0.262f}};
    husk_fit_opts recipe = {.epochs = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 30,
                            .optimizer = husk_sgd(0.2, 0.9),
                            .crop_padding = 4,
                            .flip = true,
                            .validation = test,
                            .checkpoint = argc > 3 ? argv[3] : "resnet20.husk",
                            .resume = true,
                            .callback = husk_print_epochs};
    recipe.optimizer.weight_decay = 5e-4;
    bool trained =
        husk_set_preprocess(net, &normalize) == HUSK_OK && husk_fit(net, train, &recipe) == HUSK_OK;
    husk_evaluation *result = trained ? husk_evaluate(net, test, NULL) : NULL;
    if (result)
        printf("%s accuracy %.2f%% on %s\n", result->on_training_data ? "training" : "test",
               100 * result->accuracy, husk_device_name(device));
    else
        fprintf(stderr, "cifar_resnet20: %s\n", husk_last_error());

    int status = result ? EXIT_SUCCESS : EXIT_FAILURE;
    husk_evaluation_free(result);
    husk_graph_free(net);
    husk_device_free(device);
    husk_dataset_free(test);
    husk_dataset_free(train);
    return status;
}
