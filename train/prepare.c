/* Preparing a model's kernels. Each way of using a model records its own few ops around it, so the surest way
 * to build what it will need is to rehearse it, on a copy of the model and with made-up samples. */
#include "train/prepare.h"

#include <stdlib.h>

#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "io/data/dataset.h"
#include "io/model_info.h"
#include "train/evaluate.h"

/* For a model that takes pictures of any size. */
#define PICTURE_SIDE 256

typedef struct rehearsal {
    husk_graph *original, *model;
    husk_prepare_opts opts;
    husk_shape sample; /* of the first input; some dimension is below 0 if that is not known */
} rehearsal;

/* A model need not suit every use, and made-up samples may give it no finite result. */
static husk_status unless_unsuited(husk_status status) {
    bool is_unsuited = status == HUSK_ERR_ARGUMENT || status == HUSK_ERR_SHAPE || status == HUSK_ERR_FAULT;
    return is_unsuited ? HUSK_OK : status;
}

static husk_status outcome_of(const void *result) {
    return result ? HUSK_OK : unless_unsuited(hk_failure());
}

/* --- Reading the outputs ------------------------------------------------------------------------------- */

static husk_shape input_shape(const rehearsal *r, int index, int64_t batch) {
    const husk_tensor *input = husk_graph_tensor(r->original, HUSK_INPUTS, index);
    husk_shape shape = input->shape, written = input->variable->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0)
            shape.dims[axis] = axis == 0 ? batch : written.rank == shape.rank ? written.dims[axis] : -1;
    }
    return shape;
}

static husk_status write_zeros(const rehearsal *r, int index, int64_t batch) {
    husk_tensor *input = husk_graph_tensor(r->model, HUSK_INPUTS, index);
    husk_shape shape = input_shape(r, index, batch);
    if (husk_shape_count(shape) < 0)
        return hk_fail(HUSK_ERR_SHAPE,
                       "the input '%s' is %s, so write it once, at the largest size to prepare for",
                       husk_tensor_name(input), hk_shape_text(input->shape).chars);
    size_t bytes = husk_bytes_of(input->dtype, shape);
    void *zeros = hk_alloc(bytes, 1);
    husk_status status = zeros ? husk_write_shaped(input, shape, zeros, bytes) : HUSK_ERR_MEMORY;
    free(zeros);
    return status;
}

static husk_status rehearse_outputs(const rehearsal *r, int64_t batch) {
    for (int i = 0; i < husk_graph_count(r->model, HUSK_INPUTS); i++) HK_TRY(write_zeros(r, i, batch));
    for (int i = 0; i < husk_graph_count(r->model, HUSK_OUTPUTS); i++) {
        husk_array *array = husk_array_read(husk_graph_tensor(r->model, HUSK_OUTPUTS, i));
        husk_array_free(array);
        if (!array && hk_failure() != HUSK_ERR_FAULT) return hk_failure();
    }
    return HUSK_OK;
}

/* --- Pictures in memory -------------------------------------------------------------------------------- */

static husk_status rehearse_picture(const rehearsal *r, const husk_image *image) {
    husk_task task = husk_model_task(r->model);
    husk_status status;
    if (task == HUSK_TASK_SEGMENT) {
        husk_segmenter *segmenter = husk_segmenter_new(r->model, NULL);
        status = outcome_of(segmenter ? husk_segment(segmenter, image) : NULL);
        husk_segmenter_free(segmenter);
    } else if (task == HUSK_TASK_DETECT) {
        husk_detector *detector = husk_detector_new(r->model, NULL);
        status = outcome_of(detector ? husk_detect(detector, image) : NULL);
        husk_detector_free(detector);
    } else {
        husk_classifier *classifier = husk_classifier_new(r->model, NULL);
        status = outcome_of(classifier ? husk_classify(classifier, image) : NULL);
        husk_classifier_free(classifier);
    }
    return status;
}

static husk_status rehearse_pictures(const rehearsal *r) {
    if (r->sample.rank != 3) return HUSK_OK;
    int height = r->sample.dims[1] > 0 ? (int)r->sample.dims[1] : PICTURE_SIDE;
    int width = r->sample.dims[2] > 0 ? (int)r->sample.dims[2] : PICTURE_SIDE;
    uint8_t *black = hk_alloc((size_t)height, (size_t)width);
    husk_status status = black ? rehearse_picture(r, &(husk_image){black, width, height, 0, HUSK_PIXELS_GREY})
                               : HUSK_ERR_MEMORY;
    free(black);
    return status;
}

/* --- Datasets ------------------------------------------------------------------------------------------ */

/* A batch of zeros, with labels or targets that suit the model's output. */
static husk_dataset *made_up_data(const rehearsal *r, husk_dtype dtype) {
    husk_shape output = husk_graph_tensor(r->model, HUSK_OUTPUTS, 0)->shape;
    int64_t width = output.rank == 2 ? output.dims[1] : 1;
    bool regresses = husk_model_task(r->model) == HUSK_TASK_REGRESS || width < 2;
    size_t count = (size_t)r->opts.batch;
    void *zeros = hk_alloc(count, (size_t)hk_max(husk_shape_count(r->sample), width) * sizeof(float));
    const hk_model_info *info = hk_info_of(r->model);
    husk_dataset_source source = {
        .count = r->opts.batch, .shape = r->sample, .dtype = dtype, .samples = zeros};
    if (regresses) {
        source.targets = zeros;
        source.target_shape = HUSK_SHAPE(hk_max(width, 1));
    } else {
        source.labels = zeros;
        source.class_count = info->class_count > 0 ? info->class_count : (int)width;
        source.class_names = info->class_count > 0 ? (const char *const *)info->class_names : NULL;
    }
    husk_dataset *data = zeros ? husk_dataset_new(&source, NULL) : NULL;
    free(zeros);
    return data;
}

static husk_status rehearse_predicting(const rehearsal *r, husk_dataset *data) {
    husk_predictor *predictor = husk_predictor_new(r->model, &(husk_predictor_opts){.batch = r->opts.batch});
    husk_status status = outcome_of(
        predictor ? husk_predict(predictor, data, 0, hk_min(data->info.count, r->opts.batch)) : NULL);
    if (status == HUSK_OK && predictor) status = outcome_of(husk_predict(predictor, data, 0, 1));
    husk_predictor_free(predictor);
    return status;
}

static husk_status rehearse_evaluating(const rehearsal *r, husk_dataset *data) {
    hk_task task = {0};
    hk_task_opts how = {.feed = {.batch = r->opts.batch}};
    husk_status status = hk_ranks_adopt(&how.feed.ranks, NULL);
    if (status == HUSK_OK) status = hk_task_init(&task, r->model, data, &how);
    if (status == HUSK_OK) status = hk_build_evaluation(&task, true);
    hk_task_free(&task);
    return unless_unsuited(status);
}

static bool end_after_one_update(const husk_progress *progress, void *user) {
    (void)user;
    return progress->event == HUSK_FIT_BEGIN;
}

static husk_status rehearse_training(const rehearsal *r, husk_dataset *data, husk_fit_opts fit) {
    fit.batch = r->opts.batch;
    fit.callback = end_after_one_update;
    fit.progress_steps = 1;
    fit.patience = fit.keep_best = false;
    return husk_fit(r->model, data, &fit);
}

/* Training comes first, since it may teach the model its preprocessing. */
static husk_status rehearse_data(const rehearsal *r, husk_dataset *data, const husk_fit_opts *fit) {
    if (!data) return hk_failure();
    if (fit) HK_TRY(rehearse_training(r, data, *fit));
    HK_TRY(rehearse_evaluating(r, data));
    return rehearse_predicting(r, data);
}

static husk_status rehearse_made_up_data(const rehearsal *r, const husk_fit_opts *fit) {
    husk_task task = husk_model_task(r->model);
    if (task == HUSK_TASK_SEGMENT || task == HUSK_TASK_DETECT ||
        husk_graph_count(r->model, HUSK_INPUTS) != 1 || r->sample.rank == 0 ||
        husk_graph_tensor(r->model, HUSK_INPUTS, 0)->dtype != HUSK_F32)
        return fit ? hk_fail(HUSK_ERR_ARGUMENT, "preparing this model for training needs its data") : HUSK_OK;
    /* Pictures usually come as bytes, but may be floats in an array. */
    const husk_dtype dtypes[] = {HUSK_F32, HUSK_U8};
    husk_status status = HUSK_OK;
    for (int i = r->sample.rank == 3; i >= 0 && status == HUSK_OK; i--) {
        husk_dataset *data = made_up_data(r, dtypes[i]);
        status = rehearse_data(r, data, i == (r->sample.rank == 3) ? fit : NULL);
        husk_dataset_free(data);
    }
    return status;
}

/* --- All of it ----------------------------------------------------------------------------------------- */

static husk_graph *copy_of(husk_graph *model) {
    void *file = NULL;
    size_t bytes = 0;
    husk_load_opts opts = {.precision = model->opts.precision, .no_fusion = model->opts.no_fusion};
    husk_graph *copy = husk_save_memory(model, ".husk", &file, &bytes, NULL) == HUSK_OK
                           ? husk_load_memory(model->device, file, bytes, &opts)
                           : NULL;
    free(file);
    return copy;
}

static husk_status rehearse(rehearsal *r, const husk_fit_opts *fit) {
    if (husk_graph_count(r->model, HUSK_INPUTS) > 0) {
        husk_shape shape = input_shape(r, 0, 1);
        r->sample = shape.rank > 1 ? husk_shape_of(shape.rank - 1, shape.dims + 1) : HUSK_SCALAR;
    }
    /* A segmenter chooses the size of its own tiles. */
    if (husk_shape_count(r->sample) >= 0 || husk_model_task(r->model) != HUSK_TASK_SEGMENT) {
        HK_TRY(rehearse_outputs(r, r->opts.batch));
        HK_TRY(rehearse_outputs(r, 1));
    }
    HK_TRY(r->opts.data ? rehearse_data(r, r->opts.data, fit) : rehearse_made_up_data(r, fit));
    return rehearse_pictures(r);
}

static husk_status rehearse_views(rehearsal r, const char *views) {
    r.model = husk_average_views(r.model, views);
    husk_status status = r.model ? rehearse_evaluating(&r, r.opts.data) : hk_failure();
    husk_graph_free(r.model);
    return status;
}

void hk_prepare_for_batch(husk_device *device, int batch) {
    device->prepared_batch = batch;
}

husk_status hk_prepare(husk_graph *model, const char *path, husk_prepare_opts opts, husk_fit_opts fit,
                       const char *views) {
    if (!model) return hk_null_handle("model");
    if (opts.batch < 0) return hk_fail(HUSK_ERR_ARGUMENT, "a batch cannot have %d samples", opts.batch);
    if (!hk_task_output(model, NULL)) return hk_failure();
    if (opts.batch == 0) opts.batch = HK_DEFAULT_BATCH;
    husk_device *device = model->device;
    if (!path || !device->executor->pack_kernels)
        return husk_save_kernels(device, path); /* which says what is wrong */

    int64_t batch_before = device->prepared_batch;
    hk_prepare_for_batch(device, opts.batch);
    rehearsal r = {.original = model, .model = copy_of(model), .opts = opts};
    husk_status status = r.model ? rehearse(&r, opts.train ? &fit : NULL) : hk_failure();
    if (status == HUSK_OK && views && opts.data) status = rehearse_views(r, views);
    if (status == HUSK_OK) status = husk_save_kernels(device, path);
    husk_graph_free(r.model);
    device->prepared_batch = batch_before;
    return status;
}

husk_status husk_prepare_sized(husk_graph *model, const char *path, const husk_prepare_opts *given,
                               size_t size) {
    husk_prepare_opts opts;
    HK_TRY(hk_read_opts(&opts, sizeof opts, given, size));
    return hk_prepare(model, path, opts, (husk_fit_opts){0}, NULL);
}
