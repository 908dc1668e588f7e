/* The bandwidth of single ops on tensors beyond the caches, beside that of a copy in the same run.
 *
 *     ops [PATTERN...]     the timed rows of the case table, or those whose names match
 *
 * $HUSK_DEVICE chooses the device. Bytes are those read plus those written, each counted once. */
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/ops/elementwise.h"
#include "core/plan.h"
#include "tool/cases/cases.h"

#define SAMPLES 5
#define SAMPLE_SECONDS 0.02
#define COPY_ELEMENTS ((int64_t)1 << 26)

/* A plan to run; without one, the driver's own copy between two inputs. */
typedef struct work {
    case_graph row;
    hk_plan *plan;
} work;

static husk_status time_runs(const work *job, int runs, double *seconds) {
    double start = hk_seconds();
    for (int i = 0; i < runs; i++) {
        HK_TRY(job->plan ? hk_plan_run(job->plan, NULL)
                         : husk_copy_bytes(job->row.inputs[1], 0, job->row.inputs[0], 0,
                                           COPY_ELEMENTS * sizeof(float)));
    }
    HK_TRY(husk_graph_wait(job->row.graph));
    *seconds = (hk_seconds() - start) / runs;
    return HUSK_OK;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static husk_status median_seconds(const work *job, double *seconds) {
    double samples[SAMPLES];
    HK_TRY(time_runs(job, 1, seconds)); /* builds, and touches the memory */
    HK_TRY(time_runs(job, 1, seconds));
    int runs = (int)ceil(SAMPLE_SECONDS / *seconds);
    for (int i = 0; i < SAMPLES; i++) HK_TRY(time_runs(job, runs, &samples[i]));
    qsort(samples, SAMPLES, sizeof *samples, compare_doubles);
    *seconds = samples[SAMPLES / 2];
    return HUSK_OK;
}

static double bytes_of(husk_tensor *const *tensors, int count) {
    double bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += (double)hk_count(tensors[i]) * (double)husk_dtype_size(tensors[i]->dtype);
    return bytes;
}

static husk_status plan_outputs(work *job) {
    hk_output outputs[CASE_MAX_TENSORS] = {{0}};
    for (int i = 0; i < job->row.output_count; i++) outputs[i].tensor = job->row.outputs[i];
    return hk_plan_get(job->row.graph,
                       &(hk_request){.outputs = outputs, .output_count = job->row.output_count}, &job->plan);
}

/* Prints a line, with the share of `copy_rate` if that is known, and sets `*rate` in bytes a second. */
static husk_status measure(const op_case *row, husk_device *device, bool by_driver, double copy_rate,
                           double *rate) {
    work job = {0};
    double seconds = 0;
    husk_status status = case_build(&job.row, row, device, CASE_LARGE, 1);
    if (status == HUSK_OK && !by_driver) status = plan_outputs(&job);
    if (status == HUSK_OK) status = median_seconds(&job, &seconds);
    if (status == HUSK_OK) {
        const case_graph *c = &job.row;
        double bytes = c->bytes > 0
                           ? c->bytes
                           : bytes_of(c->inputs, c->input_count) + bytes_of(c->outputs, c->output_count);
        *rate = bytes / seconds;
        printf("%-22s %8d %10.3f %9.1f", row->name, job.plan ? hk_plan_launch_count(job.plan) : 1,
               seconds * 1e3, *rate * 1e-9);
        if (copy_rate > 0) printf(" %7.0f%%", 100 * *rate / copy_rate);
        printf("\n");
        fflush(stdout);
    }
    husk_graph_free(job.row.graph);
    return status;
}

static void copy(case_graph *c) {
    husk_tensor *from = case_input(c, HUSK_SHAPE(COPY_ELEMENTS));
    case_output(c, c->detail ? case_input(c, HUSK_SHAPE(COPY_ELEMENTS)) : hk_node(&hk_op_copy, NULL, from));
    c->bytes = 2.0 * COPY_ELEMENTS * sizeof(float);
}

static bool is_chosen(const op_case *row, int count, char **patterns) {
    bool matches = count == 0;
    for (int i = 0; i < count; i++) matches = matches || fnmatch(patterns[i], row->name, 0) == 0;
    return matches && (row->flags & CASE_TIMED);
}

static husk_status run(husk_device *device, int count, char **patterns) {
    printf("%s\n%-22s %8s %10s %9s %8s\n", husk_device_name(device), "op", "launches", "ms", "GB/s",
           "of copy");
    double by_driver, by_kernel, rate;
    HK_TRY(measure(&(op_case){.name = "copy, by the driver", .build = copy, .detail = "to an input"}, device,
                   true, 0, &by_driver));
    HK_TRY(measure(&(op_case){.name = "copy, by a kernel", .build = copy}, device, false, 0, &by_kernel));
    for (int index = 0; index < case_count(); index++) {
        if (is_chosen(case_at(index), count, patterns))
            HK_TRY(measure(case_at(index), device, false, fmax(by_driver, by_kernel), &rate));
    }
    return HUSK_OK;
}

int main(int argc, char **argv) {
    husk_device *device = husk_device_open(NULL);
    bool done = device && run(device, argc - 1, argv + 1) == HUSK_OK;
    if (!done) fprintf(stderr, "ops: %s\n", husk_last_error());
    husk_device_free(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
