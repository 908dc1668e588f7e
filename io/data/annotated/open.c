/* Opening one split of pictures with masks or boxes. */
#include "io/data/annotated/annotated.h"

#include <stdlib.h>

#define USUAL_SHARE 0.1f

static husk_status read_labels(hk_annotated *data) {
    switch (data->format) {
    case HK_VOC: return hk_read_voc(data);
    case HK_YOLO: return hk_read_yolo(data);
    case HK_COCO: return hk_read_coco(data);
    default: return HUSK_OK;
    }
}

/* The splits that have labels, as bits. A picture without a file of boxes shows no object. */
static husk_status find_splits(hk_annotated *data, husk_data_split asked, unsigned *available) {
    for (const hk_example *example = data->examples; example < data->examples + data->count; example++) {
        if (example->split != HK_NO_SPLIT && example->label) *available |= 1u << example->split;
    }
    if (*available == 0)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds pictures, but no masks and no labels of Pascal VOC, YOLO or COCO",
                       data->root);
    const char *first = NULL;
    int unlabelled = 0;
    for (const hk_example *example = data->examples; example < data->examples + data->count; example++) {
        if (example->split == HK_NO_SPLIT || example->label) continue;
        if (data->format == HK_MASKS && *available & 1u << example->split)
            return hk_fail(HUSK_ERR_FORMAT, "%s: has no mask of the same name", example->picture);
        if (example->split == (int)asked && unlabelled++ == 0) first = example->picture;
    }
    if (unlabelled > 0)
        hk_notice("%d pictures, such as %s, have no labels and %s", unlabelled, first,
                  *available & 1u << asked ? "count as showing no object" : "are left out");
    return HUSK_OK;
}

static husk_status survey(hk_annotated *data, const char *path, const husk_dataset_opts *opts,
                          hk_split_choice *choice) {
    husk_task trained = hk_info_of(opts->model)->task;
    if (opts->label_column || opts->ignore_columns || opts->unlabelled)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: is not a CSV file, so it has no columns to choose from", path);
    HK_TRY(hk_annotated_find(data, path, opts->task ? opts->task : trained));
    if (opts->ignore_value && data->format != HK_MASKS)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: has no masks, so it has no value to ignore", path);
    HK_TRY(read_labels(data));
    unsigned available = 0;
    HK_TRY(find_splits(data, opts->split, &available));
    *choice = hk_choose_split(opts, available);
    choice->usual_share = USUAL_SHARE;
    if (available & 1u << choice->stored) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: the training split is missing; there is only data for testing",
                   path);
}

bool hk_wants_annotated(const char *path, const husk_dataset_opts *opts) {
    husk_task task = opts->task ? opts->task : hk_info_of(opts->model)->task;
    if (task == HUSK_TASK_SEGMENT || task == HUSK_TASK_DETECT) return true;
    hk_pool pool = {0};
    bool shows_labels = !opts->task && hk_is_folder(path) && hk_annotated_root(path, &pool);
    hk_pool_free(&pool);
    return shows_labels;
}

husk_dataset *hk_open_annotated(const char *path, const husk_dataset_opts *opts) {
    hk_annotated data = {0};
    hk_split_choice choice = {0};
    husk_dataset *dataset = NULL;
    if (survey(&data, path, opts, &choice) == HUSK_OK)
        dataset = data.format == HK_MASKS ? hk_open_masks(&data, choice.stored, opts)
                                          : hk_open_boxes(&data, choice.stored, opts);
    hk_annotated_free(&data);
    husk_dataset_opts rest = *opts;
    if (dataset && !dataset->targets)
        rest.memory_limit = 0; /* the masks need their source, so it must stay */
    return hk_dataset_finish(dataset, &rest, choice);
}

/* --- The size of the pictures ------------------------------------------------------------------------ */

#define PROBES 31

static int compare_shapes(const void *a, const void *b) {
    const int *first = a, *second = b;
    int64_t order = (int64_t)first[0] * second[1] - (int64_t)second[0] * first[1];
    return order ? (order < 0 ? -1 : 1) : first[0] - second[0];
}

static husk_status probe_pictures(const hk_annotated *data, int *channels, int typical[2]) {
    int sizes[PROBES][2], count = 0, training = 0, seen = 0;
    for (int i = 0; i < data->count; i++) training += data->examples[i].split == HUSK_TRAIN;
    int stride = (int)hk_ceil_div(training ? training : data->count, PROBES);
    for (int i = 0; i < data->count; i++) {
        if ((training && data->examples[i].split != HUSK_TRAIN) || seen++ % stride != 0) continue;
        husk_image *image = husk_image_load(data->examples[i].picture);
        if (!image) continue; /* it is reported when the samples are read */
        sizes[count][0] = image->width;
        sizes[count++][1] = image->height;
        *channels = (int)hk_max(*channels, image->format == HUSK_PIXELS_GREY ? 1 : 3);
        husk_image_free(image);
    }
    if (count == 0) return hk_failure();
    qsort(sizes, (size_t)count, sizeof *sizes, compare_shapes);
    for (int axis = 0; axis < 2; axis++) typical[axis] = sizes[count / 2][axis];
    return HUSK_OK;
}

husk_status hk_annotated_fit(const hk_annotated *data, const husk_dataset_opts *opts, husk_preprocess *fit,
                             int typical[2]) {
    *fit = hk_dataset_wanted_fit(opts);
    if (fit->fit != HUSK_IMAGE_STRETCH)
        return hk_fail(
            HUSK_ERR_ARGUMENT,
            "pictures with masks or boxes can only be stretched to a size, not cropped or letterboxed");
    husk_preprocess model = {0};
    if (opts->model) HK_TRY(husk_get_preprocess(opts->model, &model));
    if (fit->channels == 0) fit->channels = model.channels;
    if (fit->height == 0) fit->height = model.height;
    if (fit->width == 0) fit->width = model.width;
    if (fit->channels > 0 && (fit->height > 0 || data->format == HK_MASKS)) return HUSK_OK;
    int channels = 0;
    HK_TRY(probe_pictures(data, &channels, typical));
    if (fit->channels == 0) fit->channels = channels;
    return HUSK_OK;
}
