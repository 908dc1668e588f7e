/* husk bench and husk tune: runs of steps on random data that is already on the device, by the wall clock,
 * with one wait at the end of each run. tool/bench/compare.py times PyTorch the same way. */
#include <stdlib.h>
#include <string.h>

#include "tool/husk/profile.h"
#include "tool/husk/session.h"

enum { LEAST_RUNS = 3, MOST_RUNS = 11, MOST_SINGLE_RUNS = 10000, PROFILED_STEPS = 5 };

typedef struct workload {
    husk_graph *graph;
    husk_trainer *trainer; /* NULL for inference */
    hk_request inference;
    int64_t batch;
} workload;

/* Any fixed pattern will do: it is the high half of a linear congruential generator. */
static uint32_t next_bits(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

/* Writes floats in [0, 1), i32 values below `limit`, or else zeros, which are valid indices. */
static bool write_random(husk_tensor *input, husk_shape shape, int64_t limit) {
    int64_t count = husk_shape_count(shape);
    if (count < 0)
        return fail("input '%s' has a size that --batch and --size do not fix", husk_tensor_name(input));
    husk_dtype dtype = husk_tensor_dtype(input);
    void *data = calloc(husk_bytes_of(dtype, shape) + 1, 1);
    if (!data) return fail("out of memory for input '%s'; try a smaller batch", husk_tensor_name(input));
    uint64_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        if (dtype == HUSK_F32) ((float *)data)[i] = (float)(next_bits(&state) >> 8) * 0x1p-24f;
        if (dtype == HUSK_I32) ((int32_t *)data)[i] = (int32_t)(next_bits(&state) % limit);
    }
    husk_status status = husk_write_shaped(input, shape, data, husk_bytes_of(dtype, shape));
    free(data);
    return is_ok(status);
}

static bool write_inputs(const session *s, workload *w) {
    husk_network_info info = {.batch = s->args.infer ? 1 : 128};
    if (is_network(s->args.model) && !is_ok(husk_network_describe(s->args.model, &info))) return false;
    w->batch = s->args.batch ? s->args.batch : info.batch;
    for (int i = 0; i < husk_graph_count(w->graph, HUSK_INPUTS); i++) {
        husk_tensor *input = husk_graph_tensor(w->graph, HUSK_INPUTS, i);
        husk_shape shape = input_shape(s, input, w->batch);
        if (i == 0 && shape.rank > 0 && shape.dims[0] != w->batch) {
            if (s->args.batch)
                return fail("%s has a fixed batch of %lld", s->args.model, (long long)shape.dims[0]);
            w->batch = shape.dims[0];
        }
        if (!write_random(input, shape, 1)) return false;
    }
    return true;
}

/* Cross-entropy with random labels for a classifier, and the mean square of any other output. */
static husk_tensor *add_loss(husk_tensor *output) {
    husk_shape shape;
    if (!is_ok(husk_resolve_shape(output, &shape))) return NULL;
    husk_tensor *loss;
    if (shape.rank == 2 && shape.dims[1] > 1) {
        husk_tensor *labels = husk_input(husk_tensor_graph(output), "bench labels", HUSK_I32,
                                         HUSK_SHAPE(husk_tensor_shape(output).dims[0]));
        if (!is_made(labels) || !write_random(labels, HUSK_SHAPE(shape.dims[0]), shape.dims[1])) return NULL;
        loss = husk_cross_entropy(output, labels, NULL);
    } else {
        loss = husk_mse_loss(output, husk_scalar(output, 0), NULL);
    }
    return is_made(loss) ? loss : NULL;
}

static bool prepare(const session *s, workload *w) {
    husk_tensor *output = model_output(s);
    if (!output || !write_inputs(s, w)) return false;
    if (s->args.infer) {
        w->inference = inference_request(w->graph);
        return is_made(w->inference.outputs);
    }
    husk_tensor *loss = add_loss(output);
    if (!loss) return false;
    /* A rate so low that thousands of steps on one batch neither diverge nor end in denormals. */
    w->trainer = husk_trainer_new(loss, &(husk_trainer_opts){.optimizer = husk_sgd(1e-4, 0.9)});
    return is_made(w->trainer);
}

static husk_status plan_of(workload *w, hk_plan **plan) {
    return w->trainer ? hk_trainer_plan(w->trainer, plan) : hk_plan_get(w->graph, &w->inference, plan);
}

static husk_status step(workload *w, hk_launch_profile *profile) {
    if (w->trainer) return profile ? hk_trainer_profile(w->trainer, profile) : husk_trainer_step(w->trainer);
    hk_plan *plan;
    husk_status status = plan_of(w, &plan);
    if (status != HUSK_OK) return status;
    return profile ? hk_plan_profile(plan, NULL, profile) : hk_plan_run(plan, NULL);
}

static bool time_run(workload *w, int64_t steps, double *seconds_a_step) {
    double start = hk_seconds();
    for (int64_t i = 0; i < steps; i++)
        if (!is_ok(step(w, NULL))) return false;
    if (!is_ok(husk_graph_wait(w->graph))) return false;
    *seconds_a_step = (hk_seconds() - start) / (double)steps;
    return true;
}

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Times runs until `seconds` are over or there are `most`. Returns their count, or 0 on failure. */
static int time_runs(workload *w, int64_t steps, double seconds, double *times, int most) {
    int runs = 0;
    for (double end = hk_seconds() + seconds; runs < most && (runs < LEAST_RUNS || hk_seconds() < end);
         runs++)
        if (!time_run(w, steps, &times[runs])) return 0;
    return runs;
}

/* The warm-up doubles the length of a run until it is a good share of the time allowed. */
static bool measure(workload *w, double seconds, double *step_seconds) {
    double times[MOST_RUNS];
    int64_t steps = 1;
    for (;; steps *= 2) {
        if (!time_run(w, steps, &times[0])) return false;
        if (times[0] * (double)steps >= seconds / (1.5 * MOST_RUNS)) break;
    }
    int runs = time_runs(w, steps, seconds, times, MOST_RUNS);
    if (runs == 0) return false;
    *step_seconds = median(times, runs);
    put("fastest_ms", real_json(times[0] * 1e3));
    put("slowest_ms", real_json(times[runs - 1] * 1e3));
    return true;
}

/* What a caller sees who waits for each result. */
static bool report_single_runs(workload *w, double seconds) {
    double *times = calloc(MOST_SINGLE_RUNS, sizeof *times);
    if (!times) return fail("out of memory");
    int runs = time_runs(w, 1, seconds, times, MOST_SINGLE_RUNS);
    if (runs > 0) {
        double middle = median(times, runs) * 1e3, tail = times[(99 * runs + 99) / 100 - 1] * 1e3;
        show("%d single runs: the median takes %.4g ms, and the 99th percentile %.4g ms\n", runs, middle,
             tail);
        put("median_ms", real_json(middle));
        put("p99_ms", real_json(tail));
    }
    free(times);
    return runs > 0;
}

/* The trace is one step as it ran; the table has each launch's median. */
static bool profile(const session *s, workload *w, int count) {
    hk_launch_profile *launches = calloc((size_t)count * PROFILED_STEPS + 1, sizeof *launches);
    if (!launches) return fail("out of memory");
    bool ok = true;
    for (int i = PROFILED_STEPS - 1; ok && i >= 0; i--) ok = is_ok(step(w, launches + i * count));
    if (ok && s->args.trace) ok = write_trace(s->args.trace, husk_device_name(s->device), launches, count);
    for (int launch = 0; launch < count; launch++) {
        double times[PROFILED_STEPS];
        for (int i = 0; i < PROFILED_STEPS; i++) times[i] = launches[i * count + launch].seconds;
        launches[launch].seconds = median(times, PROFILED_STEPS);
    }
    if (ok && s->args.profile) show_profile(launches, count);
    free(launches);
    return ok;
}

static bool benchmark(const session *s, workload *w, double start) {
    hk_set_variable("HUSK_STRICT", "1", false); /* a stand-in's time would pass for its kernel's */
    double step_seconds;
    if (!time_run(w, 1, &step_seconds)) return false;
    double first_seconds = hk_seconds() - start;
    hk_plan *plan;
    if (!measure(w, given_or(s->args.seconds, 2), &step_seconds) || !is_ok(plan_of(w, &plan))) return false;
    int launches = hk_plan_launch_count(plan);
    const char *precision = husk_precision_name(hk_plan_precision(plan));
    uint64_t peak = husk_device_peak_bytes(s->device);
    if ((s->args.profile || s->args.trace) && !profile(s, w, launches)) return false;

    const char *mode = w->trainer ? "training" : "inference";
    show("%s, %s at batch %lld in %s on %s\n", s->args.model, mode, (long long)w->batch, precision,
         husk_device_name(s->device));
    show("%.4g ms a step, %.0f samples a second, %d launches, %s at most; the first step came after %s\n",
         step_seconds * 1e3, (double)w->batch / step_seconds, launches, bytes_label((double)peak).text,
         duration_label(first_seconds).text);
    put("model", text_json(s->args.model));
    put("mode", text_json(mode));
    put("batch", json_integer(w->batch));
    put("precision", text_json(precision));
    put("step_ms", real_json(step_seconds * 1e3));
    put("launches", json_integer(launches));
    put("peak_bytes", json_integer((json_int_t)peak));
    put("process_peak_bytes", json_integer(hk_peak_memory_bytes()));
    put("first_step_seconds", real_json(first_seconds));
    return w->trainer || report_single_runs(w, given_or(s->args.seconds, 2));
}

static void show_tuning(const hk_tuning_result *result, void *products) {
    const char *layer = result->layer ? result->layer : "";
    if (json_array_size(products) == 0)
        show("%10s %10s %10s  %s\n", "default us", "best us", "generic us", "product");
    show("%10.1f %10.1f ", result->default_time, result->best_time);
    if (result->baseline_time > 0)
        show("%10.1f", result->baseline_time);
    else
        show("%10s", "-");
    show("  %s %lld x %lld x %lld %s\n", result->kernel, (long long)result->rows, (long long)result->columns,
         (long long)result->depth, layer);
    json_array_append_new(products,
                          json_pack("{so so so so si si}", "kernel", text_json(result->kernel), "layer",
                                    text_json(result->layer), "default_us", real_json(result->default_time),
                                    "best_us", real_json(result->best_time), "tried", result->tried, "failed",
                                    result->failed));
}

static bool tune(const session *s, workload *w, double start) {
    (void)start;
    if (strcmp(s->device->info.kernels, "gpu") != 0 && strcmp(s->device->info.kernels, "cpu") != 0) {
        show("nothing to tune: the %s kernels of %s follow from the shapes\n", s->device->info.kernels,
             husk_device_name(s->device));
        put("products", json_array());
        return true;
    }
    double before, after;
    hk_plan *plan;
    if (!time_run(w, 1, &before) || !measure(w, 0.5, &before) || !is_ok(plan_of(w, &plan))) return false;
    json_t *products = json_array();
    hk_tuning_opts opts = {s->args.candidates ? s->args.candidates : 16, true, show_tuning, products};
    bool ok = is_ok(hk_plan_tune(plan, &opts));
    put("products", products);
    if (!ok || !time_run(w, 1, &after) || !measure(w, 0.5, &after)) return false;
    show("%.4g ms a step before, %.4g ms after\n", before * 1e3, after * 1e3);
    put("default_ms", real_json(before * 1e3));
    put("step_ms", real_json(after * 1e3));
    return true;
}

static void free_workload(workload *w) {
    husk_trainer_free(w->trainer);
    free((void *)w->inference.outputs);
}

static bool with_workload(session *s, bool (*action)(const session *s, workload *w, double start)) {
    double start = hk_seconds();
    if (!open_device(s) || !open_model(s)) return false;
    workload w = {.graph = s->model};
    bool ok = prepare(s, &w) && action(s, &w, start);
    free_workload(&w);
    return ok;
}

bool rehearse_bench(session *s, bool trains) {
    s->args.infer = !trains;
    workload w = {.graph = s->model};
    hk_plan *plan;
    bool ok = prepare(s, &w) && is_ok(plan_of(&w, &plan));
    free_workload(&w);
    return ok;
}

bool run_bench(session *s) {
    return with_workload(s, benchmark);
}

bool run_tune(session *s) {
    return with_workload(s, tune);
}
