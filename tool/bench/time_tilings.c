/* Times tilings of many layers on a Hopper GPU, as data for fit_rates.c. Each result is first compared with
 * that of the default tiling for mma.sync or fp32.
 *
 *     time_tilings FMA MMA WGMMA <TABLE >NEW_ROWS
 *
 * The arguments say how many tilings of each engine to add for each GEMM. Two of three are the best that the
 * table lacks, by the present model, and the third is drawn at random. */
#include <math.h>

#include "core/ops/pool.h"
#include "core/runtime/plan.h"
#include "tool/bench/timings.h"

enum {
    RANKED = 3000,
    MOST_TRIES = 64,
    RUNS = 4,
    MOST_LAUNCHES = 16,
    CASES_AHEAD = 8,
    MOST_OUTPUTS = 3,
    MOST_CHANNELS = 4096
};
#define SLOWEST_DRAWN 1.7 /* times the best, by the model */

static const layer layers[] = {
    /* Large pictures. */
    {64, 4, 224, 64, 7, 2},
    {64, 64, 56, 64, 3, 1},
    {64, 64, 56, 128, 3, 2},
    {64, 128, 28, 128, 3, 1},
    {64, 256, 14, 256, 3, 1},
    {64, 256, 14, 512, 3, 2},
    {64, 512, 7, 512, 3, 1},
    {64, 128, 28, 256, 1, 2},
    {64, 16, 128, 16, 3, 1},
    {64, 64, 64, 32, 3, 1},
    {1, 128, 28, 128, 3, 1},
    {16, 96, 40, 192, 3, 1},
    /* Small ones. */
    {512, 3, 32, 64, 3, 1},
    {512, 64, 32, 128, 3, 1},
    {512, 128, 16, 256, 3, 1},
    {512, 512, 4, 512, 3, 1},
    {128, 16, 32, 16, 3, 1},
    {128, 32, 16, 32, 3, 1},
    {128, 64, 8, 64, 3, 1},
    {128, 32, 16, 64, 3, 2},
    {128, 1, 28, 32, 5, 1},
    {128, 32, 14, 64, 5, 1},
    {64, 20, 8, 50, 5, 1},
    {100, 37, 22, 53, 3, 1},
    /* Pointwise and dense layers. */
    {64, 16, 112, 96, 1, 1},
    {64, 144, 56, 24, 1, 1},
    {64, 40, 28, 240, 1, 1},
    {64, 672, 14, 112, 1, 1},
    {64, 80, 14, 200, 1, 1},
    {64, 192, 7, 1152, 1, 1},
    {64, 960, 1, 240, 1, 1},
    {128, 3136, 1, 1024, 1, 1},
    {128, 1024, 1, 10, 1, 1},
    {12608, 192, 1, 768, 1, 1},
    {12608, 768, 1, 192, 1, 1},
    {12608, 192, 1, 192, 1, 1},
    {4096, 512, 1, 1536, 1, 1},
    {4096, 2048, 1, 2048, 1, 1}};

typedef struct sweep {
    husk_tensor *values[2];      /* small integers, in fp32 and bf16 */
    husk_tensor *results[2][2];  /* in those types: the default's result, and another's */
    husk_tensor *differences[2]; /* the largest between the two */
    const timing *known;
    int known_count;
    int wanted[HK_GPU_ENGINES];
    uint64_t random;
} sweep;

/* A case's tilings; the first is the default for mma.sync or fp32. The first output of each is its result. */
typedef struct tries {
    gemm_case gemm;
    hk_gpu_tiling tilings[MOST_TRIES];
    hk_output outputs[MOST_TRIES][MOST_OUTPUTS];
    int count, output_count;
} tries;

static bool is_new(const sweep *s, const tries *t, const hk_gpu_tiling *tiling) {
    for (int i = 0; i < s->known_count; i++) {
        if (memcmp(&s->known[i].tiling, tiling, sizeof *tiling) == 0 &&
            memcmp(&s->known[i].gemm, &t->gemm, sizeof t->gemm) == 0)
            return false;
    }
    /* The model errs alike on tilings that differ only in details. */
    int alike = 0;
    for (const hk_gpu_tiling *other = t->tilings; other < t->tilings + t->count; other++) {
        if (memcmp(other, tiling, sizeof *tiling) == 0) return false;
        alike += other->m == tiling->m && other->n == tiling->n && other->halo == tiling->halo &&
                 other->wgmma == tiling->wgmma && other->packed == tiling->packed &&
                 other->persistent == tiling->persistent;
    }
    return alike < 2;
}

static void choose(sweep *s, const hk_gemm_problem *problem, const hk_gpu_candidate *ranked, int count,
                   hk_gpu_engine engine, tries *t) {
    static int own[RANKED];
    int own_count = 0;
    for (int i = 0; i < count && ranked[i].time < SLOWEST_DRAWN * ranked[0].time; i++) {
        if (hk_gpu_engine_of(problem, &ranked[i].tiling) == engine) own[own_count++] = i;
    }
    for (int taken = 0, next = 0; taken < s->wanted[engine] && next < own_count && t->count < MOST_TRIES;) {
        s->random = s->random * 6364136223846793005u + 1442695040888963407u;
        int index = taken % 3 == 2 ? (int)(s->random >> 33) % own_count : next++;
        if (is_new(s, t, &ranked[own[index]].tiling))
            t->tilings[t->count++] = ranked[own[index]].tiling;
        else if (taken % 3 != 2)
            continue;
        taken++;
    }
}

static husk_tensor *multiply(const sweep *s, const gemm_case *gemm, hk_gpu_tiling tiling) {
    hk_gpu_attrs attrs = {.tiling = tiling};
    husk_tensor *node = describe_case(s->values[0], gemm, &attrs.problem);
    if (!node) return NULL;
    attrs.problem.epilogue = (hk_gemm_epilogue){0};
    attrs.sizes = hk_gemm_fixed_sizes(&attrs.problem);
    hk_pool_attrs pool = {.window = {.kernel = {2, 2}, .stride = {2, 2}, .dilation = {1, 1}}};
    husk_tensor *operands[] = {operand_from(s->values[gemm->narrow & 1], gemm, 0),
                               operand_from(s->values[gemm->narrow >> 1], gemm, 1)};
    return hk_gpu_multiply(&hk_gpu_op_gemm, &attrs, operands,
                           gemm->pooled ? hk_node(&hk_op_max_pool, &pool, node) : node);
}

static husk_tensor *as_stored(husk_tensor *images, husk_dtype dtype) {
    return husk_reshape(husk_permute(husk_cast(images, dtype), HUSK_AXES(0, 2, 3, 1)),
                        HUSK_SHAPE(HUSK_UNKNOWN));
}

/* Lists what a step would keep of `y`, and returns how many tensors that is. */
static int finish(const sweep *s, const gemm_case *gemm, husk_tensor *y, husk_tensor *kept[MOST_OUTPUTS]) {
    bool is_narrow =
        gemm->precision == HUSK_PRECISION_BF16 && gemm->ending != STORED && gemm->ending != RESIDUAL;
    husk_dtype stored = is_narrow ? HUSK_BF16 : HUSK_F32;
    husk_tensor *values = husk_slice(s->values[is_narrow], 0, VALUE_COUNT - hk_count(y), VALUE_COUNT, 1);
    husk_tensor *other =
        husk_cast(images_from(values, y->shape.dims[0], y->shape.dims[1], y->shape.dims[2]), HUSK_F32);
    husk_tensor *mean =
        husk_reshape(husk_slice(s->values[0], 0, 0, y->shape.dims[1], 1), HUSK_SHAPE(1, HUSK_UNKNOWN, 1, 1));
    husk_tensor *centred = husk_sub(other, mean), *zero = husk_scalar(y, 0);
    if (gemm->ending == MASKED_SUMS) y = husk_where(husk_gt(husk_mul(centred, mean), zero), y, zero);
    if (gemm->ending == RESIDUAL) y = husk_add(y, other);
    if (gemm->ending == GELU_GRAD)
        y = husk_mul(y, husk_add(husk_gelu(other), husk_exp(husk_neg(husk_square(other)))));
    kept[0] = as_stored(y, stored);
    kept[1] = gemm->ending == GELU ? as_stored(husk_gelu(y), stored) : husk_sum(y, HUSK_AXES(0, 2, 3));
    kept[2] = gemm->ending == STATISTICS ? husk_reduce(y, HUSK_VARIANCE, HUSK_AXES(0, 2, 3), false)
                                         : husk_sum(husk_mul(y, centred), HUSK_AXES(0, 2, 3));
    return gemm->ending == GELU ? 2 : gemm->ending == STATISTICS || gemm->ending == MASKED_SUMS ? 3 : 1;
}

static hk_request request_of(const tries *t, int index) {
    return (hk_request){.outputs = t->outputs[index], .output_count = t->output_count};
}

static husk_status choose_all(sweep *s, tries *t) {
    static hk_gpu_candidate ranked[RANKED];
    hk_gpu_limits limits = h100_limits;
    limits.wgmma = false;
    if (t->gemm.precision == HUSK_PRECISION_FP32) limits.local_bytes = 48 * 1024 - 64;
    hk_gemm_problem problem;
    if (!describe_case(s->values[0], &t->gemm, &problem)) return hk_failure();
    /* The splits are chosen before the epilogue is known, and a split GEMM has none. */
    problem.epilogue = (hk_gemm_epilogue){0};
    hk_gpu_rank_tilings(&problem, &limits, 0, ranked, 1);
    if (ranked[0].tiling.splits > 1) t->gemm.ending = STORED;
    describe_case(s->values[0], &t->gemm, &problem);
    for (int wgmma = 0; wgmma <= hk_gpu_uses_tensor_cores(&problem); wgmma++) {
        limits.wgmma = wgmma;
        int count = hk_gpu_rank_tilings(&problem, &limits, t->gemm.ending != STORED, ranked, RANKED);
        if (!wgmma) t->tilings[t->count++] = ranked[0].tiling;
        choose(s, &problem, ranked, count,
               wgmma ? HK_GPU_WGMMA : hk_gpu_engine_of(&problem, &ranked[0].tiling), t);
    }
    return HUSK_OK;
}

static husk_status begin_tries(sweep *s, tries *t) {
    HK_TRY(choose_all(s, t));
    for (int i = 0; i < t->count; i++) {
        husk_tensor *kept[MOST_OUTPUTS], *product = multiply(s, &t->gemm, t->tilings[i]);
        if (!product) return hk_failure();
        t->output_count = finish(s, &t->gemm, product, kept);
        HK_TRY(husk_graph_status(product->graph));
        for (int j = 0; j < t->output_count; j++) t->outputs[i][j].tensor = kept[j];
        t->outputs[i][0].destination = s->results[kept[0]->dtype != HUSK_F32][i > 0]->variable;
        hk_request request = request_of(t, i);
        hk_plan_build_ahead(product->graph, &request);
    }
    return HUSK_OK;
}

/* The GEMM, and the launch that merges its epilogue's states. */
static double seconds_of(const hk_plan *plan, const hk_launch_profile *launches, bool merges) {
    int last = hk_plan_launch_count(plan) - 1, gemm = last;
    while (strncmp(launches[gemm].kernel, "gpu_", 4) != 0) gemm--;
    return launches[gemm].seconds +
           (merges && gemm < last ? launches[last].seconds - 1e-6 * EVENT_MICROSECONDS : 0);
}

/* Their order of summation differs, so they agree only roughly. */
static husk_status check_reductions(hk_plan *plan, const tries *t, int index) {
    static float sums[2][MOST_OUTPUTS][MOST_CHANNELS];
    for (int j = 1; j < t->output_count && t->output_count == MOST_OUTPUTS; j++) {
        int64_t count = hk_count(t->outputs[index][j].tensor);
        float *own = sums[index > 0][j], *usual = sums[0][j], largest = 0;
        HK_TRY(hk_plan_read(plan, j, own, (size_t)count * sizeof *own));
        for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(usual[i]));
        for (int64_t i = 0; i < count; i++) {
            if (!(fabsf(own[i] - usual[i]) <= 1e-4f * largest))
                return hk_fail(HUSK_ERR_FAULT, "a reduction is off by %g", own[i] - usual[i]);
        }
    }
    return HUSK_OK;
}

static husk_status time_try(const sweep *s, const tries *t, int index, double *seconds) {
    hk_plan *plan = NULL;
    hk_launch_profile launches[MOST_LAUNCHES];
    hk_request request = request_of(t, index);
    const husk_tensor *result = request.outputs[0].tensor;
    HK_TRY(hk_plan_get(result->graph, &request, &plan));
    *seconds = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        HK_TRY(hk_plan_profile(plan, NULL, launches));
        *seconds = fmin(*seconds, seconds_of(plan, launches, t->output_count == MOST_OUTPUTS));
    }
    HK_TRY(check_reductions(plan, t, index));
    if (index == 0) return HUSK_OK;
    float largest = 0;
    HK_TRY(husk_read(s->differences[result->dtype != HUSK_F32], &largest, sizeof largest));
    return largest == 0 ? HUSK_OK : hk_fail(HUSK_ERR_FAULT, "its result is off by %g", largest);
}

/* A row that has failed becomes a comment. */
static int end_tries(const sweep *s, const tries *t) {
    int failures = 0;
    for (int i = 0; i < t->count; i++) {
        double seconds = 0;
        bool failed = time_try(s, t, i, &seconds) != HUSK_OK;
        timing row = {t->gemm, t->tilings[i], failed ? 0 : llround(seconds * 1e9)};
        int64_t fields[TIMING_FIELDS];
        memcpy(fields, &row, sizeof row);
        if (failed) printf("# %s: ", husk_last_error());
        for (int j = 0; j < TIMING_FIELDS; j++)
            printf("%" PRId64 "%c", fields[j], j + 1 < TIMING_FIELDS ? ' ' : '\n');
        failures += failed;
    }
    fflush(stdout);
    return failures;
}

static ending ending_of(const layer *l, int64_t kind) {
    if (kind == HK_GEMM_WEIGHT_GRAD || l->taps == 5 || (l->size == 1 && l->images < 1024)) return STORED;
    if (l->size > 1) return kind == HK_GEMM_CONV ? STATISTICS : MASKED_SUMS;
    if (kind == HK_GEMM_CONV) return l->filters > l->channels ? GELU : RESIDUAL;
    return l->filters < l->channels ? GELU_GRAD : STORED;
}

/* In bf16, planning leaves an operand in fp32 if it cannot be fetched in vectors, or if the GEMM is small. */
static int list_cases(const sweep *s, tries *all) {
    int count = 0;
    for (int64_t precision = HUSK_PRECISION_BF16; precision >= HUSK_PRECISION_FP32; precision--) {
        if (s->wanted[precision == HUSK_PRECISION_FP32 ? HK_GPU_FMA : HK_GPU_MMA] == 0) continue;
        for (const layer *l = layers; l < layers + HK_COUNT(layers); l++) {
            bool is_small = l->taps == 5 || l->images * l->size * l->size < 512;
            for (int64_t kind = HK_GEMM_CONV; kind <= HK_GEMM_WEIGHT_GRAD; kind++) {
                if (kind == HK_GEMM_DATA_GRAD && l->channels <= 4) continue;
                bool x = l->channels % 2 == 0, dy = l->filters % 2 == 0, weights = x && !is_small;
                int narrow = kind == HK_GEMM_CONV ? x + 2 * weights
                                                  : dy + 2 * (kind == HK_GEMM_DATA_GRAD ? weights : x);
                all[count++].gemm = (gemm_case){*l,
                                                kind,
                                                precision,
                                                precision == HUSK_PRECISION_BF16 ? narrow : 0,
                                                kind == HK_GEMM_CONV && l->taps == 5,
                                                ending_of(l, kind)};
            }
        }
    }
    return count;
}

static husk_status fill_values(husk_graph *graph, sweep *s) {
    husk_tensor *drawn = husk_random_int(graph, HUSK_SHAPE(VALUE_COUNT), -3, 4);
    for (int i = 0; i < 2; i++) {
        husk_dtype dtype = i ? HUSK_BF16 : HUSK_F32;
        s->values[i] = husk_input(graph, husk_dtype_name(dtype), dtype, HUSK_SHAPE(VALUE_COUNT));
        husk_array *array = husk_array_read(husk_cast(drawn, dtype));
        husk_status status = array ? husk_write(s->values[i], array->data, array->bytes) : hk_failure();
        husk_array_free(array);
        HK_TRY(status);
        husk_shape any = HUSK_SHAPE(husk_symbol(graph, "results"));
        s->results[i][0] = husk_input(graph, i ? "usual bf16" : "usual", dtype, any);
        s->results[i][1] = husk_input(graph, i ? "other bf16" : "other", dtype, any);
        husk_tensor *difference = husk_sub(husk_cast(s->results[i][0], HUSK_F32), s->results[i][1]);
        s->differences[i] = husk_max(husk_abs(difference), HUSK_AXES(0));
    }
    return husk_graph_status(graph);
}

int main(int argc, char **argv) {
    static tries all[HK_COUNT(layers) * 9];
    if (argc != 1 + HK_GPU_ENGINES) return fputs("usage: time_tilings FMA MMA WGMMA <TABLE\n", stderr), 2;
    setenv("HUSK_STRICT", "1", 1);
    sweep s = {0};
    for (int i = 0; i < HK_GPU_ENGINES; i++) s.wanted[i] = (int)strtol(argv[1 + i], NULL, 10);
    timing *known = read_timings(stdin, &s.known_count);
    s.known = known;
    s.random = (uint64_t)s.known_count;
    husk_device *device = husk_device_open(NULL);
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_status status = graph ? fill_values(graph, &s) : hk_failure();
    if (status == HUSK_OK) printf("# %s\n" TIMINGS_HEADER "\n", husk_device_name(device));

    /* The helpers build the next cases' kernels while one case is timed. */
    int count = list_cases(&s, all), failures = 0;
    for (int i = 0; i < count + CASES_AHEAD && status == HUSK_OK; i++) {
        if (i < count) status = begin_tries(&s, &all[i]);
        if (i >= CASES_AHEAD) failures += end_tries(&s, &all[i - CASES_AHEAD]);
    }
    if (status != HUSK_OK) fprintf(stderr, "time_tilings: %s\n", husk_last_error());
    husk_graph_free(graph);
    husk_device_free(device);
    free(known);
    return status != HUSK_OK || failures > 0;
}
