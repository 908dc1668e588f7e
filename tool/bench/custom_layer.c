/* The hand-written RMS norm of examples/rms_norm.h against the built-in one and one from plain ops, on
 * $HUSK_DEVICE.
 *
 *     custom_layer [ROUNDS]     the best of that many rounds, in which the layers take turns; 20 by default
 *
 * The backward time is that of the forward pass and both gradients. Results stay on the device. */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/runtime/plan.h"
#include "examples/rms_norm.h"

#define RUNS_IN_A_ROUND 10

static husk_tensor *from_ops(husk_tensor *x, const char *weight_name) {
    husk_tensor *weight = husk_parameter(x->graph, weight_name, HUSK_SHAPE(x->shape.dims[1]), HUSK_ONES);
    husk_tensor *mean = husk_reduce(husk_square(x), HUSK_MEAN, HUSK_AXES(1), true);
    return husk_mul(husk_mul(x, husk_rsqrt(husk_add(mean, husk_scalar(x, 1e-5)))), weight);
}

static husk_tensor *built_in(husk_tensor *x, const char *weight_name) {
    return husk_rms_normalize(
        x, 1, husk_parameter(x->graph, weight_name, HUSK_SHAPE(x->shape.dims[1]), HUSK_ONES), NULL);
}

static const struct {
    const char *name;
    husk_tensor *(*record)(husk_tensor *x, const char *weight_name);
} layers[] = {{"custom", rms_norm}, {"built-in", built_in}, {"from ops", from_ops}};

static husk_status time_round(husk_graph *graph, const hk_request *request, double *best) {
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(graph, request, &plan));
    double start = hk_seconds();
    for (int run = 0; run < RUNS_IN_A_ROUND; run++) HK_TRY(hk_plan_run(plan, NULL));
    HK_TRY(husk_graph_wait(graph));
    *best = fmin(*best, (hk_seconds() - start) / RUNS_IN_A_ROUND);
    return HUSK_OK;
}

static husk_status compare(husk_graph *graph, husk_shape shape, int rounds) {
    husk_init normal = husk_init_of(HUSK_INIT_NORMAL, 0, 1);
    husk_tensor *x = husk_parameter(graph, "x", shape, normal),
                *dy = husk_parameter(graph, "dy", shape, normal);
    if (!x) return hk_failure();
    hk_output outputs[HK_COUNT(layers)][3];
    for (int i = 0; i < HK_COUNT(layers); i++) {
        husk_tensor *y = layers[i].record(x, "weight"), *weighted = husk_mul(y, dy);
        outputs[i][0] = (hk_output){.tensor = y};
        outputs[i][1] = (hk_output){.tensor = husk_grad(weighted, x, HUSK_MODE_EVAL)};
        outputs[i][2] =
            (hk_output){.tensor = husk_grad(weighted, husk_find(graph, "weight"), HUSK_MODE_EVAL)};
    }
    for (int backward = 0; backward < 2; backward++) {
        double best[HK_COUNT(layers)] = {INFINITY, INFINITY, INFINITY};
        for (int turn = 0; turn < rounds * HK_COUNT(layers); turn++) {
            int i = turn % HK_COUNT(layers);
            HK_TRY(time_round(graph, &(hk_request){.outputs = outputs[i], .output_count = backward ? 3 : 1},
                              &best[i]));
        }
        printf("%-14s %-9s", hk_shape_text(shape).chars, backward ? "backward" : "forward");
        for (int i = 0; i < HK_COUNT(layers); i++) printf(" %13.1f", 1e6 * best[i]);
        printf(" %14.2f\n", best[0] / fmin(best[1], best[2]));
    }
    return HUSK_OK;
}

int main(int argc, char **argv) {
    int rounds = argc > 1 ? (int)hk_max(strtol(argv[1], NULL, 10), 2) : 20;
    husk_device *device = husk_device_open(NULL);
    husk_status status = device ? register_rms_norm() : husk_last_status();
    printf("%s, in microseconds\n%-24s", husk_device_name(device), "");
    for (int i = 0; i < HK_COUNT(layers); i++) printf(" %13s", layers[i].name);
    printf(" %14s\n", "custom / best");
    const husk_shape shapes[] = {HUSK_SHAPE(512, 384), HUSK_SHAPE(4096, 768), HUSK_SHAPE(16384, 64)};
    for (int i = 0; i < HK_COUNT(shapes) && status == HUSK_OK; i++) {
        husk_graph *graph = husk_graph_new(device, NULL);
        status = compare(graph, shapes[i], rounds);
        husk_graph_free(graph);
    }
    if (status != HUSK_OK) fprintf(stderr, "%s\n", husk_last_error());
    husk_device_free(device);
    return status != HUSK_OK;
}
