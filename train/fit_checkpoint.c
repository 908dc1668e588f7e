/* Saving and resuming a run of husk_fit, and keeping its best model. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/files.h"
#include "io/checkpoint/codec.h"
#include "io/data/dataset.h"
#include "io/file.h"
#include "train/fit.h"

#define LATEST "latest."
#define ANYWAY "; --resume-anyway (the option resume_anyway) goes on all the same"

/* --- The state beside the model and the trainer ------------------------------------------------------ */

/* The graph's parameters, and then its other variables. */
static int variable_count(const husk_graph *graph) {
    return graph->roles[HUSK_PARAMETERS].count + graph->roles[HUSK_VARIABLES].count;
}

static hk_named variable_at(const husk_graph *graph, int index) {
    int parameters = graph->roles[HUSK_PARAMETERS].count;
    return index < parameters ? graph->roles[HUSK_PARAMETERS].items[index]
                              : graph->roles[HUSK_VARIABLES].items[index - parameters];
}

/* Takes over the hold on `variable`. */
static husk_status add_state(hk_run *run, const char *prefix, const char *name, hk_variable *variable) {
    size_t size = strlen(prefix) + strlen(name) + 1;
    char *full_name = variable ? hk_pool_alloc(&run->pool, size, 1) : NULL;
    if (!full_name) {
        hk_variable_release(variable);
        return hk_failure();
    }
    snprintf(full_name, size, "%s%s", prefix, name);
    run->state[run->state_count++] = (hk_state){full_name, variable};
    return HUSK_OK;
}

/* The copies take no memory until they are written. */
static husk_status make_state(hk_run *run) {
    const husk_graph *model = run->model, *graph = run->training.graph;
    run->state =
        hk_pool_alloc(&run->pool, (size_t)variable_count(graph) + variable_count(model), sizeof *run->state);
    if (!run->state) return hk_failure();
    for (int i = 0; i < variable_count(graph); i++) {
        hk_named own = variable_at(graph, i);
        const husk_tensor *shared = hk_lookup(model, own.name);
        if (!shared || shared->variable != own.tensor->variable)
            HK_TRY(add_state(run, "loss.", own.name, hk_variable_retain(own.tensor->variable)));
    }
    run->first_best = run->state_count;
    for (int i = 0; i < variable_count(model); i++) {
        hk_named own = variable_at(model, i);
        HK_TRY(add_state(run, LATEST, own.name, hk_variable_new_like(own.tensor->variable)));
    }
    return HUSK_OK;
}

void hk_run_free_state(hk_run *run) {
    for (int i = 0; i < run->state_count; i++) hk_variable_release(run->state[i].variable);
    hk_pool_free(&run->pool);
}

static husk_tensor *original_of(const hk_run *run, const hk_state *copy) {
    return hk_lookup(run->model, copy->name + strlen(LATEST));
}

husk_status hk_run_store_best(hk_run *run) {
    for (const hk_state *copy = run->state + run->first_best; copy < run->state + run->state_count; copy++)
        HK_TRY(hk_variable_copy_on_device(copy->variable, original_of(run, copy)->variable));
    run->place.holds_best = true;
    return HUSK_OK;
}

husk_status hk_run_recall_best(hk_run *run) {
    for (const hk_state *copy = run->state + run->first_best; copy < run->state + run->state_count; copy++)
        HK_TRY(hk_variable_copy_on_device(original_of(run, copy)->variable, copy->variable));
    return HUSK_OK;
}

/* In a file, the model is the best one and the latest values are extra state. So while a file is written or
 * read, the model's leaves trade places with the copies. */
static void trade_with_best(hk_run *run) {
    for (int i = run->first_best; run->place.holds_best && i < run->state_count; i++) {
        husk_tensor *leaf = original_of(run, &run->state[i]);
        hk_variable *held = leaf->variable;
        leaf->variable = run->state[i].variable;
        run->state[i].variable = held;
    }
}

static hk_companions companions_of(const hk_run *run) {
    return (hk_companions){run->model, run->state,
                           run->place.holds_best ? run->state_count : run->first_best};
}

/* --- The record -------------------------------------------------------------------------------------- */

/* What the run was started with. */
typedef struct run_origin {
    hk_trained_on data;
    uint64_t batching;
    bool
        has_identity; /* records of the first release have only the fingerprint, which covers a few samples */
    uint64_t identity;
    int64_t is_complete; /* this one changes */
} run_origin;

static void code_metrics(hk_codec *codec, husk_metrics *metrics) {
    hk_code_count(codec, &metrics->samples, HK_MOST_COUNT);
    hk_code_real(codec, &metrics->loss);
    hk_code_real(codec, &metrics->accuracy);
}

static husk_status code_record(hk_codec *codec, run_origin *origin, hk_run_place *place, bool by_accuracy) {
    int64_t epochs = place->history_count, holds_best = place->holds_best;
    hk_code_trained_on(codec, &origin->data);
    hk_code_word(codec, &origin->batching);
    hk_code_count(codec, &place->position, origin->data.sample_count);
    hk_code_word(codec, &place->epoch_counter);
    hk_code_real(codec, &place->epoch_seconds);
    hk_code_count(codec, &epochs, hk_min((int64_t)(codec->unread_bytes / 64), INT32_MAX / 2));
    hk_code_count(codec, &place->best_epoch, epochs);
    hk_code_count(codec, &holds_best, 1);
    if (epochs > 0 && !hk_reserve(&place->history, &place->history_capacity, epochs, sizeof *place->history))
        return hk_failure();
    place->history_count = (int)epochs;
    place->holds_best = holds_best;
    for (int i = 0; i < place->history_count; i++) {
        husk_epoch *epoch = &place->history[i];
        if (codec->reading) *epoch = (husk_epoch){0};
        code_metrics(codec, &epoch->train);
        code_metrics(codec, &epoch->validation);
        hk_code_count(codec, &epoch->step, HK_MOST_COUNT);
        hk_code_real(codec, &epoch->rate);
        hk_code_real(codec, &epoch->seconds);
    }
    /* Records of the first release end here. */
    bool goes_on = !codec->reading || codec->unread_bytes > 0;
    for (husk_epoch *epoch = place->history; epoch < place->history + place->history_count; epoch++) {
        if (goes_on)
            hk_code_real(codec, &epoch->monitored);
        else
            epoch->monitored = by_accuracy ? epoch->validation.accuracy : epoch->validation.loss;
    }
    origin->has_identity = goes_on;
    if (goes_on) {
        hk_code_word(codec, &origin->identity);
        hk_code_count(codec, &origin->is_complete, 1);
    }
    return codec->written.failed ? hk_failure() : HUSK_OK;
}

static run_origin origin_of(const hk_run *run) {
    return (run_origin){{run->training.sample_count, run->data_fingerprint},
                        hk_run_batching(run),
                        true,
                        run->data_identity,
                        hk_run_is_complete(run)};
}

husk_status hk_run_save(hk_run *run) {
    if (!run->opts.checkpoint) return HUSK_OK;
    hk_codec codec = {0};
    run_origin origin = origin_of(run);
    husk_status status =
        hk_ranks_agree(&run->ranks, code_record(&codec, &origin, &run->place, run->opts.monitor));
    if (status == HUSK_OK) {
        hk_companions companions = companions_of(run);
        run->model->random_counter = run->training.graph->random_counter;
        trade_with_best(run);
        status = hk_snapshot_save(run->trainer, run->save_path, &companions,
                                  (hk_record){HK_RUN_RECORD, codec.written.chars, codec.written.length});
        trade_with_best(run);
    }
    hk_text_free(&codec.written);
    return status;
}

static husk_status read_place(hk_run *run, const hk_snapshot *snapshot) {
    const char *path = snapshot->path;
    if (snapshot->run.bytes == 0)
        return hk_fail(HUSK_ERR_FORMAT, "%s: a trainer saved it, not husk_fit: use husk_trainer_load()",
                       path);
    hk_codec codec = hk_codec_reading(snapshot->run);
    run_origin then = {0}, now = origin_of(run);
    HK_TRY(code_record(&codec, &then, &run->place, run->opts.monitor));
    if (codec.damaged) return hk_fail(HUSK_ERR_FORMAT, "%s: the record of the run is damaged", path);
    bool has_other_count = then.data.sample_count != now.data.sample_count;
    bool has_other_data = then.has_identity
                              ? then.identity != now.identity
                              : run->ranks.rank == 0 && then.data.fingerprint != now.data.fingerprint;
    if (has_other_count && !run->opts.resume_anyway)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "%s: it was trained on %" PRId64 " samples and cannot go on with %" PRId64 ANYWAY,
                       path, then.data.sample_count, now.data.sample_count);
    if (has_other_data && !run->opts.resume_anyway)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: it was trained on other data" ANYWAY, path);
    if (has_other_count) run->place.position = 0; /* the epoch under way starts again */
    if (run->ranks.rank != 0) return HUSK_OK;
    if (has_other_data) hk_notice("%s: it was trained on other data", path);
    if (then.batching != now.batching)
        hk_notice("%s: it was trained with another batch size, order, augmentation or label smoothing", path);
    return HUSK_OK;
}

static husk_status resume(hk_run *run, const hk_snapshot *snapshot) {
    hk_run_place *place = &run->place;
    HK_TRY(hk_ranks_agree(&run->ranks, read_place(run, snapshot)));
    hk_companions companions = companions_of(run);
    trade_with_best(run);
    husk_status status = hk_snapshot_restore(snapshot, run->trainer, &companions);
    trade_with_best(run);
    /* An epoch whose weights were not kept cannot be the one to return to. */
    if (run->opts.keep_best && !place->holds_best) place->best_epoch = 0;
    place->holds_best = place->holds_best && run->opts.keep_best;
    return status;
}

/* Finds a path that cannot be written now, not after the first epoch. */
static husk_status prepare_saving(hk_run *run) {
    HK_TRY(make_state(run));
    if (run->opts.checkpoint) run->data_identity = hk_task_identity(&run->training);
    if (!run->opts.checkpoint || run->ranks.rank != 0) return HUSK_OK;
    hk_writer trial;
    HK_TRY(hk_writer_open(&trial, run->opts.checkpoint));
    hk_writer_abandon(&trial);
    return hk_dataset_fingerprint(run->training.data, false, &run->data_fingerprint);
}

husk_status hk_run_open_checkpoint(hk_run *run) {
    HK_TRY(hk_ranks_agree(&run->ranks, prepare_saving(run)));
    return run->resumed.exists ? resume(run, &run->resumed) : HUSK_OK;
}

/* --- Keeping the earlier model until the run has ended ----------------------------------------------- */

char *hk_unfinished_path(const char *checkpoint, hk_pool *pool) {
    size_t length = strlen(checkpoint), size = length + sizeof ".unfinished";
    size_t stem = hk_ends_with_ignoring_case(checkpoint, ".husk") ? length - strlen(".husk") : length;
    char *path = hk_pool_alloc(pool, size, 1);
    if (path) snprintf(path, size, "%.*s.unfinished%s", (int)stem, checkpoint, checkpoint + stem);
    return path;
}

static bool exists(const char *path) {
    return hk_exists(path);
}

/* How many samples the run in a file has seen; -1 if it holds none that waits to go on. */
static int64_t progress_of(const char *path) {
    hk_checkpoint *checkpoint = hk_checkpoint_open(path);
    hk_record record = checkpoint ? hk_checkpoint_record(checkpoint, HK_RUN_RECORD) : (hk_record){0};
    hk_codec codec = hk_codec_reading(record);
    run_origin origin = {0};
    hk_run_place place = {0};
    bool waits = record.data && code_record(&codec, &origin, &place, false) == HUSK_OK && !codec.damaged &&
                 !origin.is_complete;
    free(place.history);
    hk_checkpoint_close(checkpoint);
    return waits ? place.history_count * origin.data.sample_count + place.position : -1;
}

/* Of two runs that were cut short, the one that got further: the other is often a start without `resume`. */
const char *hk_path_to_resume(const char *checkpoint, hk_pool *pool) {
    const char *unfinished = hk_unfinished_path(checkpoint, pool);
    if (!unfinished || !exists(unfinished)) return unfinished ? checkpoint : NULL;
    int64_t progress = progress_of(checkpoint);
    return progress >= 0 && progress >= progress_of(unfinished) ? checkpoint : unfinished;
}

/* Only a run that goes on with an unfinished one replaces that as it goes. */
static husk_status choose_paths(hk_run *run, const char **resumed, int32_t *saves_aside) {
    const char *checkpoint = run->opts.checkpoint;
    if (!(run->save_path = hk_unfinished_path(checkpoint, &run->pool))) return hk_failure();
    if (run->ranks.rank != 0) return HUSK_OK;
    if (run->opts.resume && !(*resumed = hk_path_to_resume(checkpoint, &run->pool))) return hk_failure();
    bool goes_on_in_place =
        run->opts.resume && *resumed == checkpoint && exists(checkpoint) && progress_of(checkpoint) >= 0;
    *saves_aside = exists(checkpoint) && !goes_on_in_place;
    return HUSK_OK;
}

husk_status hk_run_find_checkpoint(hk_run *run) {
    const char *resumed = run->opts.checkpoint;
    int32_t saves_aside = false;
    HK_TRY(hk_ranks_agree(&run->ranks, resumed ? choose_paths(run, &resumed, &saves_aside) : HUSK_OK));
    HK_TRY(hk_ranks_sum(&run->ranks, &saves_aside, 1, HUSK_I32));
    if (!saves_aside) run->save_path = run->opts.checkpoint;
    /* Ranks that differ in these options would make different calls from here on. */
    HK_TRY(hk_ranks_compare(&run->ranks, run->opts.resume, "options or seed are"));
    return run->opts.resume ? hk_snapshot_open(&run->resumed, &run->ranks, resumed, true) : HUSK_OK;
}

husk_status hk_run_publish(hk_run *run) {
    const char *checkpoint = run->opts.checkpoint;
    if (!checkpoint) return HUSK_OK;
    const char *unfinished = hk_unfinished_path(checkpoint, &run->pool);
    HK_TRY(hk_ranks_agree(&run->ranks, unfinished ? HUSK_OK : hk_failure()));
    if (run->save_path != checkpoint) {
        run->save_path = checkpoint;
        HK_TRY(hk_run_save(run));
    }
    if (run->ranks.rank == 0) hk_remove_file(unfinished);
    return HUSK_OK;
}
