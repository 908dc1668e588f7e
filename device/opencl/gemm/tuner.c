#include "device/opencl/gemm/tuner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/gemm/clblast.h"
#include "device/opencl/runtime/binary_cache.h"
#include "device/opencl/runtime/executable.h"

/* A smaller gain over the default may be noise. */
#define LEAST_GAIN 1.02

/* --- Stored winners ------------------------------------------------------------------------------------- */

hk_cl_cache_key hk_cl_tuning_key(const hk_cl_device *device) {
    hk_cl_cache_key key;
    const husk_device_info *info = &device->base.info;
    const hk_cl_hardware *hardware = &device->hardware;
    char family[64] = "gpu";
    if (hardware->family != HK_CL_GPU)
        snprintf(family, sizeof family, "cpu %d x %d", hardware->compute_units, hardware->vector_width);
    snprintf(key.chars, sizeof key.chars, HK_CL_TUNING_KEYS "%zu bytes for %s\n%s\n%s\n%s",
             sizeof(hk_cl_tuning), family, info->platform, info->name, info->driver);
    return key;
}

static size_t table_bytes(const hk_cl_tunings *tunings) {
    return (size_t)tunings->count * sizeof *tunings->entries;
}

static uint64_t name_of(const hk_cl_tunings *tunings) {
    return tunings->count == 0 ? 0 : hk_hash(HK_HASH_START, tunings->entries, table_bytes(tunings));
}

static hk_cl_tunings load(const hk_cl_device *device) {
    size_t bytes = 0;
    void *entries = hk_binary_cache_load(hk_cl_tuning_key(device).chars, &bytes);
    int count = entries ? (int)(bytes / sizeof(hk_cl_tuning)) : 0;
    return (hk_cl_tunings){entries, count, count};
}

void hk_cl_load_tunings(hk_cl_device *device) {
    device->tunings = load(device);
    device->base.tuning = name_of(&device->tunings);
}

husk_status hk_cl_adopt_tunings(hk_cl_device *device, const void *table, size_t bytes) {
    int count = (int)(bytes / sizeof(hk_cl_tuning));
    hk_cl_tunings tunings = {hk_alloc((size_t)count, sizeof(hk_cl_tuning)), count, count};
    if (!tunings.entries) return HUSK_ERR_MEMORY;
    memcpy(tunings.entries, table, table_bytes(&tunings));
    free(device->tunings.entries);
    device->tunings = tunings;
    device->base.tuning = name_of(&tunings);
    return HUSK_OK;
}

static hk_cl_tuning *find(const hk_cl_tunings *tunings, const hk_gemm_problem *problem) {
    for (int i = 0; i < tunings->count; i++)
        if (memcmp(&tunings->entries[i].problem, problem, sizeof *problem) == 0) return &tunings->entries[i];
    return NULL;
}

const hk_cl_choice *hk_cl_tuned(const hk_cl_device *device, const hk_gemm_problem *problem) {
    const hk_cl_tuning *entry = find(&device->tunings, problem);
    return entry ? &entry->choice : NULL;
}

static husk_status put(hk_cl_tunings *tunings, const hk_cl_tuning *winner) {
    if (!hk_reserve(&tunings->entries, &tunings->capacity, tunings->count + 1, sizeof *winner))
        return HUSK_ERR_MEMORY;
    hk_cl_tuning *entry = find(tunings, &winner->problem);
    *(entry ? entry : &tunings->entries[tunings->count++]) = *winner;
    return HUSK_OK;
}

/* Adds to what is on disk now, which another process may have changed. */
static husk_status store(hk_cl_device *device, const hk_cl_tuning *winner) {
    hk_cl_tunings tunings = load(device);
    husk_status status = put(&tunings, winner);
    if (status == HUSK_OK)
        hk_binary_cache_store(hk_cl_tuning_key(device).chars, (const unsigned char *)tunings.entries,
                              table_bytes(&tunings));
    free(tunings.entries);
    HK_TRY(status);
    free(device->tunings.entries);
    hk_cl_load_tunings(device);
    if (hk_cl_tuned(device, &winner->problem)) return HUSK_OK;
    return hk_fail(HUSK_ERR_IO, "cannot store tunings under $XDG_CACHE_HOME/husk or ~/.cache/husk");
}

/* --- Timing --------------------------------------------------------------------------------------------- */

/* The candidate's time, or infinity if it fails. */
static double time_of(hk_cl_contest *c, const hk_cl_choice *choice) {
    hk_cl_device *device = c->target->device;
    double time = 0;
    int disabled_kernels = atomic_load(&device->disabled_count);
    husk_status status = c->search->run(c, choice, &time);
    /* A driver that refuses one tiling may well take the others. */
    bool refused = atomic_exchange(&device->disabled_count, disabled_kernels) != disabled_kernels;
    if (status != HUSK_OK)
        hk_notice("a candidate for %s is left out: %s", c->result.kernel, husk_last_error());
    return status == HUSK_OK && !refused ? time : INFINITY;
}

void hk_cl_enter(hk_cl_contest *c, const hk_cl_choice *choice) {
    if (!choice && !hk_cl_has_clblast(c->target->device)) return;
    double time = time_of(c, choice);
    bool first = ++c->result.tried == 1;
    c->result.failed += isinf(time) != 0;
    if (first) c->result.default_time = time;
    if (!choice) c->result.baseline_time = time;
    if (time < c->result.best_time && (first || time * LEAST_GAIN < c->result.default_time)) {
        c->result.best_time = time;
        c->winner = choice ? *choice : (hk_cl_choice){0};
    }
}

static husk_status hold(hk_cl_contest *c, const hk_gemm_problem *problem) {
    hk_cl_device *device = c->target->device;
    husk_status status = hk_cl_trial_begin(&device->base, problem, &c->trial);
    if (status == HUSK_OK) status = c->search->propose(c);
    hk_cl_trial_free(&c->trial);
    HK_TRY(status);
    if (isinf(c->result.best_time))
        return hk_fail(HUSK_ERR_DEVICE, "no candidate for %s works", c->result.kernel);
    HK_TRY(store(device, &(hk_cl_tuning){*problem, c->winner}));
    if (c->opts->report) c->opts->report(&c->result, c->opts->context);
    return HUSK_OK;
}

husk_status hk_cl_tune_with(const hk_cl_search *search, hk_executable *executable,
                            const hk_tuning_opts *opts) {
    const hk_cl_executable *compiled = (const hk_cl_executable *)executable;
    const husk_graph *graph = compiled->schedule.program->graph;
    hk_cl_target target = {.device = compiled->device, .hardware = &compiled->device->hardware};
    if (opts->candidates <= 0) return hk_fail(HUSK_ERR_ARGUMENT, "there must be a candidate");
    if (target.device->baseline_only) return HUSK_OK;
    hk_cl_tunings seen = {0};
    husk_status status = HUSK_OK;
    for (int id = 0; id < graph->node_count && status == HUSK_OK; id++) {
        const husk_tensor *node = graph->nodes[id];
        hk_gemm_problem p;
        const char *kernel = NULL;
        if (!search->recognize(&target, node, &p, &kernel) || find(&seen, &p)) continue;
        hk_cl_contest contest = {
            .target = &target,
            .search = search,
            .node = node,
            .opts = opts,
            .result = {kernel, node->layer, p.rows, p.columns, p.depth, .best_time = INFINITY}};
        status = put(&seen, &(hk_cl_tuning){.problem = p});
        if (status == HUSK_OK) status = hold(&contest, &p);
    }
    free(seen.entries);
    return status;
}
