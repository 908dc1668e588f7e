/* Fits the constants of the gpu family's cost model to timed tilings, starting from the present ones. It
 * needs no GPU.
 *
 *     fit_rates <TABLE >rates.c */
#include <math.h>

#include "tool/bench/timings.h"

#define RATE_COUNT ((int)(sizeof(hk_gpu_rates) / sizeof(double)))
/* Planning needs the order of one GEMM's tilings much more than their times. */
#define WEIGHT_OF_LEVEL 0.15
#define WEIGHT_OF_CHOICE 4.0
#define ROUNDS 60000

static const char *const rate_names[RATE_COUNT] = {"registers",
                                                   "registers_per_sum",
                                                   "registers_per_turn",
                                                   "multiplied_byte",
                                                   "read_byte",
                                                   "fetched_byte",
                                                   "transposed",
                                                   "staged",
                                                   "work_item",
                                                   "turn",
                                                   "cache_line",
                                                   "pixel_turn",
                                                   "crowded_line",
                                                   "uneven",
                                                   "alone",
                                                   "spilled",
                                                   "stored",
                                                   "start",
                                                   "fill_byte",
                                                   "step",
                                                   "wait",
                                                   "serial",
                                                   "drain",
                                                   "staged_wait",
                                                   "memory_byte",
                                                   "excess_register",
                                                   "overlap",
                                                   "bound",
                                                   "turned",
                                                   "packed_byte",
                                                   "bunched",
                                                   "epilogue_byte",
                                                   "operation",
                                                   "reduction",
                                                   "epilogue_wait",
                                                   "merged_item",
                                                   "merge_wait",
                                                   "state",
                                                   "restart",
                                                   "slab_wait",
                                                   "few_warps",
                                                   "few_leaving_warps",
                                                   "looped",
                                                   "two_stages",
                                                   "halo_turn",
                                                   "filled",
                                                   "started_item"};

typedef struct sample {
    const timing *row;
    hk_gemm_problem problem;
    hk_gpu_footprint footprint;
    hk_gpu_engine engine;
    double measured, modelled; /* microseconds, with the launches around it */
    double error;              /* the logarithm of their ratio */
    double weight;             /* slow tilings matter less */
} sample;

/* The samples of one GEMM lie together. */
typedef struct fitting {
    sample *samples;
    int count;
    hk_gpu_rates rates[HK_GPU_ENGINES];
} fitting;

static int compare_cases(const void *a, const void *b) {
    return memcmp(a, b, sizeof(timing) - sizeof(int64_t));
}

static int end_of_case(const fitting *f, int first) {
    int end = first;
    while (end < f->count && memcmp(f->samples[end].row, f->samples[first].row, sizeof(gemm_case)) == 0)
        end++;
    return end;
}

static double least_measured(const fitting *f, int first, int end) {
    double least = INFINITY;
    for (int i = first; i < end; i++) least = fmin(least, f->samples[i].measured);
    return least;
}

static bool make_samples(const timing *rows, int count, fitting *f) {
    husk_device *device = husk_device_open("reference");
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *values = husk_input(graph, "values", HUSK_F32, HUSK_SHAPE(VALUE_COUNT));
    f->samples = hk_alloc((size_t)count, sizeof *f->samples);
    for (const timing *row = rows; f->samples && row < rows + count; row++) {
        sample *s = &f->samples[f->count];
        if (!describe_case(values, &row->gemm, &s->problem) ||
            !hk_gpu_footprint_of(&s->problem, &row->tiling, &h100_limits, &s->footprint))
            continue;
        s->row = row;
        s->engine = hk_gpu_engine_of(&s->problem, &row->tiling);
        s->measured = 1e-3 * (double)row->nanoseconds - EVENT_MICROSECONDS +
                      hk_gpu_extra_time(&s->problem, &row->tiling);
        f->count++;
    }
    for (int first = 0, end; first < f->count; first = end) {
        double least = least_measured(f, first, end = end_of_case(f, first));
        for (int i = first; i < end; i++) f->samples[i].weight = pow(least / f->samples[i].measured, 2);
    }
    husk_graph_free(graph);
    husk_device_free(device);
    return f->count > 0;
}

/* False if the engine has no samples. */
static bool model(fitting *f, hk_gpu_engine engine) {
    bool any = false;
    for (sample *s = f->samples; s < f->samples + f->count; s++) {
        if (s->engine != engine) continue;
        s->modelled =
            hk_gpu_kernel_time(&f->rates[engine], &s->problem, &s->row->tiling, &h100_limits, &s->footprint) +
            hk_gpu_extra_time(&s->problem, &s->row->tiling);
        s->error = log(s->modelled / s->measured);
        any = true;
    }
    return any;
}

/* Like the magnitude, but smooth near zero. */
static double penalty(double error) {
    return sqrt(error * error + 0.05 * 0.05);
}

/* The logarithm of the time lost by a choice among tilings that the model takes for nearly equal. */
static double expected_regret(const fitting *f, int first, int end) {
    double fastest = INFINITY, chances = 0, time = 0;
    for (int i = first; i < end; i++) fastest = fmin(fastest, f->samples[i].modelled);
    for (const sample *s = f->samples + first; s < f->samples + end; s++) {
        double chance = fastest / s->modelled;
        for (int i = 0; i < 5; i++) chance *= chance;
        chances += chance;
        time += chance * s->measured;
    }
    return log(time / chances / least_measured(f, first, end));
}

static double loss_of(const fitting *f) {
    double loss = 0;
    for (int first = 0, end; first < f->count; first = end) {
        double level = 0, weights = 0;
        end = end_of_case(f, first);
        for (const sample *s = f->samples + first; s < f->samples + end; s++) {
            level += s->weight * s->error;
            weights += s->weight;
        }
        level /= weights;
        for (const sample *s = f->samples + first; s < f->samples + end; s++) {
            /* A slow tiling that looks fast does harm however slow it is. */
            double error = s->error - level;
            loss += (error < 0 ? sqrt(s->weight) : s->weight) * penalty(error);
        }
        loss +=
            WEIGHT_OF_LEVEL * weights * penalty(level) + WEIGHT_OF_CHOICE * expected_regret(f, first, end);
    }
    return loss;
}

static double random_fraction(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) * 0x1p-53;
}

/* Changes a few rates at once, since they trade off against each other, and by factors of any size. */
static void disturb(hk_gpu_rates *own, uint64_t *random) {
    double rates[RATE_COUNT], reach = 2 * pow(0.02, random_fraction(random));
    memcpy(rates, own, sizeof rates);
    for (int count = 1 + (int)(3 * random_fraction(random)); count > 0; count--)
        rates[(int)(RATE_COUNT * random_fraction(random))] *= exp(reach * (2 * random_fraction(random) - 1));
    memcpy(own, rates, sizeof rates);
}

/* Rates that the timings say little about must not drift off. */
static bool is_plausible(const hk_gpu_rates *r) {
    return r->overlap >= 1 && r->overlap <= 8 && r->bound >= 1 && r->bound <= 8 && r->registers >= 16 &&
           r->registers_per_sum >= 1 && r->multiplied_byte >= 1e-4 && r->bunched <= 1 && r->uneven <= 2 &&
           r->excess_register >= 1e-3 && r->staged_wait <= 3000;
}

/* Simulated annealing: the groups that fit a compute unit make the loss a staircase. */
static void fit(fitting *f) {
    uint64_t random = 1;
    double loss = loss_of(f);
    for (int round = 0; round < ROUNDS; round++) {
        hk_gpu_engine engine = (hk_gpu_engine)(round % HK_GPU_ENGINES);
        hk_gpu_rates before = f->rates[engine];
        disturb(&f->rates[engine], &random);
        if (!model(f, engine)) {
            f->rates[engine] = before;
            continue;
        }
        double now = loss_of(f), temperature = 4e-4 * loss * pow(1 - (double)round / ROUNDS, 3);
        if (now < loss - temperature * log(random_fraction(&random)) && is_plausible(&f->rates[engine])) {
            loss = now;
        } else {
            f->rates[engine] = before;
            model(f, engine);
        }
    }
}

static void report(const fitting *f, const char *when) {
    double errors = 0, regrets = 0;
    int cases = 0;
    for (int first = 0, end; first < f->count; first = end, cases++) {
        const sample *chosen = &f->samples[first];
        end = end_of_case(f, first);
        for (const sample *s = chosen; s < f->samples + end; s++) {
            if (s->modelled < chosen->modelled) chosen = s;
            errors += fabs(s->error);
        }
        regrets += log(chosen->measured / least_measured(f, first, end));
    }
    fprintf(
        stderr,
        "%s: a mean error of %.1f%% on %d timings; the choice for %d GEMMs is %.1f%% slower than the best\n",
        when, 100 * expm1(errors / f->count), f->count, cases, 100 * expm1(regrets / cases));
}

static void print_source(const fitting *f) {
    static const char *const engines[] = {"FMA", "MMA", "WGMMA"};
    printf("/* tool/bench/fit_rates.c writes this file. */\n#include \"device/opencl/gpu/rates.h\"\n\n"
           "const hk_gpu_rates hk_gpu_fitted_rates[HK_GPU_ENGINES] = {\n");
    for (int engine = 0; engine < HK_GPU_ENGINES; engine++) {
        double rates[RATE_COUNT];
        memcpy(rates, &f->rates[engine], sizeof rates);
        printf("    [HK_GPU_%s] =\n        {\n", engines[engine]);
        for (int i = 0; i < RATE_COUNT; i++) printf("            .%s = %.3g,\n", rate_names[i], rates[i]);
        printf("        },\n");
    }
    printf("};\n");
}

int main(void) {
    int count = 0;
    timing *rows = read_timings(stdin, &count);
    if (rows) qsort(rows, (size_t)count, sizeof *rows, compare_cases);
    fitting f = {0};
    memcpy(f.rates, hk_gpu_fitted_rates, sizeof f.rates);
    bool has_samples = make_samples(rows, count, &f);
    if (has_samples) {
        for (hk_gpu_engine engine = 0; engine < HK_GPU_ENGINES; engine++) model(&f, engine);
        report(&f, "before");
        fit(&f);
        report(&f, "after");
        print_source(&f);
    } else {
        fputs("usage: fit_rates <TABLE\n", stderr);
    }
    free(f.samples);
    free(rows);
    return has_samples ? 0 : 2;
}
