#include "train/fit.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "io/data/dataset.h"
#include "io/model_info.h"
#include "train/evaluate.h"
#include "train/optimizer.h"
#include "train/whitening.h"

#define CHOOSING_SHARE 0.1f /* of the training data, to choose the best epoch where nothing else can */

/* --- Setting up -------------------------------------------------------------------------------------- */

static void follow_recipe(husk_fit_opts *opts, const husk_dataset *data) {
    hk_recipe recipe = hk_recipe_for(data);
    if (recipe.batch == 0 || recipe.is_advice) return;
    if (opts->epochs == 0) opts->epochs = hk_recipe_epochs(&recipe, data);
    if (opts->batch == 0) opts->batch = recipe.batch;
    if (!opts->augment) opts->augment = recipe.augment;
    if (opts->optimizer.kind == HUSK_OPTIMIZER_DEFAULT && opts->optimizer.rate == 0)
        opts->optimizer = husk_adamw(recipe.rate);
}

/* The feed's own flips and shifts would leave masks and boxes where they are. */
static husk_status choose_augmentation(const husk_fit_opts *opts, const husk_dataset *data,
                                       hk_augment_list *list, hk_task_opts *training) {
    HK_TRY(hk_augment_parse(opts->augment, list));
    training->augment = list->ops;
    hk_recipe recipe = hk_recipe_for(data);
    for (int i = 0; i < 2; i++) training->tile[i] = recipe.tile[i];
    if (list->reflect > 0 && opts->crop_padding)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "give the augmentation reflect or --crop (`crop_padding`), not both");
    if (!hk_task_type_of(data->info.task)->has_places) {
        training->feed.alternates = list->alternating_flip > 0;
        training->feed.reflects = list->reflect > 0;
        training->feed.flip = opts->flip || training->feed.alternates;
        training->feed.crop_padding = list->reflect > 0 ? (int)list->reflect : opts->crop_padding;
        return HUSK_OK;
    }
    if (list->alternating_flip > 0 || list->reflect > 0)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "alternating-flip and reflect do not move masks or boxes: use flip and shift");
    if (opts->flip) training->augment.flip = 0.5;
    if (opts->crop_padding > 0)
        training->augment.shift =
            (double)opts->crop_padding / (double)(recipe.tile[1] ? recipe.tile[1] : data->info.shape.dims[2]);
    return HUSK_OK;
}

static husk_status complete_opts(husk_fit_opts *opts) {
    HK_TRY(hk_check_amount("the number of epochs", opts->epochs));
    HK_TRY(hk_check_amount("the batch size", opts->batch));
    HK_TRY(hk_check_amount("the number of steps to accumulate", opts->accumulate));
    HK_TRY(hk_check_amount("the patience", opts->patience));
    HK_TRY(hk_check_amount("min_delta", opts->min_delta));
    HK_TRY(hk_check_amount("checkpoint_steps", (double)opts->checkpoint_steps));
    HK_TRY(hk_check_amount("progress_steps", (double)opts->progress_steps));
    if ((unsigned)opts->monitor > HUSK_MONITOR_ACCURACY)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no metric %d to monitor", (int)opts->monitor);
    if ((opts->resume || opts->checkpoint_steps) && !opts->checkpoint)
        return hk_fail(HUSK_ERR_ARGUMENT, "`%s` needs a `checkpoint`",
                       opts->resume ? "resume" : "checkpoint_steps");
    if (opts->resume_anyway && !opts->resume)
        return hk_fail(HUSK_ERR_ARGUMENT, "`resume_anyway` needs `resume`");
    if (opts->monitor_metric && opts->monitor != HUSK_MONITOR_LOSS)
        return hk_fail(HUSK_ERR_ARGUMENT, "give `monitor` or `monitor_metric`, not both");
    if (opts->loss && opts->loss_name)
        return hk_fail(HUSK_ERR_ARGUMENT, "give `loss` or `loss_name`, not both");
    if (opts->metric && (opts->monitor_metric || opts->monitor != HUSK_MONITOR_LOSS))
        return hk_fail(HUSK_ERR_ARGUMENT, "give `metric` or a metric to monitor, not both");
    if (!opts->class_weights != (opts->class_weight_count == 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "`class_weights` and `class_weight_count` need each other");
    if (!opts->monitor_metric)
        opts->monitor_metric = opts->monitor == HUSK_MONITOR_LOSS ? "loss" : "accuracy";
    if (opts->epochs == 0) opts->epochs = 1;
    if (opts->batch == 0) opts->batch = HK_DEFAULT_BATCH;
    if (opts->accumulate == 0) opts->accumulate = 1;
    if (opts->schedule.kind == HUSK_SCHEDULE_DEFAULT) opts->schedule.kind = HUSK_SCHEDULE_ONE_CYCLE;
    return HUSK_OK;
}

static bool chooses_epoch(const husk_fit_opts *opts) {
    return opts->keep_best || opts->patience > 0;
}

static bool gives_test_figure(const husk_dataset *data) {
    return data->role == HK_DATA_STORED_TEST || data->role == HK_DATA_HELD_OUT || data->info.is_training_data;
}

static husk_status init_tasks(hk_run *run, husk_dataset *data, husk_dataset *validation,
                              const hk_task_opts *training, const hk_task_opts *plain) {
    bool flatters;
    HK_TRY(hk_task_init(&run->training, run->model, data, training));
    if (!validation ||
        hk_task_init_unseen(&run->validation, run->model, validation, plain, &flatters) == HUSK_OK)
        return HUSK_OK;
    hk_add_context("validation data");
    return hk_failure();
}

/* Neither the data that gives the test figure nor the training loss may choose the epoch. */
static husk_status init_tasks_apart(hk_run *run, husk_dataset *data, const hk_task_opts *training,
                                    const hk_task_opts *plain) {
    husk_dataset *validation = run->opts.validation, *rest, *part;
    if (!chooses_epoch(&run->opts) || (validation && !gives_test_figure(validation)))
        return init_tasks(run, data, validation, training, plain);
    if (hk_dataset_divide(data, CHOOSING_SHARE, &rest, &part) != HUSK_OK) {
        hk_add_context("choosing the best epoch needs validation data");
        return hk_failure();
    }
    if (run->ranks.rank == 0)
        hk_notice("%lld of the training samples are set aside to choose the best epoch, which %s",
                  (long long)part->info.count,
                  validation ? "the test data must not do" : "needs validation data");
    part->role = HK_DATA_VALIDATION;
    husk_status status = init_tasks(run, rest, part, training, plain);
    husk_dataset_free(rest);
    husk_dataset_free(part);
    return status;
}

static husk_status make_tasks(hk_run *run, husk_dataset *data) {
    const husk_fit_opts *opts = &run->opts;
    hk_task_opts plain = {
        .feed = {.batch = opts->batch, .ranks = run->ranks, .resident_bytes = opts->resident_bytes},
        .output = opts->output,
        .loss = opts->loss,
        .loss_user = opts->loss_user};
    const hk_task_type *type = hk_task_type_of(data->info.task);
    if (!type || (plain.own_loss = hk_find_loss(type, opts->loss_name)) < 0) return hk_failure();
    hk_task_opts training = plain;
    training.feed.shuffle = !opts->no_shuffle;
    HK_TRY(choose_augmentation(opts, data, &run->augment, &training));
    run->augment.ops = training.augment;
    training.label_smoothing = opts->label_smoothing;
    training.class_weights = opts->class_weights;
    training.class_weight_count = opts->class_weight_count;

    if (opts->validation == data && chooses_epoch(opts)) run->opts.validation = NULL;
    husk_dataset *seen = hk_run_learn_schema(run, data, &training);
    husk_status status = seen ? init_tasks_apart(run, seen, &training, &plain) : hk_failure();
    husk_dataset_free(seen);
    HK_TRY(status);
    if (opts->seed) run->training.graph->opts.seed = opts->seed;
    run->monitored = hk_find_metric(run->training.type, opts->monitor_metric);
    if (run->monitored < 0) return hk_failure();
    if (run->monitored > 0 && run->training.measured_count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "there is no %s to monitor, as the model's output does not fit the targets",
                       opts->monitor_metric);
    return run->resumed.exists ? HUSK_OK : hk_whiten_new_filters(run->model, &run->training, &training);
}

uint64_t hk_run_batching(const hk_run *run) {
    const husk_fit_opts *opts = &run->opts;
    const double numbers[] = {opts->batch, opts->no_shuffle, opts->flip, opts->crop_padding,
                              opts->label_smoothing};
    uint64_t hash = hk_hash(HK_HASH_START, numbers, sizeof numbers);
    /* A kind counts only where it is used, so that earlier files have the same hash. */
    const hk_augment_list *list = &run->augment;
    if (list->alternating_flip > 0 || list->reflect > 0) return hk_hash(hash, list, sizeof *list);
    return hk_augments(&list->ops) ? hk_hash(hash, &list->ops, sizeof list->ops) : hash;
}

/* Ranks that differ in any of this would make different collective calls, or train on different batches. */
static husk_status compare_ranks(const hk_run *run) {
    const husk_fit_opts *opts = &run->opts;
    const husk_graph *graph = run->training.graph;
    const double numbers[] = {opts->epochs,
                              run->monitored,
                              opts->patience,
                              opts->min_delta,
                              opts->keep_best,
                              opts->resume,
                              (double)opts->checkpoint_steps,
                              (double)opts->progress_steps,
                              opts->checkpoint != NULL,
                              run->validation.graph != NULL};
    const uint64_t random[] = {graph->opts.seed, graph->random_counter};
    uint64_t hash = hk_hash(hk_hash(hk_run_batching(run), numbers, sizeof numbers), random, sizeof random);
    HK_TRY(hk_task_compare(&run->training, &run->ranks, hash));
    return run->validation.graph ? hk_task_compare(&run->validation, &run->ranks, 0) : HUSK_OK;
}

static husk_status make_trainer(hk_run *run) {
    const husk_fit_opts *opts = &run->opts;
    husk_trainer_opts how = {.optimizer = opts->optimizer,
                             .schedule = opts->schedule,
                             .freeze = opts->freeze,
                             .groups = opts->groups,
                             .group_count = opts->group_count,
                             .accumulate = opts->accumulate,
                             .clip_norm = opts->clip_norm,
                             .scores = run->training.scores,
                             .labels = run->training.labels,
                             .collective = &run->ranks,
                             .ema = opts->ema,
                             .loss_scale = opts->loss_scale};
    int64_t epoch_steps = hk_ceil_div(run->training.sample_count, opts->batch);
    if (how.schedule.updates == 0)
        how.schedule.updates = opts->epochs * hk_ceil_div(epoch_steps, opts->accumulate);
    run->trainer = hk_trainer_new(run->training.loss, &how, false);
    if (!run->trainer) return hk_failure();
    hk_trainer_set_nominal_batch(run->trainer, run->training.nominal_rows);
    return HUSK_OK;
}

/* --- An epoch's steps -------------------------------------------------------------------------------- */

static hk_stop_reasons own_stop_reasons(const hk_run *run) {
    return (hk_stop_reasons){husk_stop_requested(), run->callback_is_done};
}

static husk_status pool_stop_reasons(hk_run *run) {
    hk_stop_reasons own = own_stop_reasons(run);
    int32_t counts[] = {own.stop, own.finish};
    HK_TRY(hk_ranks_sum(&run->ranks, counts, 2, HUSK_I32));
    run->stop_reasons = (hk_stop_reasons){counts[0] > 0, counts[1] > 0};
    return HUSK_OK;
}

static bool is_interrupted(const hk_run *run) {
    return run->stop_reasons.stop || run->stop_reasons.finish;
}

/* Steps up to the next update. Only there can a run be saved or ended. */
static husk_status take_update(hk_run *run, husk_status failure) {
    hk_step step = {0};
    while (!step.ends_update) {
        hk_batch batch = {0};
        if (failure == HUSK_OK) failure = hk_task_next(&run->training, &batch);
        run->place.position += batch.rows;
        step = (hk_step){.rows = batch.share.count,
                         .first_row = batch.share.first,
                         .position = batch.position,
                         .ends_update = run->place.position == run->training.sample_count,
                         .failure = failure,
                         .stop_reasons = own_stop_reasons(run)};
        HK_TRY(hk_trainer_advance(run->trainer, &step));
        HK_TRY(hk_meter_step(run));
    }
    /* The exchange brought the other ranks' reasons along. Ask again where the callback is known to have run
     * since. */
    run->stop_reasons = step.stop_reasons;
    return run->ranks.size == 1 || hk_meter_is_fixed_step(run) ? pool_stop_reasons(run) : HUSK_OK;
}

static husk_status save_within_epoch(hk_run *run) {
    husk_metrics metrics;
    HK_TRY(hk_meter_look(run, &metrics));
    HK_TRY(hk_run_save(run));
    hk_meter_resume(run);
    return HUSK_OK;
}

/* A run that has had to build kernels for its steps will need some for validation too. Whatever fails here
 * fails again then. */
static void build_validation_ahead(hk_run *run) {
    bool has_built = atomic_load(&run->model->device->programs_built) > run->programs_at_start;
    if (has_built && run->validation.graph && !is_interrupted(run))
        hk_build_evaluation(&run->validation, false);
    run->programs_at_start = INT64_MAX;
}

static husk_status take_steps(hk_run *run) {
    hk_run_place *place = &run->place;
    const husk_graph *graph = run->training.graph;
    int64_t count = run->training.sample_count, interval = run->opts.checkpoint_steps;
    hk_meter_resume(run);
    hk_feed_set_epoch(run->training.feed, place->history_count);
    husk_status status = HUSK_OK;
    if (place->position == 0) {
        place->epoch_counter = graph->random_counter;
        status = husk_trainer_reset_metrics(run->trainer);
    }
    if (status == HUSK_OK)
        status = hk_feed_start(run->training.feed, graph->opts.seed, place->epoch_counter, place->position);
    while (place->position < count && !is_interrupted(run)) {
        int64_t before = husk_trainer_steps(run->trainer);
        HK_TRY(take_update(run, status));
        build_validation_ahead(run);
        bool due = interval > 0 && husk_trainer_steps(run->trainer) / interval > before / interval;
        if (due && place->position < count && !is_interrupted(run)) HK_TRY(save_within_epoch(run));
    }
    return HUSK_OK;
}

/* --- An epoch's end ---------------------------------------------------------------------------------- */

/* Until the next step the graph holds what users get: any average, with rank 0's statistics. */
static husk_status present_model(hk_run *run) {
    if (run->opts.ema > 0) HK_TRY(hk_ranks_agree(&run->ranks, hk_ema_use(&run->trainer->ema, true)));
    return hk_trainer_share_role(run->trainer, run->training.graph, HUSK_VARIABLES);
}

static husk_status validate(hk_run *run, husk_epoch *epoch) {
    epoch->validation = (husk_metrics){.loss = NAN, .accuracy = NAN};
    epoch->monitored = NAN;
    if (!run->validation.graph) return HUSK_OK;
    bool is_own = run->opts.metric != NULL;
    husk_evaluation *result =
        hk_evaluate(&run->validation, &run->ranks,
                    (hk_evaluate_detail){.top_k = 1, .confusion = is_own, .per_sample = is_own});
    if (!result) {
        hk_add_context("validation after epoch %d", run->place.history_count + 1);
        return hk_failure();
    }
    epoch->validation =
        (husk_metrics){.samples = result->samples, .loss = result->loss, .accuracy = result->accuracy};
    epoch->monitored = is_own ? run->opts.metric(result, run->opts.metric_user)
                              : husk_evaluation_metric(result, run->opts.monitor_metric);
    bool is_last = run->place.history_count + 1 == run->opts.epochs;
    if (is_last && !run->opts.keep_best && run->ranks.rank == 0) hk_notice_guessing(&run->validation, result);
    husk_evaluation_free(result);
    return HUSK_OK;
}

/* Higher is better. Without validation data it chooses nothing, and only fills in `best_epoch`. */
static double merit(const hk_run *run, const husk_epoch *epoch) {
    if (epoch->validation.samples == 0) return run->opts.monitor ? epoch->train.accuracy : -epoch->train.loss;
    if (run->opts.metric) return isnan(epoch->monitored) ? -INFINITY : epoch->monitored;
    return hk_metric_at(run->training.type, run->monitored)->higher_is_better ? epoch->monitored
                                                                              : -epoch->monitored;
}

static husk_status record_epoch(hk_run *run, const husk_epoch *epoch) {
    hk_run_place *place = &run->place;
    if (!hk_reserve(&place->history, &place->history_capacity, place->history_count + 1, sizeof *epoch))
        return hk_failure();
    place->history[place->history_count++] = *epoch;
    place->position = 0;
    place->epoch_seconds = 0;
    if (place->best_epoch > 0 &&
        !(merit(run, epoch) > merit(run, &place->history[place->best_epoch - 1]) + run->opts.min_delta))
        return HUSK_OK;
    place->best_epoch = place->history_count;
    return run->opts.keep_best ? hk_run_store_best(run) : HUSK_OK;
}

static husk_status end_epoch(hk_run *run, husk_metrics train) {
    husk_epoch epoch = {.train = train,
                        .step = husk_trainer_steps(run->trainer),
                        .rate = hk_trainer_rate_at(run->trainer, run->trainer->counters.updates - 1),
                        .seconds = run->place.epoch_seconds};
    HK_TRY(present_model(run));
    HK_TRY(validate(run, &epoch));
    HK_TRY(hk_ranks_agree(&run->ranks, record_epoch(run, &epoch)));
    HK_TRY(hk_run_save(run));
    hk_run_report(run, HUSK_FIT_EPOCH, train);
    return HUSK_OK;
}

/* --- The run ----------------------------------------------------------------------------------------- */

bool hk_run_is_complete(const hk_run *run) {
    const hk_run_place *place = &run->place;
    bool out_of_patience = run->opts.patience > 0 && place->best_epoch > 0 && place->position == 0 &&
                           place->history_count - place->best_epoch >= run->opts.patience;
    return place->history_count >= run->opts.epochs || out_of_patience;
}

static husk_status run_epochs(hk_run *run, husk_metrics *metrics) {
    while (!hk_run_is_complete(run)) {
        HK_TRY(pool_stop_reasons(run));
        if (is_interrupted(run))
            return run->place.position == 0 && run->place.history_count > 0 ? HUSK_OK : hk_run_save(run);
        HK_TRY(take_steps(run));
        HK_TRY(hk_meter_look(run, metrics));
        if (run->stop_reasons.stop || run->place.position < run->training.sample_count)
            return hk_run_save(run);
        husk_status ended = end_epoch(run, *metrics);
        run->stop_reasons.stop = ended == HUSK_STOPPED;
        if (run->stop_reasons.stop) return hk_run_save(run);
        HK_TRY(ended);
    }
    return HUSK_OK;
}

static husk_status start(hk_run *run, husk_dataset *data) {
    HK_TRY(hk_run_restore_schema(run, data));
    HK_TRY(hk_ranks_agree(&run->ranks, make_tasks(run, data)));
    HK_TRY(compare_ranks(run));
    HK_TRY(make_trainer(run));
    return hk_run_open_checkpoint(run);
}

static husk_status check_call(hk_run *run, const husk_dataset *data, hk_model_info **schema) {
    if (!run->model || !data) return hk_null_handle(run->model ? "dataset" : "model");
    follow_recipe(&run->opts, data);
    HK_TRY(complete_opts(&run->opts));
    if (run->model->model_info && !(*schema = hk_model_info_clone(run->model->model_info)))
        return hk_failure();
    return HUSK_OK;
}

/* A run that cannot start leaves the model's schema as it was. */
static husk_status prepare(hk_run *run, husk_dataset *data) {
    hk_model_info *before = NULL;
    husk_status status = hk_ranks_agree(&run->ranks, check_call(run, data, &before));
    if (status == HUSK_OK) status = hk_run_find_checkpoint(run);
    bool changes = status == HUSK_OK;
    if (changes) status = start(run, data);
    if (changes && status != HUSK_OK)
        hk_model_info_replace(run->model, before);
    else
        hk_model_info_free(before);
    hk_snapshot_close(&run->resumed);
    return status;
}

/* A run may be over before its loss scale has come down far enough. */
static husk_status check_skipped_updates(const hk_run *run) {
    if (!run->trainer->loss_scale.state) return HUSK_OK;
    int64_t skipped = 0, updates = run->trainer->counters.updates;
    HK_TRY(husk_trainer_loss_scale(run->trainer, NULL, &skipped));
    if (skipped >= updates && hk_run_is_complete(run))
        return hk_fail(
            HUSK_ERR_FAULT,
            "all %lld updates were skipped, as their gradients overflowed, so nothing was learned: "
            "train for longer, or in fp32 or bf16",
            (long long)updates);
    if (skipped > updates / 4 && run->ranks.rank == 0)
        hk_notice("%lld of %lld updates were skipped, as their gradients overflowed", (long long)skipped,
                  (long long)updates);
    return HUSK_OK;
}

static husk_status fit(hk_run *run, husk_dataset *data) {
    HK_TRY(prepare(run, data));
    run->programs_at_start = atomic_load(&run->model->device->programs_built);
    husk_metrics metrics;
    HK_TRY(hk_ranks_agree(&run->ranks, husk_trainer_metrics(run->trainer, &metrics)));
    /* Between epochs the trainer still has the metrics of the last. */
    hk_run_report(run, HUSK_FIT_BEGIN,
                  run->place.position ? metrics : (husk_metrics){.loss = NAN, .accuracy = NAN});
    HK_TRY(run_epochs(run, &metrics));
    HK_TRY(present_model(run));
    if (run->stop_reasons.stop && run->opts.checkpoint)
        return hk_fail(HUSK_STOPPED, "stopped on request; the run can be resumed from %s", run->save_path);
    if (run->stop_reasons.stop) return hk_fail(HUSK_STOPPED, "stopped on request");

    HK_TRY(hk_ranks_agree(&run->ranks, check_skipped_updates(run)));
    HK_TRY(hk_run_publish(run));
    husk_status ended = run->place.holds_best ? hk_run_recall_best(run) : HUSK_OK;
    /* No loss has seen the last update. Saving checks it too. */
    if (ended == HUSK_OK && !run->opts.checkpoint) ended = hk_check_weights(run->training.graph);
    HK_TRY(hk_ranks_agree(&run->ranks, ended));
    hk_run_report(run, HUSK_FIT_END, metrics);
    return HUSK_OK;
}

husk_status husk_fit_sized(husk_graph *model, husk_dataset *data, const husk_fit_opts *opts, size_t size) {
    hk_run run = {.model = model, .meter.start = hk_seconds()};
    HK_TRY(hk_read_opts(&run.opts, sizeof run.opts, opts, size));
    HK_TRY(hk_ranks_adopt(&run.ranks, run.opts.collective));
    husk_status status = fit(&run, data);

    if (run.trainer && model) model->random_counter = run.training.graph->random_counter;
    hk_run_free_state(&run);
    free(run.place.history);
    husk_trainer_free(run.trainer);
    hk_task_free(&run.validation);
    hk_task_free(&run.training);
    return status;
}
