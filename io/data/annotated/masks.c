/* Pictures with masks. Unless a size is asked for, they keep their own resolution: a sample is a picture, or
 * one tile of a large one, at the top left of a black canvas whose other pixels are ignored. */
#include "io/data/annotated/annotated.h"

#include "io/image/fit.h"
#include "io/image/window.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CANVAS_SIDE 1024

typedef struct tile {
    const char *picture, *mask;
    int width, height; /* of those */
    hk_area area;
} tile;

typedef struct mask_source {
    hk_source source;
    tile *tiles;
    int count, capacity;
} mask_source;

/* --- Reading ----------------------------------------------------------------------------------------- */

static bool is_scaled(const husk_dataset *dataset) {
    return dataset->fitted.height > 0;
}

static husk_status place_picture(const husk_dataset *dataset, const tile *part, const husk_image *image,
                                 uint8_t *sample) {
    if (image->width != part->width || image->height != part->height)
        return hk_fail(HUSK_ERR_FORMAT, "%s: is %d x %d pixels, but its mask %s is %d x %d", part->picture,
                       image->width, image->height, part->mask, part->width, part->height);
    hk_pixels pixels;
    HK_TRY(hk_pixels_of(image, &pixels));
    if (is_scaled(dataset)) return hk_fit_pixels(&pixels, &dataset->fitted, sample);
    husk_preprocess canvas = dataset->fitted;
    canvas.height = (int)dataset->info.shape.dims[1];
    canvas.width = (int)dataset->info.shape.dims[2];
    return hk_copy_area(&pixels, part->area, &canvas, sample);
}

static husk_status read_picture(const husk_dataset *dataset, const tile *part, uint8_t *sample) {
    husk_image *image = husk_image_load(part->picture);
    husk_status status = image ? place_picture(dataset, part, image, sample) : hk_failure();
    husk_image_free(image);
    return status;
}

static void place_labels(const husk_dataset *dataset, const tile *part, const uint8_t *labels,
                         uint8_t *target) {
    int64_t height = dataset->info.shape.dims[1], width = dataset->info.shape.dims[2];
    hk_area area = part->area;
    memset(target, HK_IGNORED_LABEL, dataset->target_bytes);
    for (int64_t y = 0; !is_scaled(dataset) && y < area.height; y++)
        memcpy(target + y * width, labels + (area.top + y) * part->width + area.left, (size_t)area.width);
    for (int64_t i = 0; is_scaled(dataset) && i < height * width; i++) {
        int64_t y = (2 * (i / width) + 1) * part->height / (2 * height),
                x = (2 * (i % width) + 1) * part->width / (2 * width);
        target[i] = labels[y * part->width + x];
    }
}

/* The labels of a whole mask. NULL on failure. */
static uint8_t *load_labels(const husk_dataset *dataset, const tile *part) {
    hk_decoded mask;
    husk_status status = hk_mask_load(part->mask, &mask);
    if (status == HUSK_OK && (mask.image->width != part->width || mask.image->height != part->height))
        status = hk_fail(HUSK_ERR_IO, "%s: has changed since it was opened", part->mask);
    uint8_t *labels = status == HUSK_OK ? hk_alloc((size_t)part->width, (size_t)part->height) : NULL;
    if (labels && hk_in_file(part->mask, hk_mask_labels(&mask, &dataset->legend, labels)) != HUSK_OK) {
        free(labels);
        labels = NULL;
    }
    husk_image_free(mask.image);
    return labels;
}

static husk_status read_tiles(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                              void *targets) {
    const tile *tiles = ((const mask_source *)dataset->source)->tiles + first;
    for (int64_t i = 0; samples && i < count; i++)
        HK_TRY(read_picture(dataset, &tiles[i], hk_row(samples, i, dataset->sample_bytes)));
    for (int64_t i = 0; targets && i < count;) {
        uint8_t *labels = load_labels(dataset, &tiles[i]);
        if (!labels) return hk_failure();
        for (const char *mask = tiles[i].mask; i < count && tiles[i].mask == mask; i++)
            place_labels(dataset, &tiles[i], labels, hk_row(targets, i, dataset->target_bytes));
        free(labels);
    }
    return HUSK_OK;
}

static void close_tiles(hk_source *source) {
    free(((mask_source *)source)->tiles);
}

/* --- Describing -------------------------------------------------------------------------------------- */

/* A large picture is cut into equal tiles. */
static husk_status add_tiles(husk_dataset *dataset, const hk_example *example, int width, int height) {
    mask_source *self = (mask_source *)dataset->source;
    tile part = {hk_pool_strdup(&dataset->pool, example->picture),
                 hk_pool_strdup(&dataset->pool, example->label),
                 width,
                 height,
                 {0}};
    int columns = is_scaled(dataset) ? 1 : (int)hk_ceil_div(width, MAX_CANVAS_SIDE);
    int rows = is_scaled(dataset) ? 1 : (int)hk_ceil_div(height, MAX_CANVAS_SIDE);
    if (!part.picture || !part.mask ||
        !hk_reserve(&self->tiles, &self->capacity, (int64_t)self->count + rows * columns, sizeof part))
        return HUSK_ERR_MEMORY;
    for (int i = 0; i < rows * columns; i++) {
        int row = i / columns, column = i % columns, left = column * width / columns,
            top = row * height / rows;
        part.area =
            (hk_area){left, top, (column + 1) * width / columns - left, (row + 1) * height / rows - top};
        self->tiles[self->count++] = part;
    }
    return HUSK_OK;
}

/* Without a model's legend, the masks of all splits make one, so that every split gets the same. */
static husk_status scan_masks(husk_dataset *dataset, const hk_annotated *data, husk_data_split split,
                              hk_mask_survey *survey) {
    for (const hk_example *example = data->examples; example < data->examples + data->count; example++) {
        if (!example->label || example->split == HK_NO_SPLIT || (!survey && example->split != (int)split))
            continue;
        if (husk_stop_requested()) return hk_fail(HUSK_STOPPED, "stopped while reading masks");
        hk_decoded mask;
        husk_status status = hk_mask_load(example->label, &mask);
        if (status == HUSK_OK && survey)
            status = hk_in_file(example->label, hk_mask_survey_add(survey, &mask));
        if (status == HUSK_OK && example->split == (int)split)
            status = add_tiles(dataset, example, mask.image->width, mask.image->height);
        husk_image_free(mask.image);
        HK_TRY(status);
    }
    return HUSK_OK;
}

static husk_status find_legend(husk_dataset *dataset, const hk_annotated *data, husk_data_split split,
                               const husk_dataset_opts *opts) {
    hk_legend *legend = &dataset->legend;
    *legend = hk_info_of(opts->model)->legend;
    if (legend->count > 0) {
        bool is_same =
            !opts->ignore_value ||
            hk_equal_ignoring_case(opts->ignore_value,
                                   legend->ignores ? hk_mask_value_name(legend->values[legend->count]).chars
                                                   : "none");
        return is_same ? scan_masks(dataset, data, split, NULL)
                       : hk_fail(HUSK_ERR_ARGUMENT, "the model was not trained to ignore %.40s",
                                 opts->ignore_value);
    }
    hk_mask_survey survey = {0};
    HK_TRY(scan_masks(dataset, data, split, &survey));
    HK_TRY(hk_in_file(data->root, hk_legend_learn(legend, &survey, opts->ignore_value)));
    if (opts->split == HUSK_TRAIN && legend->ignores && !opts->ignore_value)
        hk_notice("pixels whose mask is 255 are ignored; --ignore-value none makes them a class");
    if (opts->split == HUSK_TRAIN && legend->thresholds)
        hk_notice("the masks have soft edges, so each pixel counts as 0 or 255, whichever is nearer");
    return HUSK_OK;
}

static husk_status name_classes(husk_dataset *dataset, const hk_model_info *model) {
    int count = dataset->legend.count;
    if (model->class_count == count)
        return hk_dataset_set_classes(dataset, count, (const char *const *)model->class_names);
    hk_number_chars texts[HK_MAX_MASK_CLASSES];
    const char *names[HK_MAX_MASK_CLASSES];
    for (int i = 0; i < count; i++) {
        texts[i] = hk_mask_value_name(dataset->legend.values[i]);
        names[i] = texts[i].chars;
    }
    return hk_dataset_set_classes(dataset, count, names);
}

static husk_status describe_tiles(husk_dataset *dataset) {
    const mask_source *self = (const mask_source *)dataset->source;
    int64_t height = dataset->fitted.height, width = dataset->fitted.width;
    for (int i = 0; !is_scaled(dataset) && i < self->count; i++) {
        height = hk_max(height, self->tiles[i].area.height);
        width = hk_max(width, self->tiles[i].area.width);
    }
    HK_TRY(hk_dataset_set_samples(dataset, self->count, HUSK_SHAPE(dataset->fitted.channels, height, width),
                                  HUSK_U8));
    dataset->info.task = HUSK_TASK_SEGMENT;
    dataset->info.target_shape = HUSK_SHAPE(height, width);
    dataset->target_dtype = HUSK_U8;
    dataset->target_bytes = (size_t)(height * width);

    float *extents = hk_dataset_add_array(dataset, HK_EXTENT_ARRAY, HUSK_F32, HUSK_SHAPE(2));
    dataset->sample_names = hk_pool_alloc(&dataset->pool, (size_t)self->count, sizeof(char *));
    if (!extents || !dataset->sample_names) return hk_failure();
    for (int i = 0; i < self->count; i++) {
        dataset->sample_names[i] = self->tiles[i].picture;
        *extents++ = (float)(is_scaled(dataset) ? width : self->tiles[i].area.width);
        *extents++ = (float)(is_scaled(dataset) ? height : self->tiles[i].area.height);
    }
    return HUSK_OK;
}

static husk_status describe(husk_dataset *dataset, const hk_annotated *data, husk_data_split split,
                            const husk_dataset_opts *opts) {
    *dataset->source = (hk_source){.read = read_tiles, .close = close_tiles, .decodes = true};
    HK_TRY(hk_annotated_fit(data, opts, &dataset->fitted, (int[2]){0}));
    HK_TRY(find_legend(dataset, data, split, opts));
    HK_TRY(describe_tiles(dataset));
    HK_TRY(name_classes(dataset, hk_info_of(opts->model)));
    if ((uint64_t)dataset->info.count * (dataset->sample_bytes + dataset->target_bytes) > opts->memory_limit)
        return HUSK_OK;
    dataset->targets = hk_alloc((size_t)dataset->info.count, dataset->target_bytes);
    return dataset->targets ? read_tiles(dataset, 0, dataset->info.count, NULL, dataset->targets)
                            : HUSK_ERR_MEMORY;
}

husk_dataset *hk_open_masks(const hk_annotated *data, husk_data_split split, const husk_dataset_opts *opts) {
    husk_dataset *dataset = hk_dataset_new(sizeof(mask_source));
    return dataset ? hk_dataset_or_null(dataset, describe(dataset, data, split, opts)) : NULL;
}
