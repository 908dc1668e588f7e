#include "train/ema.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define NAME_PREFIX "unaveraged."

static husk_status add(hk_ema *ema, hk_pool *pool, const char *name, hk_variable *variable) {
    size_t size = sizeof NAME_PREFIX + strlen(name);
    char *full_name = hk_pool_alloc(pool, size, 1);
    hk_variable *average = full_name ? hk_variable_new_like(variable) : NULL;
    if (!average) return hk_failure();
    snprintf(full_name, size, NAME_PREFIX "%s", name);
    ema->names[ema->count] = full_name;
    ema->pairs[ema->count++] = (hk_average){variable, average};
    return HUSK_OK;
}

static bool is_new_statistic(const hk_ema *ema, const hk_selection *selection, const hk_variable *variable) {
    for (int i = 0; i < ema->count; i++)
        if (ema->pairs[i].of == variable) return false;
    for (int i = 0; i < selection->running_mean_count; i++)
        if (selection->running_means[i] == variable || selection->running_variances[i] == variable)
            return true;
    return false;
}

husk_status hk_ema_init(hk_ema *ema, hk_pool *pool, const husk_graph *graph, const hk_selection *selection,
                        double decay) {
    if (decay == 0) return HUSK_OK;
    const hk_named_list *variables = &graph->roles[HUSK_VARIABLES];
    size_t room = (size_t)selection->trained_count + (size_t)variables->count;
    *ema = (hk_ema){.decay = decay,
                    .pairs = hk_pool_alloc(pool, room, sizeof *ema->pairs),
                    .names = hk_pool_alloc(pool, room, sizeof *ema->names)};
    if (!ema->pairs || !ema->names) return hk_failure();
    for (int i = 0; i < selection->trained_count; i++)
        HK_TRY(add(ema, pool, selection->trained[i].name, selection->trained[i].parameter->variable));
    for (const hk_named *named = variables->items; named < variables->items + variables->count; named++)
        if (is_new_statistic(ema, selection, named->tensor->variable))
            HK_TRY(add(ema, pool, named->name, named->tensor->variable));
    int64_t largest = 0;
    for (int i = 0; i < ema->count; i++) largest = hk_max(largest, husk_shape_count(ema->pairs[i].of->shape));
    ema->spare = hk_variable_new(graph->device, HUSK_F32, HUSK_SHAPE(largest));
    return ema->spare ? HUSK_OK : hk_failure();
}

void hk_ema_free(hk_ema *ema) {
    for (int i = 0; i < ema->count; i++) hk_variable_release(ema->pairs[i].average);
    hk_variable_release(ema->spare);
}

/* All that can fail for lack of memory, before anything changes. Placed together, they lie in few buffers. */
static husk_status place(const hk_ema *ema) {
    hk_pool pool = {0};
    hk_variable **all = hk_pool_alloc(&pool, 2 * (size_t)ema->count + 1, sizeof *all);
    for (int i = 0; all && i < ema->count; i++) {
        all[i] = ema->pairs[i].of;
        all[ema->count + i] = ema->pairs[i].average;
    }
    if (all) all[2 * ema->count] = ema->spare;
    husk_status status = all ? hk_variables_place(all, 2 * ema->count + 1) : hk_failure();
    hk_pool_free(&pool);
    return status;
}

husk_status hk_ema_use(hk_ema *ema, bool averaged) {
    if (!ema->has_started || ema->in_use == averaged) return HUSK_OK;
    HK_TRY(place(ema));
    for (const hk_average *pair = ema->pairs; pair < ema->pairs + ema->count; pair++) {
        HK_TRY(hk_variable_resize(ema->spare, pair->of->shape));
        HK_TRY(hk_variable_copy_on_device(ema->spare, pair->of));
        HK_TRY(hk_variable_copy_on_device(pair->of, pair->average));
        HK_TRY(hk_variable_copy_on_device(pair->average, ema->spare));
    }
    ema->in_use = averaged;
    return HUSK_OK;
}

husk_status hk_ema_prepare_step(hk_ema *ema) {
    if (ema->has_started || ema->count == 0) return hk_ema_use(ema, false);
    HK_TRY(place(ema));
    for (int i = 0; i < ema->count; i++)
        HK_TRY(hk_variable_copy_on_device(ema->pairs[i].average, ema->pairs[i].of));
    ema->has_started = true;
    return HUSK_OK;
}

double hk_ema_share(const hk_ema *ema, int64_t done) {
    return 1 - fmin(ema->decay, (1 + (double)done) / (10 + (double)done));
}
