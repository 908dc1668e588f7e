/* The bandwidth of single ops on tensors beyond the caches, beside that of a copy in the same run.
 *
 *     ops [PATTERN...]     the timed rows of the case table, or those whose names match
 *
 * $HUSK_DEVICE chooses the device. Bytes are those read plus those written, each counted once. */
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/ops/elementwise.h"
#include "core/runtime/plan.h"
#include "tool/cases/cases.h"

#define SAMPLES 9
#define SAMPLE_SECONDS 0.02
#define COPY_ELEMENTS ((int64_t)1 << 26)

/* A plan to run; without one, the driver's own copy between two inputs. */
typedef struct work {
    case_graph row;
    hk_plan *plan;
    double bytes;
    int runs; /* in one sample */
} work;

enum { BY_DRIVER, BY_KERNEL, COPY_KINDS };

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

static double median(double *samples) {
    qsort(samples, SAMPLES, sizeof *samples, compare_doubles);
    return samples[SAMPLES / 2];
}

static husk_status sample_rate(const work *job, double *rate) {
    double seconds;
    HK_TRY(time_runs(job, job->runs, &seconds));
    *rate = job->bytes / seconds;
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

/* The caller frees the job's graph, even after a failure. */
static husk_status prepare(work *job, const op_case *row, husk_device *device, bool by_driver) {
    const case_graph *c = &job->row;
    HK_TRY(case_build(&job->row, row, device, CASE_LARGE, 1));
    if (!by_driver) HK_TRY(plan_outputs(job));
    job->bytes =
        c->bytes > 0 ? c->bytes : bytes_of(c->inputs, c->input_count) + bytes_of(c->outputs, c->output_count);
    double seconds;
    HK_TRY(time_runs(job, 1, &seconds)); /* builds, and touches the memory */
    HK_TRY(time_runs(job, 1, &seconds));
    job->runs = (int)ceil(SAMPLE_SECONDS / seconds);
    return HUSK_OK;
}

/* The copies are timed between the op's samples, since a shared machine's bandwidth drifts. */
static husk_status compare_with_copies(const char *name, const work *job, const work copies[COPY_KINDS]) {
    double rates[SAMPLES], copy_rates[COPY_KINDS][SAMPLES], shares[COPY_KINDS][SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        HK_TRY(sample_rate(job, &rates[i]));
        for (int kind = 0; kind < COPY_KINDS; kind++) {
            HK_TRY(sample_rate(&copies[kind], &copy_rates[kind][i]));
            shares[kind][i] = rates[i] / copy_rates[kind][i];
        }
    }
    double rate = median(rates);
    printf("%-22s %8d %9.3f %8.1f", name, hk_plan_launch_count(job->plan), job->bytes / rate * 1e3,
           rate * 1e-9);
    for (int kind = 0; kind < COPY_KINDS; kind++)
        printf(" %6.0f%% of %6.1f", 100 * median(shares[kind]), median(copy_rates[kind]) * 1e-9);
    printf("\n");
    fflush(stdout);
    return HUSK_OK;
}

static husk_status measure(const op_case *row, husk_device *device, const work copies[COPY_KINDS]) {
    work job = {0};
    husk_status status = prepare(&job, row, device, false);
    if (status == HUSK_OK) status = compare_with_copies(row->name, &job, copies);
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

static husk_status run(husk_device *device, work copies[COPY_KINDS], int count, char **patterns) {
    printf("%s\n%-22s %8s %9s %8s %17s %17s\n", husk_device_name(device), "op", "launches", "ms", "GB/s",
           "driver's copy", "kernel's copy");
    HK_TRY(prepare(&copies[BY_DRIVER], &(op_case){.build = copy, .detail = "to an input"}, device, true));
    HK_TRY(prepare(&copies[BY_KERNEL], &(op_case){.build = copy}, device, false));
    for (int index = 0; index < case_count(); index++) {
        if (is_chosen(case_at(index), count, patterns)) HK_TRY(measure(case_at(index), device, copies));
    }
    return HUSK_OK;
}

int main(int argc, char **argv) {
    setenv("HUSK_STRICT", "1", 0);
    husk_device *device = husk_device_open(NULL);
    work copies[COPY_KINDS] = {0};
    bool done = device && run(device, copies, argc - 1, argv + 1) == HUSK_OK;
    if (!done) fprintf(stderr, "ops: %s\n", husk_last_error());
    for (int kind = 0; kind < COPY_KINDS; kind++) husk_graph_free(copies[kind].row.graph);
    husk_device_free(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
