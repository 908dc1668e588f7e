/* From a reader to the dataset that the user gets: options, the order of the steps, and caching. */
#include "io/data/source.h"
#include "io/scores.h"

#include <stdlib.h>
#include <string.h>

#define TRIAL_BATCH 1024 /* pictures between two looks at the stop request */
#define MAX_NAMED_BROKEN 20

husk_preprocess hk_dataset_wanted_fit(const husk_dataset_opts *opts) {
    husk_preprocess stored = hk_info_of(opts->model)->preprocess;
    return (husk_preprocess){.channels = opts->channels ? opts->channels : stored.channels,
                             .height = opts->height ? opts->height : stored.height,
                             .width = opts->width ? opts->width : stored.width,
                             .fit = opts->fit ? opts->fit : stored.fit,
                             .filter = opts->filter ? opts->filter : stored.filter,
                             .alpha = stored.alpha ? stored.alpha : HUSK_ALPHA_BLEND,
                             .crop_fraction =
                                 opts->crop_fraction != 0 ? opts->crop_fraction : stored.crop_fraction};
}

husk_status hk_dataset_read_opts(husk_dataset_opts *opts, const husk_dataset_opts *given, size_t size) {
    HK_TRY(hk_read_opts(opts, sizeof *opts, given, size));
    if ((unsigned)opts->split > HUSK_VALIDATION)
        return hk_fail(HUSK_ERR_ARGUMENT, "%d is not a split", (int)opts->split);
    if (!(opts->val_split < 1)) return hk_fail(HUSK_ERR_ARGUMENT, "the part to hold out must be below 1");
    if ((opts->height == 0) != (opts->width == 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "give both the height and the width of the pictures, or neither");
    if (opts->decimal_mark != 0 && opts->decimal_mark != '.' && opts->decimal_mark != ',')
        return hk_fail(HUSK_ERR_ARGUMENT, "the decimal mark is a point or a comma");
    if ((unsigned)opts->date_order > HUSK_MONTH_FIRST || (unsigned)opts->standardize > HUSK_STANDARDIZE_NEVER)
        return hk_fail(HUSK_ERR_ARGUMENT, "`date_order` or `standardize` has an unknown value");
    if (opts->regression && opts->task && opts->task != HUSK_TASK_REGRESS)
        return hk_fail(HUSK_ERR_ARGUMENT, "regression does not go with another task");
    if (opts->regression) opts->task = HUSK_TASK_REGRESS;
    if (opts->memory_limit == 0) opts->memory_limit = hk_usable_memory_bytes() / 4;
    husk_preprocess wanted = hk_dataset_wanted_fit(opts);
    return hk_preprocess_check(&wanted);
}

bool hk_wants_regression(const husk_dataset_opts *opts, const hk_model_info *schema, bool they_look_so) {
    husk_task task = opts->task ? opts->task : schema->task;
    /* Files of format 1 store no task, and a lone output is no choice among classes. */
    husk_tensor *output = opts->model ? husk_graph_tensor(opts->model, HUSK_OUTPUTS, 0) : NULL;
    they_look_so |= schema->is_learned && output && output->shape.rank == 2 && output->shape.dims[1] == 1 &&
                    hk_score_kind_of(output, NULL) == HK_SCORES_LOGITS;
    return task ? task == HUSK_TASK_REGRESS : they_look_so && schema->class_count == 0;
}

/* Decodes every sample, into `samples` if that is not NULL, and lists the sound ones. */
static husk_status try_samples(const husk_dataset *dataset, bool skip_broken, void *samples, void *scratch,
                               int64_t *rows, int64_t *sound) {
    size_t bytes = dataset->sample_bytes;
    uint8_t statuses[TRIAL_BATCH];
    int64_t broken = 0, first_broken = 0;
    for (int64_t i = 0; i < dataset->info.count; i++) {
        if (i % TRIAL_BATCH == 0) {
            if (husk_stop_requested()) return hk_fail(HUSK_STOPPED, "stopped while reading pictures");
            hk_dataset_decode(dataset, NULL, i, hk_min(dataset->info.count - i, TRIAL_BATCH),
                              hk_row(samples, i, bytes), statuses);
        }
        void *sample = samples ? hk_row(samples, i, bytes) : scratch;
        /* Reading it again brings the cause to this thread. */
        husk_status status =
            statuses[i % TRIAL_BATCH] == HUSK_OK ? HUSK_OK : hk_dataset_fetch(dataset, i, 1, sample, NULL);
        if (status == HUSK_ERR_MEMORY || status == HUSK_ERR_UNSUPPORTED) return status;
        if (status == HUSK_OK) {
            if (samples && *sound != i) memcpy(hk_row(samples, *sound, bytes), sample, bytes);
            rows[(*sound)++] = i;
            continue;
        }
        if (broken++ == 0) first_broken = i;
        if (skip_broken)
            hk_notice("skipped %s", husk_last_error());
        else if (broken > 1 && broken <= MAX_NAMED_BROKEN)
            hk_notice("%s", husk_last_error());
    }
    if (broken == 0 || (skip_broken && *sound > 0)) return HUSK_OK;
    hk_dataset_fetch(dataset, first_broken, 1, scratch, NULL);
    return hk_fail(HUSK_ERR_FORMAT, "%s (%lld of %lld %s are broken%s)", husk_last_error(), (long long)broken,
                   (long long)dataset->info.count, dataset->sample_rate ? "sounds" : "pictures",
                   *sound > 0 ? "; --skip-broken, or the option skip_broken, leaves them out" : "");
}

static husk_dataset *without_broken(husk_dataset *dataset, bool skip_broken, void *samples) {
    int64_t count = dataset->info.count, sound = 0;
    int64_t *rows = hk_alloc((size_t)count, sizeof *rows);
    void *scratch = hk_alloc(1, dataset->sample_bytes);
    dataset = hk_dataset_or_null(
        dataset, rows && scratch ? try_samples(dataset, skip_broken, samples, scratch, rows, &sound)
                                 : HUSK_ERR_MEMORY);
    if (sound < count) dataset = hk_dataset_select(dataset, rows, sound);
    if (dataset) dataset->info.skipped += count - sound;
    free(rows);
    free(scratch);
    return dataset;
}

husk_dataset *hk_dataset_load(husk_dataset *dataset, uint64_t memory_limit, bool skip_broken) {
    if (!dataset || !dataset->info.streamed || dataset->source->uncached) return dataset;
    bool decodes = dataset->source->decodes;
    if ((uint64_t)dataset->info.count * dataset->sample_bytes > memory_limit)
        return decodes && skip_broken ? without_broken(dataset, true, NULL) : dataset;

    void *samples = hk_alloc((size_t)dataset->info.count, dataset->sample_bytes);
    if (!samples) return hk_dataset_or_null(dataset, HUSK_ERR_MEMORY);
    dataset = decodes ? without_broken(dataset, skip_broken, samples)
                      : hk_dataset_or_null(dataset,
                                           hk_dataset_fetch(dataset, 0, dataset->info.count, samples, NULL));
    if (!dataset) {
        free(samples);
        return NULL;
    }
    if (dataset->source->close) dataset->source->close(dataset->source);
    free(dataset->source);
    dataset->source = NULL;
    dataset->samples = samples;
    dataset->info.streamed = false;
    return dataset;
}

husk_dataset *hk_dataset_finish(husk_dataset *dataset, const husk_dataset_opts *opts,
                                hk_split_choice choice) {
    dataset = hk_dataset_match(hk_dataset_split(dataset, opts, choice), opts->model);
    return hk_dataset_load(dataset, opts->memory_limit, opts->skip_broken);
}
