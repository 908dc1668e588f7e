#include "husk/classifier.h"

#include "core/base/shape.h"
#include "husk/model.h"
#include "io/image/fit.h"
#include "io/model_info.h"
#include "io/scores.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct husk_classifier {
    husk_graph *graph;
    husk_tensor *input, *scores;
    hk_fitter fitter;
    hk_pool pool;

    /* A model with a fixed batch size gets the picture first, and zeros after it. */
    husk_shape input_shape;
    bool channels_last;
    int sample_rate; /* 0 for pictures */
    void *batch;
    size_t batch_bytes;

    float *probabilities; /* first the whole batch's scores */
    size_t score_bytes;
    hk_score_kind score_kind;
    bool is_binary; /* a lone sigmoid, which is the probability of the second class */
    int *ranking;
    husk_classification result;
};

void husk_classifier_free(husk_classifier *classifier) {
    if (!classifier) return;
    husk_graph_free(classifier->graph);
    hk_fitter_free(&classifier->fitter);
    hk_pool_free(&classifier->pool);
    free(classifier);
}

/* The input's shape with its open dimensions filled in; rank -1 if pictures of that size do not fit. */
static husk_shape concrete_input(husk_shape input, const husk_preprocess *to, bool channels_last) {
    int64_t batch = input.dims[0] < 0 ? 1 : input.dims[0], area = (int64_t)to->height * to->width;
    husk_shape shape = input.rank == 2   ? HUSK_SHAPE(batch, to->channels * area)
                       : input.rank == 3 ? HUSK_SHAPE(batch, to->height, to->width)
                       : channels_last   ? HUSK_SHAPE(batch, to->height, to->width, to->channels)
                                         : HUSK_SHAPE(batch, to->channels, to->height, to->width);
    bool fits = shape.rank == input.rank && batch > 0 && (input.rank != 3 || to->channels == 1);
    for (int i = 0; fits && i < shape.rank; i++) fits = hk_dims_agree(shape.dims[i], input.dims[i]);
    return fits ? shape : (husk_shape){.rank = -1};
}

static husk_status prepare_sound_input(husk_classifier *self, const hk_model_info *info) {
    husk_shape shape = self->input->shape;
    if (shape.rank == 2 && shape.dims[1] < 0) shape.dims[1] = info->sound_length;
    if (shape.rank > 0 && shape.dims[0] < 0) shape.dims[0] = 1;
    if (self->input->dtype != HUSK_F32 || shape.rank < 2 || husk_shape_count(shape) < 1)
        return hk_fail(HUSK_ERR_SHAPE, "sounds do not fit the model's input %s",
                       hk_shape_text(self->input->shape).chars);
    self->sample_rate = info->sample_rate;
    self->input_shape = shape;
    self->batch_bytes = husk_bytes_of(HUSK_F32, shape);
    self->batch = hk_pool_alloc(&self->pool, 1, self->batch_bytes);
    return self->batch ? husk_write_shaped(self->input, shape, self->batch, self->batch_bytes)
                       : HUSK_ERR_MEMORY;
}

static husk_status prepare_input(husk_classifier *self) {
    int inputs = husk_graph_count(self->graph, HUSK_INPUTS);
    if (inputs != 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "a classifier needs a model with one input, not %d", inputs);
    self->input = husk_graph_tensor(self->graph, HUSK_INPUTS, 0);
    husk_dtype dtype = self->input->dtype;
    if (dtype != HUSK_F32 && dtype != HUSK_U8)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model takes %s, but pictures are f32 or u8",
                       husk_dtype_name(dtype));

    const hk_model_info *info = hk_info_of(self->graph);
    if (info->task == HUSK_TASK_SEGMENT || info->task == HUSK_TASK_DETECT)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model is not a classifier; husk_%s_new() runs it",
                       info->task == HUSK_TASK_SEGMENT ? "segmenter" : "detector");
    if (info->task > HUSK_TASK_CLASSIFY || (info->features.count > 0 && !info->scales_in_graph))
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "the model is not a classifier of pictures; husk_predictor_new() runs it");
    if (info->sample_rate > 0) return prepare_sound_input(self, info);
    husk_preprocess to;
    HK_TRY(husk_get_preprocess(self->graph, &to));
    if (to.channels == 0 || to.height == 0 || to.width == 0)
        return hk_fail(HUSK_ERR_SHAPE,
                       "the model's input %s does not tell the size of its pictures, and none is stored",
                       hk_shape_text(self->input->shape).chars);
    self->channels_last = hk_is_channels_last(hk_model_sample_shape(self->graph));
    self->input_shape = concrete_input(self->input->shape, &to, self->channels_last);
    if (self->input_shape.rank < 0)
        return hk_fail(HUSK_ERR_SHAPE, "pictures of %d x %d x %d do not fit the model's input %s",
                       to.channels, to.height, to.width, hk_shape_text(self->input->shape).chars);
    HK_TRY(hk_shape_check(self->input_shape));

    self->batch_bytes = (size_t)husk_shape_count(self->input_shape) * husk_dtype_size(dtype);
    self->batch = hk_pool_alloc(&self->pool, 1, self->batch_bytes);
    if (!self->batch) return HUSK_ERR_MEMORY;
    HK_TRY(hk_fitter_init(&self->fitter, &to, HK_MAX_IMAGE_SIDE, HK_MAX_IMAGE_SIDE));
    return husk_write_shaped(self->input, self->input_shape, self->batch, self->batch_bytes);
}

static husk_status copy_names(husk_classifier *self, int count) {
    int stored = husk_class_count(self->graph);
    if (stored > count)
        return hk_fail(HUSK_ERR_SHAPE, "the model gives %d scores, but has %d class names", count, stored);
    const char **names = hk_pool_alloc(&self->pool, (size_t)count, sizeof *names);
    if (!names) return HUSK_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        names[i] = hk_pool_strdup(&self->pool, i < stored ? husk_class_name(self->graph, i) : number);
        if (!names[i]) return HUSK_ERR_MEMORY;
    }
    self->result.names = names;
    return HUSK_OK;
}

static husk_status prepare_output(husk_classifier *self, const char *name) {
    self->scores = name ? husk_find(self->graph, name) : husk_graph_tensor(self->graph, HUSK_OUTPUTS, 0);
    if (!self->scores) return name ? hk_failure() : hk_fail(HUSK_ERR_ARGUMENT, "the model has no output");
    husk_shape shape;
    HK_TRY(husk_resolve_shape(self->scores, &shape));
    int64_t total = husk_shape_count(shape), count = total / self->input_shape.dims[0];
    self->score_kind = hk_score_kind_of(self->scores, NULL);
    self->is_binary = count == 1 && self->score_kind == HK_SCORES_SIGMOID;
    if (self->is_binary) count = 2;
    bool one_axis = self->is_binary;
    for (int i = 0; i < shape.rank; i++) one_axis |= shape.dims[i] == count;
    if (self->scores->dtype != HUSK_F32 || !one_axis || count < 2 || count > HK_MAX_CLASSES)
        return hk_fail(HUSK_ERR_SHAPE,
                       "the model's output, %s %s, is not an f32 score for each of several classes",
                       husk_dtype_name(self->scores->dtype), hk_shape_text(shape).chars);

    self->score_bytes = (size_t)total * sizeof(float);
    self->result.probabilities = self->probabilities =
        hk_pool_alloc(&self->pool, (size_t)total + 1, sizeof(float));
    self->result.ranking = self->ranking = hk_pool_alloc(&self->pool, (size_t)count, sizeof(int));
    self->result.class_count = (int)count;
    return self->probabilities && self->ranking ? copy_names(self, (int)count) : HUSK_ERR_MEMORY;
}

husk_classifier *husk_classifier_new_sized(husk_graph *model, const husk_classifier_opts *opts, size_t size) {
    husk_classifier_opts options;
    if (!model) hk_null_handle("model");
    if (!model || husk_graph_status(model) != HUSK_OK ||
        hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK)
        return NULL;
    husk_classifier *self = hk_alloc(1, sizeof *self);
    if (!self) return NULL;
    self->graph = hk_graph_retain(model);
    if (prepare_input(self) == HUSK_OK && prepare_output(self, options.output) == HUSK_OK) return self;
    husk_classifier_free(self);
    return NULL;
}

husk_classifier *husk_classifier_load_sized(const char *path, const husk_classifier_opts *opts, size_t size) {
    husk_classifier_opts options;
    if (hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK) return NULL;
    husk_device *device = options.device ? options.device : husk_device_open(NULL);
    if (!device) return NULL;
    husk_graph *model = husk_load(device, path, &(husk_load_opts){.precision = options.precision});
    husk_classifier *self = model ? husk_classifier_new(model, &options) : NULL;
    if (model && !self) hk_add_context("%s", path);
    husk_graph_free(model);
    if (!options.device) husk_device_free(device);
    return self;
}

/* --- Classifying ------------------------------------------------------------------------------------- */

static void fill_batch(husk_classifier *self) {
    if (self->input->dtype == HUSK_F32) {
        hk_fitter_values(&self->fitter, self->channels_last, self->batch);
        return;
    }
    const husk_preprocess *to = &self->fitter.preprocess;
    int area = to->height * to->width;
    for (int i = 0; i < to->channels * area; i++) {
        int place = self->channels_last ? i % area * to->channels + i / area : i;
        ((uint8_t *)self->batch)[place] = self->fitter.result[i];
    }
}

static bool ranks_before(const float *scores, int a, int b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

/* Shell's sort, since qsort() may allocate. */
static void rank_classes(const float *scores, int count, int *ranking) {
    for (int i = 0; i < count; i++) ranking[i] = i;
    for (int gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int i = gap; i < count; i++) {
            int moved = ranking[i], k = i;
            for (; k >= gap && ranks_before(scores, moved, ranking[k - gap]); k -= gap)
                ranking[k] = ranking[k - gap];
            ranking[k] = moved;
        }
        if (gap == 1) return;
    }
}

static void apply_softmax(float *scores, int count, float largest) {
    double total = 0;
    for (int i = 0; i < count; i++) total += scores[i] = expf(scores[i] - largest);
    for (int i = 0; i < count; i++) scores[i] = (float)(scores[i] / total);
}

static husk_status take_picture(husk_classifier *self, const husk_image *image) {
    if (!self) return hk_null_handle("classifier");
    if (self->sample_rate > 0) return hk_fail(HUSK_ERR_ARGUMENT, "the model takes sounds, not pictures");
    hk_pixels pixels;
    HK_TRY(hk_pixels_of(image, &pixels));
    hk_fitter_run(&self->fitter, &pixels);
    fill_batch(self);
    return HUSK_OK;
}

static husk_status take_sound(husk_classifier *self, const husk_sound *sound) {
    if (!self) return hk_null_handle("classifier");
    if (self->sample_rate == 0) return hk_fail(HUSK_ERR_ARGUMENT, "the model was not trained on sounds");
    return husk_sound_fit(sound, self->sample_rate, self->batch,
                          husk_shape_count(self->input_shape) / self->input_shape.dims[0]);
}

static husk_status classify(husk_classifier *self) {
    HK_TRY(husk_write_shaped(self->input, self->input_shape, self->batch, self->batch_bytes));
    HK_TRY(husk_read(self->scores, self->probabilities, self->score_bytes));

    husk_classification *result = &self->result;
    if (self->is_binary) self->probabilities[0] = 1 - (self->probabilities[1] = self->probabilities[0]);
    rank_classes(self->probabilities, result->class_count, self->ranking);
    result->label = self->ranking[0];
    if (self->score_kind == HK_SCORES_LOGITS)
        apply_softmax(self->probabilities, result->class_count, self->probabilities[result->label]);
    for (int i = 0; i < result->class_count; i++) {
        if (!isfinite(self->probabilities[i]))
            return hk_fail(HUSK_ERR_FAULT, "the model's scores are not finite");
    }
    result->name = result->names[result->label];
    result->probability = self->probabilities[result->label];
    return HUSK_OK;
}

const husk_classification *husk_classify(husk_classifier *classifier, const husk_image *image) {
    return take_picture(classifier, image) == HUSK_OK && classify(classifier) == HUSK_OK ? &classifier->result
                                                                                         : NULL;
}

const husk_classification *husk_classify_sound(husk_classifier *classifier, const husk_sound *sound) {
    return take_sound(classifier, sound) == HUSK_OK && classify(classifier) == HUSK_OK ? &classifier->result
                                                                                       : NULL;
}
