#include "train/groups.h"

#include <math.h>

#include "core/base/text.h"
#include "train/optimizer.h"
#include "train/pattern.h"
#include "train/schedule.h"

/* An orthogonal matrix's elements have a root mean square of 1 / sqrt(its longer side), and AdamW's about
 * 0.2. */
#define ADAMW_UPDATE_SIZE 0.2

/* `group` may be NULL. */
static husk_status method_of_group(const husk_group *group, const husk_trainer_opts *opts,
                                   hk_method *method) {
    *method = (hk_method){opts->optimizer, opts->schedule};
    if (group && group->optimizer) {
        method->optimizer = *group->optimizer;
        HK_TRY(hk_optimizer_complete(&method->optimizer));
    }
    if (group && group->schedule) {
        method->schedule = *group->schedule;
        if (method->schedule.kind == HUSK_SCHEDULE_DEFAULT) method->schedule.kind = opts->schedule.kind;
        if (method->schedule.updates == 0) method->schedule.updates = opts->schedule.updates;
        HK_TRY(hk_rate_schedule_complete(&method->schedule));
    }
    return HUSK_OK;
}

static husk_status check_group(const husk_group *group, const husk_graph *graph,
                               const husk_trainer_opts *opts) {
    HK_TRY(hk_pattern_check(group->pattern, graph, "group"));
    HK_TRY(hk_check_amount("a group's rate", group->rate));
    HK_TRY(hk_check_amount("a group's weight decay", group->weight_decay));
    HK_TRY(hk_check_reserved("group", group->reserved, HK_COUNT(group->reserved)));
    if ((group->rate > 0 || group->optimizer) && opts->optimizer.rate == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "a group's rate needs an optimizer whose own rate is above 0");
    hk_method method;
    if (method_of_group(group, opts, &method) == HUSK_OK) return HUSK_OK;
    hk_add_context("the group '%s'", group->pattern);
    return hk_failure();
}

husk_status hk_methods_init(hk_methods *methods, hk_pool *pool, const husk_graph *graph,
                            const husk_trainer_opts *opts) {
    if (opts->groups && opts->group_count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "`groups` has no effect without a `group_count`");
    if (opts->group_count < 0 || (opts->group_count > 0 && !opts->groups))
        return hk_fail(HUSK_ERR_ARGUMENT, "`groups` does not hold the %d groups that are counted",
                       opts->group_count);
    for (int i = 0; i < opts->group_count; i++) {
        if (!opts->groups[i].pattern) return hk_fail(HUSK_ERR_ARGUMENT, "group %d has no pattern", i);
        HK_TRY(check_group(&opts->groups[i], graph, opts));
    }
    /* Each may be Muon, and so bring AdamW along. */
    *methods = (hk_methods){hk_pool_alloc(pool, (size_t)opts->group_count + 1, 2 * sizeof(hk_method)), 1};
    return methods->items ? method_of_group(NULL, opts, methods->items) : hk_failure();
}

uint64_t hk_method_hash(uint64_t hash, const hk_method *method) {
    const husk_optimizer *optimizer = &method->optimizer;
    const husk_schedule *schedule = &method->schedule;
    bool constant = schedule->kind == HUSK_SCHEDULE_CONSTANT;
    const double numbers[] = {optimizer->kind,
                              optimizer->nesterov,
                              optimizer->momentum,
                              optimizer->beta2,
                              optimizer->epsilon,
                              optimizer->newton_schulz_steps,
                              optimizer->fixed_norm,
                              schedule->kind,
                              constant ? 0 : (double)schedule->updates,
                              (double)schedule->period,
                              schedule->gamma,
                              schedule->warmup,
                              schedule->end};
    return hk_hash(hash, numbers, sizeof numbers);
}

static int find_or_add(hk_methods *methods, const hk_method *method) {
    uint64_t hash = hk_method_hash(HK_HASH_START, method);
    for (int i = 0; i < methods->count; i++)
        if (hk_method_hash(HK_HASH_START, &methods->items[i]) == hash) return i;
    methods->items[methods->count] = *method;
    return methods->count++;
}

static husk_optimizer adamw_beside(const husk_optimizer *muon) {
    husk_optimizer adamw = husk_adamw(muon->rate);
    adamw.beta2 = muon->beta2;
    adamw.epsilon = muon->epsilon;
    adamw.weight_decay = 0;
    return adamw;
}

husk_status hk_settings_of(hk_named parameter, const husk_trainer_opts *opts, hk_methods *methods,
                           hk_trained *trained) {
    const husk_group *group = NULL;
    for (int i = 0; i < opts->group_count && !group; i++)
        if (hk_pattern_matches(opts->groups[i].pattern, parameter.name)) group = &opts->groups[i];
    hk_method method;
    HK_TRY(method_of_group(group, opts, &method));
    husk_optimizer *optimizer = &method.optimizer;

    husk_shape shape = parameter.tensor->shape;
    int64_t rows = shape.rank > 0 ? shape.dims[0] : 1, columns = hk_shape_product(shape, 1, shape.rank);
    if (optimizer->kind == HUSK_OPTIMIZER_MUON && hk_min(rows, columns) < 2) {
        if (optimizer->fixed_norm)
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "Muon with `fixed_norm` is only for matrices and filters: give '%s' a group with "
                           "another optimizer",
                           parameter.name);
        *optimizer = adamw_beside(optimizer);
    }
    double rate = group && group->rate > 0 ? group->rate : optimizer->rate, decay = optimizer->weight_decay;
    if (group && (group->weight_decay > 0 || group->no_decay))
        decay = group->no_decay ? 0 : group->weight_decay;
    /* The larger rate must not make the decay faster. */
    double boost = optimizer->kind == HUSK_OPTIMIZER_MUON && !optimizer->fixed_norm
                       ? ADAMW_UPDATE_SIZE * sqrt((double)hk_max(rows, columns))
                       : 1;
    *trained = (hk_trained){.name = parameter.name,
                            .parameter = parameter.tensor,
                            .rate_scale =
                                (float)(boost * (opts->optimizer.rate > 0 ? rate / opts->optimizer.rate : 1)),
                            .weight_decay = (float)(decay / boost),
                            .method = find_or_add(methods, &method)};
    return HUSK_OK;
}
