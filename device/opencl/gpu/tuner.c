#include "device/opencl/gpu/tuner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/binary_cache.h"
#include "device/opencl/executable.h"
#include "device/opencl/gpu/tiling.h"
#include "device/opencl/gpu/trial.h"

/* A smaller gain over the default may be noise. */
#define LEAST_GAIN 1.02
#define RANKED 2000
#define TRIES_PER_TILE 3

/* --- Stored winners ------------------------------------------------------------------------------------- */

typedef struct cache_key {
    char chars[512];
} cache_key;

static cache_key key_of(const hk_cl_device *device) {
    cache_key key;
    const husk_device_info *info = &device->base.info;
    snprintf(key.chars, sizeof key.chars, "tunings of %zu bytes\n%s\n%s\n%s", sizeof(hk_gpu_attrs),
             info->platform, info->name, info->driver);
    return key;
}

static size_t table_bytes(const hk_gpu_tunings *tunings) {
    return (size_t)tunings->count * sizeof *tunings->entries;
}

static uint64_t name_of(const hk_gpu_tunings *tunings) {
    return tunings->count == 0 ? 0 : hk_hash(HK_HASH_START, tunings->entries, table_bytes(tunings));
}

static hk_gpu_tunings load(const hk_cl_device *device) {
    size_t bytes = 0;
    void *entries = hk_binary_cache_load(key_of(device).chars, &bytes);
    int count = entries ? (int)(bytes / sizeof(hk_gpu_attrs)) : 0;
    return (hk_gpu_tunings){entries, count, count};
}

void hk_gpu_load_tunings(hk_cl_device *device) {
    if (device->hardware.family != HK_CL_GPU) return;
    device->tunings = load(device);
    device->base.tuning = name_of(&device->tunings);
}

static hk_gpu_attrs *find(const hk_gpu_tunings *tunings, const hk_gpu_problem *problem) {
    for (int i = 0; i < tunings->count; i++)
        if (memcmp(&tunings->entries[i].problem, problem, sizeof *problem) == 0) return &tunings->entries[i];
    return NULL;
}

const hk_gpu_tiling *hk_gpu_tuned(const hk_cl_device *device, const hk_gpu_problem *problem) {
    const hk_gpu_attrs *entry = find(&device->tunings, problem);
    return entry ? &entry->tiling : NULL;
}

static husk_status put(hk_gpu_tunings *tunings, const hk_gpu_attrs *winner) {
    if (!hk_reserve(&tunings->entries, &tunings->capacity, tunings->count + 1, sizeof *winner))
        return HUSK_ERR_MEMORY;
    hk_gpu_attrs *entry = find(tunings, &winner->problem);
    *(entry ? entry : &tunings->entries[tunings->count++]) = *winner;
    return HUSK_OK;
}

/* Adds to what is on disk now, which another process may have changed. */
static husk_status store(hk_cl_device *device, const hk_gpu_attrs *winner) {
    hk_gpu_tunings tunings = load(device);
    husk_status status = put(&tunings, winner);
    if (status == HUSK_OK)
        hk_binary_cache_store(key_of(device).chars, (const unsigned char *)tunings.entries,
                              table_bytes(&tunings));
    free(tunings.entries);
    HK_TRY(status);
    free(device->tunings.entries);
    hk_gpu_load_tunings(device);
    atomic_fetch_add(&device->base.kernel_generation, 1);
    if (hk_gpu_tuned(device, &winner->problem)) return HUSK_OK;
    return hk_fail(HUSK_ERR_IO, "cannot store tunings under $XDG_CACHE_HOME/husk or ~/.cache/husk");
}

/* --- Timing --------------------------------------------------------------------------------------------- */

typedef struct contest {
    hk_cl_device *device;
    hk_gpu_trial trial;
    hk_gpu_tiling winner;
    hk_tuning_result result;
} contest;

/* The candidate's time, or infinity if it fails. NULL is the baseline. */
static double enter(contest *c, const hk_gpu_tiling *tiling) {
    double time = 0;
    int struck_off = atomic_load(&c->device->struck_off_count);
    c->device->baseline_only = !tiling;
    husk_status status = hk_gpu_trial_run(&c->trial, tiling, &time);
    c->device->baseline_only = false;
    c->result.tried++;
    /* A driver that refuses one tiling may well take the others. */
    bool refused = atomic_exchange(&c->device->struck_off_count, struck_off) != struck_off;
    if (status != HUSK_OK)
        hk_notice("a candidate for %s is left out: %s", c->result.kernel, husk_last_error());
    if (status != HUSK_OK || refused) {
        c->result.failed++;
        return INFINITY;
    }
    if (tiling) time += hk_gpu_summing_time(&c->trial.problem, tiling->parts);
    if (time < c->result.best_time && (c->result.tried == 1 || time * LEAST_GAIN < c->result.default_time)) {
        c->result.best_time = time;
        c->winner = tiling ? *tiling : (hk_gpu_tiling){0};
    }
    return time;
}

/* The model errs alike on tilings that differ only in details, so each shape of tile gets few tries. */
static bool has_had_its_turn(const hk_gpu_candidate *candidates, int index) {
    const hk_gpu_tiling *own = &candidates[index].tiling;
    int alike = 0;
    for (int i = 0; i < index; i++) {
        const hk_gpu_tiling *other = &candidates[i].tiling;
        alike += other->m == own->m && other->n == own->n && other->patched == own->patched;
    }
    return alike >= TRIES_PER_TILE;
}

static husk_status hold(contest *c, const hk_gpu_limits *limits, const hk_tuning_opts *opts) {
    hk_gpu_candidate *candidates = hk_alloc(RANKED, sizeof *candidates);
    if (!candidates) return HUSK_ERR_MEMORY;
    int count = hk_gpu_rank_tilings(&c->trial.problem, limits, 0, candidates, RANKED);
    for (int i = 0; i < count && c->result.tried < opts->candidates; i++) {
        if (has_had_its_turn(candidates, i)) continue;
        double time = enter(c, &candidates[i].tiling);
        if (i == 0) c->result.default_time = time;
    }
    free(candidates);
    if (opts->baseline && !c->trial.problem.pooled) c->result.baseline_time = enter(c, NULL);
    if (isinf(c->result.best_time))
        return hk_fail(HUSK_ERR_DEVICE, "no candidate for %s works", c->result.kernel);
    return store(c->device, &(hk_gpu_attrs){c->trial.problem, c->winner});
}

static husk_status tune_product(hk_cl_device *device, const husk_tensor *node, const hk_tuning_opts *opts) {
    const hk_gpu_problem *p = &((const hk_gpu_attrs *)node->attrs)->problem;
    hk_cl_target target = {.device = device, .hardware = &device->hardware};
    hk_gpu_limits limits;
    if (!hk_gpu_limits_for(&target, (husk_precision)p->precision, &limits)) return HUSK_OK;
    contest c = {
        .device = device,
        .result = {hk_gpu_kernel_name(p), node->layer, p->rows, p->columns, p->depth, .best_time = INFINITY}};
    husk_status status = hk_gpu_trial_begin(&device->base, p, &c.trial);
    if (status == HUSK_OK) status = hold(&c, &limits, opts);
    hk_gpu_trial_free(&c.trial);
    if (status == HUSK_OK && opts->report) opts->report(&c.result, opts->context);
    return status;
}

husk_status hk_gpu_tune(hk_executable *executable, const hk_tuning_opts *opts) {
    const hk_cl_executable *compiled = (const hk_cl_executable *)executable;
    const husk_graph *graph = compiled->schedule.program->graph;
    hk_gpu_tunings seen = {0};
    husk_status status =
        opts->candidates > 0 ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "there must be a candidate");
    for (int id = 0; id < graph->node_count && status == HUSK_OK; id++) {
        const husk_tensor *node = graph->nodes[id];
        const hk_gpu_attrs *attrs = node->attrs;
        if (node->op != &hk_gpu_op_product || find(&seen, &attrs->problem)) continue;
        status = put(&seen, attrs);
        if (status == HUSK_OK) status = tune_product(compiled->device, node, opts);
    }
    free(seen.entries);
    return status;
}
