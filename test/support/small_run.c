#include "test/support/small_run.h"

#include "test/support/support.h"

#include "husk/husk.h"

husk_status small_run(husk_device *device, float scores[SMALL_RUN_RESULTS]) {
    float images[2 * 4 * 4];
    seeded_floats(images, sizeof images / sizeof *images, 1, -1, 1);
    const int32_t classes[] = {2, 0};

    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 4, 4));
    husk_tensor *labels = husk_input(graph, "labels", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    husk_tensor *y = husk_batch_norm(
        husk_conv2d(x, &(husk_conv2d_opts){.filters = 2, .kernel = {3, 3}, .no_bias = true}), NULL);
    y = husk_dense(husk_flatten(husk_max_pool2d(husk_relu(y), &(husk_pool2d_opts){.kernel = {2, 2}})),
                   &(husk_dense_opts){.units = 3});
    husk_trainer *trainer = husk_trainer_new(husk_cross_entropy(y, labels, NULL), NULL);

    husk_status status = trainer ? husk_write(x, images, sizeof images) : husk_last_status();
    if (status == HUSK_OK) status = husk_write(labels, classes, sizeof classes);
    for (int step = 0; step < 2 && status == HUSK_OK; step++) status = husk_trainer_step(trainer);
    if (status == HUSK_OK) status = husk_read(y, scores, SMALL_RUN_RESULTS * sizeof *scores);
    husk_graph_free(graph);
    husk_trainer_free(trainer);
    return status;
}
