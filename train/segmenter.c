#include "husk/segment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "husk/math.h"
#include "husk/reduce.h"
#include "io/image/window.h"
#include "train/picture_model.h"
#include "train/tasks/type.h"

#define USUAL_TILE 1024
#define SMALLEST_TILE 256
/* unet sees less far than the margin, and repeats itself after the step. So its tiles show no seams. */
#define MARGIN 96
#define TILE_STEP 32

struct husk_segmenter {
    husk_segmentation result; /* first: the program holds its address */
    hk_picture_model model;
    husk_tensor *labels, *total; /* of a tile; the sum of its logits tells whether they are finite */
    hk_legend legend;
    int tile;
    uint8_t *planes, *tile_labels, *picture_labels;
    int plane_capacity, tile_capacity, picture_capacity;
    int64_t pixel_counts[HK_MAX_MASK_CLASSES];
};

void husk_segmenter_free(husk_segmenter *segmenter) {
    if (!segmenter) return;
    hk_picture_model_free(&segmenter->model);
    free(segmenter->planes);
    free(segmenter->tile_labels);
    free(segmenter->picture_labels);
    free(segmenter);
}

static husk_status set_up(husk_segmenter *self, husk_graph *model, const husk_segmenter_opts *opts) {
    self->tile = (opts->tile ? opts->tile : USUAL_TILE) / TILE_STEP * TILE_STEP;
    if (self->tile < SMALLEST_TILE)
        return hk_fail(HUSK_ERR_ARGUMENT, "a tile has at least %d pixels a side", SMALLEST_TILE);
    HK_TRY(hk_picture_model_init(&self->model, model, HUSK_TASK_SEGMENT));
    husk_tensor *logits = hk_pixel_logits(self->model.output, husk_class_count(model));
    self->labels = husk_cast(husk_argmax(logits, 1), HUSK_U8);
    self->total = husk_sum(husk_cast(logits, HUSK_F32), HUSK_ALL_AXES);
    if (!self->labels || !self->total) return hk_failure();
    int classes = self->result.class_count = (int)logits->shape.dims[1];
    self->legend = hk_info_of(model)->legend;
    if (self->legend.count != classes) {
        self->legend = (hk_legend){.count = classes};
        for (int i = 0; i < classes; i++) self->legend.values[i] = (hk_mask_value){i, -1};
    }
    self->result.pixel_counts = self->pixel_counts;
    self->result.names = hk_picture_model_names(&self->model, model, classes);
    return self->result.names ? HUSK_OK : hk_failure();
}

husk_segmenter *husk_segmenter_new_sized(husk_graph *model, const husk_segmenter_opts *opts, size_t size) {
    husk_segmenter_opts options;
    husk_segmenter *self =
        hk_read_opts(&options, sizeof options, opts, size) == HUSK_OK ? hk_alloc(1, sizeof *self) : NULL;
    if (!self || set_up(self, model, &options) == HUSK_OK) return self;
    husk_segmenter_free(self);
    return NULL;
}

husk_segmenter *husk_segmenter_load_sized(const char *path, const husk_segmenter_opts *opts, size_t size) {
    husk_segmenter_opts options;
    if (hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK) return NULL;
    husk_graph *model = hk_load_on(options.device, path, options.precision);
    husk_segmenter *self = model ? husk_segmenter_new(model, &options) : NULL;
    if (model && !self) hk_add_context("%s", path);
    husk_graph_free(model);
    return self;
}

/* Runs the input that was written, and stretches its labels over `whole`. Only those within `kept` are
 * stored. */
static husk_status label_area(husk_segmenter *self, hk_area whole, hk_area kept) {
    husk_shape shape;
    HK_TRY(husk_resolve_shape(self->labels, &shape));
    int64_t height = shape.dims[1], width = shape.dims[2];
    if (!hk_reserve(&self->tile_labels, &self->tile_capacity, height * width, 1)) return hk_failure();
    float total;
    HK_TRY(husk_read_many(2, (husk_tensor *[]){self->labels, self->total},
                          (void *[]){self->tile_labels, &total},
                          (size_t[]){(size_t)(height * width), sizeof total}));
    if (!isfinite(total)) return hk_fail(HUSK_ERR_FAULT, "the model's scores are not finite");
    for (int64_t y = kept.top; y < kept.top + kept.height; y++) {
        const uint8_t *row =
            self->tile_labels + (2 * (y - whole.top) + 1) * height / (2 * whole.height) * width;
        for (int64_t x = kept.left; x < kept.left + kept.width; x++) {
            uint8_t label =
                row[width == whole.width ? x - whole.left
                                         : (2 * (x - whole.left) + 1) * width / (2 * whole.width)];
            self->picture_labels[y * self->result.width + x] = label;
            self->pixel_counts[label]++;
        }
    }
    return HUSK_OK;
}

/* Along one axis: a tile, and the part of it that is far enough from its cut edges. */
typedef struct span {
    int start, length, kept_start, kept_length;
} span;

/* The tile whose kept part starts at `done`. */
static span next_span(int done, int size, int tile) {
    int start = done > 0 ? done - MARGIN : 0, length = (int)hk_min(tile, size - start);
    return (span){start, length, done, start + length - (start + length < size ? MARGIN : 0) - done};
}

static husk_status label_tiles(husk_segmenter *self, const hk_pixels *pixels) {
    husk_preprocess to = self->model.preprocess;
    for (span rows = next_span(0, pixels->height, self->tile); rows.kept_start < pixels->height;
         rows = next_span(rows.kept_start + rows.kept_length, pixels->height, self->tile)) {
        for (span columns = next_span(0, pixels->width, self->tile); columns.kept_start < pixels->width;
             columns = next_span(columns.kept_start + columns.kept_length, pixels->width, self->tile)) {
            hk_area tile = {columns.start, rows.start, to.width = columns.length, to.height = rows.length};
            if (!hk_reserve(&self->planes, &self->plane_capacity, (int64_t)to.channels * to.height * to.width,
                            1))
                return hk_failure();
            HK_TRY(hk_copy_area(pixels, tile, &to, self->planes));
            HK_TRY(hk_picture_model_write(&self->model, self->planes, to.height, to.width));
            HK_TRY(label_area(
                self, tile,
                (hk_area){columns.kept_start, rows.kept_start, columns.kept_length, rows.kept_length}));
        }
    }
    return HUSK_OK;
}

static husk_status segment(husk_segmenter *self, const husk_image *image) {
    if (!self) return hk_null_handle("segmenter");
    hk_pixels pixels;
    HK_TRY(hk_pixels_of(image, &pixels));
    if (!hk_reserve(&self->picture_labels, &self->picture_capacity, (int64_t)pixels.width * pixels.height, 1))
        return hk_failure();
    self->result.labels = self->picture_labels;
    self->result.width = pixels.width;
    self->result.height = pixels.height;
    memset(self->pixel_counts, 0, sizeof self->pixel_counts);
    if (!self->model.fitter.result) return label_tiles(self, &pixels);
    HK_TRY(hk_picture_model_fit(&self->model, &pixels));
    hk_area all = {0, 0, pixels.width, pixels.height};
    return label_area(self, all, all);
}

const husk_segmentation *husk_segment(husk_segmenter *segmenter, const husk_image *image) {
    return segment(segmenter, image) == HUSK_OK ? &segmenter->result : NULL;
}

husk_status husk_segmentation_save(const husk_segmentation *result, const char *path) {
    if (!result) return hk_null_handle("segmentation");
    hk_text file = {0};
    husk_status status = hk_mask_encode(result->labels, result->width, result->height,
                                        &((const husk_segmenter *)result)->legend, &file);
    if (status == HUSK_OK) status = hk_file_write(path, file.chars, file.length);
    hk_text_free(&file);
    return status;
}
