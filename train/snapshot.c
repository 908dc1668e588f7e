#include "train/snapshot.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/files.h"
#include "core/ops/leaf.h"
#include "io/checkpoint/codec.h"
#include "io/file.h"
#include "train/optimizer.h"

#define TRAINER_RECORD "trainer"

/* All that decides a result's last bits, besides the data and the options. */
enum { BUILD, DEVICE, DRIVER, KERNELS, PRECISION, TUNING, RANKS, CONDITION_COUNT };
static const char *const condition_names[CONDITION_COUNT] = {
    "build", "device", "driver", "kernels", "precision", "tuning", "number of ranks"};
#define CONDITION_BYTES 128
#define KEPT_SYMBOLS 8

typedef struct trainer_record {
    int64_t optimizer_kind;
    uint64_t recipe, seed, random_counter;
    hk_trainer_counters counters;
    double device_totals[HK_TOTAL_COUNT];
    char conditions[CONDITION_COUNT][CONDITION_BYTES];
    double weight_sum;
    int64_t nominal_sizes[KEPT_SYMBOLS];  /* they decide the kernels of steps whose batches vary */
    double loss_scale[HK_SCALE_ELEMENTS]; /* zeros without one */
    int64_t has_ema;                      /* the model is the average, and the state has the trained values */
} trainer_record;

static void code_record(hk_codec *codec, trainer_record *record) {
    hk_trainer_counters *counters = &record->counters;
    hk_code_count(codec, &record->optimizer_kind, INT32_MAX);
    hk_code_word(codec, &record->recipe);
    hk_code_word(codec, &record->seed);
    hk_code_word(codec, &record->random_counter);
    hk_code_count(codec, &counters->steps, HK_MOST_COUNT);
    hk_code_count(codec, &counters->updates, HK_MOST_COUNT);
    hk_code_count(codec, &counters->pending_steps, INT32_MAX);
    hk_code_count(codec, &counters->pending_rows, INT32_MAX);
    hk_code_count(codec, &counters->recent_steps, HK_MOST_COUNT);
    hk_code_count(codec, &counters->recent_rows, HK_MOST_COUNT);
    hk_code_real(codec, &counters->rate);
    for (int i = 0; i < HK_TOTAL_WEIGHT; i++) {
        hk_code_real(codec, &counters->totals[i]);
        hk_code_real(codec, &record->device_totals[i]);
    }
    for (int i = 0; i < CONDITION_COUNT; i++) hk_code_chars(codec, record->conditions[i], CONDITION_BYTES);
    /* A record that ends here is from a trainer that weighed every step by its rows. */
    if (codec->reading && codec->unread_bytes == 0) {
        counters->totals[HK_TOTAL_WEIGHT] = counters->totals[HK_TOTAL_ROWS];
        record->device_totals[HK_TOTAL_WEIGHT] = record->device_totals[HK_TOTAL_ROWS];
        record->weight_sum = (double)counters->pending_rows;
        return;
    }
    hk_code_real(codec, &counters->totals[HK_TOTAL_WEIGHT]);
    hk_code_real(codec, &record->device_totals[HK_TOTAL_WEIGHT]);
    hk_code_real(codec, &record->weight_sum);
    for (int i = 0; i < KEPT_SYMBOLS; i++)
        hk_code_count(codec, &record->nominal_sizes[i], 2 * HK_MAX_ELEMENTS);
    if (codec->reading && codec->unread_bytes == 0) return;
    for (int i = 0; i < HK_SCALE_ELEMENTS; i++) hk_code_real(codec, &record->loss_scale[i]);
    hk_code_count(codec, &record->has_ema, 1);
}

static bool is_count(double value) {
    return value >= 0 && value <= (double)HK_MOST_COUNT;
}

static void describe_conditions(const husk_trainer *trainer, char conditions[][CONDITION_BYTES]) {
    const husk_graph *graph = trainer->graph;
    const husk_device *device = graph->device;
    snprintf(conditions[BUILD], CONDITION_BYTES, "%s, compiler %.80s", husk_version_string(), __VERSION__);
    snprintf(conditions[DEVICE], CONDITION_BYTES, "%.100s, %d units", device->info.name,
             device->info.compute_units);
    snprintf(conditions[DRIVER], CONDITION_BYTES, "%s", device->info.driver);
    snprintf(conditions[KERNELS], CONDITION_BYTES, "%s%s", device->info.kernels,
             graph->opts.no_fusion ? " without fusion" : "");
    snprintf(conditions[PRECISION], CONDITION_BYTES, "%s",
             husk_precision_name(hk_resolve_precision(graph, true)));
    snprintf(conditions[TUNING], CONDITION_BYTES, "%llx", (unsigned long long)device->tuning);
    snprintf(conditions[RANKS], CONDITION_BYTES, "%d", trainer->ranks.size);
}

/* The optimizer's state, the sums if they hold something, the values that the averages have displaced, and
 * the companions'. The caller frees it. */
static hk_state *list_state(const husk_trainer *trainer, const trainer_record *record,
                            const hk_companions *companions, int *count) {
    int own = record->counters.pending_rows > 0 ? trainer->state_count : trainer->optimizer_state_count;
    int averaged = record->has_ema ? trainer->ema.count : 0;
    hk_state *state = hk_alloc((size_t)own + averaged + companions->state_count, sizeof *state);
    *count = 0;
    for (int i = 0; state && i < own; i++) state[(*count)++] = trainer->state[i];
    for (int i = 0; state && i < averaged; i++)
        state[(*count)++] = (hk_state){trainer->ema.names[i], trainer->ema.pairs[i].average};
    for (int i = 0; state && i < companions->state_count; i++) state[(*count)++] = companions->state[i];
    return state;
}

/* --- Saving ------------------------------------------------------------------------------------------ */

static husk_status check_finite(hk_named named) {
    hk_variable *variable = named.tensor->variable;
    if (variable->dtype != HUSK_F32) return HUSK_OK;
    size_t count = hk_variable_bytes(variable) / sizeof(float);
    float *values = hk_resize(NULL, count + 1, sizeof *values);
    if (!values) return hk_failure();
    husk_status status = hk_variable_read(variable, values);
    /* A variable of the program's own may well hold an infinity, such as a mask. */
    bool may_be_infinite = named.tensor->op != &hk_op_parameter;
    for (size_t i = 0; i < count && status == HUSK_OK; i++)
        if (isnan(values[i]) || (isinf(values[i]) && !may_be_infinite))
            status =
                hk_fail(HUSK_ERR_FAULT,
                        "training has diverged: '%s' is not finite; try a lower learning rate", named.name);
    free(values);
    return status;
}

husk_status hk_check_weights(const husk_graph *graph) {
    for (husk_role role = HUSK_PARAMETERS; role <= HUSK_VARIABLES; role++)
        for (int i = 0; i < graph->roles[role].count; i++) HK_TRY(check_finite(graph->roles[role].items[i]));
    return HUSK_OK;
}

static husk_status write_file(husk_trainer *trainer, const char *path, const hk_companions *companions,
                              hk_record run) {
    float totals[HK_TOTAL_COUNT], weight_sum = 0;
    HK_TRY(hk_trainer_device_totals(trainer, totals));
    if (trainer->weight_sum && trainer->counters.pending_rows > 0)
        HK_TRY(hk_variable_read(trainer->weight_sum, &weight_sum));
    trainer_record record = {.optimizer_kind = trainer->optimizer.kind,
                             .recipe = hk_trainer_recipe(trainer),
                             .seed = trainer->graph->opts.seed,
                             .random_counter = trainer->graph->random_counter,
                             .counters = trainer->counters,
                             .weight_sum = weight_sum,
                             .has_ema = trainer->ema.in_use};
    HK_TRY(hk_loss_scale_store(&trainer->loss_scale, record.loss_scale));
    HK_TRY(hk_check_weights(trainer->graph));
    for (int i = 0; i < HK_TOTAL_COUNT; i++) record.device_totals[i] = totals[i];
    for (int i = 0; i < hk_min(trainer->graph->symbol_count, KEPT_SYMBOLS); i++)
        record.nominal_sizes[i] = trainer->graph->symbols[i].nominal[true];
    describe_conditions(trainer, record.conditions);

    hk_codec codec = {0};
    code_record(&codec, &record);
    hk_record records[] = {{TRAINER_RECORD, codec.written.chars, codec.written.length}, run};
    hk_checkpoint_extras extras = {.records = records, .record_count = run.data ? 2 : 1};
    hk_state *state = list_state(trainer, &record, companions, &extras.state_count);
    extras.state = state;
    husk_status status =
        state && !codec.written.failed ? hk_checkpoint_save(companions->model, path, &extras) : hk_failure();
    free(state);
    hk_text_free(&codec.written);
    return status;
}

husk_status hk_snapshot_save(husk_trainer *trainer, const char *path, const hk_companions *companions,
                             hk_record run) {
    HK_TRY(hk_ranks_agree(&trainer->ranks, hk_trainer_take_back_lost_steps(trainer)));
    if (trainer->ranks.size > 1 && trainer->counters.pending_steps > 0)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "ranks can save only between updates: call husk_trainer_flush() first");
    bool was_in_use = trainer->ema.in_use;
    HK_TRY(hk_ranks_agree(&trainer->ranks, hk_ema_use(&trainer->ema, true)));
    husk_status status = hk_trainer_share_role(trainer, trainer->graph, HUSK_VARIABLES);
    if (status == HUSK_OK && trainer->ranks.rank == 0) status = write_file(trainer, path, companions, run);
    husk_status put_back = hk_ema_use(&trainer->ema, was_in_use);
    return hk_ranks_agree(&trainer->ranks, status != HUSK_OK ? status : put_back);
}

husk_status husk_trainer_save(husk_trainer *trainer, const char *path) {
    if (!trainer) return hk_null_handle("trainer");
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the path to save to is NULL");
    return hk_snapshot_save(trainer, path, &(hk_companions){.model = trainer->graph}, (hk_record){0});
}

/* --- Resuming ---------------------------------------------------------------------------------------- */

static husk_status open_file(hk_snapshot *snapshot, bool optional) {
    if (optional && !hk_exists(snapshot->path) && errno == ENOENT) return HUSK_OK;
    snapshot->checkpoint = hk_checkpoint_open(snapshot->path);
    if (!snapshot->checkpoint) return hk_failure();
    snapshot->trainer = hk_checkpoint_record(snapshot->checkpoint, TRAINER_RECORD);
    snapshot->run = hk_checkpoint_record(snapshot->checkpoint, HK_RUN_RECORD);
    if (snapshot->trainer.data && snapshot->trainer.bytes > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: it holds a model, but no training to resume", snapshot->path);
}

static husk_status share_record(hk_snapshot *snapshot, const husk_collective *ranks, hk_record *record) {
    uint64_t bytes = record->data ? record->bytes : 0;
    HK_TRY(hk_ranks_broadcast(ranks, &bytes, sizeof bytes));
    void *copy = hk_pool_alloc(&snapshot->pool, bytes + sizeof(int32_t), 1);
    HK_TRY(hk_ranks_agree(ranks, copy ? HUSK_OK : hk_failure()));
    if (record->data) memcpy(copy, record->data, bytes);
    *record = (hk_record){.data = copy, .bytes = bytes};
    return hk_ranks_broadcast(ranks, copy, bytes);
}

husk_status hk_snapshot_open(hk_snapshot *snapshot, const husk_collective *ranks, const char *path,
                             bool optional) {
    *snapshot = (hk_snapshot){.path = path};
    HK_TRY(hk_ranks_agree(ranks, ranks->rank == 0 ? open_file(snapshot, optional) : HUSK_OK));
    HK_TRY(share_record(snapshot, ranks, &snapshot->trainer));
    HK_TRY(share_record(snapshot, ranks, &snapshot->run));
    snapshot->exists = snapshot->trainer.bytes > 0;
    return HUSK_OK;
}

void hk_snapshot_close(hk_snapshot *snapshot) {
    if (snapshot->checkpoint) hk_checkpoint_close(snapshot->checkpoint);
    hk_pool_free(&snapshot->pool);
}

static husk_status read_record(const hk_snapshot *snapshot, const husk_trainer *trainer,
                               trainer_record *record) {
    hk_codec codec = hk_codec_reading(snapshot->trainer);
    code_record(&codec, record);
    if (codec.damaged || !isfinite(record->counters.rate) || !hk_is_stored_loss_scale(record->loss_scale) ||
        !is_count(record->counters.totals[HK_TOTAL_ROWS]) || !is_count(record->device_totals[HK_TOTAL_ROWS]))
        return hk_fail(HUSK_ERR_FORMAT, "%s: the trainer's record is damaged", snapshot->path);
    if (record->optimizer_kind != trainer->optimizer.kind)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: it was trained with %s and cannot go on with %s",
                       snapshot->path, hk_optimizer_name((husk_optimizer_kind)record->optimizer_kind),
                       hk_optimizer_name(trainer->optimizer.kind));
    if (record->counters.pending_rows > 0 && record->loss_scale[HK_SCALE_NOW] > 0 &&
        !trainer->loss_scale.state)
        return hk_fail(
            HUSK_ERR_ARGUMENT,
            "%s: it holds accumulated gradients under a loss scale, so only a trainer with one can go on",
            snapshot->path);
    if (record->counters.pending_steps > 0 && (trainer->accumulate == 1 || trainer->ranks.size > 1))
        return hk_fail(
            HUSK_ERR_ARGUMENT,
            "%s: it holds accumulated gradients, so only a lone trainer that accumulates can go on",
            snapshot->path);
    return HUSK_OK;
}

static void notice_differences(const char *path, const husk_trainer *trainer, const trainer_record *record) {
    char now[CONDITION_COUNT][CONDITION_BYTES];
    describe_conditions(trainer, now);
    for (int i = 0; i < CONDITION_COUNT; i++)
        if (strcmp(now[i], record->conditions[i]) != 0)
            hk_notice(
                "%s: the %s was '%s' and is now '%s', so the run will not match an unbroken one bit for bit",
                path, condition_names[i], record->conditions[i], now[i]);
    if (record->recipe != hk_trainer_recipe(trainer))
        hk_notice("%s: it was trained with other optimizer settings or another schedule; the new ones apply "
                  "from here",
                  path);
}

static husk_status restore_variables(const hk_snapshot *snapshot, husk_trainer *trainer, husk_graph *model,
                                     const hk_state *state, int count) {
    const husk_collective *ranks = &trainer->ranks;
    HK_TRY(hk_ranks_agree(ranks, ranks->rank == 0
                                     ? hk_checkpoint_restore(snapshot->checkpoint, model, state, count)
                                     : HUSK_OK));
    HK_TRY(hk_trainer_share_role(trainer, model, HUSK_PARAMETERS));
    HK_TRY(hk_trainer_share_role(trainer, model, HUSK_VARIABLES));
    for (int i = 0; i < count; i++) HK_TRY(hk_ranks_broadcast_variables(ranks, &state[i].variable, 1));
    return HUSK_OK;
}

husk_status hk_snapshot_restore(const hk_snapshot *snapshot, husk_trainer *trainer,
                                const hk_companions *companions) {
    trainer_record record = {0};
    HK_TRY(read_record(snapshot, trainer, &record));
    int count = 0;
    hk_state *state = list_state(trainer, &record, companions, &count);
    husk_status status = hk_ranks_agree(&trainer->ranks, state ? HUSK_OK : hk_failure());
    if (status == HUSK_OK) status = restore_variables(snapshot, trainer, companions->model, state, count);
    free(state);
    HK_TRY(status);

    trainer->counters = record.counters;
    trainer->sums_are_spoilt = false;
    trainer->ema.has_started = trainer->ema.in_use = record.has_ema && trainer->ema.count > 0;
    for (int i = 0; i < hk_min(trainer->graph->symbol_count, KEPT_SYMBOLS); i++)
        trainer->graph->symbols[i].nominal[true] = record.nominal_sizes[i];
    trainer->graph->opts.seed = record.seed;
    trainer->graph->random_counter = record.random_counter;
    float totals[HK_TOTAL_COUNT] = {0};
    if (trainer->ranks.rank == 0) {
        for (int i = 0; i < HK_TOTAL_COUNT; i++) totals[i] = (float)record.device_totals[i];
        notice_differences(snapshot->path, trainer, &record);
    }
    status = hk_trainer_set_device_totals(trainer, totals);
    if (status == HUSK_OK && trainer->weight_sum)
        status = hk_variable_write(trainer->weight_sum, &(float){(float)record.weight_sum});
    if (status == HUSK_OK)
        status =
            hk_loss_scale_restore(&trainer->loss_scale, record.loss_scale, record.counters.pending_rows > 0);
    if (status == HUSK_OK) status = hk_trainer_restart_log(trainer);
    return hk_ranks_agree(&trainer->ranks, status);
}

husk_status husk_trainer_load(husk_trainer *trainer, const char *path) {
    if (!trainer) return hk_null_handle("trainer");
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the path to load from is NULL");
    hk_snapshot snapshot;
    bool was_in_use = trainer->ema.in_use;
    husk_status status = hk_snapshot_open(&snapshot, &trainer->ranks, path, false);
    if (status == HUSK_OK)
        status = hk_snapshot_restore(&snapshot, trainer, &(hk_companions){.model = trainer->graph});
    if (status == HUSK_OK) status = hk_ema_use(&trainer->ema, was_in_use);
    hk_snapshot_close(&snapshot);
    return status;
}
