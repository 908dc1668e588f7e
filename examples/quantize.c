/* Trains a network on Fashion-MNIST, quantizes it, and compares accuracy and size.
 * Usage: quantize [FOLDER [EPOCHS]] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct sizes {
    size_t before, after;
} sizes;

static void add_up(const husk_quantized_weight *weight, void *user) {
    sizes *total = user;
    total->before += weight->float_bytes;
    total->after += weight->bytes;
}

static bool report(husk_graph *net, husk_dtype dtype, double shrunk, husk_dataset *test) {
    husk_evaluation *result = husk_evaluate(net, test, NULL);
    if (!result) return false;
    printf("%-4s  accuracy %.2f%%%s, weights %.2f times smaller\n", husk_dtype_name(dtype),
           100 * result->accuracy, result->on_training_data ? " on the training data" : "", shrunk);
    husk_evaluation_free(result);
    return true;
}

static bool report_quantized(husk_graph *net, husk_dtype dtype, husk_dataset *test) {
    sizes total = {0};
    husk_graph *small =
        husk_quantize_model(net, dtype, &(husk_quantize_opts){.on_weight = add_up, .user = &total});
    bool ok = small && report(small, dtype, (double)total.before / (double)total.after, test);
    husk_graph_free(small);
    return ok;
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    int epochs = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 3;
    husk_device *device = husk_device_open(NULL);
    husk_graph *net = husk_graph_new(device, NULL);

    husk_tensor *x = husk_flatten(husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 28, 28)));
    x = husk_relu(husk_dense(x, &(husk_dense_opts){.name = "hidden", .units = 128}));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 10}), "logits");

    husk_dataset *train = husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TRAIN});
    husk_dataset *test = train ? husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TEST}) : NULL;
    husk_fit_opts recipe = {.epochs = epochs, .optimizer = husk_adamw(3e-3), .callback = husk_print_epochs};
    bool ok = test && husk_fit(net, train, &recipe) == HUSK_OK && report(net, HUSK_F32, 1, test) &&
              report_quantized(net, HUSK_Q8_0, test) && report_quantized(net, HUSK_Q4_0, test);
    if (!ok) fprintf(stderr, "quantize: %s\n", husk_last_error());

    husk_dataset_free(test);
    husk_dataset_free(train);
    husk_graph_free(net);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
