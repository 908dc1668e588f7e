/* How fast the matrix-vector product reads quantized weights that are larger than the caches, beside the
 * bandwidth of a copy (bytes read plus bytes written) in the same run.
 *
 *     quantized [MEGABYTES]     the size of the weights (256)
 *
 * $HUSK_DEVICE chooses the device. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/blocks.h"
#include "core/base/clock.h"
#include "core/runtime/plan.h"
#include "husk/math.h"
#include "husk/quantize.h"

#define SAMPLES 7
#define SAMPLE_SECONDS 0.02

/* The best of several samples. Without a plan it times the driver's copy between two variables. */
static husk_status time_best(hk_plan *plan, husk_tensor *to, husk_tensor *from, double *best) {
    int runs = 1;
    *best = INFINITY;
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = hk_seconds();
        for (int i = 0; i < runs; i++)
            HK_TRY(plan ? hk_plan_run(plan, NULL) : husk_copy_bytes(to, 0, from, 0, hk_tensor_bytes(from)));
        HK_TRY(husk_graph_wait(from->graph));
        *best = fmin(*best, (hk_seconds() - start) / runs);
        runs = (int)ceil(SAMPLE_SECONDS / *best);
    }
    return HUSK_OK;
}

static husk_status time_tensor(husk_tensor *y, double *seconds) {
    hk_plan *plan;
    if (!y) return hk_failure();
    HK_TRY(
        hk_plan_get(y->graph, &(hk_request){.outputs = &(hk_output){.tensor = y}, .output_count = 1}, &plan));
    return time_best(plan, NULL, y, seconds);
}

/* The faster of the driver's copy and an elementwise kernel. */
static husk_status copy_rate(husk_graph *graph, int64_t bytes, double *rate) {
    husk_shape shape = HUSK_SHAPE(bytes / (int64_t)sizeof(float));
    husk_tensor *from = husk_variable(graph, "from", HUSK_F32, shape, HUSK_ONES);
    husk_tensor *to = husk_variable(graph, "to", HUSK_F32, shape, HUSK_ONES);
    double driver, kernel;
    HK_TRY(time_tensor(husk_neg(from), &kernel));
    HK_TRY(time_best(NULL, to, from, &driver));
    *rate = 2e-9 * (double)bytes / fmin(driver, kernel);
    printf("copy %7.1f GB/s\n", *rate);
    return HUSK_OK;
}

static husk_status time_product(husk_graph *graph, husk_dtype dtype, int64_t depth, int64_t bytes,
                                double copy) {
    int64_t outputs = hk_ceil_div(bytes, (int64_t)husk_bytes_of(dtype, HUSK_SHAPE(depth)));
    husk_tensor *weight = husk_variable(graph, "weight", dtype, HUSK_SHAPE(outputs, depth), HUSK_ZEROS);
    husk_tensor *x = husk_variable(graph, "x", HUSK_F32, HUSK_SHAPE(1, depth), HUSK_ONES);
    float values[HK_BLOCK_ELEMENTS];
    uint8_t block[HK_MAX_BLOCK_BYTES];
    for (int i = 0; i < HK_BLOCK_ELEMENTS; i++) values[i] = sinf((float)i);
    hk_quantize_row(dtype, values, HK_BLOCK_ELEMENTS, block);
    HK_TRY(husk_graph_status(graph));
    HK_TRY(husk_fill_bytes(weight, 0, hk_tensor_bytes(weight), block, (size_t)hk_block_bytes(dtype)));

    double seconds;
    HK_TRY(time_tensor(husk_quantized_linear(x, weight), &seconds));
    double rate = 1e-9 * (double)hk_tensor_bytes(weight) / seconds;
    printf("%s %7.1f GB/s %4.0f%% of the copy, %8.3f ms for %s\n", husk_dtype_name(dtype), rate,
           100 * rate / copy, 1e3 * seconds, hk_shape_text(weight->shape).chars);
    return HUSK_OK;
}

int main(int argc, char **argv) {
    static const struct {
        husk_dtype dtype;
        int64_t depth;
    } cases[] = {{HUSK_Q8_0, 4096}, {HUSK_Q8_0, 16384}, {HUSK_Q4_0, 4096}};
    int64_t bytes = hk_min(hk_max(argc > 1 ? strtol(argv[1], NULL, 10) : 256, 1), 1 << 20) << 20;
    setenv("HUSK_STRICT", "1", 0);
    husk_device *device = husk_device_open(NULL);
    if (device) printf("%s\n", husk_device_name(device));
    husk_status status = HUSK_OK;
    double copy = 0;
    for (int i = -1; status == HUSK_OK && i < HK_COUNT(cases); i++) {
        husk_graph *graph = husk_graph_new(device, NULL);
        status = i < 0 ? copy_rate(graph, bytes, &copy)
                       : time_product(graph, cases[i].dtype, cases[i].depth, bytes, copy);
        husk_graph_free(graph);
    }
    if (status != HUSK_OK) fprintf(stderr, "quantized: %s\n", husk_last_error());
    husk_device_free(device);
    return status == HUSK_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
