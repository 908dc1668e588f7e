#include "io/model_info.h"

#include "core/base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MIN_CROP_FRACTION 0.01f

void hk_model_info_free(hk_model_info *info) {
    if (!info) return;
    free(info->class_names);
    hk_table_release(info->table);
    free(info->label_column);
    hk_history_clear(&info->history);
    free(info->features.mean);
    free(info->targets.mean);
    free(info);
}

void hk_model_info_replace(husk_graph *graph, hk_model_info *info) {
    hk_model_info_free(graph->model_info);
    graph->model_info = info;
    graph->free_model_info = hk_model_info_free;
}

hk_model_info *hk_model_info_of(husk_graph *graph) {
    if (!graph->model_info) hk_model_info_replace(graph, hk_alloc(1, sizeof *graph->model_info));
    return graph->model_info;
}

const hk_model_info *hk_info_of(const husk_graph *graph) {
    static const hk_model_info empty;
    return graph && graph->model_info ? graph->model_info : &empty;
}

husk_task husk_model_task(const husk_graph *model) {
    return hk_info_of(model)->task;
}

/* --- Names ------------------------------------------------------------------------------------------- */

/* The pointers, followed by their text, in one block. */
static char **copy_names(int count, const char *const *names) {
    size_t bytes = (size_t)count * sizeof(char *);
    for (int i = 0; i < count; i++) bytes += strlen(names[i]) + 1;
    char **copy = hk_alloc(bytes, 1);
    if (!copy) return NULL;
    char *text = (char *)(copy + count);
    for (int i = 0; i < count; i++) {
        size_t size = strlen(names[i]) + 1;
        copy[i] = memcpy(text, names[i], size);
        text += size;
    }
    return copy;
}

husk_status hk_class_names_check(int count, const char *const *names) {
    if (count < 0 || count > HK_MAX_CLASSES)
        return hk_fail(HUSK_ERR_ARGUMENT, "%d classes are not within 0 to %d", count, HK_MAX_CLASSES);
    for (int i = 0; i < count; i++) {
        if (!names || !names[i]) return hk_fail(HUSK_ERR_ARGUMENT, "the name of class %d is NULL", i);
    }
    return HUSK_OK;
}

static husk_status replace_names(char ***list, int *list_count, int count, const char *const *names) {
    char **copy = copy_names(count, names);
    if (!copy) return HUSK_ERR_MEMORY;
    free(*list);
    *list = copy;
    *list_count = count;
    return HUSK_OK;
}

husk_status husk_set_class_names(husk_graph *graph, int count, const char *const *names) {
    if (!graph) return hk_null_handle("graph");
    HK_TRY(hk_class_names_check(count, names));
    hk_model_info *info = hk_model_info_of(graph);
    return info ? replace_names(&info->class_names, &info->class_count, count, names) : HUSK_ERR_MEMORY;
}

husk_status hk_model_info_set_table(hk_model_info *info, hk_table *table, const char *label_column) {
    char *label = label_column ? hk_strdup(label_column) : NULL;
    if (label_column && !label) return HUSK_ERR_MEMORY;
    hk_table_retain(table);
    hk_table_release(info->table);
    free(info->label_column);
    info->table = table;
    info->label_column = label;
    return HUSK_OK;
}

int husk_class_count(const husk_graph *graph) {
    return graph && graph->model_info ? graph->model_info->class_count : 0;
}

const char *husk_class_name(const husk_graph *graph, int index) {
    return index >= 0 && index < husk_class_count(graph) ? graph->model_info->class_names[index] : NULL;
}

/* --- Preprocessing ----------------------------------------------------------------------------------- */

husk_status hk_preprocess_check(const husk_preprocess *preprocess) {
    if (preprocess->channels != 0 && preprocess->channels != 1 && preprocess->channels != 3)
        return hk_fail(HUSK_ERR_ARGUMENT, "pictures have 1 or 3 channels, not %d", preprocess->channels);
    if (preprocess->height < 0 || preprocess->width < 0 || preprocess->height > HK_MAX_FITTED_SIDE ||
        preprocess->width > HK_MAX_FITTED_SIDE)
        return hk_fail(HUSK_ERR_ARGUMENT, "pictures cannot be fitted to %dx%d: a side is from 1 to %d",
                       preprocess->height, preprocess->width, HK_MAX_FITTED_SIDE);
    if ((unsigned)preprocess->fit > HUSK_IMAGE_LETTERBOX || (unsigned)preprocess->filter > HUSK_IMAGE_BICUBIC)
        return hk_fail(HUSK_ERR_ARGUMENT, "unknown fit %d or filter %d for pictures", (int)preprocess->fit,
                       (int)preprocess->filter);
    if ((unsigned)preprocess->alpha > HUSK_ALPHA_IGNORE)
        return hk_fail(HUSK_ERR_ARGUMENT, "%d is not a treatment of alpha", (int)preprocess->alpha);
    float fraction = preprocess->crop_fraction;
    if (fraction != 0 && !(fraction >= MIN_CROP_FRACTION && fraction <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "the crop fraction must be from 0.01 to 1");
    bool sound = isfinite(preprocess->scale);
    for (int c = 0; c < HUSK_MAX_CHANNELS; c++)
        sound =
            sound && isfinite(preprocess->mean[c]) && isfinite(preprocess->std[c]) && preprocess->std[c] >= 0;
    return sound ? HUSK_OK
                 : hk_fail(HUSK_ERR_ARGUMENT, "scale, mean and std must be finite, and std positive");
}

husk_preprocess hk_preprocess_filled(husk_preprocess preprocess) {
    if (preprocess.crop_fraction == 0) preprocess.crop_fraction = 1;
    if (preprocess.scale == 0) preprocess.scale = 1.0f / 255;
    for (int c = 0; c < HUSK_MAX_CHANNELS; c++) {
        if (preprocess.std[c] == 0) preprocess.std[c] = 1;
    }
    return preprocess;
}

bool hk_preprocess_normalizes(const husk_preprocess *preprocess) {
    bool normalizes = false;
    for (int c = 0; c < HUSK_MAX_CHANNELS; c++)
        normalizes |= preprocess->mean[c] != 0 || (preprocess->std[c] != 0 && preprocess->std[c] != 1);
    return normalizes;
}

static void copy_scales(husk_preprocess *to, const husk_preprocess *from) {
    to->scale = from->scale;
    memcpy(to->mean, from->mean, sizeof to->mean);
    memcpy(to->std, from->std, sizeof to->std);
}

static husk_status refuse_second_scaling(void) {
    return hk_fail(HUSK_ERR_ARGUMENT,
                   "the model's graph scales and normalizes its input itself, so it takes no "
                   "other mean or deviation; an export with --bare does");
}

/* A graph that scales its input itself goes on doing so, also if it is told the same figures again. */
static husk_status keep_scales(const husk_preprocess *stored, husk_preprocess *given) {
    husk_preprocess old = hk_preprocess_filled(*stored), wanted = hk_preprocess_filled(*given);
    bool same = true;
    for (int c = 0; c < HUSK_MAX_CHANNELS; c++)
        same = same && old.mean[c] == wanted.mean[c] && old.std[c] == wanted.std[c];
    bool scales = given->scale != 0 && given->scale != 1 && given->scale != old.scale;
    if (scales || (hk_preprocess_normalizes(given) && !same)) return refuse_second_scaling();
    copy_scales(given, stored);
    return HUSK_OK;
}

husk_status husk_set_preprocess_sized(husk_graph *graph, const husk_preprocess *preprocess, size_t size) {
    if (!graph) return hk_null_handle("graph");
    husk_preprocess given;
    HK_TRY(hk_read_opts(&given, sizeof given, preprocess, size));
    HK_TRY(hk_preprocess_check(&given));
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return HUSK_ERR_MEMORY;
    if (info->scales_in_graph) HK_TRY(keep_scales(&info->preprocess, &given));
    if (given.alpha == HUSK_ALPHA_DEFAULT) given.alpha = info->preprocess.alpha;
    info->preprocess = given;
    return HUSK_OK;
}

husk_status hk_scaling_set(hk_scaling *scaling, int64_t count, const float *mean, const float *std) {
    if (count < 0 || count > INT32_MAX || (count > 0 && (!mean || !std)))
        return hk_fail(HUSK_ERR_ARGUMENT, "the means or deviations are NULL, or their count is out of range");
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(mean[i]) || !isfinite(std[i]) || std[i] <= 0)
            return hk_fail(HUSK_ERR_ARGUMENT, "means and deviations must be finite, and deviations positive");
    }
    float *block = count > 0 ? hk_alloc(2 * (size_t)count, sizeof *block) : NULL;
    if (count > 0 && !block) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        block[i] = mean[i];
        block[count + i] = std[i];
    }
    free(scaling->mean);
    *scaling = (hk_scaling){(int)count, block, block ? block + count : NULL};
    return HUSK_OK;
}

husk_status husk_set_feature_scaling(husk_graph *graph, int count, const float *mean, const float *std) {
    if (!graph) return hk_null_handle("graph");
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return HUSK_ERR_MEMORY;
    return info->scales_in_graph ? refuse_second_scaling()
                                 : hk_scaling_set(&info->features, count, mean, std);
}

husk_shape hk_model_sample_shape(const husk_graph *graph) {
    if (!graph || husk_graph_count(graph, HUSK_INPUTS) == 0) return HUSK_SCALAR;
    husk_shape shape = husk_tensor_shape(husk_graph_tensor(graph, HUSK_INPUTS, 0));
    return shape.rank > 1 ? husk_shape_of(shape.rank - 1, shape.dims + 1) : HUSK_SCALAR;
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3;
}

bool hk_is_channels_last(husk_shape shape) {
    return shape.rank == 3 && is_channel_count(shape.dims[2]) && shape.dims[0] > HUSK_MAX_CHANNELS &&
           shape.dims[1] > HUSK_MAX_CHANNELS;
}

husk_shape hk_picture_shape(husk_shape sample) {
    const int64_t *dims = sample.dims;
    if (hk_is_channels_last(sample)) return HUSK_SHAPE(dims[2], dims[0], dims[1]);
    if (sample.rank == 3 && is_channel_count(dims[0])) return sample;
    if (sample.rank == 2) return HUSK_SHAPE(1, dims[0], dims[1]);
    for (int channels = 1; sample.rank == 1 && dims[0] > 0 && channels <= 3; channels += 2) {
        int64_t side = llround(sqrt((double)dims[0] / channels));
        if (side >= HK_MIN_FLAT_SIDE && channels * side * side == dims[0])
            return HUSK_SHAPE(channels, side, side);
    }
    return HUSK_SCALAR;
}

static int side_or_zero(int64_t size) {
    return size > 0 && size <= HK_MAX_FITTED_SIDE ? (int)size : 0;
}

husk_status husk_get_preprocess_sized(const husk_graph *graph, husk_preprocess *preprocess, size_t size) {
    if (!graph) return hk_null_handle("graph");
    if (!preprocess) return hk_fail(HUSK_ERR_ARGUMENT, "the preprocessing to fill in is NULL");
    husk_preprocess result = hk_info_of(graph)->preprocess;
    /* A graph that was made for floats normalizes them, but leaves the scaling of bytes to the caller. */
    float scale = hk_info_of(graph)->sample_kind == HK_SAMPLES_BYTES ? 1 : result.scale;
    if (hk_info_of(graph)->scales_in_graph) copy_scales(&result, &(husk_preprocess){.scale = scale});
    result = hk_preprocess_filled(result);
    husk_shape picture = hk_picture_shape(hk_model_sample_shape(graph));
    if (picture.rank == 3 && hk_info_of(graph)->sample_rate == 0) {
        if (result.channels == 0) result.channels = (int)picture.dims[0];
        if (result.height == 0) result.height = side_or_zero(picture.dims[1]);
        if (result.width == 0) result.width = side_or_zero(picture.dims[2]);
    }
    hk_write_result(preprocess, size, &result, sizeof result);
    return HUSK_OK;
}

/* --- All of it --------------------------------------------------------------------------------------- */

static husk_status copy_parts(hk_model_info *to, const hk_model_info *from) {
    HK_TRY(replace_names(&to->class_names, &to->class_count, from->class_count,
                         (const char *const *)from->class_names));
    HK_TRY(hk_model_info_set_table(to, from->table, from->label_column));
    HK_TRY(hk_history_copy(&to->history, &from->history));
    HK_TRY(hk_scaling_set(&to->features, from->features.count, from->features.mean, from->features.std));
    return hk_scaling_set(&to->targets, from->targets.count, from->targets.mean, from->targets.std);
}

hk_model_info *hk_model_info_clone(const hk_model_info *info) {
    hk_model_info *copy = hk_alloc(1, sizeof *copy);
    if (!copy) return NULL;
    *copy = *info;
    copy->class_names = NULL;
    copy->table = NULL;
    copy->label_column = NULL;
    copy->history.held_out = NULL;
    copy->features = copy->targets = (hk_scaling){0};
    if (copy_parts(copy, info) == HUSK_OK) return copy;
    hk_model_info_free(copy);
    return NULL;
}

husk_status hk_model_info_copy(husk_graph *to, const husk_graph *from) {
    if (!from->model_info || to == from) return HUSK_OK;
    hk_model_info *copy = hk_model_info_clone(from->model_info);
    if (copy) hk_model_info_replace(to, copy);
    return copy ? HUSK_OK : HUSK_ERR_MEMORY;
}

void hk_model_info_drop_head(hk_model_info *info) {
    info->head_is_new = true;
    info->task = HUSK_TASK_DEFAULT;
    info->class_count = info->targets.count = 0;
    info->legend = (hk_legend){0};
}

void hk_model_info_drop_history(hk_model_info *info) {
    hk_history_clear(&info->history);
    info->val_split = 0;
    info->split_seed = 0;
    info->splits_by_position = false;
}

/* `own` is the schema that the graph had, and `info` the one that it takes. */
static husk_status keep_own_settings(hk_model_info *info, const hk_model_info *own, bool has_other_input) {
    husk_preprocess *to = &info->preprocess;
    const husk_preprocess *set = &own->preprocess;
    if (has_other_input || set->channels) to->channels = set->channels;
    if (has_other_input || set->height) to->height = set->height;
    if (has_other_input || set->width) to->width = set->width;
    info->scales_in_graph = own->scales_in_graph;
    if (own->is_learned) return HUSK_OK; /* its settings were those of the weights that it has lost */
    if (set->fit) to->fit = set->fit;
    if (set->filter) to->filter = set->filter;
    if (set->crop_fraction != 0) to->crop_fraction = set->crop_fraction;
    if (set->scale != 0 || hk_preprocess_normalizes(set)) copy_scales(to, set);
    if (own->features.count == 0) return HUSK_OK;
    return hk_scaling_set(&info->features, own->features.count, own->features.mean, own->features.std);
}

husk_status hk_model_info_follow(husk_graph *to, const husk_graph *from, bool with_head) {
    const hk_model_info *own = hk_info_of(to);
    if (!from->model_info || (own->scales_in_graph && !from->model_info->scales_in_graph)) return HUSK_OK;
    hk_model_info *info = hk_model_info_clone(from->model_info);
    if (!info) return HUSK_ERR_MEMORY;
    if (!with_head) hk_model_info_drop_head(info);
    husk_status status =
        keep_own_settings(info, own, !hk_shape_equal(hk_model_sample_shape(to), hk_model_sample_shape(from)));
    if (status == HUSK_OK && own->class_count > 0 && (!own->is_learned || info->class_count == 0))
        status = replace_names(&info->class_names, &info->class_count, own->class_count,
                               (const char *const *)own->class_names);
    if (status == HUSK_OK)
        hk_model_info_replace(to, info);
    else
        hk_model_info_free(info);
    return status;
}
