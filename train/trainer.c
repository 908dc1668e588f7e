/* Making and freeing a trainer, and reading what its steps left. */
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "train/optimizer.h"
#include "train/schedule.h"

static husk_status check_own_tensor(const husk_tensor *tensor, const husk_graph *graph, const char *what) {
    if (!tensor) return hk_null_handle(what);
    if (tensor->graph == graph) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the %s is not in the graph of the loss", what);
}

static husk_status check_scores(const husk_graph *graph, const husk_tensor *scores,
                                const husk_tensor *labels) {
    if (!scores && !labels) return HUSK_OK;
    if (!scores || !labels) return hk_fail(HUSK_ERR_ARGUMENT, "accuracy needs both `scores` and `labels`");
    HK_TRY(check_own_tensor(scores, graph, "tensor of scores"));
    HK_TRY(check_own_tensor(labels, graph, "tensor of labels"));
    bool fits = labels->shape.rank >= 1 && scores->shape.rank == labels->shape.rank + 1;
    for (int i = 0; fits && i < labels->shape.rank; i++)
        fits = hk_dims_agree(labels->shape.dims[i], scores->shape.dims[i ? i + 1 : 0]);
    if (fits && !hk_is_float(labels->dtype)) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_SHAPE,
        "accuracy needs scores [batch, classes, ...] and integer labels [batch, ...], not %s and %s %s",
        hk_shape_text(scores->shape).chars, husk_dtype_name(labels->dtype),
        hk_shape_text(labels->shape).chars);
}

static husk_status complete_opts(const husk_tensor *loss, husk_trainer_opts *opts) {
    HK_TRY(husk_graph_status(loss->graph));
    if (loss->dtype != HUSK_F32 || hk_count(loss) != 1)
        return hk_fail(HUSK_ERR_SHAPE, "a loss must be one f32, not %s %s: take its mean",
                       husk_dtype_name(loss->dtype), hk_shape_text(loss->shape).chars);
    HK_TRY(hk_optimizer_complete(&opts->optimizer));
    HK_TRY(hk_rate_schedule_complete(&opts->schedule));
    HK_TRY(hk_check_amount("the norm to clip at", opts->clip_norm));
    HK_TRY(hk_check_share("the decay of the average", opts->ema));
    HK_TRY(hk_check_amount("the number of steps to accumulate", opts->accumulate));
    if (opts->accumulate == 0) opts->accumulate = 1;
    if (opts->keep && opts->keep_count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "`keep` has no effect without a `keep_count`");
    if (opts->keep_count < 0 || (opts->keep_count > 0 && !opts->keep))
        return hk_fail(HUSK_ERR_ARGUMENT, "`keep` does not hold the %d tensors that are counted",
                       opts->keep_count);
    for (int i = 0; i < opts->keep_count; i++)
        HK_TRY(check_own_tensor(opts->keep[i], loss->graph, "tensor to keep"));
    return check_scores(loss->graph, opts->scores, opts->labels);
}

static void count_as_trainer_of_norms(const husk_trainer *trainer, int change) {
    for (int i = 0; i < trainer->selection.running_mean_count; i++)
        trainer->selection.running_means[i]->trainers += change;
}

static husk_status set_up(husk_trainer *trainer, husk_tensor *loss, husk_trainer_opts opts) {
    if (!loss) return hk_null_handle("loss");
    HK_TRY(complete_opts(loss, &opts));
    trainer->graph = hk_graph_retain(loss->graph);
    trainer->optimizer = opts.optimizer;
    trainer->schedule = opts.schedule;
    trainer->accumulate = opts.accumulate;
    trainer->clip_norm = opts.clip_norm;
    trainer->counters.rate = -1;
    trainer->known_faults = trainer->graph->reported_faults;
    HK_TRY(hk_select(&trainer->selection, &trainer->pool, loss, &opts));
    count_as_trainer_of_norms(trainer, 1);
    HK_TRY(hk_ema_init(&trainer->ema, &trainer->pool, trainer->graph, &trainer->selection, opts.ema));
    hk_own_nodes_begin(&trainer->nodes, trainer->graph);
    husk_status status = hk_trainer_build(trainer, loss, &opts);
    hk_own_nodes_end(&trainer->nodes, trainer->graph);
    return status;
}

husk_status hk_trainer_share_role(husk_trainer *trainer, const husk_graph *graph, husk_role role) {
    if (trainer->ranks.size == 1) return HUSK_OK;
    const hk_named_list *list = &graph->roles[role];
    hk_variable **variables = hk_alloc(list->count, sizeof *variables);
    husk_status status = hk_ranks_agree(&trainer->ranks, variables ? HUSK_OK : hk_failure());
    if (status == HUSK_OK) {
        for (int i = 0; i < list->count; i++) variables[i] = list->items[i].tensor->variable;
        status = hk_ranks_broadcast_variables(&trainer->ranks, variables, list->count);
    }
    free(variables);
    return status;
}

/* Ranks whose variables or settings differ would exchange arrays of other sizes, or drift apart. */
static husk_status join_ranks(husk_trainer *trainer) {
    if (trainer->ranks.size == 1) return HUSK_OK;
    uint64_t hash = hk_exchange_layout(trainer->exchange);
    for (husk_role role = HUSK_PARAMETERS; role <= HUSK_VARIABLES; role++) {
        const hk_named_list *list = &trainer->graph->roles[role];
        for (int i = 0; i < list->count; i++) {
            uint64_t bytes = hk_variable_bytes(list->items[i].tensor->variable);
            hash = hk_hash(hash, &bytes, sizeof bytes);
        }
    }
    HK_TRY(hk_ranks_compare(&trainer->ranks, hash, "model is"));
    HK_TRY(hk_ranks_compare(
        &trainer->ranks, hk_hash(HK_HASH_START, &trainer->loss_scale.first, sizeof(float)), "loss scale is"));
    HK_TRY(hk_ranks_compare(&trainer->ranks, hk_trainer_recipe(trainer), "optimizer or schedule is"));
    HK_TRY(hk_trainer_share_role(trainer, trainer->graph, HUSK_PARAMETERS));
    return hk_trainer_share_role(trainer, trainer->graph, HUSK_VARIABLES);
}

husk_trainer *hk_trainer_new(husk_tensor *loss, const husk_trainer_opts *opts, bool keep_loss) {
    husk_collective ranks;
    if (hk_ranks_adopt(&ranks, opts->collective) != HUSK_OK) return NULL;
    husk_trainer *trainer = hk_alloc(1, sizeof *trainer);
    if (!trainer) {
        hk_ranks_agree(&ranks, hk_failure());
        return NULL;
    }
    *trainer = (husk_trainer){.ranks = ranks, .keeps_loss = keep_loss};
    if (hk_ranks_agree(&ranks, set_up(trainer, loss, *opts)) == HUSK_OK && join_ranks(trainer) == HUSK_OK)
        return trainer;
    husk_trainer_free(trainer);
    return NULL;
}

husk_trainer *husk_trainer_new_sized(husk_tensor *loss, const husk_trainer_opts *opts, size_t size) {
    husk_trainer_opts own;
    return hk_read_opts(&own, sizeof own, opts, size) == HUSK_OK ? hk_trainer_new(loss, &own, true) : NULL;
}

void husk_trainer_free(husk_trainer *trainer) {
    if (!trainer) return;
    count_as_trainer_of_norms(trainer, -1);
    hk_exchange_free(trainer->exchange);
    for (int i = 0; i < trainer->owned_count; i++) {
        hk_plans_forget(trainer->graph, trainer->owned[i]);
        hk_variable_release(trainer->owned[i]);
    }
    if (trainer->nodes.first)
        hk_plans_forget_nodes(trainer->graph, trainer->nodes.first->id, trainer->nodes.count);
    hk_own_nodes_free(&trainer->nodes);
    hk_ema_free(&trainer->ema);
    hk_loss_scale_free(&trainer->loss_scale);
    free(trainer->owned);
    hk_pool_free(&trainer->pool);
    husk_graph_free(trainer->graph);
    free(trainer);
}

uint64_t hk_trainer_recipe(const husk_trainer *trainer) {
    const husk_optimizer *optimizer = &trainer->optimizer;
    const husk_schedule *schedule = &trainer->schedule;
    bool constant = schedule->kind == HUSK_SCHEDULE_CONSTANT;
    const double numbers[] = {optimizer->kind,          optimizer->nesterov,
                              optimizer->rate,          optimizer->momentum,
                              optimizer->beta2,         optimizer->epsilon,
                              schedule->kind,           constant ? 0 : (double)schedule->updates,
                              (double)schedule->period, schedule->gamma,
                              schedule->warmup,         schedule->end,
                              trainer->accumulate,      trainer->clip_norm};
    uint64_t hash = hk_hash(HK_HASH_START, numbers, sizeof numbers);
    for (int i = 0; i < trainer->selection.trained_count; i++) {
        const hk_trained *trained = &trainer->selection.trained[i];
        hash = hk_hash(hash, (const float[]){trained->rate_scale, trained->weight_decay}, 2 * sizeof(float));
        /* What was added later counts only where it is used, so that earlier files have the same hash. */
        const hk_method *method = hk_method_of(&trainer->selection.methods, trained);
        if (trained->method > 0 || method->optimizer.kind == HUSK_OPTIMIZER_MUON)
            hash = hk_method_hash(hash, method);
    }
    return trainer->ema.decay > 0 ? hk_hash(hash, &trainer->ema.decay, sizeof(double)) : hash;
}

static husk_status read_kept(husk_trainer *trainer, const hk_output *kept, void *data, size_t bytes) {
    if (!trainer->has_stepped) return hk_fail(HUSK_ERR_ARGUMENT, "the trainer has not taken a step yet");
    hk_variable *value = kept->destination;
    if (!data || bytes != hk_variable_bytes(value))
        return hk_fail(HUSK_ERR_SHAPE,
                       "the step kept %s %s, which takes %zu bytes, but there is room for %zu",
                       husk_dtype_name(value->dtype), hk_shape_text(value->shape).chars,
                       hk_variable_bytes(value), data ? bytes : 0);
    HK_TRY(husk_graph_wait(trainer->graph));
    return hk_variable_read(value, data);
}

husk_status husk_trainer_loss(husk_trainer *trainer, float *loss) {
    if (!trainer) return hk_null_handle("trainer");
    return read_kept(trainer, &trainer->kept[trainer->kept_count - 1], loss, sizeof *loss);
}

husk_status husk_trainer_read(husk_trainer *trainer, const husk_tensor *kept, void *data, size_t bytes) {
    if (!trainer || !kept) return hk_null_handle(trainer ? "tensor" : "trainer");
    for (int i = 0; i < trainer->kept_count; i++)
        if (trainer->kept_as_given[i] == kept) return read_kept(trainer, &trainer->kept[i], data, bytes);
    return hk_fail(HUSK_ERR_ARGUMENT, "steps do not keep this tensor: list it in the trainer's `keep`");
}

husk_status hk_trainer_gradient_norm(const husk_trainer *trainer, int parameter, double *norm) {
    HK_TRY(hk_last_update_norm(trainer->graph, trainer->sums ? &trainer->apply : &trainer->step, parameter,
                               norm));
    float scale[HK_SCALE_ELEMENTS];
    HK_TRY(hk_loss_scale_read(&trainer->loss_scale, scale));
    if (trainer->loss_scale.state) *norm = isfinite(*norm) ? *norm / scale[HK_SCALE_BEFORE] : NAN;
    if (!trainer->sums) return HUSK_OK;
    float weight = (float)trainer->applied_rows;
    if (trainer->weight_sum) HK_TRY(hk_variable_read(trainer->weight_sum, &weight));
    *norm = weight > 0 ? *norm / weight : 0;
    return HUSK_OK;
}

husk_status hk_trainer_device_totals(husk_trainer *trainer, float totals[HK_TOTAL_COUNT]) {
    for (int i = 0; i < HK_TOTAL_COUNT; i++) totals[i] = 0;
    HK_TRY(husk_graph_wait(trainer->graph));
    for (int i = 0; i < HK_TOTAL_COUNT; i++)
        if (trainer->totals[i]) HK_TRY(hk_variable_read(trainer->totals[i], &totals[i]));
    return HUSK_OK;
}

husk_status hk_trainer_set_device_totals(husk_trainer *trainer, const float totals[HK_TOTAL_COUNT]) {
    for (int i = 0; i < HK_TOTAL_COUNT; i++)
        if (trainer->totals[i]) HK_TRY(hk_variable_write(trainer->totals[i], &totals[i]));
    return HUSK_OK;
}

husk_status husk_trainer_metrics(husk_trainer *trainer, husk_metrics *metrics) {
    if (!trainer) return hk_null_handle("trainer");
    if (!metrics) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the metrics");
    /* Ranks pool their totals at each update. */
    float recent[HK_TOTAL_COUNT] = {0};
    if (trainer->ranks.size == 1) HK_TRY(hk_trainer_device_totals(trainer, recent));

    double totals[HK_TOTAL_COUNT];
    for (int i = 0; i < HK_TOTAL_COUNT; i++) totals[i] = trainer->counters.totals[i] + recent[i];
    double rows = totals[HK_TOTAL_ROWS];
    *metrics = (husk_metrics){.samples = (int64_t)rows, .loss = NAN, .accuracy = NAN};
    double weight = trainer->totals[HK_TOTAL_WEIGHT] ? totals[HK_TOTAL_WEIGHT] : rows;
    if (rows > 0) metrics->loss = weight > 0 ? totals[HK_TOTAL_LOSS] / weight : 0;
    if (rows > 0 && trainer->totals[HK_TOTAL_CORRECT]) metrics->accuracy = totals[HK_TOTAL_CORRECT] / rows;
    return HUSK_OK;
}

husk_status husk_trainer_reset_metrics(husk_trainer *trainer) {
    if (!trainer) return hk_null_handle("trainer");
    hk_trainer_counters *counters = &trainer->counters;
    for (int i = 0; i < HK_TOTAL_COUNT; i++) counters->totals[i] = 0;
    counters->recent_steps = counters->recent_rows = 0;
    return hk_trainer_set_device_totals(trainer, (const float[HK_TOTAL_COUNT]){0});
}

/* Where the trainer stands, or will once it has taken back the steps that a reported fault has lost. */
static hk_milestone standing(const husk_trainer *trainer) {
    hk_milestone counted = {trainer->counters.steps, trainer->counters.updates}, made;
    bool has_lost_steps = trainer->known_faults != trainer->graph->reported_faults;
    return has_lost_steps && hk_update_log_last_made(&trainer->log, &made) == HUSK_OK ? made : counted;
}

int64_t husk_trainer_steps(const husk_trainer *trainer) {
    return trainer ? standing(trainer).steps : 0;
}

double hk_trainer_peak_rate(const husk_trainer *trainer) {
    return trainer->counters.rate >= 0 ? trainer->counters.rate : trainer->optimizer.rate;
}

double hk_trainer_rate_at(const husk_trainer *trainer, int64_t done) {
    return hk_trainer_peak_rate(trainer) * hk_rate_factor(&trainer->schedule, done);
}

double husk_trainer_rate(const husk_trainer *trainer) {
    return trainer ? hk_trainer_rate_at(trainer, standing(trainer).updates) : 0;
}

husk_status husk_trainer_set_rate(husk_trainer *trainer, double rate) {
    if (!trainer) return hk_null_handle("trainer");
    HK_TRY(hk_check_amount("the learning rate", rate));
    trainer->counters.rate = rate;
    return HUSK_OK;
}

husk_status husk_trainer_use_ema(husk_trainer *trainer, bool averaged) {
    if (!trainer) return hk_null_handle("trainer");
    if (trainer->ema.decay == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the trainer keeps no average: give it an `ema`");
    return hk_ema_use(&trainer->ema, averaged);
}

husk_status husk_trainer_loss_scale(husk_trainer *trainer, double *scale, int64_t *skipped) {
    if (!trainer) return hk_null_handle("trainer");
    float state[HK_SCALE_ELEMENTS];
    HK_TRY(husk_graph_wait(trainer->graph));
    HK_TRY(hk_loss_scale_read(&trainer->loss_scale, state));
    if (scale) *scale = state[HK_SCALE_NOW];
    if (skipped) *skipped = (int64_t)state[HK_SCALE_SKIPPED_RUNS];
    return HUSK_OK;
}
