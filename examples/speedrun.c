/* Trains the network speedrun by its own recipe, on any small pictures with classes, and tests it on several
 * views of each picture. Usage: speedrun [FOLDER [EPOCHS]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

static husk_graph *network_for(husk_device *device, const husk_dataset *data) {
    husk_dataset_info info;
    if (!device || husk_dataset_get_info(data, &info) != HUSK_OK) return NULL;
    /* On a device without tensor cores this comes to fp32. */
    husk_graph *net = husk_graph_new(device, &(husk_graph_opts){.precision = HUSK_PRECISION_BF16});
    husk_shape pictures = HUSK_SHAPE(HUSK_ANY, info.shape.dims[0], info.shape.dims[1], info.shape.dims[2]);
    husk_output(husk_network(husk_input(net, "image", HUSK_F32, pictures), "speedrun", info.class_count),
                "logits");
    return net;
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    husk_device *device = husk_device_open(NULL);
    husk_dataset *train = husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TRAIN});
    husk_graph *net = network_for(device, train);

    /* The recipe fills in what is not set, and any of it can be changed afterwards. */
    husk_group groups[HUSK_SPEEDRUN_GROUPS];
    husk_fit_opts recipe = {.epochs = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0,
                            .callback = husk_print_epochs};
    bool ok = net && husk_speedrun_recipe(train, groups, &recipe) == HUSK_OK &&
              husk_fit(net, train, &recipe) == HUSK_OK;

    /* Where the recipe has mirrored the pictures, "flip,shift" is better still. */
    husk_graph *averaging = ok ? husk_average_views(net, "shift") : NULL;
    husk_dataset *test =
        averaging ? husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TEST, .model = net}) : NULL;
    husk_evaluation *result =
        test ? husk_evaluate(averaging, test, &(husk_evaluate_opts){.batch = recipe.batch}) : NULL;
    if (result)
        printf("%s accuracy %.2f%% on %s\n", result->on_training_data ? "training" : "test",
               100 * result->accuracy, husk_device_name(device));
    else
        fprintf(stderr, "speedrun: %s\n", husk_last_error());

    int status = result ? EXIT_SUCCESS : EXIT_FAILURE;
    husk_evaluation_free(result);
    husk_dataset_free(test);
    husk_dataset_free(train);
    husk_graph_free(averaging);
    husk_graph_free(net);
    husk_device_free(device);
    return status;
}
