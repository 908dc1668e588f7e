/* Which samples are held out. A new split goes by the samples' ids, so it does not depend on their order or
 * their names. Once a model has trained, its history decides. */
#include "core/base/threefry.h"
#include "io/data/source.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Keeps the part that husk_fit() sets aside unrelated to the one that was held out before. */
#define DIVIDING_SEED 0x9e3779b97f4a7c15u

static int32_t label_of(const husk_dataset *dataset, int64_t row) {
    return hk_has_labels(dataset) && dataset->targets ? ((const int32_t *)dataset->targets)[row] : 0;
}

/* A class of two or more has samples on both sides. */
static int64_t quota_of(int64_t count, float fraction) {
    return hk_min(hk_max(llround((double)count * fraction), 1), count - 1);
}

static int64_t count_flags(const bool *flags, int64_t count) {
    int64_t set = 0;
    for (int64_t i = 0; i < count; i++) set += flags[i];
    return set;
}

/* --- New splits -------------------------------------------------------------------------------------- */

typedef struct ranked {
    uint64_t rank; /* the same for equal samples */
    int32_t label, row;
} ranked;

static int compare_ranked(const void *a, const void *b) {
    const ranked *first = a, *second = b;
    if (first->label != second->label) return first->label < second->label ? -1 : 1;
    if (first->rank != second->rank) return first->rank < second->rank ? -1 : 1;
    return first->row < second->row ? -1 : 1;
}

/* A broken picture that is going to be skipped would leave a gap in the quota. */
static bool is_sound(const husk_dataset *to_try, int64_t row) {
    uint8_t status = HUSK_OK;
    if (to_try) hk_dataset_decode(to_try, NULL, row, 1, NULL, &status);
    return status != HUSK_ERR_FORMAT && status != HUSK_ERR_IO;
}

/* Fills a class's quota from its lowest ranks. Equal samples stay on one side, unless the class consists of
 * groups that are all too large. */
static void hold_from_class(const ranked *samples, int64_t count, float fraction, const husk_dataset *to_try,
                            bool *held) {
    int64_t quota = quota_of(count, fraction), left = quota, first_end = 0;
    for (int64_t start = 0, end; start < count && left > 0; start = end) {
        for (end = start + 1; end < count && samples[end].rank == samples[start].rank;) end++;
        if (end - start > left && first_end == 0) first_end = end;
        if (end - start > left || !is_sound(to_try, samples[start].row)) continue;
        for (int64_t i = start; i < end; i++) held[samples[i].row] = true;
        left -= end - start;
    }
    for (int64_t i = first_end - quota; left == quota && first_end > 0 && i < first_end; i++)
        held[samples[i].row] = true;
}

static husk_status hold_by_rank(const husk_dataset *dataset, float fraction, uint64_t seed, bool skips_broken,
                                bool *held) {
    int64_t count = dataset->info.count;
    ranked *samples = hk_alloc((size_t)count, sizeof *samples);
    if (!samples) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        uint64_t content = dataset->ids ? hk_content_of(dataset->ids[i]) : (uint64_t)i;
        samples[i] =
            (ranked){hk_content_hash(&content, sizeof content, seed), label_of(dataset, i), (int32_t)i};
    }
    qsort(samples, (size_t)count, sizeof *samples, compare_ranked);
    for (int64_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && samples[end].label == samples[start].label;) end++;
        hold_from_class(samples + start, end - start, fraction, skips_broken ? dataset : NULL, held);
    }
    free(samples);
    return count_flags(held, count) > 0
               ? HUSK_OK
               : hk_fail(HUSK_ERR_ARGUMENT, "too few samples to hold some out: no class has two");
}

/* The split that a model file of format 1 stands for. Each row is held out with the chance that makes its
 * class's quota come out exactly. */
static husk_status hold_by_position(const husk_dataset *dataset, float fraction, uint64_t seed, bool *held) {
    int classes = (int)hk_max(dataset->info.class_count, 1);
    int64_t *left = hk_alloc(2 * (size_t)classes, sizeof *left);
    if (!left) return HUSK_ERR_MEMORY;
    int64_t *to_hold = left + classes;
    for (int64_t i = 0; i < dataset->info.count; i++) left[label_of(dataset, i)]++;
    for (int c = 0; c < classes; c++) to_hold[c] = quota_of(left[c], fraction);
    hk_stream stream = {.seed = seed, .id = HK_STREAM_SPLIT};
    for (int64_t i = 0; i < dataset->info.count; i++) {
        int32_t label = label_of(dataset, i);
        held[i] = (int64_t)hk_stream_below(stream, (uint64_t)i, (uint64_t)left[label]--) < to_hold[label];
        to_hold[label] -= held[i];
    }
    free(left);
    return HUSK_OK;
}

husk_status hk_dataset_divide(husk_dataset *dataset, float fraction, husk_dataset **rest,
                              husk_dataset **part) {
    *rest = *part = NULL;
    bool *held = hk_alloc((size_t)dataset->info.count, sizeof *held);
    if (held &&
        hold_by_rank(dataset, fraction, dataset->split_seed ^ DIVIDING_SEED, false, held) == HUSK_OK) {
        uint64_t limit = dataset->samples ? UINT64_MAX : 0;
        *part =
            hk_dataset_load(hk_dataset_select_flagged(hk_dataset_retain(dataset), held, true), limit, false);
        if (*part)
            *rest = hk_dataset_load(hk_dataset_select_flagged(hk_dataset_retain(dataset), held, false), limit,
                                    false);
    }
    free(held);
    if (*rest) return HUSK_OK;
    husk_dataset_free(*part);
    *part = NULL;
    return hk_failure();
}

/* --- The split that is asked for --------------------------------------------------------------------- */

static bool has_split(hk_split_choice choice, husk_data_split split) {
    return choice.available & 1u << split;
}

hk_split_choice hk_choose_split(const husk_dataset_opts *opts, unsigned available) {
    hk_split_choice choice = {.stored = HUSK_TRAIN, .available = available};
    if (opts->split == HUSK_TRAIN) return choice;
    if (opts->split == HUSK_TEST && has_split(choice, HUSK_TEST))
        choice.stored = HUSK_TEST;
    else if (opts->val_split <= 0 || !has_split(choice, HUSK_TRAIN))
        choice.stored = has_split(choice, HUSK_VALIDATION) ? HUSK_VALIDATION
                        : has_split(choice, HUSK_TEST)     ? HUSK_TEST
                                                           : HUSK_TRAIN;
    return choice;
}

/* What becomes of the samples of the stored training split. */
typedef struct plan {
    husk_dataset *dataset;
    const husk_dataset_opts *opts;
    const hk_model_info *model;
    hk_split_choice choice;
    bool *held;
    bool was_trained_on; /* the model has seen this set */
    bool is_spoilt;      /* and with it the samples that are held out now */
} plan;

static int64_t flag_held_out(const husk_dataset *dataset, const hk_history *history, bool *held) {
    for (int64_t i = 0; i < dataset->info.count; i++) held[i] = hk_was_held_out(history, dataset->ids[i]);
    return count_flags(held, dataset->info.count);
}

static int64_t flag_unknown(const husk_dataset *dataset, const hk_history *history, bool *flags) {
    for (int64_t i = 0; i < dataset->info.count; i++)
        flags[i] = !hk_is_known_as_trained(history, dataset->ids[i]);
    return count_flags(flags, dataset->info.count);
}

/* Whether the samples that are not flagged have the fingerprint. */
static husk_status is_rest_alike(plan *p, uint64_t fingerprint, bool *is_alike) {
    husk_dataset *rest = hk_dataset_select_flagged(hk_dataset_retain(p->dataset), p->held, false);
    uint64_t own = 0;
    husk_status status = rest ? hk_dataset_fingerprint(rest, false, &own) : hk_failure();
    husk_dataset_free(rest);
    *is_alike = own == fingerprint;
    return status;
}

/* Positions mean something only in the very data that was trained on. Class folders can be checked for that.
 */
static husk_status flag_by_position(plan *p, bool *applies) {
    husk_dataset *dataset = p->dataset;
    float share = dataset->val_split > 0 ? dataset->val_split : p->model->val_split;
    bool can_check = p->model->trained_on != 0 && dataset->sample_names && !p->opts->skip_broken;
    HK_TRY(hold_by_position(dataset, share, dataset->split_seed, p->held));
    *applies = true;
    if (can_check) HK_TRY(is_rest_alike(p, p->model->trained_on, applies));
    if (!*applies) {
        memset(p->held, 0, (size_t)dataset->info.count * sizeof *p->held);
        return HUSK_OK;
    }
    dataset->val_split = share;
    if (!can_check && p->opts->split != HUSK_TRAIN)
        hk_notice(
            "the model's file is of format 1, so its held-out samples go by position, which is right only "
            "for the very data that it was trained on; --val-split 0 scores all samples");
    return HUSK_OK;
}

static husk_status flag_samples(plan *p) {
    husk_dataset *dataset = p->dataset;
    bool is_alone = p->choice.available == 1u << HUSK_TRAIN;
    float asked = p->opts->val_split, usual = is_alone ? p->choice.usual_share : 0;
    if (asked < 0 || (asked == 0 && !is_alone)) return HUSK_OK;
    bool goes_by_position = false;
    if (p->model->splits_by_position && (asked > 0 || usual > 0))
        HK_TRY(flag_by_position(p, &goes_by_position));
    if (goes_by_position) return HUSK_OK;
    if (p->was_trained_on && !has_split(p->choice, HUSK_TEST)) {
        if (dataset->val_split == 0) dataset->val_split = p->model->val_split;
        if (flag_held_out(dataset, &p->model->history, p->held) > 0 || asked == 0) return HUSK_OK;
        p->is_spoilt = true;
    }
    bool is_all_new = p->model->is_learned && p->opts->split != HUSK_TRAIN;
    if (asked == 0 && (usual == 0 || is_all_new)) return HUSK_OK;
    dataset->val_split = asked > 0 ? asked : p->model->val_split > 0 ? p->model->val_split : usual;
    bool skips_broken = p->opts->skip_broken && dataset->source && dataset->source->decodes;
    return hold_by_rank(dataset, dataset->val_split, dataset->split_seed, skips_broken, p->held);
}

static husk_status note_held_out(plan *p, int64_t count) {
    husk_dataset *dataset = p->dataset;
    if (count == 0 || !dataset->ids || p->is_spoilt || has_split(p->choice, HUSK_TEST)) return HUSK_OK;
    dataset->held_out = hk_pool_alloc(&dataset->pool, (size_t)count, sizeof *dataset->held_out);
    if (!dataset->held_out) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < dataset->info.count; i++) {
        if (p->held[i]) dataset->held_out[dataset->held_count++] = dataset->ids[i];
    }
    return HUSK_OK;
}

static husk_dataset *without_known(plan *p) {
    husk_dataset *dataset = p->dataset;
    const hk_history *history = &p->model->history;
    int64_t seen = dataset->info.count - flag_unknown(dataset, history, p->held);
    dataset->info.is_training_data =
        seen == dataset->info.count || (p->was_trained_on && !hk_knows_all_trained(history));
    if (seen == 0 || dataset->info.is_training_data) return dataset;
    hk_notice("%lld of the samples are not scored, as the model was trained on them", (long long)seen);
    return hk_dataset_select_flagged(dataset, p->held, true);
}

/* Test data of which nothing is held out is all of it. Only a model that knows all that it has seen
 * can leave those samples out.
 */
static husk_dataset *whole_for_test(plan *p) {
    husk_dataset *dataset = p->dataset;
    dataset->info.is_training_data = p->was_trained_on || !p->model->is_learned;
    if (dataset->info.is_training_data || !dataset->ids) return dataset;
    if (p->model->history.sketch_count == 0 && p->model->task)
        hk_notice(
            "the model does not record which samples it was trained on, so all are scored; a figure on its "
            "training data flatters it");
    if (hk_knows_all_trained(&p->model->history)) return without_known(p);
    if (flag_unknown(dataset, &p->model->history, p->held) < dataset->info.count)
        hk_notice("a few of the samples are copies of ones that the model was trained on");
    return dataset;
}

static husk_dataset *keep_part(plan *p) {
    husk_dataset *dataset = p->dataset;
    int64_t held = count_flags(p->held, dataset->info.count);
    dataset->is_whole = held == 0 && p->choice.available == 1u << HUSK_TRAIN;
    if (p->opts->split == HUSK_TRAIN)
        return hk_dataset_select_flagged(hk_dataset_or_null(dataset, note_held_out(p, held)), p->held, false);
    dataset->role = has_split(p->choice, HUSK_TEST) ? HK_DATA_VALIDATION : HK_DATA_HELD_OUT;
    if (held == 0) return whole_for_test(p);
    dataset->info.is_training_data = p->is_spoilt;
    if (p->was_trained_on && !p->is_spoilt && dataset->role == HK_DATA_HELD_OUT)
        hk_notice("the model was trained on this data, so only the %lld of its %lld samples that were held "
                  "out are scored",
                  (long long)held, (long long)dataset->info.count);
    return hk_dataset_select_flagged(dataset, p->held, true);
}

static uint64_t hash_of_ids(const husk_dataset *dataset) {
    uint64_t sum = 1;
    for (int64_t i = 0; i < dataset->info.count; i++) sum += dataset->ids[i];
    return sum;
}

husk_status hk_note_stored_test(husk_graph *model, const husk_dataset *dataset) {
    if (!dataset || dataset->role != HK_DATA_STORED_TEST) return HUSK_OK;
    hk_model_info *info = hk_model_info_of(model);
    if (info) info->history.stored_test = dataset->stored_hash;
    return info ? HUSK_OK : HUSK_ERR_MEMORY;
}

/* A test split that is as training saw it gives the figure that training gave. Files may have moved into any
 * other. */
static husk_dataset *as_stored_split(plan *p) {
    husk_dataset *dataset = p->dataset;
    uint64_t seen = p->model->history.stored_test;
    bool has_both = has_split(p->choice, HUSK_TEST) && p->choice.stored == HUSK_VALIDATION;
    dataset->role = has_both ? HK_DATA_VALIDATION : HK_DATA_STORED_TEST;
    uint64_t hash = hash_of_ids(dataset);
    bool may_have_changed = seen != 0 || p->was_trained_on || hk_knows_all_trained(&p->model->history);
    if (!has_both && seen != hash && may_have_changed &&
        flag_unknown(dataset, &p->model->history, p->held) < dataset->info.count)
        return without_known(p);
    dataset->info.is_training_data = !has_both && seen != hash && p->was_trained_on;
    if (!dataset->info.is_training_data) dataset->stored_hash = hash;
    return dataset;
}

static husk_status make_plan(plan *p) {
    husk_dataset *dataset = p->dataset;
    HK_TRY(hk_dataset_identify(dataset));
    if (!(p->held = hk_alloc((size_t)dataset->info.count, sizeof *p->held))) return HUSK_ERR_MEMORY;
    p->was_trained_on =
        dataset->ids && hk_overlaps_training(&p->model->history, dataset->ids, dataset->info.count);
    dataset->val_split = p->opts->val_split;
    dataset->split_seed = p->opts->split_seed ? p->opts->split_seed : p->model->split_seed;
    if (p->choice.stored == HUSK_TRAIN) HK_TRY(flag_samples(p));
    return dataset->source && dataset->source->learn ? dataset->source->learn(dataset, p->held) : HUSK_OK;
}

husk_dataset *hk_dataset_split(husk_dataset *dataset, const husk_dataset_opts *opts, hk_split_choice choice) {
    if (!dataset) return NULL;
    plan p = {.dataset = dataset, .opts = opts, .model = hk_info_of(opts->model), .choice = choice};
    dataset->standardizes =
        opts->standardize ? opts->standardize == HUSK_STANDARDIZE_ALWAYS : dataset->table != NULL;
    if (dataset->sample_rate > 0) dataset->standardizes = false;
    husk_status status = make_plan(&p);
    if (status != HUSK_OK)
        dataset = hk_dataset_or_null(dataset, status);
    else
        dataset = choice.stored == HUSK_TRAIN ? keep_part(&p) : as_stored_split(&p);
    free(p.held);
    return dataset;
}

/* --- Test data that was opened without the model, or before its last training ------------------------ */

husk_dataset *hk_dataset_unseen_by(husk_dataset *dataset, const husk_graph *model, bool *flatters) {
    const hk_history *history = &hk_info_of(model)->history;
    int64_t count = dataset->info.count;
    *flatters = dataset->info.is_training_data;
    hk_dataset_retain(dataset);
    if (dataset->role == HK_DATA_STORED_TEST && !*flatters &&
        hk_overlaps_training(history, dataset->ids, count))
        hk_notice(
            "many of the test samples are among the training samples too, so the figures flatter the model");
    if (dataset->role != HK_DATA_HELD_OUT || *flatters || !dataset->ids) return dataset;
    bool *held = hk_alloc((size_t)count, sizeof *held);
    if (!held) return hk_dataset_or_null(dataset, HUSK_ERR_MEMORY);
    int64_t unseen = flag_held_out(dataset, history, held);
    bool is_part = dataset->val_split > 0;
    bool is_tainted =
        unseen < count && ((is_part && unseen > 0) || hk_overlaps_training(history, dataset->ids, count));
    *flatters = is_tainted && unseen == 0;
    if (*flatters && is_part)
        dataset = hk_dataset_or_null(dataset, hk_fail(HUSK_ERR_ARGUMENT,
                                                      "the model was trained on these test samples; "
                                                      "hold the same part out of its training data"));
    if (is_tainted && unseen > 0) dataset = hk_dataset_select_flagged(dataset, held, true);
    free(held);
    return dataset;
}
