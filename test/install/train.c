/* Learns which half of a picture is the bright one. It is built outside the checkout, in each way that Husk
 * can be used. */
#include <husk/husk.h>
#include <stdio.h>

enum { COUNT = 64, SIDE = 4, PIXELS = SIDE * SIDE };

int main(void) {
    static uint8_t pictures[COUNT][PIXELS];
    static int32_t labels[COUNT];
    for (int i = 0; i < COUNT; i++) {
        labels[i] = i % 2;
        for (int j = 0; j < PIXELS; j++)
            pictures[i][j] = (2 * j / PIXELS == labels[i] ? 160 : 0) + (i + j) % 64;
    }
    husk_dataset *data = husk_dataset_new(&(husk_dataset_source){.count = COUNT,
                                                                 .shape = HUSK_SHAPE(1, SIDE, SIDE),
                                                                 .dtype = HUSK_U8,
                                                                 .samples = pictures,
                                                                 .labels = labels},
                                          NULL);
    husk_device *device = husk_device_open(NULL);
    husk_graph *net = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, SIDE, SIDE));
    husk_output(husk_dense(husk_flatten(x), &(husk_dense_opts){.name = "fc", .units = 2}), "logits");

    husk_status status = husk_fit(net, data, &(husk_fit_opts){.epochs = 40, .optimizer = husk_sgd(0.5, 0)});
    husk_evaluation *result = status == HUSK_OK ? husk_evaluate(net, data, NULL) : NULL;
    bool learned = result && result->accuracy == 1 && result->loss < 0.2;
    if (result)
        printf("Husk %s on %s: loss %.3f\n", husk_version_string(), husk_device_name(device), result->loss);
    else
        fprintf(stderr, "%s\n", husk_last_error());

    husk_evaluation_free(result);
    husk_dataset_free(data);
    husk_graph_free(net);
    husk_device_free(device);
    return learned && husk_version() == HUSK_VERSION ? 0 : 1;
}
