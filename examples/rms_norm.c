/* Tests the layer of rms_norm.h, and then trains a small network that uses it. */
#include "rms_norm.h"

#include <stdio.h>

#include <husk/testing.h>

static husk_tensor *layer(husk_tensor *x, void *user) {
    (void)user;
    return rms_norm(x, "weight");
}

/* Learns which way a vector points, whatever its length. */
static husk_status train(husk_graph *net) {
    husk_tensor *x = husk_normal(net, HUSK_SHAPE(64, 2), 0, 1);
    husk_tensor *direction =
        husk_div(x, husk_sqrt(husk_reduce(husk_square(x), HUSK_SUM, HUSK_AXES(1), true)));
    husk_tensor *hidden = rms_norm(husk_dense(x, &(husk_dense_opts){.units = 32}), "norm.weight");
    husk_tensor *guess = husk_dense(hidden, &(husk_dense_opts){.units = 2});
    husk_trainer *trainer = husk_trainer_new(husk_mse_loss(guess, direction, NULL), NULL);

    husk_status status = trainer ? HUSK_OK : husk_last_status();
    for (int step = 0; step <= 600 && status == HUSK_OK; step++) {
        float loss = 0;
        status = husk_trainer_step(trainer);
        if (status == HUSK_OK && step % 200 == 0 && (status = husk_trainer_loss(trainer, &loss)) == HUSK_OK)
            printf("step %3d: loss %.4f\n", step, loss);
    }
    husk_trainer_free(trainer);
    return status;
}

int main(void) {
    husk_status status = register_rms_norm();
    if (status == HUSK_OK) status = husk_test_layer(layer, &(husk_layer_test){.shapes = 3});
    if (status == HUSK_OK) puts("the kernels agree with the reference and with finite differences");

    husk_device *device = husk_device_open(NULL);
    husk_graph *net = husk_graph_new(device, NULL);
    if (status == HUSK_OK) status = train(net);
    if (status != HUSK_OK) fprintf(stderr, "%s\n", husk_last_error());
    husk_graph_free(net);
    husk_device_free(device);
    return status != HUSK_OK;
}
