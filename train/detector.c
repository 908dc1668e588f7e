#include "husk/detect.h"

#include <math.h>
#include <stdlib.h>

#include "husk/math.h"
#include "husk/reduce.h"
#include "layers/detection.h"
#include "train/picture_model.h"
#include "train/tasks/type.h"

struct husk_detector {
    hk_picture_model model;
    husk_tensor *found, *total; /* the sum of the output tells whether it is finite */
    float min_score;
    husk_box boxes[HK_MOST_FOUND_BOXES];
    husk_detections result;
};

void husk_detector_free(husk_detector *detector) {
    if (detector) hk_picture_model_free(&detector->model);
    free(detector);
}

static husk_status set_up(husk_detector *self, husk_graph *model, const husk_detector_opts *opts) {
    if (!(opts->min_score <= 1 && opts->overlap >= 0 && opts->overlap <= 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "the lowest score and the overlap are from 0 to 1");
    self->min_score = opts->min_score != 0 ? opts->min_score : HK_USUAL_MIN_SCORE;
    HK_TRY(hk_picture_model_init(&self->model, model, HUSK_TASK_DETECT));
    husk_tensor *output = self->model.output;
    HK_TRY(hk_check_detector(output, husk_class_count(model)));
    const husk_preprocess *size = &self->model.preprocess;
    self->found = hk_found_boxes(output, size->height, size->width,
                                 opts->overlap != 0 ? opts->overlap : HK_USUAL_OVERLAP);
    self->total = husk_sum(husk_cast(output, HUSK_F32), HUSK_ALL_AXES);
    if (!self->found || !self->total) return hk_failure();
    self->result.boxes = self->boxes;
    self->result.class_count = (int)output->shape.dims[1] - HK_BOX_SIDES;
    self->result.names = hk_picture_model_names(&self->model, model, self->result.class_count);
    return self->result.names ? HUSK_OK : hk_failure();
}

husk_detector *husk_detector_new_sized(husk_graph *model, const husk_detector_opts *opts, size_t size) {
    husk_detector_opts options;
    husk_detector *self =
        hk_read_opts(&options, sizeof options, opts, size) == HUSK_OK ? hk_alloc(1, sizeof *self) : NULL;
    if (!self || set_up(self, model, &options) == HUSK_OK) return self;
    husk_detector_free(self);
    return NULL;
}

husk_detector *husk_detector_load_sized(const char *path, const husk_detector_opts *opts, size_t size) {
    husk_detector_opts options;
    if (hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK) return NULL;
    husk_graph *model = hk_load_on(options.device, path, options.precision);
    husk_detector *self = model ? husk_detector_new(model, &options) : NULL;
    if (model && !self) hk_add_context("%s", path);
    husk_graph_free(model);
    return self;
}

static husk_status detect(husk_detector *self, const husk_image *image) {
    if (!self) return hk_null_handle("detector");
    hk_pixels pixels;
    HK_TRY(hk_pixels_of(image, &pixels));
    HK_TRY(hk_picture_model_fit(&self->model, &pixels));
    float rows[HK_MOST_FOUND_BOXES][HK_BOX_COLUMNS], total;
    HK_TRY(husk_read_many(2, (husk_tensor *[]){self->found, self->total}, (void *[]){rows, &total},
                          (size_t[]){sizeof rows, sizeof total}));
    if (!isfinite(total)) return hk_fail(HUSK_ERR_FAULT, "the model's output is not finite");

    double across = (double)pixels.width / self->model.preprocess.width,
           down = (double)pixels.height / self->model.preprocess.height;
    int count = 0;
    for (; count < HK_MOST_FOUND_BOXES && rows[count][HK_BOX_SCORE] > 0 &&
           rows[count][HK_BOX_SCORE] >= self->min_score;
         count++) {
        const float *row = rows[count];
        int label = (int)row[HK_BOX_CLASS];
        self->boxes[count] = (husk_box){.label = label,
                                        .name = self->result.names[label],
                                        .score = row[HK_BOX_SCORE],
                                        .x = (float)(row[HK_LEFT] * across),
                                        .y = (float)(row[HK_TOP] * down),
                                        .width = (float)((row[HK_RIGHT] - row[HK_LEFT]) * across),
                                        .height = (float)((row[HK_BOTTOM] - row[HK_TOP]) * down)};
    }
    self->result.count = count;
    return HUSK_OK;
}

const husk_detections *husk_detect(husk_detector *detector, const husk_image *image) {
    return detect(detector, image) == HUSK_OK ? &detector->result : NULL;
}
