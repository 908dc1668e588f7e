/* How the time to record and plan a training step grows with the graph, on $HUSK_DEVICE.
 *
 *     planning [NODES]     graphs of about 1/4, 1 and 4 times that many recorded nodes; 10,000 by default
 *
 * Each kind of graph is planned once before it is timed, so that the driver's builds do not count. */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/runtime/plan.h"
#include "train/profile.h"

/* Adds one block, and returns the new end of the graph. */
typedef husk_tensor *(*block_fn)(husk_tensor *end, husk_tensor *start);

static husk_tensor *maps(husk_tensor *end, husk_tensor *start) {
    return husk_neg(husk_add(end, start));
}

static husk_tensor *dense(husk_tensor *end, husk_tensor *start) {
    husk_tensor *y = husk_relu(husk_dense(husk_flatten(end), &(husk_dense_opts){.units = 8 * 4 * 4}));
    return husk_reshape(y, husk_tensor_shape(start));
}

static husk_tensor *convolution(husk_tensor *x) {
    return husk_conv2d(x, &(husk_conv2d_opts){.filters = 8, .kernel = {3, 3}, .pad = HUSK_PAD_SAME});
}

static husk_tensor *residual(husk_tensor *end, husk_tensor *start) {
    (void)start;
    return husk_relu(husk_add(end, husk_batch_norm(convolution(end), NULL)));
}

static husk_tensor *branches(husk_tensor *end, husk_tensor *start) {
    return husk_add(end, husk_relu(convolution(start)));
}

static husk_status time_planning(husk_device *device, block_fn block, int nodes, double *seconds,
                                 int *launches) {
    double begun = hk_seconds();
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *start = husk_parameter(graph, "x", HUSK_SHAPE(2, 8, 4, 4), HUSK_ONES), *end = start;
    while (end && graph->node_count < nodes) end = block(end, start);
    husk_trainer *trainer = husk_trainer_new(husk_sum(end, HUSK_ALL_AXES), NULL);
    hk_plan *plan = NULL;
    husk_status status = trainer ? hk_trainer_plan(trainer, &plan) : husk_last_status();
    *seconds = hk_seconds() - begun;
    if (status == HUSK_OK) *launches = hk_plan_launch_count(plan);
    husk_trainer_free(trainer);
    husk_graph_free(graph);
    return status;
}

static husk_status run(husk_device *device, int nodes) {
    static const struct {
        const char *name;
        block_fn block;
    } kinds[] = {{"maps", maps}, {"dense", dense}, {"residual", residual}, {"branches", branches}};
    printf("%s\n%-10s %8s %9s %9s %12s\n", husk_device_name(device), "graph", "nodes", "launches", "seconds",
           "us a node");
    for (int kind = 0; kind < HK_COUNT(kinds); kind++) {
        for (int size = nodes / 4; size <= nodes * 4; size *= 4) {
            double seconds = 0;
            int launches = 0;
            for (int run = 0; run < 2; run++)
                HK_TRY(time_planning(device, kinds[kind].block, size, &seconds, &launches));
            printf("%-10s %8d %9d %9.3f %12.1f\n", kinds[kind].name, size, launches, seconds,
                   seconds / size * 1e6);
            fflush(stdout);
        }
    }
    return HUSK_OK;
}

int main(int argc, char **argv) {
    long nodes = argc > 1 ? strtol(argv[1], NULL, 10) : 10000;
    if (argc > 2 || nodes < 100 || nodes > 200000) {
        fprintf(stderr, "usage: planning [NODES], from 100 to 200000\n");
        return EXIT_FAILURE;
    }
    setenv("HUSK_STRICT", "1", 0);
    husk_device *device = husk_device_open(NULL);
    bool done = device && run(device, (int)nodes) == HUSK_OK;
    if (!done) fprintf(stderr, "planning: %s\n", husk_last_error());
    husk_device_free(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
