#include "io/model_info.h"

#include "io/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MIN_CROP_FRACTION 0.01f

static void free_model_info(hk_model_info *info) {
    if (!info) return;
    free(info->class_names);
    free(info->column_names);
    free(info);
}

hk_model_info *hk_model_info_of(husk_graph *graph) {
    if (!graph->model_info) {
        graph->model_info = hk_alloc(1, sizeof *graph->model_info);
        graph->free_model_info = free_model_info;
    }
    return graph->model_info;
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

husk_status hk_set_column_names(husk_graph *graph, int count, const char *const *names) {
    hk_model_info *info = hk_model_info_of(graph);
    return info ? replace_names(&info->column_names, &info->column_count, count, names) : HUSK_ERR_MEMORY;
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

husk_status husk_set_preprocess_sized(husk_graph *graph, const husk_preprocess *preprocess, size_t size) {
    if (!graph) return hk_null_handle("graph");
    husk_preprocess given;
    HK_TRY(hk_read_opts(&given, sizeof given, preprocess, size));
    HK_TRY(hk_preprocess_check(&given));
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return HUSK_ERR_MEMORY;
    info->preprocess = given;
    return HUSK_OK;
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
    husk_preprocess result =
        hk_preprocess_filled(graph->model_info ? graph->model_info->preprocess : (husk_preprocess){0});
    husk_shape picture = hk_picture_shape(hk_model_sample_shape(graph));
    if (picture.rank == 3) {
        if (result.channels == 0) result.channels = (int)picture.dims[0];
        if (result.height == 0) result.height = side_or_zero(picture.dims[1]);
        if (result.width == 0) result.width = side_or_zero(picture.dims[2]);
    }
    hk_write_result(preprocess, size, &result, sizeof result);
    return HUSK_OK;
}

/* --- All of it --------------------------------------------------------------------------------------- */

husk_status hk_model_info_copy(husk_graph *to, const husk_graph *from) {
    const hk_model_info *source = from->model_info;
    if (!source || to == from) return HUSK_OK;
    HK_TRY(husk_set_class_names(to, source->class_count, (const char *const *)source->class_names));
    HK_TRY(hk_set_column_names(to, source->column_count, (const char *const *)source->column_names));
    hk_model_info own = *to->model_info;
    *to->model_info = *source;
    to->model_info->class_names = own.class_names;
    to->model_info->column_names = own.column_names;
    return HUSK_OK;
}

husk_status hk_model_info_adopt(husk_graph *graph, const husk_dataset *dataset) {
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return HUSK_ERR_MEMORY;
    if (dataset->info.class_count > 0 && (dataset->named_classes || info->class_count == 0))
        HK_TRY(husk_set_class_names(graph, dataset->info.class_count, dataset->class_names));
    if (dataset->column_count > 0)
        HK_TRY(hk_set_column_names(graph, dataset->column_count, dataset->column_names));
    info->val_split = dataset->val_split;
    info->split_seed = dataset->split_seed;

    const husk_preprocess *fitted = &dataset->fitted;
    if (fitted->channels == 0) return HUSK_OK;
    info->preprocess.channels = fitted->channels;
    info->preprocess.height = fitted->height;
    info->preprocess.width = fitted->width;
    info->preprocess.fit = fitted->fit;
    info->preprocess.filter = fitted->filter;
    info->preprocess.crop_fraction = fitted->crop_fraction;
    return HUSK_OK;
}
