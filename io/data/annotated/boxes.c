/* Pictures with boxes. Each is stretched to one size, and its target is a padded list of its boxes. */
#include "io/data/annotated/annotated.h"

#include "io/image/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_SIDE 320
#define LARGEST_SIDE 640
#define SMALL_BOX 12 /* pixels that all but the smallest tenth of the boxes should keep */
#define SIDE_STEP 8
#define MAX_BOXES 4096 /* in a picture */

typedef struct box_source {
    hk_source source;
    hk_example *examples;
} box_source;

/* A picture may have been scaled since it was labelled. One that was turned or cut no longer fits its boxes.
 */
static husk_status check_shape(const hk_example *example, const husk_image *image) {
    const double tolerance = 0.03;
    if (example->width == 0 || example->height == 0) return HUSK_OK;
    double ratio = (double)image->width * example->height / ((double)image->height * example->width);
    if (fabs(ratio - 1) <= tolerance) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: is %d x %d pixels when upright, but %s labels one of %d x %d",
                   example->picture, image->width, image->height, example->label, example->width,
                   example->height);
}

static husk_status read_pictures(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                 void *targets) {
    (void)targets;
    for (int64_t i = 0; i < count; i++) {
        const hk_example *example = &((const box_source *)dataset->source)->examples[first + i];
        husk_image *image = husk_image_load(example->picture);
        hk_pixels pixels;
        husk_status status = image ? check_shape(example, image) : hk_failure();
        if (status == HUSK_OK) status = hk_pixels_of(image, &pixels);
        if (status == HUSK_OK)
            status = hk_fit_pixels(&pixels, &dataset->fitted, hk_row(samples, i, dataset->sample_bytes));
        husk_image_free(image);
        HK_TRY(status);
    }
    return HUSK_OK;
}

/* --- The size ---------------------------------------------------------------------------------------- */

/* The typical picture's shape, no larger than it is, and as small as the training boxes allow. */
static void choose_size(const hk_annotated *data, const int typical[2], husk_preprocess *fit) {
    int longer = (int)hk_max(typical[0], typical[1]), side = USUAL_SIDE;
    for (; side < LARGEST_SIDE; side += 8 * SIDE_STEP) {
        int small = 0, all = 0;
        for (const hk_labelled_box *box = data->boxes; box < data->boxes + data->box_count; box++) {
            if (data->examples[box->example].split != HUSK_TRAIN) continue;
            double area = (box->sides[HK_RIGHT] - box->sides[HK_LEFT]) * typical[0] *
                          (box->sides[HK_BOTTOM] - box->sides[HK_TOP]) * typical[1];
            small += sqrt(area) * side / longer < SMALL_BOX;
            all++;
        }
        if (small <= all / 10) break;
    }
    double steps = fmin((double)side / longer, 1) / SIDE_STEP;
    fit->width = SIDE_STEP * (int)hk_max(llround(typical[0] * steps), 1);
    fit->height = SIDE_STEP * (int)hk_max(llround(typical[1] * steps), 1);
}

/* --- Classes ----------------------------------------------------------------------------------------- */

typedef struct numbered_name {
    const char *name;
    int index;
} numbered_name;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const numbered_name *)a)->name, ((const numbered_name *)b)->name);
}

/* Pascal VOC has no list of its classes, so they go by their names. */
static husk_status own_classes(husk_dataset *dataset, hk_annotated *data, int *labels) {
    int count = data->classes.count;
    numbered_name *order = hk_pool_alloc(&data->pool, (size_t)count, sizeof *order);
    const char **names = hk_pool_alloc(&data->pool, (size_t)count, sizeof *names);
    if (!order || !names) return HUSK_ERR_MEMORY;
    if (data->box_count == 0) return hk_fail(HUSK_ERR_FORMAT, "%s: no picture has a box", data->root);
    for (int i = 0; i < count; i++) order[i] = (numbered_name){data->classes.items[i].text, i};
    if (data->format == HK_VOC) qsort(order, (size_t)count, sizeof *order, compare_names);
    for (int i = 0; i < count; i++) {
        names[i] = order[i].name;
        labels[order[i].index] = i;
    }
    return hk_dataset_set_classes(dataset, count, names);
}

static husk_status model_classes(husk_dataset *dataset, hk_annotated *data, const hk_model_info *model,
                                 int *labels) {
    int count = data->classes.count;
    for (int i = 0; i < count; i++) labels[i] = data->has_class_numbers && i < model->class_count ? i : -1;
    for (int label = 0, index; !data->has_class_numbers && label < model->class_count; label++) {
        HK_TRY(hk_annotated_class(data, model->class_names[label], &index));
        if (index < count) labels[index] = label;
    }
    return hk_dataset_set_classes(dataset, model->class_count, (const char *const *)model->class_names);
}

/* --- Describing -------------------------------------------------------------------------------------- */

/* `rows` gets each example's sample, or -1. */
static husk_status list_samples(husk_dataset *dataset, const hk_annotated *data, husk_data_split split,
                                int *rows) {
    int count = 0;
    for (int i = 0; i < data->count; i++) rows[i] = data->examples[i].split == (int)split ? count++ : -1;
    const husk_preprocess *fit = &dataset->fitted;
    HK_TRY(
        hk_dataset_set_samples(dataset, count, HUSK_SHAPE(fit->channels, fit->height, fit->width), HUSK_U8));
    hk_pool *pool = &dataset->pool;
    hk_example *examples = ((box_source *)dataset->source)->examples =
        hk_pool_alloc(pool, (size_t)count, sizeof *examples);
    dataset->sample_names = hk_pool_alloc(pool, (size_t)count, sizeof(char *));
    if (!examples || !dataset->sample_names) return HUSK_ERR_MEMORY;
    for (int i = 0; i < data->count; i++) {
        if (rows[i] < 0) continue;
        hk_example *example = &examples[rows[i]];
        *example = data->examples[i];
        dataset->sample_names[rows[i]] = example->picture = hk_pool_strdup(pool, example->picture);
        example->label = hk_pool_strdup(pool, example->label ? example->label : "");
        if (!example->picture || !example->label) return HUSK_ERR_MEMORY;
    }
    return HUSK_OK;
}

static husk_status describe_targets(husk_dataset *dataset, const hk_annotated *data, const int *rows,
                                    int *counts) {
    int most = 1;
    for (const hk_labelled_box *box = data->boxes; box < data->boxes + data->box_count; box++) {
        if (rows[box->example] >= 0) most = (int)hk_max(most, ++counts[box->example]);
        if (most > MAX_BOXES)
            return hk_fail(HUSK_ERR_FORMAT, "%s: has more than %d boxes; cut it into tiles",
                           data->examples[box->example].picture, MAX_BOXES);
    }
    HK_TRY(hk_dataset_set_target_shape(dataset, HUSK_SHAPE(most, HK_BOX_COLUMNS)));
    dataset->info.task = HUSK_TASK_DETECT;
    dataset->targets = hk_alloc((size_t)dataset->info.count, dataset->target_bytes);
    return dataset->targets ? HUSK_OK : HUSK_ERR_MEMORY;
}

/* Each picture's boxes keep their order. */
static husk_status fill_targets(husk_dataset *dataset, const hk_annotated *data, const int *rows, int *counts,
                                const int *labels) {
    for (int i = data->box_count - 1; i >= 0; i--) {
        const hk_labelled_box *box = &data->boxes[i];
        if (rows[box->example] < 0) continue;
        if (labels[box->class_index] < 0) {
            hk_set_error(HUSK_ERR_ARGUMENT, "the class \"%.100s\" is not among the %d trained on",
                         data->classes.items[box->class_index].text, dataset->info.class_count);
            hk_add_context(box->line > 0 ? "%s:%d" : "%s", data->examples[box->example].label, box->line);
            return HUSK_ERR_ARGUMENT;
        }
        float *row = (float *)hk_row(dataset->targets, rows[box->example], dataset->target_bytes) +
                     --counts[box->example] * HK_BOX_COLUMNS;
        for (int k = 0; k < HK_BOX_SIDES; k++)
            row[k] = (float)(box->sides[k] * (k % 2 ? dataset->fitted.height : dataset->fitted.width));
        row[HK_BOX_CLASS] = (float)labels[box->class_index];
        row[HK_BOX_CROWD] = box->is_crowd;
    }
    return HUSK_OK;
}

static husk_status describe(husk_dataset *dataset, hk_annotated *data, husk_data_split split,
                            const husk_dataset_opts *opts) {
    *dataset->source = (hk_source){.read = read_pictures, .decodes = true};
    int typical[2] = {0};
    HK_TRY(hk_annotated_fit(data, opts, &dataset->fitted, typical));
    if (dataset->fitted.height == 0) choose_size(data, typical, &dataset->fitted);
    int *rows = hk_pool_alloc(&data->pool, (size_t)data->count, sizeof *rows);
    int *counts = hk_pool_alloc(&data->pool, (size_t)data->count, sizeof *counts);
    int *labels = hk_pool_alloc(&data->pool, (size_t)data->classes.count, sizeof *labels);
    if (!rows || !counts || !labels) return HUSK_ERR_MEMORY;
    HK_TRY(list_samples(dataset, data, split, rows));
    HK_TRY(describe_targets(dataset, data, rows, counts));
    const hk_model_info *model = hk_info_of(opts->model);
    HK_TRY(model->class_count > 0 ? model_classes(dataset, data, model, labels)
                                  : own_classes(dataset, data, labels));
    if (data->empty_boxes > 0 && opts->split == HUSK_TRAIN)
        hk_notice("left out %d boxes that are empty or lie outside their picture, such as one in %s",
                  data->empty_boxes, data->first_empty);
    return fill_targets(dataset, data, rows, counts, labels);
}

husk_dataset *hk_open_boxes(hk_annotated *data, husk_data_split split, const husk_dataset_opts *opts) {
    husk_dataset *dataset = hk_dataset_new(sizeof(box_source));
    return dataset ? hk_dataset_or_null(dataset, describe(dataset, data, split, opts)) : NULL;
}
