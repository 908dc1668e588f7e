/* What a run of husk_fit learns about its data, or takes over from the run that it resumes. */
#include <string.h>

#include "io/checkpoint/stored.h"
#include "io/data/statistics.h"
#include "train/fit.h"

/* --- Resuming ---------------------------------------------------------------------------------------- */

static bool same_floats(const float *a, const float *b, int count) {
    for (int i = 0; i < count; i++) {
        if (a[i] != b[i]) return false;
    }
    return true;
}

static bool sets_scales(const hk_model_info *info) {
    return info->preprocess.scale != 0 || hk_preprocess_normalizes(&info->preprocess);
}

/* What the program has set, or its data was opened with, that differs from the stored schema; NULL if
 * nothing. */
static const char *difference(const hk_model_info *stored, const hk_model_info *own,
                              const husk_preprocess *fitted) {
    husk_preprocess then = hk_preprocess_filled(stored->preprocess),
                    now = hk_preprocess_filled(own->preprocess);
    bool has_other_scale =
        now.scale != then.scale && now.scale != hk_preprocess_filled((husk_preprocess){0}).scale;
    if (sets_scales(own) && (has_other_scale || !same_floats(then.mean, now.mean, HUSK_MAX_CHANNELS) ||
                             !same_floats(then.std, now.std, HUSK_MAX_CHANNELS)))
        return "another scale, mean or deviation";
    if (own->features.count > 0 &&
        (own->features.count != stored->features.count ||
         !same_floats(own->features.mean, stored->features.mean, 2 * own->features.count)))
        return "other means or deviations";
    now = hk_preprocess_filled(*fitted);
    bool fits_alike = then.fit == now.fit && then.filter == now.filter &&
                      then.crop_fraction == now.crop_fraction && then.channels == now.channels &&
                      then.height == now.height && then.width == now.width;
    return fitted->channels == 0 || then.channels == 0 || fits_alike
               ? NULL
               : "another size, fit or filter of pictures";
}

/* Only rank 0 has the file. */
static husk_status share_stored_schema(hk_run *run) {
    char *text = NULL;
    husk_status status = HUSK_OK;
    if (run->ranks.rank == 0) status = hk_checkpoint_read_info(run->resumed.checkpoint, run->model);
    if (run->ranks.size == 1) return status;
    if (run->ranks.rank == 0 && status == HUSK_OK)
        status = hk_model_info_to_text(run->model, &run->pool, &text);
    HK_TRY(hk_ranks_agree(&run->ranks, status));
    uint64_t length = text ? strlen(text) : 0;
    HK_TRY(hk_ranks_broadcast(&run->ranks, &length, sizeof length));
    char *copy = hk_pool_alloc(&run->pool, length + 2 * sizeof(int32_t), 1);
    HK_TRY(hk_ranks_agree(&run->ranks, copy ? HUSK_OK : hk_failure()));
    if (text) memcpy(copy, text, length + 1);
    HK_TRY(hk_ranks_broadcast(&run->ranks, copy, length));
    return run->ranks.rank == 0 || length == 0 ? HUSK_OK : hk_model_info_from_text(copy, run->model);
}

static husk_status apply_differences(hk_run *run, const hk_model_info *own, const husk_dataset *data) {
    hk_model_info *info = hk_model_info_of(run->model);
    if (!info) return hk_failure();
    const char *differs = difference(info, own, &data->fitted);
    if (!differs) return HUSK_OK;
    if (!run->opts.resume_anyway)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "%s: it was trained with %s; --resume-anyway (the option resume_anyway) goes on with "
                       "the new ones",
                       run->resumed.path, differs);
    if (sets_scales(own)) info->preprocess = own->preprocess;
    if (own->features.count == 0) return HUSK_OK;
    return hk_scaling_set(&info->features, own->features.count, own->features.mean, own->features.std);
}

husk_status hk_run_restore_schema(hk_run *run, const husk_dataset *data) {
    if (!run->resumed.exists) return HUSK_OK;
    hk_model_info *own = hk_model_info_clone(hk_info_of(run->model));
    husk_status status = hk_ranks_agree(&run->ranks, own ? HUSK_OK : hk_failure());
    if (status == HUSK_OK) status = share_stored_schema(run);
    if (status == HUSK_OK) status = apply_differences(run, own, data);
    hk_model_info_free(own);
    return hk_ranks_agree(&run->ranks, status);
}

/* --- Learning ---------------------------------------------------------------------------------------- */

/* What the schema says of the output holds only for the head and the task that it was learned for. */
static bool has_stale_head(const hk_model_info *info, const husk_tensor *output, const husk_dataset *data) {
    const char *label = data->origin.label_column;
    bool has_fewer_outputs =
        output->shape.rank >= 2 && output->shape.dims[1] > 1 && output->shape.dims[1] < info->class_count;
    bool has_other_target = info->targets.count > 0 && label && info->label_column &&
                            !hk_equal_ignoring_case(label, info->label_column);
    return has_fewer_outputs || has_other_target || (info->task && info->task != data->info.task);
}

/* Frozen layers were trained elsewhere, on values as they come. So are the pixels of an array. */
static bool standardizes_features(const hk_run *run, const hk_model_info *info, const husk_dataset *data) {
    bool are_pixels = !data->table && hk_picture_shape(data->info.shape).rank == 3;
    bool is_flat = data->info.shape.rank == 1 || data->table;
    return data->standardizes && data->info.dtype == HUSK_F32 && is_flat && !are_pixels &&
           !run->opts.freeze && info->features.count == 0 && !hk_preprocess_normalizes(&info->preprocess) &&
           !info->scales_in_graph && husk_graph_count(run->model, HUSK_INPUTS) > 0 &&
           hk_is_float(husk_graph_tensor(run->model, HUSK_INPUTS, 0)->dtype);
}

/* The pixels of a table may have few levels, such as 0 to 16, which 1 / 255 would leave nearly black. */
static husk_status learn_byte_scale(hk_model_info *info, const husk_dataset *data) {
    if (!data->table || !data->standardizes || sets_scales(info) || info->scales_in_graph) return HUSK_OK;
    uint8_t largest;
    HK_TRY(hk_largest_byte(data, &largest));
    if (largest > 0 && largest <= UINT8_MAX / 2) info->preprocess.scale = 1.0f / (float)largest;
    return HUSK_OK;
}

static husk_status learn_samples(const hk_run *run, hk_model_info *info, const husk_dataset *data) {
    hk_raw_values values;
    HK_TRY(hk_dataset_raw_values(data, &values));
    if (values == HK_RAW_BYTES) return learn_byte_scale(info, data);
    /* Bytes that this model meets later are on the scale of the floats that it knows, unless those are pixels
     * from 0 to 1. */
    bool is_table = data->table && hk_picture_shape(data->info.shape).rank != 3;
    bool is_unscaled = values == HK_RAW_FLOATS_LIKE_BYTES || (values == HK_RAW_FLOATS && is_table);
    if (is_unscaled && !info->scales_in_graph) info->preprocess.scale = 1;
    return standardizes_features(run, info, data) ? hk_learn_feature_scaling(data, &info->features) : HUSK_OK;
}

static husk_status learn(hk_run *run, const husk_dataset *data, const husk_tensor *output,
                         const hk_task_opts *opts) {
    hk_model_info *info = run->model->model_info;
    const hk_task_type *type = hk_task_type_of(data->info.task);
    if (!type) return hk_failure();
    bool has_new_head = !info->is_learned || info->head_is_new;
    HK_TRY(hk_model_info_adopt(run->model, data));
    bool standardizes = run->opts.standardize_pixels && !info->is_learned && !info->scales_in_graph &&
                        !hk_preprocess_normalizes(&info->preprocess);
    if (!info->is_learned) HK_TRY(learn_samples(run, info, data));
    if (standardizes && info->features.count == 0) HK_TRY(hk_learn_channel_scaling(data, &info->preprocess));
    if (has_new_head && type->learn && !info->scales_in_graph) HK_TRY(type->learn(info, data, output, opts));
    HK_TRY(hk_note_stored_test(run->model, run->opts.validation));
    info->is_learned = true;
    info->head_is_new = info->splits_by_position = false;
    return data->ids
               ? hk_history_add(&info->history, data->ids, data->info.count, data->held_out, data->held_count)
               : HUSK_OK;
}

husk_dataset *hk_run_learn_schema(hk_run *run, husk_dataset *data, const hk_task_opts *opts) {
    const husk_tensor *output = hk_task_output(run->model, opts->output);
    hk_model_info *info = output ? hk_model_info_of(run->model) : NULL;
    if (!info) return NULL;
    if (has_stale_head(info, output, data)) hk_model_info_drop_head(info);
    husk_dataset *seen = hk_dataset_for_model(data, run->model);
    if (seen && learn(run, seen, output, opts) == HUSK_OK) return seen;
    husk_dataset_free(seen);
    return NULL;
}
