/* Times a mixture of experts beside a dense layer of the same active size, whose hidden units are those of
 * the chosen experts together. The mixture's time includes its router, sort, dispatch and combination.
 *
 * $HUSK_DEVICE chooses the device. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/runtime/plan.h"
#include "husk/husk.h"

enum { WIDTH = 512, HIDDEN = 1024, EXPERTS = 8, CHOSEN = 2, SAMPLES = 7 };
#define SAMPLE_SECONDS 0.02

typedef struct job {
    int64_t tokens;
    husk_dtype weights;
    bool trains;
} job;

static husk_tensor *layer(husk_tensor *x, bool mixes) {
    if (mixes)
        return husk_experts(
            x, &(husk_experts_opts){.name = "moe", .experts = EXPERTS, .top_k = CHOSEN, .hidden = HIDDEN});
    x = husk_dense(x, &(husk_dense_opts){.name = "up", .units = (int64_t)CHOSEN * HIDDEN, .no_bias = true});
    return husk_dense(husk_silu(x), &(husk_dense_opts){.name = "down", .units = WIDTH, .no_bias = true});
}

static husk_status write_tokens(husk_tensor *x) {
    float *values = malloc(hk_tensor_bytes(x));
    if (!values) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < hk_count(x); i++) values[i] = (float)sin((double)i * (double)i);
    husk_status status = husk_write(x, values, hk_tensor_bytes(x));
    free(values);
    return status;
}

/* The best of several samples. Training computes the gradients of all parameters, and updates none. */
static husk_status time_graph(husk_graph *graph, bool trains, double *best) {
    husk_tensor *y = husk_find(graph, "y");
    hk_output outputs[4] = {{.tensor = y}};
    int count = 1;
    for (int i = 0; trains && i < husk_graph_count(graph, HUSK_PARAMETERS); i++)
        outputs[count++].tensor =
            husk_grad(husk_square(y), husk_graph_tensor(graph, HUSK_PARAMETERS, i), HUSK_MODE_EVAL);
    HK_TRY(husk_graph_status(graph));
    HK_TRY(write_tokens(husk_find(graph, "x")));
    hk_plan *plan;
    HK_TRY(hk_plan_get(graph, &(hk_request){.outputs = outputs, .output_count = count}, &plan));
    *best = INFINITY;
    for (int sample = 0, runs = 1; sample < SAMPLES; sample++) {
        double start = hk_seconds();
        for (int i = 0; i < runs; i++) HK_TRY(hk_plan_run(plan, NULL));
        HK_TRY(husk_graph_wait(graph));
        *best = fmin(*best, (hk_seconds() - start) / runs);
        runs = (int)ceil(SAMPLE_SECONDS / *best);
    }
    return HUSK_OK;
}

static husk_status time_job(husk_device *device, job j, bool mixes, double *seconds) {
    husk_graph *floats = husk_graph_new(device, NULL);
    husk_output(layer(husk_input(floats, "x", HUSK_F32, HUSK_SHAPE(j.tokens, WIDTH)), mixes), "y");
    husk_graph *graph = j.weights == HUSK_F32 ? floats : husk_quantize_model(floats, j.weights, NULL);
    husk_status status = graph ? time_graph(graph, j.trains, seconds) : hk_failure();
    if (graph != floats) husk_graph_free(graph);
    husk_graph_free(floats);
    return status;
}

int main(void) {
    static const job jobs[] = {{1, HUSK_F32, false},
                               {1, HUSK_Q8_0, false},
                               {512, HUSK_F32, false},
                               {512, HUSK_Q8_0, false},
                               {512, HUSK_F32, true}};
    setenv("HUSK_STRICT", "1", 0);
    husk_device *device = husk_device_open(NULL);
    husk_status status = device ? HUSK_OK : hk_failure();
    if (device)
        printf("%s\ntokens  weights  gradients  experts ms  dense ms  ratio\n", husk_device_name(device));
    for (int i = 0; status == HUSK_OK && i < HK_COUNT(jobs); i++) {
        double mixture = 0, dense = 0;
        status = time_job(device, jobs[i], true, &mixture);
        if (status == HUSK_OK) status = time_job(device, jobs[i], false, &dense);
        if (status == HUSK_OK)
            printf("%6d  %-7s  %-9s  %10.3f  %8.3f  %5.2f\n", (int)jobs[i].tokens,
                   husk_dtype_name(jobs[i].weights), jobs[i].trains ? "yes" : "no", 1e3 * mixture,
                   1e3 * dense, dense / mixture);
    }
    if (status != HUSK_OK) fprintf(stderr, "experts: %s\n", husk_last_error());
    husk_device_free(device);
    return status == HUSK_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
